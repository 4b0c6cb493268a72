"""The file that `glsw makedb` writes: a SequenceSet's four arrays, ready to be mapped.

docs/databases.md defines the format. Every released version of it must open for ever.
"""

import mmap
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple, dataclass, replace
from typing import IO

import numpy as np

from glsw.errors import InputError, OptionError
from glsw.host.io.files import Input
from glsw.host.io.output import replacing
from glsw.host.io.spool import Spool
from glsw.host.scheduling.batches import groups_within
from glsw.host.sequences import Bytes, Indices, SequenceSet

SIGNATURE = b"\x89GLSW"
VERSION = 1
PREAMBLE_BYTES = 88

_MAGIC = SIGNATURE + b"\r\n\x1a"  # a transfer in text mode alters these
_START = struct.Struct("<8sI")  # the magic and the version, in every version
_FIELDS = struct.Struct("<QQQ32sIIII")
_OFFSET = np.dtype("<i8")
_AT_ONCE = 1 << 20  # bounds temporary arrays
_CURE = "Copy it again, or make it again with `glsw makedb`."


@dataclass(frozen=True)
class Preamble:
    """What the file says of itself."""

    records: int
    residues: int
    header_bytes: int
    letter_bits: bytes  # bit n is set if byte n occurs among the letters
    letters_crc: int
    offsets_crc: int
    header_offsets_crc: int
    headers_crc: int

    @classmethod
    def read(cls, start: bytes, source: str) -> "Preamble":
        if len(start) >= _START.size:
            magic, version = _START.unpack_from(start)
            if magic != _MAGIC or version == 0:
                raise _damage_error(source, "its first bytes")
            if version > VERSION:
                raise InputError(
                    f"{source}: is a made database of format {version}, and this glsw reads up to "
                    f"format {VERSION}. Upgrade glsw, or make it again with `glsw makedb`."
                )
        if len(start) < PREAMBLE_BYTES:
            raise InputError(f"{source}: the made database is truncated. {_CURE}")
        preamble = cls(*_FIELDS.unpack_from(start, _START.size))
        if preamble.packed() != start[:PREAMBLE_BYTES] or not preamble.records:
            raise _damage_error(source, "its preamble")
        return preamble

    def packed(self) -> bytes:
        fields = _START.pack(_MAGIC, VERSION) + _FIELDS.pack(*astuple(self))
        return fields + struct.pack("<I", zlib.crc32(fields))

    @property
    def offsets_start(self) -> int:
        return PREAMBLE_BYTES + self.residues + -self.residues % _OFFSET.itemsize

    @property
    def headers_start(self) -> int:
        return self.offsets_start + 2 * (self.records + 1) * _OFFSET.itemsize

    @property
    def file_bytes(self) -> int:
        return self.headers_start + self.header_bytes


class MadeDatabase:
    """Views of a file's bytes. Opening checks the preamble and the offsets, and reads no letter."""

    def __init__(self, content: Bytes, source: str) -> None:
        self._preamble = preamble = Preamble.read(content[:PREAMBLE_BYTES].tobytes(), source)
        if len(content) < preamble.file_bytes:
            raise InputError(
                f"{source}: the made database is truncated: it has {len(content):,} of its "
                f"{preamble.file_bytes:,} bytes. {_CURE}"
            )
        if len(content) > preamble.file_bytes:
            raise InputError(
                f"{source}: other data follows the made database. Made databases cannot be "
                "joined: join the sequence files, and run `glsw makedb` on that."
            )
        tables = content[preamble.offsets_start : preamble.headers_start].view(_OFFSET)
        offsets, header_offsets = tables.reshape(2, -1)
        if not (
            _are_sound(offsets, preamble.offsets_crc, preamble.residues, 1)
            and _are_sound(header_offsets, preamble.header_offsets_crc, preamble.header_bytes, 0)
        ):
            raise _damage_error(source, "its offsets")
        occurs = np.unpackbits(np.frombuffer(preamble.letter_bits, np.uint8), bitorder="little")
        self.sequences = SequenceSet(
            content[PREAMBLE_BYTES : PREAMBLE_BYTES + preamble.residues],
            offsets.astype(np.int64, copy=False),
            content[preamble.headers_start :],
            header_offsets.astype(np.int64, copy=False),
            source,
            distinct_letters=bytes(np.flatnonzero(occurs).tolist()),
        )

    def checked_chunks(self) -> Iterator[SequenceSet]:
        """For a reader that visits every letter anyway, so that checking them costs little."""
        whole, preamble = self.sequences, self._preamble
        if zlib.crc32(whole.letters.data) != preamble.letters_crc:
            raise _damage_error(whole.source, "its residues")
        if zlib.crc32(whole.headers.data) != preamble.headers_crc:
            raise _damage_error(whole.source, "its headers")
        for first in range(0, len(whole), _AT_ONCE):
            for group in groups_within(np.diff(whole.offsets[first:][: _AT_ONCE + 1]), _AT_ONCE):
                bounds = slice(first + group.start, first + group.stop + 1)
                offsets, header_offsets = whole.offsets[bounds], whole.header_offsets[bounds]
                yield replace(
                    whole,
                    letters=whole.letters[offsets[0] : offsets[-1]],
                    offsets=offsets - offsets[0],
                    headers=whole.headers[header_offsets[0] : header_offsets[-1]],
                    header_offsets=header_offsets - header_offsets[0],
                    distinct_letters=None,
                )


def open_database(file: Input) -> MadeDatabase | None:
    """Mapped in place, or copied from a pipe or an archive. None if the file is something else."""
    if not file.head.startswith(SIGNATURE):
        return None
    mapped = None
    if file.has_path:
        with suppress(OSError, ValueError):  # a pipe, or a file system that cannot map
            mapped = mmap.mmap(file.stream.fileno(), 0, access=mmap.ACCESS_READ)
    if mapped is not None and mapped[: len(SIGNATURE)] == SIGNATURE:
        return MadeDatabase(np.frombuffer(mapped, np.uint8), file.name)
    expected = Preamble.read(file.head, file.name).file_bytes
    with closing(Spool(file.name)) as copy:
        for piece in file.pieces:
            copy.append(np.frombuffer(piece, np.uint8))
            if copy.size > expected:
                break
        return MadeDatabase(copy.take(), file.name)


def _are_sound(offsets: Indices, crc: int, total: int, least_step: int) -> bool:
    if zlib.crc32(offsets.data) != crc or offsets[0] != 0 or offsets[-1] != total:
        return False
    # Another program may have written the file, and a kernel trusts these.
    runs = (offsets[first:][: _AT_ONCE + 1] for first in range(0, len(offsets) - 1, _AT_ONCE))
    return all(run.min() >= 0 and np.diff(run).min() >= least_step for run in runs)


def _damage_error(source: str, where: str) -> InputError:
    return InputError(f"{source}: the made database is damaged in {where}. {_CURE}")


def write_database(chunks: Iterable[SequenceSet], path: str | os.PathLike[str]) -> Preamble:
    """Write one or more chunks' records. The file appears whole or not at all."""
    name = os.fspath(path)
    if name == "-" or (os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))):
        raise OptionError(f"{name}: a made database cannot go to a pipe or device. Name a file.")
    try:
        with replacing(name) as file, ExitStack() as stack:
            # Beside the output, because the usual temporary folder may itself be memory.
            folder = os.path.dirname(os.path.realpath(name))
            waiting = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in range(3)]
            preamble = _write(chunks, file, waiting)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name on a hollow file
    except OSError as error:
        error.filename = name
        raise
    return preamble


class _Section:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = self.crc = 0

    def append(self, values: Bytes | Indices) -> None:
        self._file.write(values.data)
        self.size += values.nbytes
        self.crc = zlib.crc32(values.data, self.crc)


def _write(
    chunks: Iterable[SequenceSet], file: IO[bytes], waiting: Sequence[IO[bytes]]
) -> Preamble:
    """Letters go straight to `file`. The other arrays wait until the letters have ended."""
    file.write(bytes(PREAMBLE_BYTES))
    sections = letters, offsets, header_offsets, headers = [_Section(f) for f in (file, *waiting)]
    offsets.append(np.zeros(1, _OFFSET))
    header_offsets.append(np.zeros(1, _OFFSET))
    records, distinct = 0, b""
    for chunk in chunks:
        offsets.append((chunk.offsets[1:] + letters.size).astype(_OFFSET))
        header_offsets.append((chunk.header_offsets[1:] + headers.size).astype(_OFFSET))
        headers.append(chunk.headers)
        for start in range(0, chunk.residue_count, _AT_ONCE):
            some = chunk.letters[start : start + _AT_ONCE]
            letters.append(some)
            distinct += bytes(set(some.tobytes().translate(None, delete=distinct)))
        records += len(chunk)

    letter_bits = sum(1 << letter for letter in distinct).to_bytes(32, "little")
    checksums = (section.crc for section in sections)
    preamble = Preamble(records, letters.size, headers.size, letter_bits, *checksums)
    file.write(bytes(preamble.offsets_start - file.tell()))
    for section in waiting:
        section.seek(0)
        shutil.copyfileobj(section, file, _AT_ONCE)
    file.seek(0)
    file.write(preamble.packed())
    return preamble
