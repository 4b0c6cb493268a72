"""Alignments in full, laid out as BLAST does."""

from collections.abc import Iterator

import numpy as np

from glsw.host.alignment.layout import positive_columns
from glsw.host.alphabets import DNA
from glsw.host.io.text import printable
from glsw.reports.figures import bits_text, counted, evalue_text, whole_percent
from glsw.reports.table import hit_table
from glsw.reports.writer import QueryResult, QueryWriter, Row
from glsw.version import __version__

_COLUMNS_PER_LINE = 60


class PairwiseWriter(QueryWriter):
    def opening(self) -> str:
        return (
            f"glsw {__version__}\n"
            f"Scoring: {printable(str(self.scoring))}\n"
            f"Database: {printable(self.database.source)} "
            f"({counted(len(self.database), 'sequence')}, "
            f"{counted(self.database.residue_count, 'letter')})\n"
        )

    def query(self, result: QueryResult) -> str:
        title = printable(result.query_title or result.query_id)
        lines = ["", "", f"Query= {title}", "", f"Length={len(result.query_letters)}", ""]
        lines += hit_table(result.hits) if result.hits else ["***** No hits found *****"]
        for hit in result.hits:
            lines += ["", "", *self._summary(hit), *self._alignment(hit)]
        return "\n".join(lines) + "\n"

    def _summary(self, hit: Row) -> Iterator[str]:
        def share(count: int) -> str:
            return f"{count}/{hit.length} ({whole_percent(count, hit.length)}%)"

        yield f">{printable(hit.subject_title or hit.subject_id)}"
        yield f"Length={hit.subject_length}"
        yield ""
        yield (
            f" Score = {bits_text(hit.bit_score)} bits ({hit.score}),"
            f"  Expect = {evalue_text(hit.evalue, decimals=0)}"
        )
        is_dna = self.scoring.alphabet == DNA
        positives = "" if is_dna else f" Positives = {share(hit.positives)},"
        yield f" Identities = {share(hit.identities)},{positives} Gaps = {share(hit.gaps)}"
        if is_dna:
            yield f" Strand=Plus/{'Minus' if hit.strand == '-' else 'Plus'}"

    def _alignment(self, hit: Row) -> Iterator[str]:
        width = len(str(max(hit.query_end, hit.subject_start, hit.subject_end)))
        step = -1 if hit.strand == "-" else 1
        marks = self._marks(hit)
        for start, query, subject in zip(
            range(0, hit.length, _COLUMNS_PER_LINE),
            _numbered(hit.aligned_query, hit.query_start, 1, width),
            _numbered(hit.aligned_subject, hit.subject_start, step, width),
            strict=True,
        ):
            yield ""
            yield f"Query  {query}"
            yield f"       {'':{width}}  {marks[start : start + _COLUMNS_PER_LINE]}"
            yield f"Sbjct  {subject}"

    def _marks(self, hit: Row) -> str:
        """The line between the two sequences."""
        rows = hit.aligned_query, hit.aligned_subject
        query, subject = (np.frombuffer(row.encode(), np.uint8) for row in rows)
        marks = np.where(
            query == subject,
            ord("|") if self.scoring.alphabet == DNA else query,
            np.where(positive_columns(query, subject, self.scoring), ord("+"), ord(" ")),
        )
        return marks.astype(np.uint8).tobytes().decode()


def _numbered(row: str, position: int, step: int, width: int) -> Iterator[str]:
    """A row in lines, each between the positions of its first and last letters, if it has any."""
    for start in range(0, len(row), _COLUMNS_PER_LINE):
        line = row[start : start + _COLUMNS_PER_LINE]
        count = len(line) - line.count("-")
        first, last = (position, position + step * (count - 1)) if count else ("", "")
        yield f"{first:<{width}}  {line}  {last}"
        position += step * count
