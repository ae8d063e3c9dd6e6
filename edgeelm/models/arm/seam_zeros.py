"""Find by how much zeros moved between two runs, where no speed tells how far the joints went.

Only the torques can show it. Seam after seam gets a step of every zero, by Gauss-Newton, while a
rigid body then fits better, and keeps those that it needs. Other offsets of the torques, or another
load, change a run too. The zeros have to do better than the first, and about as well as both: a
load can mimic the last joint's zero exactly, but then has no mass.
"""

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.signals import Signals

_NUDGE, _LONGEST_STRIDE = 1e-4, 0.5  # [rad or m]
_ROUNDS, _MOST_SEAMS = 6, 4
CHANCE = 0.02  # of the logarithm of a typical joint's error; a step gains sound real logs less
_OVER_LUCK = 8.0  # times what a step gains where there is no seam, from the model's own errors


class _Fit:
    """A rigid body fitted to rows, from whose positions (rows, joints) moves are taken off."""

    def __init__(
        self, geometry: Geometry, rows: np.ndarray, torque: np.ndarray, moves: np.ndarray
    ) -> None:
        self._geometry, self._rows, self._torque, self._moves = geometry, rows, torque, moves
        self._n = n = torque.shape[1]
        rows = rows - np.pad(moves, ((0, 0), (0, rows.shape[1] - n)))
        self._motion = np.hsplit(rows[:, : 3 * n], 3)
        self._problem = problem = RigidProblem(Signals(n), rows, torque).where_sliding()
        self._regressor = geometry.regressor(problem)
        self._columns = problem.without_friction(self._regressor)
        problem.reweigh(problem.solve(self._columns)[1])
        self._parameters, errors = problem.solve(self._columns)
        self.cost = float(np.log(problem.sizes(errors)).mean())

    def _slopes(self) -> np.ndarray:
        """(joints, rows, joints) how the torques change as each zero moves."""
        (q, qd, qdd), geometry = self._motion, self._geometry
        nudged = [
            geometry.chain.regressor(q - step, qd, qdd) @ self._parameters * geometry.gains
            for step in _NUDGE * np.eye(self._n)
        ]
        return (np.transpose(nudged) - (self._regressor @ self._parameters)[:, :, None]) / _NUDGE

    def _with_terms(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Columns, Gram and moments with more (joints, rows, terms), which a ridge keeps small."""
        columns = np.dstack([self._columns, self._problem.without_friction(terms)])
        gram, moments = self._problem.normal_equations(columns)
        added = np.arange(len(self._parameters), len(gram))
        gram[added, added] += 0.1 * len(self._rows)
        return columns, gram, moments

    def _equations(self, after: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the steps where (seams, joints) is `free`, and then each zero throughout the log.

        Those are free too, as the kinematics may have been bent to lie between two.
        """
        slopes, (seams, joints), size = self._slopes(), np.nonzero(free), len(self._parameters)
        _, gram, moments = self._with_terms(
            np.dstack([slopes[..., joints] * after[seams].T, slopes])
        )
        shared = np.linalg.solve(gram[:size, :size], gram[:size, size:])
        own = gram[size:, size:] - gram[size:, :size] @ shared
        scale = 2 * self._torque.size  # so that squares are in units of the cost
        return own / scale, (moments[size:] - moments[:size] @ shared) / scale

    def gains(self, after: np.ndarray) -> np.ndarray:
        """For each seam, by about how much a step of all zeros there would lower the cost."""
        gram, moments = self._equations(after, np.ones((len(after), self._n), bool))
        *steps, common = np.split(np.arange(len(gram)), len(after) + 1)

        def gain(terms: np.ndarray) -> float:
            return moments[terms] @ np.linalg.solve(gram[np.ix_(terms, terms)], moments[terms])

        return np.array([gain(np.r_[step, common]) for step in steps]) - gain(common)

    def needed(self, after: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Which of these steps, fitted here, are left by backward elimination."""
        free, sizes = steps != 0, steps[steps != 0]
        covariance = np.linalg.inv(self._equations(after, free)[0])[: len(sizes), : len(sizes)]
        kept = np.ones(len(sizes), bool)
        while kept.any():
            losses = np.where(kept, sizes**2 / (covariance.diagonal() + ~kept), np.inf)
            if losses[least := losses.argmin()] > CHANCE / 4:
                break
            pull = covariance[least] / covariance[least, least]
            sizes, covariance = (
                sizes - pull * sizes[least],
                covariance - np.outer(pull, covariance[least]),
            )
            kept[least] = False
        free[free] = kept
        return free

    def refined(self, after: np.ndarray, free: np.ndarray) -> tuple["_Fit", np.ndarray]:
        """With the best steps where (seams, joints) is `free`. Returns their change too."""
        fit, steps = self, np.zeros(free.shape)
        for _ in range(_ROUNDS):
            change, stride = np.linalg.solve(*fit._equations(after, free)), np.zeros(free.shape)
            change /= max(np.abs(change).max() / _LONGEST_STRIDE, 1.0)
            stride[free], common = np.split(change, [-self._n])
            trial = fit.moved(after.T @ stride + common)
            if trial.cost > fit.cost - CHANCE / 20:
                break
            fit, steps = trial, steps + stride
        return fit, steps

    def moved(self, change: np.ndarray) -> "_Fit":
        return _Fit(self._geometry, self._rows, self._torque, self._moves + change)

    def rival_cost(self, after: np.ndarray, loaded: bool) -> float:
        """With other offsets of the torques after each of these seams, and perhaps another load."""
        load = self._regressor[:, :, 10 * self._geometry.chain.tool :][:, :, : 4 * loaded]
        offsets = np.broadcast_to(np.eye(self._n)[:, None], (*load.shape[:2], self._n))
        terms = np.dstack([load, offsets]) * 10 * self._problem.carried.max()  # past the ridge
        columns, *equations = self._with_terms(np.dstack([terms * rows[:, None] for rows in after]))
        errors = self._problem.torque - columns @ np.linalg.solve(*equations)
        return float(np.log(self._problem.sizes(errors)).mean())


def _convinces(start: _Fit, moved: _Fit, after: np.ndarray) -> bool:
    offsets, load = (start.rival_cost(after, loaded) for loaded in (False, True))
    cuts = np.linspace(0, 1, after.shape[1]) > np.linspace(0, 1, 10)[1:-1, None]
    luck = start.cost - _OVER_LUCK * moved.gains(cuts).max()
    return moved.cost < min(offsets - CHANCE, load + CHANCE, luck)


def zero_steps(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """(seams, joints) how far the zeros moved, given (seams, rows) of which rows follow each."""
    steps = np.zeros((len(after), torque.shape[1]))
    start = _Fit(geometry, rows, torque, np.zeros_like(torque))
    if start.gains(after).max() < CHANCE / 2:  # a large step gains more than that
        return steps
    best = start = start.refined(after, steps != 0)[0]
    for _ in range(_MOST_SEAMS):
        free = steps != 0
        free[(best.gains(after) * ~free.any(axis=1)).argmax()] = True
        trial, change = best.refined(after, free)
        free = trial.needed(after, sizes := steps + change)
        trial, change = trial.moved(after.T @ (-sizes * ~free)).refined(after, free)
        if trial.cost > best.cost - CHANCE:
            break
        best, steps = trial, sizes * free + change
    return steps * (steps.any() and _convinces(start, best, after[steps.any(axis=1)]))


def is_convincing(
    geometry: Geometry, rows: np.ndarray, torque: np.ndarray, move: np.ndarray
) -> bool:
    """Whether a (rows, joints) move from elsewhere passes the tests that those steps have to."""
    after, fixed = np.atleast_2d(move.any(axis=1)), np.zeros((1, torque.shape[1]), bool)
    fits = (
        _Fit(geometry, rows, torque, each).refined(after, fixed)[0] for each in (0 * move, move)
    )
    return _convinces(next(fits), next(fits), after)
