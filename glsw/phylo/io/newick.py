"""Trees as arrays of parents, read from and written as Newick. Nothing here recurses."""

import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from glsw.errors import InputError
from glsw.phylo.io import nexus
from glsw.phylo.io.letters import read_text, shown
from glsw.phylo.io.nexus import Statement

_TOKEN = re.compile(rf"{nexus.QUOTED}|[(),:]|[^\s(),:]+")
_TRANSLATION = re.compile(rf"([^\s,]+)\s+({nexus.QUOTED}|[^\s,]+)")
_TREE_NAME = re.compile(rf"(?:{nexus.QUOTED}|[^=])*=")


@dataclass
class Edges:
    """Each node's parent, and the length of the branch to it. Tips come first.

    The root, whose parent is -1, may be a tip or an inner node.
    """

    parents: list[int]
    lengths: list[float]

    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                children[parent].append(node)
        return children

    def top_down(self) -> list[int]:
        """The nodes, each after its parent."""
        children = self.children()
        order = [self.parents.index(-1)]
        for node in order:
            order += children[node]
        return order

    def hung_beside(self, tip: int) -> tuple["Edges", list[int]]:
        """Rooted at a tip's neighbour; and for each node, the one that had its branch before."""
        parents, owners = self.parents.copy(), list(range(len(self.parents)))
        way = [self.parents[tip]]
        while self.parents[way[-1]] >= 0:
            way.append(self.parents[way[-1]])
        parents[way[0]], owners[way[0]] = -1, way[-1]
        for lower, upper in pairwise(way):
            parents[upper], owners[upper] = lower, lower
        return Edges(parents, [self.lengths[owner] for owner in owners]), owners

    @cached_property
    def splits(self) -> list[int]:
        """For each node, the tips that its branch parts from tip 0, as bits; 0 for the root.

        Worked out once, so the tree must not change afterwards.
        """
        below = [1 << node if len(near) < 2 else 0 for node, near in enumerate(self.children())]
        order = self.top_down()
        for node in order[:0:-1]:
            below[self.parents[node]] |= below[node]
        everything = below[order[0]]
        return [tips ^ everything if tips & 1 else tips for tips in below]


@dataclass(eq=False)
class _Node:
    parent: "_Node | None" = field(repr=False)
    children: list["_Node"] = field(default_factory=list, repr=False)
    label: str | None = None
    length: float | None = None


def read_tree(
    source: str | os.PathLike[str], names: Sequence[str], need_lengths: bool = True
) -> Edges:
    """An unrooted binary tree of `names`, from Newick text or a Newick or NEXUS file.

    It has 2n - 2 nodes, and its root is an inner node with three children. Unless lengths are
    needed, a missing one is NaN.
    """
    if isinstance(source, str) and _is_tree_text(source):
        text, where = source, "the tree"
    else:
        text, where = read_text(source)
    statement, translation = _first_tree(text, where)
    nodes = _parse(statement, where)
    tips = [node for node in nodes if not node.children]
    if len(nodes[0].children) == 1 and nodes[0].label and len(tips) < len(names):
        tips.append(nodes[0])  # rooted at a tip, as in ((B,C))A
    labels = [translation.get(tip.label or "", tip.label or "") for tip in tips]
    numbers = dict(zip(tips, _taxon_numbers(labels, names, where), strict=True))
    if len(names) < 3:
        raise InputError(f"{where}: has fewer than 3 taxa, which make no unrooted tree.")
    return _unrooted(nodes, numbers, where, need_lengths)


def format_tree(edges: Edges, labels: Sequence[str], comments: Sequence[str] = ()) -> str:
    """Newick text, with its semicolon. Labels are quoted where they need it.

    `labels` and `comments` are indexed by node, and may stop short of the inner nodes.
    """
    children, lengths = edges.children(), list(edges.lengths)
    root = edges.parents.index(-1)
    if len(children[root]) == 1:  # a tip: hang it from its neighbour, as readers expect
        tip, root = root, children[root].pop()
        children[root].append(tip)
        lengths[tip] = lengths[root]
    pieces = []
    pending: list[int | str] = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
            continue
        label = nexus.quoted(labels[node]) if node < len(labels) and labels[node] else ""
        label += comments[node] if node < len(comments) else ""
        pending.append(label + (";" if node == root else f":{lengths[node]:.6e}"))
        if children[node]:
            pending.append(")")
            for child in reversed(children[node]):
                pending += child, ","
            pending[-1] = "("
    return "".join(pieces)


def _is_tree_text(source: str) -> bool:
    looks_like_one = re.match(r"(?is)\s*(#nexus|[(\[].*[,;])", source)
    return bool(looks_like_one) and not os.path.exists(source)


def _first_tree(text: str, source: str) -> tuple[Statement, dict[str, str]]:
    trees = []
    if nexus.is_nexus(text):
        translation = {}
        for command in nexus.read_commands(text, source):
            body = command.body
            if command.name == "taxlabels":
                taxa = [nexus.unquoted(word) for word in nexus.WORD.findall(body.text)]
                translation = {str(number): name for number, name in enumerate(taxa, 1)}
                translation.update(zip(taxa, taxa, strict=True))
            elif command.name == "translate":
                translation = {k: nexus.unquoted(v) for k, v in _TRANSLATION.findall(body.text)}
            elif command.name in ("tree", "utree") and (name := _TREE_NAME.match(body.text)):
                tree = Statement(body.text[name.end() :], body.line_at(name.end()))
                trees.append((tree, translation))
    else:
        found = nexus.statements(text, source)
        trees = [(tree, {}) for tree in found if tree.text.lstrip().startswith("(")]
    if not trees:
        raise InputError(f"{source}: holds no tree. Give Newick, or NEXUS with a trees block.")
    if len(trees) > 1:
        logging.getLogger("glsw").warning(
            "%s: holds %d trees; the first is used.", source, len(trees)
        )
    return trees[0]


def _parse(tree: Statement, source: str) -> list[_Node]:
    """The nodes, each after its parent."""
    node = _Node(None)
    nodes = [node]
    after_colon = False

    def error(position: int, cause: str) -> InputError:
        return InputError(f"{source}, line {tree.line_at(position)}: {cause}")

    for match in _TOKEN.finditer(tree.text):
        token = match[0]
        if after_colon:
            after_colon = False
            try:
                node.length = float(token)
            except ValueError:
                node.length = math.nan
            if not 0 <= node.length < math.inf:
                cause = "is negative. Set it to 0." if node.length < 0 else "is not a number."
                raise error(match.start(), f"the branch length {shown(token)} {cause}")
        elif token == ":" and node.length is None:
            after_colon = True
        elif token == ")" and node.parent:
            node = node.parent
        elif (token == "," and node.parent) or (
            token == "(" and not node.children and node.label is None and node.length is None
        ):
            parent = node.parent if token == "," and node.parent else node
            node = _Node(parent)
            parent.children.append(node)
            nodes.append(node)
        elif token not in "(),:" and node.length is None:
            word = nexus.unquoted(token)
            node.label = f"{node.label} {word}" if node.label else word
        else:
            raise error(
                match.start(),
                f"the tree cannot go on with {shown(tree.text[match.start() :].strip())}. "
                "Check its brackets and commas.",
            )
    if node.parent or after_colon:
        raise error(len(tree.text.rstrip()), "the tree lacks a ')'. Is it truncated?")
    return nodes


def _taxon_numbers(labels: list[str], names: Sequence[str], source: str) -> list[int]:
    # In Newick an underscore may stand for a space.
    loose = {name.replace(" ", "_"): number for number, name in enumerate(names)}
    exact = {name: number for number, name in enumerate(names)}
    numbers = [exact.get(label, loose.get(label.replace(" ", "_"), -1)) for label in labels]
    seen = set()
    for label, number in zip(labels, numbers, strict=True):
        if not label:
            raise InputError(f"{source}: a tip has no name. Check the tree's commas.")
        if number >= 0 and number in seen:
            raise InputError(f"{source}: has {shown(label)} twice. Each taxon must be one tip.")
        seen.add(number)
    differences = {
        "only in the tree": [label for label, n in zip(labels, numbers, strict=True) if n < 0],
        "only in the alignment": [name for n, name in enumerate(names) if n not in seen],
    }
    causes = [
        f"{place}: {', '.join(map(shown, taxa[:3]))}"
        + (f" and {len(taxa) - 3} more" if len(taxa) > 3 else "")
        for place, taxa in differences.items()
        if taxa
    ]
    if causes:
        raise InputError(
            f"{source}: its taxa differ from the alignment's ({'; '.join(causes)}). "
            "Give both the same names."
        )
    return numbers


def _unrooted(nodes: list[_Node], tips: dict[_Node, int], source: str, need_lengths: bool) -> Edges:
    edges = Edges([-1] * len(tips), [0.0] * len(tips))

    def join(members: list[int]) -> int:
        for member in members:
            edges.parents[member] = len(edges.parents)
        edges.parents.append(-1)
        edges.lengths.append(0.0)
        return len(edges.parents) - 1

    root = nodes[0]
    while len(root.children) == 1 and root not in tips:  # brackets around the whole tree
        root = root.children[0]
    numbers: dict[_Node, int] = {}
    for node in reversed(nodes[nodes.index(root) :]):
        members = [numbers[child] for child in node.children]
        members += [tips[node]] if node in tips else []
        while len(members) > (3 if node is root else 1):
            members.append(join([members.pop(), members.pop()]))
        if node is root:
            break
        if node.length is None and need_lengths:
            branch = f"to {shown(node.label or '')}" if node in tips else "above a group of taxa"
            raise InputError(
                f"{source}: the branch {branch} has no length. Give a tree with branch lengths."
            )
        numbers[node] = members[0]
        edges.lengths[members[0]] += math.nan if node.length is None else node.length
    if len(members) == 3:
        join(members)
    else:  # a two-way root lies on a branch, whose halves become one
        other, inner = sorted(members)
        edges.parents[other] = inner
        edges.lengths[other] += edges.lengths[inner]
        edges.lengths[inner] = 0.0
    return edges
