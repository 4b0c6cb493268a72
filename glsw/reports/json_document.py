"""One JSON document, with a line for each hit."""

import json
import math

from glsw.reports.writer import QueryResult, QueryWriter, Row
from glsw.version import __version__


class JsonWriter(QueryWriter):
    def opening(self) -> str:
        scoring, database = self.scoring, self.database
        search = {
            "program": "glsw",
            "version": __version__,
            "scoring": {
                "alphabet": scoring.alphabet.name,
                "matrix": scoring.name,
                "match": scoring.match,
                "mismatch": scoring.mismatch,
                "gap_open": scoring.gap_open,
                "gap_extend": scoring.gap_extend,
            },
            "database": {
                "source": database.source,
                "sequences": len(database),
                "letters": database.residue_count,
            },
        }
        return _opened(search, "queries")

    def query(self, result: QueryResult) -> str:
        query = {
            "query_id": result.query_id,
            "query_title": result.query_title,
            "query_length": len(result.query_letters),
        }
        hits = ",".join(f"\n    {_hit_object(hit)}" for hit in result.hits)
        return f"{',' if result.number else ''}\n  {_opened(query, 'hits')}{hits}]}}"

    def closing(self, query_count: int, is_complete: bool) -> str:
        return f'\n], "complete": {json.dumps(is_complete)}}}\n'


def _opened(members: object, list_name: str) -> str:
    """An object whose last member is a list that is still open."""
    return f'{json.dumps(members).removesuffix("}")}, "{list_name}": ['


def _hit_object(hit: Row) -> str:
    members = {name: _finite(value) for name, value in hit._asdict().items()}
    del members["hsp_index"]
    if not (hit.query_frame or hit.subject_frame):
        del members["query_frame"], members["subject_frame"]
    return json.dumps(members)


def _finite(value: object) -> object:
    """JSON has no infinity and no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
