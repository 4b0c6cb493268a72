"""What a search returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alignment.traceback import trace
from glsw.host.alphabets import DNA, Alphabet, reverse_complement
from glsw.host.io.text import printable
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Path
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, offsets_of

if TYPE_CHECKING:
    from Bio.Align import Alignment

Strand = Literal["+", "-"]

GAP = ord("-")
_SPELLINGS = {
    "protein": bytes(range(256)).upper(),
    "dna": np.frombuffer(DNA.letters.encode(), np.uint8)[DNA.codes()].tobytes(),
}
_GAP_STARTS = [
    bytes([before, gap])
    for gap in (GAP_IN_QUERY, GAP_IN_SUBJECT)
    for before in (PAIR, GAP_IN_QUERY, GAP_IN_SUBJECT)
    if before != gap
]


def spelled(letters: Bytes, alphabet: Alphabet) -> bytes:
    """Letters as alignments show them: in upper case, and for DNA with T for U and N for X."""
    return letters.tobytes().translate(_SPELLINGS[alphabet.name])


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


@dataclass(init=False, repr=False, unsafe_hash=True)
class Hit:
    """The best local alignment of one query with one subject.

    Positions count from 1 and include both ends, as in BLAST. On the minus strand the query still
    reads forwards, and `subject_start` is greater than `subject_end`. Masking lowers the score, but
    the alignment shows and counts the real letters.

    Attributes:
        query_id, subject_id: The first word of the header.
        query_title, subject_title: The whole header.
        subject_index: The subject's place in the database, from 0.
        score: The Smith-Waterman score.
        bit_score, evalue: None where local alignment statistics do not apply to the scoring.
        strand: "+" or "-". Always "+" for proteins.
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
        return int(np.count_nonzero(positive_columns(*rows, self._scoring)))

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
        return 100 * self.identities / self.length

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
        """
        from Bio.Align import Alignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        path = self._path
        turns = np.r_[0, np.flatnonzero(np.diff(path.moves)) + 1, len(path.moves)]
        in_subject = path.subject_start + offsets_of(path.moves != GAP_IN_SUBJECT)[turns]
        in_query = path.query_start + offsets_of(path.moves != GAP_IN_QUERY)[turns]
        if self.strand == "-":
            in_query = self.query_length - in_query
        records = [
            SeqRecord(
                Seq(spelled(letters, self._scoring.alphabet)),
                id=printable(name),
                description=printable(title),
            )
            for letters, name, title in (
                (self._subject_letters, self.subject_id, self.subject_title),
                (self._query_letters, self.query_id, self.query_title),
            )
        ]
        alignment = Alignment(records, np.array([in_subject, in_query]))
        vars(alignment)["score"] = self.score  # Biopython reads it, but does not declare it
        return alignment

    @property
    def _path(self) -> Path:
        if self._known_path is None:
            scoring = self._scoring
            subject = self._subject_code_table[self._subject_letters]
            self._known_path = trace(
                self._query_codes, subject, scoring.table, scoring.gap_first, scoring.gap_extend
            )
        return self._known_path

    @cached_property
    def _layout(self) -> _Layout:
        path, alphabet = self._path, self._scoring.alphabet
        moves = path.moves.tobytes()
        query_gaps, subject_gaps = moves.count(GAP_IN_QUERY), moves.count(GAP_IN_SUBJECT)
        start, stop = int(path.query_start), int(path.query_start) + len(moves) - query_gaps
        first = int(path.subject_start) + 1
        last = first + len(moves) - subject_gaps - 1
        subject, columns = self._subject_letters[first - 1 : last], path.moves
        if self.strand == "-":
            start, stop = self.query_length - stop, self.query_length - start
            first, last = last, first
            subject, columns = reverse_complement(subject), columns[::-1]
        query = self._query_letters[start:stop]
        query_row = _with_gaps(spelled(query, alphabet), columns, GAP_IN_QUERY)
        subject_row = _with_gaps(spelled(subject, alphabet), columns, GAP_IN_SUBJECT)
        is_same = np.frombuffer(query_row, np.uint8) == np.frombuffer(subject_row, np.uint8)
        return _Layout(
            query_start=start + 1,
            query_end=stop,
            subject_start=first,
            subject_end=last,
            query_row=query_row,
            subject_row=subject_row,
            identities=int(np.count_nonzero(is_same)),
            gaps=query_gaps + subject_gaps,
            gap_opens=sum(map(moves.count, _GAP_STARTS)),
        )


@dataclass(frozen=True, eq=False)
class QueryResult:
    """One query's hits, best first."""

    query_id: str
    query_title: str
    query_letters: Bytes = field(repr=False)  # ASCII, as given
    hits: list[Hit]
    all_scores: NDArray[np.integer[Any]] | None = field(default=None, repr=False)  # by subject


def positive_columns(query_row: bytes, subject_row: bytes, scoring: Scoring) -> NDArray[np.bool_]:
    """Which columns of an alignment count as positives."""
    query, subject = np.frombuffer(query_row, np.uint8), np.frombuffer(subject_row, np.uint8)
    is_positive: NDArray[np.bool_] = query == subject
    if scoring.alphabet != DNA:
        codes = scoring.alphabet.codes()
        is_pair = (query != GAP) & (subject != GAP)
        is_positive |= is_pair & (scoring.table[codes[query], codes[subject]] > 0)
    return is_positive


def _with_gaps(letters: bytes, moves: Bytes, gap: int) -> bytes:
    if len(letters) == len(moves):
        return letters
    row = np.full(len(moves), GAP, np.uint8)
    row[moves != gap] = np.frombuffer(letters, np.uint8)
    return row.tobytes()
