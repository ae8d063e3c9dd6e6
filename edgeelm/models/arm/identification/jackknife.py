"""Weighted least squares on an arm's torques, with a covariance that honest intervals come from.

Neighbouring errors are not independent, and a path that repeats has the same errors again. So the
covariance is that of a jackknife which deletes one region of the workspace after another:
(g - 1) / g times the scatter of the g solutions.
"""

from collections.abc import Callable

import numpy as np

from edgeelm.models.arm.identification.validation import regions_by_pose, robust_weights
from edgeelm.models.arm.time_shift import smooth_jerk

STUDENTS_T = 2.131  # standard errors in a 95% interval, for 16 regions
_SLIDING = 0.15  # share of a joint's RMS speed below which its friction is no straight line
_STILL = 0.005  # [rad/s or m/s]
_MOMENT = 1e-3  # [s]
_SPAN, _FEWEST_SPANS = 0.1, 300  # [s]


def fit_with_intervals(
    regressor: Callable[..., np.ndarray],
    motion: np.ndarray,
    torque: np.ndarray,
    times: np.ndarray,
    scale: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The unknowns of torque = regressor(q, qd, qdd) @ unknowns, and their covariance.

    A joint's rows count only while it slides. An unknown of 1 / `scale` gives a typical torque.
    """
    n = torque.shape[1]
    speed = np.abs(motion[:, n : 2 * n])
    means = _Means(times, speed > np.maximum(_SLIDING * np.sqrt((speed**2).mean(axis=0)), _STILL))
    later = motion + _MOMENT * np.hstack([motion[:, n:], smooth_jerk(motion[:, 2 * n :], times)])
    columns = means.of(lambda some: regressor(*np.hsplit(motion[some], 3)))
    changes = means.of(lambda some: regressor(*np.hsplit(later[some], 3))) - columns
    target = means.of(lambda some: torque[some, :, None])[..., 0]
    regions = regions_by_pose(motion[means.starts, :n])
    values, _ = _least_squares(columns, target, means.counts, scale, regions)
    # A delay passes for inertia and friction, so it is one more unknown: times the torque's rate.
    columns, scale = np.dstack([columns, changes @ values / _MOMENT]), np.append(scale, 1 / _MOMENT)
    values, covariance = _least_squares(columns, target, means.counts, scale, regions)
    return values[:-1], covariance[:-1, :-1]


class _Means:
    """Means over short spans of time, of each joint's rows that are `used`.

    Filtering both sides of the equations alike keeps them true, and takes out the vibration and
    noise in the accelerations, which would bias the inertias (Gautier's parallel decimation).
    """

    def __init__(self, times: np.ndarray, used: np.ndarray) -> None:
        span = min(_SPAN, np.ptp(times) / _FEWEST_SPANS) + 1e-9
        self._edges = np.flatnonzero(np.diff(times // span, prepend=-np.inf, append=np.inf))
        self.starts = self._edges[:-1]
        self._used, self.counts = used, np.add.reduceat(1.0 * used, self.starts)

    def of(self, rows: Callable[[slice], np.ndarray]) -> np.ndarray:
        """(spans, n, columns) from the (rows, n, columns) of each slice, a few at a time."""
        sums = []
        for first in range(0, len(self.counts), 100):
            edges = self._edges[first : first + 101]
            some = slice(edges[0], edges[-1])
            sums.append(
                np.add.reduceat(rows(some) * self._used[some, :, None], edges[:-1] - edges[0])
            )
        return np.concatenate(sums) / np.maximum(self.counts, 1)[..., None]


def _least_squares(
    columns: np.ndarray,
    torque: np.ndarray,
    counts: np.ndarray,
    scale: np.ndarray,
    regions: list[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The solution and its covariance."""
    errors, floor = torque - torque.mean(axis=0), 1e-4 * np.abs(torque).mean() + 1e-12
    ridge = np.diag((1e-3 * (scale + 1e-9)) ** 2)  # what is left open may be 1000 times too large
    for _ in range(3):
        weights = np.zeros_like(torque)
        for joint in np.flatnonzero(counts.any(axis=0)):
            used = counts[:, joint] > 0
            trust = robust_weights(errors[used, joint], 5.0, 1.0) * counts[used, joint]
            noise = (trust * errors[used, joint] ** 2).mean() + floor**2
            weights[used, joint] = np.sqrt(trust / noise)
        table = np.dstack([columns, torque]) * weights[..., None]
        parts = (table[region].reshape(-1, len(scale) + 1) for region in regions)
        products = np.array([part.T @ part for part in parts])
        grams, moments = products[:, :-1, :-1], products[:, :-1, -1:]
        gram, moment = grams.sum(axis=0) + ridge, moments.sum(axis=0)
        values = np.linalg.solve(gram, moment)[:, 0]
        errors = torque - columns @ values
    left_out = np.linalg.solve(gram - grams, moment - moments)[..., 0]
    jackknife = np.cov(left_out.T, bias=True) * (len(regions) - 1)
    # What no region excites is the same without each of them, so the ridge's share is added.
    inverse = np.linalg.inv(gram)
    return values, jackknife + inverse @ ridge @ inverse
