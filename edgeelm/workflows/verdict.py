"""Say in a line how good a model is, and if an arm's is no good, why that may be."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from edgeelm.logs import JointLog
from edgeelm.models.motion.gravity import could_be_turns
from edgeelm.models.motion.view import MOVED, View, spread

PARKED = "the arm never moves; record it moving over its range at several speeds"
_GRADES = (0.1, "good"), (0.5, "fair"), (0.9, "poor")
_NO_GOOD = _GRADES[-1][0]
_HARMFUL = 10.0  # nMSE of the median joint, which a test of mere rest or speed does not reach
_SHORT = 10.0  # [s]


class Verdict(NamedTuple):
    """`usable` is False if the model is no better than the mean. Then it may have `failed`."""

    text: str
    usable: bool = True
    failed: bool = False


UNSCORED = Verdict("No motion could be held out. Score the model with --test.")


class Trial(NamedTuple):
    """A test log, and the frozen model's torques for it."""

    log: JointLog
    predicted: np.ndarray


@np.errstate(all="ignore")
def judge(
    names: Sequence[str],
    held_out: np.ndarray | None,
    trial: Trial | None,
    learned: Callable[[], list[JointLog]],
) -> Verdict:
    """Judge by the test log, or else by each joint's nMSE on `held_out` stretches of the logs.

    `learned` reads those logs again, and is called only if a cause has to be found.
    """
    errors, where = held_out, "held-out motion"
    if trial is not None:
        predicted, measured = _both(trial)
        errors = ((predicted - measured) ** 2).mean(axis=0) / measured.var(axis=0)
        errors, where = np.where(np.ptp(measured, axis=0) > 0, errors, np.nan), "the test log"
    if errors is None:
        return UNSCORED
    if not np.isfinite(errors).any():
        reason = next(_causes_in_training(learned()))
        return Verdict(f"Warning: nothing could be scored. Likeliest cause: {reason}.", False)
    error, worst = float(np.nanmean(errors)), int(np.nanargmax(errors))
    score = f"nMSE {error:.2g} on {where}"
    if len(errors) > 1:
        score += f", and {errors[worst]:.2g} at worst, for {_joint(names[worst])}"
    logs = cache(learned)

    def cause() -> str:
        if trial and (held_out is None or np.nanmean(held_out) < _GRADES[1][0]):
            return next(_causes_in_test(trial, logs(), errors))
        return next(_causes_in_training(logs()))

    verdict = graded(error, score, cause)
    is_hopeless = np.nanmedian(errors) > _HARMFUL if trial else np.nanmin(errors) > _NO_GOOD
    failed = is_hopeless and all(map(_moves, [*logs(), trial.log] if trial else logs()))
    return verdict._replace(failed=bool(failed))


def graded(error: float, score: str, cause: Callable[[], str], explained: float = 0.5) -> Verdict:
    """The verdict on an nMSE, which `score` puts in words. From `explained` up it has a cause."""
    grade = next((word for bound, word in _GRADES if error < bound), None)
    text = f"The model is {grade}" if grade else "Warning: the model is no better than the mean"
    why = f" Likeliest cause: {cause()}." if error >= explained else ""
    return Verdict(f"{text}: {score}.{why}", usable=grade is not None)


def _joint(name: str) -> str:
    return f"joint {name}" if name.isdecimal() else name


def _both(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    measured = np.asarray(trial.log.tau)
    usable = np.isfinite(trial.predicted + measured).all(axis=1)
    return trial.predicted[usable], measured[usable]


def _moves(log: JointLog) -> bool:
    return bool((spread(log.q) > MOVED).any())


def _speeds(log: JointLog) -> np.ndarray:
    """Each joint's RMS speed."""
    speed = View(log.motion).speed if log.qd is None else log.qd
    return np.sqrt(np.nansum(speed**2, axis=0) / len(speed))


def _causes_in_test(trial: Trial, logs: list[JointLog], errors: np.ndarray) -> Iterator[str]:
    predicted, measured = _both(trial)
    names, n = trial.log.joint_names, measured.shape[1]
    likeness = np.nan_to_num(np.corrcoef(predicted.T, measured.T)[:n, n:])
    gain = np.nanmedian(measured.std(axis=0) / predicted.std(axis=0))
    if not _moves(trial.log):
        yield "the arm never moves in the test log, so its torque varies by little but noise"
    if (flipped := np.flatnonzero(likeness.diagonal() < -0.7)).size:
        joints = ", ".join(_joint(names[joint]) for joint in flipped)
        yield f"the two logs give the torque of {joints} opposite signs; see tau.gain=-1"
    if not 1 / 3 < gain < 3 and (np.median(likeness.diagonal()) > 0.7 or not 0.1 < gain < 10):
        yield f"the test log's torque is {gain:.3g} times the model's, as if in another unit"
    swapped = (likeness.max(axis=0) > 0.9) & (likeness.diagonal() < 0.5)
    sizes = measured.std(axis=0) / np.nanstd(np.asarray(logs[0].tau), axis=0)
    if swapped.sum() > 1 or (
        sizes.max() > 2 and sizes.min() < 0.5 and sizes.max() > 8 * sizes.min()
    ):
        yield "the two logs may have their joints in different orders; see joints= in --columns"
    low, high = (
        bound.reduce([bound.reduce(log.q) for log in logs]) for bound in (np.fmin, np.fmax)
    )
    margin = 0.25 * (high - low) + MOVED
    outside = ((trial.log.q < low - margin) | (trial.log.q > high + margin)).mean(axis=0)
    faster = _speeds(trial.log).sum() / max(_speeds(log).sum() for log in logs)
    if outside.max() > 0.2:
        yield (
            f"the test takes {_joint(names[int(outside.argmax())])} far outside the range that was "
            "learned; record motion over all of it, and give --robot"
        )
    if faster > 1.5:
        yield f"the test is {faster:.2g} times as fast as what was learned; record faster motion"
    worst = int(np.nanargmax(errors))
    usual = max(np.nanstd(np.asarray(log.tau)[:, worst]) for log in logs)
    if measured[:, worst].std() < 0.2 * usual:
        yield f"{_joint(names[worst])}'s torque barely varies in the test log; see its rmse instead"
    yield "the arm differs between the logs, as with another tool or payload; learn on with --from"


def _causes_in_training(logs: list[JointLog]) -> Iterator[str]:
    log = max(logs, key=lambda log: len(log.q))
    tau = np.asarray(log.tau)
    tau = tau[np.isfinite(tau).all(axis=1)]
    variance = tau.var(axis=0)
    if not any(map(_moves, logs)):
        yield PARKED
    if not np.ptp(tau, axis=0).any():
        yield "the torque never changes, so it is a setting and no measurement; record the effort"
    if np.nanmedian(np.diff(tau, axis=0).var(axis=0) / (2 * variance)) > 0.7:
        yield "the torque is mostly noise; move faster, or check that its column is the effort"
    bulk = np.quantile(np.abs(tau - np.median(tau, axis=0)), 0.9, axis=0)
    if (variance > 25 * bulk**2)[bulk > 0].any():
        yield "a few torques are far larger than the rest, as error codes are; remove those rows"
    if (tau >= 0).all():
        yield "the torque is never negative, so it may have lost its sign; record it with its sign"
    if (seconds := sum(View(one.motion).duration for one in logs)) < _SHORT:
        yield f"{seconds:.2g} s of motion is too little; record half a minute"
    if len(log.joint_names) > 2 and could_be_turns(log.q) and not log.position_unit:
        yield 'the positions stay within 1, and may be in turns; try --columns "q.unit=rev"'
    yield (
        "the torque does not belong to this motion, or is not in step with it; check the columns "
        "and their order with `edgeelm info`, and that nothing else pushed the arm"
    )
