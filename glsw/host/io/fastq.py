"""Rewrite FASTQ as FASTA, line for line, so that later errors give the file's line numbers."""

from collections.abc import Iterable, Iterator

from glsw.errors import InputError
from glsw.host.io import letters, limits


def fastq_as_fasta(blocks: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Qualities are counted, which shows truncation and ends a wrapped record, and then dropped."""
    rewriter = FastqLines(source)
    open_line = bytearray()
    for block in blocks:
        if block.endswith(b"\n"):
            yield rewriter.rewrite(b"".join((open_line, block)).split(b"\n")[:-1])
            open_line.clear()
            continue
        open_line += block
        if len(open_line) > limits.MAX_FASTQ_LINE_BYTES:
            raise InputError(
                f"{letters.place(source, rewriter.lines_read + 1)}: the line is longer than "
                f"{limits.MAX_FASTQ_LINE_BYTES:,} bytes. Give a sequence this long as FASTA."
            )
    rewriter.finish()


class FastqLines:
    """Follows FASTQ line by line. `take` returns each line as FASTA has it."""

    def __init__(self, source: str, lines_read: int = 0, keep_records: bool = False) -> None:
        self.lines_read = lines_read
        self.records: list[tuple[bytes, bytes, bytes]] = []  # header, residues, qualities
        self._keep_records = keep_records
        self._residues: list[bytes] = []
        self._qualities: list[bytes] = []
        self._source = source
        self._header = b""
        self.in_record = False
        self._length = 0
        self._quality_count: int | None = None  # None until the "+" line

    def rewrite(self, lines: list[bytes]) -> bytes:
        done: list[bytes] = []
        while len(done) < len(lines) and (self.in_record or not lines[len(done)]):
            done.append(self.take(lines[len(done)]))
        whole_records_end = len(lines) - (len(lines) - len(done)) % 4
        done += self._rewrite_regular(lines[len(done) : whole_records_end])
        done += map(self.take, lines[len(done) :])
        return b"\n".join(done) + b"\n"

    def finish(self) -> None:
        if self.in_record:
            raise self._error(
                "the file ends inside this record, before all of its qualities. Is it truncated?"
            )

    def _rewrite_regular(self, lines: list[bytes]) -> list[bytes]:
        """All of these lines at once if they are clean four-line records, or else none."""
        headers, sequences, pluses, qualities = (lines[start::4] for start in range(4))
        joined_headers = b"\n" + b"\n".join(headers)
        if not (
            joined_headers.count(b"\n@") == len(headers)
            and (b"\n" + b"\n".join(pluses)).count(b"\n+") == len(headers)
            and list(map(len, sequences)) == list(map(len, qualities))
            and b"".join(sequences).isalpha()
        ):
            return []
        self._header = headers[-1][1:]
        self.lines_read += len(lines)
        lines[0::4] = joined_headers.replace(b"\n@", b"\n>").split(b"\n")[1:]
        lines[2::4] = lines[3::4] = [b""] * len(headers)
        return lines

    def take(self, line: bytes) -> bytes:
        self.lines_read += 1
        plain = letters.with_plain_spaces(line).strip()
        if not plain:
            return b""
        if self._quality_count is not None:
            self._take_qualities(b"".join(plain.split()))
        elif plain.startswith(b";"):
            pass
        elif not self.in_record:
            return self._start_record(line, plain)
        elif plain.startswith(b"+"):
            self._take_qualities(b"")
        else:
            return self._sequence_line(plain)
        return b""

    def _start_record(self, line: bytes, plain: bytes) -> bytes:
        if not plain.startswith(b"@"):
            raise self._error(
                "the line after this record does not start with '@'. "
                "Is a header missing, or another format mixed in?"
            )
        self._header, self.in_record, self._length = line.partition(b"@")[2], True, 0
        return b">" + self._header

    def _sequence_line(self, line: bytes) -> bytes:
        position = letters.first_invalid(line)
        if position is not None:
            cure = "Is the record's '+' line missing?" if position == 0 else "Correct or remove it."
            raise letters.invalid_character_error(self._place(), line, position, cure)
        self._residues.append(line.translate(None, letters.BLANKS))
        self._length += len(self._residues[-1])
        return line

    def _take_qualities(self, qualities: bytes) -> None:
        self._qualities.append(qualities)
        self._quality_count = (self._quality_count or 0) + len(qualities)
        if self._quality_count > self._length:
            raise self._error(
                f"the qualities do not match the {self._length:,} residues in number. "
                "Repair or remove the record."
            )
        if self._quality_count == self._length:
            self.in_record, self._quality_count = False, None
            if self._keep_records:
                fields = b"".join(self._residues), b"".join(self._qualities)
                self.records.append((self._header.strip(), *fields))
            self._residues, self._qualities = [], []

    def _place(self) -> str:
        return letters.place(self._source, self.lines_read, self._header)

    def _error(self, message: str) -> InputError:
        return InputError(f"{self._place()}: {message}")
