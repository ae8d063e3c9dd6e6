"""Ridge regression on a network's nodes, its strength chosen by closed-form leave-one-out.

The first node is the constant, which is not penalised. A row's weight counts copies of it.
"""

import copy

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, get_lapack_funcs, lapack

from edgeelm.features.network import Network
from edgeelm.kernels.compiler import kernel

_ROWS_AT_ONCE = 1024
# Ridges below this share of the rows' weight would drown in the rounding of the sums.
_LEAST_RIDGE: dict[type, float] = {np.float32: 4e-6, np.float64: 1e-11}


class Sums:
    """H'H and H'T over the rows so far, with T measured from `offset`."""

    def __init__(self, size: int, offset: np.ndarray, dtype: type = np.float64) -> None:
        self.offset, self.dtype = offset, dtype
        self.gram, self.moments = np.zeros((size, size), order="F"), np.zeros((size, len(offset)))
        self.squares, self.rows = np.zeros(len(offset)), 0

    def add(self, network: Network, X: np.ndarray, T: np.ndarray, weights: np.ndarray) -> None:
        """Take in rows, a bounded number at a time. Only the lower triangle of H'H is kept."""
        syrk = blas.ssyrk if self.dtype is np.float32 else blas.dsyrk
        targets = (T - self.offset) * np.sqrt(weights)[:, None]
        reach = np.abs(targets).max(axis=0) + 1e-300  # any units must fit single precision
        part: np.ndarray = np.zeros_like(self.gram, self.dtype)
        for some, H in network.node_batches(X, _ROWS_AT_ONCE, self.dtype):
            if (weights[some] != 1).any():
                H *= np.sqrt(weights[some, None], dtype=H.dtype)
            self.gram += syrk(1.0, H.T, c=part, lower=1, overwrite_c=1)
            self.moments += ((targets[some] / reach).T.astype(H.dtype) @ H).T * reach
        self.squares += (targets**2).sum(axis=0)
        self.rows += len(X)

    @property
    def mass(self) -> float:
        """The rows' total weight."""
        return float(self.gram[0, 0])

    @property
    def least_ridge(self) -> float:
        return _LEAST_RIDGE[self.dtype] * self.mass

    def solve(self, ridge: float) -> np.ndarray:
        """(outputs, nodes) weights."""
        gram, penalised = self.gram.copy(order="F"), np.arange(1, len(self.gram))
        gram[penalised, penalised] += max(ridge, _LEAST_RIDGE[np.float64] * self.mass)
        factor = cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, self.moments, check_finite=False).T
        weights[:, 0] += self.offset
        return weights

    def squared_error(self, weights: np.ndarray) -> np.ndarray:
        """Each output's weighted sum of squared errors under these weights."""
        B = weights.T.copy()
        B[0] -= self.offset
        fitted = blas.dsymm(1.0, self.gram, B, lower=1)
        return np.maximum(self.squares - (B * (2 * self.moments - fitted)).sum(axis=0), 0)


def is_a_log(Z: np.ndarray) -> bool:
    """Whether the rows trace a path through several inputs, each row close to the one before."""
    if len(Z) < 100 or Z.shape[1] < 4:
        return False
    some = np.linspace(1, len(Z) - 1, 200).astype(int)
    steps, spread = np.var(Z[some] - Z[some - 1], axis=0), np.var(Z[some], axis=0)
    return bool(np.median(steps[spread > 0] / spread[spread > 0]) < 0.2) if spread.any() else False


def ridge_for_log(
    sums: Sums, network: Network, X: np.ndarray, T: np.ndarray, weights: np.ndarray
) -> float:
    """The ridge that best predicts each fifth of a log. Any one row has neighbours to copy."""
    ridges = sums.mass * np.geomspace(1e-5, 10, 10)
    errors = np.zeros((len(ridges), T.shape[1]))
    for fold in zip(*(np.array_split(table, 5) for table in (X, T, weights)), strict=True):
        part, rest = Sums(len(sums.gram), sums.offset, sums.dtype), copy.copy(sums)
        part.add(network, *fold)
        rest.gram, rest.moments = sums.gram - part.gram, sums.moments - part.moments
        errors += [part.squared_error(rest.solve(ridge)) for ridge in ridges]
    return float(ridges[(errors / (sums.squares + 1e-300)).sum(axis=1).argmin()])


def choose_ridge(
    sums: Sums, H: np.ndarray, T: np.ndarray, weights: np.ndarray, given: float | None = None
) -> tuple[float, np.ndarray]:
    """The ridge that best predicts these rows with each left out in turn, and those predictions.

    The rows must be among those summed. One reduction to tridiagonal form serves every ridge, and
    costs a quarter of an eigendecomposition.
    """
    mass, size = sums.mass, len(sums.gram) - 1
    if given is None:
        ridges = np.geomspace(sums.least_ridge, 10 * mass, 14 if H.dtype == np.float32 else 31)
    else:
        ridges = np.array([max(given, sums.least_ridge)])
    mean, level = sums.gram[1:, 0] / mass, sums.moments[0] / mass
    scatter = blas.dsyr(-mass, mean, a=sums.gram[1:, 1:], lower=1)
    moments = sums.moments[1:] - mass * np.outer(mean, level)
    spread = np.sqrt(np.maximum(sums.squares / mass - level**2, 0)) + 1e-300

    # The moments ride along as extra rows, so that one rotation turns both.
    rotated = np.empty((len(H) + len(level), size), H.dtype, order="F")
    np.subtract(H[:, 1:], mean.astype(H.dtype), out=rotated[: len(H)])
    rotated[len(H) :] = (moments / spread).T
    reflectors, diagonal, beside, tau, _ = lapack.dsytrd(scatter, 1, 32 * size, overwrite_a=1)
    if size > 1:
        ormqr = get_lapack_funcs("ormqr", [rotated])
        work = 64 * len(rotated) + 8192
        ormqr("R", "N", reflectors[1:, :-1], tau, rotated[:, 1:], work, overwrite_c=1)
    leverages = np.zeros((len(ridges), len(H)), H.dtype)
    solutions = np.empty((len(ridges), len(level), size), H.dtype)
    _solve_shifted(diagonal, beside, ridges, rotated.T, leverages, solutions)

    fits = (solutions.reshape(-1, size) @ rotated[: len(H)].T).reshape(len(ridges), len(level), -1)
    errors = ((T - sums.offset - level) / spread).T.astype(H.dtype) - fits
    kept = np.maximum(1 - weights * (leverages + 1 / mass), 1e-9)
    costs = np.einsum("kmn,kmn->kn", errors, errors) / kept**2 @ weights
    # With more nodes than rows, all small ridges do alike. The largest of those is the safest,
    # and the smallest leave only rounding to divide.
    costs[:-1][kept[:-1].mean(axis=1) < np.finfo(H.dtype).eps ** 0.4] = np.inf
    best = np.flatnonzero(costs <= 1.001 * costs.min())[-1]
    return given or float(ridges[best]), T - (errors[best] / kept[best]).T * spread


@kernel(nogil=True)
def _solve_shifted(
    diagonal: np.ndarray,
    beside: np.ndarray,
    ridges: np.ndarray,
    columns: np.ndarray,
    leverages: np.ndarray,
    solutions: np.ndarray,
) -> None:
    """With A the tridiagonal plus a ridge: c'inv(A)c of the first columns, inv(A)c of the rest."""
    size, n = len(diagonal), leverages.shape[1]
    ratios = np.zeros(size + 1, columns.dtype)
    inverses = np.empty(size, columns.dtype)
    for k in range(len(ridges)):
        pivot = diagonal[0] + ridges[k]
        for i in range(size):  # A = L D L'
            inverses[i] = 1 / pivot
            if i + 1 < size:
                ratios[i + 1] = beside[i] / pivot
                pivot = diagonal[i + 1] + ridges[k] - beside[i] ** 2 / pivot
        carried, leverage, solution = np.zeros_like(columns[0]), leverages[k], solutions[k]
        for i in range(size):
            row, ratio, inverse = columns[i], ratios[i], inverses[i]
            for j in range(len(row)):
                carried[j] = row[j] - ratio * carried[j]
            for j in range(n):
                leverage[j] += inverse * carried[j] * carried[j]
            for j in range(len(solution)):
                solution[j, i] = inverse * carried[n + j]
        for i in range(size - 2, -1, -1):
            for j in range(len(solution)):
                solution[j, i] -= ratios[i + 1] * solution[j, i + 1]
