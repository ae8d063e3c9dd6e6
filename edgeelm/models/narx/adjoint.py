"""Refine a large NARX network on short free runs, by carrying their errors back through time.

This is the adjoint method, or backpropagation through time. A gradient costs the number of weights
for each row, where normal equations cost its square.
"""

import numpy as np
from scipy.optimize import minimize

from edgeelm.models.narx.free_run import Stretches, Weights


class ShortRuns:
    """Stretches laid side by side as (time, run, signal), so that all advance together."""

    def __init__(self, data: Stretches) -> None:
        # One long run among many short ones would pad them all to its length.
        data = data.cut(4 * len(data.fresh) // data.fresh.sum())
        starts = np.flatnonzero(data.fresh)
        lengths = np.diff(starts, append=len(data.fresh))
        ages = np.arange(lengths.max())[:, None]
        rows = starts + np.minimum(ages, lengths - 1)
        self._data, self._live = data, (ages < lengths)[:, :, None]
        self._Z, self._levels = data.clipped[rows], data.levels[rows]
        self._start = data.Z[starts, -data.n_state :]

    def slope(self, weights: Weights) -> tuple[float, Weights]:
        """The squared error, and its gradient."""
        data, Z = self._data, self._Z
        n, width, state = len(data.gains), Z.shape[2], np.s_[-data.n_state :]
        links, mixing = np.hsplit(weights.output, [width])
        first, limits = np.vstack([links, weights.hidden]), data.limits[state]
        # Each row holds the change that the direct links give, then the units.
        values, errors = np.empty((*Z.shape[:2], len(first))), np.empty(self._levels.shape)
        now = self._start
        for t in range(len(Z)):
            Z[t, :, state] = now.clip(-limits, limits)
            np.matmul(Z[t], first.T, out=values[t])
            units = np.tanh(values[t, :, n:], out=values[t, :, n:])
            change = values[t, :, :n] + units @ mixing.T
            level = now[:, :n] + data.gains * change
            now = np.hstack([level, change, now[:, n:]])[:, : data.n_state]
            errors[t] = (level - self._levels[t]) * self._live[t]

        pulls, slopes = np.empty_like(values), 1 - values[:, :, n:] ** 2
        inside = np.abs(Z[:, :, state]) < limits
        later = np.zeros((Z.shape[1], data.n_state + 2 * n))  # the pull on the next row's state
        for t in reversed(range(len(Z))):
            later[:, :n] += 2 * errors[t]
            pulls[t, :, :n] = data.gains * later[:, :n] + later[:, n : 2 * n]
            pulls[t, :, n:] = pulls[t, :, :n] @ mixing * slopes[t]
            later[:, n:-n] = later[:, 2 * n :]
            later[:, : data.n_state] += pulls[t] @ first[:, state] * inside[t]
        pulls, values, Z = (part.reshape(-1, part.shape[2]) for part in (pulls, values, Z))
        by_links, by_hidden = np.vsplit(pulls.T @ Z, [n])
        by_output = np.hstack([by_links, pulls[:, :n].T @ values[:, n:]])
        return float(np.vdot(errors, errors)), Weights(by_output, by_hidden)


def refine_large(
    data: Stretches, start: Weights, penalty: float, steps: int, outputs_only: bool
) -> Weights:
    """Lower the runs' squared error plus `penalty` times the squared weights, by L-BFGS."""
    runs, Z = ShortRuns(data), data.clipped
    # Lagged signals are much alike. Moving along their whitened axes takes far fewer steps.
    nodes = np.hstack([Z, np.tanh(Z @ start.hidden.T)])
    axes = 0.1 * _whitening(nodes), _whitening(Z) * (not outputs_only)

    def moved(flat: np.ndarray) -> Weights:
        parts = zip(start, np.split(flat, [start.output.size]), axes, strict=True)
        return Weights(*(old + step.reshape(old.shape) @ along for old, step, along in parts))

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = moved(flat)
        with np.errstate(all="ignore"):
            total, slope = runs.slope(weights)
        total += penalty * sum(np.vdot(part, part) for part in weights)
        parts = zip(slope, weights, axes, strict=True)
        gradient = np.hstack([((g + 2 * penalty * w) @ along).ravel() for g, w, along in parts])
        return np.log(total + 1e-300), np.nan_to_num(gradient / (total + 1e-300))

    options = {"maxfun": steps, "maxiter": steps, "maxcor": 20}
    return moved(
        minimize(cost, np.zeros(start.size), method="L-BFGS-B", jac=True, options=options).x
    )


def _whitening(columns: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    return axes / np.sqrt(variances + 0.03) @ axes.T
