"""SAM and BED, a column at a time, since there are millions of lines."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import reverse_complement
from glsw.host.io.columns import (
    choice_column,
    cut,
    joined,
    number_column,
    rows_of,
    table_of,
    text_column,
)
from glsw.host.io.reads import Reads
from glsw.host.io.text import printable
from glsw.host.scheduling.batches import groups_within, numbered
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.mapping.options import LONGEST_READ
from glsw.mapping.selection import UNIQUE, Placements
from glsw.reports.sam import LONGEST_READ_NAME, read_name, reference_names, sam_header

_UNIQUE_QUALITY = 60
_UNMAPPED_FLAG, _MINUS_FLAG, _SECONDARY_FLAG = 4, 16, 256
_LINES_AT_ONCE = 1 << 14

# Look-up tables over bytes, all of which keep the zero that fills a column.
_IN_NAME = np.frombuffer(
    b"\0" + read_name(f"_{bytes(range(1, 128)).decode()}")[1:].encode(), np.uint8
)
_IN_NAME = np.pad(_IN_NAME, (0, 128), constant_values=ord("_"))
_IN_BED = np.arange(256, dtype=np.uint8)
_BASES = np.full(256, ord("N"), np.uint8)
_BASES[0] = 0
_BASES[list(b"ACGTURYSWKMBDHVacgturyswkmbdhv")] = list(b"ACGTTRYSWKMBDHV" * 2)
_PARTNERS = np.append(np.uint8(0), reverse_complement(_BASES[:0:-1]))


@dataclass(frozen=True, eq=False)
class Lines:
    """Some lines of output: a hit each, or an unmapped read."""

    reads: Reads
    placements: Placements
    read: Indices
    rank: Indices

    @classmethod
    def of(cls, reads: Reads, placements: Placements) -> Iterator["Lines"]:
        for read, rank in numbered(np.maximum(np.diff(placements.offsets), 1), _LINES_AT_ONCE):
            # A column is as wide as its longest line, so an outsize read goes apart from the rest.
            outsize = (reads.lengths[read] > LONGEST_READ).astype(np.int64)
            for group in groups_within(outsize * (_LINES_AT_ONCE + 1) + 1, _LINES_AT_ONCE):
                yield cls(reads, placements, read[group], rank[group])

    @property
    def is_mapped(self) -> NDArray[np.bool_]:
        return np.asarray(self.placements.statuses[self.read] != 0)

    def of_hits(self, values: Indices) -> Indices:
        """Each line's entry in one of the placements' arrays; 0 for an unmapped read."""
        if len(values) == 0:
            return np.zeros_like(self.read)
        hits = self.placements.offsets[self.read] + self.rank
        return np.asarray(values.take(hits, mode="clip") * self.is_mapped)

    def names(self, spelling: Bytes) -> Bytes:
        reads = self.reads
        lengths = np.minimum(reads.header_lengths[self.read], LONGEST_READ_NAME)
        headers = rows_of(reads.text, reads.header_starts[self.read], int(lengths.max()) + 1)
        headers[np.arange(len(lengths)), lengths] = 0
        lengths = (headers <= ord(" ")).argmax(axis=1)
        names = spelling.take(cut(headers[:, : max(1, lengths.max())], lengths))
        names[(lengths == 0) | ((lengths == 1) & (names[:, 0] == ord("*"))), 0] = ord("_")
        return names


class Writer:
    def __init__(self, genome: SequenceSet, is_sam: bool) -> None:
        self._genome = genome
        ids = (printable(genome.id(contig)) for contig in range(len(genome)))
        self._names = reference_names(genome) if is_sam else list(ids)
        self._name_table = table_of([name.encode() for name in (*self._names, "*")])

    def sam_header(self) -> bytes:
        return sam_header(self._genome, self._names).encode()

    def sam(self, lines: Lines) -> Bytes:
        reads, placements, mapped = lines.reads, lines.placements, lines.is_mapped
        positions, minus = lines.of_hits(placements.positions), lines.of_hits(placements.minus)
        contigs, starts = self._genome.locate(positions)
        lengths = reads.lengths[lines.read]
        bases = _BASES.take(text_column(reads.text, reads.starts[lines.read], lengths))
        flipped = np.flatnonzero(minus)
        bases[flipped] = _PARTNERS.take(bases[flipped, ::-1])
        mismatches = self._mismatch_columns(bases, positions, lengths, minus, mapped)
        bases[lengths == 0, 0] = ord("*")
        qualities: Bytes | bytes = b"*"
        if reads.quality_starts is not None:
            qualities = text_column(reads.text, reads.quality_starts[lines.read], lengths)
            qualities[flipped] = qualities[flipped, ::-1]
            qualities[lengths == 0, 0] = ord("*")
        flags = _UNMAPPED_FLAG * ~mapped + _MINUS_FLAG * minus + _SECONDARY_FLAG * (lines.rank > 0)
        is_unique = (placements.statuses[lines.read] == UNIQUE) & (lines.rank == 0)
        tags = [b"", *(b"\tNM:i:%d\tMD:Z:" % count for count in range(8))]
        return joined([
            lines.names(_IN_NAME), b"\t",
            number_column(flags), b"\t",
            choice_column(self._name_table, np.where(mapped, contigs, -1)), b"\t",
            number_column((starts + 1) * mapped),
            choice_column([b"\t0\t", b"\t%d\t" % _UNIQUE_QUALITY], is_unique),
            number_column(np.where(mapped, lengths, -1)),
            choice_column([b"*\t*\t0\t0\t", b"M\t*\t0\t0\t"], mapped),
            bases, b"\t", qualities,
            choice_column(tags, lines.of_hits(placements.mismatches) + mapped),
            *mismatches, b"\n",
        ])  # fmt: skip

    def bed(self, lines: Lines) -> Bytes:
        """Six columns, with the number of mismatches as the score. Unmapped reads have no line."""
        mapped = lines.is_mapped
        if not mapped.any():
            return np.empty(0, np.uint8)
        placements = lines.placements
        lines = Lines(lines.reads, placements, lines.read[mapped], lines.rank[mapped])
        contigs, starts = self._genome.locate(lines.of_hits(placements.positions))
        return joined([
            choice_column(self._name_table, contigs), b"\t",
            number_column(starts), b"\t",
            number_column(starts + lines.reads.lengths[lines.read]), b"\t",
            lines.names(_IN_BED), b"\t",
            number_column(lines.of_hits(placements.mismatches)),
            choice_column([b"\t+\n", b"\t-\n"], lines.of_hits(placements.minus)),
        ])  # fmt: skip

    def _mismatch_columns(
        self,
        bases: Bytes,
        positions: Indices,
        lengths: Indices,
        minus: Indices,
        mapped: NDArray[np.bool_],
    ) -> list[Bytes]:
        """The MD tag: runs of matches, with the genome's base at each mismatch between them."""
        count, width = bases.shape
        indents = (width - lengths) * minus  # a reversed row has its filling on the left
        sites = _BASES.take(rows_of(self._genome.letters, positions - indents, width))
        differs = np.flatnonzero((sites != bases) & (bases != 0) & mapped[:, None])
        rows, places = np.divmod(differs, width)
        counts = np.bincount(rows, minlength=count)
        ranks = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        stops = np.repeat((indents + lengths)[None], counts.max() + 1, axis=0)
        stops[ranks, rows] = places
        letters = np.zeros((len(stops), count, 1), np.uint8)
        letters[ranks, rows, 0] = sites.ravel()[differs]
        # Past a line's last run, these come out as -1, which leaves the column blank.
        runs = np.where(mapped, np.diff(stops, axis=0, prepend=indents[None] - 1) - 1, -1)
        return [
            part
            for run, letter in zip(runs, letters, strict=True)
            for part in (number_column(run), letter)
        ]
