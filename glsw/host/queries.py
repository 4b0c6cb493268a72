"""Queries as kernels score them: masked, encoded, and on each strand that is asked for."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import DNA, reverse_complement
from glsw.host.scheduling.parts import best_possible_score
from glsw.host.scoring import Scoring
from glsw.host.scoring.masking import looks_low_complexity, low_complexity
from glsw.host.sequences import Bytes, SequenceSet
from glsw.options import QueryOptions

SCORE_LIMIT = 1 << 27  # leaves pairs.comp three bits of an int to note a row in

_log = logging.getLogger("glsw")
_MOST_WARNINGS = 3


@dataclass(frozen=True, eq=False)
class Query:
    id: str
    title: str
    letters: Bytes
    strands: dict[str, Bytes]  # codes, under "+" and "-"

    @property
    def rows(self) -> int:
        return len(self.letters) * len(self.strands)


def strands_of(scoring: Scoring, options: QueryOptions) -> str:
    if scoring.alphabet == DNA:
        return {"both": "+-", "plus": "+", "minus": "-"}[options.strand]
    if options.strand == "minus":
        raise OptionError("proteins have no minus strand. Drop --strand, or give --alphabet dna.")
    return "+"


def check_lengths(queries: SequenceSet, scoring: Scoring) -> None:
    """Refuse, before any work, a query whose score might not fit the kernels' integers."""
    suspects = np.flatnonzero(queries.lengths() * int(scoring.table.max()) >= SCORE_LIMIT)
    for index in suspects.tolist():
        codes = scoring.alphabet.encode(queries.residues(index))
        if best_possible_score(codes, scoring.table) >= SCORE_LIMIT:
            raise InputError(
                f"{queries.source}, record {index + 1} ({queries.id(index)}): this query could "
                f"score {SCORE_LIMIT:,} or more, which is past glsw's limit. "
                "Split it, or make it the database."
            )


def prepare(queries: SequenceSet, scoring: Scoring, options: QueryOptions) -> Iterator[Query]:
    alphabet = scoring.alphabet
    codes = alphabet.codes(mask_lowercase=options.mask == "lowercase")
    unknown = ord(alphabet.letters[alphabet.unknown])
    strands = strands_of(scoring, options)
    warnings = 0
    for index in range(len(queries)):
        scored = letters = np.array(queries.residues(index))
        if options.mask == "low-complexity":
            scored = np.where(low_complexity(letters, alphabet), np.uint8(unknown), letters)
        elif (
            options.mask == "none"
            and warnings < _MOST_WARNINGS
            and looks_low_complexity(letters, alphabet)
        ):
            warnings += 1
            _log.warning(
                "%s has low-complexity parts, which draw false hits. Try --mask low-complexity.%s",
                queries.id(index),
                " Further such queries are not named." if warnings == _MOST_WARNINGS else "",
            )
        by_strand = {s: codes[scored if s == "+" else reverse_complement(scored)] for s in strands}
        yield Query(queries.id(index), queries.title(index), letters, by_strand)
