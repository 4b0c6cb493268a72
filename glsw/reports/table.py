"""The default output: a table for people to read."""

from glsw.host.io.text import printable
from glsw.reports.figures import bits_text, counted, evalue_text
from glsw.reports.writer import QueryResult, QueryWriter, Row

_LONGEST_DESCRIPTION = 60
_HEADINGS = (
    *("#", "Subject", "Score", "Bits", "E-value", "Identity"),
    *("Query range", "Subject range", "Description"),
)
_ALIGNMENTS = "><>>>>>><"


class TableWriter(QueryWriter):
    def query(self, result: QueryResult) -> str:
        title = printable(result.query_title or result.query_id)
        lines = [""] if result.number else []
        lines.append(f"Query: {title} ({counted(len(result.query_letters), 'letter')})")
        lines += hit_table(result.hits) if result.hits else ["No hits found."]
        return "\n".join(lines) + "\n"


def hit_table(hits: list[Row]) -> list[str]:
    rows = [_HEADINGS, *(_cells(rank, hit) for rank, hit in enumerate(hits, 1))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(
        f"{{:{side}{width}}}" for side, width in zip(_ALIGNMENTS, widths, strict=True)
    )
    return [layout.format(*row).rstrip() for row in rows]


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _cells(rank: int, hit: Row) -> tuple[str, ...]:
    description = hit.subject_title.removeprefix(hit.subject_id).strip()
    return (
        str(rank),
        printable(hit.subject_id),
        str(hit.score),
        bits_text(hit.bit_score),
        evalue_text(hit.evalue, decimals=0),
        f"{100 if hit.percent_identity == 100 else min(hit.percent_identity, 99.9):.1f}%",
        f"{hit.query_start}-{hit.query_end}",
        f"{hit.subject_start}-{hit.subject_end}",
        shortened(printable(description), _LONGEST_DESCRIPTION),
    )
