"""Choose nodes one at a time, each the best once all output weights are solved again."""

import numpy as np
from numpy.typing import ArrayLike

# A column with less than this share of its energy left is rounding noise.
_COLLINEAR = 1e-11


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
    size = len(gram)
    left = gram.diagonal() + np.asarray(ridge, float)
    floor = _COLLINEAR * left
    pull = np.array(moments, float).reshape(size, -1)
    factor = np.zeros((min(known + count, size), size))
    chosen, gains = [], []
    for turn in range(len(factor)):
        usable = left > floor
        column = turn
        if turn >= known:
            gain = np.divide((pull**2).sum(axis=1), left, out=np.zeros(size), where=usable)
            column = int(gain.argmax())
            if not gain[column] > 0:
                break
            chosen.append(column)
            gains.append(gain[column])
        if usable[column]:
            pivot = np.sqrt(left[column])
            factor[turn] = (gram[column] - factor[:turn, column] @ factor[:turn]) / pivot
            pull -= np.outer(factor[turn], pull[column] / pivot)
            left -= factor[turn] ** 2
        left[column] = 0.0
    return np.array(chosen, int), np.array(gains)
