"""Takes one batch of reads past every chunk of the genome, on a device or on the CPU."""

import logging
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import closing
from functools import partial

from glsw.buffers.contexts import has_display
from glsw.buffers.device import Device
from glsw.buffers.lists import longest_list
from glsw.buffers.memory import Arena
from glsw.errors import DeviceMemoryError
from glsw.host.scheduling.scheduler import CancelledError, Scheduler
from glsw.host.sequences import SequenceSet
from glsw.mapping.cpu_search import CpuChunk
from glsw.mapping.gpu_search import GpuSearch, Loaded
from glsw.mapping.options import LONGEST_READ, MapOptions
from glsw.mapping.packing import Chunk, PackedReads
from glsw.mapping.selection import Placements, Selection
from glsw.mapping.tables import KeyTable, genome_table, reads_table, should_index_reads
from glsw.options import DeviceOptions
from glsw.threads import ahead

_log = logging.getLogger("glsw")

CHUNK_BASES = 1 << 24
_SMALLEST_CHUNK = 1 << 16
_CHUNKS_AHEAD = 4
_INDEX_BYTES_PER_BASE = 9
_ASSUMED_MEMORY = 1 << 30
_MOST_PACKED_BASES = 1 << 28


class _Engine:
    name = "CPU"

    def __init__(self, genome: SequenceSet, options: MapOptions, threads: Executor) -> None:
        self._genome, self._options, self._threads = genome, options, threads
        self._chunk_bases = CHUNK_BASES
        self._memory = _ASSUMED_MEMORY
        self.most_packed_bases = _MOST_PACKED_BASES
        self.stopping = False

    @property
    def holds_genome(self) -> bool:
        """Whether the genome's tables can stay from one batch to the next."""
        return self._genome.residue_count * _INDEX_BYTES_PER_BASE <= self._memory // 2

    def close(self) -> None:
        pass

    @property
    def _starts(self) -> range:
        return range(0, self._genome.residue_count, self._chunk_bases)

    def _prepared(
        self, starts: Iterable[int], indexed: bool
    ) -> "closing[Generator[tuple[Chunk, KeyTable | None], None, None]]":
        prepare = partial(self._prepare, indexed)
        return closing(ahead(self._threads.submit, prepare, starts, _CHUNKS_AHEAD))

    def _prepare(self, indexed: bool, start: int) -> tuple[Chunk, KeyTable | None]:
        chunk = Chunk.of(self._genome, start, self._chunk_bases)
        return chunk, genome_table(chunk) if indexed else None


class CpuEngine(_Engine):
    def __init__(self, genome: SequenceSet, options: MapOptions, threads: Executor) -> None:
        super().__init__(genome, options, threads)
        self._kept: dict[int, CpuChunk] = {}

    def place(
        self, reads: PackedReads, more_to_come: bool, on_progress: Callable[[float], None]
    ) -> Placements:
        selection = Selection(reads.lengths, self._options)
        with self._prepared([s for s in self._starts if s not in self._kept], True) as prepared:
            for done, start in enumerate(self._starts, 1):
                chunk = self._kept.get(start) or CpuChunk(*next(prepared))
                if self.holds_genome and more_to_come:
                    self._kept[start] = chunk
                for _ in chunk.search(reads, selection.allowances(), selection):
                    if self.stopping:
                        raise CancelledError
                on_progress(done / len(self._starts))
        return selection.placements()


class GpuEngine(_Engine):
    """Made on any thread; used and closed on the device's."""

    def __init__(
        self,
        genome: SequenceSet,
        options: MapOptions,
        threads: Executor,
        device: Device,
        device_options: DeviceOptions,
    ) -> None:
        super().__init__(genome, options, threads)
        self.name, self._device = device.name, device
        self._chunk_bases = min(CHUNK_BASES, longest_list(device) - 2 * LONGEST_READ)
        self._memory = device.memory_at_start or _ASSUMED_MEMORY
        self.most_packed_bases = min(_MOST_PACKED_BASES, 16 * longest_list(device))
        self._scheduler = Scheduler(device.finish, device_options.budget_ms(has_display()))
        self._scheduler.should_stop = lambda: self.stopping
        self._arena, self._kept_arena = Arena(device), Arena(device)
        self._searches: dict[bool, GpuSearch] = {}
        self._kept: dict[int, Loaded] = {}

    def place(
        self, reads: PackedReads, more_to_come: bool, on_progress: Callable[[float], None]
    ) -> Placements:
        while True:
            try:
                return self._place(reads, more_to_come, on_progress)
            except DeviceMemoryError as error:
                self._kept.clear()
                self._kept_arena.close()
                if self._chunk_bases // 2 < _SMALLEST_CHUNK:
                    raise DeviceMemoryError(
                        f"{error} Close other programs, or use --device cpu."
                    ) from error
                self._chunk_bases //= 2
                self._memory //= 2
                _log.info("video memory is short; working in smaller parts")

    def close(self) -> None:
        self._kept_arena.close()
        self._arena.close()

    def _place(
        self, reads: PackedReads, more_to_come: bool, on_progress: Callable[[float], None]
    ) -> Placements:
        index_reads = self._should_index(reads, more_to_come)
        if index_reads not in self._searches:
            self._searches[index_reads] = GpuSearch(self._arena, self._options, index_reads)
        selection = Selection(reads.lengths, self._options)
        with Arena(self._device) as arena, closing(self._chunks(not index_reads)) as chunks:
            table = reads_table(reads, self._options.mismatches + 1) if index_reads else None
            loaded = Loaded.reads(arena, reads, table)
            for done, chunk in enumerate(chunks, 1):
                job = self._searches[index_reads].search(
                    chunk, loaded, selection.allowances(), selection
                )
                self._scheduler.run(job)
                on_progress(done / len(self._starts))
        return selection.placements()

    def _should_index(self, reads: PackedReads, more_to_come: bool) -> bool:
        seed_count, bases = self._options.mismatches + 1, self._genome.residue_count
        if self._kept or (self.holds_genome and more_to_come):
            return False
        if 2 * seed_count * len(reads) > longest_list(self._device):
            return False
        return should_index_reads(reads.lengths, seed_count, bases, self._device.is_software)

    def _chunks(self, indexed: bool) -> Generator[Loaded, None, None]:
        with self._prepared([s for s in self._starts if s not in self._kept], indexed) as prepared:
            for start in self._starts:
                if start not in self._kept and indexed and self.holds_genome:
                    self._kept[start] = Loaded.chunk(self._kept_arena, *next(prepared))
                with Arena(self._device) as arena:
                    yield self._kept.get(start) or Loaded.chunk(arena, *next(prepared))
