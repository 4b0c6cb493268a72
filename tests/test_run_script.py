"""The set-up script's decisions, on a pretend machine where nothing is really installed."""

import importlib.machinery
import importlib.util
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).parents[1] / "run"
MESA = (
    "apt-get install -y --no-install-recommends "
    "libegl1 libgl1 libegl-mesa0 libglx-mesa0 libgl1-mesa-dri"
)


def load_script():
    loader = importlib.machinery.SourceFileLoader("run_script", str(SCRIPT))
    script = importlib.util.module_from_spec(importlib.util.spec_from_loader(loader.name, loader))
    loader.exec_module(script)
    return script


class Machine:
    """By default: Debian, as root, with OpenGL and the programs that tests use."""

    def __init__(self, root):
        self.user_id = 0
        self.sudo_is_free = False
        self.programs = {"apt-get", "Xvfb", "xdotool", "dbus-daemon", "glslangValidator"}
        self.modules = {"ensurepip"}
        self.has_opengl = True
        self.has_moderngl = True
        self.mesa_works = True
        self.failing = ()  # words that make a command fail
        self.steps = []  # set-up commands
        self.calls = []  # (command, folder) of what the user asked for

        script = self.script = load_script()
        self.move_to(root)
        script.succeeds, script.set_up, script.call = self.succeeds, self.set_up, self.call
        script.has_module = lambda name: name in self.modules
        script.shutil = SimpleNamespace(which=lambda name: name if name in self.programs else None)
        script.os = SimpleNamespace(**{**vars(script.os), "geteuid": lambda: self.user_id})
        script.sys = SimpleNamespace(**{**vars(sys), "platform": "linux"})

    def move_to(self, root):
        self.script.ROOT, self.script.VENV = root, root / ".venv"

    @property
    def python(self):
        return Path(self.script.venv_program("python"))

    def succeeds(self, command):
        if command[0] == "sudo":
            return self.sudo_is_free
        if command[-1] == "devices":
            return self.has_opengl and self.has_moderngl
        if command[-1] == "import moderngl":
            return self.has_moderngl
        return self.python.exists() if command[0] == str(self.python) else "pip" in self.modules

    def set_up(self, command):
        self.steps.append(" ".join(command))
        if any(word in command for word in self.failing):
            return False
        if "venv" in command:
            self.python.parent.mkdir(parents=True, exist_ok=True)
            self.python.touch()
        self.has_moderngl |= "moderngl" in command
        if any("mesa" in word.lower() for word in command):
            self.has_opengl = self.mesa_works
        return True

    def call(self, *command, cwd="the checkout"):
        self.calls.append((" ".join(command), cwd))
        return int(command[0] in self.failing)

    def run(self, *argv):
        self.steps.clear()
        self.calls.clear()
        self.script.sys.stderr = sys.stderr
        return self.script.main(list(argv))


@pytest.fixture
def fresh(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    (root / "pyproject.toml").write_text("first")
    return Machine(root)


@pytest.fixture
def ready(fresh, capsys):
    assert fresh.run("lint") == 0
    capsys.readouterr()
    return fresh


def test_the_example_sets_up_once_and_uses_the_shaders(fresh):
    assert fresh.run("example") == 0
    create, install = fresh.steps
    assert "-m venv" in create
    assert install.endswith(f"--editable {fresh.script.ROOT}")
    assert fresh.calls == [
        ("glsw compare examples/query.fa examples/db.fa --device gl", "the checkout")
    ]
    assert fresh.run("example") == 0
    assert fresh.steps == []


def test_the_tests_add_the_tools_and_pass_their_arguments_on(fresh):
    fresh.run("example")
    fresh.run("tests", "-k", "scoring")
    (install,) = fresh.steps
    assert install.endswith("[dev]")
    assert fresh.calls == [("pytest -k scoring", "the checkout")]
    fresh.run("example")
    assert fresh.steps == []


def test_a_changed_pyproject_reinstalls(ready):
    (ready.script.ROOT / "pyproject.toml").write_text("second")
    ready.run("lint")
    (install,) = ready.steps
    assert "pip install" in install


def test_a_moved_checkout_gets_a_new_environment(ready, tmp_path):
    ready.move_to(ready.script.ROOT.rename(tmp_path / "moved"))
    ready.run("lint")
    assert "-m venv --clear" in ready.steps[0]


def test_a_failed_install_is_tried_again(fresh):
    fresh.failing = ["pip"]
    assert fresh.run("example") == 1
    assert fresh.calls == []
    fresh.failing = []
    assert fresh.run("example") == 0
    assert "pip install" in fresh.steps[0]


def test_without_ensurepip_the_outer_pip_fills_the_environment(fresh):
    fresh.modules = {"pip"}
    fresh.user_id = 1000
    assert fresh.run("example") == 0
    create, install = fresh.steps
    assert create.endswith("--without-pip")
    assert install.startswith(f"{sys.executable} -m pip --python {fresh.python} install")


def test_without_any_pip_debian_gets_its_venv_package(fresh):
    fresh.modules = set()
    assert fresh.run("example") == 0
    assert fresh.steps[1].endswith(f" python3.{sys.version_info.minor}-venv")


@pytest.mark.parametrize(("user_id", "prefix"), [(0, ""), (1000, "sudo -n ")])
def test_a_missing_driver_is_installed_where_allowed(ready, user_id, prefix):
    ready.has_opengl, ready.user_id, ready.sudo_is_free = False, user_id, True
    ready.failing = ["update"]
    assert ready.run("example") == 0
    assert ready.steps == [f"{prefix}apt-get update", prefix + MESA]


@pytest.mark.parametrize("manager", ["dnf", "pacman", "zypper"])
def test_each_distribution_uses_its_own_manager(ready, manager):
    ready.has_opengl, ready.programs = False, {manager}
    assert ready.run("tests") == 0
    mesa, xvfb = ready.steps
    assert mesa.split()[0] == xvfb.split()[0] == manager
    assert "xvfb" in xvfb.lower()


def test_without_rights_the_line_to_run_is_printed(ready, capsys):
    ready.has_opengl, ready.user_id = False, 1000
    assert ready.run("example") == 1
    assert ready.steps == ready.calls == []
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"sudo apt-get update && sudo {MESA}")


@pytest.mark.parametrize("programs", [set(), {"apt-get"}])
def test_a_driver_that_cannot_be_had_stops_the_example(ready, capsys, programs):
    ready.has_opengl, ready.mesa_works, ready.programs = False, False, programs
    assert ready.run("example") == 1
    assert "no OpenGL 3.3 device" in capsys.readouterr().err


def test_moderngl_is_built_where_it_has_no_wheel_or_done_without(ready, capsys):
    ready.has_moderngl, ready.failing = False, ["moderngl"]
    assert (ready.run("glsw", "compare", "q.fa", "db.fa"), ready.run("example")) == (0, 1)
    assert "Install a C++ compiler" in capsys.readouterr().err
    ready.failing = []
    assert ready.run("example") == 0
    assert ready.steps == [f"{ready.python} -m pip install --quiet moderngl"]


def test_the_tests_run_without_a_virtual_screen(ready, capsys):
    ready.programs, ready.user_id = {"apt-get"}, 1000
    assert ready.run("tests") == 0
    assert "xvfb" in capsys.readouterr().err


def test_glsw_runs_in_the_users_folder_even_with_no_driver(ready, capsys):
    ready.has_opengl, ready.user_id = False, 1000
    for _ in range(2):
        assert ready.run("glsw", "compare", "q.fa", "db.fa") == 0
        assert ready.calls == [("glsw compare q.fa db.fa", None)]
    assert capsys.readouterr().err.count(MESA) == 1


def test_lint_runs_every_check_and_fails_if_one_does(ready):
    ready.failing = ["ruff"]
    assert ready.run("lint") == 1
    commands = [command for command, _ in ready.calls]
    assert commands == ["ruff check", "ruff format --check", "mypy", "lint-imports"]


def test_an_old_python_is_told_apart(fresh, capsys):
    fresh.script.sys.version_info = (3, 9, 6)
    assert fresh.run("example") == 1
    assert "Python 3.10 or later" in capsys.readouterr().err


@pytest.mark.parametrize(("argv", "status"), [([], 2), (["exmaple"], 2), (["--help"], 0)])
def test_usage(argv, status):
    done = subprocess.run([sys.executable, SCRIPT, *argv], capture_output=True, check=False)
    assert done.returncode == status
    assert b"./run example" in done.stdout + done.stderr
