"""The outlier gate: keep non-finite and absurd samples from a learner, and let real changes by.

A sample far outside everything seen so far is held back. If the next ones are ordinary, it was a
glitch and is dropped. If `PATIENCE` such samples come in a row, the signal has really moved, and
all of them are released. The verdict never depends on the model, so chunking cannot change it.
"""

import numpy as np

from edgeelm.kernels.network.forward_pass import is_sane
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import copy, pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, padded, zeros

PATIENCE = 32
REACH = 30.0  # how many widths of the range seen so far a value may lie outside it
WARM_UP = 16  # samples before that range means anything


class OutlierGate(Struct):
    """Judges rows of `width` numbers by the first `size` of them."""

    size: int
    stride: int
    least_width: Doubles
    low: Doubles
    high: Doubles
    holds: bool  # False drops the rows before the last, so that no step learns more than one
    held: Doubles
    n_held: int
    passed: int
    skipped: int

    saved = ("low", "high", "held", "n_held", "passed", "skipped")

    def __init__(self, least_width: np.ndarray, width: int) -> None:
        size = len(least_width)
        super().__init__(size=size, stride=padded(width), least_width=aligned(least_width))
        self.low, self.high = aligned(np.full(size, np.inf)), aligned(np.full(size, -np.inf))
        self.holds, self.held = True, zeros((PATIENCE, width))

    def limits(self) -> dict[str, int]:
        return {"n_held": PATIENCE - 1}


@routine
def _excess(gate: OutlierGate, row: Doubles) -> float:
    """How far the worst value lies outside the range, in units of what is allowed."""
    worst = 0.0
    for i in range(gate.size if gate.passed else 0):
        low, high = gate.low[i], gate.high[i]
        if low <= row[i] <= high:
            continue
        magnitude = max(abs(low), abs(high))
        reach = REACH * max(high - low, 0.3 * magnitude, gate.least_width[i])
        if reach == 0.0 or gate.passed < WARM_UP:
            reach = 1e4 * max(magnitude, 1.0)
        excess = max(row[i] - high, low - row[i]) / reach
        if excess > 1e3 and abs(row[i]) > 1e6:
            return np.inf  # a stuck error code, however long it lasts
        worst = max(worst, excess)
    return worst


@routine
def _widen(gate: OutlierGate, row: Doubles) -> None:
    for i in range(gate.size):
        gate.low[i] = min(gate.low[i], row[i])
        gate.high[i] = max(gate.high[i], row[i])


@routine
def accept(gate: OutlierGate, row: Doubles) -> int:
    """How many rows may now be learned: none, this one, or `PATIENCE` (see `released`)."""
    low, high, in_range = gate.low, gate.high, True
    for i in range(gate.size):
        in_range &= (low[i] <= row[i]) & (row[i] <= high[i])
    if not in_range:
        excess = _excess(gate, row) if is_sane(row, gate.size) else np.inf
        if excess > 1.0:
            gate.skipped += 1
            if excess == np.inf:
                return 0
            if gate.holds:
                copy(shift(gate.held, gate.n_held * gate.stride), row, gate.stride)
            gate.n_held += 1
            if gate.n_held < PATIENCE:
                return 0
            count = PATIENCE if gate.holds else 1
            for index in range(count):
                _widen(gate, released(gate, row, count, index))
            gate.n_held = 0
            gate.skipped -= count
            gate.passed += count
            return count
        _widen(gate, row)
    gate.n_held = 0
    gate.passed += 1
    return 1


@routine(forceinline=True)
def released(gate: OutlierGate, row: Doubles, count: int, index: int) -> Doubles:
    """Row `index` of the `count` that `accept` just let through."""
    return shift(gate.held, index * gate.stride) if gate.holds and count > 1 else row


@kernel(nogil=True)
def accept_rows(
    gate: OutlierGate,
    rows: np.ndarray,
    numbers: np.ndarray,
    waiting: np.ndarray,
    passed: np.ndarray,
) -> None:
    """Set `passed[numbers[i]]` if row i passes. `waiting` has the numbers of the held rows."""
    for i in range(len(rows)):
        n_held = gate.n_held
        waiting[n_held] = numbers[i]
        count = accept(gate, pointer(rows[i]))
        for index in range(count):
            passed[waiting[n_held - index]] = True
