"""Go on from a model with new data, in whichever way predicts held-out rows of that data best.

Little data from a like plant should only move the output weights, and much should refine the
whole network. Little data from an unlike plant keeps only the general layers, and much starts
afresh. Nobody knows beforehand which holds, so all are tried.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edgeelm.errors import InputError
from edgeelm.features.training import retrain
from edgeelm.models import checks, survey, teaching
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.retarget import retarget
from edgeelm.models.belm import BELM
from edgeelm.models.information import add_evidence
from edgeelm.models.narx import NARX
from edgeelm.models.scores import held_out_outputs

CASES = {
    "continue": "learned on, as on one plant",
    "outputs": "kept the nodes, and solved the weights again from the old ones",
    "features": "kept only the general layers, under new weights",
    "refine": "refined the whole network",
    "afresh": "started afresh",
    "keep": "kept the old model, which nothing beat",
}
_TIE = 1.05  # errors this close are a tie, which the case that keeps more of the old data wins
_LUCK = 12.0  # over the number of held-out rows: how much wider a tie is when they are few
_LOST = 1.3  # a fit to all the rows with this many times the error of one to some has gone astray
_FEWEST_JUDGED = 8  # held-out rows, below which no bolder case could be trusted

Ways = Iterator[tuple[str, Callable[[], Any]]]


@dataclass(frozen=True)
class Transfer:
    """The outcome of `transfer`.

    Attributes:
        case: One of `CASES`.
        errors: Each case's mean squared error on the held-out rows, in output variances.
        samples, skipped: Of the new rows alone.
        payload_kg: The mass that an arm has gained, if it can be weighed.
    """

    model: Any
    case: str
    errors: dict[str, float]
    samples: int
    skipped: int
    payload_kg: float | None

    def summary(self) -> dict[str, Any]:
        """What `edgeelm learn` prints."""
        weighed = {} if self.payload_kg is None else {"payload_kg": self.payload_kg}
        counts = {"samples": self.samples, "skipped": self.skipped}
        chosen = {"transfer": self.case, "meaning": CASES[self.case], "held_out_nmse": self.errors}
        return {**counts, **weighed, **chosen}


def transfer(
    model: Any, runs: Sequence[Any], progress: Callable[[float], object] | None = None
) -> Transfer:
    """Try each case on most of each run, and fit the one that best predicts the rest to all of it.

    Args:
        model: Any model. It is left as it is.
        runs: An arm's `Recording`s, or another plant's (U, Y) pairs.
        progress: Called with the share of the work done.
    """
    model, report = copy.deepcopy(model).unfreeze(), progress or (lambda _: None)
    if not runs:
        raise InputError("there are no runs to learn from; give at least one")
    job = _Arm(model, runs) if isinstance(model, ArmModel) else _Plant(model, runs)
    with threadpool_limits(1, "blas"):  # the matrices are too small to share out
        ways, trials = list(job.ways(job.early)), {}
        ways = ways if job.late.sum() >= _FEWEST_JUDGED else ways[:1]
        for index, (_, make) in enumerate(ways):
            report(0.7 * index / len(ways))
            with suppress(InputError):  # too few rows for this case
                trials[index] = make()
        is_stable = job.stability([model, *(trials[i] for i in trials if ways[i][0] == "afresh")])
        scores = {
            i: job.error(m, held_out=True) if is_stable(m) else np.inf for i, m in trials.items()
        }
        least, kept = min(scores.values()), job.error(model, held_out=True)
        tie = max(_TIE, 1 + _LUCK / max(job.late.sum(), 1))
        index = next(i for i in scores if scores[i] <= tie * least)
        report(0.7)
        ways = list(job.ways(job.runs))
        continued, case, final = ways[0][1](), "keep", model
        if scores[index] <= tie * kept:
            refit = ways[index][1]() if index else continued
            # A fit to more rows can still be worse, as when a free run diverges.
            bound, partly = job.error(model), job.error(trials[index])
            if is_stable(refit) and job.error(refit) <= min(_LOST * partly, bound):
                case, final = ways[index][0], refit
            elif partly < bound and is_stable(trials[index]):
                case, final = ways[index][0], trials[index]
    errors = {
        ways[i][0]: min(scores[k] for k in scores if ways[k][0] == ways[i][0]) for i in scores
    }
    errors["keep"] = kept
    counts = continued.samples - model.samples, continued.skipped - model.skipped
    weighed = getattr(model, "payload", None) and continued.payload
    report(1.0)
    return Transfer(final, case, errors, *counts, weighed and weighed.mass - model.payload.mass)


class _Job:
    """New data, of which the end of each run is held out."""

    def __init__(self, model: Any, moving: list[np.ndarray], measured: list[np.ndarray]) -> None:
        self.model, self.cuts = model, [_cut(signals) for signals in moving]
        self._measured = np.concatenate(measured, dtype=float)
        sound = survey.sift((self._measured,), np.arange(len(self._measured)))[0]
        self._sound = np.isin(np.arange(len(self._measured)), sound)
        pairs = zip(measured, self.cuts, strict=True)
        self.late = np.concatenate([np.arange(len(run)) >= cut for run, cut in pairs])

    def predict(self, model: Any, held_out: bool) -> np.ndarray:
        raise NotImplementedError

    def stability(self, references: list[Any]) -> Callable[[Any], bool]:
        """A test that a model strays little farther than these do. Only a free run can stray."""
        return lambda _: True

    def error(self, model: Any, held_out: bool = False) -> float:
        """Mean squared error in the variances of all the rows, as the held-out ones may be few."""
        predicted = self.predict(model, held_out)
        usable = self._sound & ~np.isnan(predicted).any(axis=1) & (self.late | (not held_out))
        if not usable.any():
            return np.inf
        variance = self._measured[self._sound].var(axis=0)
        squares = (predicted[usable] - self._measured[usable]) ** 2
        # A few glitches or collisions must not decide.
        squares = np.minimum(squares, np.quantile(squares, 0.99, axis=0, method="lower"))
        varies = variance > 0
        return float((squares[:, varies] / variance[varies] if varies.any() else squares).mean())


def _cut(signals: np.ndarray) -> int:
    """The row by which four fifths of a run's movement is over: rest would test nothing."""
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.abs(signals[8:].astype(float) - signals[:-8]), posinf=0)
    if not steps.any():
        return len(signals) * 4 // 5
    steps = np.minimum(steps, np.quantile(steps, 0.98, axis=0))
    travel = np.cumsum(steps @ (1 / (steps.sum(axis=0) + 1e-300)) + 0.01 / len(steps))
    return int(min(np.searchsorted(travel, 0.8 * travel[-1]) + 4, 0.9 * len(signals)))


class _Arm(_Job):
    def __init__(self, model: ArmModel, runs: Sequence[Any]) -> None:
        super().__init__(
            model, *map(list, zip(*(r.positions_and_torques for r in runs), strict=True))
        )
        self.runs, self.early = runs, [run[:cut] for run, cut in zip(runs, self.cuts, strict=True)]

    def predict(self, model: ArmModel, held_out: bool) -> np.ndarray:
        return np.concatenate([model.predict_run(run) for run in self.runs])

    def ways(self, runs: Sequence[Any]) -> Ways:
        @cache
        def streamed() -> ArmModel:
            model = copy.deepcopy(self.model)
            for run in runs:
                model._feed(run, online=True, progress=None)
            return model.grow()

        @cache
        def moved(keep_grown: bool) -> ArmModel:
            return retarget(self.model, runs, streamed(), keep_grown)

        def refined() -> ArmModel:
            return copy.deepcopy(moved(True)).grow()

        yield "continue", streamed
        yield "outputs", partial(moved, True)
        yield "refine", refined
        yield "features", partial(moved, False)
        yield "afresh", lambda: copy.deepcopy(self.model).fit_runs(runs)


class _Plant(_Job):
    def __init__(self, model: Any, runs: Sequence[Any]) -> None:
        inputs = [checks.table("U", U, model.n_inputs) for U, _ in runs]
        pairs = zip(inputs, runs, strict=True)
        outputs = [checks.table("Y", run[1], model.n_outputs, len(U)) for U, run in pairs]
        super().__init__(model, outputs, outputs)
        self.runs = list(zip(inputs, outputs, strict=True))
        self.early = [(U[:n], Y[:n]) for (U, Y), n in zip(self.runs, self.cuts, strict=True)]

    def predict(self, model: Any, held_out: bool) -> np.ndarray:
        if not held_out:
            return held_out_outputs(model, self.runs)
        result = np.full(self._measured.shape, np.nan)
        late = [(U[n:], Y[n:]) for (U, Y), n in zip(self.runs, self.cuts, strict=True)]
        result[self.late] = held_out_outputs(model, late)
        return result

    def stability(self, references: list[Any]) -> Callable[[Any], bool]:
        if not isinstance(self.model, NARX):
            return super().stability(references)
        return teaching.steadiness(*max(self.runs, key=lambda run: len(run[0])), references)

    def ways(self, runs: Sequence[Any]) -> Ways:
        yield "continue", lambda: _continued(copy.deepcopy(self.model), runs)
        ways = _narx_ways if isinstance(self.model, NARX) else _static_ways
        yield from ways(self.model, runs)


def _continued(model: Any, runs: Sequence[Any]) -> Any:
    for run in runs:
        model.partial_fit(*run)
    return model


def _narx_ways(old: NARX, runs: Sequence[Any]) -> Ways:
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
            recording, frame, teaching.weights_of(model.inner, frame), error, keep_output
        )
        model._start_from(recording, frame, weights)
        return model

    if old._curvature is not None and not old.memory:
        yield from (("outputs", partial(loosened, trust)) for trust in (1e-2, 1e-5))
    if old._frame is not None:
        yield "refine", partial(retrained, True)
        yield "features", partial(retrained, False)
    yield "afresh", lambda: copy.deepcopy(old).fit_runs(runs)


def _static_ways(old: Any, runs: Sequence[Any]) -> Ways:
    X, Y = map(np.concatenate, zip(*runs, strict=True))
    sound = survey.sift((X, Y), np.arange(len(X)))[0]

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
