"""Turn a user's arguments into checked numbers and arrays."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import ArrayLike

from edgeelm.errors import InputError

MAX_SIGNALS = 4096
MAX_FEATURES = 8192  # the covariance factor then takes 270 MB


def count(name: str, value: Any, most: int, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def choice(name: str, value: Any, valid: tuple[str, ...]) -> str:
    if value not in valid:
        raise InputError(f"{name} must be one of {', '.join(valid)}; not {value!r}")
    return str(value)


def precision(dtype: Any) -> str:
    try:
        dtype = np.dtype(dtype).name
    finally:
        choice("dtype", dtype, ("float64", "float32"))
    return str(dtype)


def floats(name: str, values: ArrayLike) -> np.ndarray:
    """A numeric array, not copied or widened: callers convert it piece by piece.

    Masked values become NaN.
    """
    try:
        if isinstance(values, MaskedArray) and values.dtype.kind != "c":
            return np.ma.filled(values.astype(float), np.nan) if values.mask.any() else values.data
        array = np.asarray(values)
        if array.dtype.kind == "c" or values is None:
            raise TypeError(f"got {type(values).__name__}")
        return array if array.dtype.kind in "fiub" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def vector(name: str, values: ArrayLike, size: int) -> np.ndarray:
    array = floats(name, values)
    if array.size != size or (array.ndim > 1 and size not in array.shape):
        raise InputError(f"{name} must hold {size} values, but has shape {array.shape}")
    return array.reshape(size)


def stage(name: str, target: np.ndarray, values: Any) -> None:
    """Copy exactly one value for each place in `target`, whatever holds them."""
    try:
        if len(values) != len(target) or type(values) is MaskedArray:
            raise ValueError
        target[...] = values
    except (TypeError, ValueError):
        target[...] = vector(name, values, len(target))


def table(name: str, values: ArrayLike, width: int, rows: int | None = None) -> np.ndarray:
    """A (rows, width) array. A 1-D one is a column if `width` is 1, and otherwise a row."""
    array = floats(name, values)
    if array.ndim < 2 and (width == 1 or array.size == width):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width or rows not in (None, len(array)):
        expected = f"({'rows' if rows is None else rows}, {width})"
        raise InputError(f"{name} must have shape {expected}, not {np.shape(values)}")
    return array


def deliver(result: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Copy a result into the caller's array, or into a new one that is theirs to keep."""
    if out is None:
        return result.copy()
    if not isinstance(out, np.ndarray) or out.shape != result.shape or out.dtype.kind != "f":
        raise InputError(f"out must be a float array of shape {result.shape}")
    out[...] = result
    return out


def per_joint(name: str, value: ArrayLike, n: int) -> np.ndarray:
    """One positive number for all joints, or one for each."""
    values = floats(name, value).astype(float)
    values = np.full(n, values.item()) if values.size == 1 else vector(name, values, n)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} must be positive and finite for each joint, not {value!r}")
    return values
