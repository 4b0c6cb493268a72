"""`glsw compare`: search a database."""

import argparse
import json
import logging
from dataclasses import asdict
from functools import cache, partial
from typing import TYPE_CHECKING, TextIO

from glsw.cli.arguments import Commands, Parser, add_device_options, add_quiet
from glsw.errors import OptionError
from glsw.options import (
    COMPOSITIONS,
    DEFAULT_BATCH_SIZE,
    DEFAULT_POOL_WAIT,
    KERNELS,
    MASKS,
    ORDERS,
    SCANS,
    STRANDS,
    TRANSLATIONS,
    HitLimits,
)

if TYPE_CHECKING:
    from glsw.host.scoring import Scoring
    from glsw.host.sequences import SequenceSet

_log = logging.getLogger("glsw")

_BLAST_OPTIONS = {
    **dict.fromkeys(("query", "db", "subject"), "Name the files in order: glsw compare QUERY DB"),
    **dict.fromkeys(("max_target_seqs", "num_alignments", "num_descriptions"), "Use --top"),
    **dict.fromkeys(("seg", "dust"), "Use --mask low-complexity, or leave it out for no masking"),
    **dict.fromkeys(("word_size", "task"), "Leave it out, or use glsw blastp or glsw blastn"),
    **dict.fromkeys(("query_gencode", "db_gencode"), "Use --genetic-code"),
    "num_threads": "Use --threads",
    "comp_based_stats": "Use --composition",
    "perc_identity": "Use --min-identity",
    "qcov_hsp_perc": "Use --min-query-cover",
    "out": "Use -o",
    "gapopen": "Use --gap-open",
    "gapextend": "Use --gap-extend",
    "reward": "Use --match",
    "penalty": "Use --mismatch",
    "lcase_masking": "Use --mask lowercase",
}


def register(commands: Commands) -> None:
    summary = "find each query's optimal local alignments in a database"
    _add_options(commands.add_parser("compare", help=summary, description=summary))


def _add_options(parser: Parser) -> None:
    parser.set_defaults(run=run, render_to_texture=True, sides=None, is_doubled=False)
    parser.foreign_options = _BLAST_OPTIONS
    parser.add_argument("query", metavar="QUERY", help="a sequence file, or - for stdin")
    parser.add_argument(
        "databases",
        nargs="+",
        metavar="DB",
        help="a sequence file, a made database or a BLAST database",
    )

    add = add_scoring_options(parser, strand="both").add_argument
    add("--translate", choices=TRANSLATIONS, default="auto",
        help="the DNA to search in six frames; auto does if the other side is protein")  # fmt: skip
    add("--genetic-code", type=int, default=1, metavar="N", help="NCBI's table (1)")
    add("--composition", choices=COMPOSITIONS, default="none",
        help="adjust protein scores, so that biased sequences draw no false hits")  # fmt: skip
    add("--dbsize", type=int, metavar="N", help="the database's letters, for E-values")

    add = parser.add_argument_group("profiles").add_argument
    add("--profile", action="store_true", help="QUERY is a multiple alignment, or an ASCII PSSM")
    add(
        "--iterations",
        type=int,
        default=1,
        metavar="N",
        help="learn from the hits, and go again (1)",
    )
    add("--inclusion-evalue", type=float, default=0.002, metavar="X", help="of those hits (0.002)")
    add("--save-profile", metavar="FILE", help="the last round's, as an ASCII PSSM")

    add = parser.add_argument_group("hits").add_argument
    add("--top", type=int, default=25, metavar="N", help="subjects per query, 0 for all (25)")
    add("--ties", action="store_true", help="also keep those that tie with the last")
    add("--evalue", type=float, default=10.0, metavar="X", help="inf for no filter (10)")
    add("--min-score", type=int, default=1, metavar="S", help="lowest raw score (1)")
    add(
        "--max-hsps", type=int, default=1, metavar="N", help="alignments per subject, 0 for all (1)"
    )
    for name in "identity", "query-cover", "subject-cover":
        add(f"--min-{name}", type=float, default=0, metavar="P", help="of one alignment, in %% (0)")
    add("--order", choices=ORDERS, default="score", help="of a query's subjects (score)")

    add_running_options(parser, add_output_options(parser))


def add_scoring_options(parser: Parser, strand: str) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("scoring")
    add = group.add_argument
    add("--alphabet", type=str.lower, choices=("auto", "protein", "dna"), default="auto")
    add("--matrix", metavar="NAME|FILE", help="BLOSUM45/50/62/80/90, PAM30/70/250, Gonnet or "
        "identity (BLOSUM62)")  # fmt: skip
    add("--match", type=int, metavar="N", help="for DNA (2)")
    add("--mismatch", type=int, metavar="N", help="for DNA (-3)")
    add("--gap-open", type=int, metavar="N", help="a gap of k costs open + k x extend")
    add("--gap-extend", type=int, metavar="N", help="both default to BLAST's; 5 and 2 for DNA")
    add("--strand", choices=STRANDS, default=strand)
    add("--mask", choices=MASKS, default="none")
    return group


def add_output_options(parser: Parser) -> "argparse._ArgumentGroup":
    output = parser.add_argument_group("output")
    add = output.add_argument
    add("-o", "--output", metavar="FILE", help="instead of stdout")
    add("--outfmt", default="table", metavar="FORMAT",
        help='table, pairwise, json, sam, 0, 5, 6, 7, 10 or "6 qseqid score" (table)')  # fmt: skip
    return output


def add_running_options(parser: Parser, output: "argparse._ArgumentGroup") -> None:
    """Those that change no hit."""
    add = output.add_argument
    add("--plot", metavar="FILE", help="draw hits and scores to a PNG, SVG or PDF")
    add("--stats", metavar="FILE", help="write cells and timings as JSON")
    add_quiet(output)

    add = add_device_options(parser, offers_all=True).add_argument
    add("--kernel", choices=("auto", *KERNELS), default="auto", help="naming one means OpenGL")
    add("--scan", choices=SCANS, default="auto",
        help="score every cell, or bound most; the hits are the same (auto)")  # fmt: skip
    add("--gpu-memory", metavar="SIZE", help="most video memory to use, such as 512M or 2G")
    add("--batch-size", type=int, default=DEFAULT_BATCH_SIZE, metavar="N",
        help=f"subjects per texture, for diagonal and tiled ({DEFAULT_BATCH_SIZE})")  # fmt: skip

    add = parser.add_argument_group("pool").add_argument
    add("--pool", metavar="DIR", help="run on that pool; see `glsw pool --help`")
    add("--min-opengl", metavar="VERSION", help="only on workers with this OpenGL, such as 4.3")
    add("--min-video-memory", metavar="SIZE", help="only on workers with this much, such as 2G")
    add("--pool-wait", type=float, default=DEFAULT_POOL_WAIT, metavar="S",
        help="the wait for a suitable worker, or a lost scheduler (%(default)g)")  # fmt: skip


def run_with(**given: object) -> None:
    """For the other spellings of this command."""
    _add_options(parser := Parser())
    run(argparse.Namespace(**vars(parser.parse_args(["", ""])) | given))


def run(arguments: argparse.Namespace) -> None:
    from glsw.api import Deferred, Searcher, keywords_for
    from glsw.host.alphabets import certain_alphabet, side_to_translate
    from glsw.host.io.families import read_families
    from glsw.host.io.limits import QUERY_SPILL_BYTES
    from glsw.host.io.output import check_outputs, write_each, write_text
    from glsw.host.io.reading import read_joined, read_sequences
    from glsw.reports import parse_format, plot

    given = vars(arguments) | {"progress": not arguments.quiet}
    # Before a large file is read.
    HitLimits(**keywords_for(HitLimits, given))
    parse_format(arguments.outfmt)
    if arguments.plot:
        plot.check_plot(arguments.plot)
    if [arguments.query, *arguments.databases].count("-") > 1:
        raise OptionError("only one of QUERY and DB can be -. Save the other in a file.")
    check_outputs(
        (arguments.query, *arguments.databases, arguments.matrix),
        (
            "-" if arguments.output is None else arguments.output,
            arguments.stats or None,
            arguments.plot or None,
            arguments.save_profile,
        ),
    )

    read_queries = (
        read_families if arguments.profile else partial(read_sequences, spill=QUERY_SPILL_BYTES)
    )
    queries = cache(lambda: read_queries(arguments.query))

    def read() -> tuple["SequenceSet", "Scoring", str]:
        both, translate = (queries(), read_joined(arguments.databases)), arguments.translate
        for sequences, wanted in zip(both, arguments.sides or (), strict=False):
            if (kind := certain_alphabet(sequences)) and kind.label != wanted:
                _log.warning(
                    "%s looks like %s, but is read as %s", sequences.source, kind.label, wanted
                )
        if translate == "auto":
            translate = (arguments.alphabet == "auto" and side_to_translate(*both)) or "none"
        alphabet = arguments.alphabet if translate == "none" else "protein"
        return both[1], scoring_of(arguments, alphabet, *both), translate

    def write_stats(stream: TextIO) -> None:
        print(json.dumps(asdict(searcher.stats)), file=stream)

    with Searcher(Deferred(read), **keywords_for(Searcher, given)) as searcher:
        write_each(
            lambda: searcher.write(queries(), **keywords_for(searcher.write, given)),
            partial(write_text, arguments.stats, write_stats) if arguments.stats else None,
        )
    _log.info("%s", searcher.stats.stages())
    _log.info("%s", searcher.stats.rates())


def scoring_of(
    arguments: argparse.Namespace, asked: str, queries: "SequenceSet", database: "SequenceSet"
) -> "Scoring":
    from glsw.host.alphabets import DNA, choose_alphabet
    from glsw.host.scoring import DoubledScoring, Scoring

    alphabet = choose_alphabet(asked, queries, database)
    gaps = {"gap_open": arguments.gap_open, "gap_extend": arguments.gap_extend}
    given = {"match": arguments.match, "mismatch": arguments.mismatch}
    rewards = {name: value for name, value in given.items() if value is not None}
    if rewards and arguments.matrix:
        raise OptionError("--matrix cannot go with --match or --mismatch. Drop one or the other.")
    if arguments.is_doubled:
        scoring: Scoring = DoubledScoring.dna(**rewards, **gaps)
    elif arguments.matrix:
        scoring = Scoring(arguments.matrix, **gaps)
    else:
        scoring = Scoring.dna(**rewards, **gaps) if rewards or alphabet == DNA else Scoring(**gaps)
    if scoring.alphabet != alphabet:
        option = "--matrix" if arguments.matrix else "--match or --mismatch"
        raise OptionError(
            f"this {option} is for {scoring.alphabet.label}, but {queries.source} and "
            f"{database.source} are read as {alphabet.label}. "
            f"Drop it, or give --alphabet {scoring.alphabet.name}."
        )
    return scoring
