"""The compute-shader kernel: the fastest on any GPU with OpenGL 4.3."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from glsw.buffers.memory import Arena, Scratch, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.errors import ShaderError
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import PADDING, Costs, Profiles
from glsw.host.sequences import Indices, offsets_of
from glsw.kernels.collector import Collector, DeviceTable
from glsw.kernels.known_answers import KnownScores
from glsw.kernels.protocol import BOUND, SCAN, Bound, Resident, Table
from glsw.kernels.selftest import check_clearing, warn_of_fallback
from glsw.kernels.tracks import Segments, Strips, Tracks
from glsw.kernels.wavefront_shapes import Shape, Variant

_MOST_PART_LETTERS = 1 << 28
_UPLOAD_BYTES = 1 << 18
_PACK_THREADS = 256
_SELF_TEST_ROWS = 400  # across strips and segments, and past what 16-bit floats can count
_HALF_ONE = 0x3C00
_BLOCK_ROWS = 4  # of the bound
_WORDS_PER_MS = 64  # that one work group gets through on a weak GPU
# Another shape takes time to compile, so it waits until it would have saved this many cells.
_CELLS_WORTH_A_SHAPE = 1e10


class WavefrontKernel:
    name = "wavefront"

    def __init__(self, arena: Arena, costs: Costs, variant: Variant, budget_ms: float) -> None:
        self.device = arena.device
        self.costs = costs
        self.variant = variant
        self.ceiling = variant.ceiling
        self.bound: Bound | None = Bound(variant.ceiling, 1.6, 8 if variant.half else 4, 5e10, 256)
        self.width = 2 * variant.tracks
        self.collector = Collector(arena)
        self.edges, self.scores = Scratch(arena), Scratch(arena)
        self._arena = arena
        least, most = variant.segment_words
        self._segment_words = least, int(np.clip(budget_ms * _WORDS_PER_MS, least, most))
        defines = {"THREADS": _PACK_THREADS, "TRACKS": variant.tracks, "PADDING": PADDING}
        self.packer = ComputeProgram(arena, "pack.comp", defines)
        self._shapes = {bounded: list(variant.shapes_for(bounded)) for bounded in (False, True)}
        self._savings: defaultdict[Shape, float] = defaultdict(float)
        self.programs: dict[tuple[Shape, bool], ComputeProgram] = {}
        self._known = KnownScores(costs, _SELF_TEST_ROWS)
        check_clearing(self.device)
        self.prove(variant.shapes[0], bounded=False)

    def part_letters(self, workspace: int) -> int:
        # Edges take a pair's bytes per letter; the rest is for padding, carries and scores.
        room = min(workspace // 2, self.device.max_storage_bytes * 3 // 4)
        return min(_MOST_PART_LETTERS, room // self.variant.pair_bytes)

    def load(self, pieces: Pieces) -> "Job[ResidentTracks]":
        variant = replace(self.variant, segment_words=self._segment_words)
        return ResidentTracks(self, pieces, variant).upload(pieces)

    def trim(self) -> None:
        for scratch in (self.edges, self.scores, self.collector.found):
            scratch.trim()

    def program_for(self, lengths: Indices, letters: int, bounded: bool) -> tuple[Shape, bool]:
        """Exact scores are bounds too, so they stand in for a bound that fails its self-test."""
        bounded = bounded and self.bound is not None

        def cheapest(shapes: list[Shape]) -> Shape:
            return min(shapes, key=lambda shape: shape.cost(lengths))

        best = cheapest(self._shapes[bounded])
        ready = [shape for shape, kind in self.programs if kind == bounded]
        if best in ready:
            return best, bounded
        if ready:
            self._savings[best] += (cheapest(ready).cost(lengths) - best.cost(lengths)) * letters
            if self._savings[best] < _CELLS_WORTH_A_SHAPE:
                return cheapest(ready), bounded
        try:
            self.prove(best, bounded)
        except ShaderError as error:
            warn_of_fallback(error)
            if bounded:
                self.bound = None
            else:
                self._shapes[False].remove(best)
        return self.program_for(lengths, letters, bounded)

    def prove(self, shape: Shape, bounded: bool) -> None:
        """Add a shape to `programs`, or raise ShaderError."""
        if (shape, bounded) in self.programs:
            return
        variant = replace(self.variant, segment_words=(64, 64), filling_words=1 << 20)

        def load(pieces: Pieces) -> Job[Resident]:
            resident = ResidentTracks(self, pieces, replace(variant, stream_strips=1), shape)
            return resident.upload(pieces)

        with self.device.setting_up():
            defines = variant.defines(shape, bounded)
            program = ComputeProgram(self._arena, "wavefront.comp", defines)
            program.set(onlyFirst=_HALF_ONE, onlySecond=_HALF_ONE << 16)
            self.programs[shape, bounded] = program
            what = f"the wavefront {'bound' if bounded else 'kernel'} ({variant})"
            try:
                self._known.check(what, self.device.name, load, self.ceiling, bounded)
            except ShaderError:
                del self.programs[shape, bounded]
                raise


class ResidentTracks:
    def __init__(
        self, kernel: WavefrontKernel, pieces: Pieces, variant: Variant, shape: Shape | None = None
    ) -> None:
        """With no `shape`, each scan takes the best for its profiles."""
        self._kernel, self._variant, self._shape = kernel, variant, shape
        self._tracks = Tracks.of(pieces.lengths, 2 * variant.tracks)
        self._word_count = variant.tracks * self._tracks.words_per_track
        self._edge_bytes = 4 * variant.pair_bytes * self._word_count  # of one stream
        self._slot_count = 2 * variant.tracks * self._tracks.bundle_count
        self._arena = Arena(kernel.device)
        self._segments: dict[int, Segments] = {}  # by the number of streams

    def release(self) -> None:
        self._arena.close()

    def upload(self, pieces: Pieces) -> "Job[ResidentTracks]":
        """The letters go up as they are, and the device encodes them and lays them out."""
        device, tracks, packer = self._kernel.device, self._tracks, self._kernel.packer
        with Arena(device) as kept, Arena(device) as arena:
            self._words = kept.buffer(4 * self._word_count)
            letters = self._kernel.edges.buffer(max(self._edge_bytes, len(pieces.letters) + 3))

            def write(start: int, stop: int) -> None:
                first, last = start * _UPLOAD_BYTES, stop * _UPLOAD_BYTES
                letters.write(pieces.letters[first:last].data, first)

            yield Step("upload", write, -(-len(pieces.letters) // _UPLOAD_BYTES), _UPLOAD_BYTES)
            slots = np.zeros((self._slot_count, 2), np.uint32)
            slots[: len(pieces), 0] = pieces.starts[tracks.order]
            slots[: len(pieces), 1] = pieces.lengths[tracks.order]
            self._shortest = slots[3::4, 1][::-1].astype(np.int64)[::-1]  # searched backwards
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

    def scan(self, profiles: Profiles, workspace: int, bounded: bool) -> Job[Table]:
        if (shape := self._shape) is None:
            letters = 4 * self._word_count
            shape, bounded = self._kernel.program_for(profiles.lengths, letters, bounded)
        return (yield from self.scan_in(shape, profiles, workspace, bounded))

    def scan_in(
        self, shape: Shape, profiles: Profiles, workspace: int, bounded: bool
    ) -> Job[Table]:
        kernel, variant, costs = self._kernel, self._variant, profiles.costs
        program = kernel.programs[shape, bounded]
        strips = Strips.of(profiles, *shape, self._streams(profiles, shape, workspace))
        streams = len(strips.strip_counts)
        if streams not in self._segments:
            self._segments[streams] = self._tracks.segments(streams, *variant.segment_words)
        segments = self._segments[streams]
        carry_bytes = (2 * shape.rows + 1) * shape.lanes * variant.tracks * variant.pair_bytes
        edges = kernel.edges.buffer(streams * self._edge_bytes, zeroed=4 * variant.pair_bytes)
        size = 4 * len(profiles) * self._slot_count
        scores = kernel.scores.buffer(size, zeroed=size)
        with Arena(kernel.device) as arena:
            progress = arena.zeros(4)
            bind_storage(
                self._words,
                arena.upload(segments.table),
                arena.upload(variant.profiles(costs, strips.rows)),
                arena.upload(strips.notes),
                edges,
                arena.buffer(streams * segments.carry_count * carry_bytes),
                scores,
                progress,
            )
            program.set(
                wordsPerTrack=self._tracks.words_per_track,
                scoresPerQuery=self._slot_count,
                firstRow=costs.table.size,
                firstNote=2 * streams,
                carriesPerStream=segments.carry_count,
                gapOpen=variant.cost_word(costs.gap_first - costs.gap_extend),
                gapFirst=variant.cost_word(costs.gap_first),
                gapExtend=variant.cost_word(costs.gap_extend),
                gapBlock=variant.cost_word(min(costs.gap_first, _BLOCK_ROWS * costs.gap_extend)),
            )
            steps = segments.word_counts + shape.lanes - 1
            cells = steps * (4 * variant.tracks * shape.lanes * shape.rows)

            @lru_cache(maxsize=1)
            def totals_of(start: int, stop: int, running: int) -> Indices:
                return offsets_of(np.repeat(cells[start:stop], running))

            for number, (start, stop, running) in enumerate(segments.passes(strips.strip_counts)):
                run = partial(_run_pass, program, number, running, start * running)
                totals = totals_of(start, stop, running)
                yield Step(BOUND if bounded else SCAN, run, len(totals) - 1, totals)
            yield WAIT
            kernel.device.require_finished(
                int(read(kernel.device, progress, np.uint32, 1)[0]),
                int(steps.sum()) * variant.tracks * len(strips.rows) % (1 << 32),
            )
        size_of_table = len(profiles), self._slot_count
        return DeviceTable(
            kernel.collector, scores, size_of_table, self._tracks.order, self._shortest
        )

    def _streams(self, profiles: Profiles, shape: Shape, workspace: int) -> int:
        variant, letters = self._variant, 4 * self._word_count
        strips = -(-len(profiles.rows) // (shape.lanes * shape.rows))
        wanted = min(variant.filling_words // self._tracks.words_per_track, len(profiles))
        affordable = self._kernel.part_letters(workspace) // letters
        return max(1, min(wanted, affordable, strips // variant.stream_strips))


def _run_pass(
    program: ComputeProgram, number: int, streams: int, first: int, start: int, stop: int
) -> None:
    program.set(passNumber=number, streamCount=streams)
    program.run(first + start, first + stop)
