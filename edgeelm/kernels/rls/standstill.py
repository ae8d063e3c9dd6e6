"""Notice when a stream stands still.

At a standstill only sensor noise varies: there is no persistent excitation. A learner that kept
forgetting there would trade what it knows for a fit to that noise, however well its covariance is
bounded. The test compares a quick and a slow exponential moving average of each signal.
"""

from typing import Any

import numpy as np

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import (
    copy,
    fma,
    is_double,
    lanes,
    load,
    maximum,
    splat,
    store,
    total,
)
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros

DRIFT = 0.05  # standard deviations that the smoothed inputs may wander
QUIET = 0.3  # share of their usual variance below which signals count as quiet


class Standstill(Struct):
    """Watches rows of inputs and outputs; each mask is 1 at the signals of its kind."""

    size: int
    n_watched: int  # of the signals after these, only `recent` is kept
    is_input: Doubles
    is_output: Doubles
    recent: Doubles  # the quick mean
    scatter: Doubles  # variance about `recent`
    usual: Doubles  # the slow mean
    variance: Doubles  # about `usual`, leaving out standstills
    anchor: Doubles  # `recent` when the signals last moved
    moving: int
    still: int

    saved = ("recent", "scatter", "usual", "variance", "anchor", "moving", "still")

    def __init__(self, is_input: np.ndarray, is_output: np.ndarray) -> None:
        size = len(is_input)
        super().__init__(size=size, is_input=aligned(is_input), is_output=aligned(is_output))
        self.n_watched = size
        self.recent, self.scatter, self.usual, self.variance, self.anchor = zeros((5, size))

    def expect(self, rows: np.ndarray, least: Any = 0.0) -> None:
        """Take the first signals' mean and variance from rows that `count_still` never saw."""
        first, self.moving = slice(rows.shape[1]), 2**40
        self.usual[first] = rows.mean(axis=0)
        self.variance[first] = np.maximum(rows.std(axis=0), least) ** 2


@routine
def count_still(standstill: Standstill, row: Doubles, memory: float) -> int:
    """For how many samples, this one included, the stream has counted as standing still."""
    dwell = int(max(memory / 8, 32.0))
    rate = 0.0
    if standstill.still <= dwell:
        standstill.moving += 1
        rate = 1.0 / min(standstill.moving, 50.0 * memory)
    quick, slow = max(1 / 16, rate), max(1 / 32, rate)
    drift = input_noise = output_noise = splat(row, 0.0)
    for i in range(0, standstill.size, lanes(row)):
        x = load(row, i)
        recent = fma(x - load(standstill.recent, i), quick, load(standstill.recent, i))
        store(standstill.recent, i, recent + (1e-100 if is_double(x) else 1e-18))
    for i in range(0, standstill.n_watched, lanes(row)):
        x, recent = load(row, i), load(standstill.recent, i)
        usual = fma(x - load(standstill.usual, i), rate, load(standstill.usual, i))
        scatter, variance = load(standstill.scatter, i), load(standstill.variance, i)
        # The floors keep a constant signal from decaying into slow denormals.
        floor, least = (1e-200, 1e-60) if is_double(x) else (1e-36, 1e-24)
        scatter = maximum(fma((x - recent) * (x - recent) - scatter, slow, scatter), floor)
        variance = maximum(fma((x - usual) * (x - usual) - variance, rate, variance), floor)
        store(standstill.usual, i, usual)
        store(standstill.scatter, i, scatter)
        store(standstill.variance, i, variance)
        inverse = 1.0 / (variance + least)
        moved = recent - load(standstill.anchor, i)
        beyond_noise = maximum(moved * moved - 2.0 * scatter, 0.0)
        drift = fma(beyond_noise * inverse, load(standstill.is_input, i), drift)
        loudness = (scatter - QUIET * variance) * inverse
        input_noise = fma(loudness, load(standstill.is_input, i), input_noise)
        output_noise = fma(loudness, load(standstill.is_output, i), output_noise)
    if total(drift) > DRIFT**2 or max(total(input_noise), total(output_noise)) > 1e-9:
        copy(standstill.anchor, standstill.recent, standstill.n_watched)
        standstill.still = 0
    else:
        standstill.still += 1
    return max(standstill.still - dwell, 0)
