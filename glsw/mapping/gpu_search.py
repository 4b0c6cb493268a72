"""Drives map.glsl: a first task for every probe, then more wherever one answer was not enough."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.lists import ListShader, list_texture
from glsw.buffers.memory import Arena
from glsw.host.scheduling.batches import numbered
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.sequences import Bytes, Indices
from glsw.mapping.options import MapOptions
from glsw.mapping.packing import Chunk, PackedReads
from glsw.mapping.selection import Selection
from glsw.mapping.tables import KeyTable

if TYPE_CHECKING:
    import moderngl

_SAMPLERS = ("genome", "reads", "allowances", "table", "directory", "tasks")
_NONE = 0xFFFFFFFF
_MOST_POSITIONS_PER_PROBE = 256


@dataclass(frozen=True, eq=False)
class Loaded:
    """One side on the device: its planes, and its table if it is the side that is indexed."""

    textures: dict[str, "moderngl.Texture"]
    uniforms: dict[str, int]
    table_size: int
    start: int = 0

    @classmethod
    def chunk(cls, arena: Arena, chunk: Chunk, table: KeyTable | None) -> "Loaded":
        uniforms = {"chunkLength": len(chunk.letters), "ownedLength": chunk.owned}
        return cls._of(arena, {"genome": chunk.planes}, uniforms, table, chunk.start)

    @classmethod
    def reads(cls, arena: Arena, reads: PackedReads, table: KeyTable | None) -> "Loaded":
        return cls._of(
            arena, {"reads": reads.planes}, {"wordsPerRead": reads.words_per_read}, table
        )

    @classmethod
    def _of(
        cls,
        arena: Arena,
        lists: dict[str, NDArray[Any]],
        uniforms: dict[str, int],
        table: KeyTable | None,
        start: int = 0,
    ) -> "Loaded":
        if table is not None:
            lists |= {"table": table.pairs, "directory": table.directory}
            uniforms |= {"seedBases": table.seed_bases, "directoryBases": table.prefix_bases}
        textures = {name: list_texture(arena, values) for name, values in lists.items()}
        return cls(textures, uniforms, 0 if table is None else len(table.pairs), start)


class GpuSearch:
    """One compiled variant of the shader."""

    def __init__(self, arena: Arena, options: MapOptions, index_reads: bool) -> None:
        self._device, self._options, self._index_reads = arena.device, options, index_reads
        self._side = "reads" if index_reads else "genome"
        self._textures: dict[str, moderngl.Texture] = {}
        # A task must end within a frame, and within llvmpipe's 65,535 turns of a loop.
        self._candidates = 256 if self._device.is_software else 4096 if index_reads else 512
        defines = {"INDEX_READS": index_reads, "CANDIDATES": self._candidates}
        self._shader = ListShader(arena, "map", defines)
        self._shader.program.set(
            seedCount=options.mismatches + 1, **{name: unit for unit, name in enumerate(_SAMPLERS)}
        )

    def search(
        self, chunk: Loaded, reads: Loaded, allowances: Bytes, selection: Selection
    ) -> Job[None]:
        """Add the chunk's hits to `selection`."""
        uniforms = chunk.uniforms | reads.uniforms
        probe_count = len(allowances)
        if self._index_reads:
            per_position = reads.table_size * 0.25 ** uniforms["seedBases"]
            fitting = self._candidates * 0.6 / max(per_position, 1e-3)
            uniforms["positionsPerProbe"] = int(np.clip(fitting, 1, _MOST_POSITIONS_PER_PROBE))
            probe_count = -(-uniforms["chunkLength"] // uniforms["positionsPerProbe"])
        self._shader.program.set(**uniforms)
        most = self._shader.capacity
        with Arena(self._device) as arena:
            textures = chunk.textures | reads.textures
            textures["allowances"] = list_texture(arena, allowances)
            self._textures = textures
            take = partial(self._take_hits, selection, chunk.start)
            for first in range(0, probe_count, most):
                probes = np.arange(first, min(first + most, probe_count))
                answers = yield from self._run(probes)
                yield from take(probes, np.zeros_like(probes), answers)
                crowded = np.flatnonzero(answers[:, 0] > self._candidates + 1)
                further = (answers[crowded, 0].astype(np.int64) - 2) // self._candidates
                for owners, numbers in numbered(further, most):
                    tasks = probes[crowded[owners]], (numbers + 1) * self._candidates
                    yield from take(*tasks, (yield from self._run(*tasks)))

    def _take_hits(
        self,
        selection: Selection,
        start: int,
        probes: Indices,
        skips: Indices,
        answers: NDArray[np.uint32],
    ) -> Job[None]:
        def add(owners: Indices, found: NDArray[np.uint32], field: int) -> None:
            hits = found[:, field].astype(np.int64)
            reads = found[:, 3].astype(np.int64) if self._index_reads else probes[owners]
            selection.add(reads, hits >> 28, start + (hits >> 1 & (1 << 27) - 1), hits & 1)

        counts = answers[:, 1].astype(np.int64)
        in_an_answer = 1 if self._index_reads else 2
        # A read's best two are among the best two of each of its tasks.
        is_whole = (counts <= in_an_answer) | (self._options.kept == in_an_answer)
        for rank in range(in_an_answer):
            owners = np.flatnonzero(is_whole & (counts > rank))
            add(owners, answers.take(owners, axis=0), 2 + rank)
        crowded = np.flatnonzero(~is_whole)
        for places, numbers in numbered(counts[crowded], self._shader.capacity):
            owners = crowded[places]
            add(owners, (yield from self._run(probes[owners], skips[owners], numbers)), 2)

    def _run(
        self, probes: Indices, skips: Indices | None = None, wanted: Indices | int = _NONE
    ) -> Job[NDArray[np.uint32]]:
        """With no `skips`, the probes are consecutive, and need no list."""
        shader = self._shader
        with Arena(self._device) as arena:
            textures = dict(self._textures)
            if skips is not None:
                tasks = np.zeros((len(probes), 4), np.uint32)
                tasks[:, 0], tasks[:, 1], tasks[:, 2] = probes, skips, wanted
                textures["tasks"] = list_texture(arena, tasks)
            for unit, name in enumerate(_SAMPLERS):
                textures.get(name, textures["genome"]).use(unit)
            shader.program.set(
                taskCount=len(probes), firstProbe=int(probes[0]), tasksAreListed=skips is not None
            )
            kind = f"{self._side}, {'first' if skips is None else 'further'} tasks"
            yield Step(kind, shader.run, shader.start(len(probes)), shader.line * self._candidates)
            yield WAIT
            answers = shader.results(len(probes))
        self._device.require_finished(int(np.count_nonzero(answers[:, 0])), len(probes))
        return answers
