"""What a user can ask of the mapper. Light enough for `--help` to import."""

from dataclasses import dataclass

from glsw.errors import OptionError
from glsw.options import require_choice, require_whole

FORMATS = ("sam", "bed", "sites")
TIES = ("first", "random")
MOST_MISMATCHES = 6
SHORTEST_READ = 12
LONGEST_READ = 1000
LONGEST_PAM = 31
IUPAC = {
    "A": "A", "C": "C", "G": "G", "T": "T", "U": "T", "R": "AG", "Y": "CT", "S": "CG", "W": "AT",
    "K": "GT", "M": "AC", "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT",
}  # fmt: skip


@dataclass(frozen=True)
class MapOptions:
    mismatches: int = 2
    all_hits: bool = False
    max_hits: int | None = None
    iupac: bool = False
    pam: str | None = None
    pam_side: int = 3
    unique: bool = False
    ties: str = "first"
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("mismatches", self.mismatches, 0)
        if self.mismatches > MOST_MISMATCHES:
            raise OptionError(
                f"mismatches is {self.mismatches}. Give {MOST_MISMATCHES} or fewer, "
                "or use `glsw compare`."
            )
        if self.max_hits is not None:
            require_whole("max-hits", self.max_hits, 1)
            if not self.all_hits:
                raise OptionError("--max-hits caps --all. Add --all, or drop --max-hits.")
        require_choice("pam-side", str(self.pam_side), ("3", "5"))
        require_choice("ties", self.ties, TIES)
        require_whole("seed", self.seed, 0)
        if self.pam is None:
            if int(self.pam_side) != 3:
                raise OptionError("--pam-side says where --pam lies. Add --pam, such as TTTV.")
        elif not (
            isinstance(self.pam, str)
            and self.pam.isascii()
            and 0 < len(self.pam) <= LONGEST_PAM
            and set(self.pam.upper()) <= set(IUPAC)
        ):
            raise OptionError(
                f"pam is {self.pam!r}. Give 1 to {LONGEST_PAM} bases or ambiguity codes, "
                "such as NGG."
            )

    @property
    def reported(self) -> int | None:
        """Hits per read in the output; None for all."""
        return self.max_hits if self.all_hits else 1

    @property
    def kept(self) -> int | None:
        """Two at least, since the second tells a unique read from an ambiguous one."""
        return None if self.reported is None else max(2, self.reported)
