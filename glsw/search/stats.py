"""Where a search's time went, and how its cells were covered."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from glsw.host.scoring.scores import Tally


@dataclass
class Stats(Tally):
    """What `--stats` writes: totals over all of a Searcher's searches. The stages overlap."""

    device: str = ""
    kernel: str = ""
    cells: int = 0
    padded_cells: int = 0
    seconds: float = 0.0  # scanning and rescoring, once the database is on the device
    load_seconds: float = 0.0
    submissions_ms: list[float] = field(default_factory=list)
    read_seconds: float = 0.0
    setup_seconds: float = 0.0  # waiting for the device; compiling and testing its kernels
    align_seconds: float = 0.0
    write_seconds: float = 0.0
    total_seconds: float = 0.0

    @contextmanager
    def timing(self, name: str, clock: Callable[[], float] = time.perf_counter) -> Iterator[None]:
        started = clock()
        try:
            yield
        finally:
            seconds = clock() - started
            vars(self)[name] += seconds

    def stages(self) -> str:
        seconds = {
            "reading": self.read_seconds,
            "starting": self.setup_seconds + self.load_seconds,
            "scanning": self.seconds,
            "aligning": self.align_seconds,
            "writing": self.write_seconds,
        }
        if (rest := self.total_seconds - sum(seconds.values())) > 0:
            seconds["the rest"] = rest
        each = ", ".join(f"{stage} {value:.2f}" for stage, value in seconds.items())
        return f"{self.total_seconds:.2f} s in all: {each}{'' if rest > 0 else ' (overlapping)'}"

    def rates(self) -> str:
        if not self.cells:
            return "all scores came from the journal"
        rate = f"{_gcups(self.cells, self.seconds)} GCUPS"
        if self.bounded_cells:
            share = self.rescored_cells / self.bounded_cells
            rate = f"{_gcups(self.cells, self.seconds)} effective GCUPS ({share:.1%} rescored"
            exact = _gcups(self.exact_cells, self.exact_seconds)
            rate += f"; exact cells at {exact} GCUPS)" if self.exact_cells else ")"
        work = f"{self.cells:,} cells in {self.seconds:.2f} s"
        return f"{self.device}, {self.kernel} kernel: {work}, {rate}"


def _gcups(cells: int, seconds: float) -> str:
    gcups = cells / max(seconds, 1e-9) / 1e9
    return f"{gcups:,.{3 if gcups < 10 else 0}f}"
