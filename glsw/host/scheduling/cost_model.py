"""Predicts how long a submission takes, and keeps fitting itself to the device.

The model is Ino, Munekawa and Hagihara's: seconds = X * cells + Y * calls. They fit X and Y once
per card. Here a Kalman filter tracks their logarithms, which keeps both positive and makes every
error relative.
"""

import math

import numpy as np

# The first guess is a device slower than any real one.
_FIRST_SECONDS_PER_CELL = 1e-7
_FIRST_SECONDS_PER_CALL = 2e-4
_FIRST_CALLS = 32
_GROWTH = 32  # a submission may be this many times the largest so far

# A change of clock speed or of load moves both coefficients, so they drift mostly together.
_TOGETHER = np.array([[1.0, 0.9], [0.9, 1.0]])
_DRIFT = 0.02
_NOISE = 0.04
_SURPRISE = 0.25  # an error past this is a change in the device, not noise


class CostModel:
    def __init__(self) -> None:
        self._logarithms = np.log([_FIRST_SECONDS_PER_CELL, _FIRST_SECONDS_PER_CALL])
        self._covariance = np.diag([4.0, 1.0])
        self._per_cell, self._per_call = _FIRST_SECONDS_PER_CELL, _FIRST_SECONDS_PER_CALL
        self._most_cells = math.inf
        self._most_calls = _FIRST_CALLS
        self._longest = 0.0
        self.scatter = 0.0  # typical relative error of recent predictions

    def predict(self, cells: int, calls: int) -> float:
        return self._per_cell * cells + self._per_call * calls

    def room(self, seconds: float, cells: int, calls: int) -> float:
        """Cells that one more call may add to a submission that is to last `seconds`."""
        if calls >= self._most_calls:
            return 0.0
        by_time = (seconds - self.predict(cells, calls + 1)) / self._per_cell
        return max(0.0, min(by_time, self._most_cells - cells))

    def observe(self, cells: int, calls: int, seconds: float) -> None:
        seconds = max(seconds, 1e-6)
        predicted = self.predict(cells, calls)
        error = math.log(seconds / predicted)
        shares = np.array([self._per_cell * cells, self._per_call * calls]) / predicted
        # The scrap at the end of a job is mostly latency, and says little about throughput.
        size = max(seconds, predicted)
        is_scrap = size < self._longest / 4
        self._longest = max(seconds, self._longest * 0.9)

        covariance = self._covariance + _TOGETHER * _DRIFT**2
        if abs(error) > _SURPRISE and not is_scrap:
            covariance = covariance + _TOGETHER * error**2
        elif not is_scrap:
            self.scatter += (abs(error) - self.scatter) / 8
        noise = 1.0 if is_scrap else _NOISE
        gain = covariance @ shares / (shares @ covariance @ shares + noise**2)
        self._logarithms += gain * error
        self._covariance = covariance - np.outer(gain, shares @ covariance)
        self._per_cell, self._per_call = map(float, np.exp(self._logarithms))

        known = 0 if math.isinf(self._most_cells) else self._most_cells
        self._most_cells = max(known, _GROWTH * max(cells, 1))
        self._most_calls = max(self._most_calls, _GROWTH * calls)
