"""Mend a log whose encoder was re-homed, or drifted, while its speed stayed true.

    slip = change of position - speed * time

The sum of the slips is how far the zero has moved. A false speed, lost samples and the seam
between two runs slip too, so the torques decide: a rigid body has to fit the mended rows better.
At a seam, `seam_zeros` seeks the move from the torques alone.
"""

import numpy as np

from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.geometry_choice import choose_geometry
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.rigid_majority import LEAST_SECONDS
from edgeelm.models.arm.seam_zeros import CHANCE, is_convincing, zero_steps
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.spans import REACH, moving_average, runs, widened
from edgeelm.robot.chain import Chain

_UNUSUAL = 8.0  # times a joint's median rate of slip
_LEAST_RATE, _LEAST_MOVE = 1e-3, 0.02  # [rad/s or m/s], [rad or m]
_LONGEST_STEP = 0.5  # over which two speeds tell how far a joint went [s]
_MOST_TRIED, _MOST_SEAMS, _ROWS = 4, 32, 400
_BETTER = 0.05  # by how much the logarithm of a typical joint's error has to fall


class _Slips:
    """Of each joint, at each step between two stored rows that have positions."""

    def __init__(self, table: np.ndarray, n: int) -> None:
        placed = np.flatnonzero(np.isfinite(table[:, 0]))
        (q, qd), times = np.hsplit(table[placed, : 2 * n], 2), table[placed[1:], -1]
        steps = np.diff(table[placed, -1:], axis=0)
        slips = np.diff(q, axis=0) - (qd[1:] + qd[:-1]) / 2 * steps
        slips = ((slips + np.pi) % (2 * np.pi) - np.pi) * (steps < _LONGEST_STEP)
        slips[times < _LONGEST_STEP] = 0  # stored times count periods, which are rough at first
        rates = np.abs(moving_average(slips, times) / moving_average(steps + 1e-9, times))
        self._unusual = rates > _UNUSUAL * np.median(rates, axis=0) + _LEAST_RATE
        self._slips, self._times, self._rows, self._shape = (
            slips,
            times,
            placed[1:],
            (len(table), n),
        )
        self._blind = steps[:, 0] >= _LONGEST_STEP
        self._gaps = self._blind | (np.diff(times, append=table[-1, -1]) >= _LONGEST_STEP)

    def _summed(self, slips: np.ndarray) -> np.ndarray:
        move = np.zeros(self._shape)
        move[self._rows] = slips
        return np.cumsum(move, axis=0)

    def moves(self) -> list[np.ndarray]:
        """For each of the largest slips, (rows, joints) of how far it has moved the zeros."""
        slips, anywhere = self._slips * self._unusual, self._unusual.any(axis=1)

        def sizes(run: np.ndarray) -> np.ndarray:
            return np.abs(np.cumsum(slips[run], axis=0)).max(axis=0)

        # Where rows are missing, the zero may have come back unseen.
        unseen = widened(self._gaps, self._times, 2 * REACH)
        whole = [run for run in runs(anywhere, anywhere) if not unseen[run].any()]
        largest = sorted(whole, key=lambda run: -sizes(run).max())[:_MOST_TRIED]
        moves = (self._summed(slips * np.outer(run, sizes(run) > _LEAST_MOVE)) for run in largest)
        return [move for move in moves if move.any()]

    def reckoned(self, joints: np.ndarray) -> np.ndarray:
        """The move by all of these joints' slips: a drift through most of a log is not unusual."""
        return self._summed(self._slips * joints)

    def seams(self) -> np.ndarray:
        """(seams, rows) which rows follow each of the largest jumps and gaps."""
        jumps = np.where(self._blind, np.inf, np.abs(self._slips).max(axis=1))
        largest = np.argsort(-jumps)[: min(np.sum(jumps > _LEAST_MOVE), _MOST_SEAMS)]
        return np.arange(self._shape[0]) >= self._rows[largest, None]


def mended(
    dynamics: Dynamics, robot: Chain | None, table: np.ndarray, usable: np.ndarray
) -> np.ndarray | None:
    """Stored rows with one zero for each joint throughout, or None if they have that already.

    Those are the first zeros or the last, whichever suit the kinematics. The `usable` rows judge.
    """
    n, chain = len(dynamics.rigid), dynamics.chain
    if chain is None:
        return None
    some = np.flatnonzero(usable)[:: 1 + usable.sum() // _ROWS]

    def without(move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, torque, *_ = Signals(n).split_stored(table[some])
        rows[:, :n] -= move[some]
        return rows, torque

    slips, geometry = _Slips(table, n), Geometry(chain, dynamics.gains)
    total, seams, sought = np.zeros((len(table), n)), slips.seams(), []
    logged = geometry, *without(total)
    # Several joints slip at once at any seam, and that may help by luck.
    moves = [
        m for m in slips.moves() if m.any(axis=0).sum() == 1 or is_convincing(*logged, m[some])
    ]
    if len(seams) and np.ptp(table[some, -1]) >= LEAST_SECONDS:
        steps = zero_steps(*logged, seams[:, some])
        steps *= np.abs(steps) > _LEAST_MOVE
        sought = [seams.T @ steps] * bool(steps.any())
    if not moves + sought:
        return None
    geometries = [geometry]
    for move in moves[:1] + sought if geometry.is_loose(robot) else ():  # bent to suit both zeros?
        geometries.append(choose_geometry(*without(move), None, robot, True)[0])

    def cost(move: np.ndarray) -> float:
        problem = RigidProblem(Signals(n), *without(move)).where_sliding()
        return min(each.cost(problem) for each in geometries) / n

    least = cost(total)

    def consider(move: np.ndarray, margin: float = _BETTER) -> None:
        nonlocal total, least
        options = move, move - move[-1]
        costs = [cost(option) for option in options]
        if min(costs) < least - margin:
            total, least = options[np.argmin(costs)], min(costs)

    for move in moves:
        consider(total + move)
    if moves:
        consider(slips.reckoned(np.any(moves, axis=(0, 1))))
    for move in sought:  # slips are exact where they hold, so it has to do better than they did
        consider(move, CHANCE if total.any() else _BETTER)
    return table - np.pad(total, ((0, 0), (0, table.shape[1] - n))) if total.any() else None


def describe_moves(moves: np.ndarray) -> str:
    """What to tell the user, given (rows, joints) of what was taken off the positions."""
    sizes = np.ptp(moves, axis=0)
    joints = ", ".join(f"joint {j + 1} by {sizes[j]:.2g}" for j in np.flatnonzero(sizes))
    return (
        f"An encoder's zero moved during the log, as the torques show: {joints}. The "
        "positions were mended, and the model has the zeros that the log ends in."
    )
