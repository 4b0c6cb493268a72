"""Reads a square or triangular table of scores, as an editor or a spreadsheet saves it."""

import codecs
import re
import unicodedata
from dataclasses import dataclass

from glsw.errors import InputError

Entries = dict[tuple[str, str], int]  # (row letter, column letter) to score

MAX_SCORE = 10_000

_MAX_FILE_BYTES = 1 << 20
_LETTER = re.compile(r"[A-Za-z*-]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")
# Word processors and PDFs turn the minus sign into one of these dashes.
_PLAIN_TEXT = str.maketrans("\u2212\u2013\u2014\u2010\u2011", "-----", "\ufeff\u200b\x1a")


@dataclass(frozen=True)
class _Line:
    place: str  # file and line, for messages
    cells: list[str]

    @property
    def label(self) -> str | None:
        return self.cells[0].upper() if _LETTER.fullmatch(self.cells[0]) else None

    @property
    def values(self) -> list[str]:
        return self.cells[1:] if self.label else self.cells

    @property
    def is_row(self) -> bool:
        """True also for a row with a slip in it, which is then reported rather than skipped."""
        numbers = sum(bool(_NUMBER.fullmatch(value)) for value in self.values)
        return numbers > 0 and 2 * numbers >= len(self.values)

    @property
    def column_letters(self) -> list[str]:
        """Empty unless this is the header, which may open with a caption in its corner."""
        letters = self.cells if self.label else self.cells[1:]
        is_header = len(letters) > 1 and all(map(_LETTER.fullmatch, letters))
        return [letter.upper() for letter in letters] if is_header else []


def read_entries(path: str) -> Entries:
    """The score of every pair of the file's letters."""
    lines = [
        _Line(f"{path}, line {number}", cells)
        for number, text in enumerate(_read_text(path).splitlines(), 1)
        if (cells := _split(text))
    ]
    letters, rows = _find_table(lines, path)
    labels = _row_labels(letters, rows, path)

    size = len(letters)
    is_lower = len(rows[0].values) == 1
    is_upper = not is_lower and len(rows[-1].values) == 1 and len(rows[1].values) == size - 1
    entries: Entries = {}
    for index, (label, row) in enumerate(zip(labels, rows, strict=True)):
        columns = letters[: index + 1] if is_lower else letters[index:] if is_upper else letters
        scores = [_score(value, row.place) for value in row.values]
        if len(scores) != len(columns):
            raise InputError(
                f"{row.place}: row {label} has {len(scores)} scores, not {len(columns)}. "
                "Give a square matrix, or a triangle with its diagonal."
            )
        if (is_lower or is_upper) and label != letters[index]:
            raise InputError(
                f"{row.place}: found row {label} where {letters[index]} belongs. "
                "Put a triangle's rows in the order of its columns."
            )
        for column, score in zip(columns, scores, strict=True):
            entries[label, column] = score
            entries.setdefault((column, label), score)
    return entries


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: cannot read this matrix ({error.strerror}). Check the path."
        ) from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    if "\0" in text or len(data) > _MAX_FILE_BYTES:
        raise InputError(f"{path}: this is not a matrix in plain text. Save it as text or CSV.")
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_TEXT)


def _split(line: str) -> list[str]:
    line = line.partition("#")[0]
    # Beside semicolons or tabs, a comma between digits is a decimal comma.
    comma = r"(?<!\d),|,(?!\d)" if re.search(r"[;\t]", line.strip()) else ","
    return [cell for cell in re.split(rf"""[\s;|"']|{comma}""", line) if cell]


def _find_table(lines: list[_Line], path: str) -> tuple[list[str], list[_Line]]:
    """The column letters and the rows, without the titles and notes around them."""
    header = next((line for line in lines if line.column_letters), None)
    rows = [line for line in lines if line.is_row]
    if header:
        # Textbooks print a triangle's letters beneath it.
        rows = [line for line in lines[lines.index(header) :] if line.is_row] or rows
    if any(row.label for row in rows) and 2 * sum(not row.label for row in rows) < len(rows):
        rows = [row for row in rows if row.label]
    letters = header.column_letters if header else [row.label for row in rows if row.label]
    if not rows or len(letters) < 2:
        raise InputError(
            f"{path}: found no matrix. It needs a line of one-letter codes, "
            "then a row of integers for each."
        )
    if repeated := [letter for letter in letters if letters.count(letter) > 1]:
        place = header.place if header else path
        raise InputError(f"{place}: {repeated[0]} occurs twice. Give each letter once.")
    return letters, rows


def _row_labels(letters: list[str], rows: list[_Line], path: str) -> list[str]:
    labels: list[str] = []
    for index, row in enumerate(rows):
        label = row.label or (letters[index] if index < len(letters) else None)
        if label is None or label not in letters:
            raise InputError(f"{row.place}: this row has no column. Add one, or remove the row.")
        if label in labels:
            raise InputError(f"{row.place}: a second row for {label}. Give each letter once.")
        labels.append(label)
    if missing := [letter for letter in letters if letter not in labels]:
        raise InputError(
            f"{path}: found no row of integers for {', '.join(missing)}. Is the file cut short?"
        )
    return labels


def _score(text: str, place: str) -> int:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{place}: {text!r} is not a number. Give an integer.")
    score = float(text.replace(",", "."))
    if abs(score) > MAX_SCORE:
        raise InputError(f"{place}: {text} is beyond +-{MAX_SCORE:,}. Scale the matrix down.")
    if not score.is_integer() or _THOUSANDS_OR_DECIMAL.fullmatch(text):
        raise InputError(
            f"{place}: {text} is not a plain integer. Round the scores, after scaling them and "
            "the gap costs up if the fractions matter."
        )
    return int(score)
