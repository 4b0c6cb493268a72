"""The likelihood on the CPU, in compiled code and double precision."""

from collections.abc import Sequence
from math import log, prod

import numpy as np

from glsw.host.simd import native
from glsw.host.simd.pruning_layout import PATTERNS, SCALE_BITS, TILE
from glsw.phylo.likelihood import UPDATE_SIZE, Patterns, Request, slot_count
from glsw.phylo.likelihood.models import Floats

_CACHE_LINE = 64


class CompiledLikelihood:
    name = "CPU, compiled"

    def __init__(self, patterns: Patterns, categories: int, chains: int) -> None:
        patterns = patterns.padded(PATTERNS)
        taxa, blocks = patterns.taxa, len(patterns) // PATTERNS
        states = np.vstack([patterns.states, patterns.shared_states])
        tips = _aligned(taxa + 1, blocks, TILE // PATTERNS, PATTERNS)
        for base in range(4):
            tips[:, :, base] = states.reshape(-1, blocks, PATTERNS) >> base & 1
        partials = _aligned(slot_count(taxa, chains), blocks, categories, TILE)
        self._data = partials, tips, taxa, blocks, categories
        self._sites = _aligned(chains, 2, len(patterns))
        self._scratch = _aligned(taxa, 2, categories, 16), _aligned(categories, TILE), self._sites
        self._weights = patterns.weights.astype(np.float64)

    @staticmethod
    def bytes_needed(patterns: Patterns, categories: int, chains: int) -> int:
        tiles = slot_count(patterns.taxa, chains) * categories + patterns.taxa + 1
        return 8 * TILE * tiles * -(-len(patterns) // PATTERNS)

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        count = len(requests)
        if count > len(self._sites):  # compiled code checks no bounds
            raise ValueError("there are more requests than chains")
        numbers: list[float] = []
        for model, updates in requests:
            numbers += model.numbers
            numbers.append(len(updates) // UPDATE_SIZE)
            numbers += updates
        flat = np.array(numbers, np.float64)
        native.call("pruning:prune", lambda: False, *self._data, flat, count, *self._scratch)
        sites = self._sites[:count]
        with np.errstate(divide="ignore"):  # zero-length branches can make a site impossible
            logs = np.log(sites[:, 0]) - SCALE_BITS * log(2) * sites[:, 1]
        # A matrix product would round by the number of requests, and so change a resumed run.
        values: list[float] = (logs * self._weights).sum(axis=1).tolist()
        return values


def _aligned(*shape: int) -> Floats:
    room = np.zeros(prod(shape) + _CACHE_LINE // 8)
    return room[-room.ctypes.data % _CACHE_LINE // 8 :][: prod(shape)].reshape(shape)
