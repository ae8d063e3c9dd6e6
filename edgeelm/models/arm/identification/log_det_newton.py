"""Least squares over physically consistent parameters, by Newton's method with no solver library.

    minimise  x' G x / 2 - b' x + sum of strength * (trace(inv(J0) J) - log det J)

The sum is over links, with pseudo-inertia J and prior J0, and over positive numbers, which are
1 x 1 matrices. This log-det divergence is least at the prior and infinite where a body stops being
possible, and the whole is convex (Lee, Wensing and Park 2020). A number of either sign has the
Gaussian strength * (x / x0)^2 / 2 instead.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from edgeelm.robot.pseudo_inertia import pseudo_inertia

_BASIS = pseudo_inertia(np.eye(10))
_FLATTEST = 1e-11  # beyond this, rounding could make a link impossible


class Prior(NamedTuple):
    """The unknowns are ten for each link, and then the numbers.

    Attributes:
        links: (links, 10) consistent inertial parameters.
        link_strength: What a divergence of 1 costs.
        numbers: The likely size of each number.
        positive: Which numbers cannot be negative. The others are likeliest at zero.
        strength: As `link_strength`, for each number.
        signed: Links too may have any sign, under the Gaussian of the same curvature.
    """

    links: np.ndarray
    link_strength: float
    numbers: np.ndarray
    positive: np.ndarray
    strength: np.ndarray | float
    signed: bool = False

    @property
    def centre(self) -> np.ndarray:
        return np.concatenate(
            [self.links.ravel() * (not self.signed), self.numbers * self.positive]
        )

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pseudo_inertia(x[: self.links.size].reshape(-1, 10)), x[self.links.size :]

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gradient and Hessian of the penalty."""
        (J, numbers), size = self._split(x), self.links.size
        inverse = np.linalg.inv(pseudo_inertia(self.links) if self.signed else J)
        pull = np.linalg.inv(pseudo_inertia(self.links)) - inverse
        turned = inverse[:, None] @ _BASIS
        blocks = turned.reshape(-1, 10, 16) @ turned.swapaxes(2, 3).reshape(-1, 10, 16).swapaxes(
            1, 2
        )
        scale = np.where(self.positive, numbers, self.numbers)
        slopes = np.where(self.positive, 1 / self.numbers - 1 / scale, numbers / scale**2)
        hessian = np.diag(np.pad(self.strength / scale**2, (size, 0)))
        place = np.arange(size).reshape(-1, 10)
        hessian[place[:, :, None], place[:, None]] = self.link_strength * blocks
        links = pull.reshape(-1, 16) @ _BASIS.reshape(10, 16).T
        if self.signed:
            links = blocks @ x[:size].reshape(-1, 10, 1)
        return np.append(self.link_strength * links, self.strength * slopes), hessian

    def flatness(self, x: np.ndarray) -> float:
        """The least ratio of the eigenvalues of any link's pseudo-inertia."""
        sizes = np.linalg.eigvalsh(self._split(x)[0])
        return 1.0 if self.signed else float((sizes[:, 0] / sizes[:, -1]).min())

    def rates(self, x: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along a step, the barrier is -sum(weights * log(1 + length * rates)). Returns both."""
        (J, numbers), (change, changes) = self._split(x), self._split(step)
        root = np.linalg.inv(np.linalg.cholesky(J)) if not self.signed else 0 * J
        links = np.linalg.eigvalsh(root @ change @ root.swapaxes(1, 2))
        strengths = np.broadcast_to(self.strength, numbers.shape)[self.positive]
        weights = np.append(np.full(links.size, self.link_strength), strengths)
        return np.append(links, changes[self.positive] / numbers[self.positive]), weights


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a positive definite matrix, whose unknowns may have any units."""
    scale = matrix.diagonal()[:, None] ** -0.5
    balanced = matrix * scale * scale.T + 1e-13 * np.eye(len(matrix))
    solution = lapack.dposv(balanced, right.reshape(len(matrix), -1) * scale)[1]
    return (solution * scale).reshape(right.shape)


def minimise(gram: np.ndarray, moments: np.ndarray, prior: Prior, start: np.ndarray) -> np.ndarray:
    """The best x, from a consistent `start`. Every step stays consistent."""
    x = start
    for _ in range(60):
        gradient, hessian = prior.derivatives(x)
        gradient, hessian = gradient + gram @ x - moments, hessian + gram
        step = -solve(hessian, gradient)
        decrement = -gradient @ step
        if not decrement > 1e-3 * min(prior.link_strength, 1e-2):
            break
        # The cost along the step is known in closed form, so take the best of many lengths.
        rates, weights = prior.rates(x, step)
        lengths = min(0.9 / max(-rates.min(), 1e-9), 2.0) * 0.8 ** np.arange(24)
        grown = lengths[:, None] * rates
        curvature = max(decrement - weights @ rates**2, 0.0)
        costs = (grown - np.log1p(grown)) @ weights + lengths * (
            lengths * curvature / 2 - decrement
        )
        moved = x + lengths[costs.argmin()] * step
        if prior.flatness(moved) < _FLATTEST:
            break
        x = moved
    return x
