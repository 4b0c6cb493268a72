"""The likelihood on OpenGL 3.3: a draw for each update, and one read a generation.

A shader may not read the texture that it draws to, so each slot has textures of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from glsw.buffers.framebuffers import FragmentCounter, Viewport, _framebuffer
from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.errors import DeviceMemoryError
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.phylo.likelihood import NO_SLOT, UPDATE_SIZE, Request, slot_count
from glsw.phylo.patterns import Patterns
from glsw.phylo.shader_likelihood import HEAVIEST_PATTERN, ShaderLikelihood, Sums

if TYPE_CHECKING:
    import moderngl

_SUMMED = 16  # patterns that one fragment adds up
_USUAL_COLUMNS = 64


@dataclass(frozen=True)
class _Slot:
    partials: "moderngl.Texture"  # x is pattern and category; a tip's holds states instead
    exponents: "moderngl.Texture"
    target: Any = None


class FragmentLikelihood(ShaderLikelihood):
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
