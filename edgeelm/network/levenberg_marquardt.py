"""Levenberg-Marquardt descent, for any least-squares problem that can state its equations.

For errors e with Jacobian J, a step solves (J'J + mu I) step = -J'e. The damping mu rises until the
cost falls, and falls after each success.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg import lapack


class _Costed(Protocol):
    cost: float


Point = TypeVar("Point", bound=_Costed)


def descend(
    point: Point,
    equations: Callable[[Point, float], tuple[np.ndarray, np.ndarray]],
    moved: Callable[[Point, np.ndarray], Point],
    steps: int,
    damping: float,
) -> Point:
    """Step downhill until little more is gained. The cost never rises.

    Args:
        point: Where to start.
        equations: Curvature and downhill slope at a point, given the present damping.
        moved: The point that a step leads to.
        steps: The most steps.
        damping: At the start, as a share of the mean curvature.
    """
    first = damping
    for _ in range(steps):
        curvature, downhill = equations(point, damping)
        diagonal = curvature.diagonal().copy()
        for _ in range(8):
            np.fill_diagonal(curvature, diagonal + damping * np.abs(diagonal).mean())
            _, step, failed = lapack.dposv(curvature.T, downhill, lower=1)
            if not failed and (trial := moved(point, step)).cost < point.cost:
                break
            damping *= 5
        else:
            break
        settled = trial.cost > 0.998 * point.cost and damping < first / 5
        point, damping = trial, max(damping / 5, 1e-14)
        if settled:
            break
    return point
