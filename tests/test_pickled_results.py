"""Results that glsw 0.1.0 pickled. A pickle names the module of every class that it holds."""

import pickle
from pathlib import Path

import glsw


def loaded(name):
    return pickle.loads((Path(__file__).parent / "data" / f"{name}_0_1.pickle").read_bytes())


def test_mapped_reads():
    (read,) = loaded("mapped_reads")
    assert (type(read), type(read.hits[0])) == (glsw.MappedRead, glsw.Placement)
    assert read == ("r", "unique", [("chr1", 4, 17, "-", 1)])


def test_a_posterior():
    posterior = loaded("posterior")
    assert isinstance(posterior, glsw.Posterior)
    assert [len(run.trees) for run in posterior.runs] == [3, 3]
    assert posterior.summary.newick.endswith("(c:2.321310e-02,d:1.262359e-02)0.833:4.430064e-02);")
    assert "6 samples from 2 runs" in str(posterior.summary)
