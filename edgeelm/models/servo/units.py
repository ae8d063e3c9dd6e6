"""The numbers in which an arm's positions and setpoints are given."""

import math

import numpy as np

from edgeelm.errors import InputError

# Radians in each. LeRobot's -100 to 100 spans a joint's range, which is about 200 degrees.
UNITS = {"rad": 1.0, "deg": math.pi / 180, "normalised": math.pi / 180, "count": math.tau / 4096}


def checked(unit: str | None) -> str | None:
    if unit is not None and unit not in UNITS:
        raise InputError(f"unit must be one of {', '.join(UNITS)}, or None; not {unit!r}")
    return unit


def likely_unit(q: np.ndarray) -> str:
    """No servo arm's joint stands two turns from zero, or 400 degrees."""
    sizes = np.abs(q[np.isfinite(q).all(axis=1)])
    size = np.quantile(sizes, 0.9, axis=0).max() if len(sizes) else 0.0
    return "rad" if size < 2 * math.tau else "deg" if size < 400 else "count"


def zero_of(unit: str) -> float:
    """The angle at which the number is 0. A 12-bit servo counts 2048 in the middle."""
    return -math.pi if unit == "count" else 0.0
