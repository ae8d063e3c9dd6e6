"""Ridge regression on a network's nodes, and three ways to choose its strength.

The weights are B = inverse(H'H + ridge I) H'T, for nodes H and targets T. The ridge comes from
leave-one-out error, from the marginal likelihood, or from cross-validation on stretches of time.

The first node is the constant, which is not penalised. A row's weight counts copies of it.
"""

import copy
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import blas, get_blas_funcs, get_lapack_funcs, lapack

from edgeelm.network.description import Network

_ROWS_AT_ONCE = 1024
# Ridges below this share of the rows' weight would drown in the rounding of the sums.
_LEAST_RIDGE: dict[type, float] = {np.float32: 4e-6, np.float64: 1e-11}
_USUAL_RIDGE, _STRIDE = 1e-3, 12.0  # where a search begins, and the factor of each move


class NormalEquations:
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

    def factor(self, ridge: float, dtype: type) -> np.ndarray | None:
        """The Cholesky factor of H'H plus the ridge, or None if `dtype` is too coarse for it."""
        gram: np.ndarray = self.gram.astype(dtype, order="F")
        penalised = np.arange(1, len(gram))
        gram[penalised, penalised] += ridge
        lower, failed = get_lapack_funcs("potrf", [gram])(gram, lower=1, clean=0, overwrite_a=1)
        return None if failed else lower

    def solve(self, ridge: float) -> np.ndarray:
        """(outputs, nodes) weights."""
        ridge = max(ridge, _LEAST_RIDGE[np.float64] * self.mass)
        while (lower := self.factor(ridge, np.float64)) is None:
            ridge *= _STRIDE  # the sums' rounding has swallowed it
        weights = lapack.dpotrs(lower, self.moments, lower=1)[0].T
        weights[:, 0] += self.offset
        return weights

    @property
    def std(self) -> np.ndarray:
        """Each output's standard deviation, and never zero."""
        variance = self.squares / self.mass - (self.moments[0] / self.mass) ** 2
        return np.sqrt(np.maximum(variance, 0)) + 1e-300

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
    steps, variance = np.var(Z[some] - Z[some - 1], axis=0), np.var(Z[some], axis=0)
    varies = variance > 0
    return bool(varies.any() and np.median(steps[varies] / variance[varies]) < 0.2)


def ridge_for_log(
    sums: NormalEquations, network: Network, X: np.ndarray, T: np.ndarray, weights: np.ndarray
) -> float:
    """The ridge that best predicts each fifth of a log. Any one row has neighbours to copy."""
    ridges = sums.mass * np.geomspace(1e-5, 10, 10)
    errors = np.zeros((len(ridges), T.shape[1]))
    for fold in zip(*(np.array_split(table, 5) for table in (X, T, weights)), strict=True):
        part, rest = NormalEquations(len(sums.gram), sums.offset, sums.dtype), copy.copy(sums)
        part.add(network, *fold)
        rest.gram, rest.moments = sums.gram - part.gram, sums.moments - part.moments
        errors += [part.squared_error(rest.solve(ridge)) for ridge in ridges]
    return float(ridges[(errors / (sums.squares + 1e-300)).sum(axis=1).argmin()])


def evidence_ridge(sums: NormalEquations) -> float:
    """The ridge under which the targets are most probable (MacKay 1992).

    Each trial costs one factorisation, and reads no rows.
    """
    varies = sums.std > 1e-150
    if not varies.any():
        return _USUAL_RIDGE * sums.mass
    std = sums.std[varies]
    moments, total = sums.moments[:, varies] / std, (sums.squares[varies] / std**2).sum()

    def cost(ridge: float) -> float:
        if (lower := sums.factor(ridge, sums.dtype)) is None:
            return -np.inf
        left = total - (_whitened(lower, moments.T).astype(float) ** 2).sum()
        if left < 20 * _LEAST_RIDGE[sums.dtype] * total:  # a fit that only rounding limits
            return -np.inf
        volume = np.log(lower.diagonal()[1:].astype(float) ** 2 / ridge).sum()
        return float(np.log(left) + volume / max(sums.rows - 1, 1))

    return _search(cost, sums)


class LeaveOneOut:
    """Closed-form predictions of some of the summed rows, each by a fit to all the others.

    A row's leave-one-out (PRESS) error is its error in the whole fit, over 1 less its leverage.
    """

    def __init__(
        self, sums: NormalEquations, H: np.ndarray, T: np.ndarray, weights: np.ndarray
    ) -> None:
        self._sums, self._T, self._weights = sums, T, weights
        # The moments ride along as extra rows, so that one triangular solve serves both.
        self._rows = np.vstack([H, (sums.moments / sums.std).T], dtype=H.dtype)

    def _errors(self, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """Errors in standard deviations, and the share of each that its own row leaves."""
        sums, ridge = self._sums, max(ridge, self._sums.least_ridge)
        while (lower := sums.factor(ridge, self._rows.dtype.type)) is None:
            ridge *= _STRIDE
        H, moments = np.vsplit(_whitened(lower, self._rows), [len(self._T)])
        kept = np.maximum(1 - self._weights * np.einsum("ij,ij->i", H, H), 1e-9)
        return ((self._T - sums.offset) / sums.std - H @ moments.T) / kept[:, None], kept

    def predictions(self, ridge: float) -> np.ndarray:
        return self._T - self._errors(ridge)[0] * self._sums.std

    def best_ridge(self) -> float:
        def cost(ridge: float) -> float:
            errors, kept = self._errors(ridge)
            # With more nodes than rows, the smallest ridges leave only rounding to divide.
            if kept.mean() < np.finfo(self._rows.dtype).eps ** 0.4:
                return np.inf
            return float(np.log(self._weights @ (errors**2).sum(axis=1) + 1e-300))

        return _search(cost, self._sums, scan=True)


def _whitened(lower: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return get_blas_funcs("trsm", [lower])(1.0, lower, rows.T, lower=1).T


def _search(log_cost: Callable[[float], float], sums: NormalEquations, scan: bool = False) -> float:
    """Stride downhill, then take the lowest point of a parabola. Ties go to the larger ridge.

    A cost with several dips needs a `scan` of the whole range first.
    """
    start = _USUAL_RIDGE * sums.mass
    at = cache(lambda place: log_cost(start * _STRIDE**place))
    place, lowest = 0, np.log(sums.least_ridge / start) / np.log(_STRIDE)
    if scan:
        place = min(range(int(lowest), 3), key=at)
    while place < 4 and at(place + 1) <= at(place) + 1e-4 and at(place) > -np.inf:
        place += 1
    while at(place) > -np.inf and place - 1 >= lowest and at(place - 1) < at(place) - 1e-4:
        place -= 1
    if at(place) == -np.inf or place - 1 < lowest:
        return sums.least_ridge
    below, here, above = at(place - 1), at(place), at(place + 1)
    bend = below - 2 * here + above
    shift = np.clip((below - above) / (2 * bend), -0.5, 0.5) if 0 < bend < np.inf else 0
    return float(start * _STRIDE ** (place + shift))
