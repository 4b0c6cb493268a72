"""The compute-shader kernel: the fastest on any GPU with OpenGL 4.3."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.errors import DeviceError, DeviceMemoryError, ShaderError
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Bytes, offsets_of
from glsw.kernels.collector import Collector
from glsw.kernels.known_scores import known_scores
from glsw.kernels.protocol import PADDING, SCAN, Costs, Resident
from glsw.kernels.tracks import Tracks, lay_queries
from glsw.kernels.wavefront_shapes import Shape, Variant

if TYPE_CHECKING:
    import moderngl

_log = logging.getLogger("glsw")

_MOST_PART_LETTERS = 1 << 28
_MOST_SCORE_BYTES = 1 << 28
_UPLOAD_BYTES = 1 << 18
_PACK_THREADS = 256
_HALF_ONE = 0x3C00
# Another shape takes time to compile, so it waits until it would have saved this many cells.
_CELLS_WORTH_A_SHAPE = 2e11


class WavefrontKernel:
    name = "wavefront"

    def __init__(self, arena: Arena, costs: Costs, variant: Variant) -> None:
        """Raises ShaderError unless `variant` compiles and gives known scores."""
        self.device = arena.device
        self.costs = costs
        self.variant = variant
        self.ceiling = variant.ceiling
        self.collector = Collector(arena)
        self._arena = arena
        self._scratch = Arena(self.device)
        arena.callback(self.trim)
        self._scratch_buffer: moderngl.Buffer | None = None
        defines = {"THREADS": _PACK_THREADS, "TRACKS": variant.tracks, "PADDING": PADDING}
        self.packer = ComputeProgram(arena, "pack.comp", defines)
        self._shapes = list(variant.shapes)
        self._savings = dict.fromkeys(variant.shapes, 0.0)
        self.programs: dict[Shape, ComputeProgram] = {}
        self._prove(self._shapes[0])

    def part_letters(self, workspace: int) -> int:
        # Edges take a pair's bytes per letter; the rest is for padding, carries and scores.
        room = min(workspace // 2, self.device.max_storage_bytes * 3 // 4)
        return min(_MOST_PART_LETTERS, room // self.variant.pair_bytes)

    def load(self, pieces: Pieces) -> Job[Resident]:
        resident = _ResidentTracks(self, pieces, self.costs, self.variant)
        yield from resident.upload(pieces)
        return resident

    def scratch(self, size: int) -> "moderngl.Buffer":
        """One large buffer serves job after job, since allocating it is slow."""
        if self._scratch_buffer is None or self._scratch_buffer.size < size:
            self.trim()
            self._scratch_buffer = self._scratch.buffer(size)
            self.device.clear(self._scratch_buffer, 4)  # its first use decides where it lives
        return self._scratch_buffer

    def trim(self) -> None:
        self._scratch.close()
        self._scratch_buffer = None

    def shape_for(self, queries: Sequence[Bytes], letters: int) -> Shape:
        lengths = [len(query) for query in queries]
        usual = self._shapes[0]
        best = min(self._shapes, key=lambda shape: shape.cost(lengths))
        if best in self.programs:
            return best
        self._savings[best] += (usual.cost(lengths) - best.cost(lengths)) * letters
        if self._savings[best] < _CELLS_WORTH_A_SHAPE:
            return usual
        try:
            self._prove(best)
        except ShaderError as error:
            _log.info("%s; using a slower shape", error)
            self._shapes.remove(best)
            return usual
        return best

    def _prove(self, shape: Shape) -> None:
        variant, known = self.variant, known_scores()
        program = ComputeProgram(self._arena, "wavefront.comp", variant.defines(shape))
        program.set(onlyFirst=_HALF_ONE, onlySecond=_HALF_ONE << 16)
        short_segments = replace(variant, segment_words=(64, 64))
        resident = _ResidentTracks(self, known.pieces, known.costs, short_segments)
        scores = np.zeros_like(known.scores)
        try:
            unmetered(resident.upload(known.pieces))
            wanted = [Wanted()] * len(known.queries)
            found = unmetered(resident.scan(program, shape, known.queries, wanted))
        except DeviceMemoryError:
            raise
        except DeviceError as error:
            raise ShaderError(f"wavefront ({variant}) does not run: {error}") from error
        finally:
            resident.release()
        for row, (indices, values) in zip(scores, found, strict=True):
            row[indices] = values
        if not np.array_equal(scores, np.minimum(known.scores, self.ceiling)):
            raise ShaderError(f"wavefront ({variant}) gives wrong scores on {self.device.name}")
        self.programs[shape] = program


class _ResidentTracks:
    def __init__(
        self, kernel: WavefrontKernel, pieces: Pieces, costs: Costs, variant: Variant
    ) -> None:
        self._kernel, self._costs, self._variant = kernel, costs, variant
        self._tracks = Tracks.of(pieces.lengths, 2 * variant.tracks, variant.segment_words)
        self._word_count = variant.tracks * self._tracks.words_per_track
        self._slot_count = 2 * variant.tracks * self._tracks.bundle_count
        self._arena = Arena(kernel.device)

    def release(self) -> None:
        self._arena.close()

    def _scratch(self) -> "moderngl.Buffer":
        """Room for an edge under every word. The raw letters, which are fewer, pass through it."""
        return self._kernel.scratch(4 * self._variant.pair_bytes * self._word_count)

    def upload(self, pieces: Pieces) -> Job[None]:
        """The letters go up as they are, and the device sorts and encodes them."""
        device, tracks, packer = self._kernel.device, self._tracks, self._kernel.packer
        with Arena(device) as kept, Arena(device) as arena:
            self._words = kept.buffer(4 * self._word_count)
            self._segments = kept.upload(tracks.segments.view(np.uint32))
            letters = self._scratch()

            def write(start: int, stop: int) -> None:
                first, last = start * _UPLOAD_BYTES, stop * _UPLOAD_BYTES
                letters.write(pieces.letters[first:last].data, first)

            yield Step("upload", write, -(-len(pieces.letters) // _UPLOAD_BYTES), _UPLOAD_BYTES)
            slots = np.zeros((self._slot_count, 2), np.uint32)
            slots[: len(pieces), 0] = pieces.starts[tracks.order]
            slots[: len(pieces), 1] = pieces.lengths[tracks.order]
            codes = arena.upload(self._costs.codes)
            first_words = arena.upload(tracks.first_words.astype(np.uint32))
            progress = arena.zeros(4)
            bind_storage(letters, codes, arena.upload(slots), first_words, self._words, progress)
            packer.set(wordsPerTrack=tracks.words_per_track, bundleCount=tracks.bundle_count)
            groups = -(-self._word_count // _PACK_THREADS)
            yield Step("pack", packer.run, groups, _PACK_THREADS)
            yield WAIT
            device.require_finished(int(read(device, progress, np.uint32, 1)[0]), groups)
            self._arena.callback(kept.keep())

    def score(
        self, queries: Sequence[Bytes], wanted: Sequence[Wanted], workspace: int
    ) -> Job[list[Found]]:
        kernel = self._kernel
        room = min(workspace // 4, _MOST_SCORE_BYTES, kernel.device.max_storage_bytes)
        at_once = max(1, room // (4 * self._slot_count))
        found = []
        for first in range(0, len(queries), at_once):
            some = slice(first, first + at_once)
            shape = kernel.shape_for(queries[some], 4 * self._word_count)
            found += yield from self.scan(
                kernel.programs[shape], shape, queries[some], wanted[some]
            )
        return found

    def scan(
        self,
        program: ComputeProgram,
        shape: Shape,
        queries: Sequence[Bytes],
        wanted: Sequence[Wanted],
    ) -> Job[list[Found]]:
        kernel, variant, tracks, costs = self._kernel, self._variant, self._tracks, self._costs
        codes, lane_notes = lay_queries(queries, shape.lanes, shape.rows, PADDING)
        strip_count = len(codes)
        carry_bytes = (2 * shape.rows + 1) * shape.lanes * variant.tracks * variant.pair_bytes
        edges = self._scratch()
        kernel.device.clear(edges, 4 * variant.pair_bytes)
        with Arena(kernel.device) as arena:
            scores = arena.zeros(4 * len(queries) * self._slot_count)
            progress = arena.zeros(4)
            bind_storage(
                self._words,
                self._segments,
                arena.upload(variant.profiles(costs, codes)),
                arena.upload(lane_notes),
                edges,
                arena.buffer(tracks.carry_count * carry_bytes),
                scores,
                progress,
            )
            program.set(
                wordsPerTrack=tracks.words_per_track,
                scoresPerQuery=self._slot_count,
                gapFirst=variant.cost_word(costs.gap_first),
                gapExtend=variant.cost_word(costs.gap_extend),
            )
            steps = offsets_of(tracks.segments["word_count"].astype(np.int64) + shape.lanes - 1)
            cells = steps * (4 * variant.tracks * shape.lanes * shape.rows)
            for number, (start, stop) in enumerate(tracks.passes(strip_count)):
                run = partial(_run_pass, program, number, start)
                yield Step(SCAN, run, stop - start, cells[start : stop + 1])
            found = yield from kernel.collector.collect(scores, self._slot_count, wanted)
            kernel.device.require_finished(
                int(read(kernel.device, progress, np.uint32, 1)[0]),
                int(steps[-1]) * variant.tracks * strip_count % (1 << 32),
            )
        return [Found(tracks.order[slots], values) for slots, values in found]


def _run_pass(program: ComputeProgram, number: int, first: int, start: int, stop: int) -> None:
    program.set(passNumber=number)
    program.run(first + start, first + stop)
