"""The covariance P = U D U' of recursive least squares, and the Bierman (1977) UD update.

U is unit upper triangular and D diagonal. An update only multiplies D by ratios of positive
numbers, so P stays positive whatever the rounding. For a regressor h of weight w:

    f = U' h,  v = D f,  alpha_j = 1 + w (f_1 v_1 + .. + f_j v_j)
    D_j <- D_j alpha_(j-1) / alpha_j
    column j of U <- itself - k w f_j / alpha_(j-1),  then  k <- k + v_j (the old column j)

for j = 1 .. n, from k = 0, which ends as P h. U is stored in panels of four columns, a
vector of each in turn, with its ones and enough zeros that no loop has a special case.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import (
    copy,
    fma,
    fma_four,
    lanes,
    lanes_for,
    load,
    shift,
    splat,
    store,
    total,
)
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, aligned, zeros

# Each panel's divisions start this many panels before their results are needed.
_LOOK_AHEAD = 2


class UDFactor(Struct):
    """The factored covariance of `size` weights, which starts as 1 / prior."""

    size: int
    panels: Reals
    diagonal: Doubles
    prior: Doubles
    gain: Reals  # P h of the last update
    variance_at_rest: float  # h' P h where the last standstill began
    pull: Reals  # -w f_j / alpha_(j-1)
    push: Reals  # v_j
    axis: Reals
    next_axis: int
    resets_due: float

    saved = ("triangle", "diagonal", "gain", "variance_at_rest", "next_axis", "resets_due")

    def __init__(self, prior: np.ndarray, dtype: Any) -> None:
        size = len(prior)
        super().__init__(dtype, size=size, prior=aligned(prior), diagonal=aligned(1 / prior))
        self._places, length = _layout(size, lanes_for(dtype))
        self.panels = zeros(length, dtype)
        self.gain, self.axis = zeros((2, size), dtype)
        self.pull, self.push = zeros((2, size + -size % 4), dtype)
        self.panels[self._places[np.cumsum(np.arange(1, size + 1)) - 1]] = 1

    def limits(self) -> dict[str, int]:
        return {"next_axis": self.size - 1}

    @property
    def triangle(self) -> np.ndarray:
        """U column by column down to the diagonal: a layout that is the same on every machine."""
        return self.panels[self._places]

    @triangle.setter
    def triangle(self, values: np.ndarray) -> None:
        self.panels[self._places] = values

    @property
    def upper(self) -> np.ndarray:
        """U as a (size, size) float64 matrix."""
        transposed = np.zeros((self.size, self.size))
        transposed[np.tri(self.size, dtype=bool)] = self.triangle
        return transposed.T

    @upper.setter
    def upper(self, matrix: np.ndarray) -> None:
        self.triangle = matrix.T[np.tri(self.size, dtype=bool)]


@lru_cache(maxsize=16)
def _layout(size: int, width: int) -> tuple[np.ndarray, int]:
    """Where each element of `UDFactor.triangle` lies in the panels, and their total length."""
    heights = -(-np.arange(4, size + 4, 4).clip(0, size) // width) * width
    starts = np.concatenate([[0], np.cumsum(4 * heights)])
    rows, columns = np.arange(size), np.arange(size)[:, None]
    places = starts[columns // 4] + columns % 4 * width + (rows // width * 4 * width + rows % width)
    return places[rows <= columns], int(starts[-1])


@routine(forceinline=True)
def _height(factor: UDFactor, panel: int, width: int) -> int:
    return (min(4 * panel + 4, factor.size) + width - 1) & -width


@routine
def bierman_update(
    factor: UDFactor, h: Reals, weight: float, inflation: float, first: int
) -> float:
    """Multiply P by `inflation`, then add `weight` h h' to its inverse, in one pass over U.

    `h` is zero before element `first`. Leaves P h in `factor.gain` and returns h' P h, both for
    the inflated P before the addition. Weight 0 and inflation 1 leave the factor as it is.
    """
    gain, pull, push, diagonal = factor.gain, factor.pull, factor.push, factor.diagonal
    width, count, start = lanes(h), (factor.size + 3) >> 2, first >> 2
    zero = splat(h, 0.0)
    for row in range(0, _height(factor, count - 1, width), width):
        store(gain, row, zero)
    behind = factor.panels
    for panel in range(start):
        behind = shift(behind, 4 * _height(factor, panel, width))
    ahead = behind
    variance, alpha, inverse = 0.0, 1.0, 1.0

    # Each turn updates one panel while it projects h on a later one, so memory streams steadily.
    for panel in range(start, count + _LOOK_AHEAD):
        f0 = f1 = f2 = f3 = zero
        row = 0
        if panel >= start + _LOOK_AHEAD:
            j = 4 * (panel - _LOOK_AHEAD)
            a0, a1 = splat(h, pull[j]), splat(h, pull[j + 1])
            a2, a3 = splat(h, pull[j + 2]), splat(h, pull[j + 3])
            v0, v1 = splat(h, push[j]), splat(h, push[j + 1])
            v2, v3 = splat(h, push[j + 2]), splat(h, push[j + 3])
            height = _height(factor, panel - _LOOK_AHEAD, width)
            if panel >= count:
                ahead = behind  # nothing is left to project: read what is in cache anyway
            while row < height:
                f0, f1, f2, f3 = fma_four(ahead, load(h, row), f0, f1, f2, f3)
                k = load(gain, row)
                u = load(behind, 0)
                store(behind, 0, fma(a0, k, u))
                k = fma(u, v0, k)
                u = load(behind, width)
                store(behind, width, fma(a1, k, u))
                k = fma(u, v1, k)
                u = load(behind, 2 * width)
                store(behind, 2 * width, fma(a2, k, u))
                k = fma(u, v2, k)
                u = load(behind, 3 * width)
                store(behind, 3 * width, fma(a3, k, u))
                store(gain, row, fma(u, v3, k))
                ahead, behind, row = shift(ahead, 4 * width), shift(behind, 4 * width), row + width
        if panel >= count:
            continue
        height = _height(factor, panel, width)
        while row < height:
            f0, f1, f2, f3 = fma_four(ahead, load(h, row), f0, f1, f2, f3)
            ahead, row = shift(ahead, 4 * width), row + width
        projections = (total(f0), total(f1), total(f2), total(f3))
        for column in range(min(4, factor.size - 4 * panel)):
            j, f = 4 * panel + column, projections[column]
            d = diagonal[j] * inflation
            push[j] = d * f
            pull[j] = -weight * f * inverse
            variance += d * f * f
            before, alpha = alpha, 1.0 + weight * variance
            inverse = 1.0 / alpha
            diagonal[j] = d * before * inverse
    return variance


@routine
def prediction_variance(factor: UDFactor, h: Reals) -> float:
    """h' P h, with nothing written."""
    panel, width, variance = factor.panels, lanes(h), 0.0
    for j in range(0, factor.size, 4):
        f0 = f1 = f2 = f3 = splat(h, 0.0)
        for row in range(0, _height(factor, j >> 2, width), width):
            f0, f1, f2, f3 = fma_four(panel, load(h, row), f0, f1, f2, f3)
            panel = shift(panel, 4 * width)
        projections = (total(f0), total(f1), total(f2), total(f3))
        for column in range(min(4, factor.size - j)):
            variance += factor.diagonal[j + column] * projections[column] ** 2
    return variance


@routine
def cyclic_reset(factor: UDFactor, memory: float) -> None:
    """Give back the prior that one step of forgetting took, against covariance wind-up.

    This is cyclic resetting (Lai and Bernstein 2022), one axis at a time. An axis costs most of an
    update, so it is done every eighth step, or as often as keeps P's growth between visits to e^6.
    """
    cycle = min(8.0 * factor.size, 6.0 * memory)
    factor.resets_due += factor.size / cycle
    while 1.0 <= factor.resets_due <= factor.size + 1:
        factor.resets_due -= 1.0
        i = factor.next_axis
        factor.next_axis = i + 1 if i + 1 < factor.size else 0
        factor.axis[i] = 1.0
        bierman_update(factor, factor.axis, factor.prior[i] * cycle / memory, 1.0, i)
        factor.axis[i] = 0.0


@routine
def clear(factor: UDFactor) -> None:
    """Return to the prior."""
    panel, width = factor.panels, lanes(factor.panels)
    for j in range(0, factor.size, 4):
        length = 4 * _height(factor, j >> 2, width)
        for i in range(0, length, width):
            store(panel, i, splat(panel, 0.0))
        for i in range(j, min(j + 4, factor.size)):
            panel[4 * (i & -width) + (i - j) * width + (i & (width - 1))] = 1.0
            factor.diagonal[i] = 1.0 / factor.prior[i]
        panel = shift(panel, length)
    factor.next_axis, factor.resets_due = 0, 0.0


@routine
def assign(target: UDFactor, source: UDFactor) -> None:
    """Copy a factor of the same size."""
    length = 0
    for panel in range((source.size + 3) >> 2):
        length += 4 * _height(source, panel, lanes(source.panels))
    copy(target.panels, source.panels, length)
    copy(target.diagonal, source.diagonal, source.size)
