"""Which taxa, sites and models an analysis has, from its options, partitions and block."""

import logging
import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError, OptionError
from glsw.phylo.io.alignment import FEWEST_TAXA, Alignment
from glsw.phylo.io.block import Block
from glsw.phylo.io.letters import shown
from glsw.phylo.io.partitions import Sets, Subset, read_partitions, refuse_overlaps
from glsw.phylo.likelihood import Part, Patterns
from glsw.phylo.likelihood.models import parse_model
from glsw.phylo.options import Unset
from glsw.phylo.scheme import Scheme

_log = logging.getLogger("glsw")


@dataclass(frozen=True, eq=False)
class Plan:
    data: Alignment  # the taxa and sites that are used, one partition after another
    sizes: list[int]  # of the partitions
    parts: list[Part]
    scheme: Scheme
    settings: dict[str, Any]  # that the block gives
    outgroup: int | None


def make_plan(
    data: Alignment,
    model: str,
    partitions: str | os.PathLike[str] | None,
    apply_block: bool,
    outgroup: str | None = None,
    *,
    scoring: bool = False,
) -> Plan:
    block = Block(data) if apply_block else None
    _report_unapplied(data, block, partitions is not None)
    subsets = _subsets(data, partitions, block)
    follows_block = block is not None and (partitions is None or subsets == block.subsets)
    texts = _model_texts(model, subsets, None if scoring else block, follows_block)
    taxa = [n for n in range(len(data.names)) if not block or n not in block.deleted]
    if len(taxa) < FEWEST_TAXA:
        raise InputError(f"{data.source}: the block leaves {len(taxa)} taxa. A tree needs 3.")
    pieces = _pieces(data.states[taxa], subsets, block.excluded if block else set(), data.source)
    sizes, names = [piece.shape[1] for piece in pieces], [data.names[n] for n in taxa]
    choices = [parse_model(text).for_data(x) for text, x in zip(texts, pieces, strict=True)]
    if scoring:
        for choice in choices:
            choice.fixed()
    elif block or len(subsets) > 1:
        for number, (subset, size, text) in enumerate(zip(subsets, sizes, texts, strict=True), 1):
            _log.info("%s", f"partition {number}, {shown(subset.name)}: {size:,} sites, {text}")
    scheme = Scheme.of(*choices, linked=block.linked if block and follows_block else ())
    vary = not scoring and (block.speeds_vary if block and follows_block else True)
    scheme = _with_speeds(scheme, subsets, sizes, vary)
    if block and not scoring:
        scheme = replace(scheme, branches=block.branches)
        outgroup = block.outgroup if outgroup is None else outgroup
    parts = [(Patterns.of(x), c.start.categories) for x, c in zip(pieces, choices, strict=True)]
    used = Alignment(names, np.hstack(pieces), data.source)
    return Plan(used, sizes, parts, scheme, block.settings if block else {}, _tip(outgroup, names))


def _subsets(
    data: Alignment, partitions: str | os.PathLike[str] | None, block: Block | None
) -> list[Subset]:
    sites, source = data.states.shape[1], data.source
    if partitions is None:
        if not (block and block.subsets):
            return [Subset("all", range(sites))]
        subsets = block.subsets
    elif os.path.exists(name := os.fspath(partitions)):
        subsets, source = read_partitions(name, sites), name
    elif name.lower() in (defined := Sets(data.commands, sites, source).partitions):
        subsets = defined[name.lower()]
    else:
        raise InputError(
            f"{name}: is no file, and no partition of {source}, which defines "
            f"{', '.join(defined) or 'none'}. Check --partitions."
        )
    refuse_overlaps(subsets, source)
    left_out = set(range(sites)).difference(*(each.sites for each in subsets))
    if count := len(left_out - block.excluded if block else left_out):
        _log.warning("%s", f"{source}: {count:,} sites are in no partition, and are left out.")
    return subsets


def _model_texts(
    model: str, subsets: list[Subset], block: Block | None, follows_block: bool
) -> list[str]:
    """The option's; or else each partition's own, the block's, or the default."""
    if not isinstance(model, Unset):
        return [model] * len(subsets)
    if block and follows_block:
        usual = block.models
    elif block and len(set(block.models)) > 1 and not all(each.model for each in subsets):
        raise OptionError("the block's models are for other partitions. Give --model as well.")
    else:
        usual = [block.models[0] if block else model] * len(subsets)
    return [subset.model or text for subset, text in zip(subsets, usual, strict=True)]


def _pieces(
    states: NDArray[np.uint8], subsets: list[Subset], excluded: set[int], source: str
) -> list[NDArray[np.uint8]]:
    pieces = []
    for subset in subsets:
        sites = np.fromiter(filterfalse(excluded.__contains__, subset.sites), np.int64)
        if not len(sites):
            raise InputError(
                f"{source}: every site of {shown(subset.name)} is excluded. Remove that "
                "partition, or exclude less."
            )
        pieces.append(states.take(sites, axis=1))
    return pieces


def _with_speeds(scheme: Scheme, subsets: list[Subset], sizes: list[int], vary: bool) -> Scheme:
    """Speeds average 1 over the sites, so that lengths stay in substitutions a site."""
    shares = tuple(size / sum(sizes) for size in sizes)
    if all(subset.speed is None for subset in subsets):
        return replace(scheme, site_shares=shares) if vary and len(sizes) > 1 else scheme
    speeds = [subset.speed or 0.0 for subset in subsets]
    if not all(0 < speed < np.inf for speed in speeds):
        raise InputError("give every partition a rate above 0 in braces, or give none a rate.")
    mean = float(np.dot(speeds, shares))
    starts = (replace(m, speed=s / mean) for m, s in zip(scheme.starts, speeds, strict=True))
    return replace(scheme, starts=tuple(starts))


def _tip(name: str | None, names: list[str]) -> int | None:
    if name is None:
        return None
    for spelt in (name, name.replace(" ", "_"), name.replace("_", " ")):
        if spelt in names:
            return names.index(spelt)
    raise OptionError(
        f"the outgroup {shown(name)} is not among the taxa that are used. "
        f"Give --outgroup a name such as {shown(names[0])}."
    )


def _report_unapplied(data: Alignment, block: Block | None, is_partitioned: bool) -> None:
    source = data.source
    skipped = Counter(command.name for command in data.commands if command.block == "mrbayes")
    if block and block.needless:
        _log.warning(
            "%s: these steer only MrBayes's own output and speed, and were not applied: %s.",
            source,
            ", ".join(dict.fromkeys(block.needless)),
        )
    elif skipped and not block:
        _log.warning(
            "%s: these commands of the mrbayes block were not applied: %s. "
            "Give --apply-block to apply them.",
            source,
            ", ".join(name + (f" ({n} times)" if n > 1 else "") for name, n in skipped.items()),
        )
    for where, name in dict.fromkeys((each.block, each.name) for each in data.commands):
        if where != "mrbayes" and name in ("exset", "exclude", "eliminate", "delete", "wtset"):
            _log.warning("%s: %s, in the %s block, was not applied.", source, name, where)
        if name == "charpartition" and not is_partitioned and not (block and block.subsets):
            _log.warning("%s: its charpartition was not applied. Give --partitions NAME.", source)
