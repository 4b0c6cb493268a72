"""`glsw map`: place short reads on a genome."""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from glsw.cli.arguments import Commands, add_device_options, add_quiet
from glsw.errors import OptionError
from glsw.host.io.progress import Progress
from glsw.mapping.options import MOST_MISMATCHES, MapOptions
from glsw.options import DeviceOptions

if TYPE_CHECKING:
    from glsw.host.sequences import Bytes

_log = logging.getLogger("glsw")

_PROGRESS_STEPS = 10_000
_MALLOC_OPTIONS = {-1: 1 << 28, -2: 1 << 26, -3: 1 << 25}  # trim threshold, top pad, mmap threshold


def register(commands: Commands) -> None:
    summary = "find every place where short reads fit a genome, with mismatches but no gaps"
    parser = commands.add_parser("map", help=summary, description=summary)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("genome", metavar="GENOME", help="a sequence file, or a made database")
    add("reads", metavar="READS", help="FASTQ or FASTA, or - for stdin")
    add("--mismatches", type=int, default=2, metavar="K", help=f"0 to {MOST_MISMATCHES} (2)")
    add("--all", action="store_true", help="report every hit, not only the best")
    add("--max-hits", type=int, metavar="N", help="with --all, only each read's N best")
    add("--outfmt", type=str.lower, choices=("sam", "bed"), help="(sam; bed for -o FILE.bed)")
    add("-o", "--output", metavar="FILE", help="instead of stdout")
    add_quiet(parser)
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    from glsw.devices import DeviceThread
    from glsw.host.io.output import refuse_overwriting, text_output
    from glsw.host.io.reading import read_sequences
    from glsw.mapping.mapper import Mapper
    from glsw.mapping.selection import AMBIGUOUS, UNIQUE, UNMAPPED
    from glsw.mapping.writers import Lines, Writer
    from glsw.threads import ahead

    _keep_freed_memory()
    started = time.perf_counter()
    options = MapOptions(arguments.mismatches, arguments.all, arguments.max_hits)
    device_options = DeviceOptions(arguments.device, frame_budget=arguments.frame_budget)
    if arguments.genome == arguments.reads == "-":
        raise OptionError("only one of GENOME and READS can be -. Save the other in a file.")
    refuse_overwriting((arguments.genome, arguments.reads), (arguments.output,))
    suffix = (arguments.output or "").lower().rpartition(".")[2]
    is_bed = (arguments.outfmt or suffix) == "bed"
    tally = np.zeros(3, np.int64)

    with ExitStack() as stack:
        thread = stack.enter_context(closing(DeviceThread(device_options.device)))
        stream = stack.enter_context(text_output(arguments.output, keep_partial=True)).buffer
        genome = read_sequences(arguments.genome)
        mapper = stack.enter_context(closing(Mapper(thread, genome, options, device_options)))
        writer = Writer(genome)
        progress = stack.enter_context(Progress(_PROGRESS_STEPS))

        def lines() -> Iterator[Lines]:
            show = lambda share: progress.show(int(share * _PROGRESS_STEPS))  # noqa: E731
            for reads, placements in mapper.results(arguments.reads, show):
                tally[:] += np.bincount(placements.statuses, minlength=len(tally))
                yield from Lines.of(reads, placements)

        unwritten = [] if is_bed else [writer.sam_header()]  # until the reads prove readable

        def write(text: "Bytes") -> None:
            with progress.hidden():
                stream.writelines([*unwritten, text.data])
                stream.flush()
            unwritten.clear()

        format_lines = writer.bed if is_bed else writer.sam
        texts = ahead(mapper.threads.submit, format_lines, lines(), 2 * mapper.thread_count)
        writing = stack.enter_context(ThreadPoolExecutor(1, "glsw-write"))
        for _ in ahead(writing.submit, write, texts, depth=mapper.thread_count):
            pass

    counts = {"unique": UNIQUE, "ambiguous": AMBIGUOUS, "unmapped": UNMAPPED}
    shares = (f"{tally[s]:,} {name} ({tally[s] / tally.sum():.1%})" for name, s in counts.items())
    seconds = time.perf_counter() - started
    _log.info("%s", f"{tally.sum():,} reads: {', '.join(shares)}")
    _log.info(
        "%s", f"{mapper.engine.name}: {seconds:.2f} s, {tally.sum() / seconds:,.0f} reads a second"
    )


def _keep_freed_memory() -> None:
    """glibc gives each batch's arrays back to the system, and paging them in again is slow."""
    import ctypes

    with suppress(OSError, AttributeError, TypeError):  # another C library
        set_option = ctypes.CDLL(None).mallopt
        for option, value in _MALLOC_OPTIONS.items():
            set_option(option, value)
