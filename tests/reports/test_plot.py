import importlib.util
import sys

import pytest
from hit_making import protein_search, search

import glsw
from glsw.errors import OptionError
from glsw.host.scoring import Scoring
from glsw.reports.plot import check_plot, draw, plot_results
from glsw.reports.writer import query_results

needs_matplotlib = pytest.mark.skipif(
    not importlib.util.find_spec("matplotlib"), reason="needs the plot extra"
)


def test_a_plot_that_cannot_be_saved_is_refused(tmp_path, monkeypatch):
    with pytest.raises(OptionError, match=r"\.png, \.svg or \.pdf"):
        check_plot(tmp_path / "hits.txt")
    with pytest.raises(OptionError, match="no folder"):
        check_plot(tmp_path / "missing" / "hits.png")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(OptionError, match=r'pip install "\.\[plot\]"'):
        check_plot(tmp_path / "hits.png")


@needs_matplotlib
def test_panels_show_the_ranges_and_count_every_score():
    along, spread, _ = draw(query_results(protein_search()[0][0].table)).axes
    (bar,) = along.patches
    assert (bar.get_x(), bar.get_width()) == (2.5, 122)
    assert [patch.get_data().values.sum() for patch in spread.patches] == [2, 1]


@needs_matplotlib
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "magic"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_odd_titles_and_empty_results_are_drawn(tmp_path, name, magic):
    title = r"$\nosuch{$ 酵素" + "\x00"
    results, _ = search([(title, "WWWW"), ("none", "P")], [(title, "WWWW")], Scoring())
    results = [each for result in results for each in query_results(result.table)]
    plot_results(results, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)


@needs_matplotlib
def test_only_the_first_queries_are_drawn(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("glsw.api.MOST_PLOTTED_QUERIES", 1)
    monkeypatch.chdir(tmp_path)
    with glsw.Searcher("MKWCHYF", device="cpu") as searcher:
        searcher.write(["MKWHYF"], "hits", outfmt="6 score", plot="one.svg")
        searcher.write(["MKWHYF", "WCHYF"], "hits", outfmt="6 score", plot="two.svg")
    assert (tmp_path / "one.svg").read_bytes() == (tmp_path / "two.svg").read_bytes()
    assert (tmp_path / "hits").read_text() == "30\n41\n"
    assert caplog.messages == ["two.svg shows only the first 1 queries"]
