"""Move stored rows of signals through time, to pair them with delayed torques."""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.models.arm.signals import Signals

_SPAN = 0.1  # on each side of a row [s]


def smooth_jerk(qdd: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Over a long span, as feedback ties the quick part of the acceleration to the torque's."""
    later, earlier = (
        np.column_stack([np.interp(times + side, times, x) for x in qdd.T])
        for side in (_SPAN, -_SPAN)
    )
    return (later - earlier) / (2 * _SPAN)


def jerk_of(qdd: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`smooth_jerk`, or zero where the rows are further apart than its span."""
    return smooth_jerk(qdd, times) * (np.gradient(times) < 2 * _SPAN)[:, None]


def advanced(signals: Signals, rows: np.ndarray, times: np.ndarray, seconds: float) -> np.ndarray:
    """The signals so much later, by Taylor series from the row that is nearest in time."""
    if not seconds:
        return rows
    n, own = signals.n_joints, np.arange(len(rows))
    nearest = np.rint(np.interp(times + seconds, times, own)).astype(int)
    later, left = rows[nearest], (times + seconds - times[nearest])[:, None]
    q, qd, qdd = np.hsplit(later[:, : 3 * n], 3)
    travel, speeds = left * (qd + left / 2 * qdd), qd + left * qdd
    jerk = jerk_of(rows[:, 2 * n : 3 * n], times)
    later[:, : 3 * n] = np.hstack([q + travel, speeds, qdd + left * jerk])
    later[:, 3 * n : signals.hysteresis(0, 0)] = speeds @ signals.axes[:, n:]
    later[:, -n:], turned = rows[:, -n:], travel @ signals.axes
    for scale, play in enumerate(PLAYS):
        states = later[:, signals.hysteresis(scale, 0) : signals.hysteresis(scale + 1, 0)]
        # Going back, a state that has been full for a while stays so.
        held = (np.abs(states) >= 1) & (left < 0)
        states[...] = np.where(held, states, (states + turned / play).clip(-1, 1))
    return later
