"""DNA hits as SAM: queries are the reads, and subjects the references."""

import numpy as np

from glsw.host.alphabets import DNA, reverse_complement
from glsw.host.hits import GAP, Hit, QueryResult, spelled
from glsw.host.sequences import Bytes
from glsw.reports.sam_header import (
    LONGEST_READ_NAME,
    UniqueNames,
    read_name,
    reference_names,
    sam_header,
)
from glsw.reports.writer import ReportContext, Writer

UNMAPPED = 4
REVERSE = 16
SECONDARY = 256
UNKNOWN_QUALITY = 255

_IS_BASE = np.isin(np.arange(256), list(b"ACGT"))


class SamWriter(Writer):
    def __init__(self, context: ReportContext) -> None:
        super().__init__(context)
        self._references = reference_names(self.database)
        self._reads = UniqueNames(longest=LONGEST_READ_NAME)

    def opening(self) -> str:
        return sam_header(self.database, self._references)

    def query(self, result: QueryResult, index: int) -> str:
        name = self._reads.claim(read_name(result.query_id))
        letters = {
            "+": spelled(result.query_letters, DNA).decode(),
            "-": spelled(reverse_complement(result.query_letters), DNA).decode(),
        }
        if not result.hits:
            return f"{name}\t{UNMAPPED}\t*\t0\t0\t*\t*\t0\t0\t{letters['+']}\t*\n"
        return "".join(
            self._record(name, letters[hit.strand], hit, is_primary=rank == 0)
            for rank, hit in enumerate(result.hits)
        )

    def _record(self, name: str, letters: str, hit: Hit, is_primary: bool) -> str:
        query = np.frombuffer(hit.aligned_query.encode(), np.uint8)
        subject = np.frombuffer(hit.aligned_subject.encode(), np.uint8)
        # To SAM, an ambiguity code differs even from itself.
        edits = hit.length - np.count_nonzero((query == subject) & _IS_BASE[query])
        flag = (REVERSE if hit.strand == "-" else 0) | (0 if is_primary else SECONDARY)
        return (
            f"{name}\t{flag}\t{self._references[hit.subject_index]}\t"
            f"{min(hit.subject_start, hit.subject_end)}\t{UNKNOWN_QUALITY}\t"
            f"{_cigar(hit, query, subject)}\t*\t0\t0\t{letters}\t*\t"
            f"NM:i:{edits}\tAS:i:{hit.score}\n"
        )


def _cigar(hit: Hit, query: Bytes, subject: Bytes) -> str:
    kinds = (subject == GAP) + 2 * (query == GAP)
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    lengths = np.diff(starts, append=len(kinds))
    operations = [
        (hit.query_start - 1, "S"),
        *zip(lengths.tolist(), ("MID"[kind] for kind in kinds[starts].tolist()), strict=True),
        (hit.query_length - hit.query_end, "S"),
    ]
    if hit.strand == "-":
        operations.reverse()  # SAM reads along the reference
    return "".join(f"{length}{operation}" for length, operation in operations if length)
