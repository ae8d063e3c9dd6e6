"""What a NARX network sees: a shift register of past inputs and outputs.

With L lags, row k has the regressors

    u[k], u[k-1], ..., u[k-L],   y[k-1],   y[k-1] - y[k-2], ..., y[k-L+1] - y[k-L]

and the target y[k] - y[k-1]; each entry is all the inputs, or all the outputs, in their order.
Differences keep a quickly sampled or integrating plant well conditioned, in float32 too.
"""

import numpy as np


def n_regressors(n_inputs: int, n_outputs: int, lags: int) -> int:
    return (lags + 1) * n_inputs + lags * n_outputs


class LaggedRuns:
    """Runs laid end to end. `starts` are their first rows, and `sound` the rows fit to use."""

    def __init__(self, U: np.ndarray, Y: np.ndarray, starts: np.ndarray, sound: np.ndarray) -> None:
        self.U, self.Y = U, Y
        numbers = np.arange(len(U))
        began = numbers + 1
        began[sound] = sound * np.isin(sound, starts)
        self._history = numbers - np.maximum.accumulate(began)

    def rows(self, lags: int) -> np.ndarray:
        """The sound rows that follow `lags` sound rows of the same run."""
        return np.flatnonzero(self._history >= lags)

    def regressors(self, rows: np.ndarray, lags: int) -> np.ndarray:
        past = rows[:, None] - np.arange(lags + 1)
        y = self.Y[past[:, 1:]]
        parts = self.U[past], y[:, :1], y[:, :-1] - y[:, 1:]
        return np.hstack([part.reshape(len(rows), -1) for part in parts])

    def changes(self, rows: np.ndarray) -> np.ndarray:
        return self.Y[rows] - self.Y[rows - 1]
