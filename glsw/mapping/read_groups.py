"""`--read-group`: from what a user typed to SAM's header line and tag."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from glsw.errors import OptionError

_FIELD = re.compile(r"([A-Za-z][A-Za-z0-9]):([ -~]+)")
_CURE = r"Give a name, or fields such as '@RG\tID:run1\tSM:liver', in plain ASCII on one line."


class ReadGroup(NamedTuple):
    id: str
    line: str

    @classmethod
    def of(cls, text: str) -> "ReadGroup":
        r"""A name, which is then the sample's too; or fields, split by tabs or \t as for bwa."""
        parts = re.split(r"\t|\\t", text)
        if len(parts) == 1 and not text.startswith(("ID:", "@RG")):
            parts = [f"ID:{text}", f"SM:{text}"]
        parts = parts[parts[0] == "@RG" :]
        fields = {match[1]: match[2] for part in parts if (match := _FIELD.fullmatch(part))}
        if len(fields) < len(parts) or "ID" not in fields:
            raise OptionError(f"read-group is {text!r}. {_CURE}")
        return cls(fields["ID"], "\t".join(["@RG", *parts]) + "\n")


def read_groups(texts: Sequence[str], file_count: int) -> list[ReadGroup]:
    """One for each file, or none."""
    if len(texts) not in (0, 1, file_count):
        raise OptionError(
            f"--read-group is given {len(texts)} times, and READS {file_count}. "
            "Give it once, or once for each file."
        )
    groups = [ReadGroup.of(text) for text in texts]
    if len({group.id for group in groups}) < len(set(groups)):
        raise OptionError("two different read groups have the same ID. Give each its own.")
    return groups * file_count if len(groups) == 1 else groups
