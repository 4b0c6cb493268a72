"""The compute-shader kernel: the fastest on any GPU with OpenGL 4.3."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.errors import ShaderError
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import PADDING, Costs, Profiles
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Indices, offsets_of
from glsw.kernels.collector import Collector
from glsw.kernels.known_answers import KnownScores
from glsw.kernels.protocol import SCAN, Resident
from glsw.kernels.selftest import check_clearing, warn_of_fallback
from glsw.kernels.tracks import Tracks, lay_profiles
from glsw.kernels.wavefront_shapes import Shape, Variant

if TYPE_CHECKING:
    import moderngl

_MOST_PART_LETTERS = 1 << 28
_MOST_SCORE_BYTES = 1 << 28
_UPLOAD_BYTES = 1 << 18
_PACK_THREADS = 256
_SELF_TEST_ROWS = 400  # across strips and segments, and past what 16-bit floats can count
_HALF_ONE = 0x3C00
# Another shape takes time to compile, so it waits until it would have saved this many cells.
_CELLS_WORTH_A_SHAPE = 2e11


class WavefrontKernel:
    name = "wavefront"

    def __init__(self, arena: Arena, costs: Costs, variant: Variant) -> None:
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
        self._known = KnownScores(costs, _SELF_TEST_ROWS)
        check_clearing(self.device)
        self._prove(self._shapes[0])

    def part_letters(self, workspace: int) -> int:
        # Edges take a pair's bytes per letter; the rest is for padding, carries and scores.
        room = min(workspace // 2, self.device.max_storage_bytes * 3 // 4)
        return min(_MOST_PART_LETTERS, room // self.variant.pair_bytes)

    def load(self, pieces: Pieces) -> Job[Resident]:
        return _ResidentTracks(self, pieces, self.variant).upload(pieces)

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

    def shape_for(self, lengths: Indices, letters: int) -> Shape:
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
            warn_of_fallback(error)
            self._shapes.remove(best)
            return usual
        return best

    def _prove(self, shape: Shape) -> None:
        variant = self.variant
        program = ComputeProgram(self._arena, "wavefront.comp", variant.defines(shape))
        program.set(onlyFirst=_HALF_ONE, onlySecond=_HALF_ONE << 16)
        self.programs[shape] = program

        def load(pieces: Pieces) -> Job[Resident]:
            short_segments = replace(variant, segment_words=(64, 64))
            return _ResidentTracks(self, pieces, short_segments, shape).upload(pieces)

        self._known.check(f"the wavefront kernel ({variant})", self.device.name, load, self.ceiling)


class _ResidentTracks:
    def __init__(
        self, kernel: WavefrontKernel, pieces: Pieces, variant: Variant, shape: Shape | None = None
    ) -> None:
        """With no `shape`, each scan takes the best for its profiles."""
        self._kernel, self._variant, self._shape = kernel, variant, shape
        self._tracks = Tracks.of(pieces.lengths, 2 * variant.tracks, variant.segment_words)
        self._word_count = variant.tracks * self._tracks.words_per_track
        self._slot_count = 2 * variant.tracks * self._tracks.bundle_count
        self._arena = Arena(kernel.device)

    def release(self) -> None:
        self._arena.close()

    def _scratch(self) -> "moderngl.Buffer":
        """Room for an edge under every word. The raw letters, which are fewer, pass through it."""
        return self._kernel.scratch(4 * self._variant.pair_bytes * self._word_count)

    def upload(self, pieces: Pieces) -> Job[Resident]:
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
            codes = arena.upload(self._kernel.costs.codes)
            first_words = arena.upload(tracks.first_words.astype(np.uint32))
            progress = arena.zeros(4)
            bind_storage(letters, codes, arena.upload(slots), first_words, self._words, progress)
            packer.set(wordsPerTrack=tracks.words_per_track, bundleCount=tracks.bundle_count)
            groups = -(-self._word_count // _PACK_THREADS)
            yield Step("pack", packer.run, groups, _PACK_THREADS)
            yield WAIT
            device.require_finished(int(read(device, progress, np.uint32, 1)[0]), groups)
            self._arena.callback(kept.keep())
        return self

    def score(self, profiles: Profiles, thresholds: Thresholds, workspace: int) -> Job[Scores]:
        kernel = self._kernel
        room = min(workspace // 4, _MOST_SCORE_BYTES, kernel.device.max_storage_bytes)
        at_once = max(1, room // (4 * self._slot_count))
        found = []
        for first in range(0, len(profiles), at_once):
            some = profiles.part(first, first + at_once)
            shape = self._shape or kernel.shape_for(some.lengths, 4 * self._word_count)
            scores = yield from self._scan(shape, some, thresholds.part(first, first + at_once))
            found.append(scores.shifted(first))
        return Scores.joined(found)

    def _scan(self, shape: Shape, profiles: Profiles, thresholds: Thresholds) -> Job[Scores]:
        kernel, variant, tracks, costs = self._kernel, self._variant, self._tracks, profiles.costs
        program = kernel.programs[shape]
        rows, lane_notes = lay_profiles(profiles, shape.lanes, shape.rows)
        strip_count = len(rows)
        carry_bytes = (2 * shape.rows + 1) * shape.lanes * variant.tracks * variant.pair_bytes
        edges = self._scratch()
        kernel.device.clear(edges, 4 * variant.pair_bytes)
        with Arena(kernel.device) as arena:
            scores = arena.zeros(4 * len(profiles) * self._slot_count)
            progress = arena.zeros(4)
            bind_storage(
                self._words,
                self._segments,
                arena.upload(variant.profiles(costs, rows)),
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
            found = yield from kernel.collector.collect(scores, self._slot_count, thresholds)
            kernel.device.require_finished(
                int(read(kernel.device, progress, np.uint32, 1)[0]),
                int(steps[-1]) * variant.tracks * strip_count % (1 << 32),
            )
        return found._replace(subjects=tracks.order[found.subjects])


def _run_pass(program: ComputeProgram, number: int, first: int, start: int, stop: int) -> None:
    program.set(passNumber=number)
    program.run(first + start, first + stop)
