"""`align`: lists of pairs, locally or end to end. `glsw align` calls it too."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from typing import Any

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import DNA, choose_alphabet
from glsw.host.hits import Hit
from glsw.host.io.output import text_output
from glsw.host.io.progress import Progress
from glsw.host.io.reading import as_sequences
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.host.statistics import known_statistics
from glsw.kernels.cpu.aligner import exact_paths
from glsw.kernels.speed import LEAST_TIMED_CELLS
from glsw.options import (
    MODES,
    DeviceOptions,
    HitLimits,
    QueryOptions,
    SearchOptions,
    bytes_of,
    checked_threads,
    parse_device,
    require_choice,
)
from glsw.reports import parse_format
from glsw.search.pairing import align_pairs, pair_cells
from glsw.search.rank import HitTable
from glsw.search.refine import traced
from glsw.search.request import Database, Search
from glsw.search.scan import OneDevice
from glsw.threads import allowance_of, keeping_to

_LIMITS = HitLimits(0, evalue=float("inf"))


def align(
    firsts: Any,
    seconds: Any,
    scoring: Scoring | None = None,
    mode: str = "local",
    *,
    strand: str = "plus",
    mask: str = "none",
    device: str | int = "auto",
    kernel: str = "auto",
    frame_budget: float | None = None,
    gpu_memory: int | str | None = None,
    threads: int | None = None,
) -> list[Hit]:
    """A hit for each pair: record i with record i, or a lone record with each of the others.

    `mode` is "local", "global", or "semiglobal", in which gaps at the ends are free.

    >>> (hit,) = align("GATTACAGGC", "GATTCAGGCT", mode="global")
    >>> hit.score, hit.aligned_query, hit.aligned_subject
    (4, 'GATTACAGGC-', 'GATT-CAGGCT')
    """
    hardware = DeviceOptions(parse_device(device), kernel, frame_budget, bytes_of(gpu_memory))
    with keeping_to(allowance_of(checked_threads(threads))):
        sides = (
            as_sequences(firsts, "query", keep_empty=True),
            as_sequences(seconds, "subject", keep_empty=True),
        )
        search = pairs_search(*sides, scoring, mode, QueryOptions(strand, mask))
        with _tables(search, mode, hardware) as tables:
            return [hit for table in tables for hit in table.hits()]


def pairs_search(
    firsts: SequenceSet,
    seconds: SequenceSet,
    scoring: Scoring | None,
    mode: str,
    options: QueryOptions,
) -> Search:
    for side in firsts, seconds:  # to skip one would shift every later pair
        if not (lengths := side.lengths()).all():
            number = int(lengths.argmin())
            raise InputError(
                f"{side.source}, record {number + 1} ({side.id(number)}): is empty. "
                "Remove that pair from both sides."
            )
    require_choice("mode", mode, MODES)
    require_choice("mask", options.mask, ("none", "lowercase", "low-complexity", "both"))
    if not isinstance(scoring, Scoring | None):
        raise OptionError(f"scoring is {scoring!r}. Give a glsw.Scoring, or None.")
    scoring = scoring or _usual_scoring(choose_alphabet("auto", firsts, seconds) == DNA)
    database = Database(seconds, scoring, options)
    # E-values hold for local alignments only, and are not worth fitting here.
    vars(database)["statistics"] = known_statistics(scoring) if mode == "local" else None
    return Search(firsts, database, SearchOptions(options, _LIMITS))


def write_pairs(
    search: Search,
    mode: str,
    hardware: DeviceOptions,
    output: str | os.PathLike[str] | None,
    outfmt: str,
    progress: bool,
) -> None:
    report = parse_format(outfmt)
    report.check(search.database)
    with (
        text_output(None if output is None else os.fspath(output), keep_partial=True) as stream,
        Progress(pair_cells(search.queries, search.database.subjects), progress) as bar,
        _tables(search, mode, hardware) as tables,
    ):
        search.on_progress = bar.show

        def shown() -> Iterator[HitTable]:
            for table in tables:
                with bar.hidden():
                    yield table

        report.write(shown(), stream, search.database, _LIMITS)


@lru_cache
def _usual_scoring(is_dna: bool) -> Scoring:
    return Scoring.dna() if is_dna else Scoring()


@contextmanager
def _tables(search: Search, mode: str, options: DeviceOptions) -> Iterator[Iterator[HitTable]]:
    is_small = pair_cells(search.queries, search.database.subjects) < LEAST_TIMED_CELLS
    with ExitStack() as stack:
        ended: list[bool] = []
        stack.callback(ended.append, True)
        if options.device == "cpu" or (is_small and not options.needs_opengl):
            tables = align_pairs(search, mode, lambda pairs: exact_paths(pairs, lambda: any(ended)))
        else:
            backend = stack.enter_context(
                stack.enter_context(closing(OneDevice(options))).backend(search)
            )
            tables = align_pairs(search, mode, lambda pairs: traced(pairs, None, backend))
        yield stack.enter_context(closing(tables))
