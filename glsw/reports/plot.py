"""A picture of each query's hits along its length, and of how all its scores are spread."""

import importlib.util
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glsw.errors import OptionError
from glsw.host.io.output import replacing
from glsw.host.io.text import printable
from glsw.reports.figures import counted
from glsw.reports.table import shortened
from glsw.reports.writer import QueryResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

MOST_PLOTTED_QUERIES = 8
MOST_PLOTTED_HITS = 250
_MOST_NAMED_HITS = 30
_MOST_BINS = 80
# With no date in it, a file is the same on every run.
_METADATA: dict[str, dict[str, Any]] = {
    ".png": {},
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}


def check_plot(path: str | os.PathLike[str]) -> None:
    """Raise OptionError if no plot could be saved as `path`."""
    file = Path(path)
    if file.suffix.lower() not in _METADATA:
        raise OptionError(f"{file}: unknown kind of picture. End the name in .png, .svg or .pdf.")
    if not file.parent.is_dir():
        raise OptionError(f"{file}: there is no folder {file.parent}. Create it first.")
    if importlib.util.find_spec("matplotlib") is None:
        raise OptionError(
            "--plot needs matplotlib, which is not installed. "
            'In the glsw folder, run: pip install ".[plot]"'
        )


def plot_results(results: Sequence[QueryResult], path: str | os.PathLike[str]) -> None:
    """Save a row of panels for each result."""
    save_figure(lambda: draw(results), path)


def save_figure(make: Callable[[], "Figure"], path: str | os.PathLike[str]) -> None:
    check_plot(path)
    import matplotlib

    suffix = Path(path).suffix.lower()
    with (
        matplotlib.rc_context({"svg.hashsalt": "glsw", "text.usetex": False}),
        warnings.catch_warnings(),
        replacing(path) as file,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box, which says as much
        make().savefig(file, format=suffix[1:], dpi=120, metadata=_METADATA[suffix])


def draw(results: Sequence[QueryResult]) -> "Figure":
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4.2 * max(1, len(results))), layout="constrained")
    colours = ScalarMappable(Normalize(0, 100), "viridis_r")
    if results:
        panels = figure.subplots(len(results), 2, squeeze=False, width_ratios=(3, 2))
        for result, (along, spread) in zip(results, panels, strict=True):
            _draw_hits(along, result, colours)
            figure.colorbar(colours, ax=along, label="Identity (%)", pad=0.02)
            _draw_scores(spread, result)
    return figure


def _draw_hits(axes: "Axes", result: QueryResult, colours: "ScalarMappable") -> None:
    hits = result.hits[:MOST_PLOTTED_HITS]
    title = shortened(printable(result.query_title or result.query_id), 55)
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set_xlabel("Position in the query")
    axes.set_xlim(0.5, len(result.query_letters) + 0.5)
    axes.locator_params(integer=True)
    if not hits:
        _say(axes, "No hits")
        return
    ranks = np.arange(1, len(hits) + 1)
    fills = colours.to_rgba(np.array([hit.percent_identity for hit in hits]))
    axes.barh(
        ranks,
        [abs(hit.query_end - hit.query_start) + 1 for hit in hits],
        left=[min(hit.query_start, hit.query_end) - 0.5 for hit in hits],
        height=0.7,
        color=fills,
        edgecolor=fills,  # keeps a short hit on a long query visible
        linewidth=0.5,
    )
    axes.set_ylim(max(len(hits), 8) + 0.7, 0.3)
    if len(hits) <= _MOST_NAMED_HITS:
        names = [
            shortened(printable(hit.subject_id), 28) + (" (minus)" if hit.strand == "-" else "")
            for hit in hits
        ]
        axes.set_yticks(ranks, names, fontsize=7, parse_math=False)
    else:
        axes.set_ylabel(f"Rank, of {counted(len(result.hits), 'hit')}")


def _draw_scores(axes: "Axes", result: QueryResult) -> None:
    axes.set_xlabel("Score")
    scores = result.all_scores
    assert scores is not None
    axes.set_title(f"Scores of {counted(len(scores), 'subject')}", loc="left", fontsize=10)
    # Bins widen with the score, so that one strong hit does not squeeze chance scores into a line.
    # Their edges lie between whole scores; those of 0 count as 1, which a log axis can show.
    scores = np.maximum(scores, 1)
    edges = np.unique(np.geomspace(scores.min(), scores.max() + 1, _MOST_BINS).round()) - 0.5
    reported = [hit.score for hit in result.hits]
    for values, colour, label in ((scores, "0.7", "All"), (reported, "tab:red", "Reported")):
        axes.stairs(np.histogram(values, edges)[0], edges, fill=True, color=colour, label=label)
    axes.set(xscale="log", yscale="log", ylabel="Subjects")
    axes.set_xlim(edges[0] / 1.5, max(edges[-1] * 1.5, edges[0] * 10))
    axes.set_ylim(0.5, max(20, 2 * np.histogram(scores, edges)[0].max()))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter("")
    axes.legend(frameon=False)


def _say(axes: "Axes", text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", color="0.4", transform=axes.transAxes)
    axes.set_yticks([])
