"""What a user can ask of the benchmark. Light enough for `--help` to import."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from glsw.errors import OptionError
from glsw.options import KERNELS

DEFAULT_LENGTH = 511
_LARGEST_NUMBER = 10_000_000
_OPPOSITES = (("rtt", "nortt"), ("random", "norandom"))


@dataclass(frozen=True)
class Argument:
    """In the thesis's style: `name=value`, or a bare switch."""

    names: tuple[str, ...]  # the first is the one that `read_arguments` reports
    value: str  # what follows "=", as the help shows it; empty for a switch
    help: str


ARGUMENTS = (
    Argument(("ref", "refLen"), "N", f"longest reference (query) sequence ({DEFAULT_LENGTH})"),
    Argument(
        ("comp", "compLen"), "N", f"longest comparison (subject) sequences ({DEFAULT_LENGTH})"
    ),
    Argument(("n", "numSeq"), "N", "most comparison sequences (what suits the device)"),
    Argument(("s", "step"), "N", "step of the lengths, and of the number of sequences"),
    Argument(("i", "iterations"), "N", "timed runs to average in each scenario (1)"),
    Argument(("stripe",), "", "only where the two lengths add up to sp, within sw/2"),
    Argument(("sp", "stripePos"), "N", "the stripe's position"),
    Argument(("sw", "stripeWidth"), "N", "the stripe's width"),
    Argument(("square",), "", "only where the two lengths are equal"),
    Argument(("filter",), "", "leave 0 in the matrix where the two lengths are equal"),
    Argument(("constN",), "", "always n sequences"),
    Argument(("constSL",), "", "always the lengths ref and comp"),
    Argument(("random",), "", "random sequences (the default)"),
    Argument(("norandom",), "", "sequences that run through the alphabet in order"),
    Argument(("rtt",), "", "render straight to a texture (the default)"),
    Argument(("nortt",), "", "render to one framebuffer, and copy each pass"),
    Argument(("fp",), "LIST", f"{', '.join(KERNELS)}, cpu, all, or a shader file"),
    Argument(("blosum",), "NAME|FILE", "substitution matrix (BLOSUM62)"),
    Argument(("r", "result"), "FILE", "where the results go (results.txt)"),
    Argument(("csv",), "FILE", "also write every measurement as CSV"),
    Argument(("plot",), "FILE", "draw curves and heat maps to a PNG, SVG or PDF"),
    Argument(("defaults",), "", "changes nothing: defaults always apply"),
)


@dataclass(frozen=True)
class Settings:
    query_length: int
    subject_length: int
    count: int | None  # None leaves it, like the step, to `plan_grid`
    step: int | None
    iterations: int
    stripe: tuple[int, int] | None  # position and width
    square: bool
    filter_equal: bool
    constant_count: bool
    constant_lengths: bool
    random: bool
    render_to_texture: bool
    kernels: tuple[str | Path, ...]
    matrix: str
    results: str
    csv: str | None
    plot: str | None

    @classmethod
    def of(cls, words: Sequence[str]) -> "Settings":
        given = read_arguments(words, ARGUMENTS, "glsw test")
        numbers = {
            word.names[0]: _number(word.names[0], given[word.names[0]])
            for word in ARGUMENTS
            if word.value == "N" and word.names[0] in given
        }
        stripe = None
        if given.keys() & {"stripe", "sp", "sw"}:
            if not given.keys() >= {"sp", "sw"}:
                raise OptionError("a stripe needs both sp and sw, as in: stripe sp=700 sw=120.")
            stripe = numbers["sp"], numbers["sw"]
        return cls(
            query_length=numbers.get("ref", DEFAULT_LENGTH),
            subject_length=numbers.get("comp", DEFAULT_LENGTH),
            count=numbers.get("n"),
            step=numbers.get("s"),
            iterations=numbers.get("i", 1),
            stripe=stripe,
            square="square" in given,
            filter_equal="filter" in given,
            constant_count="constN" in given,
            constant_lengths="constSL" in given,
            random="norandom" not in given,
            render_to_texture="nortt" not in given,
            kernels=_kernels(given.get("fp", "auto")),
            matrix=given.get("blosum", "BLOSUM62"),
            results=given.get("r", "results.txt"),
            csv=given.get("csv"),
            plot=given.get("plot"),
        )


def _number(name: str, text: str) -> int:
    least = 0 if name == "sw" else 1
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= _LARGEST_NUMBER):
        raise OptionError(
            f"{name} is {text!r}. Give a whole number from {least} to {_LARGEST_NUMBER:,}."
        )
    return int(text)


def _kernels(text: str) -> tuple[str | Path, ...]:
    items = [text] if Path(text).is_file() else text.split(",")
    return tuple(kernel_or_shader(item, ("auto", *KERNELS, "cpu", "all")) for item in items)


def read_arguments(given: Iterable[str], known: Sequence[Argument], command: str) -> dict[str, str]:
    """Each word's value, under its first name. Names may be in any case."""
    words = {name.lower(): (name, word) for word in known for name in word.names}
    values: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if name.lower() not in words:
            nearest = difflib.get_close_matches(name.lower(), words, n=1, cutoff=0.5)
            hint = f" (did you mean {words[nearest[0]][0]}?)" if nearest else ""
            raise OptionError(f"unknown argument {name!r}{hint}. See `{command} --help`.")
        _, word = words[name.lower()]
        if word.value and not value:
            raise OptionError(f"{name} needs a value. Write {name}={word.value}, with no spaces.")
        if equals and not word.value:
            raise OptionError(f"{name} takes no value. Write it alone.")
        if values.setdefault(word.names[0], value) != value:
            raise OptionError(f"{word.names[0]} is given twice. Drop one.")
    for one, other in _OPPOSITES:
        if one in values and other in values:
            raise OptionError(f"{one} cannot go with {other}. Drop one.")
    return values


def described(known: Sequence[Argument]) -> str:
    """A table for `--help`."""
    rows = [(", ".join(w.names) + (f"={w.value}" if w.value else ""), w.help) for w in known]
    return "\n".join(f"  {names:<22}{text}" for names, text in rows)


def kernel_or_shader(text: str, names: Sequence[str]) -> str | Path:
    """What `fp` means: one of `names`, or else a file."""
    if text.lower() in names:
        return text.lower()
    path = Path(text).expanduser()
    if path.is_file():
        return path
    nearest = difflib.get_close_matches(text.lower(), names, n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    raise OptionError(
        f"fp={text} is neither a kernel nor a file{hint}. "
        f"Choose from {', '.join(names)}, or give the path of a GLSL fragment shader."
    )
