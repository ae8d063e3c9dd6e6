"""Errors of predictions. Rows that are not finite on both sides do not count."""

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.network import LARGEST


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
