"""The syntax that NEXUS and Newick share: comments, quoted words, commands and blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from glsw.errors import InputError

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


def commands(text: str, source: str) -> Iterator[Command]:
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
