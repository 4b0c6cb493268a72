"""What a user can ask of an analysis, checked in one place. Light enough for `--help` to import."""

import numbers
from dataclasses import dataclass, replace

from glsw.errors import OptionError
from glsw.options import DeviceOptions, require_choice, require_whole


class Unset:
    """Marks a default, which a file may replace. The same value from the user stands."""


class UnsetInt(int, Unset):
    pass


class UnsetFloat(float, Unset):
    pass


class UnsetText(str, Unset):
    pass


KERNELS = ("compute", "fragment")
DEFAULT_MODEL = UnsetText("GTR+G4")
SCORING_MODEL = UnsetText("JC")
CHECKPOINT_SECONDS = 30.0
MOST_CHAINS = 10_000


@dataclass(frozen=True)
class ChainOptions:
    """All that decides the samples, apart from the data, the model and the starting tree."""

    runs: int = UnsetInt(2)
    chains: int = UnsetInt(4)
    seed: int = UnsetInt(1)
    sample_every: int = UnsetInt(100)
    heating: float = UnsetFloat(0.1)
    prior_only: bool = False

    def __post_init__(self) -> None:
        for name, least in ("runs", 1), ("chains", 1), ("seed", 0), ("sample_every", 1):
            require_whole(name.replace("_", "-"), getattr(self, name), least)
            object.__setattr__(self, name, int(getattr(self, name)))  # JSON knows no NumPy integer
        if self.runs * self.chains > MOST_CHAINS:
            raise OptionError(
                f"runs x chains is {self.runs * self.chains:,}. Give {MOST_CHAINS:,} or fewer."
            )
        require_below("heating", self.heating, 100)
        object.__setattr__(self, "heating", float(self.heating))


@dataclass(frozen=True)
class Length:
    """What may change between a run and its continuation."""

    generations: int = UnsetInt(500_000)
    burnin: float = UnsetFloat(0.25)

    def __post_init__(self) -> None:
        require_whole("generations", self.generations, 1)
        require_below("burnin", self.burnin, 1)
        object.__setattr__(self, "burnin", float(self.burnin))


@dataclass(frozen=True)
class BranchPrior:
    """A gamma distribution for the tree's length, and a Dirichlet for the branches' shares."""

    shape: float | None = 1.0  # None makes the branches independent
    rate: float = 0.1
    outer: float = 1.0  # the Dirichlet's weight for a branch to a tip
    inner: float = 1.0


@dataclass(frozen=True)
class Hardware:
    """Naming a kernel asks for OpenGL."""

    device: DeviceOptions
    kernel: str = "auto"

    def __post_init__(self) -> None:
        require_choice("kernel", self.kernel, ("auto", *KERNELS))
        if self.device.device == "cpu" and self.kernel != "auto":
            raise OptionError(
                f"--kernel {self.kernel} runs on OpenGL, not on --device cpu. Drop one of the two."
            )
        if self.device.device == "auto" and self.kernel != "auto":
            object.__setattr__(self, "device", replace(self.device, device="gl"))


def require_below(name: str, value: object, limit: float) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        raise OptionError(f"{name} is {value!r}. Give a number from 0 to below {limit}.")
