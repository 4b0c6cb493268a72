"""Drives compare.glsl, and tests it."""

from collections.abc import Callable
from functools import cache
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.lists import ListShader, list_texture
from glsw.buffers.memory import Arena
from glsw.errors import ShaderError
from glsw.host.alphabets import reverse_complement
from glsw.host.io.reads import Reads
from glsw.host.scheduling.batches import numbered
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.sequences import Indices, SequenceSet
from glsw.kernels.selftest import self_test
from glsw.mapping.direct import Patterns, Sites
from glsw.mapping.motifs import IUPAC_SETS, PLAIN_SETS, Pam, partners
from glsw.mapping.options import MapOptions
from glsw.mapping.packing import Chunk, PackedReads, Words
from glsw.mapping.selection import Selection

if TYPE_CHECKING:
    import moderngl

Textures = dict[str, "moderngl.Texture"]

_SAMPLERS = ("genome", "anchors", "heads", "bodies", "limits", "tasks")
_MOST_BLOCK_READS = 256  # a hit has 8 bits for its read
_MOST_PROBE_WORDS = 64
_USUAL_COMPARISONS = 1 << 14  # of a task: enough that its answer costs little beside them
# Turns of a loop, if every site were a hit. A task must end within a frame, and within llvmpipe's
# 65,535 turns.
_MOST_TURNS, _MOST_TURNS_IN_SOFTWARE = 1 << 19, 1 << 15
_TEST_CHUNK_BASES = 8400  # more than one line of tasks, at a word to a probe
_TEST_PROBES = (1, _MOST_BLOCK_READS), (3, 19)  # words and reads, in each known job


class GpuComparison:
    def __init__(self, arena: Arena, compute: bool) -> None:
        self._device = arena.device
        self.file = "compare.comp" if compute else "compare.frag"
        self._shader = ListShader(arena, "compare", {}, compute)
        self._shader.program.set(**{name: unit for unit, name in enumerate(_SAMPLERS)})
        self._most_words, self._most_reads = _MOST_PROBE_WORDS, _MOST_BLOCK_READS

    def test(self, run: Callable[[Job[None]], None]) -> None:
        def hits(chunks: list[Sites], patterns: Patterns, selection: Selection) -> Indices:
            with Arena(self._device) as arena:
                loaded = self.load(arena, patterns)
                for sites in chunks:
                    run(self.search(sites, patterns, loaded, selection))
            return _columns(selection)

        def all_hits() -> Indices:
            found = []
            for shape, (options, chunks, patterns, _) in zip(
                _TEST_PROBES, _known_jobs(), strict=True
            ):
                self._most_words, self._most_reads = shape
                found.append(hits(chunks, patterns, Selection(patterns.lengths, options)))
            self._most_words, self._most_reads = _MOST_PROBE_WORDS, _MOST_BLOCK_READS
            return np.concatenate(found)

        expected = np.concatenate([job[-1] for job in _known_jobs()])
        self_test(self.file, self._device.name, all_hits, expected)

    @staticmethod
    def load(arena: Arena, patterns: Patterns) -> Textures:
        lists = {"heads": patterns.heads, "bodies": patterns.bodies}
        return {name: list_texture(arena, each.reshape(-1, 4)) for name, each in lists.items()}

    def search(
        self, sites: Sites, patterns: Patterns, loaded: Textures, selection: Selection
    ) -> Job[None]:
        """Add the chunk's hits to `selection`."""
        limits, words_per_read = patterns.limits(selection), patterns.bodies.shape[2]
        turns = _MOST_TURNS_IN_SOFTWARE if self._device.is_software else _MOST_TURNS
        most = turns // (32 * (words_per_read + 2))  # reads x words
        block = min(len(patterns), self._most_reads, most)
        usual = int(_USUAL_COMPARISONS / (32 * patterns.pam.share))
        words = int(np.clip(min(most, usual) // block, 1, self._most_words))
        self._shader.program.set(
            readCount=len(patterns),
            wordsPerRead=words_per_read,
            anchorWords=len(sites.anchors),
            ownedLength=sites.owned,
            wordsPerProbe=words,
        )
        with Arena(self._device) as arena:
            lists = {"genome": sites.planes, "anchors": sites.anchors, "limits": limits}
            textures = loaded | {name: list_texture(arena, each) for name, each in lists.items()}
            for first in range(0, len(patterns), block):
                allowances = limits[first : first + block, 1]
                for minus in (0, 1) if allowances.any() else ():
                    is_at_end = patterns.pam.is_at_end(minus)
                    self._shader.program.set(
                        minus=minus,
                        isAtEnd=is_at_end,
                        firstRead=first,
                        blockReads=len(allowances),
                        highestAllowance=int(allowances.max()),
                    )

                    def add(
                        probes: Indices, found: Words, first: int = first, minus: int = minus
                    ) -> None:
                        hits = found.astype(np.int64)
                        reads = first + (hits >> 3 & _MOST_BLOCK_READS - 1)
                        if reads.max(initial=0) >= len(patterns):
                            raise self._wrong()
                        starts = sites.start + 32 * words * probes + (hits >> 11)
                        starts -= patterns.lengths[reads] * patterns.pam.is_at_end(minus)
                        strands = np.full_like(hits, minus)
                        selection.add(patterns.reads[reads], hits & 7, starts, strands)

                    probe_count = -(-len(sites.anchors) // words)
                    yield from self._probe(textures, probe_count, 32 * words * len(allowances), add)

    def _probe(
        self, textures: Textures, count: int, pairs: int, add: Callable[[Indices, Words], None]
    ) -> Job[None]:
        """A task for each probe, then more where one was not enough."""

        def take(probes: Indices, skips: Indices | None) -> Job[Indices]:
            answers = yield from self._run(textures, probes, skips, pairs)
            left = answers[:, 1].astype(np.int64) - (0 if skips is None else skips)
            for rank in (0, 1):
                owners = np.flatnonzero(left > rank)
                add(probes[owners], answers[owners, 2 + rank])
            return left

        most = self._shader.capacity
        for first in range(0, count, most):
            probes = np.arange(first, min(first + most, count))
            counts = yield from take(probes, None)
            crowded = np.flatnonzero(counts > 2)
            for owners, numbers in numbered((counts[crowded] - 1) // 2, most):
                yield from take(probes[crowded[owners]], 2 * numbers + 2)

    def _run(
        self, textures: Textures, probes: Indices, skips: Indices | None, pairs: int
    ) -> Job[Words]:
        """With no `skips`, the probes are consecutive, and need no list."""
        shader = self._shader
        with Arena(self._device) as arena:
            if skips is not None:
                tasks = np.stack([probes, skips], axis=1).astype(np.uint32)
                textures = textures | {"tasks": list_texture(arena, tasks)}
            for unit, name in enumerate(_SAMPLERS):
                textures.get(name, textures["genome"]).use(unit)
            shader.program.set(
                taskCount=len(probes), firstProbe=int(probes[0]), tasksAreListed=skips is not None
            )
            kind = f"comparison, {'first' if skips is None else 'further'} tasks"
            yield Step(kind, shader.run, shader.start(len(probes)), shader.line * pairs)
            yield WAIT
            answers = shader.results(len(probes))
        self._device.require_finished(int(np.count_nonzero(answers[:, 0])), len(probes))
        if answers[:, 1].max() > pairs:  # nonsense here would make tasks for hours
            raise self._wrong()
        return answers

    def _wrong(self) -> ShaderError:
        return ShaderError(f"{self.file} gives wrong results on {self._device.name}")


@cache
def _known_jobs() -> list[tuple[MapOptions, list[Sites], Patterns, Indices]]:
    """Without a PAM and with one. The hits come from the letters, so nothing has to be compiled."""
    rng = Random(0)
    repeat = "".join(rng.choices("ACGT", k=75))
    contigs = [f"{repeat}GGG{'A' * 30}{''.join(rng.choices('ACGT', k=8350))}", f"{repeat}N{repeat}"]
    whole = "".join(contigs).replace("N", "A")
    edges = _TEST_CHUNK_BASES, len(contigs[0]), len(contigs[0]) + 75
    texts = [whole[edge - before :][:14] for edge in edges for before in (14, 1, 0)]
    texts += [whole[start:][:20] for start in range(200, 8200, 650)]  # to pass 32 reads
    texts += ["A" * 12 + "RN", repeat, *(repeat[:40] + "X" * n + repeat[40 + n :] for n in (2, 3))]
    texts += [
        reverse_complement(np.frombuffer(whole[start:][:33].encode(), np.uint8)).tobytes().decode()
        for start in range(300, 8300, 1000)
    ]
    genome = SequenceSet.of((("", contig) for contig in contigs), "the self-test")
    reads = PackedReads.of(Reads.of(SequenceSet.of((("", text) for text in texts), genome.source)))
    chunks = [Chunk.of(genome, start, _TEST_CHUNK_BASES) for start in (0, _TEST_CHUNK_BASES)]
    jobs = []
    for motif in (None, "NRS"):
        options = MapOptions(2, True, iupac=True, pam=motif)
        patterns = Patterns.of(reads, np.arange(len(reads)), options)
        sites = [Sites.of(genome, chunk, patterns.pam) for chunk in chunks]
        jobs.append((options, sites, patterns, _plain_hits(genome, reads, options)))
    return jobs


def _plain_hits(genome: SequenceSet, reads: PackedReads, options: MapOptions) -> Indices:
    selection, bases = Selection(reads.lengths, options), PLAIN_SETS[genome.letters]
    for read, length in enumerate(reads.lengths.tolist()):
        sites = np.lib.stride_tricks.sliding_window_view(bases, length)
        forward = IUPAC_SETS[reads.letters[read, :length]]
        for minus, sets in enumerate([forward, partners(forward[::-1])]):
            counts = (sites & sets == 0).sum(axis=1)
            starts = np.flatnonzero(counts <= options.mismatches)
            is_whole = genome.locate(starts)[0] == genome.locate(starts + length - 1)[0]
            same = np.ones_like(starts)
            fits = Pam.of(options).allows(genome, starts, length * same, minus * same)
            kept = np.flatnonzero(fits & is_whole & sites[starts].all(axis=1))
            selection.add(read * same[kept], counts[starts[kept]], starts[kept], minus * same[kept])
    return _columns(selection)


def _columns(selection: Selection) -> Indices:
    found = selection.placements()
    return np.concatenate([found.offsets, found.mismatches, found.positions, found.minus])
