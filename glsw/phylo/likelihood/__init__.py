"""Site patterns, what a chain asks of a likelihood, and the float64 answer to it in NumPy.

Every inner node of every chain has two slots for partial likelihoods, numbered 2k and 2k + 1. A
proposal writes to the one that is not in use. Tip t is the slot ~t, which is negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from glsw.phylo.likelihood.models import Floats, Model

ANY_STATE = 15


# An update is five numbers: the slot to write, the children's slots, and their branch lengths.
UPDATE_SIZE = 5
# A request is a model and a flat list of updates. The last is the root's, and writes to no slot.
Request = tuple[Model, list[Any]]
NO_SLOT = -1

_IDENTITY = np.eye(4).ravel()
_BITS = np.array([[1], [2], [4], [8]], np.uint8)
# Each tip can shrink a partial by about 1e-12. Twice this many stay within float64's range.
_MOST_UNSCALED_TIPS = 12
_NO_EXPONENT = -(1 << 30)


@dataclass(frozen=True, eq=False)
class Patterns:
    """An alignment's distinct columns, and how often each occurs."""

    states: NDArray[np.uint8]  # [taxon, pattern], with bits A=1 C=2 G=4 T=8
    weights: NDArray[np.int64]

    @classmethod
    def of(cls, states: NDArray[np.uint8]) -> "Patterns":
        # As one opaque value each, columns sort far faster than with unique's `axis`.
        columns = np.ascontiguousarray(states.T).view(f"V{len(states)}").ravel()
        _, first, weights = np.unique(columns, return_index=True, return_counts=True)
        return cls(np.ascontiguousarray(states[:, first]), weights.astype(np.int64))

    @property
    def taxa(self) -> int:
        return len(self.states)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def shared_states(self) -> NDArray[np.uint8]:
        """Those that every tip allows: what an invariant site could be."""
        shared: NDArray[np.uint8] = np.bitwise_and.reduce(self.states, axis=0)
        return shared

    def split(self, heaviest: int) -> "Patterns":
        """The same sites, with patterns repeated so that none weighs more than `heaviest`."""
        copies = -(-self.weights // heaviest)
        weights = np.full(copies.sum(), heaviest, np.int64)
        weights[copies.cumsum() - 1] = self.weights - (copies - 1) * heaviest
        return Patterns(self.states.repeat(copies, axis=1), weights)

    def padded(self, multiple: int) -> "Patterns":
        padding = (0, -len(self) % multiple)
        states = np.pad(self.states, ((0, 0), padding), constant_values=ANY_STATE)
        return Patterns(states, np.pad(self.weights, padding))


Part = tuple[Patterns, int]  # a partition's sites, and its number of rate categories


def slot_count(taxa: int, chains: int) -> int:
    return 2 * (taxa - 2) * chains


class Likelihood(Protocol):
    name: str

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        """Carry out one request for each of some chains; returns their log-likelihoods."""


class NoData:
    """For sampling the prior."""

    name = "no data"

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        return [0.0] * len(requests)


class Partitioned:
    """Hands each request to the likelihood of its model's partition."""

    def __init__(self, parts: Sequence[Likelihood]) -> None:
        self.name, self._parts = parts[0].name, parts

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        groups: dict[int, list[Request]] = {}
        for request in requests:
            groups.setdefault(request[0].part, []).append(request)
        answers = dict(zip(groups, map(iter, self._evaluate_groups(groups)), strict=True))
        return [next(answers[model.part]) for model, _ in requests]

    def _evaluate_groups(self, groups: dict[int, list[Request]]) -> list[list[float]]:
        return [self._parts[part].evaluate(group) for part, group in groups.items()]


class NumpyLikelihood:
    name = "CPU, NumPy"

    def __init__(self, patterns: Patterns, categories: int, chains: int) -> None:
        slots = slot_count(patterns.taxa, chains)
        self._shape = (categories, 4, len(patterns))
        self._weights = patterns.weights.astype(np.float64)
        self._shared_states = _indicators(patterns.shared_states)
        # Tips go last and backwards, where their negative slots find them.
        self._partials: list[Any] = [np.empty(self._shape) for _ in range(slots)]
        self._partials += [_indicators(states) for states in patterns.states[::-1]]
        self._exponents: list[Any] = [None] * len(self._partials)  # None: all are 0
        self._unscaled_tips = [1] * len(self._partials)
        self._root, self._other = np.empty(self._shape), np.empty(self._shape)

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        with np.errstate(divide="ignore"):  # zero-length branches can make a site impossible
            return [self._total(model, self._prune(model, updates)) for model, updates in requests]

    def _prune(self, model: Model, updates: list[Any]) -> Any:
        """Leaves the root's partials in `_root`, and returns their exponents."""
        partials, exponents, unscaled = self._partials, self._exponents, self._unscaled_tips
        other, matmul = self._other, np.matmul
        matrices = _transitions(model, updates[3::UPDATE_SIZE] + updates[4::UPDATE_SIZE])
        count = len(updates) // UPDATE_SIZE
        for number in range(count):
            slot, first, second = updates[number * UPDATE_SIZE : number * UPDATE_SIZE + 3]
            result = self._root if slot == NO_SLOT else partials[slot]
            matmul(matrices[number], partials[first], result)
            if slot == NO_SLOT and second < 0 and updates[-1] == 0:  # a tip, on no branch
                result *= partials[second]
            else:
                result *= matmul(matrices[count + number], partials[second], other)
            exponent = _sum(exponents[first], exponents[second])
            tips = unscaled[first] + unscaled[second]
            if tips > _MOST_UNSCALED_TIPS:
                shift = np.maximum(np.frexp(result.max(axis=1))[1], -1000)
                result *= np.ldexp(1.0, -shift)[:, None]
                exponent, tips = _sum(exponent, shift), 1
            if slot != NO_SLOT:
                exponents[slot], unscaled[slot] = exponent, tips
        return exponent

    def _total(self, model: Model, exponents: Any) -> float:
        weights = model.spectrum[2]
        invariant = None
        if model.pinv:
            invariant = np.dot([model.pinv * p for p in model.frequencies], self._shared_states)
        if exponents is None:
            sites = weights.dot(self._root.reshape(len(weights), -1))
            logs = np.log(sites if invariant is None else sites + invariant)
        else:
            terms = weights[:4] @ self._root
            exponents = np.where(terms > 0, exponents, _NO_EXPONENT)
            top = exponents.max(axis=0)
            logs = np.log(np.ldexp(terms, exponents - top).sum(axis=0)) + top * log(2)
            if invariant is not None:
                logs = np.logaddexp(logs, np.log(invariant))
        return float(logs.dot(self._weights))


def _indicators(states: Any) -> Floats:
    indicators: Floats = ((states & _BITS) != 0).astype(np.float64)
    return indicators


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _transitions(model: Model, lengths: list[float]) -> Floats:
    """[branch, category, from, to]"""
    decays, projections, _ = model.spectrum
    matrices: Floats = np.expm1(np.multiply.outer(lengths, decays)).reshape(-1, 3).dot(projections)
    matrices += _IDENTITY
    return np.abs(matrices, out=matrices).reshape(len(lengths), -1, 4, 4)  # 0 may round below 0
