"""The `glsw` command: picks a subcommand, and turns errors into one line and an exit code."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from glsw.cli import align, blast, compare, devices, makedb, map_reads, phylo, pool, test, thesis
from glsw.cli.arguments import Parser, add_threads
from glsw.cli.console import discard, reporting, say
from glsw.errors import GlswError, OptionError, is_closed_pipe, plain_interrupts
from glsw.options import checked_threads
from glsw.threads import THREADS_VARIABLE, allowance_of, keeping_to
from glsw.version import __version__

FAILURE, USAGE, SIGNALLED = 1, 2, 128

_COMMANDS = (compare, blast, align, makedb, map_reads, phylo, test, devices, pool)
# The device's thread needs the GIL for a moment between submissions; Python's 5 ms is too long.
_SWITCH_SECONDS = 0.0005
_THREAD_VARIABLES = "LP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", THREADS_VARIABLE
_CURES: dict[int | None, str] = {
    errno.ENOSPC: " Free some space, or write elsewhere.",
    errno.ENOENT: " Check the name, or create its folder first.",
    errno.EACCES: " Check its permissions, close it in other programs, or write elsewhere.",
    errno.EROFS: " Write elsewhere.",
}


def main(argv: Sequence[str] | None = None) -> int:
    sys.setswitchinterval(_SWITCH_SECONDS)
    _open_closed_streams()
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as request:  # --help and --version
        return int(request.code or 0)
    except KeyboardInterrupt as interrupt:
        say("interrupted")
        return SIGNALLED + (interrupt.number if isinstance(interrupt, _Told) else signal.SIGINT)
    except GlswError as error:
        say(str(error))
        return USAGE if isinstance(error, OptionError) else FAILURE
    except MemoryError:
        say("out of memory. Close other programs, or split the input.")
        return FAILURE
    except OSError as error:
        _discard_stdout()
        if is_closed_pipe(error):
            return 0
        cure = _CURES.get(error.errno, "")
        say(f"{error.filename or 'standard output'}: {error.strerror or error}.{cure}")
        return FAILURE


def _run(argv: list[str]) -> int:
    parser = Parser(
        prog="glsw",
        description="Exact Smith-Waterman search on any GPU with OpenGL 3.3 or later.",
        epilog=thesis.EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"glsw {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    add_threads(parser)
    if not argv:
        parser.print_help(sys.stderr)
        return USAGE
    arguments = thesis.parse(parser, commands, argv)
    quiet, threads = getattr(arguments, "quiet", False), checked_threads(arguments.threads)
    with _signals_interrupting(), plain_interrupts(), reporting(quiet=quiet), _on_cores(threads):
        arguments.run(arguments)
    sys.stdout.flush()
    return 0


class _Told(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _signals_interrupting() -> Iterator[None]:
    """A cluster's scheduler, a shutdown or a closed terminal gets what Ctrl-C gets."""

    def interrupt(number: int, _frame: object) -> None:
        raise _Told(number)

    with ExitStack() as stack:
        for name in "SIGTERM", "SIGHUP", "SIGBREAK":
            number = getattr(signal, name, None)
            is_free = number and signal.getsignal(number) == signal.SIG_DFL  # not under nohup
            if number and is_free and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


@contextmanager
def _on_cores(threads: int | None) -> Iterator[None]:
    """Software OpenGL, NumPy's matrix products and glsw's own children learn it from these."""
    before = dict(os.environ)
    if threads:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    try:
        with keeping_to(allowance_of(threads)):
            yield
    finally:
        for name in _THREAD_VARIABLES if threads else ():
            del os.environ[name]
            os.environ.update({name: before[name]} if name in before else {})


def _open_closed_streams() -> None:
    """A service, or pythonw, may start glsw with no stdout or stderr."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115


def _discard_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
