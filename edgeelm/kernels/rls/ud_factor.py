"""The covariance P = U D U' of recursive least squares, and the Bierman (1977) UD update.

U is unit upper triangular and D diagonal. An update only multiplies D by ratios of positive
numbers, so P stays positive whatever the rounding. For a regressor h of weight w:

    f = U' h,  v = D f,  alpha_j = 1 + w (f_1 v_1 + .. + f_j v_j)
    D_j <- D_j alpha_(j-1) / alpha_j
    column j of U <- itself - k w f_j / alpha_(j-1),  then  k <- k + v_j (the old column j)

for j = 1 .. n, from k = 0, which ends as P h. The three lines are `project`, `pivot` and `apply`.
U is stored in panels of four columns, a vector of each in turn, with its ones and enough zeros
that no loop has a special case.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import (
    Vector,
    copy,
    fma,
    fma_four,
    lanes,
    lanes_for,
    last_lane,
    load,
    load_doubles,
    preceding,
    running_sums,
    shift,
    splat,
    store,
    store_doubles,
    total,
)
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, aligned, resident, zeros


class UDFactor(Struct):
    """The factored covariance of `size` weights, which starts as 1 / prior."""

    size: int
    panels: Reals
    diagonal: Doubles
    prior: Doubles
    gain: Reals  # P h of the last update
    variance_at_rest: float  # h' P h where the last standstill began
    pull: Reals  # -w f_j / alpha_(j-1)
    push: Reals  # f_j, and after `pivot` v_j
    axis: Reals
    next_axis: int
    resets_due: float

    saved = ("triangle", "diagonal", "gain", "variance_at_rest", "next_axis", "resets_due")

    def __init__(self, prior: np.ndarray, dtype: Any) -> None:
        size = len(prior)
        super().__init__(dtype, size=size, prior=aligned(prior), diagonal=aligned(1 / prior))
        self._places, length = _layout(size, lanes_for(dtype))
        self.panels = resident(length, dtype)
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


@routine(forceinline=True)
def _keep_sums(factor: UDFactor, j: int, f0: Vector, f1: Vector, f2: Vector, f3: Vector) -> None:
    push = factor.push
    push[j], push[j + 1], push[j + 2], push[j + 3] = total(f0), total(f1), total(f2), total(f3)


@routine(forceinline=True)
def _spread(values: Reals, j: int) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = splat(values, values[j]), splat(values, values[j + 1])
    return a, b, splat(values, values[j + 2]), splat(values, values[j + 3])


@routine(forceinline=True)
def _update_column(column: Reals, k: Vector, pull: Vector, push: Vector) -> Vector:
    u = load(column, 0)
    store(column, 0, fma(pull, k, u))
    return fma(u, push, k)


@routine(forceinline=True)
def _start(factor: UDFactor, first: int) -> int:
    """The column at or before `first` that begins both a panel and a vector of D."""
    return first & -max(4, lanes(factor.diagonal))


@routine(forceinline=True)
def _panel_at(factor: UDFactor, first: int) -> Reals:
    """Where the panel at `_start` lies."""
    tile = factor.panels
    for panel in range(_start(factor, first) >> 2):
        tile = shift(tile, 4 * _height(factor, panel, lanes(tile)))
    return tile


@routine(forceinline=True)
def _clear_gain(factor: UDFactor) -> None:
    gain = factor.gain
    for row in range(0, factor.size, lanes(gain)):
        store(gain, row, splat(gain, 0.0))


@routine
def project(factor: UDFactor, h: Reals, first: int) -> None:
    """f = U' h, for an `h` that is zero before element `first`."""
    tile, width = _panel_at(factor, first), lanes(h)
    for j in range(_start(factor, first), factor.size, 4):
        f0 = f1 = f2 = f3 = splat(h, 0.0)
        for row in range(0, _height(factor, j >> 2, width), width):
            f0, f1, f2, f3 = fma_four(tile, load(h, row), f0, f1, f2, f3)
            tile = shift(tile, 4 * width)
        _keep_sums(factor, j, f0, f1, f2, f3)


@routine
def pivot(factor: UDFactor, weight: float, inflation: float, first: int) -> float:
    """After `project`: update D, and return h' P h."""
    pull, push, diagonal = factor.pull, factor.push, factor.diagonal
    variance, alpha, inverse = splat(diagonal, 0.0), splat(diagonal, 1.0), splat(diagonal, 1.0)
    for j in range(_start(factor, first), factor.size, lanes(diagonal)):
        d, f = load(diagonal, j) * inflation, load_doubles(push, j)
        store_doubles(push, j, d * f)
        variance = running_sums(variance, d * f * f)
        grown = 1.0 + weight * variance
        shrunk = 1.0 / grown
        store_doubles(pull, j, -weight * f * preceding(inverse, shrunk))
        store(diagonal, j, d * preceding(alpha, grown) * shrunk)
        alpha, inverse = grown, shrunk
    return last_lane(variance)


@routine
def apply(factor: UDFactor, first: int) -> None:
    """After `pivot`: update U, and leave P h in `factor.gain`."""
    tile, gain, width = _panel_at(factor, first), factor.gain, lanes(factor.gain)
    _clear_gain(factor)
    for j in range(_start(factor, first), factor.size, 4):
        a0, a1, a2, a3 = _spread(factor.pull, j)
        v0, v1, v2, v3 = _spread(factor.push, j)
        for row in range(0, _height(factor, j >> 2, width), width):
            k = _update_column(tile, load(gain, row), a0, v0)
            k = _update_column(shift(tile, width), k, a1, v1)
            k = _update_column(shift(tile, 2 * width), k, a2, v2)
            store(gain, row, _update_column(shift(tile, 3 * width), k, a3, v3))
            tile = shift(tile, 4 * width)


@routine
def apply_and_project(factor: UDFactor, h: Reals) -> None:
    """`apply`, and then `project` the next h, in one pass over U."""
    tile, gain, width = factor.panels, factor.gain, lanes(h)
    _clear_gain(factor)
    for j in range(0, factor.size, 4):
        a0, a1, a2, a3 = _spread(factor.pull, j)
        v0, v1, v2, v3 = _spread(factor.push, j)
        f0 = f1 = f2 = f3 = splat(h, 0.0)
        for row in range(0, _height(factor, j >> 2, width), width):
            x, k = load(h, row), _update_column(tile, load(gain, row), a0, v0)
            k = _update_column(shift(tile, width), k, a1, v1)
            k = _update_column(shift(tile, 2 * width), k, a2, v2)
            k = _update_column(shift(tile, 3 * width), k, a3, v3)
            f0, f1, f2, f3 = fma_four(tile, x, f0, f1, f2, f3)
            store(gain, row, k)
            tile = shift(tile, 4 * width)
        _keep_sums(factor, j, f0, f1, f2, f3)


@routine
def bierman_update(
    factor: UDFactor, h: Reals, weight: float, inflation: float, first: int
) -> float:
    """Multiply P by `inflation`, then add `weight` h h' to its inverse.

    `h` is zero before element `first`. Leaves P h in `factor.gain` and returns h' P h, both for
    the inflated P before the addition. Weight 0 and inflation 1 leave the factor as it is.
    """
    project(factor, h, first)
    variance = pivot(factor, weight, inflation, first)
    apply(factor, first)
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


@routine(forceinline=True)
def _cycle(factor: UDFactor, memory: float) -> float:
    """Steps between visits to an axis: eight for each, or as few as keep P's growth to e^6."""
    return min(8.0 * factor.size, 6.0 * memory)


@routine(forceinline=True)
def reset_rate(factor: UDFactor, memory: float) -> float:
    """Resets that each step of forgetting calls for."""
    return factor.size / _cycle(factor, memory)


@routine(forceinline=True)
def reset_weight(factor: UDFactor, axis: int, memory: float) -> float:
    return factor.prior[axis] * _cycle(factor, memory) / memory


@routine(forceinline=True)
def reset_is_due(factor: UDFactor) -> bool:
    return 1.0 <= factor.resets_due <= factor.size + 1


@routine(forceinline=True)
def begin_reset(factor: UDFactor) -> int:
    """The axis whose turn it is. The caller learns `factor.axis`, and then zeroes that element."""
    factor.resets_due -= 1.0
    axis = factor.next_axis
    factor.next_axis = axis + 1 if axis + 1 < factor.size else 0
    factor.axis[axis] = 1.0
    return axis


@routine
def cyclic_reset(factor: UDFactor, memory: float) -> None:
    """Give back the prior that one step of forgetting took, against covariance wind-up.

    This is cyclic resetting (Lai and Bernstein 2022), one axis at a time, as an axis costs most of
    an update.
    """
    factor.resets_due += reset_rate(factor, memory)
    while reset_is_due(factor):
        axis = begin_reset(factor)
        bierman_update(factor, factor.axis, reset_weight(factor, axis, memory), 1.0, axis)
        factor.axis[axis] = 0.0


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
    for i in range(factor.size, factor.size + (-factor.size & (lanes(factor.diagonal) - 1))):
        factor.diagonal[i] = factor.push[i] = 0.0  # `pivot` runs over these, and could leave a NaN
    factor.next_axis, factor.resets_due = 0, 0.0


@routine
def assign(target: UDFactor, source: UDFactor) -> None:
    """Copy a factor of the same size."""
    length = 0
    for panel in range((source.size + 3) >> 2):
        length += 4 * _height(source, panel, lanes(source.panels))
    copy(target.panels, source.panels, length)
    copy(target.diagonal, source.diagonal, source.size)
