"""The likelihood in one compute shader: one upload, one dispatch and one read a generation."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.phylo.likelihood import UPDATE_SIZE, Request, slot_count
from glsw.phylo.patterns import Patterns
from glsw.phylo.shader_likelihood import HEAVIEST_PATTERN, MOST_UPDATES, ShaderLikelihood, Sums

if TYPE_CHECKING:
    import moderngl

_THREADS = 128  # and so patterns in a block
_HEADER_FLOATS = 4
_MODEL_FLOATS = 36


@dataclass(frozen=True)
class _Shard:
    """As many blocks of patterns as one buffer can hold."""

    first: int
    blocks: int
    buffers: "tuple[moderngl.Buffer, ...]"


class ComputeLikelihood(ShaderLikelihood):
    kernel = "compute"

    def __init__(
        self, arena: Arena, patterns: Patterns, categories: int, chains: int, budget_ms: float
    ) -> None:
        super().__init__(arena, budget_ms)
        patterns = patterns.split(HEAVIEST_PATTERN).padded(_THREADS)
        slots, self._blocks = slot_count(patterns.taxa, chains), len(patterns) // _THREADS
        defines = {"THREADS": _THREADS, "CATEGORIES": categories}
        self._program = ComputeProgram(arena, "phylo_prune.comp", defines)
        self._program.set(taxa=patterns.taxa, slots=slots, blocks=self._blocks)

        # The requests have a buffer to themselves: drivers may move one that the host writes to.
        updates = min(patterns.taxa - 1, MOST_UPDATES)
        floats = _HEADER_FLOATS + _MODEL_FLOATS + updates * UPDATE_SIZE
        self._requests = arena.buffer(4 * floats * chains)
        self._sums = arena.zeros(16 * self._blocks * chains)
        self._sums_wanted = 0
        self._latest_sums = np.zeros(0, np.float32)

        states = np.vstack([patterns.states, patterns.shared_states])
        states = states.reshape(-1, self._blocks, _THREADS).swapaxes(0, 1)
        weights = patterns.weights.astype(np.int32).reshape(self._blocks, _THREADS)
        partials_per_block = slots * categories * _THREADS
        most = max(1, arena.device.max_storage_bytes // (16 * partials_per_block))
        self._shards = []
        for first in range(0, self._blocks, most):
            blocks = min(most, self._blocks - first)
            buffers = (
                arena.buffer(16 * partials_per_block * blocks),
                arena.buffer(4 * partials_per_block * blocks),
                arena.upload(states[first : first + blocks]),
                arena.upload(weights[first : first + blocks]),
            )
            self._shards.append(_Shard(first, blocks, buffers))

    def _job(self, requests: Sequence[Request], stamp: int) -> Job[Sums]:
        count = len(requests)
        headers: list[int] = []
        updates: list[Any] = []
        first_update = count * (_HEADER_FLOATS + _MODEL_FLOATS)
        for number, (_, own) in enumerate(requests):
            model_at = count * _HEADER_FLOATS + number * _MODEL_FLOATS
            headers += model_at, first_update + len(updates), len(own) // UPDATE_SIZE, stamp
            updates += own
        models = [model.packed for model, _ in requests]
        self._requests.write(b"".join([array("f", headers), *models, array("f", updates)]))
        self._sums_wanted = count * 4 * self._blocks
        cells = len(updates) // UPDATE_SIZE * _THREADS
        for shard in self._shards:
            yield Step("phylo compute", partial(self._dispatch, shard, count), shard.blocks, cells)
        yield WAIT
        return self._latest_sums.reshape(count, 4, self._blocks)

    def _dispatch(self, shard: _Shard, count: int, start: int, stop: int) -> None:
        bind_storage(*shard.buffers, self._requests, self._sums)
        self._program.set(requestCount=count, firstBlock=shard.first)
        self._program.run(start * count, stop * count)

    def _finish(self) -> None:
        """Reading waits by itself. A fence before it would be a second trip to the device."""
        self._latest_sums = read(self._device, self._sums, np.float32, self._sums_wanted)
