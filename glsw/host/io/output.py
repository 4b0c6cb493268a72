"""Files that appear whole or not at all."""

import io
import logging
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from glsw.errors import OptionError, plain_interrupts

_log = logging.getLogger("glsw")

_BINARY_SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst", ".bam", ".cram")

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
    if not name:
        raise OptionError("an output file's name is empty. Give a name, or drop the option.")
    if os.path.isdir(name) or not os.path.basename(name):
        raise OptionError(f"{name}: is a folder. Give a file's name.")
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device, say
        with _open(name, "wb", name) as stream:
            yield stream
        return
    target = Path(os.path.realpath(name))
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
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


def _open(path: str | Path, mode: str, shown_as: str) -> BinaryIO:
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


def refuse_overwriting(
    inputs: Iterable[FileName | None], outputs: Iterable[FileName | None]
) -> None:
    taken = {os.path.realpath(name) for name in inputs if name and os.path.isfile(name)}
    for name in outputs:
        if not name or name == "-" or (os.path.exists(name) and not os.path.isfile(name)):
            continue
        if os.path.realpath(name) in taken:
            raise OptionError(f"{name} would be overwritten while it is in use. Pick another name.")
        taken.add(os.path.realpath(name))
