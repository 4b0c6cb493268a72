"""NEXUS: its comments, quoted words and commands, which Newick shares, and its DNA matrix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

from glsw.errors import InputError
from glsw.phylo.io.letters import (
    BITS,
    CODES,
    ONLY_DNA,
    Row,
    is_dna,
    refuse_duplicates,
    refuse_ragged,
    shown,
    squeezed,
)

QUOTED = r"""'[^'\n]*(?:''[^'\n]*)*'|"[^"\n]*\""""
WORD = re.compile(rf"{QUOTED}|\S+")
# A quote inside a word, as in O'Brien or 5'UTR, opens nothing.
_MARK = re.compile(r"""[\[;'"]""")
_OPENING_QUOTE = re.compile(rf"(?<![^\s(),=;\]])(?:{QUOTED})")
_BRACKET = re.compile(r"[\[\]]")
_SIGNATURE = re.compile(r"\s*#\s?nexus", re.IGNORECASE)
_BEGIN = re.compile(r"^\s*begin\s+\w+\s*;", re.IGNORECASE | re.MULTILINE)
_SETTING = re.compile(rf"(\w+)(?:\s*=\s*({QUOTED}|\w+\s*\([^)]*\)|\S+))?")
# Stands for a line end inside a comment, which counts as a line but does not end a matrix row.
_HIDDEN_LINE_END = "\v"

_STATE_SET = re.compile(r"\{[^{}()]*\}|\([^{}()]*\)")
_LETTERS = re.compile(rf"(?:{_STATE_SET.pattern}|[^\s({{]+|\S)+")
_EQUATE = re.compile(rf"(\S)\s*=\s*({_STATE_SET.pattern}|\S)")
_DATA_BLOCKS = ("data", "characters")
_MATRIX_BLOCKS = (*_DATA_BLOCKS, "taxa")  # a matrix there is misplaced, but unmistakable
_FORMAT_KEYS = ("datatype", "interleave", "missing", "gap", "matchchar", "transpose", "nolabels")


@dataclass(frozen=True)
class Statement:
    """The text up to a semicolon, without comments."""

    text: str
    line: int
    closed: bool = True

    def line_at(self, position: int) -> int:
        before = self.text[:position]
        return self.line + before.count("\n") + before.count(_HIDDEN_LINE_END)


@dataclass(frozen=True)
class Command:
    block: str  # in lower case, as is the name
    name: str
    body: Statement

    def settings(self) -> dict[str, str]:
        """Each `key=value` or lone `key`, the keys in lower case."""
        return {key.lower(): unquoted(value) for key, value in _SETTING.findall(self.body.text)}


def is_nexus(text: str) -> bool:
    return bool(_SIGNATURE.match(text) or _BEGIN.search(text[:10_000]))


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return word[1:-1].replace("''", "'")
    return word


def quoted(name: str) -> str:
    """`name` as one word of NEXUS or Newick."""
    if re.fullmatch(r"[A-Za-z0-9_.]+", name):
        return name
    return "'" + name.replace("'", "''") + "'"


def statements(text: str, source: str) -> Iterator[Statement]:
    pieces: list[str] = []
    start = position = 0
    line = 1
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark[0] == "[":
            position = _comment_end(text, mark.start(), source)
            hidden = _HIDDEN_LINE_END * text.count("\n", mark.start(), position)
            pieces += text[start : mark.start()], hidden or " "
            start = position
        elif mark[0] == ";":
            statement = Statement("".join([*pieces, text[start : mark.start()]]), line)
            yield statement
            pieces, start, line = [], position, statement.line_at(len(statement.text))
        elif word := _OPENING_QUOTE.match(text, mark.start()):
            position = word.end()
    if (rest := "".join([*pieces, text[start:]])).strip():
        yield Statement(rest, line, closed=False)


def read_commands(text: str, source: str) -> Iterator[Command]:
    block = ""
    for statement in statements(text, source):
        first = re.match(r"\s*(?:#\s?nexus\s*)?(\w+)", statement.text, re.IGNORECASE)
        # Titles and other stray words between blocks are common, and harmless.
        if begin := re.search(r"(?i)\bbegin\s+(\w+)\s*\Z", statement.text[-200:]):
            block = begin[1].lower()
        elif first and first[1].lower() in ("end", "endblock"):
            block = ""
        elif first and block:
            rest = statement.text[first.end() :]
            body = Statement(rest, statement.line_at(first.end()), statement.closed)
            yield Command(block, first[1].lower(), body)


def _comment_end(text: str, start: int, source: str) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return bracket.end()
    line = text.count("\n", 0, start) + 1
    raise InputError(
        f"{source}, line {line}: the comment that opens here never closes. "
        "Add its ']', or check whether the file is truncated."
    )


def matrix_rows(commands: list[Command], source: str) -> list[Row]:
    matrix = _only_matrix(commands, source)
    settings = _settings(commands[: commands.index(matrix)])
    _refuse_unusable(settings, source)
    if not matrix.body.closed:
        raise InputError(f"{source}: ends inside the matrix, with no ';'. Is the file truncated?")
    if matrix.body.text.lower().split()[-1:] in (["end"], ["endblock"]):
        raise InputError(f"{source}: the matrix has no ';' before 'end'. Add one.")
    sites = _count(settings, "nchar", source)
    taxa = _count(settings, "ntax", source) if "ntax" in settings else None
    spelling = _Spelling(settings)
    lines = [
        (unquoted(name[0]), spelling.plain(line[name.end() :]))
        for line in matrix.body.text.split("\n")
        if (name := WORD.search(line))
    ]
    if _is_on(settings, "interleave"):
        rows = _interleaved(lines, taxa, sites, source)
    elif len(lines) == taxa:
        rows = lines
    else:
        rows = _sequential(matrix.body.text, sites, spelling)
    declared_or_not = _joined(lines)
    if len(declared_or_not) == taxa and all(len(row[1]) == sites for row in declared_or_not):
        rows = declared_or_not
    refuse_ragged(rows, sites, source, "nchar says")
    if taxa not in (None, len(rows)):
        raise InputError(
            f"{source}: ntax says {taxa:,} taxa, but the matrix has {len(rows):,}. "
            "Correct ntax, or restore the missing rows."
        )
    if "matchchar" in settings and rows and "." in rows[0][1]:
        raise InputError(
            f"{source}: the first row, {shown(rows[0][0])}, has the match character, with "
            "nothing to match. Put the row that is written in full first."
        )
    return rows


class _Spelling:
    """Rewrites a file's own symbols as IUPAC codes, with "." for a match."""

    def __init__(self, settings: dict[str, str]) -> None:
        symbols = {
            symbol: _STATE_SET.sub(self._code, meaning)
            for symbol, meaning in _EQUATE.findall(settings.get("equate", ""))
        }
        for key, usual in ("missing", "?"), ("gap", "-"), ("matchchar", "."):
            if len(symbol := settings.get(key, "")) == 1:
                symbols[symbol] = usual
        self._table = {
            ord(case[0]): meaning
            for symbol, meaning in symbols.items()
            for case in (symbol.lower(), symbol.upper())
        }

    def plain(self, text: str) -> str:
        letters = squeezed(text).translate(self._table)
        return _STATE_SET.sub(self._code, letters) if "{" in letters or "(" in letters else letters

    @staticmethod
    def _code(states: re.Match[str]) -> str:
        members = re.sub(r"[\s,/]", "", states[0][1:-1]) or states[0][0]
        # A member that is no base stays in place, to be reported with its site.
        foreign = [member for member in members if member not in BITS]
        return foreign[0] if foreign else CODES[reduce(or_, (BITS[member] for member in members))]


def _only_matrix(commands: list[Command], source: str) -> Command:
    matrices = [c for c in commands if c.block in _MATRIX_BLOCKS and c.name == "matrix"]
    if len(matrices) == 1:
        return matrices[0]
    if matrices:
        for matrix in matrices:
            _refuse_unusable(_settings(commands[: commands.index(matrix)]), source)
        raise InputError(f"{source}: has {len(matrices)} matrices. Join them, or keep one.")
    cure = "Give a file with a data or characters block."
    for command in commands:
        if command.name == "execute":
            cure = f"Give the file that it executes, {shown(command.body.text.strip())}."
        elif command.block in _DATA_BLOCKS:
            cure = "Is it truncated, or is a ';' missing before 'matrix'?"
    raise InputError(f"{source}: has no matrix. {cure}")


def _settings(commands: list[Command]) -> dict[str, str]:
    settings = {}
    for command in commands:
        if command.block in _MATRIX_BLOCKS and command.name in ("dimensions", "format"):
            for key, value in command.settings().items():
                # MrBayes and PAUP* take abbreviations, and "interleaved" is a common slip.
                full = [k for k in _FORMAT_KEYS if k.startswith(key) or key.startswith(k)]
                settings[full[0] if len(full) == 1 else key] = value
    return settings


def _is_on(settings: dict[str, str], key: str) -> bool:
    return settings.get(key, "no").lower() not in ("no", "n", "false")


def _refuse_unusable(settings: dict[str, str], source: str) -> None:
    datatype = settings.get("datatype", "dna")
    kinds = re.findall(r"(\w+)\s*:", datatype) or [datatype]
    if any(kind.lower() not in ("dna", "rna", "nucleotide") for kind in kinds):
        kind = re.split(r"\W", datatype.lower())[0]
        cure = " Put the DNA in a file of its own." if kind == "mixed" else ""
        raise InputError(
            f"{source}: holds {kind} data (datatype {shown(datatype)}). {ONLY_DNA}{cure}"
        )
    unlabelled = "labels" in settings and not _is_on(settings, "labels")
    if unlabelled or _is_on(settings, "transpose") or _is_on(settings, "nolabels"):
        raise InputError(
            f"{source}: the matrix is transposed or has no labels. "
            "Save it with one named row for each taxon."
        )


def _count(settings: dict[str, str], key: str, source: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", settings.get(key, "")):
        raise InputError(
            f"{source}: {key} is missing or not a whole number. "
            "Put 'dimensions ntax=... nchar=...;' before the matrix."
        )
    return int(settings[key])


def _joined(lines: list[Row]) -> list[Row]:
    pieces: dict[str, list[str]] = {}
    for name, letters in lines:
        pieces.setdefault(name, []).append(letters)
    return [(name, "".join(parts)) for name, parts in pieces.items()]


def _interleaved(lines: list[Row], taxa: int | None, sites: int, source: str) -> list[Row]:
    rows = _joined(lines)
    names = [name for name, _ in lines]
    if any(len(letters) != sites for _, letters in rows):
        refuse_duplicates(names[: taxa or len(rows)], source)
    if taxa and len(rows) > taxa and len(rows[taxa][1]) != sites:
        raise InputError(
            f"{source}: {shown(rows[taxa][0])} is not in the matrix's first block. "
            "Spell each name the same way in every block."
        )
    return rows


def _sequential(text: str, sites: int, spelling: _Spelling) -> list[Row]:
    """Rows that may be wrapped, so that only the count of sites says where one ends."""
    rows = []
    position = 0
    while name := WORD.search(text, position):
        position, pieces, count = name.end(), [], 0
        while word := _LETTERS.search(text, position):
            letters = spelling.plain(word[0])
            new_line = "\n" in text[position : word.start()]
            if count == sites or (count > sites and (new_line or not is_dna(letters))):
                break
            # A short row must not swallow the next taxon's name.
            if count and new_line and not is_dna(letters[:10]):
                break
            pieces.append(letters)
            position, count = word.end(), count + len(letters)
        rows.append((unquoted(name[0]), "".join(pieces)))
    return rows
