"""Activation functions on whole vectors, accurate to rounding. libm's work on one number."""

import math

from edgeelm.kernels.compiler import routine
from edgeelm.kernels.simd import Vector, fma, is_double, maximum, minimum, shift_bits, splat

NAMES = ("linear", "sigmoid", "tanh", "sine", "relu", "rbf")
LINEAR, SIGMOID, TANH, SINE, RELU, RBF = range(len(NAMES))

_TAYLOR = tuple(1 / math.factorial(power) for power in range(22))
# Adding one of these rounds to an integer, and leaves it in the low bits.
_ROUND_64, _ROUND_32 = 1.5 * 2**52, 1.5 * 2**23


@routine(forceinline=True)
def exp(x: Vector) -> Vector:
    # Beyond 40 every activation is flat, and squares of the result would be slow denormals.
    x = minimum(maximum(x, -40.0), 40.0)
    rounder = _ROUND_64 + 1023 if is_double(x) else _ROUND_32 + 127
    rounded = fma(x, 1 / math.log(2), rounder)
    rest = fma(rounded - rounder, -math.log(2), x)
    degree = 12 if is_double(x) else 6
    series = splat(x, _TAYLOR[degree])
    for power in range(degree - 1, -1, -1):
        series = fma(series, rest, _TAYLOR[power])
    return series * (shift_bits(rounded, 52) if is_double(x) else shift_bits(rounded, 23))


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
        return 1.0 - 2.0 / (exp(x + x) + 1.0)
    if activation == SINE:
        return sine(x)
    if activation == SIGMOID:
        return 1.0 / (exp(0.0 - x) + 1.0)
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == RBF:
        return exp(x)
    return x
