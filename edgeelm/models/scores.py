"""Errors of predictions. Rows that are not finite on both sides do not count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.narx.model import NARX

FREE_RUN_START = 50  # true outputs that start a scored free run


def held_out_outputs(model: Any, runs: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A plant model's outputs on (U, Y) runs. A NARX runs free, and its first rows are NaN."""
    if not isinstance(model, NARX):
        return np.concatenate([model.predict(U) for U, _ in runs])
    results = []
    for U, Y in runs:
        start = min(FREE_RUN_START, len(U) // 2)
        results.append(model.free_run(U, Y[:start]))
        results[-1][:start] = np.nan
    return np.concatenate(results)


def held_out_error(model: Any) -> float | None:
    """The nMSE that a plant model's `fit` reached on the rows it held out, if it did so."""
    curve = getattr(model, "curve", {})
    return curve.get(model.lags if isinstance(model, NARX) else getattr(model, "n_hidden", None))


def _scored(predicted: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    usable = (np.isfinite(predicted) & (np.abs(measured) <= LARGEST)).all(axis=1)
    if not usable.any():
        raise InputError("no row has both a prediction and a measurement to compare it with")
    return predicted[usable], measured[usable]


def rmse(predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Each output's root-mean-square error."""
    predicted, measured = _scored(predicted, measured)
    return np.sqrt(((predicted - measured) ** 2).mean(axis=0))


def nmse(predicted: np.ndarray, measured: np.ndarray) -> float:
    """Mean squared error over the measured variance, averaged over the outputs that vary."""
    predicted, measured = _scored(predicted, measured)
    varies = np.ptp(measured, axis=0) > 0
    shares = rmse(predicted, measured)[varies] ** 2 / measured.var(axis=0)[varies]
    return float(shares.mean()) if varies.any() else np.nan
