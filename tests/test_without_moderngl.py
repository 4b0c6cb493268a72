"""Where moderngl has no wheel, glsw is installed without it."""

import shutil
import subprocess
import sys
from pathlib import Path

# A process of its own, so that an import at the top of any module is seen too.
COMMANDS = """
import sys
sys.modules["moderngl"] = sys.modules["glcontext"] = None
from glsw.cli.main import main
for command in sys.argv[1:]:
    print(main(command.split()), end="\\0", flush=True)
    print(end="\\0", file=sys.stderr)
"""
PHYLO = "phylo alignment.nex --generations 20 --sample-every 10 --chains 1"
WORKING = {
    "compare query.fa db.fa --top 1": "2407",
    "map genome.fa read.fa": "genome",
    "makedb db.fa db.glsw": "",
    PHYLO: "",
    "test ref=31 comp=31 n=8 constN constSL": "",
}
REFUSED = (
    "devices",
    "compare query.fa db.fa --device gl",
    "map genome.fa read.fa --device gl",
    f"{PHYLO} --device gl --prefix other --quiet",
    "test fp=tiled",
)


def test_every_command_runs_on_the_cpu_or_says_what_to_install(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "read.fa").write_text(">read\nGATTACAGGCTTAACGTCAGGT\n")
    (tmp_path / "genome.fa").write_text(">genome\nTTTTGATTACAGGCTTAACGTCAGGTTTTT\n")
    commands = [*WORKING, *REFUSED]
    python = [sys.executable, "-c", COMMANDS, *commands]
    done = subprocess.run(python, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    outs, errs = (text.split("\0")[:-1] for text in (done.stdout, done.stderr))
    for command, out, err in zip(commands, outs, errs, strict=True):
        printed, _, code = out.rpartition("\n")
        if command in WORKING:
            assert code == "0", (command, err)
            assert WORKING[command] in printed
        else:
            assert (code, err.count("\n")) == ("1", 1), (command, err)
            assert err.endswith("pip install moderngl\n"), command
