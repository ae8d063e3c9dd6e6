"""Join signals that were sampled at different times, or at different rates."""

from collections.abc import Iterable

import numpy as np

from edgeelm.models.motion.stamps import usual_step

JOINED = "Signals on rows of their own are joined by time."
_SAME_TIME = 0.1  # of a period: so near a sample is taken as it is
_LONGEST_GAP = 3.5  # periods that are bridged
_RESTART = 10  # periods back; less is a message that was overtaken


def join_by_time(t: np.ndarray, wanted: np.ndarray, columns: Iterable[np.ndarray]) -> bool:
    """Fill in, in place, each column that a third or more of the `wanted` rows lack.

    A cell that is missing now and then is damage, and stays NaN. Returns whether any was filled.
    """
    joined, timed = False, np.isfinite(t)
    rows = np.flatnonzero(wanted & timed)
    for column in columns:
        if not (absent := np.isnan(column)).any() or 3 * absent[rows].sum() < max(len(rows), 1):
            continue
        own = np.flatnonzero(~absent & timed)
        runs = [_runs(t, part) for part in (own, rows)]
        for sources, targets in zip(*runs, strict=True) if len(runs[0]) == len(runs[1]) else ():
            targets = targets[absent[targets]]
            column[targets] = _interpolated(t[sources], column[sources], t[targets])
            joined |= bool(np.isfinite(column[targets]).any())
    return joined


def _runs(t: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    step = usual_step(t[rows]) or 0.0
    return np.split(rows, np.flatnonzero(np.diff(t[rows]) < -_RESTART * step) + 1)


def _interpolated(times: np.ndarray, values: np.ndarray, t: np.ndarray) -> np.ndarray:
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    if (period := usual_step(times)) is None:
        return np.full(len(t), np.nan)
    period = max(period, float(np.quantile(np.diff(times), 0.75)))  # stamps may come in bursts
    after = np.searchsorted(times, t).clip(1, len(times) - 1)
    nearest = after - (t - times[after - 1] < times[after] - t)
    distance = np.abs(t - times[nearest])
    is_inside = (times[0] <= t) & (t <= times[-1])
    bridged = is_inside & (times[after] - times[after - 1] <= _LONGEST_GAP * period)
    at_once = distance <= _SAME_TIME * min(period, usual_step(t) or period)
    result = np.where(at_once, values[nearest], np.interp(t, times, values))
    return np.where(bridged | (distance <= period / 2), result, np.nan)
