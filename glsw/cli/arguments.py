"""The parser, and the options that several commands share."""

import argparse
import difflib
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NoReturn, TypeAlias

from glsw.errors import OptionError
from glsw.options import ALL_DEVICES, DEVICES, LONGEST_BUDGET_MS, parse_device

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest known option."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a similar option is added.
        super().__init__(allow_abbrev=False, **settings)
        self.foreign_options: Mapping[str, str] = {}  # another tool's name, and what to do instead
        self.refuses_prefixes = False  # argparse always completes a long option with one dash

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: Any = None
    ) -> tuple[argparse.Namespace, list[str]]:
        self._refuse_foreign_options(args or ())
        namespace, unknown = super().parse_known_args(args, namespace)
        if unknown and not unknown[0].startswith("-"):
            self.error(f"extra argument {unknown[0]!r}. Put quotes around a value that has spaces")
        if unknown:
            name = unknown[0].split("=")[0]
            self.error(f"unknown argument {name!r}{hint(name, list(self._option_string_actions))}")
        return namespace, unknown

    def _refuse_foreign_options(self, words: Sequence[str]) -> None:
        """argparse would read BLAST's -outfmt as -o with a file named "utfmt"."""
        known = self._option_string_actions
        for word in takewhile(lambda word: word != "--", words):
            option = word.split("=")[0]
            if option in known or not option.startswith("-"):
                continue
            name = option.lstrip("-")
            if self.refuses_prefixes and re.fullmatch(r"[A-Za-z]\w*", option[1:]):
                self.error(f"glsw does not take {option}{hint(option, list(known), 0.85)}")
            ours = f"--{name.replace('_', '-')}"
            if advice := f"Use {ours}" if ours in known else self.foreign_options.get(name):
                self.error(f"there is no option {option}. {advice}")

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. See `{self.prog} --help`.")


def hint(word: str, known: Sequence[str], likeness: float = 0.6) -> str:
    nearest = difflib.get_close_matches(word, known, n=1, cutoff=likeness)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def add_device_options(parser: Parser, offers_all: bool = False) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("device")
    group.add_argument(
        "--device",
        type=parse_device,
        default="auto",
        metavar="|".join((*DEVICES, *[ALL_DEVICES] * offers_all, "N")),
        help="auto takes a GPU where one helps; gl is any OpenGL; N is from `glsw devices`"
        + "; all is every GPU" * offers_all,
    )
    group.add_argument(
        "--frame-budget",
        type=float,
        metavar="MS",
        help="longest single GPU submission (16 with a display, else 250; "
        f"at most {LONGEST_BUDGET_MS:.0f})",
    )
    return group


def add_threads(parser: Parser) -> None:
    """To each command under this parser."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                add_threads(command)
            return
    if "--threads" not in parser._option_string_actions:
        parser.add_argument("--threads", type=int, metavar="N", help="most CPU cores to use (all)")


def add_quiet(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="only warnings on stderr")
