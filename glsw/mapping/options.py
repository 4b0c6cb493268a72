"""What a user can ask of the mapper. Light enough for `--help` to import."""

from dataclasses import dataclass

from glsw.errors import OptionError
from glsw.options import require_whole

FORMATS = ("sam", "bed")
MOST_MISMATCHES = 6
SHORTEST_READ = 12
LONGEST_READ = 1000


@dataclass(frozen=True)
class MapOptions:
    mismatches: int = 2
    all_hits: bool = False
    max_hits: int | None = None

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

    @property
    def reported(self) -> int | None:
        """Hits per read in the output; None for all."""
        return self.max_hits if self.all_hits else 1

    @property
    def kept(self) -> int | None:
        """Two at least, since the second tells a unique read from an ambiguous one."""
        return None if self.reported is None else max(2, self.reported)
