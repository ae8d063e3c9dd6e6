"""Signals, and their rates of change at a bounded number of rows."""

import math
from typing import NamedTuple

import numpy as np

from edgeelm.models.motion.stamps import usual_step

FEWEST_PLACES = 48  # that prove anything
MOVED = 0.05  # [rad]; a parked arm that is pushed gives way by less
_PLACES = 2000
_HALF_SPAN = 0.02  # on each side of a row, for its derivatives [s]


class MeasuredMotion(NamedTuple):
    """`t` is (rows,) and the others are (rows, joints)."""

    t: np.ndarray | None
    q: np.ndarray
    qd: np.ndarray | None = None
    qdd: np.ndarray | None = None
    tau: np.ndarray | None = None


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's range, NaN aside."""
    return np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)


class View:
    """Rows spread over the log, each with a row before and a row after.

    Args:
        per_tick: Seconds for each unit of `motion.t`.

    Attributes:
        q, speed, acceleration: (rows, joints), from the positions alone.
        span: (rows, 1) from the row before to the row after [s]; NaN across a break.
    """

    def __init__(self, motion: MeasuredMotion, per_tick: float = 1.0) -> None:
        self.motion, count = motion, len(motion.q)
        t = np.full(count, np.nan) if motion.t is None else motion.t
        # Rows of other topics may lie between the arm's.
        rows = np.flatnonzero(np.isfinite(motion.q[:, 0]))
        period = (usual_step(t[rows[:_PLACES]]) or np.nan) * per_tick
        self.gap = gap = int(np.fmax(1, min(_HALF_SPAN / period, len(rows) // 4)))
        places = np.arange(gap, len(rows) - gap, len(rows) // _PLACES + 1)
        self._before, self.rows, self._after = (rows[places + k] for k in (-gap, 0, gap))
        span = (t[self._after] - t[self._before]) * per_tick
        self.span = np.where((span > 0) & (span < 8 * gap * period), span, np.nan)[:, None]
        self.duration = len(rows) * period
        self.q = motion.q[self.rows].astype(float)
        self.speed = self.rate_of(motion.q)
        # An angle that is kept within one turn jumps by a turn, and that is no motion.
        self.speed[:, np.abs(spread(self.q) - 2 * math.pi + 0.1) < 0.11] = np.nan
        bend = motion.q[self._after] - 2 * self.q + motion.q[self._before]
        self.acceleration = 4 * bend / self.span**2

    def change_of(self, values: np.ndarray) -> np.ndarray:
        return values[self._after].astype(float) - values[self._before]

    def rate_of(self, values: np.ndarray) -> np.ndarray:
        return self.change_of(values) / self.span


def factors(values: np.ndarray, expected: np.ndarray, agreement: float = 0.5) -> np.ndarray:
    """For each joint, `values` over `expected`; NaN unless their squared correlation is enough."""
    both = np.isfinite(values) & np.isfinite(expected)
    varies = spread(values) > 0
    values, expected = (np.where(both, x, 0.0) for x in (values, expected))
    cross, ours, theirs = (x.sum(axis=0) for x in (values * expected, expected**2, values**2))
    # A few spikes, or noise on a parked joint, prove nothing.
    moving = (expected**2 > 0.1 * ours / len(expected)).sum(axis=0) > FEWEST_PLACES
    agrees = varies & moving & (cross**2 > agreement * ours * theirs)
    return np.where(agrees, np.sign(cross) * np.sqrt(theirs / ours), np.nan)
