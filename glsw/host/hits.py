"""What a search returns to Python.

Users' pickles name this module, `paths`, `scoring` and `alphabets`, with their classes' attributes.
So these stay where they are.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from glsw.host.alignment.aligner import CpuAligner
from glsw.host.alignment.layout import Layouts, Side, positive_columns, spelled
from glsw.host.alphabets import DNA, reverse_complement
from glsw.host.io.text import printable
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, Path, Paths
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs, Profiles
from glsw.host.sequences import Bytes, Indices, Views, offsets_of

if TYPE_CHECKING:
    from Bio.Align import Alignment

Strand = Literal["+", "-"]

_FIGURES = (
    *("query_length", "subject_length", "query_start", "query_end", "subject_start", "subject_end"),
    *("length", "identities", "positives", "mismatches", "gaps", "gap_opens", "percent_identity"),
    *("aligned_query", "aligned_subject"),
)


class _Layout(NamedTuple):
    """An alignment as BLAST lays it out, with the query reading forwards."""

    query_start: int
    query_end: int
    subject_start: int
    subject_end: int
    query_row: bytes
    subject_row: bytes
    identities: int
    gaps: int
    gap_opens: int


def _layouts(columns: Layouts) -> list[_Layout]:
    ranges = (each.tolist() for each in (*columns.query_range, *columns.subject_range))
    rows = (map(str.encode, columns.texts(r)) for r in (columns.query_rows, columns.subject_rows))
    counts = (each.tolist() for each in (columns.identities, columns.gaps, columns.gap_opens))
    return list(map(_Layout, *ranges, *rows, *counts))


@dataclass(init=False, repr=False, unsafe_hash=True)
class Hit:
    """A local alignment of one query with one subject: their best, unless `hsp_index` is above 0.

    Positions count from 1 and include both ends, as in BLAST. On the minus strand the query still
    reads forwards, and `subject_start` is greater than `subject_end`. Masking lowers the score, but
    the alignment shows and counts the real letters.

    Attributes:
        query_id, subject_id: The first word of the header.
        query_title, subject_title: The whole header.
        subject_index: The subject's place in the database, from 0.
        score: The Smith-Waterman score.
        bit_score, evalue: None where local alignment statistics do not apply to the scoring.
        strand: "+" or "-". Always "+" for proteins; in a translated search, the DNA's.
        hsp_index: Its place among the alignments of this query and subject, from 0.
        query_frame, subject_frame: 1, 2, 3, -1, -2 or -3 where that side is translated; else 0.
    """

    query_id: str
    query_title: str
    subject_id: str
    subject_title: str
    subject_index: int
    score: int
    bit_score: float | None
    evalue: float | None
    strand: Strand
    # Older pickles lack these, and so take the class's.
    hsp_index: int = 0
    query_frame: int = 0
    subject_frame: int = 0

    def __init__(
        self,
        *,
        query_id: str,
        query_title: str,
        subject_id: str,
        subject_title: str,
        subject_index: int,
        score: int,
        bit_score: float | None,
        evalue: float | None,
        strand: Strand,
        query_letters: Bytes,
        subject_letters: Bytes,
        query_codes: Bytes,
        subject_code_table: Bytes,
        scoring: Scoring,
        path: Path | None = None,
        hsp_index: int = 0,
        query_frame: int = 0,
        subject_frame: int = 0,
    ) -> None:
        """Searches make hits; there is no need to call this.

        The letters are the whole sequences as given. `query_codes` is what was scored: masked, and
        reverse-complemented on the minus strand. `path` aligns it with the forward subject, and is
        traced on first need if left out.
        """
        self.query_id = query_id
        self.query_title = query_title
        self.subject_id = subject_id
        self.subject_title = subject_title
        self.subject_index = int(subject_index)
        self.score = int(score)
        self.bit_score = None if bit_score is None else float(bit_score)
        self.evalue = None if evalue is None else float(evalue)
        self.strand = strand
        self.hsp_index, self.query_frame, self.subject_frame = hsp_index, query_frame, subject_frame
        self._query_letters = np.asarray(query_letters)
        self._subject_letters = np.asarray(subject_letters)
        self._query_codes = query_codes
        self._subject_code_table = subject_code_table
        self._scoring = scoring
        self._known_path = path

    def __repr__(self) -> str:
        evalue = "None" if self.evalue is None else f"{self.evalue:.2g}"
        strand = ", strand='-'" if self.strand == "-" else ""
        return (
            f"Hit(query_id={self.query_id!r}, subject_id={self.subject_id!r}, "
            f"score={self.score}, evalue={evalue}{strand})"
        )

    @property
    def query_length(self) -> int:
        """Letters in the whole query."""
        return len(self._query_letters)

    @property
    def subject_length(self) -> int:
        """Letters in the whole subject."""
        return len(self._subject_letters)

    @property
    def query_start(self) -> int:
        """The first aligned position of the query."""
        return self._layout.query_start

    @property
    def query_end(self) -> int:
        """The last aligned position of the query."""
        return self._layout.query_end

    @property
    def subject_start(self) -> int:
        """The position of the subject that is aligned with `query_start`."""
        return self._layout.subject_start

    @property
    def subject_end(self) -> int:
        """The position of the subject that is aligned with `query_end`."""
        return self._layout.subject_end

    @property
    def length(self) -> int:
        """Columns in the alignment, gaps included."""
        return len(self._layout.query_row)

    @property
    def identities(self) -> int:
        """Columns that pair a letter with itself."""
        return self._layout.identities

    @property
    def positives(self) -> int:
        """Identities, and for proteins also the other pairs that score above zero."""
        rows = self._layout.query_row, self._layout.subject_row
        query, subject = (np.frombuffer(row, np.uint8) for row in rows)
        return int(np.count_nonzero(positive_columns(query, subject, self._scoring)))

    @property
    def mismatches(self) -> int:
        """Columns that pair two different letters."""
        return self.length - self.identities - self.gaps

    @property
    def gaps(self) -> int:
        """Columns with a gap in either sequence."""
        return self._layout.gaps

    @property
    def gap_opens(self) -> int:
        """Gaps, counting each once whatever its length."""
        return self._layout.gap_opens

    @property
    def percent_identity(self) -> float:
        """Identities in 100 columns."""
        return 100 * self.identities / max(self.length, 1)

    @property
    def aligned_query(self) -> str:
        """The aligned part of the query, in upper case, with "-" for gaps."""
        return self._layout.query_row.decode()

    @property
    def aligned_subject(self) -> str:
        """The aligned part of the subject; on the minus strand, its reverse complement."""
        return self._layout.subject_row.decode()

    @property
    def alignment(self) -> "Alignment":
        """A new Biopython alignment of the whole sequences, with the subject as its target.

        It follows Biopython: coordinates count from 0, and on the minus strand the query's descend.
        In a translated search, its sequences are just the aligned amino acids.
        """
        from Bio.Align import Alignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        path, query, subject = self._path, self._query_letters, self._subject_letters
        if self.query_frame or self.subject_frame:
            rows = self._layout.query_row, self._layout.subject_row
            query, subject = (np.frombuffer(row.replace(b"-", b""), np.uint8) for row in rows)
            path = Path(0, 0, path.moves)
        turns = np.r_[0, np.flatnonzero(np.diff(path.moves)) + 1, len(path.moves)]
        in_subject = path.subject_start + offsets_of(path.moves != GAP_IN_SUBJECT)[turns]
        in_query = path.query_start + offsets_of(path.moves != GAP_IN_QUERY)[turns]
        if self.strand == "-" and self._scoring.alphabet == DNA:
            in_query = self.query_length - in_query
        records = [
            SeqRecord(
                Seq(spelled(letters, self._scoring.alphabet).tobytes()),
                id=printable(name),
                description=printable(title),
            )
            for letters, name, title in (
                (subject, self.subject_id, self.subject_title),
                (query, self.query_id, self.query_title),
            )
        ]
        alignment = Alignment(records, np.array([in_subject, in_query]))
        vars(alignment)["score"] = self.score  # Biopython reads it, but does not declare it
        return alignment

    def as_dict(self) -> dict[str, Any]:
        """Every attribute but `alignment`, as plain values: a row for a table."""
        return {name: getattr(self, name) for name in (*(f.name for f in fields(self)), *_FIGURES)}

    @property
    def _path(self) -> Path:
        if self._known_path is None:
            costs = replace(Costs.of(self._scoring), codes=self._subject_code_table)
            zero, profiles = np.zeros(1, np.int64), Profiles.of(costs, [self._query_codes])
            start, stop = vars(self).get("_region", (0, self.subject_length))
            pairs = profiles.against(zero, self._subject_letters, zero + start, zero + stop - start)
            path = CpuAligner().paths(pairs, zero + self.score)[0]
            self._known_path = replace(path, subject_start=path.subject_start + start)
        return self._known_path

    @cached_property
    def _layout(self) -> _Layout:
        zero = np.zeros(1, np.int64)
        is_minus, letters = np.array([self.strand == "-"]), self._query_letters
        view = Views.strands(zero, zero + self.query_length, is_minus)
        query = Side(reverse_complement(letters) if self.strand == "-" else letters, zero, view)
        subject = Side(self._subject_letters, zero, Views(zero, zero, zero + 1))
        return _layouts(Layouts(self._scoring, Paths.of([self._path]), query, subject))[0]


def attach_regions(hits: list[Hit], regions: Indices) -> None:
    """Spare each hit from searching a whole chromosome for its alignment."""
    for hit, region in zip(hits, regions.tolist(), strict=True):
        vars(hit)["_region"] = region


def attach_alignments(hits: list[Hit], columns: Layouts) -> None:
    """Spare each hit from working out its own."""
    for number, (hit, layout) in enumerate(zip(hits, _layouts(columns), strict=True)):
        vars(hit).update(_known_path=columns.paths[number], _layout=layout)
