"""Arrays that grow in memory, and move to a temporary file when they get large."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, islice
from typing import IO

import numpy as np

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.sequences import Bytes, Indices, SequenceSet


class Spool:
    """Append, take the bytes as one array, and start again."""

    def __init__(self, source: str, spill: int | None = None) -> None:
        self.size, self._room = 0, spill or limits.SPILL_BYTES
        self._source = source
        self._memory = bytearray()
        self._reserved: Bytes | None = None
        self._file: IO[bytes] | None = None

    def append(self, values: Bytes | Indices) -> None:
        start, self.size = self.size, self.size + values.nbytes
        if self.size > self._room:
            self._spill(start, values)
            return
        if start <= limits.RESERVE_BYTES < self.size:
            self._reserve()
        if self._reserved is None:
            self._memory += values.data
        else:
            self._reserved[start : self.size] = values.view(np.uint8)

    def _reserve(self) -> None:
        """Untouched pages cost nothing, and NumPy asks for huge ones, which saves most faults."""
        with suppress(MemoryError):  # address space may be capped
            self._reserved = np.empty(self._room, np.uint8)
            self._reserved[: len(self._memory)] = np.frombuffer(self._memory, np.uint8)
            self._memory = bytearray()

    def _spill(self, held: int, values: Bytes | Indices) -> None:
        with self._disk_errors():
            if self._file is None:
                # It has no name on POSIX; Windows deletes it when its last handle closes.
                self._file = tempfile.TemporaryFile(prefix="glsw-")  # noqa: SIM115
                reserved = self._reserved
                self._file.write(self._memory if reserved is None else reserved[:held].data)
                self._memory, self._reserved = bytearray(), None
            self._file.write(values.data)

    def take(self) -> Bytes:
        if (reserved := self._reserved) is not None:
            reserved.resize(self.size, refcheck=False)  # no view of it has been given out
            self.close()
            return reserved
        content: bytearray | mmap.mmap = self._memory
        if self._file is not None:
            with self._disk_errors():
                self._file.flush()
                # The map holds a handle of its own, which keeps the file alive.
                content = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        self.close()
        return np.frombuffer(content, np.uint8)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # on a full disk, closing retries the failed write
                self._file.close()
        self.size, self._memory, self._reserved, self._file = 0, bytearray(), None, None

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self._source}: is too large to keep in memory, and a temporary file in "
                f"{tempfile.tempdir or 'the usual folders'} failed ({error.strerror}). "
                "Free some space there, or set TMPDIR to a folder with more."
            ) from None


def concatenate(chunks: Iterator[SequenceSet], spill: int | None = None) -> SequenceSet:
    """One set from one or more chunks of the same source."""
    first = list(islice(chunks, 2))
    if len(first) == 1:
        return first[0]
    source = first[0].source
    chunks = chain(iter(first), chunks)
    del first  # a chunk can be a whole chromosome
    with ExitStack() as stack:
        letters, offsets, headers, header_offsets = (
            stack.enter_context(closing(Spool(source, spill))) for _ in range(4)
        )
        offsets.append(np.zeros(1, np.int64))
        header_offsets.append(np.zeros(1, np.int64))
        for chunk in chunks:
            offsets.append(chunk.offsets[1:] + letters.size)
            header_offsets.append(chunk.header_offsets[1:] + headers.size)
            letters.append(chunk.letters)
            headers.append(chunk.headers)
        return SequenceSet(
            letters.take(),
            offsets.take().view(np.int64),
            headers.take(),
            header_offsets.take().view(np.int64),
            source,
        )
