"""Find an arm's kinematics from its torques, when there is no robot file.

At q = 0, nearly every arm has each axis along x, y or z, with gravity along -z. A beam search
from the base outwards picks those directions, and Gauss-Newton steps find where the axes lie.
"""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from edgeelm.features.arm.inertia import RigidProblem
from edgeelm.features.chain import Chain

_BEAM = 6
_SHORT_LINKS = 0.2  # cost of each square metre of offset, which settles what the torques do not
# Rotations that take z to +z, -z, +x, -x, +y, -y.
_FRAMES = [
    np.roll(np.eye(3), turn, axis=0) * flip for turn in range(3) for flip in (1, [1, -1, -1])
]
_UP, _ALONG_Y = 0, 4


@dataclass(frozen=True)
class _Guess:
    """Each axis' direction, and its offset from the one before, in the base frame at q = 0."""

    axes: tuple[int, ...]
    offsets: np.ndarray

    def chain(self) -> Chain:
        n, frames = len(self.axes), np.array([_FRAMES[axis] for axis in (_UP, *self.axes)])
        inverses = frames[:-1].swapaxes(1, 2)
        return Chain(
            names=tuple(str(joint + 1) for joint in range(n)),
            parent=np.arange(n) - 1,
            prismatic=np.zeros(n, bool),
            rotation=inverses @ frames[1:],
            translation=(inverses @ self.offsets[:n, :, None])[:, :, 0],
            gravity=np.array([0.0, 0.0, -9.81]),
            tool=n - 1,
            tool_frame=np.eye(4),
        )


def _cost(problem: RigidProblem, guess: _Guess) -> float:
    errors = problem.solve(problem.without_friction(problem.regressor(guess.chain())))[1]
    return float(np.log(problem.sizes(errors)).sum() + _SHORT_LINKS / 2 * (guess.offsets**2).sum())


def _search_axes(
    problem: RigidProblem, offsets: np.ndarray, start: tuple[int, ...]
) -> list[_Guess]:
    beam = [_Guess(start, offsets)]
    for _ in range(len(start), len(offsets)):
        guesses = []
        for guess in beam:
            # Until an axis leaves the vertical, turning the whole arm about it changes nothing.
            upright = all(axis < 2 for axis in guess.axes) and not offsets.any()
            for axis in (_UP, 1, _ALONG_Y) if upright else range(6):
                guesses.append(replace(guess, axes=(*guess.axes, axis)))
        if len(guesses) > _BEAM or len(guesses[0].axes) == len(offsets):
            guesses.sort(key=lambda guess: _cost(problem, guess))
        beam = guesses[:_BEAM]
    return beam


def _place_axes(problem: RigidProblem, guess: _Guess) -> tuple[float, _Guess]:
    """Levenberg-Marquardt on the offsets. Sliding an axis along itself changes nothing."""
    moves = []
    for joint, axis in list(enumerate(guess.axes))[1:]:
        for direction in _FRAMES[axis].T[:2]:
            moves.append(np.outer(np.arange(len(guess.axes)) == joint, direction))
    cost, damping = _cost(problem, guess), 0.1
    for _ in range(4 if moves else 0):
        regressor = problem.regressor(guess.chain())
        parameters, errors = problem.solve(problem.without_friction(regressor))
        problem.reweigh(errors)
        nudged = [replace(guess, offsets=guess.offsets + 1e-4 * move).chain() for move in moves]
        slopes = np.stack([problem.regressor(chain) @ parameters for chain in nudged], axis=2)
        slopes = (slopes - (regressor @ parameters)[:, :, None]) / 1e-4
        columns = problem.without_friction(np.concatenate([regressor, slopes], axis=2))
        gram, moments = problem.normal_equations(columns)
        moved, rows = np.arange(len(moments)) >= len(parameters), errors.shape[1]
        moments[moved] -= rows * _SHORT_LINKS * np.tensordot(moves, guess.offsets)
        for _ in range(3):
            ridge = np.diag(moved * rows * (_SHORT_LINKS + damping))
            step = np.linalg.solve(gram + ridge, moments)[moved]
            trial = replace(guess, offsets=guess.offsets + np.tensordot(step, moves, 1))
            trial_cost = _cost(problem, trial)
            if trial_cost < cost:
                break
            damping *= 10
        else:
            break
        guess, cost, gain, damping = trial, trial_cost, cost - trial_cost, damping / 5
        if gain < 0.01:
            break
    return cost, guess


def infer_chain(problem: RigidProblem) -> Chain:
    """The revolute serial chain that best explains the torques. It may explain little."""
    n = len(problem.torque)
    placed = [_place_axes(problem, g) for g in _search_axes(problem, np.zeros((n, 3)), ())[:2]]
    best = min(placed, key=itemgetter(0))[1]
    # The outer axes carry little torque, and show only once the inner ones are explained.
    again = _search_axes(problem, best.offsets, best.axes[: max(1, n - 4)])[0]
    placed = [_place_axes(problem, g) for g in {best.axes: best, again.axes: again}.values()]
    return min(placed, key=itemgetter(0))[1].chain()
