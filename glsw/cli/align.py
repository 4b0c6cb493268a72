"""`glsw align`: align lists of pairs."""

import argparse

from glsw.cli import compare
from glsw.cli.arguments import Commands, add_device_options, add_quiet
from glsw.errors import OptionError
from glsw.options import KERNELS, MODES, DeviceOptions, QueryOptions, bytes_of


def register(commands: Commands) -> None:
    summary = "align record i of A with record i of B, or a lone record with each of the others"
    parser = commands.add_parser("align", help=summary, description=summary)
    parser.set_defaults(run=run, is_doubled=False)
    parser.add_argument("first", metavar="A", help="a sequence file, or - for stdin")
    parser.add_argument("second", metavar="B", help="likewise")
    parser.add_argument("--mode", choices=MODES, default="local",
        help="in semiglobal, gaps at the ends are free (local)")  # fmt: skip
    compare.add_scoring_options(parser, strand="plus")
    add_quiet(compare.add_output_options(parser))
    add = add_device_options(parser).add_argument
    add("--kernel", choices=("auto", *KERNELS), default="auto", help="only wavefront aligns")
    add("--gpu-memory", metavar="SIZE", help="most video memory to use, such as 512M or 2G")


def run(given: argparse.Namespace) -> None:
    from glsw.align_api import pairs_search, write_pairs
    from glsw.host.io.output import check_outputs
    from glsw.host.io.reading import read_sequences
    from glsw.reports import parse_format

    hardware = DeviceOptions(
        given.device, given.kernel, given.frame_budget, bytes_of(given.gpu_memory)
    )
    parse_format(given.outfmt)
    if given.first == given.second == "-":
        raise OptionError("only one of A and B can be -. Save the other in a file.")
    output = "-" if given.output is None else given.output
    check_outputs((given.first, given.second, given.matrix), [output])
    first, second = (read_sequences(name, keep_empty=True) for name in (given.first, given.second))
    sides = first, second
    scoring = compare.scoring_of(given, given.alphabet, *sides)
    search = pairs_search(*sides, scoring, given.mode, QueryOptions(given.strand, given.mask))
    write_pairs(search, given.mode, hardware, output, given.outfmt, not given.quiet)
