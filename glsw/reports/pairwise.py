"""Alignments in full, laid out as BLAST does: under glsw's table, or as BLAST's format 0."""

from collections.abc import Iterator

import numpy as np

from glsw.host.alignment.layout import positive_columns
from glsw.host.alphabets import DNA
from glsw.host.io.text import printable
from glsw.host.scoring import Scoring
from glsw.host.translation import CODON
from glsw.reports.figures import bits_text, counted, evalue_text, whole_percent
from glsw.reports.table import hit_table, shortened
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
        lines += self._overview(result) if result.hits else ["***** No hits found *****"]
        for hit in result.hits:
            lines += ["", "", *self._summary(hit), *self._alignment(hit)]
        return "\n".join(lines) + "\n"

    def _overview(self, result: QueryResult) -> list[str]:
        return hit_table(result.hits)

    def _summary(self, hit: Row) -> Iterator[str]:
        def share(count: int) -> str:
            return f"{count}/{hit.length} ({whole_percent(count, hit.length)}%)"

        if not hit.hsp_index:
            yield f">{printable(hit.subject_title or hit.subject_id)}"
            yield f"Length={hit.subject_length}"
            yield ""
        is_adjusted = self.options.composition != "none"
        yield (
            f" Score = {bits_text(hit.bit_score)} bits ({hit.score}),"
            f"  Expect = {evalue_text(hit.evalue, decimals=0)}"
            f"{', Method: Composition-based stats.' if is_adjusted else ''}"
        )
        is_dna = self.scoring.alphabet == DNA
        positives = "" if is_dna else f" Positives = {share(hit.positives)},"
        yield f" Identities = {share(hit.identities)},{positives} Gaps = {share(hit.gaps)}"
        if is_dna:
            yield f" Strand=Plus/{'Minus' if hit.strand == '-' else 'Plus'}"
        if frame := hit.query_frame or hit.subject_frame:
            yield f" Frame = {frame:+d}"

    def _alignment(self, hit: Row) -> Iterator[str]:
        width = len(str(max(hit.query_start, hit.query_end, hit.subject_start, hit.subject_end)))
        sign, marks = -1 if hit.strand == "-" else 1, midline(hit, self.scoring)
        query_step = CODON * sign if hit.query_frame else 1
        step = CODON * sign if hit.subject_frame else 1 if hit.query_frame else sign
        for start, query, subject in zip(
            range(0, hit.length, _COLUMNS_PER_LINE),
            _numbered(hit.aligned_query, hit.query_start, query_step, width),
            _numbered(hit.aligned_subject, hit.subject_start, step, width),
            strict=True,
        ):
            yield ""
            yield f"Query  {query}"
            yield f"       {'':{width}}  {marks[start : start + _COLUMNS_PER_LINE]}"
            yield f"Sbjct  {subject}"


class BlastTextWriter(PairwiseWriter):
    def opening(self) -> str:
        return (
            f"{self.program.upper()} {__version__} (glsw)\n\n\n"
            f"Database: {printable(self.database.source)}\n"
            f"{'':11}{len(self.database):,} sequences; "
            f"{self.database.residue_count:,} total letters\n\n"
        )

    def query(self, result: QueryResult) -> str:
        text, statistics = super().query(result), self.statistics
        if statistics is None:
            return text
        constants = f"{statistics.lambda_:#8.3g} {statistics.k:#8.3g} {statistics.entropy:#8.3g}"
        return f"{text}\n\n\nGapped\nLambda      K        H\n{constants} \n"

    def closing(self, query_count: int, is_complete: bool) -> str:
        scoring, database = self.scoring, self.database
        matrix = (
            f"blastn matrix {scoring.match} {scoring.mismatch}" if scoring.match else scoring.name
        )
        return is_complete * (
            f"\n\n  Database: {printable(database.source)}\n"
            f"  Number of letters in database: {database.residue_count:,}\n"
            f"  Number of sequences in database:  {len(database):,}\n\n\n\n"
            f"Matrix: {printable(matrix)}\n"
            f"Gap Penalties: Existence: {scoring.gap_open}, Extension: {scoring.gap_extend}\n"
        )

    def _overview(self, result: QueryResult) -> list[str]:
        heading = "Sequences producing significant alignments:"
        lines = [f"{'':70}Score     E", f"{heading:69}(Bits)  Value", ""]
        for hit, *_ in result.subjects:
            title = printable(hit.subject_title or hit.subject_id)
            bits, evalue = bits_text(hit.bit_score), evalue_text(hit.evalue, decimals=0)
            lines.append(f"{shortened(title, 68):68}  {bits:7} {evalue:5}")
        return lines


def midline(hit: Row, scoring: Scoring) -> str:
    """The line between the two sequences."""
    rows = hit.aligned_query, hit.aligned_subject
    query, subject = (np.frombuffer(row.encode(), np.uint8) for row in rows)
    marks = np.where(
        query == subject,
        ord("|") if scoring.alphabet == DNA else query,
        np.where(positive_columns(query, subject, scoring), ord("+"), ord(" ")),
    )
    return marks.astype(np.uint8).tobytes().decode()


def _numbered(row: str, position: int, step: int, width: int) -> Iterator[str]:
    """A row in lines, each between the positions of its first and last letters, if it has any."""
    for start in range(0, len(row), _COLUMNS_PER_LINE):
        line = row[start : start + _COLUMNS_PER_LINE]
        count = len(line) - line.count("-")
        first, last = (position, position + step * count - step // abs(step)) if count else ("", "")
        yield f"{first:<{width}}  {line}  {last}"
        position += step * count
