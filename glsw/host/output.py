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

from glsw.errors import OptionError

_log = logging.getLogger("glsw")


class _NamedWriter(io.FileIO):
    """A failed write says nothing of the file, so the user's name for it is added here."""

    shown_as = ""

    def write(self, data: object, /) -> int:
        try:
            return super().write(data)  # type: ignore[arg-type]
        except OSError as error:
            error.filename = self.shown_as
            raise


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
        with _open(temporary, "xb", name) as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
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
    try:
        raw = _NamedWriter(path, mode)
    except OSError as error:
        error.filename = shown_as
        raise
    raw.shown_as = shown_as
    return io.BufferedWriter(raw)


@contextmanager
def text_output(path: str | None, keep_partial: bool = False) -> Iterator[TextIO]:
    """UTF-8 with plain newlines on every system. None and "-" mean stdout."""
    if path in (None, "-", "/dev/stdout"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="replace", newline="\n")
        yield sys.stdout
        return
    assert path is not None
    with (
        replacing(path, keep_partial) as binary,
        io.TextIOWrapper(binary, "utf-8", "replace", "\n") as stream,
    ):
        yield stream


def refuse_overwriting(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    taken = {os.path.realpath(name) for name in inputs if name and os.path.isfile(name)}
    for name in outputs:
        if not name or name == "-" or (os.path.exists(name) and not os.path.isfile(name)):
            continue
        if os.path.realpath(name) in taken:
            raise OptionError(f"{name} would be overwritten while it is in use. Pick another name.")
        taken.add(os.path.realpath(name))
