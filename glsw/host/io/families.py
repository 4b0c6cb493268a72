"""Protein families as queries: multiple alignments, and PSI-BLAST's ASCII PSSMs."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from glsw.errors import InputError
from glsw.host.alphabets import DNA, PROTEIN, certain_alphabet
from glsw.host.io.files import read_text
from glsw.host.io.reading import is_path
from glsw.host.scoring import Scoring
from glsw.host.scoring.pssm import GAP, MOST_SCORE, Observations, Pssms
from glsw.host.sequences import Bytes, SequenceSet
from glsw.host.simd.records import AMINO_ACIDS
from glsw.host.statistics.composition import BACKGROUND, ungapped_lambda

Rows = list[tuple[str, str]]  # titles, and letters with gaps

_AMINO_ACIDS = PROTEIN.letters[:AMINO_ACIDS]
_PSSM_TITLE = "Last position-specific scoring matrix computed"
_PSSM_END = re.compile(r"^\s*K\s+Lambda", re.MULTILINE)
_BIOPYTHON_FORMATS = {"stockholm": r"# STOCKHOLM", "clustal": r"CLUSTAL|MUSCLE|PROBCONS|Kalign"}
# Rows of an A3M file that are no sequences.
_ANNOTATION = re.compile(r"(ss|sa|aa)_(dssp|pred|conf)\b")


@dataclass(frozen=True, eq=False)
class Families(SequenceSet):
    """Each family's first sequence, on which positions are reported, and what is known of it."""

    known: Pssms | Observations = field(kw_only=True)

    def pssms(self, scoring: Scoring) -> Pssms:
        if isinstance(self.known, Pssms):
            return self.known
        return Pssms.of(scoring, PROTEIN.encode(self.letters), self.offsets, self.known)


def read_families(source: Any) -> Families:
    """From a path, an open file, text, or an alignment of Biopython's."""
    if isinstance(source, Families):
        return source
    if hasattr(source, "get_alignment_length") or hasattr(source, "coordinates"):
        source = format(source, "fasta")
    if isinstance(source, str) and not is_path(source):
        source = io.StringIO(source)
    if not (is_path(source) or hasattr(source, "read")):
        raise InputError(f"a {type(source).__name__} is no profile. Give an alignment or its file.")
    text, name = read_text(source, "profile")
    text = text.lstrip()
    if text.startswith(_PSSM_TITLE):
        return _from_pssms(text.split(_PSSM_TITLE)[1:], name)
    return _from_alignments(_alignments(text, name), name)


def _alignments(text: str, source: str) -> list[Rows]:
    from Bio import AlignIO
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    text = "".join(f"{line.rstrip()}\n" for line in text.splitlines())
    for kind, start in _BIOPYTHON_FORMATS.items():
        if not re.match(start, text):
            continue
        if kind == "stockholm" and not text.rstrip().endswith("//"):
            raise InputError(f"{source}: does not end with '//'. Is it cut short?")
        try:
            found = AlignIO.parse(io.StringIO(text), kind)
            return [[(record.id, str(record.seq)) for record in each] for each in found]
        except (ValueError, AssertionError, IndexError) as error:
            raise InputError(
                f"{source}: is no sound {kind.title()} alignment ({str(error).strip()[:100]}). "
                "Are its rows equally long?"
            ) from None
    if not (comments := re.match(r"([#;].*\n\s*)*(?=>)", text)):
        raise InputError(
            f"{source}: is no profile. Give aligned FASTA, A3M, Stockholm, Clustal or a PSSM."
        )
    rows = SimpleFastaParser(io.StringIO(text[comments.end() :]))
    return [[(title, row) for title, row in rows if not _ANNOTATION.match(title)]]


def _from_alignments(alignments: list[Rows], source: str) -> Families:
    firsts, parts, members, positions = [], [], 0, 0
    for rows in alignments or [[]]:
        table = _on_first(rows, source)
        firsts.append((rows[0][0], table[0].tobytes().decode()))
        is_letter = table[1:] != ord("-")
        # Gaps at a row's ends only say that it is a fragment.
        is_inside = np.logical_or.accumulate(is_letter, axis=1)
        is_inside &= np.logical_or.accumulate(is_letter[:, ::-1], axis=1)[:, ::-1]
        row, column = np.nonzero(is_inside)
        codes = np.where(is_letter, PROTEIN.encode(table[1:]), GAP)[is_inside]
        parts.append(Observations(members + row, positions + column, codes.astype(np.uint8)))
        members, positions = members + len(table), positions + table.shape[1]
    return _families(firsts, source, Observations.joined(parts))


def _on_first(rows: Rows, source: str) -> Bytes:
    """The columns in which the first sequence has a letter, as [row, position]."""
    texts = ["".join(row.split()) for _, row in rows]
    first = texts[0].replace(".", "") if texts else ""
    is_a3m = len(set(map(len, texts))) > 1 and not first.islower()
    if is_a3m:  # lower case is inserted between the columns
        texts = [re.sub(r"[a-z.]", "", text) for text in texts]
    for (title, row), text in zip(rows, texts, strict=True):
        name = (title.split() or ["a row"])[0]
        if stray := re.search(r"[^A-Za-z*.~\s-]", row):
            raise InputError(f"{source}: {name} has {stray[0]!r}, which is no residue. Remove it.")
        if len(text) != len(texts[0]):
            raise InputError(
                f"{source}: {name} has {len(text):,} columns, but the first row has "
                f"{len(texts[0]):,}. Align the sequences first, or drop --profile."
            )
    if not texts or not re.search("[A-Za-z]", texts[0]):
        raise InputError(f"{source}: the first row has no letters. Put a whole sequence first.")
    letters = re.sub(r"[.~]", "-", "".join(texts).upper()).encode()
    table = np.frombuffer(letters, np.uint8).reshape(len(texts), -1)
    if is_a3m:  # the first row's own insertions are positions too
        is_column = np.array([not letter.islower() for letter in first])
        columns, table = table, np.full((len(texts), len(first)), ord("-"), np.uint8)
        table[:, is_column] = columns
        table[0] = np.frombuffer(first.upper().replace("~", "-").encode(), np.uint8)
    return np.asarray(table[:, table[0] != ord("-")])


def _from_pssms(texts: list[str], source: str) -> Families:
    firsts, numbers, stem = [], [], Path(source).stem
    for count, text in enumerate(texts, 1):
        if not (end := _PSSM_END.search(text)):
            raise InputError(
                f"{source}: the PSSM has no closing 'K Lambda' lines. Is it cut short?"
            )
        lines = [line for line in text[: end.start()].split("\n")[1:] if line.strip()]
        if len(lines) < 2 or "".join(lines[0].split()[:AMINO_ACIDS]) != _AMINO_ACIDS:
            raise InputError(f"{source}: the PSSM has no table. Give psiblast's -out_ascii_pssm.")
        rows = list(_pssm_rows(lines[1:], source))
        name = "_".join(stem.split()) + f"_{count}" * (len(texts) > 1)
        firsts.append((name, "".join(letter for letter, _ in rows)))
        numbers += [values for _, values in rows]
    scores, percents = np.split(np.array(numbers), 2, axis=1)
    return _families(firsts, source, Pssms(scores.astype(np.int8), percents.astype(np.uint8)))


def _pssm_rows(lines: list[str], source: str) -> Iterator[tuple[str, list[int]]]:
    for position, line in enumerate(lines, 1):
        start = re.match(rf"\s*{position}\s+([A-Za-z*])\s", line)
        # Older versions leave no space before a score of -10 or less.
        values = list(map(int, re.findall(r"-?\d+(?![\d.])", line)[1 : 1 + 2 * AMINO_ACIDS]))
        if not start or len(values) < 2 * AMINO_ACIDS or max(map(abs, values)) > MOST_SCORE:
            raise InputError(
                f"{source}: the PSSM's row for position {position} is missing or damaged. It needs "
                f"that number, a letter, 20 scores of at most {MOST_SCORE} and 20 percentages."
            )
        yield start[1], values


def _families(firsts: Rows, source: str, known: Pssms | Observations) -> Families:
    plain = SequenceSet.of(firsts, source)
    if certain_alphabet(plain) == DNA:
        raise InputError(f"{source}: looks like DNA, and profiles are for proteins. Translate it.")
    return Families(**vars(plain), known=known)


def write_pssms(stream: TextIO, queries: SequenceSet, pssms: Pssms, scoring: Scoring) -> None:
    """As psiblast's -out_ascii_pssm does, but with no weight of the pseudocounts."""
    scale = ungapped_lambda(scoring)
    odds = np.exp(scale * pssms.scores)
    shares = odds * BACKGROUND / (odds @ BACKGROUND)[:, None]
    information = (shares * np.log2(shares / BACKGROUND)).sum(axis=1).tolist()
    for number in range(len(queries)):
        heading = "".join(f"{letter:>4}" for letter in _AMINO_ACIDS)
        stream.write(
            f"\n{_PSSM_TITLE}, weighted observed percentages rounded down, information per "
            "position, and relative weight of gapless real matches to pseudocounts\n"
            f"{'':9}{heading} {heading}\n"
        )
        for position, at in enumerate(range(*queries.offsets[number : number + 2]), 1):
            scores, percents = ("".join(map(" {:3}".format, each[at].tolist())) for each in pssms)
            letter = chr(queries.letters[at]).upper()
            stream.write(
                f"{position:5} {letter}  {scores} {percents}  {information[at]:.2f} 0.00\n"
            )
        stream.write(f"\n{'':22}K         Lambda\nStandard Ungapped        NA     {scale:.4f}\n")
