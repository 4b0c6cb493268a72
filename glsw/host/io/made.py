"""Open a made database: in place from a file, or through a copy from a pipe or an archive."""

import io
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from glsw.host.io.made_database import SIGNATURE, MadeDatabase, Preamble
from glsw.host.io.spool import Spool


def mapped_database(file: io.BufferedReader, source: str) -> MadeDatabase | None:
    """None if the file is something else or cannot be mapped. It can then still be read."""
    try:
        is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        if not is_regular or not file.peek(len(SIGNATURE)).startswith(SIGNATURE):
            return None
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    return MadeDatabase(np.frombuffer(content, np.uint8), source)


def copied_database(head: bytes, pieces: Iterator[bytes], source: str) -> MadeDatabase:
    """`head` repeats the start of `pieces`."""
    expected = Preamble.read(head, source).file_bytes
    with closing(Spool(source)) as copy:
        for piece in pieces:
            copy.append(np.frombuffer(piece, np.uint8))
            if copy.size > expected:
                break
        return MadeDatabase(copy.take(), source)
