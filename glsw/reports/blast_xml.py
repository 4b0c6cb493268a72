"""BLAST's format 5."""

from collections.abc import Mapping
from html import escape

from glsw.host.alphabets import DNA
from glsw.host.io.text import printable
from glsw.reports.pairwise import midline
from glsw.reports.writer import QueryResult, QueryWriter, Row
from glsw.version import __version__

_PROLOG = (
    '<?xml version="1.0"?>\n<!DOCTYPE BlastOutput PUBLIC "-//NCBI//NCBI BlastOutput/EN" '
    '"http://www.ncbi.nlm.nih.gov/dtd/NCBI_BlastOutput.dtd">\n'
)
_REFERENCE = "T. F. Smith and M. S. Waterman (1981), J. Mol. Biol. 147:195-197."


class XmlWriter(QueryWriter):
    def query(self, result: QueryResult) -> str:
        hits = [self._hit(number, rows) for number, rows in enumerate(result.subjects, 1)]
        body = _fields("Iteration", {"iter-num": result.number + 1, **_query_fields(result)})
        body += _element("Iteration_hits", "".join(hits))
        body += _element("Iteration_stat", _element("Statistics", self._statistics(result)))
        body += "" if hits else _fields("Iteration", {"message": "No hits found"})
        return ("" if result.number else self._heading(result)) + _element("Iteration", body)

    def closing(self, query_count: int, is_complete: bool) -> str:
        """A document that was cut short stays open, so that no parser takes it for the whole."""
        return "</BlastOutput_iterations>\n</BlastOutput>\n" if is_complete else ""

    def _heading(self, first: QueryResult) -> str:
        scoring = self.scoring
        about = {
            "program": self.program,
            "version": f"{self.program.upper()} {__version__} (glsw)",
            "reference": _REFERENCE,
            "db": self.database.source,
        }
        parameters = {
            "matrix": None if scoring.match else scoring.name,
            "expect": f"{self.limits.evalue:g}",
            "sc-match": scoring.match,
            "sc-mismatch": scoring.mismatch,
            "gap-open": scoring.gap_open,
            "gap-extend": scoring.gap_extend,
            "filter": "F" if self.options.mask in ("none", "lowercase") else "L;",
        }
        return (
            f"{_PROLOG}<BlastOutput>\n{_fields('BlastOutput', about | _query_fields(first))}"
            + _element(
                "BlastOutput_param", _element("Parameters", _fields("Parameters", parameters))
            )
            + "<BlastOutput_iterations>\n"
        )

    def _statistics(self, result: QueryResult) -> str:
        statistics, letters = self.statistics, self.options.dbsize or self.database.residue_count
        assert statistics is not None
        values = {
            "db-num": len(self.database),
            "db-len": letters,
            "hsp-len": 0,
            "eff-space": letters * len(result.query_letters),
            "kappa": f"{statistics.k:.3g}",
            "lambda": f"{statistics.lambda_:.3g}",
            "entropy": f"{statistics.entropy:.3g}",
        }
        return _fields("Statistics", values)

    def _hit(self, number: int, rows: list[Row]) -> str:
        first = rows[0]
        values = {
            "num": number,
            "id": first.subject_id,
            "def": first.subject_title or first.subject_id,
            "accession": first.subject_id,
            "len": first.subject_length,
        }
        hsps = "".join(_element("Hsp", self._hsp(row)) for row in rows)
        return _element("Hit", _fields("Hit", values) + _element("Hit_hsps", hsps))

    def _hsp(self, row: Row) -> str:
        frames, subject = (row.query_frame, row.subject_frame), (row.subject_start, row.subject_end)
        if self.scoring.alphabet == DNA:
            frames = 1, -1 if row.strand == "-" else 1
        else:  # here, unlike in the other formats, the ends ascend in a minus frame
            subject = min(subject), max(subject)
        values = {
            "num": row.hsp_index + 1,
            "bit-score": f"{row.bit_score:g}",
            "score": row.score,
            "evalue": f"{row.evalue:g}",
            "query-from": min(row.query_start, row.query_end),
            "query-to": max(row.query_start, row.query_end),
            "hit-from": subject[0],
            "hit-to": subject[1],
            "query-frame": frames[0],
            "hit-frame": frames[1],
            "identity": row.identities,
            "positive": row.positives,
            "gaps": row.gaps,
            "align-len": row.length,
            "qseq": row.aligned_query,
            "hseq": row.aligned_subject,
            "midline": midline(row, self.scoring),
        }
        return "".join(f"  <Hsp_{name}>{value}</Hsp_{name}>\n" for name, value in values.items())


def _query_fields(result: QueryResult) -> dict[str, object]:
    return {
        "query-ID": f"Query_{result.number + 1}",
        "query-def": result.query_title or result.query_id,
        "query-len": len(result.query_letters),
    }


def _element(name: str, content: str) -> str:
    return f"<{name}>\n{content}</{name}>\n"


def _fields(parent: str, values: Mapping[str, object]) -> str:
    texts = {name: _text(str(value)) for name, value in values.items() if value is not None}
    return "".join(f"  <{parent}_{name}>{text}</{parent}_{name}>\n" for name, text in texts.items())


def _text(text: str) -> str:
    """In ASCII, whatever the terminal's encoding."""
    return escape(printable(text), quote=False).encode("ascii", "xmlcharrefreplace").decode()
