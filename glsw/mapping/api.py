"""Mapping from end to end, into Python objects or into a file."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cache, partial
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.device import Device
from glsw.devices import DeviceThread, budget_ms, choose_device
from glsw.errors import InputError, OptionError, ShaderError
from glsw.host.alphabets import DNA, check_letters
from glsw.host.io.output import check_outputs, text_output
from glsw.host.io.reading import as_sequences, read_sequences
from glsw.host.io.reads import Reads, read_reads
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.kernels.selftest import warn_of_fallback
from glsw.mapping.engine import CpuEngine, Engine
from glsw.mapping.gpu import GpuEngine
from glsw.mapping.options import FORMATS, LONGEST_READ, SHORTEST_READ, MapOptions
from glsw.mapping.packing import PackedReads, chance_candidates
from glsw.mapping.selection import MOST_BASES, MOST_READS, Placements
from glsw.mapping.writers import Lines, Writer
from glsw.options import DeviceOptions, parse_device, require_choice
from glsw.threads import ahead, core_count

_STATUSES: tuple[Literal["unmapped", "unique", "ambiguous"], ...]
_STATUSES = ("unmapped", "unique", "ambiguous")


_log = logging.getLogger("glsw")

_BATCH_BYTES = 1 << 23
_STREAMING_BATCH_BYTES = 1 << 28  # each batch sends the genome to the device again
_MOST_BATCH_HITS = 1 << 24
_MOST_THREADS = 8  # more would only queue for the GIL
# In a batch. Software OpenGL examines one sooner than NumPy does, but takes longer to start.
_FEWEST_SOFTWARE_CANDIDATES = 5_000_000


class Placement(NamedTuple):
    """Where a read fits: `contig[start:end]`, counted from 0."""

    contig: str
    start: int
    end: int
    strand: Literal["+", "-"]
    mismatches: int


class MappedRead(NamedTuple):
    """A read is unique if one place has fewer mismatches than any other."""

    id: str
    status: Literal["unmapped", "unique", "ambiguous"]
    hits: list[Placement]


class Totals(NamedTuple):
    unmapped: int
    unique: int
    ambiguous: int
    device: str


def map_reads(
    genome: Any,
    reads: Any,
    *,
    mismatches: int = 2,
    all_hits: bool = False,
    max_hits: int | None = None,
    device: str | int = "auto",
    frame_budget: float | None = None,
) -> Iterator[MappedRead]:
    """Each read, in order, with its best hit; or with `all_hits`, every hit, the best first.

    `genome` and `reads` are paths, sequences or lists of sequences. A file of reads is streamed.

    >>> (read,) = map_reads({"chr1": "TTTTGATTACAGGCCATATTTT"}, {"r": "ATGGCCAGTAATC"})
    >>> read.status, read.hits
    ('unique', [Placement(contig='chr1', start=4, end=17, strand='-', mismatches=1)])
    """
    options = MapOptions(mismatches, all_hits, max_hits)
    device_options = DeviceOptions(parse_device(device), frame_budget=frame_budget)
    return _mapped(as_sequences(genome, "contig"), reads, options, device_options)


def write_mapped(
    genome: str,
    reads: str,
    output: str | None = None,
    *,
    outfmt: str | None = None,
    mismatches: int = 2,
    all_hits: bool = False,
    max_hits: int | None = None,
    device: str | int = "auto",
    frame_budget: float | None = None,
    on_progress: Callable[[float], None] = lambda _share: None,
    while_writing: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Totals:
    """`map_reads` from files to SAM or BED, on stdout if there is no `output`.

    `on_progress` gets the share that is done. It and `while_writing` run on other threads.
    """
    options = MapOptions(mismatches, all_hits, max_hits)
    device_options = DeviceOptions(parse_device(device), frame_budget=frame_budget)
    if outfmt is not None:
        require_choice("outfmt", outfmt, FORMATS)
    if genome == reads == "-":
        raise OptionError("only one of GENOME and READS can be -. Save the other in a file.")
    check_outputs((genome, reads), (output or "-",))
    is_bed = (outfmt or (output or "").lower().rpartition(".")[2]) == "bed"
    counts = np.zeros(len(_STATUSES), np.int64)

    def lines() -> Iterator[Lines]:
        for batch, placements in mapper.results(reads, on_progress):
            counts[:] += np.bincount(placements.statuses, minlength=len(counts))
            yield from Lines.of(batch, placements)

    def write(text: Bytes) -> None:
        with while_writing():
            stream.writelines([*unwritten, text.data])
            stream.flush()
        unwritten.clear()

    with ExitStack() as stack:
        thread = stack.enter_context(closing(DeviceThread(device_options.device)))
        stream = stack.enter_context(text_output(output, keep_partial=True)).buffer
        contigs = read_sequences(genome)
        mapper = stack.enter_context(closing(Mapper(thread, contigs, options, device_options)))
        writer = Writer(contigs, is_sam=not is_bed)
        unwritten = [] if is_bed else [writer.sam_header()]  # until the reads prove readable
        format_lines = writer.bed if is_bed else writer.sam
        texts = ahead(mapper.threads.submit, format_lines, lines(), 2 * mapper.thread_count)
        writing = stack.enter_context(ThreadPoolExecutor(1, "glsw-write"))
        for _ in ahead(writing.submit, write, texts, depth=mapper.thread_count):
            pass
    unmapped, unique, ambiguous = counts.tolist()
    return Totals(unmapped, unique, ambiguous, mapper.engine.name)


def _mapped(
    genome: SequenceSet, source: object, options: MapOptions, device_options: DeviceOptions
) -> Iterator[MappedRead]:
    with (
        closing(DeviceThread(device_options.device)) as thread,
        closing(Mapper(thread, genome, options, device_options)) as mapper,
    ):
        names = [genome.id(contig) for contig in range(len(genome))]
        for reads, found in mapper.results(source):
            contigs, starts = genome.locate(found.positions)
            columns = contigs, starts, found.minus, found.mismatches
            hits = list(zip(*(column.tolist() for column in columns), strict=True))
            offsets = found.offsets.tolist()
            for read, length in enumerate(reads.lengths.tolist()):
                places = [
                    Placement(names[contig], start, start + length, "-" if minus else "+", count)
                    for contig, start, minus, count in hits[offsets[read] : offsets[read + 1]]
                ]
                yield MappedRead(reads.id(read), _STATUSES[found.statuses[read]], places)


class Mapper:
    """Takes batches of reads past the genome. Closes `thread` when it is closed."""

    def __init__(
        self,
        thread: DeviceThread,
        genome: SequenceSet,
        options: MapOptions,
        device_options: DeviceOptions,
    ) -> None:
        check_letters(genome, DNA, cure="Replace it with N. Is this a genome?")
        if genome.residue_count >= MOST_BASES:
            raise InputError(f"{genome.source}: has over {MOST_BASES:,} bases. Map to it in parts.")
        self.genome, self._options, self._thread = genome, options, thread
        self.thread_count = min(core_count(), _MOST_THREADS)
        self.threads = ThreadPoolExecutor(self.thread_count, "glsw-map")
        self._device_options = device_options
        self._engines: list[Engine] = [CpuEngine(genome, options, self.threads)]

    @property
    def engine(self) -> Engine:
        """The one in use. Those after it stand by, in case its shader fails."""
        return self._engines[0]

    def results(
        self, source: object, on_progress: Callable[[float], None] = lambda _share: None
    ) -> Generator[tuple[Reads, Placements], None, None]:
        """In input order. Reading, packing, searching and the caller's own work all overlap."""
        batches = self._within_limits(self._start(source))
        is_held = self.engine.holds_genome
        packed = ahead(self.threads.submit, _pack, batches, depth=4 if is_held else 1)
        search = partial(self._search, on_progress)
        found = ahead(self._thread.submit, search, packed, depth=2 if is_held else 1)
        with closing(packed), closing(found):
            yield from found

    def close(self) -> None:
        for engine in list(self._engines):
            engine.stopping = True
        self._thread.close(first=self._close_engines)
        self.threads.shutdown(cancel_futures=True)

    def _close_engines(self) -> None:
        for engine in self._engines:
            engine.close()

    def _start(self, source: object) -> Iterator[Reads]:
        """Choose the device, which may take a look at the first batch, and begin to read."""
        genome, options = self.genome, self._options
        begun: Iterator[Reads] | None = None

        def read() -> Iterator[Reads]:
            size = _BATCH_BYTES if self.engine.holds_genome else _STREAMING_BATCH_BYTES
            return read_reads(source, size)

        def objection(device: Device) -> str:
            nonlocal begun
            if not device.is_software:
                return ""
            rest = read()
            first = list(islice(rest, 1))
            begun = chain(first, rest)
            candidates = sum(
                chance_candidates(
                    _mappable(r.lengths), options.mismatches + 1, genome.residue_count
                )
                for r in first
            )
            is_light = candidates < _FEWEST_SOFTWARE_CANDIDATES
            return "there is no GPU, and software OpenGL would take longer" if is_light else ""

        if device := choose_device(self._device_options, self._thread.device, objection):
            budget = budget_ms(self._device_options, device)
            self._engines[:0] = [
                GpuEngine(genome, options, self.threads, device, budget, compute)
                for compute in ((True, False) if device.has_compute else (False,))
            ]
        return begun or read()

    def _search(
        self, on_progress: Callable[[float], None], batch: tuple[Reads, PackedReads]
    ) -> tuple[Reads, Placements]:
        reads, packed = batch
        before, after = reads.shares_of_file

        def note(share: float) -> None:
            on_progress(before + share * (after - before))

        while True:
            try:
                return reads, self.engine.place(packed, more_to_come=after < 1, on_progress=note)
            except ShaderError as error:  # nothing of this batch has been reported yet
                warn_of_fallback(error)
                self._engines.pop(0).close()

    def _within_limits(self, batches: Iterator[Reads]) -> Iterator[Reads]:
        """Cut a batch whose packed reads, or whose hits by chance alone, would fill the memory."""
        unmappable = 0
        for reads in batches:
            lengths = reads.lengths
            fitting = _mappable(lengths)
            unmappable += len(lengths) - len(fitting)
            most = min(MOST_READS, self.engine.most_packed_bases // (fitting.max(initial=0) + 32))
            if self._options.all_hits and len(fitting):
                chances = _chances_of_fitting(self._options.mismatches)[fitting].mean()
                hits = min(2 * self.genome.residue_count * chances, self._options.kept or math.inf)
                most = min(most, max(1, int(_MOST_BATCH_HITS / max(hits, 1))))
            for start in range(0, len(lengths), most):
                yield reads.part(start, min(start + most, len(lengths)))
        if unmappable:
            _log.warning(
                "reads shorter than %d or longer than %s bases are left unmapped: %s here",
                SHORTEST_READ,
                f"{LONGEST_READ:,}",
                f"{unmappable:,}",
            )


def _mappable(lengths: Indices) -> Indices:
    return lengths[(lengths >= SHORTEST_READ) & (lengths <= LONGEST_READ)]


def _pack(reads: Reads) -> tuple[Reads, PackedReads]:
    reads.check()
    return reads, PackedReads.of(reads)


@cache
def _chances_of_fitting(mismatches: int) -> NDArray[np.float64]:
    """For each length: the chance that a read fits one random place."""
    return np.array(
        [
            sum(math.comb(length, k) * 3**k for k in range(mismatches + 1)) / 4**length
            for length in range(LONGEST_READ + 1)
        ]
    )
