"""The strategies by which each kind of model can go on with new data, and how they are scored."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.models import checks
from edgeelm.models.arm import ArmModel
from edgeelm.models.belm.model import BELM
from edgeelm.models.narx import batch_update
from edgeelm.models.narx.model import NARX
from edgeelm.models.narx.training import retrain
from edgeelm.models.online import table_scaling
from edgeelm.models.online.information_form import add_evidence
from edgeelm.models.scores import held_out_error, held_out_outputs
from edgeelm.models.transfer.arm_adaptation import adapt_arm

Strategy = tuple[str, Callable[[], Any]]  # a case's name, and what makes its model

# A case that drops an arm's old nodes forgets the workspace that the new rows do not show.
_FORGETTING = 2.0
_AS_GOOD = 1.2  # times the old model's error on its own plant
_STRETCH, _MOST_JUDGED = 8192, 2**16  # rows
_LEAD_IN = 512  # rows before a stretch, for friction's state and the derivatives


class TransferJob:
    """New data, of which the end of each run is held out."""

    attainable = 0.0  # an error that no case could be expected to beat
    early: Sequence[Any]
    runs: Sequence[Any]

    def __init__(self, model: Any, moving: list[np.ndarray], measured: list[np.ndarray]) -> None:
        self.model, self.cuts = model, [_cut(signals) for signals in moving]
        self._continued_models: dict[int, Any] = {}
        self._measured = np.concatenate(measured, dtype=float)
        sound = table_scaling.without_outliers((self._measured,), np.arange(len(self._measured)))[0]
        self._sound = np.isin(np.arange(len(self._measured)), sound)
        pairs = zip(measured, self.cuts, strict=True)
        self.late = np.concatenate([np.arange(len(run)) >= cut for run, cut in pairs])

    @cached_property
    def _variance(self) -> np.ndarray:
        return self._measured[self._sound].var(axis=0)

    def predict(self, model: Any, held_out: bool) -> np.ndarray:
        raise NotImplementedError

    def strategies(self, runs: Sequence[Any]) -> Iterator[Strategy]:
        """The cases, from the one that keeps most of the old model to the one that keeps least."""
        raise NotImplementedError

    def continued(self, runs: Sequence[Any]) -> Any:
        """The old model after it has been shown the runs, which it has counted. Made once."""
        if id(runs) not in self._continued_models:
            self._continued_models[id(runs)] = self._shown(runs)
        return self._continued_models[id(runs)]

    def _shown(self, runs: Sequence[Any]) -> Any:
        return _continued(copy.deepcopy(self.model), runs)

    def handicap(self, case: str) -> float:
        """By what factor a case must lower the error to be worth what it forgets."""
        return 1.0

    def steadiness(self, references: list[Any]) -> Callable[[Any], bool]:
        """A test that a model strays little farther than these do. Only a free run can stray."""
        return lambda _: True

    def error(self, model: Any, held_out: bool = False) -> float:
        """Mean squared error in the variances of all the rows, as the held-out ones may be few."""
        predicted = self.predict(model, held_out)
        usable = self._sound & ~np.isnan(predicted).any(axis=1) & (self.late | (not held_out))
        if not usable.any():
            return np.inf
        variance = self._variance
        squares = (predicted[usable] - self._measured[usable]) ** 2
        # A few glitches or collisions must not decide.
        squares = np.minimum(squares, np.quantile(squares, 0.99, axis=0, method="lower"))
        varies = variance > 0
        return float((squares[:, varies] / variance[varies] if varies.any() else squares).mean())


def _cut(signals: np.ndarray) -> int:
    """The row by which four fifths of a run's movement is over: a standstill tests nothing."""
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.abs(signals[8:].astype(float) - signals[:-8]), posinf=0)
    if not steps.any():
        return len(signals) * 4 // 5
    steps = np.minimum(steps, np.quantile(steps, 0.98, axis=0))
    travel = np.cumsum(steps @ (1 / (steps.sum(axis=0) + 1e-300)) + 0.01 / len(steps))
    return int(min(np.searchsorted(travel, 0.8 * travel[-1]) + 4, 0.9 * len(signals)))


class ArmJob(TransferJob):
    def __init__(self, model: ArmModel, runs: Sequence[Any]) -> None:
        super().__init__(
            model, *map(list, zip(*(r.positions_and_torques for r in runs), strict=True))
        )
        self.runs, self.early = runs, [run[:cut] for run, cut in zip(runs, self.cuts, strict=True)]
        learner = model.core.dynamics.learner
        if learner.mass and self._sound.any():
            variance = self._variance
            if variance.all():
                self.attainable = _AS_GOOD * np.mean(
                    learner.squared_error / learner.mass / variance
                )

    def handicap(self, case: str) -> float:
        return _FORGETTING if case in ("features", "afresh") else 1.0

    @cached_property
    def _streamed_start(self) -> ArmModel:
        """The old model after the first run's early rows, with which both streams begin."""
        model = copy.deepcopy(self.model)
        model._refit_scheduler.pause()  # one growth at the end does the work of all on the way
        model._feed(self.early[0], online=True, progress=None)
        return model

    def _shown(self, runs: Sequence[Any]) -> ArmModel:
        model = copy.deepcopy(self._streamed_start)
        for run in filter(len, [runs[0][self.cuts[0] :], *runs[1:]]):
            model._feed(run, online=True, progress=None)
        # Only a growth tells a payload from a change in the whole arm.
        return model.grow() if model.core.payload.active else model

    def predict(self, model: ArmModel, held_out: bool) -> np.ndarray:
        """A long log is judged by evenly spaced stretches. The other rows are NaN."""
        parts = [np.full((len(run), model.n_joints), np.nan) for run in self.runs]
        every = 1 + int(self.late.sum() if held_out else len(self.late)) // _MOST_JUDGED
        for run, cut, part in zip(self.runs, self.cuts, parts, strict=True):
            for start in range(cut if held_out else 0, len(run), every * _STRETCH):
                first, stop = max(start - _LEAD_IN, 0), start + _STRETCH
                part[start:stop] = model.predict_run(run[first:stop])[start - first :]
        return np.concatenate(parts)

    def strategies(self, runs: Sequence[Any]) -> Iterator[Strategy]:
        def grown(model: ArmModel) -> ArmModel:
            # Kinematics that explained the arm will do to compare the cases by.
            search = runs is not self.early or not model.core.dynamics.weighs
            model = copy.deepcopy(model).settle()
            model._refit_scheduler.refit_now(True, None, search)
            return model

        def streamed() -> ArmModel:
            model = self.continued(runs)
            return model if model.core.payload.active else grown(model)

        @cache
        def moved(keep_grown: bool) -> ArmModel:
            return adapt_arm(self.model, runs, self.continued(runs), keep_grown)

        yield "continue", streamed
        yield "outputs", partial(moved, True)
        yield "refine", lambda: grown(moved(True))
        yield "features", partial(moved, False)
        yield "afresh", lambda: copy.deepcopy(self.model).fit_runs(runs)


class PlantJob(TransferJob):
    def __init__(self, model: Any, runs: Sequence[Any]) -> None:
        inputs = [checks.table("U", U, model.n_inputs) for U, _ in runs]
        pairs = zip(inputs, runs, strict=True)
        outputs = [checks.table("Y", run[1], model.n_outputs, len(U)) for U, run in pairs]
        super().__init__(model, outputs, outputs)
        self.runs = list(zip(inputs, outputs, strict=True))
        self.early = [(U[:n], Y[:n]) for (U, Y), n in zip(self.runs, self.cuts, strict=True)]
        if len(self.late) <= model.samples:  # more rows than before could do better than before
            self.attainable = _AS_GOOD * (held_out_error(model) or 0.0)

    def predict(self, model: Any, held_out: bool) -> np.ndarray:
        if not held_out:
            return held_out_outputs(model, self.runs)
        result = np.full(self._measured.shape, np.nan)
        late = [(U[n:], Y[n:]) for (U, Y), n in zip(self.runs, self.cuts, strict=True)]
        result[self.late] = held_out_outputs(model, late)
        return result

    def steadiness(self, references: list[Any]) -> Callable[[Any], bool]:
        if not isinstance(self.model, NARX):
            return super().steadiness(references)
        U, Y = max(self.runs, key=lambda run: len(run[0]))
        return batch_update.steadiness(U, Y, references)

    def strategies(self, runs: Sequence[Any]) -> Iterator[Strategy]:
        yield "continue", partial(self.continued, runs)
        strategies = _narx_strategies if isinstance(self.model, NARX) else _static_strategies
        yield from strategies(self.model, runs)


def _continued(model: Any, runs: Sequence[Any]) -> Any:
    for run in runs:
        model.partial_fit(*run)
    return model


def _narx_strategies(old: NARX, runs: Sequence[Any]) -> Iterator[Strategy]:
    def loosened(trust: float) -> NARX:
        model: Any = copy.deepcopy(old)
        model._curvature *= trust
        return _continued(model, runs)

    def retrained(keep_output: bool) -> NARX:
        model: Any = copy.deepcopy(old)
        recording, frame = model._record(runs), model._frame
        if len(recording.rows(model.lags)) < 2:
            raise InputError("the runs are shorter than the lags")
        error = model.curve.get(model.lags, 1e-3)
        weights = retrain(
            recording, frame, batch_update.weights_of(model.inner, frame), error, keep_output
        )
        model._start_from(recording, frame, weights)
        return model

    if old._curvature is not None and not old.memory:
        yield from (("outputs", partial(loosened, trust)) for trust in (1e-2, 1e-5))
    if old._frame is not None:
        yield "refine", partial(retrained, True)
        yield "features", partial(retrained, False)
    yield "afresh", lambda: copy.deepcopy(old).fit_runs(runs)


def _static_strategies(old: Any, runs: Sequence[Any]) -> Iterator[Strategy]:
    X, Y = map(np.concatenate, zip(*runs, strict=True))
    sound = table_scaling.without_outliers((X, Y), np.arange(len(X)))[0]

    def anchored(stiffness: float) -> Any:
        model, network = copy.deepcopy(old), old.network
        model._start(network, False)
        for index, block in enumerate(network.blocks):
            none = np.zeros((len(block.prior), len(block.weights)))
            add_evidence(model.core, index, stiffness * np.eye(len(none)), none, none[0])
        return model.partial_fit(X[sound], Y[sound])

    yield from (("outputs", partial(anchored, stiffness)) for stiffness in (30.0, 1.0, 0.03, 0.0))
    if isinstance(old, BELM):
        yield "refine", lambda: copy.deepcopy(old)._fit_from(old.network, X, Y, 1.0, None)
    yield "features", lambda: copy.deepcopy(old).reset().partial_fit(X[sound], Y[sound])
    if isinstance(old, BELM):
        yield "afresh", lambda: copy.deepcopy(old).fit(X, Y)
