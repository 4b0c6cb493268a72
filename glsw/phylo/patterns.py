"""An alignment's distinct columns, and how often each occurs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ANY_STATE = 15


@dataclass(frozen=True, eq=False)
class Patterns:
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
