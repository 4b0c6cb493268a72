"""What counts as an idle machine."""

import math
from dataclasses import dataclass

from glsw.errors import OptionError


@dataclass(frozen=True)
class IdleRules:
    """A machine is idle while every rule holds. None switches a rule off."""

    input_seconds: float | None = 1.0
    """No keyboard or mouse for this long."""
    cpu_percent: float | None = 10.0
    """Other programs use less than this share of all cores."""
    video_memory_mb: float | None = 64.0
    """Other programs' video memory varies by no more than this. A 4K window takes 32 MB."""

    def __post_init__(self) -> None:
        for option, value, most in (
            ("--idle-input", self.input_seconds, math.inf),
            ("--idle-cpu", self.cpu_percent, 100),
            ("--idle-video", self.video_memory_mb, math.inf),
        ):
            if value is None:
                continue
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not (is_number and math.isfinite(value) and 0 < value <= most):
                limit = f" and at most {most}" if math.isfinite(most) else ""
                raise OptionError(
                    f"{option}: {value!r} cannot be used. Give a number above 0{limit}, or off."
                )
