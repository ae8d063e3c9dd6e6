"""Fit a NARX network of a given shape: a start from one-step error, then ever longer runs."""

import numpy as np

from edgeelm.models.belm.hidden_layer import grow_layer
from edgeelm.models.belm.pullback import Fit, Samples
from edgeelm.models.narx.adjoint import refine_large
from edgeelm.models.narx.free_run import (
    LONGEST,
    PlantScaling,
    Stretches,
    Weights,
    affordable,
    refine_run,
)
from edgeelm.models.narx.lags import LaggedRuns

HORIZONS = (32, 512, LONGEST)  # a short run's error is smooth, and leads the way for a long one's
SMALL = 500  # weights, up to which normal equations are affordable
_STIFFNESS = 4.0  # penalty for each unit of held-out variance
_WORK = 1e10  # multiply-adds to spend on one horizon, roughly
_GRADIENTS = {32: 100, 512: 30}  # for a large network, at each horizon
# Slopes and biases, in standard deviations, of units that read one signal.
_BENDS = [(1.5, bias) for bias in (-2.0, -1.0, 0.0, 1.0, 2.0)]
_DRY_FRICTION = [(10.0, 0.0), (100.0, 0.0)]


def one_step(data: Stretches, hidden: np.ndarray | None = None, ridge: float = 0.0) -> Weights:
    """The output weights that best predict one row ahead, on these units or on none."""
    Z = data.clipped
    hidden = np.zeros((0, Z.shape[1])) if hidden is None else hidden
    samples = Samples(Z.T, data.changes.T, np.ones(len(Z)), "tanh")
    return Weights(Fit(samples, hidden, ridge or 1e-11 * len(Z)).output.T, hidden)


def grown(data: Stretches, units: int, rng: np.random.Generator) -> Weights:
    """`one_step` on up to this many units, grown to suit it."""
    some = np.sort(rng.permutation(len(data.Z))[:4096])
    Z, T = data.clipped[some, 1:], data.changes[some]
    growth = grow_layer(Z, T, np.ones(len(Z)), max_hidden=units, rng=rng)
    if not (layer := growth.layer):
        return one_step(data)
    return one_step(data, np.column_stack([layer.bias, layer.weights.T]), growth.ridge)


def filled(weights: Weights, units: int, rng: np.random.Generator) -> Weights:
    """With random units added up to this number, silent for now."""
    count, width = weights.hidden.shape
    drawn = rng.normal(size=(units - count, width))
    drawn[:, 1:] /= np.sqrt(width - 1)
    output = np.pad(weights.output, ((0, 0), (0, len(drawn))))
    return Weights(output, np.vstack([weights.hidden, drawn]))


def mechanical_units(frame: PlantScaling, width: int) -> np.ndarray:
    """Units that each read one output's level or speed, as springs and friction do.

    The inputs then act linearly, so the model stays right for inputs unlike those it learned.
    """
    n = frame.n_outputs
    levels = width - frame.lags * n + np.arange(n)
    units = [(i, *unit) for i in levels for unit in _BENDS if not frame.integrating]
    units += [(i, *unit) for i in levels + n for unit in _BENDS + _DRY_FRICTION if frame.lags > 1]
    hidden = np.zeros((len(units), width))
    for row, (source, slope, bias) in zip(hidden, units, strict=True):
        row[0], row[source] = bias, slope
    return hidden


def train(
    data: Stretches,
    weights: Weights,
    held_out: Stretches | float,
    horizons: tuple[int, ...] = HORIZONS,
    outputs_only: bool = False,
) -> Weights:
    """Refine on ever longer runs. The penalty follows `held_out`: an error, or rows to find it."""
    size = weights.output.size if outputs_only else weights.size
    (n_outputs, n_nodes), (units, width) = weights.output.shape, weights.hidden.shape
    unbiased = np.tile(np.arange(n_nodes) > 0, n_outputs), np.tile(np.arange(width) > 0, units)
    shape = np.where(np.concatenate(unbiased)[:size], 1.0, 0.1)
    steps = int(np.clip(_WORK / (data.levels.size * size**2), 4, 20))
    for horizon in horizons:
        length = max(horizon, 8 * data.n_state // n_outputs)  # long enough to leave the lags
        runs = data.cut(length)
        error = held_out.cut(length).error(weights) if isinstance(held_out, Stretches) else held_out
        # A poor start must not stiffen the network so much that it stays poor.
        penalty = _STIFFNESS * max(min(error, 25 * runs.error(weights), 0.05), 1e-12)
        if size <= SMALL:
            weights = refine_run(runs, weights, np.diag(penalty * shape), steps)
        elif horizon in _GRADIENTS:
            weights = refine_large(runs, weights, penalty, _GRADIENTS[horizon], outputs_only)
    return weights


def retrain(
    recording: LaggedRuns, frame: PlantScaling, weights: Weights, error: float, keep_output: bool
) -> Weights:
    """Fit another plant from these weights, whose held-out `error` on their own plant is known.

    All are refined, or else a new output layer is put on the hidden ones.
    """
    rows = affordable(recording.rows(frame.lags), frame.n_outputs, SMALL // 2, LONGEST)
    data = frame.stretches(recording, rows)
    if not keep_output:
        weights = one_step(data, weights.hidden, 1e-6 * len(rows))
    return train(data, weights, error, outputs_only=not keep_output)


def average(data: Stretches, members: tuple[Weights, ...]) -> Weights:
    """One network that predicts the mean of those members that fit well."""
    errors = np.array([data.error(member) for member in members])
    kept = [members[index] for index in np.flatnonzero(errors <= 4 * errors.min())]
    width = data.Z.shape[1]
    direct = np.sum([member.output[:, :width] for member in kept], axis=0)
    output = np.hstack([direct, *(member.output[:, width:] for member in kept)]) / len(kept)
    mean = Weights(output, np.vstack([member.hidden for member in kept]))
    # Members that each run well can still disagree so much that their mean does not.
    return mean if data.error(mean) <= 10 * errors.min() else members[errors.argmin()]
