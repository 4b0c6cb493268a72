"""A small search whose answer the CPU works out, for a fast path to prove itself on."""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from glsw.host.alignment.gotoh import best_scores
from glsw.host.scheduling.batches import padded_codes
from glsw.host.scheduling.parts import Pieces
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, Indices, offsets_of
from glsw.kernels.protocol import PADDING, Costs

_LETTERS = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)


@dataclass(frozen=True, eq=False)
class KnownScores:
    costs: Costs
    queries: list[Bytes]
    pieces: Pieces
    scores: Indices  # [query, piece]


@cache
def known_scores() -> KnownScores:
    """Crosses strips and segments, with gaps of both kinds and a score past 16-bit floats."""
    noise = _LETTERS[np.frombuffer(hashlib.shake_128(b"glsw").digest(4096), np.uint8) % 20]
    long = noise[:400]
    related = np.concatenate([long[30:190], noise[500:505], long[190:370], long[377:]])
    scraps = [noise[40 * n : 43 * n + 1] for n in range(35)]
    subjects = [long, related, *scraps]
    offsets = offsets_of(len(subject) for subject in subjects)
    every = np.arange(len(subjects))
    pieces = Pieces(np.concatenate(subjects), offsets[:-1], np.diff(offsets), every)
    costs = Costs.of(Scoring("BLOSUM62", 11, 1))
    queries = [costs.codes[noise[900:937]], costs.codes[long]]

    def reference(query: Bytes, members: Indices) -> Indices:
        width = int(pieces.lengths[members].max())
        codes = padded_codes(pieces, members, costs.codes, width, PADDING)
        return best_scores(query, codes, costs.table, costs.gap_first, costs.gap_extend)

    scores = [np.append(reference(q, every[:2]), reference(q, every[2:])) for q in queries]
    return KnownScores(costs, queries, pieces, np.array(scores))
