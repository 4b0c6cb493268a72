"""The thesis's spellings of the commands: `-t ...`, and `-c f1=... f2=...`."""

import argparse
import os
from collections.abc import Sequence

from glsw.benchmark.settings import Argument, described, kernel_or_shader, read_arguments
from glsw.cli.arguments import Commands, Parser
from glsw.errors import OptionError
from glsw.options import KERNELS

EPILOG = "The thesis's spellings work too: glsw -t ref=255 comp=255, glsw -c f1=QUERY f2=DB."

_QUERY, _DATABASE = "testRefSeq.txt", "testCompSeq.txt"
_COMPARE_ARGUMENTS = (
    Argument(("f1", "file1"), "FILE", f"the queries ({_QUERY})"),
    Argument(("f2", "file2"), "FILE", f"the database ({_DATABASE})"),
    Argument(("fp",), "NAME|FILE", f"{', '.join(KERNELS)}, cpu, or a shader file"),
    Argument(("blosum",), "NAME|FILE", "substitution matrix (BLOSUM62)"),
    Argument(("rtt",), "", "render straight to a texture (the default)"),
    Argument(("nortt",), "", "render to one framebuffer, and copy each pass"),
    Argument(("defaults",), "", "changes nothing: defaults always apply"),
)


def parse(parser: Parser, commands: Commands, argv: Sequence[str]) -> argparse.Namespace:
    """Any command line, in either spelling."""
    mode, *rest = argv
    if mode in ("-t", "--test", "test"):
        words, options = _split(commands.choices["test"], rest)
        return parser.parse_args(["test", *options, *words])
    if mode in ("-c", "--compare"):
        return _parse_compare(parser, *_split(commands.choices["compare"], rest))
    return parser.parse_args(argv)


def _split(parser: Parser, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Thesis words, and dashed options with their values. argparse cannot take the two mixed."""
    words: list[str] = []
    options: list[str] = []
    is_value = False
    for text in argv:
        (options if is_value or text.startswith("-") else words).append(text)
        action = parser._option_string_actions.get(text)
        is_value = text.startswith("-") and "=" not in text and not (action and action.nargs == 0)
    return words, options


def _parse_compare(parser: Parser, words: list[str], options: list[str]) -> argparse.Namespace:
    if {"-h", "--help"} & set(options):
        print(f"usage: glsw -c [ARGUMENT ...]\n\n{described(_COMPARE_ARGUMENTS)}\n")
        print("The options of `glsw compare --help` can be added.")
        parser.exit()
    given = read_arguments(words, _COMPARE_ARGUMENTS, "glsw -c")
    for name, default in (("f1", _QUERY), ("f2", _DATABASE)):
        if name not in given and not os.path.exists(default):
            raise OptionError(f"{name} is not given, and there is no {default}. Add {name}=FILE.")
    if "blosum" in given:
        options = [f"--matrix={given['blosum']}", *options]
    files = given.get("f1", _QUERY), given.get("f2", _DATABASE)
    arguments = parser.parse_args(["compare", *options, "--", *files])
    if "fp" in given:
        kernel = kernel_or_shader(given["fp"], ("auto", *KERNELS, "cpu"))
        setattr(arguments, "device" if kernel == "cpu" else "kernel", kernel)
    if "nortt" in given:
        if arguments.kernel == "wavefront" or arguments.device == "cpu":
            raise OptionError("nortt needs a kernel that draws. Give fp=diagonal or fp=tiled.")
        arguments.kernel = "tiled" if arguments.kernel == "auto" else arguments.kernel
        arguments.render_to_texture = False
    return arguments
