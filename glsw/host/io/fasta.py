"""FASTA, a block at a time, with no Python loop over residues, lines or records.

The other formats are rewritten as FASTA, so what a sequence line may hold is settled here.
"""

import logging
import re
import string
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.files import decoded
from glsw.host.io.spool import Spool
from glsw.host.sequences import Bytes, Indices, SequenceSet, offsets_of
from glsw.threads import ahead, core_count

_INDENTED_MARK = re.compile(rb"\n(?:[ \t]|\xc2?\xa0)+(?=[>;])")
_IS_INDENT = np.isin(np.arange(256), list(b" \t\xc2\xa0"))

BLANKS = (string.whitespace + string.digits).encode()
_GAPS = b"-."

_BLANK, _GAP, _INVALID = range(3)
_KIND_OF_NON_RESIDUE = np.full(256, _INVALID, np.uint8)
_KIND_OF_NON_RESIDUE[list(BLANKS)] = _BLANK
_KIND_OF_NON_RESIDUE[list(_GAPS)] = _GAP

# No-break, typographic and zero-width spaces and soft hyphens come along with pasted text.
# A lone A0 is the no-break space of Windows' code pages.
_WIDE_SPACE = re.compile(
    rb"\xc2[\xa0\xad]|\xe2\x80[\x80-\x8d\xaf]|\xe2\x81\xa0|\xe3\x80\x80|(?<![\x80-\x9f\xa1-\xff])\xa0"
)
_ALLOWED = string.ascii_letters.encode() + b"*" + BLANKS + _GAPS
_CURES = {
    ">": "A header must start a line: were files joined without a newline between them?",
    "@": "Is FASTQ mixed into this FASTA?",
    "+": "Is this FASTQ with '>' headers?",
    "#": "Comment lines start with ';'.",
    ";": "A comment must have a line of its own.",
    ",": "If this is a table, convert it to FASTA.",
    "?": "Write an unknown residue as X in protein or N in DNA.",
}

Item = TypeVar("Item")
Result = TypeVar("Result")


def parse_fasta(
    blocks: Iterable[bytes],
    source: str,
    bare_name: str,
    *,
    number_lines: bool = True,
    keep_empty: bool = False,
) -> Iterator[SequenceSet]:
    """Chunks of whole records, at least one. Residues with no header are named `bare_name`."""
    # Once glibc has freed one large allocation, it stops returning smaller ones to the system.
    # Otherwise every block's temporary arrays are paged in afresh.
    np.empty(16 * limits.BLOCK_BYTES, np.uint8)
    with closing(Spool(source)) as residues:
        yield from _Parser(source, bare_name, number_lines, residues).chunks(blocks, keep_empty)


def _with_line_state(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each block, and whether it starts in the middle of a line."""
    mid_line = False
    for text in blocks:
        yield text, mid_line
        mid_line = not text.endswith(b"\n")


class _Block:
    """All that can be worked out from one block alone, and so on any thread. Nothing is checked."""

    def __init__(self, text: bytes, starts_mid_line: bool) -> None:
        line_starts, first_bytes = self._split(text, starts_mid_line)
        if _IS_INDENT.take(first_bytes).any():
            lead = b"" if starts_mid_line else b"\n"
            text = _INDENTED_MARK.sub(b"\n", lead + text)[len(lead) :]
            line_starts, first_bytes = self._split(text, starts_mid_line)
        self.text = text
        self.array = np.frombuffer(text, np.uint8)

        marked = np.flatnonzero((first_bytes == ord(">")) | (first_bytes == ord(";")))
        self.mark_starts = line_starts[marked]
        self.mark_ends = np.append(self.newlines, len(text))[marked]
        self.is_header = first_bytes[marked] == ord(">")
        self.header_starts = self.mark_starts[self.is_header] + 1
        self.header_ends = self.mark_ends[self.is_header]
        # The last record stays open, so its header is left out.
        in_headers = self._mask(self.header_starts[:-1], self.header_ends[:-1], inside=True)
        self.closed_headers = self.array[in_headers]
        self.residues, self.record_starts, self.dropped = self._residues()

    def _residues(self) -> tuple[Bytes, Indices, Indices | None]:
        """The residues, how many precede each header, and what is dropped unless only newlines."""
        in_sequence = self._mask(self.mark_starts, self.mark_ends, inside=False)
        kept = _is_residue(self.array)
        kept &= in_sequence
        residues = self.array[kept]
        marked = offsets_of(self.mark_ends - self.mark_starts)
        is_plain = len(residues) + marked[-1] + len(self.newlines) == len(self.text)
        dropped = self.newlines if is_plain else np.flatnonzero(in_sequence ^ kept)
        kept_before = self.mark_starts - marked[:-1] - dropped.searchsorted(self.mark_starts)
        return residues, kept_before[self.is_header], None if is_plain else dropped

    def _split(self, text: bytes, starts_mid_line: bool) -> tuple[Indices, Bytes]:
        array = np.frombuffer(text, np.uint8)
        self.newlines = np.flatnonzero(array == ord("\n"))
        line_starts = np.append(0, self.newlines + 1)
        first_bytes = array.take(line_starts, mode="clip")
        first_bytes[line_starts == len(text)] = 0
        if starts_mid_line:
            first_bytes[0] = 0
        return line_starts, first_bytes

    def _mask(self, starts: Indices, ends: Indices, *, inside: bool) -> NDArray[np.bool_]:
        """A mask of the bytes inside, or outside, some ascending ranges."""
        edges = np.empty(2 * len(starts) + 2, np.int64)
        edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, starts, ends, len(self.text)
        runs = np.full(len(edges) - 1, not inside)
        runs[1::2] = inside
        return np.repeat(runs, edges[1:] - edges[:-1])

    def header_before(self, position: int) -> bytes | None:
        index = int(np.searchsorted(self.header_starts, position + 1, "right")) - 1
        if index < 0:
            return None
        return self.text[self.header_starts[index] : self.header_ends[index]]


@dataclass
class _Omissions:
    """What was left out, for one warning at the end."""

    count: int = 0
    first_header: bytes = b""

    def add(self, count: int, header: bytes) -> None:
        if not self.count:
            self.first_header = header
        self.count += count

    def warn(self, source: str, template: str) -> None:
        if self.count:
            what = template.format(
                count=self.count,
                s="" if self.count == 1 else "s",
                id=_record_id(self.first_header),
            )
            logging.getLogger("glsw").warning("%s: %s.", source, what)


class _Parser:
    """The last record of a block stays open, since the next block may continue it."""

    def __init__(self, source: str, bare_name: str, number_lines: bool, residues: Spool) -> None:
        self._source = source
        self._number_lines = number_lines
        self._open_residues = residues
        self._open_header = bare_name.encode(errors="replace")
        self._seen_header = False
        self._line = 1
        self._gaps = _Omissions()
        self._empty = _Omissions()

    def chunks(self, blocks: Iterable[bytes], keep_empty: bool) -> Iterator[SequenceSet]:
        record_count = 0
        records = self._records(blocks)
        for chunk in records if keep_empty else map(self._without_empty_records, records):
            if len(chunk):
                record_count += len(chunk)
                yield chunk
        if not record_count:
            cause = "holds no sequences"
            if self._seen_header:
                cause += f": {_record_id(self._empty.first_header)} has no residues"
            raise InputError(f"{self._source}: {cause}. Give at least one record with residues.")
        self._gaps.warn(self._source, "dropped {count:,} gap character{s}, starting in {id}")
        self._empty.warn(self._source, "skipped {count:,} empty record{s}, starting with {id}")

    def _records(self, blocks: Iterable[bytes]) -> Iterator[SequenceSet]:
        for block in map_ahead(lambda item: _Block(*item), _with_line_state(blocks)):
            self._check_headers(block)
            if block.dropped is not None:
                self._check_dropped(block, block.dropped)
            residues, record_starts = block.residues, block.record_starts
            self._check_open_record(
                block, record_starts[0] if len(record_starts) else len(residues)
            )
            if len(record_starts):
                yield self._close_records(block, residues, record_starts)
            else:
                self._open_residues.append(residues)
            self._line += len(block.newlines)
        header = np.frombuffer(self._open_header, np.uint8)
        last = self._open_residues.take()
        yield SequenceSet(
            last, offsets_of([len(last)]), header, offsets_of([len(header)]), self._source
        )

    def _close_records(self, block: _Block, residues: Bytes, starts: Indices) -> SequenceSet:
        """The open record and the block's whole records. The block's last record opens."""
        offsets = np.append(0, starts + self._open_residues.size)
        self._open_residues.append(residues[: starts[-1]])
        header_starts, header_ends = block.header_starts[:-1], block.header_ends[:-1]
        headers = block.closed_headers
        header_offsets = offsets_of(np.append(len(self._open_header), header_ends - header_starts))
        if self._seen_header:
            headers = np.append(np.frombuffer(self._open_header, np.uint8), headers)
        else:
            offsets, header_offsets = offsets[1:], header_offsets[1:] - header_offsets[1]
        closed = self._open_residues.take()

        self._seen_header = True
        self._open_header = block.text[block.header_starts[-1] : block.header_ends[-1]]
        self._open_residues.append(residues[starts[-1] :])
        return SequenceSet(closed, offsets, headers, header_offsets, self._source)

    def _without_empty_records(self, chunk: SequenceSet) -> SequenceSet:
        lengths = chunk.lengths()
        if lengths.all():
            return chunk
        kept = lengths > 0
        self._empty.add(int((~kept).sum()), chunk.title(int(kept.argmin())).encode())
        header_lengths = np.diff(chunk.header_offsets)
        return SequenceSet(
            chunk.letters,
            offsets_of(lengths[kept]),
            chunk.headers[np.repeat(kept, header_lengths)],
            offsets_of(header_lengths[kept]),
            chunk.source,
        )

    def _check_headers(self, block: _Block) -> None:
        too_long = block.mark_ends - block.mark_starts - 1 > limits.MAX_HEADER_BYTES
        too_long |= block.mark_ends == len(block.text)  # only such a line is split between blocks
        if too_long.any():
            raise InputError(
                f"{self._place(block, block.mark_starts[too_long][0])}: a header or comment is "
                f"longer than {limits.MAX_HEADER_BYTES:,} bytes. Is a line break missing?"
            )
        if (zero := block.text.find(b"\0")) >= 0:
            raise invalid_character_error(self._place(block, zero), block.text, zero)

    def _check_dropped(self, block: _Block, dropped: Indices) -> None:
        plain = np.frombuffer(with_plain_spaces(block.text), np.uint8)
        kinds = _KIND_OF_NON_RESIDUE.take(plain.take(dropped))
        worst = int(kinds.argmax())
        position = int(dropped[worst])
        header = block.header_before(position)
        if kinds[worst] == _INVALID:
            cure = ""
            if header is None and not self._seen_header and self._number_lines:
                cure = "If this line is a header, start it with '>'; if a note, with ';'."
            where = self._place(block, position)
            raise invalid_character_error(where, block.text, position, cure)
        if kinds[worst] == _GAP:
            gap_count = int(np.count_nonzero(kinds == _GAP))
            self._gaps.add(gap_count, self._open_header if header is None else header)

    def _check_open_record(self, block: _Block, added: int) -> None:
        length = self._open_residues.size + added
        if length > limits.MAX_RESIDUES:
            raise InputError(
                f"{place(self._source, None, self._open_header)}: the sequence is longer "
                f"than {limits.MAX_RESIDUES:,} residues. Split it into several records."
            )
        if length and len(block.header_starts) and not self._seen_header:
            raise InputError(
                f"{self._place(block, block.header_starts[0])}: text comes before this first "
                "header. Give that text a '>' header if it is a sequence, or else remove it."
            )

    def _place(self, block: _Block, position: int) -> str:
        line = self._line + int(block.newlines.searchsorted(position))
        header = block.header_before(position)
        return place(
            self._source,
            line if self._number_lines else None,
            self._open_header if header is None else header,
        )


def _is_residue(text: Bytes) -> NDArray[np.bool_]:
    # Several times quicker than a table look-up. What lies below "a" wraps round.
    place_in_alphabet = text | np.uint8(0x20)
    place_in_alphabet -= np.uint8(ord("a"))
    found = place_in_alphabet < 26
    found |= text == ord("*")
    return found


def with_plain_spaces(text: bytes) -> bytes:
    """Every byte of a non-ASCII space becomes a space, so that positions hold."""
    if text.isascii():
        return text
    return _WIDE_SPACE.sub(lambda space: b" " * len(space[0]), text)


def first_invalid(text: bytes) -> int | None:
    """The position of the first character that no sequence line may hold."""
    text = with_plain_spaces(text)
    invalid = text.translate(None, _ALLOWED)
    return text.index(invalid[0]) if invalid else None


def _record_id(header: bytes) -> str:
    """The header's first word, made fit for a one-line message."""
    words = decoded(header).split(maxsplit=1)
    word = words[0][:80] if words else "unnamed record"
    return "".join(character if character.isprintable() else "?" for character in word)


def place(source: str, line: int | None, header: bytes | None = None) -> str:
    where = source if line is None else f"{source}, line {line}"
    return where if header is None else f"{where} ({_record_id(header)})"


def invalid_character_error(where: str, text: bytes, position: int, cure: str = "") -> InputError:
    character = text[position : position + 4].decode(errors="replace")[0]
    if character == "\ufffd" or character < " ":
        shown, cure = f"byte 0x{text[position]:02X}", "Is the file binary or damaged?"
    else:
        shown = repr(character) + ("" if character.isascii() else f" (U+{ord(character):04X})")
    cure = cure or _CURES.get(character, "Remove it: a sequence holds only letters and '*'.")
    return InputError(f"{where}: {shown} is not a residue. {cure}")


def map_ahead(
    function: Callable[[Item], Result], items: Iterator[Item]
) -> Generator[Result, None, None]:
    """Like `map`, in the order of its results and errors, but on threads if the input is long."""
    yield from map(function, islice(items, limits.BLOCKS_BEFORE_THREADS))
    threads = min(core_count(), limits.MAX_THREADS)
    if threads < 2:
        yield from map(function, items)
        return

    with ThreadPoolExecutor(threads, "glsw-reading") as pool:
        yield from ahead(pool.submit, function, items, 2 * threads)
