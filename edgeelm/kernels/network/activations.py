"""Activation functions on whole vectors, accurate to rounding. libm's work on one number."""

import math

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import Vector, fma, is_double, maximum, minimum, shift_bits, splat

NAMES = ("linear", "sigmoid", "tanh", "sine", "relu", "rbf")
LINEAR, SIGMOID, TANH, SINE, RELU, RBF = range(len(NAMES))

_TAYLOR = tuple(1 / math.factorial(power) for power in range(22))
# Adding one of these rounds to an integer, and leaves it in the low bits.
_ROUND_64, _ROUND_32 = 1.5 * 2**52, 1.5 * 2**23


@routine(forceinline=True)
def _exp_ratio(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) as a fraction, so that an activation built on it needs only one division."""
    # Beyond 40 every activation is flat, and squares of the result would be slow denormals.
    x = minimum(maximum(x, -40.0), 40.0)
    rounder = _ROUND_64 + 1023 if is_double(x) else _ROUND_32 + 127
    rounded = fma(x, 1 / math.log(2), rounder)
    rest = fma(rounded - rounder, -math.log(2), x)
    square = rest * rest
    even = fma(fma(square, 1 / 1008, 1 / 9), square, 1.0)  # the (5, 5) Pade approximant
    odd = fma(fma(square, 1 / 30240, 1 / 72), square, 0.5) * rest
    power_of_two = shift_bits(rounded, 52) if is_double(x) else shift_bits(rounded, 23)
    return (even + odd) * power_of_two, even - odd


@routine(forceinline=True)
def sine(x: Vector) -> Vector:
    rounder = _ROUND_64 if is_double(x) else _ROUND_32
    turns = fma(x, 0.5 / math.pi, rounder) - rounder
    angle = fma(turns, -2 * math.pi, x)
    angle = maximum(minimum(angle, math.pi - angle), -math.pi - angle)
    square = 0.0 - angle * angle
    degree = 19 if is_double(x) else 11
    series = splat(x, _TAYLOR[degree])
    for power in range(degree - 2, 0, -2):
        series = fma(series, square, _TAYLOR[power])
    return series * angle


@routine(forceinline=True)
def activate(activation: int, x: Vector) -> Vector:
    """An RBF unit's `x` is already minus its scaled squared distance."""
    if activation == TANH:
        top, bottom = _exp_ratio(x + x)
        return (top - bottom) / (top + bottom)
    if activation == SINE:
        return sine(x)
    if activation == SIGMOID:
        top, bottom = _exp_ratio(x)
        return top / (top + bottom)
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == RBF:
        top, bottom = _exp_ratio(x)
        return top / bottom
    return x
