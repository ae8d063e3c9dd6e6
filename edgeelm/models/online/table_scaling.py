"""Look over a whole table before learning it: which rows are sound, and how to scale them."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.kernels.rls.outlier_gate import PATIENCE, OutlierGate, accept_rows

LIMIT = 8.0  # scaled inputs are clipped here
_WIDEST = 5.0  # and those of the table itself stay within this
_PIECE = 8192


def gather(tables: Sequence[np.ndarray], numbers: np.ndarray) -> np.ndarray:
    """These rows of the tables, side by side."""
    return np.ascontiguousarray(np.hstack([table[numbers] for table in tables], dtype=float))


def pieces(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Row numbers, few enough at a time to bound memory."""
    return (numbers[start : start + _PIECE] for start in range(0, len(numbers), _PIECE))


def thin(numbers: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of the numbers: one from each equal stretch, so no period is aliased."""
    if len(numbers) <= most:
        return numbers
    edges = np.linspace(0, len(numbers), most + 1).astype(int)
    return numbers[rng.integers(edges[:-1], edges[1:])]


def without_outliers(
    tables: Sequence[np.ndarray], numbers: np.ndarray
) -> tuple[np.ndarray, OutlierGate]:
    """Those of the rows `numbers` that are neither non-finite nor absurd, and their ranges.

    The verdict is the one a learner would reach had it known the usual range from the start, so
    garbage in the first rows is caught too.
    """
    width = sum(table.shape[1] for table in tables)
    sane = np.zeros(len(tables[0]), bool)
    for some in pieces(numbers):
        sane[some] = (np.abs(gather(tables, some)) <= LARGEST).all(axis=1)
    numbers, gate = np.flatnonzero(sane), OutlierGate(np.zeros(width), width)
    if not len(numbers):
        return numbers, gate
    usual = np.sort(gather(tables, thin(numbers, _PIECE, np.random.default_rng(0))), axis=0)
    gate.low[:], gate.high[:] = np.transpose([_usual_range(column) for column in usual.T])
    gate.passed = len(numbers)
    passed, waiting = np.zeros_like(sane), np.zeros(PATIENCE, np.int64)
    for some in pieces(numbers):
        # The gate copies whole vectors, so it may read past a row's end.
        rows = np.pad(gather(tables, some), ((0, 1 + gate.stride // width), (0, 0)))
        accept_rows(gate, rows[: len(some)], some, waiting, passed)
    for some in pieces(np.flatnonzero(sane & ~passed)):  # later rows may vouch for earlier ones
        rows = gather(tables, some)
        passed[some] = ((gate.low <= rows) & (rows <= gate.high)).all(axis=1)
    return np.flatnonzero(passed), gate


def _usual_range(ordered: np.ndarray) -> tuple[float, float]:
    trim = max(len(ordered) // 50, min(len(ordered) // 8, 10))
    low, high = ordered[trim], ordered[-1 - trim]
    others = ordered[ordered != low]
    if low == high and len(others) > 2:  # a signal that is seldom on, such as a rare class
        typical = others[len(others) // 2]
        return min(low, typical), max(low, typical)
    return low, high


def scaling(
    X: np.ndarray, low: np.ndarray, high: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Centre and scale for inputs like X within these bounds. Constant ones get a scale of 0."""
    centre = np.average(X, axis=0, weights=weights)
    deviation = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weights))
    std = np.maximum(deviation, np.maximum(high - centre, centre - low) / _WIDEST)
    varies = high - low > np.maximum(1e-14 * np.abs(centre), 1e-150)
    return centre, np.divide(1, std, out=np.zeros_like(std), where=varies)
