"""The Python interface to the mapper."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple

from glsw.devices import DeviceThread
from glsw.host.io.reading import as_sequences
from glsw.host.sequences import SequenceSet
from glsw.mapping.mapper import Mapper
from glsw.mapping.options import MapOptions
from glsw.options import DeviceOptions, parse_device

_STATUSES: tuple[Literal["unmapped", "unique", "ambiguous"], ...]
_STATUSES = ("unmapped", "unique", "ambiguous")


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
