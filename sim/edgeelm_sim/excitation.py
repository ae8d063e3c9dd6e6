"""A path that tells the most about an arm's parameters (D-optimal), within its bounds."""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from edgeelm_sim.arm import Arm, Bounds
from edgeelm_sim.moves import Move, allowance, loop, random_loop
from edgeelm_sim.regressor import Regressor

_LONGEST_LOOP = 20.0
_SPACING = 0.6
_SAMPLES_PER_POINT = 5
_ITERATIONS = 50
_PENALTY = 2000.0
_NUDGE = 1e-6


def excitation_loops(
    seconds: float, arm: Arm, bounds: Bounds, rng: np.random.Generator
) -> Iterator[Move]:
    """One optimised loop of at most 20 s, repeated to fill `seconds`."""
    count = math.ceil(seconds / _LONGEST_LOOP)
    return repeat(optimise(random_loop(seconds / count, bounds, _SPACING, rng), arm, bounds), count)


def optimise(start: Move, arm: Arm, bounds: Bounds) -> Move:
    """Move a loop's control points to raise log det of the information, sum of Y' Y."""
    from scipy.optimize import minimize

    count, n = start.points.shape
    t = np.linspace(0, start.seconds, _SAMPLES_PER_POINT * count)
    basis = Move(start.seconds, np.eye(count)[:, 3:-3]).sample(t)
    allowed = allowance(bounds)[:, None]
    reach = allowed[0, 0]
    regressor = Regressor(arm, friction_speed=0.1)
    home = np.array([bounds.home, np.zeros(n), np.zeros(n)])[:, None]
    # Noise grows with a drive's size. Columns are scaled so that one small ridge suits them all.
    typical = np.sqrt(((regressor(start.sample(t)) / arm.size[:, None]) ** 2).sum((0, 1)))
    weight = 1 / arm.size[:, None] / np.maximum(typical, 1e-6 * typical.max() + 1e-12)

    def information(motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = (regressor(motion) * weight).reshape(len(t) * n, -1)
        return rows, rows.T @ rows + 1e-6 * np.eye(rows.shape[1])

    def cost(shares: np.ndarray) -> tuple[float, np.ndarray]:
        away = basis @ (shares.reshape(-1, n) * reach)
        motion = home + away
        rows, matrix = information(motion)
        pull = 2 * (rows @ np.linalg.inv(matrix)).reshape(len(t), n, -1) * weight
        # Each sample depends only on its own signals, so one nudge serves all samples at once.
        level, slope = np.einsum("tjp,tjp->t", pull, regressor(motion)), np.empty_like(motion)
        for order, joint in np.ndindex(3, n):
            nudged = motion.copy()
            nudged[order, :, joint] += _NUDGE
            slope[order, :, joint] = level - np.einsum("tjp,tjp->t", pull, regressor(nudged))
        scale = np.maximum(allowed, 1e-9)
        excess = np.maximum(np.abs(away) / scale - 0.95, 0)
        slope = slope / _NUDGE + 2 * _PENALTY / len(t) * n * excess * np.sign(away) / scale
        value = _PENALTY / len(t) * n * (excess**2).sum() - np.linalg.slogdet(matrix)[1]
        return value, (np.einsum("otp,otj->pj", basis, slope) * reach).ravel()

    shares = ((start.points[3:-3] - bounds.home) / np.maximum(reach, 1e-9)).ravel()
    found = minimize(cost, shares, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    best = loop(found.x.reshape(-1, n) * reach, start.seconds, bounds)
    return max(best, start, key=lambda move: np.linalg.slogdet(information(move.sample(t))[1])[1])
