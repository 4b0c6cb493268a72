"""glsw works when it is installed away from its checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_code_shaders_and_matrices_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = [
        *ROOT.glob("glsw/**/*.py"),
        *ROOT.glob("glsw/shaders/*/*"),
        *ROOT.glob("glsw/*.typed"),
    ]
    expected = {path.relative_to(ROOT).as_posix() for path in sources}
    expected |= {f"glsw/assets/blosum/{path.name}" for path in ROOT.glob("assets/blosum/*")}
    assert names == expected


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_glsw_searches_on_every_engine(request, tmp_path, source):
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run(scripts / "python", "-m", "pip", "install", "--no-compile", package, cwd=tmp_path)

    search = (scripts / "glsw", "compare", "query.fa", "db.fa", "--top", "1")
    for engine in ("--kernel=diagonal", "--kernel=tiled", "--kernel=wavefront", "--device=cpu"):
        found = run(*search, "--outfmt", "6 score length", engine, cwd=tmp_path)
        assert [line.split()[0] for line in found.splitlines()] == ["2407", "1112", "434"]
    location = run(scripts / "python", "-c", "import glsw; print(glsw.__file__)", cwd=tmp_path)
    assert tmp_path.resolve() in Path(location.strip()).resolve().parents
