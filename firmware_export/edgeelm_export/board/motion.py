"""An arm's speed and acceleration, as `edgeelm.kernels.arm.savitzky_golay` finds them."""
# ruff: noqa: UP006, UP035, UP045

from typing import Any, Dict, List, Optional, Tuple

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


def unwrapped(q: np.ndarray) -> np.ndarray:
    """Angles that count on from the first row, by the shortest step between rows."""
    return np.cumsum(wrapped(np.diff(q, axis=0, prepend=q[:1])), axis=0)


def breaks(
    t: np.ndarray, q: np.ndarray, qd: Optional[np.ndarray], period: float, by: int = -1
) -> np.ndarray:
    """Between each two rows: whether the clock restarted, rows went missing or a joint jumped.

    A long step is no jump if qd accounts for it, or without qd, the step `by` places on, if any.
    """
    dt, step, usual = np.diff(t)[:, None], wrapped(np.diff(q, axis=0)), min(period, 1)
    if qd is None:
        near = np.arange(len(dt)) + by
        speed = (step / np.maximum(dt, max(usual / 2, 1e-9))).take(near, axis=0, mode="clip")
        expected = dt * speed * ((near >= 0) & (near < len(dt)))[:, None]
        size, miss = np.maximum(np.abs(step), np.abs(expected)), step - expected
    else:
        expected = dt * (qd[:-1] + qd[1:]) / 2
        size, miss = np.abs(step), wrapped(step - expected)
    most = 0.05 + 30 * np.maximum(dt, usual)
    leapt = (size > most) & (np.abs(miss) > most + 0.1 * np.abs(expected))
    return ((dt < 0) | (dt > 5 * period + 0.02) | leapt).any(axis=1)


def run_starts(t: np.ndarray, q: np.ndarray, qd: Optional[np.ndarray], period: float) -> List[int]:
    """Each step is judged by the one before it, and the first by the one after it."""
    behind, ahead = (breaks(t, q, qd, period, by) for by in (-1, 1))
    starts = [0]
    for k in np.flatnonzero(behind | ahead).tolist():
        if (ahead if k == starts[-1] else behind)[k]:
            starts.append(k + 1)
    return starts


def reach_for(facts: Dict[str, Any], has_speed: bool, period: float) -> int:
    """How many rows half a window holds."""
    wanted = facts["half_windows"][has_speed] / max(period, 1e-9)
    return int(min(max(wanted, 2), facts["most_reach"]) + 0.5)


def derive(t: np.ndarray, values: np.ndarray, reach: int) -> np.ndarray:
    """(2, rows, joints) derivatives along one unbroken run, from a window centred on each row."""
    count, out = min(2 * reach + 1, len(t)), np.empty((2, *values.shape))
    for start in range(0, len(t), 1024):
        rows = np.arange(start, min(start + 1024, len(t)))
        window = np.clip(rows - reach, 0, len(t) - count)[:, None] + np.arange(count)
        change = values[window] - values[rows, None]
        out[:, rows] = parabola(t[window] - t[rows, None], change)
    return out
