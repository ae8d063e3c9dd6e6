"""A log of positions and setpoints, with its motion derived and its unbroken stretches known."""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import LEAP
from edgeelm.kernels.arm.savitzky_golay import Window
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.motion.stamps import usual_step

_STRETCH, _STRETCHES, _FINEST = 8.0, 4, 0.005  # an excerpt: [s], how many, and its rows [s]
_GARBAGE = 30.0  # a setpoint this many times further off than is usual is an error code


def _without_garbage(target_q: np.ndarray, q: np.ndarray) -> np.ndarray:
    off = np.nan_to_num(np.abs(target_q - q), nan=np.inf, posinf=np.inf)
    usual = [np.quantile(np.r_[0.0, joint[joint < 1e8]], 0.95) for joint in off.T]
    return np.where(off < np.maximum(_GARBAGE * np.array(usual), 1.0), target_q, np.nan)


class Runs:
    """The usable rows of a log, in radians.

    Attributes:
        rows: Their places in the log.
        follows: Whether each comes straight after the one before, and not after a restart or gap.
    """

    def __init__(self, t: np.ndarray, q: np.ndarray, target_q: np.ndarray | None = None) -> None:
        with np.errstate(invalid="ignore"):
            self.rows = np.flatnonzero(np.isfinite(t) & (np.abs(q) < 1e8).all(axis=1))
        self.t, self.q = t[self.rows].astype(float), q[self.rows]
        self.target_q: Any = (
            None if target_q is None else _without_garbage(target_q[self.rows], self.q)
        )
        self.period = usual_step(self.t) or 0.01
        steps, moves = np.diff(self.t), np.abs(np.diff(self.q, axis=0)).max(axis=1, initial=0)
        joined = (steps >= 0) & (steps <= 5 * self.period + 0.02) & (moves < LEAP + 30 * steps)
        self.follows = np.r_[False, joined][: len(self.rows)]

    def later(self, values: np.ndarray, seconds: float) -> np.ndarray:
        """(rows, n) `values` so much later. Each stretch holds its first and last."""
        if not seconds or not len(values):
            return values
        starts = np.flatnonzero(~self.follows)
        run = np.cumsum(~self.follows) - 1
        clock = np.cumsum(np.where(self.follows, np.diff(self.t, prepend=0.0), 1.0))
        then = (clock + seconds).clip(clock[starts][run], clock[np.r_[starts[1:], 0] - 1][run])
        return np.column_stack([np.interp(then, clock, column) for column in values.T])

    def excerpt(self) -> np.ndarray:
        """Rows of time, q and target_q: the liveliest stretches, each with its time from 0."""
        rows, length = np.column_stack([self.t, self.q, self.target_q]), int(_STRETCH / self.period)
        known = np.isfinite(rows).all(axis=1)
        runs = np.split(rows[known], np.flatnonzero(np.diff(np.cumsum(~self.follows)[known])) + 1)
        parts = [part for run in runs for part in np.array_split(run, 1 + len(run) // (length + 1))]
        parts.sort(key=lambda part: -np.ptp(part[:, 1:], axis=0).sum())
        kept = [part[:: 1 + int(_FINEST / self.period)].copy() for part in parts[:_STRETCHES]]
        for part in kept:
            part[:, 0] -= part[0, 0]
        return np.vstack(kept).astype(np.float32)

    def motion(self, learned: Window) -> np.ndarray:
        """(rows, 3 n) q, qd and qdd, smoothed as `learned` does."""
        n = self.q.shape[1]
        pieces = CheckedLog(n, self.t, self.q, None).completed(learned)
        return np.vstack([np.empty((0, 3 * n)), *(rows[:, : 3 * n] for _, rows in pieces)])
