"""Find the delay between a log's torques and its motion, and pair the rows up anew."""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.signals import Signals

_STEP, _LONGEST = 0.008, 0.12  # [s]
_ROWS = 1000
_WORTH = 0.04  # by which the log of a typical joint's squared error must fall
_SPAN = 0.1  # on each side of a row [s]


def jerk_of(qdd: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Over a long span, as feedback ties the quick part of the acceleration to the torque's."""
    later, earlier = (
        np.column_stack([np.interp(times + side, times, x) for x in qdd.T])
        for side in (_SPAN, -_SPAN)
    )
    dense = np.gradient(times) < 2 * _SPAN
    return (later - earlier) / (2 * _SPAN) * dense[:, None]


def advanced(signals: Signals, rows: np.ndarray, times: np.ndarray, seconds: float) -> np.ndarray:
    """The signals so much later, by Taylor series from the row that is nearest in time."""
    if not seconds:
        return rows
    n, own = signals.n_joints, np.arange(len(rows))
    nearest = np.rint(np.interp(times + seconds, times, own)).astype(int)
    later, left = rows[nearest], (times + seconds - times[nearest])[:, None]
    q, qd, qdd = np.hsplit(later[:, : 3 * n], 3)
    travel, speeds = left * (qd + left / 2 * qdd), qd + left * qdd
    qdd = rows[:, 2 * n : 3 * n]
    later[:, : 3 * n] = np.hstack([q + travel, speeds, qdd + seconds * jerk_of(qdd, times)])
    later[:, 3 * n : signals.hysteresis(0, 0)] = speeds @ signals.axes[:, n:]
    later[:, -n:], turned = rows[:, -n:], travel @ signals.axes
    for scale, play in enumerate(PLAYS):
        states = later[:, signals.hysteresis(scale, 0) : signals.hysteresis(scale + 1, 0)]
        # Going back, a state that has been full for a while stays so.
        held = (np.abs(states) >= 1) & (left < 0)
        states[...] = np.where(held, states, (states + turned / play).clip(-1, 1))
    return later


def find_delay(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
) -> float:
    """Seconds by which the motion follows the torque, or 0 if held-out rows gain little by it."""
    signals, some = Signals(torque.shape[1]), slice(None, None, 1 + len(rows) // _ROWS)

    def cost(delay: float) -> float:
        problem = RigidProblem(signals, advanced(signals, rows, times, delay)[some], torque[some])
        left = held_out_share(problem, geometry.chain, geometry.gains)
        return float(np.log(left * problem.sizes(problem.torque) ** 2).mean())

    costs = {step: cost(step * _STEP) for step in (-1, 0, 1)}
    while (best := min(costs, key=costs.__getitem__)) in (min(costs), max(costs)):
        if abs(best) * _STEP >= _LONGEST:
            return 0.0  # no delay, but something else that a shift in time happens to fit
        costs[best + np.sign(best)] = cost((best + np.sign(best)) * _STEP)
    before, least, after = (costs[best + side] for side in (-1, 0, 1))
    if least > costs[0] - _WORTH:
        return 0.0
    return float(_STEP * (best + (before - after) / (2 * (before + after - 2 * least) + 1e-12)))
