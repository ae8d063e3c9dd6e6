"""Find the delay between a log's torques and its motion."""

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.time_shift import advanced, jerk_of

_SHORTEST, _LONGEST, _NUDGE = 0.004, 0.15, 1e-4  # [s]
_FACTORS = np.array([0.85, 1.0, 1.15])
_SLIDING = 0.1  # [rad/s]
_STUCK = 1e-3  # the weight of a joint that is slower
_ROWS = 1000
_WORTH = 0.02  # by which the log of a typical joint's squared error must fall
_BY_CHANCE = 1.0  # what it may fall by with no delay, times the length of the log [s]


def _rigid_delay(
    geometry: Geometry, problem: RigidProblem, rows: np.ndarray, jerk: np.ndarray
) -> float:
    """Least squares on the rate of the rigid-body torque."""
    n, regressor = jerk.shape[1], geometry.regressor(problem)
    columns = problem.without_friction(regressor)
    problem.reweigh(problem.solve(columns)[1])
    later = rows[:, : 3 * n] + _NUDGE * np.hstack([rows[:, n : 3 * n], jerk])
    moved = (
        geometry.chain.regressor(*np.hsplit(later, 3)).swapaxes(0, 1)
        * geometry.gains[:, None, None]
    )
    rate = (moved - regressor) @ problem.solve(columns)[0] / _NUDGE
    both = np.concatenate([columns, problem.without_friction(rate[:, :, None])], axis=2)
    gram, moments = problem.normal_equations(both)
    gram[-1, -1] += len(rows) * 1e-2 / _LONGEST**2
    return float(np.linalg.solve(gram, moments)[-1])


def find_delay(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
) -> float:
    """Seconds by which the motion follows the torque, or 0 if held-out rows gain little by it.

    Friction would pass for a delay in two ways. A joint that sticks moves after its torque has
    risen, so a row counts only if it slides at any delay. And friction that grows with the load
    resembles the rate of gravity, so it is fitted too.
    """
    signals, some = Signals(n := torque.shape[1]), slice(None, None, 1 + len(rows) // _ROWS)
    jerk, qd = jerk_of(rows[:, 2 * n : 3 * n], times)[some], rows[some, n : 2 * n]
    plain = RigidProblem(signals, rows[some], torque[some])
    regressor = geometry.regressor(plain)
    parameters = plain.solve(plain.without_friction(regressor))[0]
    load = (regressor @ parameters).T
    slowest = np.abs(qd) - _LONGEST * np.abs(rows[some, 2 * n : 3 * n])
    weights = np.where(slowest > _SLIDING, 1.0, _STUCK)
    gear_losses = np.sign(qd) * load, np.sign(qd) * np.abs(load)

    def paired(delay: float) -> tuple[RigidProblem, np.ndarray]:
        later = advanced(signals, rows, times, delay)[some]
        return RigidProblem(signals, later, torque[some]).weighted(weights, *gear_losses), later

    def cost(delay: float) -> float:
        problem = paired(delay)[0]
        left = held_out_share(problem, geometry.chain, geometry.gains)
        return float(np.log(left * problem.sizes(problem.torque) ** 2).mean())

    guess = _rigid_delay(geometry, *paired(0.0), jerk)
    if not _SHORTEST < abs(guess) < _LONGEST:
        return 0.0
    guess += _rigid_delay(geometry, *paired(guess), jerk)
    # The guess knows nothing of the rotors' inertia or of friction, which may want a little more.
    costs = {delay: cost(delay) for delay in guess * _FACTORS}
    best, worth = min(costs, key=costs.__getitem__), max(_WORTH, _BY_CHANCE / np.ptp(times))
    pays = _SHORTEST < abs(best) < _LONGEST and costs[best] < cost(0.0) - worth
    return float(best) if pays else 0.0
