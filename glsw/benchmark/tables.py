"""Measurements as text: the thesis's results.txt, a short summary, and CSV."""

import csv
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TextIO

from glsw.benchmark.grid import Grid
from glsw.benchmark.measuring import Series


def write_results(
    stream: TextIO, arguments: str, scoring: str, grid: Grid, results: Sequence[Series]
) -> None:
    blocks = [arguments]
    for series in results:
        blocks += [_heading(series, scoring), _best_scenario(series)]
        blocks += [_matrix(series, grid, cells) for cells in ("relevant", "total")]
        blocks.append(_best_of_each_count(series, grid))
    if len(results) > 1:
        blocks.append(f"SIDE BY SIDE:\n{summary(results)}")
        blocks.append(_side_by_side(results, grid))
    print(*blocks, sep="\n\n", file=stream)


def summary(results: Sequence[Series]) -> str:
    rows = [("kernel", "best scenario", "CUPS (total)", "CUPS (relevant)", "all scenarios")]
    for series in results:
        best = series.best()
        figures = best.total_cups, best.relevant_cups, series.overall_cups
        total, relevant, overall = (f"{figure:,}" for figure in figures)
        rows.append((series.kernel, str(best.scenario), total, relevant, overall))
    return _aligned(rows, text_columns=2)


def write_csv(stream: TextIO, results: Sequence[Series]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    cells, speeds = ("total_cells", "relevant_cells"), ("total_cups", "relevant_cups")
    writer.writerow(("kernel", "device", "ref", "comp", "n", "seconds", *cells, *speeds))
    for series in results:
        for m in series.measurements:
            figures = m.total_cells, m.scenario.cells, m.total_cups, m.relevant_cups
            writer.writerow(
                (series.kernel, series.device, *m.scenario, f"{m.seconds:.9f}", *figures)
            )


def _heading(series: Series, scoring: str) -> str:
    checked = sum(measurement.checked for measurement in series.measurements)
    return _fields(
        ("kernel", series.kernel),
        ("device", series.device),
        ("scoring", scoring),
        ("checked on the CPU", f"{checked:,} of the scores, all equal"),
    )


def _best_scenario(series: Series) -> str:
    best = series.best()
    return "BEST SCENARIO:\n" + _fields(
        ("reference  seq length", best.scenario.query_length),
        ("comparison seq length", best.scenario.subject_length),
        ("number of sequences", best.scenario.sequences),
        ("CUPS (total)", f"{best.total_cups:,}"),
        ("CUPS (relevant)", f"{best.relevant_cups:,}"),
    )


def _matrix(series: Series, grid: Grid, cells: str) -> str:
    count = series.best().scenario.sequences
    layer = series.layer(count)
    cups = dict(zip(layer, map(attrgetter(f"{cells}_cups"), layer.values()), strict=True))
    rows: list[Sequence[object]] = [("comp\\ref", *grid.query_lengths)]
    for subject in grid.subject_lengths:
        rows.append((subject, *(cups.get((query, subject), 0) for query in grid.query_lengths)))
    return f"{len(layer)} RESULTS (best layer only), n={count}, CUPS ({cells})\n{_aligned(rows)}"


def _best_of_each_count(series: Series, grid: Grid) -> str:
    rows = [(*m.scenario, m.total_cups, m.relevant_cups) for m in map(series.best, grid.counts)]
    return "BEST SCENARIO of each outer loop iteration (different number of sequences):\n" + (
        _aligned([("ref", "comp", "n", "total", "relevant"), *rows])
    )


def _side_by_side(results: Sequence[Series], grid: Grid) -> str:
    rows = [(n, *(series.best(n).relevant_cups for series in results)) for n in grid.counts]
    header = ("n", *(series.kernel for series in results))
    return f"Best CUPS (relevant) for each number of sequences:\n{_aligned([header, *rows])}"


def _fields(*fields: tuple[str, object]) -> str:
    return "\n".join(f"{name:<21}: {value}" for name, value in fields)


def _aligned(rows: Iterable[Sequence[object]], text_columns: int = 0) -> str:
    texts = [[str(item) for item in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join(
        "  ".join(
            text.ljust(width) if place < text_columns else text.rjust(width)
            for place, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in texts
    )
