"""BLAST's formats 6 and 7."""

from collections.abc import Sequence

from glsw.host.alphabets import DNA
from glsw.host.hits import QueryResult
from glsw.host.io.text import printable
from glsw.reports.columns import SUBJECT_STRAND, Column, header_cell
from glsw.reports.writer import ReportContext, Writer
from glsw.version import __version__

_PROTEIN_STRAND = SUBJECT_STRAND._replace(value=lambda _: "N/A")


class TabularWriter(Writer):
    def __init__(self, context: ReportContext, columns: Sequence[Column]) -> None:
        super().__init__(context)
        strand = SUBJECT_STRAND if self.scoring.alphabet == DNA else _PROTEIN_STRAND
        self.columns = [strand if column is SUBJECT_STRAND else column for column in columns]

    def query(self, result: QueryResult, index: int) -> str:
        values = [column.value for column in self.columns]
        return "".join(
            "\t".join([str(value(hit)) for value in values]) + "\n" for hit in result.hits
        )


class CommentedTabularWriter(TabularWriter):
    def query(self, result: QueryResult, index: int) -> str:
        comments = [
            f"glsw {__version__} (BLAST tabular)",  # parsers find this line by the word BLAST
            f"Query: {header_cell(result.query_title or result.query_id)}",
            f"Database: {printable(self.database.source)}",
        ]
        if result.hits:
            comments.append(f"Fields: {', '.join(column.label for column in self.columns)}")
        comments.append(f"{len(result.hits)} hits found")
        return "".join(f"# {comment}\n" for comment in comments) + super().query(result, index)

    def closing(self, query_count: int, is_complete: bool) -> str:
        return f"# BLAST processed {query_count} queries\n" if is_complete else ""
