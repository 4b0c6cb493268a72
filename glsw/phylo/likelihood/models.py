"""Substitution models: their parameters, their eigensystems, and IQ-TREE's spelling of them."""

import re
from array import array
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import exp, lgamma, log, sqrt
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from glsw.errors import OptionError

Floats = NDArray[np.float64]
Values = tuple[float, ...]

CATEGORIES = 4  # of gamma rates
EQUAL_RATES = (1 / 6,) * 6
EQUAL_FREQUENCIES = (0.25,) * 4
LEAST_ALPHA, MOST_ALPHA = 1e-4, 1e3
LEAST_SHARE = 1e-6  # of a frequency or a rate

COLUMNS = {
    "kappa": ["kappa"],
    "kappa_ct": ["kappa(C<->T)"],
    "rates": [f"r({a}<->{b})" for a, b in ("AC", "AG", "AT", "CG", "CT", "GT")],
    "frequencies": [f"pi({base})" for base in "ACGT"],
    "alpha": ["alpha"],
    "pinv": ["pinvar"],
}
_FAMILIES = {
    "JC": (),
    "F81": ("frequencies",),
    "K80": ("kappa",),
    "TNE": ("kappa", "kappa_ct"),
    "TN": ("kappa", "kappa_ct", "frequencies"),
    "SYM": ("rates",),
    "HKY": ("kappa", "frequencies"),
    "GTR": ("rates", "frequencies"),
}
_ALIASES = {"JC69": "JC", "K2P": "K80", "HKY85": "HKY", "TN93": "TN", "TRN": "TN"}
_SUFFIXES = {"I": "pinv", "G": "alpha", "G4": "alpha"}
_SUFFIXES |= dict.fromkeys(("F", "FQ", "FO", "FU"), "frequencies")
_STARTS = {"kappa": 1.0, "kappa_ct": 1.0, "alpha": 1.0, "pinv": 0.1}
_LEAST_COUNTED = 1e-4  # IQ-TREE's floor for the frequency of a base
_EXAMPLES = {
    "kappa": "{4.0} after the name",
    "kappa_ct": "for TN, two values such as {4.0,6.0}",
    "rates": "{1.5,6.0,0.8,0.4,9.0} after the name",
    "frequencies": "+F, +F{0.3,0.2,0.2,0.3} or +FQ",
    "pinv": "+I{0.2}",
    "alpha": "+G4{0.5}",
}
_TERM = re.compile(r"(\w+)(?:\{([^{}]*)\})?")


@dataclass(frozen=True)
class Model:
    """Values for every parameter. States go A C G T, and rates AC AG AT CG CT GT."""

    rates: Values = EQUAL_RATES
    frequencies: Values = EQUAL_FREQUENCIES
    kappa: float | None = None  # stands in for `rates`
    alpha: float | None = None
    pinv: float = 0.0
    kappa_ct: float | None = None  # with it, `kappa` is for A<->G alone
    speed: float = 1.0  # multiplies every branch
    part: int = 0  # the partition that it is for

    @property
    def categories(self) -> int:
        return 1 if self.alpha is None else CATEGORIES

    @property
    def category_rates(self) -> list[float]:
        rates = (1.0,) if self.alpha is None else gamma_rates(self.alpha)
        return [rate * self.speed / (1 - self.pinv) for rate in rates]

    @property
    def eigensystem(self) -> tuple[Floats, Floats, Floats]:
        """P(t)[i, j] = (i == j) + the sum over k of expm1(values[k] t) right[k, i] left[k, j]."""
        ag, ct = self.kappa, self.kappa_ct
        rates = self.rates if ag is None else (1.0, ag, 1.0, 1.0, ag if ct is None else ct, 1.0)
        return _eigensystem(rates, self.frequencies)

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats, Floats]:
        """For NumPy: decays [category, k], projections [k, ij], weights [category and state]."""
        values, right, left = self.eigensystem
        projections = (right[:, :, None] * left[:, None, :]).reshape(3, 16)
        share = (1 - self.pinv) / self.categories
        weights = np.array([share * each for each in self.frequencies] * self.categories)
        return np.multiply.outer(self.category_rates, values), projections, weights

    @cached_property
    def packed(self) -> bytes:
        return array("f", self.numbers).tobytes()

    @cached_property
    def numbers(self) -> list[float]:
        """For shaders and compiled code: `Model` of phylo_pruning.glsl, then the frequencies."""
        values, right, left = self.eigensystem
        rates = (self.category_rates * CATEGORIES)[:CATEGORIES]
        vectors = [*right.ravel().tolist(), *left.ravel().tolist(), *values.tolist(), self.pinv]
        return [*vectors, *rates, *self.frequencies]


@lru_cache(maxsize=256)
def _eigensystem(rates: Values, frequencies: Values) -> tuple[Floats, Floats, Floats]:
    """Of Q, scaled to a mean rate of 1 and made symmetric; the eigenvalue 0 is left out."""
    ac, ag, at, cg, ct, gt = rates
    a, c, g, t = frequencies
    leaving = (
        ac * c + ag * g + at * t,
        ac * a + cg * g + ct * t,
        ag * a + cg * c + gt * t,
        at * a + ct * c + gt * g,
    )
    mean_rate = a * leaving[0] + c * leaving[1] + g * leaving[2] + t * leaving[3]
    lower_triangle = [
        [-leaving[0], 0.0, 0.0, 0.0],
        [ac * sqrt(a * c), -leaving[1], 0.0, 0.0],
        [ag * sqrt(a * g), cg * sqrt(c * g), -leaving[2], 0.0],
        [at * sqrt(a * t), ct * sqrt(c * t), gt * sqrt(g * t), -leaving[3]],
    ]
    values, vectors = np.linalg.eigh(lower_triangle)
    vectors, roots = vectors.T[:3], np.sqrt(frequencies)
    return values[:3] / mean_rate, vectors / roots, vectors * roots


@dataclass(frozen=True)
class ModelChoice:
    """Where a chain starts, and which parameters it samples. The others stay as they are."""

    start: Model
    free: tuple[str, ...]
    text: str = field(compare=False)
    counts_bases: bool = False  # +F, whose frequencies are those of the data

    def for_data(self, states: NDArray[np.uint8]) -> "ModelChoice":
        if not self.counts_bases:
            return self
        return replace(self, start=replace(self.start, frequencies=base_frequencies(states)))

    def fixed(self) -> Model:
        if self.free:
            missing = "; ".join(_EXAMPLES[name] for name in self.free)
            _refuse(self.text, f"Scoring needs a value for every parameter, as in: {missing}")
        return self.start


def parse_model(text: str) -> ModelChoice:
    """From "GTR+I+G4", or with values that fix parameters: "HKY{4}+F{.3,.2,.2,.3}+G4{0.5}"."""
    (family, values), *suffixes = _terms(text)
    family = _ALIASES.get(family, family)
    if family not in _FAMILIES:
        _refuse(text, "Choose from JC, F81, K80, HKY, TNe, TN, SYM and GTR, with +F, +I and +G4")
    given: dict[str, Values | None] = dict.fromkeys(_FAMILIES[family])
    if values is not None:
        given |= _exchange_values(text, family, values)
    seen = set()
    for suffix, values in suffixes:
        name = _SUFFIXES.get(suffix)
        if name is None or name in seen or (suffix in ("FQ", "FO") and values):
            _refuse(text, f"+{suffix} does not fit. Add +I, +G4, and +F, +FO or +FQ, each once")
        if suffix == "FU" and values is None:
            _refuse(text, "+FU needs four frequencies in braces")
        seen.add(name)
        given[name] = values or (EQUAL_FREQUENCIES if suffix in ("F", "FQ") else None)
    free = tuple(name for name in COLUMNS if name in given and given[name] is None)
    settings: dict[str, Any] = {name: _STARTS[name] for name in free if name in _STARTS}
    settings |= {name: _checked(text, name, each) for name, each in given.items() if each}
    return ModelChoice(replace(Model(), **settings), free, text, ("F", None) in suffixes)


def base_frequencies(states: NDArray[np.uint8]) -> Values:
    """As IQ-TREE counts them: in eight rounds, which share out each ambiguous letter and gap."""
    counts = sum(np.bincount(row, minlength=16) for row in states)
    allowed, shares = (np.arange(1, 16)[:, None] >> np.arange(4)) & 1, np.full(4, 0.25)
    for _ in range(8):
        parts = allowed * np.maximum(shares, 1e-300)
        shares = np.asarray(counts)[1:] @ (parts / parts.sum(axis=1, keepdims=True)) / states.size
    shares = np.maximum(shares, _LEAST_COUNTED)
    shares[shares.argmax()] += 1 - shares.sum()
    return tuple(shares.tolist())


def _exchange_values(text: str, family: str, values: Values) -> dict[str, Values]:
    """What the braces after a model's name fix."""
    if family in ("JC", "F81"):
        _refuse(text, f"{family} has no parameters that go there. Drop the braces")
    if "kappa_ct" not in _FAMILIES[family]:
        return {_FAMILIES[family][0]: values}
    if len(values) != 2:
        _refuse(text, "Give TN two rates, AG and CT, relative to the transversions")
    return {"kappa": values[:1], "kappa_ct": values[1:]}


def _terms(text: str) -> list[tuple[str, Values | None]]:
    terms = []
    # A + inside braces belongs to a number.
    for term in re.split(r"\+(?![^{]*\})", "".join(str(text).upper().split())):
        match = _TERM.fullmatch(term)
        if not match:
            _refuse(text, "Write it as GTR+I+G4, with any values in braces, and put it in quotes")
        try:
            values = None if match[2] is None else tuple(map(float, re.split("[,/]", match[2])))
        except ValueError:
            _refuse(text, f"{{{match[2]}}} is not a list of numbers. Separate them with commas")
        terms.append((match[1], values))
    return terms


def _checked(text: str, name: str, values: Values) -> float | Values:
    if name == "rates":
        values = (*values, 1.0) if len(values) == 5 else values
        if len(values) != 6 or not all(0 <= each <= 1e9 for each in values) or sum(values) == 0:
            _refuse(text, "Give GTR five rates of 0 or more, AC AG AT CG CT, relative to GT")
    elif name == "frequencies":
        if len(values) != 4 or not (min(values) >= LEAST_SHARE and abs(sum(values) - 1) < 0.02):
            _refuse(text, "Give +F four frequencies above 0, A C G T, that add up to 1")
    else:
        low, high = {"alpha": (LEAST_ALPHA, MOST_ALPHA), "pinv": (0, 0.9999)}.get(name, (0, 1e6))
        if len(values) != 1 or not low <= values[0] <= high:
            _refuse(text, f"Give {name} one value, from {low:g} to {high:g}")
        return values[0]
    return tuple(each / sum(values) for each in values)


def _refuse(text: str, cure: str) -> NoReturn:
    raise OptionError(f"model is {text!r}. {cure}.")


@lru_cache(maxsize=256)
def gamma_rates(alpha: float) -> tuple[float, ...]:
    """Yang's discrete gamma: the mean rate of each quarter of a distribution with mean 1."""
    shares = [0.0]  # of the mean, below each boundary between categories
    for boundary in range(1, CATEGORIES):
        log_x = _log_quantile(alpha, boundary / CATEGORIES)
        shares.append(exp(_log_distribution(alpha + 1, log_x)[0]))
    return tuple(CATEGORIES * (high - low) for low, high in pairwise([*shares, 1.0]))


def _log_quantile(shape: float, probability: float) -> float:
    """Newton's method in logarithms, where the curve is concave and tiny shapes cannot underflow.

    It starts below the answer, and so never overshoots.
    """
    target = log(probability)
    log_x = (target + lgamma(shape + 1)) / shape
    while True:
        value, slope = _log_distribution(shape, log_x)
        log_x += (target - value) / slope
        if target - value < 1e-8:  # the step just taken has squared this error
            return log_x


def _log_distribution(shape: float, log_x: float) -> tuple[float, float]:
    """ln of the regularised lower incomplete gamma function, and its slope against ln x."""
    x = exp(log_x)
    series = term = 1.0
    divisor = shape
    while term > 1e-17:
        divisor += 1
        term *= x / divisor
        series += term
    return shape * log_x - x - lgamma(shape + 1) + log(series), shape / series
