"""Substitution matrices over a whole alphabet: built in, from a file, or by match and mismatch."""

import difflib
import functools
import logging
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import DNA, PROTEIN, Alphabet
from glsw.host.io.files import read_text

Table = NDArray[np.int32]

# BLAST's default (open, extend). BLAST has no Gonnet, which is on the scale of PAM250.
GAP_COSTS = {
    "BLOSUM45": (14, 2),
    "BLOSUM50": (13, 2),
    "BLOSUM62": (11, 1),
    "BLOSUM80": (10, 1),
    "BLOSUM90": (10, 1),
    "PAM30": (9, 1),
    "PAM70": (10, 1),
    "PAM250": (14, 2),
    "Gonnet": (14, 2),
    "identity": (15, 2),
}
MATRIX_NAMES = tuple(GAP_COSTS)
DNA_GAP_COSTS = (5, 2)

_NAMES_BY_CAPITALS = {name.upper(): name for name in MATRIX_NAMES}
_AMINO_ACIDS = PROTEIN.letters[:20]
_AMINO_ACID_PAIRS = {"B": "DN", "J": "IL", "Z": "EQ"}
_BASES = {
    **{base: base for base in "ACGT"},
    "R": "AG",
    "Y": "CT",
    "S": "CG",
    "W": "AT",
    "K": "GT",
    "M": "AC",
    "B": "CGT",
    "D": "AGT",
    "H": "ACT",
    "V": "ACG",
    "N": "ACGT",
}

Entries = dict[tuple[str, str], int]  # (row letter, column letter) to score

MAX_SCORE = 10_000

_MAX_FILE_BYTES = 1 << 20
_LETTER = re.compile(r"[A-Za-z*-]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")
# Word processors and PDFs turn the minus sign into one of these dashes.
_PLAIN_TEXT = str.maketrans("\u2212\u2013\u2014\u2010\u2011", "-----", "\u200b\x1a")


@dataclass(frozen=True, eq=False)
class Matrix:
    name: str
    alphabet: Alphabet
    table: Table  # [query code, subject code]
    default_gap_costs: tuple[int, int]


def load_matrix(matrix: str | os.PathLike[str]) -> Matrix:
    """A built-in matrix, named in any case, or the one in a file."""
    if isinstance(matrix, str) and matrix.upper() in _NAMES_BY_CAPITALS:
        return _built_in(_NAMES_BY_CAPITALS[matrix.upper()])
    path = os.path.expanduser(matrix)
    is_bare_word = isinstance(matrix, str) and not {"/", "\\", "."} & set(matrix)
    if is_bare_word and path != "-" and not os.path.exists(path):
        nearest = difflib.get_close_matches(path.upper(), _NAMES_BY_CAPITALS, n=1)
        hint = f" Did you mean {_NAMES_BY_CAPITALS[nearest[0]]}?" if nearest else ""
        raise OptionError(
            f"unknown matrix {matrix!r}.{hint} Choose one of {', '.join(MATRIX_NAMES)}, "
            "or give the path of a matrix file."
        )
    return _from_file(path)


def match_matrix(match: int, mismatch: int) -> Matrix:
    """blastn's scores: where two codes can be one base, the mean over the vaguer one's bases."""

    def score(first: str, second: str) -> int:
        if not set(first) & set(second):
            return mismatch
        return _rounded_mean([match] + [mismatch] * (max(len(first), len(second)) - 1))

    bases = [_BASES[letter] for letter in DNA.letters]
    table = np.array([[score(row, column) for column in bases] for row in bases], np.int32)
    return Matrix(f"DNA {match}/{mismatch}", DNA, table, DNA_GAP_COSTS)


@functools.cache
def _built_in(name: str) -> Matrix:
    package = Path(__file__).resolve().parents[2]
    in_wheel, in_checkout = package / "assets/blosum", package.parent / "assets/blosum"
    path = str((in_wheel if in_wheel.is_dir() else in_checkout) / name.upper())
    return Matrix(name, PROTEIN, _protein_table(*_read_entries(path)), GAP_COSTS[name])


def _from_file(source: str) -> Matrix:
    entries, path = _read_entries(source)
    # A file must not pass for the built-in matrix whose name it has.
    name = os.path.join(os.curdir, path) if path.upper() in _NAMES_BY_CAPITALS else path
    if _letters_of(entries) <= {*DNA.letters, *"UX*-"}:
        return Matrix(name, DNA, _dna_table(entries, path), DNA_GAP_COSTS)
    table = _protein_table(entries, path)
    amino_acids = np.s_[: len(_AMINO_ACIDS), : len(_AMINO_ACIDS)]
    for known in map(_built_in, MATRIX_NAMES):
        if np.array_equal(table, known.table):
            return known
        if np.array_equal(table[amino_acids], known.table[amino_acids]):
            return Matrix(name, PROTEIN, table, known.default_gap_costs)
    return Matrix(name, PROTEIN, table, GAP_COSTS["BLOSUM62"])


def _dna_table(entries: Entries, path: str) -> Table:
    present = _letters_of(entries)
    stand_ins = {letter: letter for letter in DNA.letters if letter in present}
    for written, scored in DNA.aliases:
        if written in present:
            stand_ins.setdefault(scored, written)
    if missing := [base for base in "ACGT" if base not in stand_ins]:
        raise InputError(
            f"{path}: this DNA matrix lacks {', '.join(missing)}. Give all four bases."
        )
    members = [
        stand_ins.get(letter) or "".join(stand_ins[base] for base in _BASES[letter])
        for letter in DNA.letters
    ]
    return _mean_table(entries, members)


def _protein_table(entries: Entries, path: str) -> Table:
    present = _letters_of(entries)
    amino_acids = "".join(letter for letter in _AMINO_ACIDS if letter in present)
    if not amino_acids:
        raise InputError(f"{path}: no row is an amino acid. Label rows with one-letter codes.")
    if missing := [letter for letter in _AMINO_ACIDS if letter not in present]:
        logging.getLogger("glsw").warning(
            "%s has no scores for %s, which will score as X.", path, ", ".join(missing)
        )

    members = {letter: letter for letter in present}
    for letter, pair in _AMINO_ACID_PAIRS.items():
        if set(pair) <= present:
            members.setdefault(letter, pair)
    as_unknown = members.get("X", amino_acids)
    table = _mean_table(entries, [members.get(letter, as_unknown) for letter in PROTEIN.letters])
    if "X" not in present:
        # Masked stretches must not align.
        is_unknown = np.array([letter not in members for letter in PROTEIN.letters])
        np.minimum(table, -1, out=table, where=is_unknown[:, None] | is_unknown)
    if "*" not in present:
        stop = PROTEIN.letters.index("*")
        table[stop, :] = table[:, stop] = min(entries.values())
        table[stop, stop] = 1
    return table


def _letters_of(entries: Entries) -> set[str]:
    return {row for row, _ in entries}


def _mean_table(entries: Entries, members: list[str]) -> Table:
    """Each code scores the mean over its members, the file's letters that it stands for."""

    def score(rows: str, columns: str) -> int:
        return _rounded_mean([entries[row, column] for row in rows for column in columns])

    return np.array([[score(rows, columns) for columns in members] for rows in members], np.int32)


def _rounded_mean(scores: list[int]) -> int:
    """Halves round away from zero, as in BLAST."""
    total = sum(scores)
    magnitude = (2 * abs(total) + len(scores)) // (2 * len(scores))
    return magnitude if total >= 0 else -magnitude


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


def _read_entries(source: str) -> tuple[Entries, str]:
    """The score of every pair of the file's letters, and the file's name for messages.

    The table is square or triangular, as an editor or a spreadsheet saves it.
    """
    text, path = read_text(source, most=_MAX_FILE_BYTES)
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_TEXT)
    lines = [
        _Line(f"{path}, line {number}", cells)
        for number, line in enumerate(text.splitlines(), 1)
        if (cells := _split(line))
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
    return entries, path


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
