"""Keep non-finite and absurd samples away from a learner, and let real changes through.

A sample far outside everything seen so far is held back. If the next ones are ordinary, it was a
glitch and is dropped. If `PATIENCE` such samples come in a row, the signal has really moved, and
all of them are released. The verdict never depends on the model, so chunking cannot change it.
"""

import numpy as np

from edgeelm.kernels.compiler import routine
from edgeelm.kernels.network import is_sane
from edgeelm.kernels.simd import copy, shift
from edgeelm.kernels.structs import Doubles, Struct, aligned, padded, zeros

PATIENCE = 32
REACH = 30.0  # how many widths of the range seen so far a value may lie outside it
WARM_UP = 16  # samples before that range means anything


class Screen(Struct):
    """Judges rows of `width` numbers by the first `size` of them."""

    size: int
    stride: int
    least_width: Doubles
    low: Doubles
    high: Doubles
    held: Doubles
    n_held: int
    passed: int
    skipped: int

    saved = ("low", "high", "held", "n_held", "passed", "skipped")

    def __init__(self, least_width: np.ndarray, width: int) -> None:
        size = len(least_width)
        super().__init__(size=size, stride=padded(width), least_width=aligned(least_width))
        self.low, self.high = aligned(np.full(size, np.inf)), aligned(np.full(size, -np.inf))
        self.held = zeros((PATIENCE, width))

    def limits(self) -> dict[str, int]:
        return {"n_held": PATIENCE - 1}


@routine
def _excess(screen: Screen, row: Doubles) -> float:
    """How far the worst value lies outside the range, in units of what is allowed."""
    worst = 0.0
    for i in range(screen.size if screen.passed else 0):
        low, high = screen.low[i], screen.high[i]
        magnitude = max(abs(low), abs(high))
        reach = REACH * max(high - low, 0.3 * magnitude, screen.least_width[i])
        if reach == 0.0 or screen.passed < WARM_UP:
            reach = 1e4 * max(magnitude, 1.0)
        excess = max(row[i] - high, low - row[i]) / reach
        if excess > 1e3 and abs(row[i]) > 1e6:
            return np.inf  # a stuck error code, however long it lasts
        worst = max(worst, excess)
    return worst


@routine
def _widen(screen: Screen, row: Doubles) -> None:
    for i in range(screen.size):
        screen.low[i] = min(screen.low[i], row[i])
        screen.high[i] = max(screen.high[i], row[i])


@routine
def judge(screen: Screen, row: Doubles) -> int:
    """How many rows may now be learned: none, this one, or `PATIENCE` (see `released`)."""
    low, high, familiar = screen.low, screen.high, True
    for i in range(screen.size):
        familiar &= (low[i] <= row[i]) & (row[i] <= high[i])
    if not familiar:
        excess = _excess(screen, row) if is_sane(row, screen.size) else np.inf
        if excess > 1.0:
            screen.skipped += 1
            if excess == np.inf:
                return 0
            copy(shift(screen.held, screen.n_held * screen.stride), row, screen.stride)
            screen.n_held += 1
            if screen.n_held < PATIENCE:
                return 0
            for index in range(PATIENCE):
                _widen(screen, shift(screen.held, index * screen.stride))
            screen.n_held = 0
            screen.skipped -= PATIENCE
            screen.passed += PATIENCE
            return PATIENCE
        _widen(screen, row)
    screen.n_held = 0
    screen.passed += 1
    return 1


@routine(forceinline=True)
def released(screen: Screen, row: Doubles, count: int, index: int) -> Doubles:
    """Row `index` of the `count` that `judge` just let through."""
    return row if count == 1 else shift(screen.held, index * screen.stride)
