"""What a user can ask of the benchmark. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glsw.benchmark.words import Word, kernel_or_shader, read_words
from glsw.errors import OptionError
from glsw.options import KERNELS

DEFAULT_LENGTH = 511
_LARGEST_NUMBER = 10_000_000

WORDS = (
    Word(("ref", "refLen"), "N", f"longest reference (query) sequence ({DEFAULT_LENGTH})"),
    Word(("comp", "compLen"), "N", f"longest comparison (subject) sequences ({DEFAULT_LENGTH})"),
    Word(("n", "numSeq"), "N", "most comparison sequences (what suits the device)"),
    Word(("s", "step"), "N", "step of the lengths, and of the number of sequences"),
    Word(("i", "iterations"), "N", "timed runs to average in each scenario (1)"),
    Word(("stripe",), "", "only where the two lengths add up to sp, within sw/2"),
    Word(("sp", "stripePos"), "N", "the stripe's position"),
    Word(("sw", "stripeWidth"), "N", "the stripe's width"),
    Word(("square",), "", "only where the two lengths are equal"),
    Word(("filter",), "", "leave 0 in the matrix where the two lengths are equal"),
    Word(("constN",), "", "always n sequences"),
    Word(("constSL",), "", "always the lengths ref and comp"),
    Word(("random",), "", "random sequences (the default)"),
    Word(("norandom",), "", "sequences that run through the alphabet in order"),
    Word(("rtt",), "", "render straight to a texture (the default)"),
    Word(("nortt",), "", "render to one framebuffer, and copy each pass"),
    Word(("fp",), "LIST", f"{', '.join(KERNELS)}, cpu, all, or a shader file"),
    Word(("blosum",), "NAME|FILE", "substitution matrix (BLOSUM62)"),
    Word(("r", "result"), "FILE", "where the results go (results.txt)"),
    Word(("csv",), "FILE", "also write every measurement as CSV"),
    Word(("plot",), "FILE", "draw curves and heat maps to a PNG, SVG or PDF"),
    Word(("defaults",), "", "changes nothing: defaults always apply"),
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
        given = read_words(words, WORDS, "glsw test")
        numbers = {
            word.names[0]: _number(word.names[0], given[word.names[0]])
            for word in WORDS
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
