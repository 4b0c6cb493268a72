"""DNA hits as SAM: queries are the reads, and subjects the references."""

import logging
import re
from collections.abc import Iterable, Sequence

import numpy as np

from glsw.errors import InputError
from glsw.host.alignment.layout import runs_of_moves, spelled
from glsw.host.alphabets import DNA, reverse_complement
from glsw.host.io.text import printable
from glsw.host.sequences import Bytes, SequenceSet
from glsw.options import HitLimits
from glsw.reports.writer import QueryResult, QueryWriter, Row
from glsw.search.request import Database
from glsw.version import __version__

UNMAPPED = 4
REVERSE = 16
SECONDARY = 256
UNKNOWN_QUALITY = 255
LONGEST_REFERENCE = (1 << 31) - 1
LONGEST_READ_NAME = 254

_NOT_IN_REFERENCE_NAME = re.compile(r"^[*=]|[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]")
_NOT_IN_READ_NAME = re.compile(r"^\*$|[^!-?A-~]")  # a lone * would mean "no name"
_IS_BASE = np.isin(np.arange(256), list(b"ACGT"))


class SamWriter(QueryWriter):
    def __init__(self, database: Database, limits: HitLimits) -> None:
        super().__init__(database, limits)
        self._references = reference_names(self.database)
        self._reads = UniqueNames(longest=LONGEST_READ_NAME)

    def opening(self) -> str:
        return sam_header(self.database, self._references)

    def query(self, result: QueryResult) -> str:
        name = self._reads.claim(read_name(result.query_id))
        letters = {
            "+": spelled(result.query_letters, DNA).tobytes().decode(),
            "-": spelled(reverse_complement(result.query_letters), DNA).tobytes().decode(),
        }
        hits = [hit for hit in result.hits if hit.length > hit.gaps]
        if not hits:
            return f"{name}\t{UNMAPPED}\t*\t0\t0\t*\t*\t0\t0\t{letters['+']}\t*\n"
        return "".join(
            self._record(name, letters[hit.strand], hit, is_primary=rank == 0)
            for rank, hit in enumerate(hits)
        )

    def _record(self, name: str, letters: str, hit: Row, is_primary: bool) -> str:
        query = np.frombuffer(hit.aligned_query.encode(), np.uint8)
        subject = np.frombuffer(hit.aligned_subject.encode(), np.uint8)
        # To SAM, an ambiguity code differs even from itself.
        edits = hit.length - np.count_nonzero((query == subject) & _IS_BASE[query])
        flag = (REVERSE if hit.strand == "-" else 0) | (0 if is_primary else SECONDARY)
        return (
            f"{name}\t{flag}\t{self._references[hit.subject_index]}\t"
            f"{min(hit.subject_start, hit.subject_end)}\t{UNKNOWN_QUALITY}\t"
            f"{_cigar(hit, len(letters), query, subject)}\t*\t0\t0\t{letters}\t*\t"
            f"NM:i:{edits}\tAS:i:{hit.score}\n"
        )


def _cigar(hit: Row, query_length: int, query: Bytes, subject: Bytes) -> str:
    before, after = hit.query_start - 1, query_length - hit.query_end
    operations = [(before, "S"), *runs_of_moves(query, subject), (after, "S")]
    if hit.strand == "-":
        operations.reverse()  # SAM reads along the reference
    return "".join(f"{length}{operation}" for length, operation in operations if length)


class UniqueNames:
    """Tells repeats of a name apart as name_2, name_3 and so on, avoiding the `reserved` names."""

    def __init__(self, reserved: Iterable[str] = (), longest: int | None = None) -> None:
        self._reserved = set(reserved)
        self._longest = longest
        self._last_number: dict[str, int] = {}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._last_number or (unique != name and unique in self._reserved):
            self._last_number[name] += 1
            suffix = f"_{self._last_number[name]}"
            unique = (name[: self._longest - len(suffix)] if self._longest else name) + suffix
        self._last_number[unique] = 1
        return unique


def read_name(identifier: str) -> str:
    """A QNAME: characters that SAM forbids become underscores, and a long name is cut."""
    return _NOT_IN_READ_NAME.sub("_", identifier[:LONGEST_READ_NAME]) or "_"


def reference_names(references: SequenceSet) -> list[str]:
    """A distinct RNAME for each record. The first record with a valid id always keeps it."""
    ids = [references.id(index) for index in range(len(references))]
    names = [_NOT_IN_REFERENCE_NAME.sub("_", identifier) for identifier in ids]
    unique = UniqueNames(reserved=names)
    for index in sorted(range(len(ids)), key=lambda index: names[index] != ids[index]):
        names[index] = unique.claim(names[index])
    if renamed := [index for index, name in enumerate(names) if name != ids[index]]:
        first = renamed[0]
        logging.getLogger("glsw").warning(
            "%s: SAM needs distinct, plain reference names, so record %d (%s) is called %s%s.",
            printable(references.source),
            first + 1,
            printable(ids[first]),
            names[first],
            f", and {len(renamed) - 1:,} more are renamed" if len(renamed) > 1 else "",
        )
    return names


def sam_header(references: SequenceSet, names: Sequence[str]) -> str:
    """The header of a file whose records are grouped by read."""
    lengths = references.lengths()
    if lengths.max(initial=0) > LONGEST_REFERENCE:
        index = int(lengths.argmax())
        raise InputError(
            f"{references.source}, record {index + 1} ({names[index]}): SAM cannot hold a "
            f"reference of more than {LONGEST_REFERENCE:,} letters. Split the record."
        )
    sequences = "".join(
        f"@SQ\tSN:{name}\tLN:{length}\n"
        for name, length in zip(names, lengths.tolist(), strict=True)
    )
    return (
        f"@HD\tVN:1.6\tSO:unsorted\tGO:query\n{sequences}@PG\tID:glsw\tPN:glsw\tVN:{__version__}\n"
    )
