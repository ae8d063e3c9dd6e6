"""The parts of an arm's row: q, qd, qdd, tau and the user's prior, n values each, then t."""

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles


@routine(forceinline=True)
def qd_of(row: Doubles, n: int) -> Doubles:
    return shift(row, n)


@routine(forceinline=True)
def qdd_of(row: Doubles, n: int) -> Doubles:
    return shift(row, 2 * n)


@routine(forceinline=True)
def tau_of(row: Doubles, n: int) -> Doubles:
    return shift(row, 3 * n)


@routine(forceinline=True)
def prior_of(row: Doubles, n: int) -> Doubles:
    return shift(row, 4 * n)


@routine(forceinline=True)
def time_of(row: Doubles, n: int) -> float:
    return row[5 * n]


@routine(forceinline=True)
def row_size(n: int) -> int:
    return 5 * n + 1
