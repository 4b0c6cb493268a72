"""bench/jobs.py, shrunk to seconds, on made-up data."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def test_jobs_are_made_run_checked_and_tabled(tmp_path):
    bases = np.random.default_rng(1).choice(list("ACGT"), 4_938_920)  # no two amplicons overlap
    genome = tmp_path / "genome.fa"
    genome.write_text(">genome\n" + "".join(bases))
    data = ["--database", ROOT / "examples/db.fa", "--genome", genome]
    command = [ROOT / "bench/jobs.py", "peptides", "reads", *data, "--scale", "0.0002"]
    command += ["--device", "cpu", "--out", tmp_path]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    peptides, reads = json.loads((tmp_path / "jobs.json").read_text())
    assert peptides["rows"] >= 708
    assert reads["rows"] == 40
    assert "| 200,000 reads of 150, against 48 amplicons |" in done.stdout
