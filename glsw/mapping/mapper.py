"""Mapping from end to end: batches of reads go past the genome, a chunk at a time."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from glsw.devices import DeviceThread
from glsw.errors import DeviceError, InputError
from glsw.host.alphabets import DNA, check_letters
from glsw.host.io.reads import Reads, read_reads
from glsw.host.sequences import SequenceSet
from glsw.mapping.engines import CpuEngine, GpuEngine
from glsw.mapping.options import LONGEST_READ, SHORTEST_READ, MapOptions
from glsw.mapping.packing import PackedReads
from glsw.mapping.selection import MOST_BASES, MOST_READS, Placements
from glsw.options import DeviceOptions
from glsw.threads import ahead, core_count

_log = logging.getLogger("glsw")

_BATCH_BYTES = 1 << 23
_STREAMING_BATCH_BYTES = 1 << 28  # each batch sends the genome to the device again
_MOST_BATCH_HITS = 1 << 24
_MOST_THREADS = 8  # more would only queue for the GIL


class Mapper:
    """Closes `thread` when it is closed."""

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
        self.engine: CpuEngine | GpuEngine = CpuEngine(genome, options, self.threads)
        if device_options.device != "cpu":
            try:
                device = thread.device()
            except DeviceError as error:
                if device_options.needs_opengl:
                    raise
                _log.info("using the CPU: %s", error)
            else:
                self.engine = GpuEngine(genome, options, self.threads, device, device_options)

    def results(
        self, source: object, on_progress: Callable[[float], None] = lambda _share: None
    ) -> Generator[tuple[Reads, Placements], None, None]:
        """In input order. Reading, packing, searching and the caller's own work all overlap."""
        size = _BATCH_BYTES if self.engine.holds_genome else _STREAMING_BATCH_BYTES
        batches = self._within_limits(read_reads(source, size))
        packed = ahead(self.threads.submit, _pack, batches, depth=4 if size == _BATCH_BYTES else 1)
        search = partial(self._search, on_progress)
        with (
            closing(packed),
            closing(
                ahead(self._thread.submit, search, packed, depth=2 if size == _BATCH_BYTES else 1)
            ) as found,
        ):
            yield from found

    def close(self) -> None:
        self.engine.stopping = True
        self._thread.close(first=self.engine.close)
        self.threads.shutdown(cancel_futures=True)

    def _search(
        self, on_progress: Callable[[float], None], batch: tuple[Reads, PackedReads]
    ) -> tuple[Reads, Placements]:
        reads, packed = batch
        before, after = reads.shares_of_file

        def note(share: float) -> None:
            on_progress(before + share * (after - before))

        return reads, self.engine.place(packed, more_to_come=after < 1, on_progress=note)

    def _within_limits(self, batches: Iterator[Reads]) -> Iterator[Reads]:
        """Cut a batch whose packed reads, or whose hits by chance alone, would fill the memory."""
        unmappable = 0
        for reads in batches:
            lengths = reads.lengths
            fitting = lengths[(lengths >= SHORTEST_READ) & (lengths <= LONGEST_READ)]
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
