"""Measurements as curves, and as a heat map for each kernel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glsw.benchmark.grid import Grid
from glsw.benchmark.measuring import Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TICKS = 10
_SPEED = "Relevant MCUPS"


def draw(grid: Grid, results: Sequence[Series]) -> "Figure":
    from matplotlib.figure import Figure

    rows, columns = (1, 3) if len(results) == 1 else (1 + -(-len(results) // 2), 2)
    figure = Figure(figsize=(5.5 * columns, 4.2 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, 1 + n) for n in range(2 + len(results))]
    figure.suptitle("; ".join(dict.fromkeys(series.device for series in results)), parse_math=False)
    _draw_curves(panels[0], panels[1], grid, results)
    for axes, series in zip(panels[2:], results, strict=True):
        _draw_heat_map(figure, axes, grid, series)
    return figure


def _draw_curves(
    by_length: "Axes", by_count: "Axes", grid: Grid, results: Sequence[Series]
) -> None:
    most = grid.counts[-1]
    for series in results:
        peaks: dict[int, int] = {}
        for (query, _), measurement in sorted(series.layer(most).items()):
            peaks[query] = max(peaks.get(query, 0), measurement.relevant_cups)
        by_length.plot(list(peaks), [cups / 1e6 for cups in peaks.values()], "o-", markersize=4)
        speeds = [series.best(count).relevant_cups / 1e6 for count in grid.counts]
        by_count.plot(grid.counts, speeds, "o-", markersize=4)
    by_length.set(title=f"Best for each reference length, n={most}", xlabel="Reference length")
    by_count.set(title="Best for each number of sequences", xlabel="Number of sequences")
    legend = by_count.legend(by_count.lines, [series.kernel for series in results])
    for label in legend.get_texts():
        label.set_parse_math(False)
    for axes in (by_length, by_count):
        axes.set_ylabel(_SPEED)
        axes.grid(color="0.9")
        axes.locator_params("x", integer=True)
        if len(results) > 1:  # kernels differ by orders of magnitude
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:,g}")
        else:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.05)


def _draw_heat_map(figure: "Figure", axes: "Axes", grid: Grid, series: Series) -> None:
    count = series.best().scenario.sequences
    speeds = {lengths: m.relevant_cups / 1e6 for lengths, m in series.layer(count).items()}
    table = [[speeds.get((q, s), np.nan) for q in grid.query_lengths] for s in grid.subject_lengths]
    image = axes.imshow(table, origin="lower", aspect="auto", vmin=0, interpolation="nearest")
    figure.colorbar(image, ax=axes, label=_SPEED, pad=0.02)
    axes.set_title(f"{series.kernel}, n={count}", parse_math=False)
    axes.set(xlabel="Reference length", ylabel="Comparison length")
    for axis, lengths in ((axes.xaxis, grid.query_lengths), (axes.yaxis, grid.subject_lengths)):
        places = range(0, len(lengths), -(-len(lengths) // _MOST_TICKS))
        axis.set_ticks(places, [str(lengths[place]) for place in places])
