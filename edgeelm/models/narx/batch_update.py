"""Update a NARX model's network from whole runs, without spoiling its free run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edgeelm.models.belm.model import BELM
from edgeelm.models.narx import free_run
from edgeelm.models.narx.free_run import PlantScaling, Stretches, Weights
from edgeelm.models.narx.lags import LaggedRuns
from edgeelm.models.online import table_scaling
from edgeelm.models.online.information_form import add_evidence, learn_pieces

_DAMPINGS = (0.0, 1e-7, 1e-5, 1e-3, 1e-1)  # as shares of the mean curvature
_FARTHEST = 2.0  # times the reach of the data and of the models that are trusted
_MOST_NUDGED = 50_000  # rows


def frame_for(recording: LaggedRuns) -> PlantScaling:
    """Scaling to suit the recording."""
    signals = table_scaling.gather((recording.U, recording.Y), recording.rows(0))
    changes = recording.changes(recording.rows(1))
    centre, scale = table_scaling.scaling(signals, signals.min(axis=0), signals.max(axis=0))
    peak = np.abs(changes).max(axis=0)
    steps = table_scaling.scaling(np.vstack([changes, -changes]), -peak, peak)[1]
    scale = np.append(scale, np.where(steps > 0, steps, 1.0))
    return PlantScaling(np.append(centre, 0 * steps), scale, len(steps), table_scaling.LIMIT)


def _stretches(
    recording: LaggedRuns, frame: PlantScaling, weights: Weights
) -> tuple[Stretches, float]:
    """Rows on which to judge the output weights, and what share of the recording they are."""
    rows = recording.rows(frame.lags)
    some = free_run.affordable(rows, frame.n_outputs, weights.output.size, 4 * free_run.LONGEST)
    return frame.stretches(recording, some), len(some) / len(rows)


def weights_of(inner: BELM, frame: PlantScaling) -> Weights:
    network = inner.network
    hidden = [np.column_stack([layer.bias, layer.weights.T]) for layer in network.layers]
    hidden = hidden or [np.zeros((0, 1 + network.n_inputs))]
    return Weights(network.blocks[0].weights * frame.change_scale, hidden[0])


def set_weights(inner: BELM, frame: PlantScaling, weights: Weights) -> None:
    inner.core.network.blocks[0].weights[...] = weights.output / frame.change_scale


def learn_rows(inner: BELM, recording: LaggedRuns, frame: PlantScaling) -> None:
    """Learn each row's one-step change, so that `step` goes on from there."""
    core, rows = inner.core, recording.rows(frame.lags)

    def table(some: np.ndarray) -> np.ndarray:
        columns = recording.regressors(some, frame.lags), recording.changes(some), some > -1
        return np.ascontiguousarray(np.column_stack(columns), float)

    # The outliers are gone already, and a change after a long standstill looks like one.
    high = np.append(1 / np.maximum(core.network.scale, 1e-15), 1 / frame.change_scale)
    centre = np.append(core.network.centre, np.zeros(frame.n_outputs))
    np.minimum(core.outlier_gate.low, centre - high, out=core.outlier_gate.low)
    np.maximum(core.outlier_gate.high, centre + high, out=core.outlier_gate.high)
    learn_pieces(core, map(table, table_scaling.pieces(rows)))
    core.standstill.expect(table(rows[:: 1 + len(rows) // 4096])[:, :-1])


def anchor(
    inner: BELM, recording: LaggedRuns, frame: PlantScaling, weights: Weights, error: float | None
) -> np.ndarray:
    """Hold `step` to these weights, and return the free-run error's curvature in them.

    A first fit gives its held-out `error`, from which a prior is added.
    """
    data, share = _stretches(recording, frame, weights)
    curvature = data.normal_equations(weights, weights.output.size)[0] / share
    if error is not None:
        curvature += np.diag(free_run.prior_about(weights, error).ravel())
    if not inner.memory:  # `step` sees only one-step error, and would soon undo a good free run
        none = np.zeros_like(weights.output.T)
        add_evidence(inner.core, 0, data.as_one_step(weights, curvature), none, none[0])
    return curvature


def corrections(
    recording: LaggedRuns, frame: PlantScaling, weights: Weights, curvature: np.ndarray
) -> Iterator[Weights]:
    """Output weights that suit the old rows' `curvature` and the recording, each more timid.

    The last are the old weights.
    """
    data, share = _stretches(recording, frame, weights)
    usual = np.eye(len(curvature)) * curvature.diagonal().mean()
    for damping in _DAMPINGS:
        prior = share * (curvature + damping * usual)
        yield free_run.refine_run(data, weights, prior, 20, anchored=True)
    yield weights


def steadiness(U: np.ndarray, Y: np.ndarray, trusted: Sequence[Any]) -> Callable[[Any], bool]:
    """A test that a NARX strays little farther than the measured run, or the trusted ones, do.

    A model can follow the rows that it learned, and those after them, yet be one nudge from
    diverging. So the inputs are played backwards, stretched, shrunk and shaken.
    """
    sound = table_scaling.without_outliers((U, Y), np.arange(len(U)))[0][:_MOST_NUDGED]
    if not len(sound):
        return lambda _: True
    U, Y = U[sound], Y[sound]
    swing, rng = U - U.mean(axis=0), np.random.default_rng(0)
    shaken = np.repeat(rng.normal(size=(len(U) // 4 + 1, U.shape[1])), 4, axis=0)[: len(U)]
    nudged = U[::-1], U + 0.2 * swing, U - 0.2 * swing, U + 0.2 * swing.std(axis=0) * shaken

    def reach(model: Any) -> np.ndarray:
        return np.array([np.ptp(model.free_run(V, Y[:1]), axis=0) for V in nudged])

    bound = _FARTHEST * np.maximum(np.max(list(map(reach, trusted)), axis=0), np.ptp(Y, axis=0))
    return lambda model: bool((reach(model) <= bound + 1e-12 * np.abs(Y).max(axis=0)).all())
