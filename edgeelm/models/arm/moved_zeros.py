"""Mend a log whose encoder was re-homed, or drifted, while its speed stayed true.

    slip = change of position - speed * time

The sum of the slips is how far the zero has moved. A false speed, lost samples and the seam
between two runs slip too, so the torques decide: a rigid body has to fit the mended rows better.
"""

import numpy as np

from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.geometry_choice import choose_geometry
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.spans import REACH, moving_average, runs, widened
from edgeelm.robot.chain import Chain

_UNUSUAL = 8.0  # times a joint's median rate of slip
_LEAST_RATE, _LEAST_MOVE = 1e-3, 0.02  # [rad/s or m/s], [rad or m]
_LONGEST_STEP = 0.5  # over which two speeds tell how far a joint went [s]
_MOST_TRIED, _ROWS = 4, 400
_BETTER = 0.05  # by how much the logarithm of a typical joint's error has to fall


def _moves(table: np.ndarray, n: int) -> list[np.ndarray]:
    """For each of the largest slips, (rows, joints) of how far it has moved the zeros."""
    placed = np.flatnonzero(np.isfinite(table[:, 0]))
    (q, qd), times = np.hsplit(table[placed, : 2 * n], 2), table[placed[1:], -1]
    steps = np.diff(table[placed, -1:], axis=0)
    slips = np.diff(q, axis=0) - (qd[1:] + qd[:-1]) / 2 * steps
    slips = ((slips + np.pi) % (2 * np.pi) - np.pi) * (steps < _LONGEST_STEP)
    slips[times < _LONGEST_STEP] = 0  # stored times count periods, which are rough at first
    rates = np.abs(moving_average(slips, times) / moving_average(steps + 1e-9, times))
    unusual = rates > _UNUSUAL * np.median(rates, axis=0) + _LEAST_RATE
    slips *= unusual

    def sizes(run: np.ndarray) -> np.ndarray:
        return np.abs(np.cumsum(slips[run], axis=0)).max(axis=0)

    # Where rows are missing, the zero may have come back unseen.
    gaps = np.maximum(steps[:, 0], np.diff(times, append=table[-1, -1])) >= _LONGEST_STEP
    unseen, anywhere = widened(gaps, times, 2 * REACH), unusual.any(axis=1)
    moves, whole = [], [run for run in runs(anywhere, anywhere) if not unseen[run].any()]
    for run in sorted(whole, key=lambda run: -sizes(run).max())[:_MOST_TRIED]:
        move = np.zeros((len(table), n))
        move[placed[1:]] = slips * np.outer(run, sizes(run) > _LEAST_MOVE)
        moves.append(np.cumsum(move, axis=0))
    return [move for move in moves if move.any()]


def mended(
    dynamics: Dynamics, robot: Chain | None, table: np.ndarray, usable: np.ndarray
) -> np.ndarray | None:
    """Stored rows with one zero for each joint throughout, or None if they have that already.

    Those are the first zeros or the last, whichever suit the kinematics. The `usable` rows judge.
    """
    n, chain = len(dynamics.rigid), dynamics.chain
    if chain is None or not (moves := _moves(table, n)):
        return None
    some = np.flatnonzero(usable)[:: 1 + usable.sum() // _ROWS]

    def without(move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, torque, *_ = Signals(n).split_stored(table[some])
        rows[:, :n] -= move[some]
        return rows, torque

    geometries = [Geometry(chain, dynamics.gains)]
    if geometries[0].is_loose(robot):  # it may have been bent to suit both zeros
        geometries.append(choose_geometry(*without(moves[0]), None, robot, True)[0])

    def cost(move: np.ndarray) -> float:
        problem = RigidProblem(Signals(n), *without(move)).where_sliding()
        return min(geometry.cost(problem) for geometry in geometries) / n

    total = np.zeros((len(table), n))
    least = cost(total)
    for move in moves:
        options = total + move, total + move - move[-1]
        costs = [cost(option) for option in options]
        if min(costs) < least - _BETTER:
            total, least = options[np.argmin(costs)], min(costs)
    return table - np.pad(total, ((0, 0), (0, table.shape[1] - n))) if total.any() else None


def describe_moves(moves: np.ndarray) -> str:
    """What to tell the user, given (rows, joints) of what was taken off the positions."""
    sizes = np.ptp(moves, axis=0)
    joints = ", ".join(f"joint {j + 1} by {sizes[j]:.2g}" for j in np.flatnonzero(sizes))
    return (
        f"An encoder's zero moved during the log, as speeds and torques show: {joints}. The "
        "positions were mended, and the model has the zeros that the log ends in."
    )
