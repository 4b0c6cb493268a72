"""`glsw blastp`, `blastn`, `blastx` and `tblastn`: BLAST+'s options, turned into `compare`'s."""

import argparse
import logging
import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from typing import Any

from glsw.cli import compare
from glsw.cli.arguments import Commands, Parser
from glsw.errors import InputError, OptionError
from glsw.version import __version__

_log = logging.getLogger("glsw")

# What each searches with, and in.
PROGRAMS = {
    "blastp": ("protein", "protein"),
    "blastn": ("DNA", "DNA"),
    "blastx": ("DNA", "protein"),
    "tblastn": ("protein", "DNA"),
}
_BLASTN = {"reward": 2, "penalty": -3, "gapopen": 5, "gapextend": 2}
# The defaults that each task changes. A program's first is its own default.
_TASKS: dict[str, dict[str, dict[str, Any]]] = {
    "blastp": {
        "blastp": {},
        "blastp-fast": {},
        "blastp-short": {"matrix": "PAM30"},
    },
    "blastn": {
        "megablast": {"reward": 1, "penalty": -2, "gapopen": 0, "gapextend": 0},
        "dc-megablast": _BLASTN,
        "blastn": _BLASTN,
        "blastn-short": {**_BLASTN, "reward": 1},
    },
    "blastx": {"blastx": {}, "blastx-fast": {}},
    "tblastn": {"tblastn": {}, "tblastn-fast": {}},
}
_HEURISTICS = (
    *("word_size", "threshold", "window_size", "xdrop_ungap", "xdrop_gap", "xdrop_gap_final"),
    *("min_raw_gapped_score", "off_diagonal_range", "template_type", "template_length"),
    *("use_index", "index_name", "mt_mode"),
)
_SWITCHES = "no_greedy", "use_sw_tback"
_ADVICE = {
    "--top 0": "-max_target_seqs 0",
    "--matrix PAM30 --evalue": "-matrix PAM30 -evalue",
    "--mask low-complexity or --composition adjust": "-seg yes or -comp_based_stats 2",
    "--mask low-complexity": "-dust yes",
}
_USUAL_MASKING = {"seg": "12 2.2 2.5", "dust": "20 64 1"}
_DATABASE_NAME = re.compile(r'"([^"]+)"|(\S+)')


def register(commands: Commands) -> None:
    for program, (query, subject) in PROGRAMS.items():
        summary = f"search {subject} with {query}, by {program}'s own options"
        parser = commands.add_parser(program, help=summary, description=summary, add_help=False)
        parser.add_argument("-h", "-help", "--help", action="help", help="show this help")
        parser.add_argument("-version", action="version", version=f"{program}: glsw {__version__}")
        parser.refuses_prefixes = True
        _add_blast_options(parser, program)
        compare.add_running_options(parser, parser.add_argument_group("reporting"))
        parser.set_defaults(run=partial(_run, program))


def _add_blast_options(parser: Parser, program: str) -> None:
    add, is_blastn = parser.add_argument, program == "blastn"
    add("-query", default="-", metavar="FILE", help="(stdin)")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("-db", metavar="NAMES", help="BLAST databases, made databases or sequence files")
    source("-subject", metavar="FILE")
    add("-out", dest="output", metavar="FILE", help="(stdout)")
    add("-outfmt", default="0", metavar="FORMAT", help="0, 5, 6, 7 or 10, with any columns (0)")
    add("-evalue", type=float, default=10.0, metavar="X", help="(10)")
    add("-max_target_seqs", dest="top", type=int, default=500, metavar="N", help="(500)")
    add("-max_hsps", type=int, default=0, metavar="N", help="(all)")
    add("-qcov_hsp_perc", dest="min_query_cover", type=float, default=0, metavar="P")
    add("-perc_identity", dest="min_identity", type=float, default=0, metavar="P")
    add("-dbsize", type=int, metavar="N")
    add("-num_threads", "--threads", dest="threads", type=int, metavar="N", help="(every core)")
    add("-task", choices=_TASKS[program], default=next(iter(_TASKS[program])))
    for name in "gapopen", "gapextend", *(("reward", "penalty") if is_blastn else ()):
        add(f"-{name}", type=int, metavar="N")
    masking, usual = "dust" if is_blastn else "seg", "no" if program == "blastp" else "yes"
    add(f"-{masking}", dest="masking", default=usual, metavar="yes|no", help=f"({usual})")
    add("-lcase_masking", action="store_true")
    if not is_blastn:
        add("-matrix", metavar="NAME", help="(BLOSUM62)")
        add("-comp_based_stats", type=str.upper, choices=tuple("0F123DT"), default="2")
    if PROGRAMS[program][0] == "DNA":
        add("-strand", choices=("both", "plus", "minus"), default="both")
    if code := {"blastx": "-query_gencode", "tblastn": "-db_gencode"}.get(program):
        add(code, dest="genetic_code", type=int, default=1, metavar="N", help="(1)")
    for name in (*_HEURISTICS, *_SWITCHES):
        add(
            f"-{name}",
            action="store_true" if name in _SWITCHES else "store",
            help=argparse.SUPPRESS,
        )


def _run(program: str, given: argparse.Namespace) -> None:
    if idle := [f"-{name}" for name in (*_HEURISTICS, *_SWITCHES) if getattr(given, name)]:
        _log.info("ignoring %s: an exact search has no heuristic to steer", ", ".join(idle))
    values = {name: value for name, value in vars(given).items() if value is not None}
    values = _TASKS[program][given.task] | values
    is_dusted = _is_masked("dust" if program == "blastn" else "seg", given.masking)
    masks = ("none", "soft" if program == "blastn" else "low-complexity"), ("lowercase", "both")
    search = partial(
        compare.run_with,
        **values | _scoring(values) | {"dbsize": given.dbsize or None},
        databases=list(_databases(given.db, PROGRAMS[program][1])) if given.db else [given.subject],
        alphabet="dna" if program == "blastn" else "protein",
        translate={"blastx": "query", "tblastn": "database"}.get(program, "none"),
        mask=masks[given.lcase_masking][is_dusted],
        composition="none" if values.get("comp_based_stats", "0") in "0F" else "adjust",
        order="evalue",
        sides=PROGRAMS[program],
    )
    _log.addFilter(_in_blasts_words)
    try:
        search()
    finally:
        _log.removeFilter(_in_blasts_words)


def _in_blasts_words(record: logging.LogRecord) -> bool:
    record.msg, record.args = record.getMessage(), ()
    for ours, theirs in _ADVICE.items():
        record.msg = record.msg.replace(ours, theirs)
    return True


def _scoring(values: dict[str, Any]) -> dict[str, Any]:
    match, mismatch, gap_open, gap_extend = map(
        values.get, ("reward", "penalty", "gapopen", "gapextend")
    )
    scale = 1
    if match is not None and mismatch is not None and gap_open == gap_extend == 0:
        # To megablast, that is match / 2 - mismatch for each letter. Scores are whole numbers.
        scale = 1 + match % 2
        match, mismatch = match * scale, mismatch * scale
        gap_extend = match // 2 - mismatch
    elif gap_extend == 0:
        raise OptionError("-gapextend is 0, so gaps of any length would cost alike. Give it too.")
    output = None if values.get("output") == "-" else values.get("output")
    scores = {"match": match, "mismatch": mismatch, "gap_open": gap_open, "gap_extend": gap_extend}
    return {**scores, "output": output, "is_doubled": scale == 2}


def _is_masked(option: str, value: str) -> bool:
    usual = _USUAL_MASKING[option]
    if (value := " ".join(value.lower().split())) not in ("yes", "no", usual):
        raise OptionError(f"-{option} is {value!r}. Give no, or yes, which is '{usual}'.")
    return value != "no"


def _databases(names: str, kind: str) -> Iterator[str]:
    """BLAST parts names by spaces, and also looks in the folders of BLASTDB."""
    from glsw.host.io.blast_databases import index_file

    folders = ["", *filter(None, os.environ.get("BLASTDB", "").split(os.pathsep))]
    letter = "n" if kind == "DNA" else "p"
    is_one = os.path.isfile(names) or index_file(names)
    for name in [names] if is_one else map("".join, _DATABASE_NAME.findall(names)):
        paths = [os.path.join(folder, name) for folder in folders]
        made = next(filter(None, (index_file(path, letter) for path in paths)), None)
        plain = next(filter(os.path.isfile, paths), None)
        if not (made or plain) and any(map(index_file, paths)):
            raise InputError(f"{name}: is not a {kind} database. Is this the right program?")
        if not made or (plain and not shutil.which("blastdbcmd")):
            yield plain or name
        else:  # the bare name, unless it could mean another database or a FASTA file
            stem = os.path.splitext(made)[0]
            yield made if plain or index_file(stem) != made else stem
