import pytest

from glsw.errors import InputError
from glsw.phylo.io.newick import Edges, format_tree, read_tree

NAMES = list("abcd")
# By split: a's branch parts b, c and d from it, and 0b1100 is the group of c and d.
LENGTHS = {0b1110: 1, 0b0010: 2, 0b0100: 3, 0b1000: 4, 0b1100: 5, 0: 0}


def lengths_by_split(edges):
    return dict(zip(edges.splits, edges.lengths, strict=True))


def degrees(edges):
    return [len(below) + (edges.parents[n] >= 0) for n, below in enumerate(edges.children())]


@pytest.mark.parametrize(
    "text",
    [
        "(a:1,b:2,(c:3,d:4):5);",
        "((a:1,b:2):2,(c:3,d:4):3):9;",
        "(a:0.5,(b:2,(c:3,d:4):5):0.5)",
        "((b:2,(c:3,d:4):5):1)a;",
        "(((a:1,b:2,((c:1):2,d:4):5)));",
        "[&U] ('a':1e0, b[x, (y)]:[&r=1]2,\n(c:3,d:4)95/100:5)root;",
        "#NEXUS\nbegin trees; translate 1 d, 2 c, 3 'b', 4 a; tree * t=[&U](4:1,3:2,(2:3,1:4):5);",
    ],
)
def test_every_rooting_gives_the_same_unrooted_tree(text):
    edges = read_tree(text, NAMES)
    assert lengths_by_split(edges) == LENGTHS
    assert degrees(edges) == [1, 1, 1, 1, 3, 3]


def test_polytomies_are_resolved_with_zero_lengths():
    edges = read_tree("(a:1,b:2,c:3,(d:4,e:5,f:6):7);", list("abcdef"))
    assert degrees(edges) == [1] * 6 + [3] * 4
    assert edges.lengths[:6] == [1, 2, 3, 4, 5, 6]
    assert sorted(edges.lengths[6:]) == [0, 0, 0, 7]
    assert lengths_by_split(edges)[0b111000] == 7


@pytest.mark.parametrize(
    "edges",
    [
        Edges([-1, 4, 5, 5, 0, 4], [0, 2, 3, 4, 1, 5]),
        Edges([4, 4, -1, 5, 5, 2], [1, 2, 0, 4, 5, 3]),
        Edges([4, 4, 5, 5, 5, -1], [1, 2, 3, 4, 5, 0]),
    ],
)
def test_writing_from_any_root(tmp_path, edges):
    names = ["it's", "b (2); [x]", "c,d:e", "\u00e9"]
    (tmp_path / "tree").write_text(format_tree(edges, names), "utf-8")
    assert lengths_by_split(edges) == LENGTHS
    assert lengths_by_split(read_tree(tmp_path / "tree", names)) == LENGTHS


def test_an_underscore_may_stand_for_a_space():
    assert read_tree("(x_y:1,b:2,c:3);", ["b", "c", "x y"]).lengths == [2, 3, 1, 0]


def test_deep_trees_need_no_recursion():
    names = [f"t{n}" for n in range(3000)]
    edges = read_tree("(" * 2999 + "t0:1" + "".join(f",{n}:1):1" for n in names[1:]), names)
    assert len(edges.parents) == 5998
    assert lengths_by_split(read_tree(format_tree(edges, names), names)) == lengths_by_split(edges)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(a:1,b,(c:3,d:4):5);", "the branch to 'b' has no length"),
        ("(a:1,b:2,(c:3,d:4));", "above a group of taxa has no length"),
        ("(a:1,\nb:-2,(c:3,d:4):5);", "line 2: the branch length '-2' is negative"),
        ("(a:1,b:nan,(c:3,d:4):5);", "not a number"),
        ("(a:1,b:2,(c:3,e:4):5);", "only in the tree: 'e'; only in the alignment: 'd'"),
        ("(a:1,b:2,(c:3,c:4):5);", "'c' twice"),
        ("(a:1,b:2,,(c:3,d:4):5);", "a tip has no name"),
        ("(a:1,b:2,(c:3,d:4", "truncated"),
        ("(a:1,b:2,(c:3,d:4):5));", "brackets"),
        ("#NEXUS\n", "holds no tree"),
        ("absent.nwk", "no such file"),
    ],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_tree(text, NAMES)
