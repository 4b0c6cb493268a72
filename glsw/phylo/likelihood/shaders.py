"""The likelihood on OpenGL: in a compute shader, or on OpenGL 3.3 in fragment shaders."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, log
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.framebuffers import FragmentCounter, Viewport, _framebuffer
from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram, FragmentProgram
from glsw.errors import DeviceMemoryError, ShaderError
from glsw.host.scheduling.scheduler import WAIT, Job, Scheduler, Step
from glsw.phylo.likelihood import NO_SLOT, UPDATE_SIZE, Partitioned, Patterns, Request, slot_count

if TYPE_CHECKING:
    import moderngl

# Shaders add up weight x exponent in 32 bits.
HEAVIEST_PATTERN = 1024
# llvmpipe silently ends a shader's loops after 65,535 turns, those over categories included.
MOST_UPDATES = 1024

_STAMPS = 1 << 20
_IMPOSSIBLE = -1e25  # see siteLog in phylo_pruning.glsl
_LN2 = log(2)

Sums = NDArray[np.float32]  # [request, component, part]; see `record` in phylo_pruning.glsl

# The compute kernel
_THREADS = 128  # and so patterns in a block
_HEADER_FLOATS = 4
_MODEL_FLOATS = 36

# The fragment kernel
_SUMMED = 16  # patterns that one fragment adds up
_USUAL_COLUMNS = 64


class ShaderLikelihood(ABC):
    """What both kernels share: pacing, proof of work, and the float64 end of the sum."""

    kernel: str

    def __init__(self, arena: Arena, budget_ms: float) -> None:
        self._device = arena.device
        self.name = f"{arena.device.name}, {self.kernel} kernel"
        self.scheduler = Scheduler(self._finish, budget_ms)
        self._stamp = 0

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        limit = MOST_UPDATES * UPDATE_SIZE
        while any(len(updates) > limit for _, updates in requests):
            self._run([(model, each[:limit]) for model, each in requests if len(each) > limit])
            requests = [(m, each[limit:] if len(each) > limit else each) for m, each in requests]
        return self._run(requests)

    def _run(self, requests: Sequence[Request]) -> list[float]:
        return self._values(self.scheduler.run(self._stamped_job(requests)))

    def _stamped_job(self, requests: Sequence[Request]) -> Job[Sums]:
        # Each part signs its sum with this, so that neither an old nor a missing one can pass.
        self._stamp = self._stamp % _STAMPS + 1
        return self._job(requests, self._stamp)

    def _values(self, sums: Sums) -> list[float]:
        values = []
        for logs, high, low, stamps in sums.sum(axis=2, dtype=np.float64).tolist():
            if stamps != self._stamp * sums.shape[2] or logs != logs:
                raise ShaderError(f"{self._device.name} cut a job short")
            values.append(logs + (high * 65536 + low) * _LN2 if logs > _IMPOSSIBLE else -inf)
        return values

    @abstractmethod
    def _job(self, requests: Sequence[Request], stamp: int) -> Job[Sums]:
        """Work in units of patterns, which are independent."""

    def _finish(self) -> None:
        self._device.finish()


class PartitionedShaders(Partitioned):
    """Sends out the work of every partition before it waits for any."""

    def __init__(self, parts: Sequence[ShaderLikelihood], budget_ms: float) -> None:
        super().__init__(parts)
        self._shaders, self.scheduler = parts, Scheduler(self._finish, budget_ms)
        self._begun: list[ShaderLikelihood] = []
        drawing = [part for part in parts if isinstance(part, FragmentLikelihood)]
        for part in drawing:  # OpenGL allows one count of fragments at a time
            part._counter = drawing[0]._counter

    def _evaluate_groups(self, groups: dict[int, list[Request]]) -> list[list[float]]:
        longest = max(len(updates) for group in groups.values() for _, updates in group)
        if longest > MOST_UPDATES * UPDATE_SIZE:  # it takes several submissions anyway
            return super()._evaluate_groups(groups)
        return self.scheduler.run(self._job(groups))

    def _job(self, groups: dict[int, list[Request]]) -> Job[list[list[float]]]:
        self._begun, jobs, values = [], [], []
        for part, group in groups.items():
            self._begun.append(self._shaders[part])
            jobs.append(self._shaders[part]._stamped_job(group))
            yield from iter(jobs[-1].__next__, WAIT)
        yield WAIT
        for shader, job in zip(self._begun, jobs, strict=True):
            values.append(shader._values((yield from job)))
        return values

    def _finish(self) -> None:
        for shader in self._begun:
            shader._finish()


@dataclass(frozen=True)
class _Shard:
    """As many blocks of patterns as one buffer can hold."""

    first: int
    blocks: int
    buffers: "tuple[moderngl.Buffer, ...]"


class ComputeLikelihood(ShaderLikelihood):
    """One upload, one dispatch and one read a generation."""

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


@dataclass(frozen=True)
class _Slot:
    partials: "moderngl.Texture"  # x is pattern and category; a tip's holds states instead
    exponents: "moderngl.Texture"
    target: Any = None


class FragmentLikelihood(ShaderLikelihood):
    """A draw for each update, and one read a generation.

    A shader may not read the texture that it draws to, so each slot has textures of its own.
    """

    kernel = "fragment"

    def __init__(
        self, arena: Arena, patterns: Patterns, categories: int, chains: int, budget_ms: float
    ) -> None:
        super().__init__(arena, budget_ms)
        patterns, largest = patterns.split(HEAVIEST_PATTERN), arena.device.max_texture_size
        columns = _USUAL_COLUMNS
        while -(-len(patterns) // columns) * chains > largest and columns <= largest:
            columns *= 2
        if columns * categories > largest:
            raise DeviceMemoryError(f"the textures of {arena.device.name} are too small.")
        patterns = patterns.padded(columns)
        self._columns, self._rows = columns, len(patterns) // columns
        self._width = columns * categories

        defines = {"CATEGORIES": categories, "SUMMED": _SUMMED}
        self._update = FragmentProgram(arena, "phylo_update.frag", defines)
        self._update.set(firstPartials=0, firstExponents=1, secondPartials=2, secondExponents=3)
        self._update.set(taxa=patterns.taxa)
        self._sum = FragmentProgram(arena, "phylo_sum.frag", defines)
        self._sum.set(partials=0, exponents=1, sites=2)
        self._counter = FragmentCounter(arena.device.context)
        arena.callback(self._counter.take)

        size = (columns, self._rows)
        sites = np.stack([patterns.weights, patterns.shared_states], axis=1).astype(np.float32)
        self._sites = arena.texture(size, 2, "f4", sites)
        self._root = self._new_slot(arena)
        # Tips go last and backwards, where their negative slots find them.
        self._slots = [self._new_slot(arena) for _ in range(slot_count(patterns.taxa, chains))]
        for states in patterns.states[::-1]:
            texture = arena.texture(size, 1, "f1", states)
            self._slots.append(_Slot(texture, texture))
        sums_size = (columns // _SUMMED, self._rows * chains)
        self._sums = _framebuffer(arena, [arena.texture(sums_size, 4, "f4")])

    def _new_slot(self, arena: Arena) -> _Slot:
        size = (self._width, self._rows)
        textures = [arena.texture(size, 4, "f4"), arena.texture(size, 1, "f4")]
        return _Slot(textures[0], textures[1], _framebuffer(arena, textures))

    def _job(self, requests: Sequence[Request], stamp: int) -> Job[Sums]:
        updates = sum(len(own) for _, own in requests) // UPDATE_SIZE
        draw = partial(self._draw_rows, requests, stamp)
        yield Step("phylo fragment", draw, self._rows, updates * self._columns)
        yield WAIT
        self._device.require_finished(*self._counter.take())
        viewport = (0, 0, self._columns // _SUMMED, self._rows * len(requests))
        sums = np.frombuffer(self._sums.read(viewport, 4, dtype="f4"), np.float32)
        return sums.reshape(len(requests), -1, 4).swapaxes(1, 2)

    def _draw_rows(self, requests: Sequence[Request], stamp: int, start: int, stop: int) -> None:
        slots, viewport = self._slots, (0, start, self._width, stop - start)
        for number, (model, updates) in enumerate(requests):
            vectors = np.frombuffer(model.packed, np.float32).reshape(-1, 4)[:8].tolist()
            self._update.set(modelVectors=list(map(tuple, vectors)))
            for at in range(0, len(updates), UPDATE_SIZE):
                slot, first, second, *lengths = updates[at : at + UPDATE_SIZE]
                result = self._root if slot == NO_SLOT else slots[slot]
                _bind(slots[first], 0)
                _bind(slots[second], 2)
                self._update.set(branches=(first, second, *lengths))
                self._draw(self._update, result.target, viewport)
            _bind(result, 0)
            self._sites.use(2)
            row = number * self._rows
            self._sum.set(frequencies=model.frequencies, pinv=model.pinv, firstRow=row, stamp=stamp)
            area = (0, row + start, self._columns // _SUMMED, stop - start)
            self._draw(self._sum, self._sums, area)

    def _draw(self, program: FragmentProgram, target: Any, viewport: Viewport) -> None:
        self._counter.expect(viewport[2] * viewport[3])
        program.draw(target, viewport)


def _bind(slot: _Slot, unit: int) -> None:
    slot.partials.use(unit)
    slot.exponents.use(unit + 1)
