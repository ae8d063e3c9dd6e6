"""Greedy forward selection of regressors, as a pivoted Cholesky factorisation of their Gram."""

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel
from edgeelm.kernels.runtime.simd import add_scaled, pointer

# A column with less than this share of its energy left is rounding noise.
_COLLINEAR = 1e-11


@kernel(nogil=True)
def eliminate(
    gram: np.ndarray,
    ridge: np.ndarray,
    preference: np.ndarray,
    known: int,
    pull: np.ndarray,
    left: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    solved: np.ndarray,
) -> int:
    """Take the `known` first columns, then each time the one whose preferred gain is largest.

    `pull` (outputs, n) starts as H'T, and `left` (n,) is room to work in. Fills `order`, the rows
    of the Cholesky `factor` (zero on entry, rows padded), and `solved`, the targets in that basis.
    Returns how many columns were taken.
    """
    size, taken = len(gram), 0
    for i in range(size):
        left[i] = gram[i, i] + ridge[i]
    for turn in range(len(order)):
        column, best = turn, 0.0
        if turn >= known:
            for i in range(known, size):
                gain = 0.0
                for output in range(len(pull)):
                    gain += preference[i] * pull[output, i] ** 2
                if gain > best * left[i] and left[i] > _COLLINEAR * gram[i, i]:
                    column, best = i, gain / left[i]
            if best == 0.0:
                break
        elif left[column] <= _COLLINEAR * gram[column, column]:
            continue
        row, pivot = pointer(factor[taken]), np.sqrt(left[column])
        for i in range(size):
            row[i] = gram[column, i] / pivot
        for earlier in range(taken):
            add_scaled(row, pointer(factor[earlier]), -factor[earlier, column] / pivot, size)
        row[column] = pivot
        for output in range(len(pull)):
            target = solved[taken, output] = pull[output, column] / pivot
            for i in range(size):
                pull[output, i] -= row[i] * target
        for i in range(size):
            left[i] -= row[i] ** 2
        left[column], order[taken] = 0.0, column
        taken += 1
    return taken
