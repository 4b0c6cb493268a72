"""The thesis's style of arguments: `name=value`, and bare switches."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from glsw.errors import OptionError

_OPPOSITES = (("rtt", "nortt"), ("random", "norandom"))


@dataclass(frozen=True)
class Word:
    names: tuple[str, ...]  # the first is the one that `read_words` reports
    value: str  # what follows "=", as the help shows it; empty for a switch
    help: str


def read_words(given: Iterable[str], known: Sequence[Word], command: str) -> dict[str, str]:
    """Each word's value, under its first name. Names may be in any case."""
    words = {name.lower(): (name, word) for word in known for name in word.names}
    values: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if name.lower() not in words:
            nearest = difflib.get_close_matches(name.lower(), words, n=1, cutoff=0.5)
            hint = f" (did you mean {words[nearest[0]][0]}?)" if nearest else ""
            raise OptionError(f"unknown argument {name!r}{hint}. See `{command} --help`.")
        _, word = words[name.lower()]
        if word.value and not value:
            raise OptionError(f"{name} needs a value. Write {name}={word.value}, with no spaces.")
        if equals and not word.value:
            raise OptionError(f"{name} takes no value. Write it alone.")
        if values.setdefault(word.names[0], value) != value:
            raise OptionError(f"{word.names[0]} is given twice. Drop one.")
    for one, other in _OPPOSITES:
        if one in values and other in values:
            raise OptionError(f"{one} cannot go with {other}. Drop one.")
    return values


def described(known: Sequence[Word]) -> str:
    """A table for `--help`."""
    rows = [(", ".join(w.names) + (f"={w.value}" if w.value else ""), w.help) for w in known]
    return "\n".join(f"  {names:<22}{text}" for names, text in rows)


def kernel_or_shader(text: str, names: Sequence[str]) -> str | Path:
    """What `fp` means: one of `names`, or else a file."""
    if text.lower() in names:
        return text.lower()
    path = Path(text).expanduser()
    if path.is_file():
        return path
    nearest = difflib.get_close_matches(text.lower(), names, n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    raise OptionError(
        f"fp={text} is neither a kernel nor a file{hint}. "
        f"Choose from {', '.join(names)}, or give the path of a GLSL fragment shader."
    )
