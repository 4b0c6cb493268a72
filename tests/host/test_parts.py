import numpy as np
import pytest

from glsw.host.scheduling import parts
from glsw.host.sequences import SequenceSet


@pytest.mark.parametrize("seed", range(30))
def test_every_span_within_reach_lies_whole_in_some_piece(seed, monkeypatch):
    monkeypatch.setattr(parts, "LONGEST_WHOLE_SUBJECT", 50)
    monkeypatch.setattr(parts, "_SHORTEST_WINDOW", 4)
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, rng.choice([10, 60, 900]), rng.integers(1, 20))
    database = SequenceSet.of((("", "A" * length) for length in lengths), "db")
    reach, most = int(rng.integers(1, 12)), int(rng.integers(1, 400))
    covered_to = np.zeros(database.residue_count, int)
    for part in parts.plan_parts(database, most, reach):
        pieces = part.pieces(database)
        assert part.stop - part.start <= max(most, parts.longest_piece(reach))
        for start, length, subject in zip(
            pieces.starts + part.start, pieces.lengths, pieces.subjects, strict=True
        ):
            stop = start + length
            assert database.offsets[subject] <= start < stop <= database.offsets[subject + 1]
            covered_to[start:stop] = np.maximum(covered_to[start:stop], stop)
    subject_ends = np.repeat(database.offsets[1:], lengths)
    assert (covered_to >= np.minimum(np.arange(len(covered_to)) + reach, subject_ends)).all()
