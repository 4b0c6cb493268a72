"""What every output format has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from glsw.host.hits import QueryResult
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet


@dataclass(frozen=True)
class ReportContext:
    database: SequenceSet
    scoring: Scoring


class Writer(ABC):
    """The text of one report, in three kinds of piece."""

    def __init__(self, context: ReportContext) -> None:
        self.database = context.database
        self.scoring = context.scoring

    def opening(self) -> str:
        return ""

    @abstractmethod
    def query(self, result: QueryResult, index: int) -> str:
        """All that is said of one query, which has `index` others before it."""

    def closing(self, query_count: int, is_complete: bool) -> str:
        return ""
