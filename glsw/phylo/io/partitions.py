"""Sets of sites and partitions of them, from NEXUS or from a file in RAxML's style."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from glsw.errors import InputError
from glsw.phylo.io import nexus
from glsw.phylo.io.letters import ONLY_DNA, read_text, shown, squeezed

_RANGE = re.compile(r"([0-9]{1,12}|\.)(?:-([0-9]{1,12}|\.))?(?:[\\/]([0-9]{1,12}))?")
_MEMBER = re.compile(rf"{nexus.QUOTED}|[^\s,]+")
_DEFINITION = re.compile(rf"\s*\*?\s*({nexus.QUOTED}|[^\s=]+)\s*=(.*)", re.DOTALL)
_RAXML_LINE = re.compile(r"((?:[^,{]|\{[^}]*\})+),([^=]+)=(.*)")
_COMMA = re.compile(r",(?![^{]*\})")  # one inside braces belongs to a model
_SPEED = re.compile(r"(.*)\{\s*([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)\s*\}\s*", re.DOTALL)
# A NEXUS subset's label may be a mere name. These are models, whether or not glsw has them.
_MODEL = re.compile(
    r"(?i).*[+{].*|JC(69)?|F81|K80|K2P|HKY(85)?|TN(E|93)?|TRN|SYM|GTR|K3PU?|K81U?|TPM[23]U?"
    r"|TIM[23]?E?|TVME?|UNREST|LG|WAG|JTT|DAYHOFF|BLOSUM62|MTREV|CPREV|GY|MG|MK"
)


@dataclass(frozen=True)
class Subset:
    name: str
    sites: Sequence[int]  # from 0
    model: str | None = None
    speed: float | None = None


def members(text: str, count: int, named: Mapping[str, list[int]], where: str) -> list[int]:
    """From a list such as "1-99\\3 200-. gene2", counted from 0. `named` has lower-case keys."""
    found: set[int] = set()
    for word in _MEMBER.findall(re.sub(r"(?<=[\d.])\s*([-\\/])\s*(?=[\d.])", r"\1", text)):
        name = nexus.unquoted(word).lower()
        if span := _RANGE.fullmatch(word):
            first, last = (count if x == "." else int(x) for x in (span[1], span[2] or span[1]))
            if not 1 <= first <= last <= count or int(span[3] or 1) < 1:
                raise InputError(f"{where}: {shown(word)} is not a range within 1-{count}.")
            found.update(range(first - 1, last, int(span[3] or 1)))
        elif name in named or name == "all":
            found.update(named.get(name, range(count)))
        else:
            raise InputError(
                f"{where}: {shown(word)} is neither a range, such as 1-99\\3, nor a known name."
            )
    if not found:
        raise InputError(f"{where}: the list is empty. Give a range, such as 1-99\\3.")
    return sorted(found)


def definition(command: nexus.Command, where: str) -> tuple[str, str]:
    """The two sides of `NAME = ...`."""
    if not (match := _DEFINITION.match(command.body.text)):
        raise InputError(f"{where}: write it as '{command.name} NAME = ...;'.")
    return nexus.unquoted(match[1]), match[2]


class Sets:
    """The charsets and partitions of a NEXUS file, from whichever blocks."""

    def __init__(self, commands: Iterable[nexus.Command], sites: int, source: str) -> None:
        self.charsets: dict[str, list[int]] = {}
        self.partitions: dict[str, list[Subset]] = {}
        self._sites = sites
        for command in commands:
            if command.name not in ("charset", "charpartition", "partition"):
                continue
            where = f"{source}, line {command.body.line}"
            name, text = definition(command, where)
            if not command.body.closed:
                raise InputError(f"{where}: has no ';'. Is the file truncated?")
            if command.name == "charset":
                text = re.sub(r"(?i)^\s*DNA\s*,", "", text)
                self.charsets[name.lower()] = members(text, sites, self.charsets, where)
            else:
                self.partitions[name.lower()] = self._subsets(command.name, text, where)

    def _subsets(self, kind: str, text: str, where: str) -> list[Subset]:
        if kind == "charpartition":
            return [self._labelled(each, where) for each in _COMMA.split(text)]
        count, _, text = text.partition(":")
        lists = text.split(",")
        if count.strip() != str(len(lists)):
            raise InputError(f"{where}: write it as 'partition NAME = {len(lists)}: a, b, ...;'.")
        return [Subset(x.strip(), members(x, self._sites, self.charsets, where)) for x in lists]

    def _labelled(self, text: str, where: str) -> Subset:
        label, _, text = (each.strip() for each in text.rpartition(":"))
        speed = None
        if match := _SPEED.fullmatch(text):
            text, speed = match[1], float(match[2])
        sites = members(text, self._sites, self.charsets, where)
        is_model = _MODEL.fullmatch(label := squeezed(label))
        return Subset(text, sites, label, speed) if is_model else Subset(label or text, sites)


def read_partitions(path: str, sites: int) -> list[Subset]:
    text, source = read_text(path)
    if not nexus.is_nexus(text):
        return _raxml_subsets(text, sites, source)
    sets = Sets(nexus.read_commands(text, source), sites, source)
    if len(sets.partitions) > 1:
        raise InputError(f"{source}: defines {', '.join(sets.partitions)}. Keep one partition.")
    if not sets.charsets and not sets.partitions:
        raise InputError(f"{source}: has no charset or charpartition. Put them in a sets block.")
    return next(iter(sets.partitions.values()), [Subset(*each) for each in sets.charsets.items()])


def _raxml_subsets(text: str, sites: int, source: str) -> list[Subset]:
    subsets = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.partition("#")[0].strip().rstrip(";")):
            continue
        where = f"{source}, line {number}"
        if not (match := _RAXML_LINE.fullmatch(line)):
            raise InputError(f"{where}: write each line as 'DNA, gene1 = 1-999\\3', or give NEXUS.")
        kind = match[1].strip()
        is_plain = kind.upper() in ("DNA", "DNAX")
        if not is_plain and not _MODEL.fullmatch(kind):
            raise InputError(f"{where}: {shown(kind)} is not DNA or a model of it. {ONLY_DNA}")
        found = members(match[3], sites, {}, where)
        subsets.append(Subset(match[2].strip(), found, None if is_plain else kind))
    if not subsets:
        raise InputError(f"{source}: has no partitions. Give lines such as 'DNA, gene1 = 1-999'.")
    return subsets


def refuse_overlaps(subsets: Sequence[Subset], source: str) -> None:
    owners: dict[int, Subset] = {}
    for subset in subsets:
        for site in subset.sites:
            if (owner := owners.setdefault(site, subset)) is not subset:
                raise InputError(
                    f"{source}: site {site + 1:,} is in both {shown(owner.name)} and "
                    f"{shown(subset.name)}. Put each site in one partition."
                )
