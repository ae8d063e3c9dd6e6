"""Go on from a model with new data, in whichever way predicts held-out rows of that data best.

Little data from a like plant should only move the output weights, and much should refine the
whole network. Little data from an unlike plant keeps only the general layers, and much starts
afresh. Nobody knows beforehand which holds, so they are tried in turn.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edgeelm.errors import InputError
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.stored_rows import store
from edgeelm.models.arm.weighing import Weighing, weigh_rows
from edgeelm.models.transfer.strategies import ArmJob, PlantJob, Strategy, TransferJob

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


@dataclass(frozen=True)
class Transfer:
    """The outcome of `transfer`.

    Attributes:
        case: One of `CASES`.
        errors: Each case's mean squared error on the held-out rows, in output variances.
        samples, skipped: Of the new rows alone.
        weighing: The mass that an arm with a robot file has gained, or why that is not known.
    """

    model: Any
    case: str
    errors: dict[str, float]
    samples: int
    skipped: int
    weighing: Weighing | None

    @property
    def payload_kg(self) -> float | None:
        """The mass gained, if it was measured."""
        return None if self.weighing is None else self.weighing.kg

    def summary(self) -> dict[str, Any]:
        """What `edgeelm learn` prints."""
        weighed = {} if self.weighing is None else self.weighing.summary()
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
    job = ArmJob(model, runs) if isinstance(model, ArmModel) else PlantJob(model, runs)
    with threadpool_limits(1, "blas"):  # the matrices are too small to share out
        strategies = list(job.strategies(job.early))
        trials, errors = _try(
            job, strategies if job.late.sum() >= _FEWEST_JUDGED else strategies[:1], report
        )
        is_steady = job.steadiness(
            [model, *(trials[i] for i in trials if strategies[i][0] == "afresh")]
        )
        errors = {i: error if is_steady(trials[i]) else np.inf for i, error in errors.items()}
        scores = {i: error * job.handicap(strategies[i][0]) for i, error in errors.items()}
        least, kept = min(scores.values()), job.error(model, held_out=True)
        tie = max(_TIE, 1 + _LUCK / max(job.late.sum(), 1))
        index = next(i for i in scores if scores[i] <= tie * least)
        report(0.7)
        case, final = "keep", model
        if scores[index] <= tie * kept:
            refit = list(job.strategies(job.runs))[index][1]()
            # A fit to more rows can still be worse, as when a free run diverges.
            bound, partly = job.error(model), job.error(trials[index])
            if is_steady(refit) and job.error(refit) <= min(_LOST * partly, bound):
                case, final = strategies[index][0], refit
            elif partly < bound:
                case, final = strategies[index][0], trials[index]
        continued = job.continued(job.runs)
    by_case = {
        strategies[i][0]: min(errors[k] for k in errors if strategies[k][0] == strategies[i][0])
        for i in errors
    }
    counts = continued.samples - model.samples, continued.skipped - model.skipped
    gained = _weigh(model, continued, runs) if getattr(model, "has_robot", False) else None
    report(1.0)
    return Transfer(final, case, {**by_case, "keep": kept}, *counts, gained)


def _weigh(model: ArmModel, continued: ArmModel, runs: Sequence[Any]) -> Weighing:
    """By all the rows at once, or as `continued` streamed them if the load changed on the way."""
    if reason := model._why_no_kilograms:
        return Weighing(reason=reason)
    weighing = weigh_rows(model.core, model.dynamics, store(model._blank(), runs))
    if weighing.kg is None and continued.core.payload.active:
        weighing = continued.weighing
    if weighing.kg is None:
        return weighing
    return weighing._replace(kg=weighing.kg - float(model.core.payload.applied[0]))


def _try(
    job: TransferJob, strategies: list[Strategy], report: Callable[[float], object]
) -> tuple[dict[int, Any], dict[int, float]]:
    """The model and held-out error of each way that might win, by its place in the list."""
    trials: dict[int, Any] = {}
    errors: dict[int, float] = {}
    for index, (case, make) in enumerate(strategies):
        report(0.7 * index / len(strategies))
        if errors and min(errors.values()) < job.handicap(case) * job.attainable:
            continue
        with suppress(InputError):  # too few rows for this case
            trials[index] = make()
            errors[index] = job.error(trials[index], held_out=True)
    return trials, errors
