"""Find the delay between a log's torques and its motion."""

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.time_shift import advanced, jerk_of

_SHORTEST, _LONGEST, _NUDGE = 0.004, 0.15, 1e-4  # [s]
_FACTORS = np.array([0.85, 1.0, 1.15])
_SLIDING = 0.1  # [rad/s]
_ROWS = 1000
_WORTH = 0.02  # by which the log of a typical joint's squared error must fall


def _rigid_delay(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, jerk: np.ndarray
) -> float:
    """Least squares on the rate of the rigid-body torque, at joints that slide.

    Friction's timing is no proof of a delay: a joint that sticks moves after its torque has risen.
    """
    n, problem = torque.shape[1], RigidProblem(Signals(torque.shape[1]), rows, torque)
    regressor = problem.regressor(geometry.chain, geometry.gains)
    columns = problem.without_friction(regressor)
    problem.reweigh(problem.solve(columns)[1])
    later = rows[:, : 3 * n] + _NUDGE * np.hstack([rows[:, n : 3 * n], jerk])
    moved = (
        geometry.chain.regressor(*np.hsplit(later, 3)).swapaxes(0, 1)
        * geometry.gains[:, None, None]
    )
    rate = (moved - regressor) @ problem.solve(columns)[0] / _NUDGE
    rate *= np.abs(rows[:, n : 2 * n].T) > _SLIDING
    both = np.concatenate([columns, problem.without_friction(rate[:, :, None])], axis=2)
    gram, moments = problem.normal_equations(both)
    gram[-1, -1] += len(rows) * 1e-2 / _LONGEST**2
    return float(np.linalg.solve(gram, moments)[-1])


def find_delay(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
) -> float:
    """Seconds by which the motion follows the torque, or 0 if held-out rows gain little by it."""
    signals, some = Signals(n := torque.shape[1]), slice(None, None, 1 + len(rows) // _ROWS)
    jerk = jerk_of(rows[:, 2 * n : 3 * n], times)
    guess = _rigid_delay(geometry, rows[some], torque[some], jerk[some])
    if not _SHORTEST < abs(guess) < _LONGEST:
        return 0.0
    guess += _rigid_delay(
        geometry, advanced(signals, rows, times, guess)[some], torque[some], jerk[some]
    )

    def cost(delay: float) -> float:
        problem = RigidProblem(signals, advanced(signals, rows, times, delay)[some], torque[some])
        left = held_out_share(problem, geometry.chain, geometry.gains)
        return float(np.log(left * problem.sizes(problem.torque) ** 2).mean())

    # The guess knows nothing of the rotors' inertia or of friction, which may want a little more.
    costs = {delay: cost(delay) for delay in guess * _FACTORS}
    best = min(costs, key=costs.__getitem__)
    return float(best) if abs(best) < _LONGEST and costs[best] < cost(0.0) - _WORTH else 0.0
