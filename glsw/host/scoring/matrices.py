"""Substitution matrices over a whole alphabet: built in, from a file, or by match and mismatch."""

import difflib
import functools
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import DNA, PROTEIN, Alphabet
from glsw.host.scoring.matrix_file import Entries, read_entries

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
    if is_bare_word and not os.path.exists(path):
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
    return Matrix(name, PROTEIN, _protein_table(read_entries(path), path), GAP_COSTS[name])


def _from_file(path: str) -> Matrix:
    entries = read_entries(path)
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
