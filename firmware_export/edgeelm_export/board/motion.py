"""An arm's speed and acceleration, as `edgeelm.kernels.derivatives` finds them."""
# ruff: noqa: UP006, UP035

from typing import Any, Dict, Tuple

import numpy as np

from edgeelm_export.board.runtime import wrapped


def parabola(u: np.ndarray, change: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Slope and curvature at u = 0, for times (rows, window) and values (rows, window, joints)."""

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True)

    def inverse(values: np.ndarray, floor: Any) -> np.ndarray:
        return 1 / np.where(values > floor, values, np.inf)

    line = u - total(u) / u.shape[1]
    per_spread = inverse(total(line * line), 1e-18)
    tilt = total(u * u * line) * per_spread
    curve = u * u - total(u * u) / u.shape[1] - tilt * line
    curve *= inverse(total(curve * curve), 1e-6 * total(u**4) + 1e-36)
    weights = np.stack([line * per_spread - tilt * curve, 2 * curve], axis=1)
    slope, curvature = (weights @ change).swapaxes(0, 1)
    return slope, curvature


def breaks(t: np.ndarray, q: np.ndarray, period: float) -> np.ndarray:
    """Between each two rows: whether the clock restarted, rows went missing or a joint jumped."""
    dt, jump = np.diff(t), np.abs(wrapped(np.diff(q, axis=0))).max(axis=1)
    leapt = jump > 0.05 + 30 * np.maximum(dt, min(period, 1))
    return (dt < 0) | (dt > 5 * period + 0.02) | leapt


def reach_for(facts: Dict[str, Any], has_speed: bool, period: float) -> int:
    """How many rows half a window holds."""
    wanted = facts["half_windows"][has_speed] / max(period, 1e-9)
    return int(min(max(wanted, 2), facts["most_reach"]) + 0.5)


def derive(t: np.ndarray, values: np.ndarray, reach: int, angles: bool) -> np.ndarray:
    """(2, rows, joints) derivatives along one unbroken run, from a window centred on each row."""
    count, out = min(2 * reach + 1, len(t)), np.empty((2, *values.shape))
    for start in range(0, len(t), 1024):
        rows = np.arange(start, min(start + 1024, len(t)))
        window = np.clip(rows - reach, 0, len(t) - count)[:, None] + np.arange(count)
        change = values[window] - values[rows, None]
        out[:, rows] = parabola(t[window] - t[rows, None], wrapped(change) if angles else change)
    return out
