"""Orthogonal least squares (OLS): choose nodes one at a time, by forward selection.

Each is the best once all output weights are solved again. With w the part of a candidate that is
orthogonal to the nodes taken, it lowers the squared error of the targets t by (w't)^2 / w'w: the
error reduction of Chen, Billings and Luo (1989).
"""

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.kernels.network.orthogonal_least_squares import eliminate
from edgeelm.kernels.runtime.structs import padded


def select(
    gram: np.ndarray, moments: np.ndarray, count: int, *, known: int = 0, ridge: ArrayLike = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy forward selection among the columns of H, by a pivoted Cholesky factorisation.

    Only the diagonal and the rows of the columns taken are read, so n columns cost
    O(n (known + count)^2). The arguments are left as they are.

    Args:
        gram: H'H, (n, n).
        moments: H'T, (n, outputs) or (n,).
        count: The most columns to choose. Fewer come back if no other lowers the cost.
        known: This many leading columns are in the model already.
        ridge: Penalty on each column's squared weight, (n,) or one number.

    Returns:
        The chosen columns in order, and how much each lowered |T - H B|^2 + ridge |B|^2.
    """
    size, pull = len(gram), np.array(np.reshape(moments, (len(gram), -1)).T, float, order="C")
    most = min(known + count, size)
    factor, solved = np.zeros((most, padded(size))), np.zeros((most, len(pull)))
    gram, order = np.require(gram, float, ["C", "W"]), np.zeros(most, np.int64)
    penalty, left = np.full(size, ridge, float), np.empty(size)
    taken = eliminate(gram, penalty, np.ones(size), known, pull, left, factor, order, solved)
    chosen = np.flatnonzero(order[:taken] >= known)
    return order[chosen], (solved[chosen] ** 2).sum(axis=1)


def imitation(
    gram: np.ndarray, weights: np.ndarray, count: int, known: int, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `known` first nodes and up to `count` others, with weights that make up for the rest."""
    ridge = 1e-3 * (gram.diagonal() + 1e-3 * rows)
    chosen = select(gram, gram @ weights, count, known=known, ridge=ridge)[0]
    kept, dropped = np.append(np.arange(known), chosen), weights.copy()
    dropped[kept] = 0
    normal = gram[np.ix_(kept, kept)] + np.diag(ridge[kept])
    return kept, weights[kept] + np.linalg.solve(normal, gram[kept] @ dropped)
