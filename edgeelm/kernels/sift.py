"""Screen a whole table, and say which rows passed."""

import numpy as np

from edgeelm.kernels.compiler import kernel
from edgeelm.kernels.screen import Screen, judge
from edgeelm.kernels.simd import pointer


@kernel(nogil=True)
def sift_rows(
    screen: Screen,
    rows: np.ndarray,
    numbers: np.ndarray,
    waiting: np.ndarray,
    passed: np.ndarray,
) -> None:
    """Set `passed[numbers[i]]` if row i passes. `waiting` has the numbers of the held rows."""
    for i in range(len(rows)):
        n_held = screen.n_held
        waiting[n_held] = numbers[i]
        count = judge(screen, pointer(rows[i]))
        for index in range(count):
            passed[waiting[n_held - index]] = True
