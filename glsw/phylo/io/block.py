"""What a `mrbayes` block asks for. Each command is applied, refused, or named as needless."""

import re
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NoReturn

from glsw.errors import InputError
from glsw.phylo.io.alignment import Alignment
from glsw.phylo.io.letters import shown
from glsw.phylo.io.nexus import Command
from glsw.phylo.io.partitions import Sets, Subset, definition, members
from glsw.phylo.options import BranchPrior

_SETTING = re.compile(r"(\w+)\s*(?:=\s*((?:[^\s(]|\s*\([^)]*\))+))?|\S")
# These steer only MrBayes's own messages, files and speed.
_NEEDLESS_COMMANDS = ("log", "plot", "quit", "charstat", "taxastat", "help", "version")
_NEEDLESS_SETTINGS = (
    "autoclose", "nowarnings", "autoreplace", "quitonerror", "scientific", "precision", "usebeagle",
    "beagledevice", "beagleprecision", "beaglescaling", "beaglesse", "beaglethreads", "swapseed",
    "printfreq", "printall", "printmax", "diagnfreq", "diagnstat", "mcmcdiagn", "minpartfreq",
    "allchains", "allcomps", "checkpoint", "checkfreq", "filename", "savebrlens", "append",
    "ordertaxa", "stopval",
)  # fmt: skip
# Settings that are accepted only at the values which glsw has anyway.
_ALWAYS = {
    "nucmodel": "4by4", "ngammacat": "4", "covarion": "no", "parsmodel": "no", "code": "universal",
    "topologypr": "uniform", "shapepr": r"exp\w*\(1\)", "pinvarpr": r"uni\w*\(0,1\)",
    "revmatpr": r"dir\w*\(1(,1){5}\)", "tratiopr": r"beta\(1,1\)", "relburnin": "yes",
    "stoprule": "no", "swapfreq": "1", "nswaps": "1", "data": "yes", "starttree": "random",
}  # fmt: skip
_NUMBERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "ngen": ("generations", int),
    "nruns": ("runs", int),
    "nchains": ("chains", int),
    "samplefreq": ("sample_every", int),
    "seed": ("seed", int),
    "temp": ("heating", float),
    "burninfrac": ("burnin", float),
}
_MODEL_TERMS = {
    "nst": {"1": "F81", "2": "HKY", "6": "GTR"},
    "rates": {"equal": "", "gamma": "+G4", "propinv": "+I", "invgamma": "+I+G4"},
    "statefreqpr": {"fixed(equal)": "+FQ", "fixed(empirical)": "+F", "dirichlet(1,1,1,1)": ""},
}
_LINKS = {
    "statefreq": "frequencies", "revmat": "rates", "tratio": "kappa", "shape": "alpha",
    "pinvar": "pinv",
}  # fmt: skip
_KEYS = (
    *_NEEDLESS_SETTINGS, *_ALWAYS, *_NUMBERS, *_MODEL_TERMS, "applyto", "ratepr", "brlenspr",
    "partition", "burnin",
)  # fmt: skip


class Block:
    def __init__(self, data: Alignment) -> None:
        self.settings: dict[str, Any] = {}  # by the names of `sample_trees`
        self.excluded: set[int] = set()
        self.deleted: set[int] = set()
        self.outgroup: str | None = None
        self.subsets: list[Subset] = []
        self.linked = set(_LINKS.values())
        self.speeds_vary = False
        self.branches = BranchPrior()
        self.needless: list[str] = []
        self._data, self._sites = data, data.states.shape[1]
        self._sets = Sets(data.commands, self._sites, data.source)
        self._taxa = {name.lower(): [number] for number, name in enumerate(data.names)}
        self._terms = [self._usual_terms()]
        self._has_run = False
        commands = [each for each in data.commands if each.block == "mrbayes"]
        if not commands:
            raise InputError(f"{data.source}: has no mrbayes block. Drop --apply-block.")
        for command in commands:
            self._where = f"{data.source}, line {command.body.line}"
            self._apply(command)

    @property
    def models(self) -> list[str]:
        """One for each partition."""
        return [terms["nst"] + terms["statefreqpr"] + terms["rates"] for terms in self._terms]

    @staticmethod
    def _usual_terms() -> dict[str, str]:
        return {"nst": "F81", "statefreqpr": "", "rates": ""}

    def _apply(self, command: Command) -> None:
        name = command.name
        if name in ("sump", "sumt"):
            self.needless.append(" ".join([name, *command.body.text.split()]))
        elif name in _NEEDLESS_COMMANDS or name.startswith("show"):
            self.needless.append(name)
        elif self._has_run:
            self._refuse(f"{name} after mcmc")
        elif name in ("exclude", "include", "delete", "restore", "outgroup", "taxset"):
            self._select(command)
        elif name in ("link", "unlink"):
            self._link(command)
        elif name in ("set", "lset", "prset", "mcmc", "mcmcp"):
            self._parts = list(range(len(self._terms)))
            for key, value in self._pairs(command, _KEYS):
                self._set(name, key, value)
            self._has_run = name == "mcmc"
        elif name not in ("charset", "partition"):  # which Sets has read
            self._refuse(name)

    def _select(self, command: Command) -> None:
        name, text = command.name, command.body.text
        if name in ("exclude", "include"):
            sites = set(members(text, self._sites, self._sets.charsets, self._where))
            self.excluded = self.excluded | sites if name == "exclude" else self.excluded - sites
            return
        label, text = definition(command, self._where) if name == "taxset" else ("", text)
        taxa = members(text, len(self._data.names), self._taxa, self._where)
        if name == "taxset":
            self._taxa[label.lower()] = taxa
        elif name != "outgroup":
            self.deleted = self.deleted | {*taxa} if name == "delete" else self.deleted - {*taxa}
        elif len(taxa) == 1:
            self.outgroup = self._data.names[taxa[0]]
        else:
            self._refuse("an outgroup of several taxa")

    def _link(self, command: Command) -> None:
        for key, value in self._pairs(command, tuple(_LINKS)):
            if key not in _LINKS or len(self._listed(value)) < len(self._terms):
                self._refuse(f"{command.name} {key}={value}")
            (self.linked.add if command.name == "link" else self.linked.discard)(_LINKS[key])

    def _set(self, name: str, key: str, value: str) -> None:
        is_for_all = len(self._parts) == len(self._terms)
        if key == "applyto":
            self._parts = self._listed(value)
        elif key == "partition" and value in self._sets.partitions:
            self.subsets = self._sets.partitions[value]
            # As in MrBayes, a new partition starts with the usual model.
            self._terms = [self._usual_terms() for _ in self.subsets]
            self.linked, self.speeds_vary = set(_LINKS.values()), False
            self.branches = BranchPrior()
        elif (term := _MODEL_TERMS.get(key, {}).get(value)) is not None:
            for part in self._parts:
                self._terms[part][key] = term
        elif key == "ratepr" and value in ("variable", "fixed") and is_for_all:
            self.speeds_vary = value == "variable"
        elif key == "brlenspr" and is_for_all and (prior := _branch_prior(value)):
            self.branches = prior
        elif key in _NUMBERS:
            option, kind = _NUMBERS[key]
            try:
                self.settings[option] = kind(value)
            except ValueError:
                raise InputError(f"{self._where}: {key} is {shown(value)}, not a number.") from None
        elif key in _NEEDLESS_SETTINGS:
            self.needless.append(f"{name} {key}")
        elif key not in _ALWAYS or not re.fullmatch(_ALWAYS[key], value):
            self._refuse(f"{name} {key}={value}")

    def _pairs(self, command: Command, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for match in _SETTING.finditer(command.body.text.lower()):
            key, value = match[1] or match[0], "".join((match[2] or "").split())
            full = [each for each in keys if each.startswith(key)]  # MrBayes takes abbreviations
            yield full[0] if len(full) == 1 else key, re.sub(r"\.0+\b", "", value)

    def _listed(self, value: str) -> list[int]:
        return members(value.strip("()"), len(self._terms), {}, self._where)

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"{self._where}: glsw cannot apply {shown(what)}, which would change the analysis. "
            "Remove it from the block, or drop --apply-block."
        )


def _branch_prior(text: str) -> BranchPrior | None:
    if not (match := re.fullmatch(r"un\w*:(gammadir|exp)\w*\((.*)\)", text)):
        return None
    try:
        values = [float(each) for each in match[2].split(",")]
    except ValueError:
        return None
    if len(values) != (1 if match[1] == "exp" else 4) or not all(0 < x < inf for x in values):
        return None
    if match[1] == "exp":
        return BranchPrior(None, values[0])
    shape, rate, outer, ratio = values
    return BranchPrior(shape, rate, outer, outer * ratio)
