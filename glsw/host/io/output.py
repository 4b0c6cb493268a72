"""The guard on every output: it spares the inputs, and a file appears whole or not at all."""

import io
import logging
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from glsw.errors import OptionError, is_closed_pipe, plain_interrupts
from glsw.host.io.blast_databases import database_files

_log = logging.getLogger("glsw")

_BINARY_SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst", ".bam", ".cram")

_MOST_LINKS = 40

FileName = str | os.PathLike[str]


@contextmanager
def _named(name: str) -> Iterator[None]:
    """A failure names the temporary file, or none; the user knows it by `name`."""
    try:
        yield
    except OSError as error:
        error.filename = name
        raise


class _NamedWriter(io.FileIO):
    shown_as = ""

    def write(self, data: object, /) -> int:
        with _named(self.shown_as):
            return super().write(data)  # type: ignore[arg-type]


@contextmanager
def replacing(path: str | os.PathLike[str], keep_partial: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, and move into place only on success.

    With `keep_partial`, what was written before Ctrl-C is saved as `path`.partial.
    """
    name = os.fspath(path)
    if _is_stream(name):
        number = _descriptor(name)
        with _named(name):  # opening it by name would empty the file behind it
            opening = name if number is None else os.dup(number)
        with _open(opening, "wb", name) as stream:
            yield stream
        return
    target, temporary = _places(name)
    try:
        with plain_interrupts(), _open(temporary, "xb", name) as stream:
            with suppress(OSError):  # a new file, or a file system without modes
                shutil.copymode(target, temporary)
            yield stream
        with _named(name):  # Windows refuses while another program has the old file open
            temporary.replace(target)
    except KeyboardInterrupt:
        if keep_partial and temporary.exists() and temporary.stat().st_size:
            temporary.replace(f"{target}.partial")
            _log.warning("the results so far are in %s.partial", name)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _places(name: str) -> tuple[Path, Path]:
    """The file that a name leads to, and a temporary one beside it."""
    if not name:
        raise OptionError("an output file's name is empty. Give a name, or drop the option.")
    if os.path.isdir(name) or not os.path.basename(name):
        raise OptionError(f"{name}: is a folder. Give a file's name.")
    target = Path(os.path.realpath(name))
    return target, target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


def _is_stream(name: str) -> bool:
    """A pipe, a device or an open descriptor, which is written to and never replaced."""
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    return is_special or _descriptor(name) is not None


def _descriptor(name: str) -> int | None:
    """Its number, for a name such as /dev/stderr or /dev/fd/3, or a link to one."""
    for _ in range(_MOST_LINKS):
        folder, base = os.path.split(os.path.abspath(name))
        if base.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(base)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


def _open(path: str | Path | int, mode: str, shown_as: str) -> BinaryIO:
    with _named(shown_as):
        raw = _NamedWriter(path, mode)
    raw.shown_as = shown_as
    return io.BufferedWriter(raw)


@contextmanager
def text_output(path: str | None, keep_partial: bool = False) -> Iterator[TextIO]:
    """UTF-8 with plain newlines on every system. None and "-" mean stdout."""
    if path in (None, "-", "/dev/stdout"):
        with _standard_output() as stdout:
            yield stdout
        return
    assert path is not None
    if (suffix := Path(path).suffix).lower() in _BINARY_SUFFIXES:
        _log.warning("%s will be plain text. To make a %s file, use a pipe.", path, suffix)
    with (
        replacing(path, keep_partial) as binary,
        io.TextIOWrapper(binary, "utf-8", "replace", "\n") as stream,
    ):
        yield stream


@contextmanager
def _standard_output() -> Iterator[TextIO]:
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        encoding = stdout.encoding if stdout.isatty() else "utf-8"
        stdout.reconfigure(encoding=encoding, errors="replace", newline="\n")
        # With PYTHONUNBUFFERED, the rest of a short write would be dropped without an error.
        if isinstance(stdout.buffer, io.FileIO):
            with open(stdout.fileno(), "w", -1, encoding, "replace", "\n", closefd=False) as stream:
                yield stream
            return
    yield stdout
    stdout.flush()


def check_outputs(inputs: Iterable[FileName | None], outputs: Iterable[FileName | None]) -> None:
    """Before any work: refuse an output that cannot be written, or would destroy another file.

    "-" is standard input or output, whose file counts like any other.
    """
    names = [os.fspath(name) for name in inputs if name]
    parts = (part for name in names for part in database_files(name))
    taken = {_identity(name, 0) for name in (*names, *parts) if name == "-" or os.path.isfile(name)}
    written = [os.fspath(name) for name in outputs if name is not None]
    streams = [name for name in written if name == "-" or _is_stream(name)]
    for group in streams, *([name] for name in written if name not in streams):
        # Streams may share a file with one another.
        identities = {_identity(name, 1): name for name in group}
        for identity in identities.keys() & taken - {None}:
            name = "standard output's file" if identities[identity] == "-" else identities[identity]
            raise OptionError(f"{name} would be overwritten while it is in use. Pick another name.")
        taken.update(identities)
        if group is not streams:
            _, trial = _places(group[0])
            _open(trial, "xb", group[0]).close()
            trial.unlink()


def _identity(name: str, standard: int) -> object:
    """Equal for two names of one file, made yet or not. None for a pipe or a terminal."""
    try:
        status = os.stat(standard if name == "-" else name)
    except (OSError, ValueError):
        return None if name == "-" else os.path.normcase(os.path.realpath(name))
    if not stat.S_ISREG(status.st_mode):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(name)


def write_each(*steps: Callable[[], object] | None) -> None:
    """One output's failure costs no other. It is raised at the end; a closed pipe's, last."""
    failures = []
    for step in filter(None, steps):
        try:
            step()
        except OSError as error:
            failures.append(error)
    if failures:
        raise min(failures, key=is_closed_pipe)


def write_text(path: str | None, write: Callable[[TextIO], object]) -> None:
    with text_output(path) as stream:
        write(stream)
