"""`glsw makedb`: a database that opens at once."""

import argparse
import logging
import os

from glsw.cli.arguments import Commands, add_quiet
from glsw.errors import OptionError


def register(commands: Commands) -> None:
    summary = "save sequences as a database that opens at once (optional)"
    parser = commands.add_parser("makedb", help=summary, description=summary)
    parser.add_argument("input", metavar="IN", help="a sequence file, or - for standard input")
    parser.add_argument("output", metavar="OUT", help="the file to write, such as db.glsw")
    add_quiet(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from glsw.host.io.made_database import write_database
    from glsw.host.io.output import check_outputs
    from glsw.host.io.reading import read_chunks

    check_outputs([arguments.input], [arguments.output])
    _refuse_replacing_sequences(arguments.output)
    made = write_database(read_chunks(arguments.input), arguments.output)
    logging.getLogger("glsw").info(
        "%s",
        f"{arguments.output}: {made.records:,} sequence{'' if made.records == 1 else 's'}, "
        f"{made.residues:,} residues, {made.file_bytes:,} bytes",
    )


def _refuse_replacing_sequences(name: str) -> None:
    """`glsw makedb *.fa`, or IN and OUT swapped, would otherwise destroy a sequence file."""
    from glsw.host.io.made_database import SIGNATURE

    if os.path.isfile(name):
        with open(name, "rb") as file:
            if not SIGNATURE.startswith(file.read(len(SIGNATURE))):
                raise OptionError(
                    f"{name}: exists, and is not a made database. Pick another name, or delete it."
                )
