"""Find the cause of a lasting residual, by a contest of hypotheses.

A payload wins if it predicts the residual better than a steady force or a steady offset does,
which takes motion. While one of those two explains it, it is no property of the arm. What nothing
explains for some time is a changed arm.
"""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.hypothesis import (
    Hypothesis,
    nominate,
    refine,
    restart,
    scale_covariance,
    torque_of,
    turns,
)
from edgeelm.kernels.arm.inverse_dynamics import LIFT, PackedDynamics
from edgeelm.kernels.arm.payload_estimation import (
    ROUGH,
    TRIAL_MEMORY,
    WELL_KNOWN,
    PayloadFilter,
    carried,
    is_physical,
    load_torque,
)
from edgeelm.kernels.arm.residual_statistics import (
    CORRELATION,
    EXPERIENCED,
    LONG,
    RAW,
    SMOOTHING,
    ResidualStatistics,
    row_of,
)
from edgeelm.kernels.arm.sensor_error import (
    SensorError,
    drift_error,
    offset_error,
    restart_scores,
    try_sensor,
)
from edgeelm.kernels.arm.spatial import Triple, get, inner
from edgeelm.kernels.arm.wrench import (
    LEVER_SIZES,
    WRENCH_SIZES,
    WrenchFit,
    fill_push_regressor,
    fit_wrench,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

UNDECIDED, NO_LOAD, PREVIOUS_LOAD, NEW_LOAD, CHANGED_ARM = range(5)  # ever more to be learned

_ONSET = 0.03  # for this long, derivatives mix samples from before and after a change [s]
_LOOK_AHEAD = 0.25  # how far a hypothesis has to predict; a new load has to do so twice [s]
_FIRST_LOOK = 0.18  # the samples behind the first estimates [s]
_LONGEST_MEMORY = 2.0  # [s]
_LIFTING, _MOST_DOUBT = 1.0, 30.0  # a load may take this long to come [s]; a factor of covariance
_SURPRISE = 4.0  # a squared residual that needs a cause, in usual variances
_LOAD_LEAVES, _FORCE_LEAVES = 0.1, 0.25  # shares of the squared residual, beyond the usual
_PREFERRED = 0.05  # more than chance gives
_VERTICAL = 0.7  # the squared cosine of a force that may be a weight: about 30 degrees
# For a second, a mass can mimic a drift by chance. That falls with the root of the time.
_CHANCE, _LONGEST_PROOF = 0.6, 4.0  # a preference, and [s]
_PATIENCE = 3.0  # motion that nothing explains, before the arm counts as changed [s]
LONGEST_FAULT = 90.0  # an offset or a change that outlasts this much motion is the arm's own [s]


class Diagnosis(Struct):
    """One alarm's contest. Errors are as `Hypothesis.error`."""

    n: int
    stride: int
    lasted: float
    due: float  # seconds to the next nomination
    unexplained: float  # share of the patience that is used up
    steady: float  # seconds for which a force or an offset has explained it
    preference: float  # for the payload over the force, from -1 to 1
    sensor_preference: float  # and over a drifting sensor
    force: Hypothesis
    regressor: Reals  # the force's
    sensor: SensorError
    turn: int  # which of the filters learns this sample
    at_tool: bool  # whether a force at the tool explains the residual at this instant
    left: Doubles  # smoothed residuals: as it is, with no load, and with the previous load
    errors: Doubles  # theirs
    mean_square: Doubles  # of each joint's residual
    variance: Doubles  # of the smoothed residual, friction's uncertainty included
    sample_variance: Doubles  # what one sample counts for, given that model errors last

    saved = (
        "lasted",
        "due",
        "unexplained",
        "steady",
        "preference",
        "turn",
        "at_tool",
        "force",
        "sensor",
        "sensor_preference",
        "left",
        "errors",
        "mean_square",
    )

    def __init__(self, n: int, knows_tool: bool, dtype: Any) -> None:
        super().__init__(dtype, n=n, stride=padded(n), left=zeros((3, n)), errors=zeros(3))
        sizes = WRENCH_SIZES if knows_tool else np.concatenate([WRENCH_SIZES, LEVER_SIZES])
        self.force, self.regressor = Hypothesis(n, sizes, dtype), zeros((n, len(sizes)), dtype)
        self.sensor = SensorError(n)
        self.mean_square, self.variance, self.sample_variance = zeros((3, n))

    def limits(self) -> dict[str, int]:
        return {"turn": 11}


@routine(forceinline=True)
def has_turn(diagnosis: Diagnosis, turn: int, dt: float) -> bool:
    return (diagnosis.turn + turn) % turns(dt) == 0


@routine
def start_diagnosis(diagnosis: Diagnosis, payload: PayloadFilter) -> None:
    diagnosis.lasted, diagnosis.due, diagnosis.unexplained = 0.0, _FIRST_LOOK, 0.0
    diagnosis.steady, diagnosis.preference, diagnosis.at_tool = 0.0, 0.0, False
    restart(diagnosis.force)
    restart_scores(diagnosis.sensor)
    diagnosis.sensor_preference = 0.0
    restart(payload.trial)
    for i in range(3 * diagnosis.stride):
        diagnosis.left[i] = 0.0
    for i in range(3):
        diagnosis.errors[i] = 0.0
    for j in range(diagnosis.n):
        diagnosis.mean_square[j] = 0.0


@routine
def weigh_joints(diagnosis: Diagnosis, statistics: ResidualStatistics, dt: float) -> None:
    """Fill `variance` and `sample_variance`."""
    for j in range(diagnosis.n):
        friction = (0.5 * statistics.sticking[j] * statistics.friction[j]) ** 2
        diagnosis.variance[j] = row_of(statistics, statistics.variance, LONG)[j] + friction
        raw = row_of(statistics, statistics.variance, RAW)[j]
        diagnosis.sample_variance[j] = max(
            raw, diagnosis.variance[j] * CORRELATION / (turns(dt) * dt)
        )


@routine(forceinline=True)
def _memory(diagnosis: Diagnosis) -> float:
    return min(max(TRIAL_MEMORY, 0.2 * diagnosis.lasted), _LONGEST_MEMORY)


@routine(forceinline=True)
def _is_first_look(diagnosis: Diagnosis) -> bool:
    """Whether the hypotheses have had no candidate so far."""
    return diagnosis.lasted < _FIRST_LOOK + _LOOK_AHEAD


@routine
def _try(
    diagnosis: Diagnosis,
    hypothesis: Hypothesis,
    regressor: Reals,
    residual: Doubles,
    turn: int,
    dt: float,
    due: bool,
) -> None:
    share, error = dt / (dt + SMOOTHING[LONG]), 0.0
    for j in range(diagnosis.n):
        left = residual[j] - torque_of(hypothesis, regressor, hypothesis.candidate, j)
        hypothesis.left[j] += share * (left - hypothesis.left[j])
        error += hypothesis.left[j] ** 2 / diagnosis.variance[j]
    hypothesis.error += share * (error - hypothesis.error)
    memory = _memory(diagnosis)
    if has_turn(diagnosis, turn, dt):
        refine(
            hypothesis, regressor, residual, diagnosis.sample_variance, memory / (turns(dt) * dt)
        )
    if due:
        nominate(hypothesis)
    if due and diagnosis.lasted < _LIFTING:  # it is as unsure as its prediction was wrong
        doubt = hypothesis.error / (_SURPRISE * diagnosis.n)
        scale_covariance(hypothesis.factor, min(max(doubt, 1.0), _MOST_DOUBT))
    if due and _is_first_look(diagnosis):
        hypothesis.error = 0.0
        for j in range(diagnosis.n):
            hypothesis.left[j] = 0.0


@routine
def _try_known_loads(
    diagnosis: Diagnosis, payload: PayloadFilter, residual: Doubles, dt: float
) -> None:
    share = dt / (dt + 0.3 * SMOOTHING[LONG])  # nothing is fitted, so a shorter look will do
    for load in range(3):
        left, error = shift(diagnosis.left, load * diagnosis.stride), 0.0
        for j in range(diagnosis.n):
            value = residual[j] + (carried(payload, j) if load else 0.0)
            value -= load_torque(payload, payload.previous, j) if load == 2 else 0.0
            left[j] += share * (value - left[j])
            error += left[j] ** 2 / diagnosis.variance[j]
        diagnosis.errors[load] += dt / (dt + SMOOTHING[LONG]) * (error - diagnosis.errors[load])


@routine
def _weigh_rivals(diagnosis: Diagnosis, trial: float, dt: float) -> None:
    """Average by how much the mass predicts better than a force, and than a drifting sensor.

    A steady pull differs from a mass only by inertia, so there the least difference counts.
    """
    force, drift = diagnosis.force.error, drift_error(diagnosis.sensor)
    share = dt / min(0.3 * diagnosis.lasted, _LONGEST_MEMORY)
    preference = (force - trial) / (force + trial + 1e-30)
    diagnosis.preference += share * (preference - diagnosis.preference)
    preference = (drift - trial) / (drift + trial + 2.0 * diagnosis.n)
    diagnosis.sensor_preference += 0.75 * share * (preference - diagnosis.sensor_preference)


@routine
def _needed_preference(diagnosis: Diagnosis, payload: PayloadFilter, up: Triple) -> float:
    """A weight is vertical, and seldom negative. What is neither needs clear proof of inertia."""
    force = get(diagnosis.force.estimate, 0)
    slanted = inner(force, up) ** 2 < _VERTICAL * inner(force, force) * inner(up, up)
    oddness = 2.0 if payload.applied[0] + payload.trial.estimate[0] < 0.0 else 1.0 * slanted
    return max(_PREFERRED, oddness * _CHANCE / min(diagnosis.lasted, _LONGEST_MEMORY))


@routine
def _judge_loads(diagnosis: Diagnosis, payload: PayloadFilter, up: Triple, due: bool) -> int:
    n, trial = diagnosis.n, payload.trial.error
    surprise, unladen, reladen = diagnosis.errors[0], diagnosis.errors[1], diagnosis.errors[2]
    if diagnosis.lasted < 2.0 * SMOOTHING[LONG] or surprise < _SURPRISE * n:
        return UNDECIDED
    explained = n + _LOAD_LEAVES * (surprise - n)
    rival = 2.0 * (min(trial, drift_error(diagnosis.sensor)) + n)
    known = explained if _is_first_look(diagnosis) else min(explained, rival)
    if unladen < min(known, reladen + n):
        return NO_LOAD
    if reladen < known:
        return PREVIOUS_LOAD
    offset = offset_error(diagnosis.sensor)
    proved = trial < min(diagnosis.force.error, 0.8 * offset, n + 0.3 * (offset - n))
    proved &= diagnosis.preference > _needed_preference(diagnosis, payload, up)
    chance = _CHANCE / np.sqrt(min(diagnosis.lasted, _LONGEST_PROOF))
    proved &= diagnosis.sensor_preference > chance
    # That a new load is somewhat off is likelier than any force, and as likely as a drift.
    rough = payload.excitation < WELL_KNOWN and surprise < ROUGH * unladen
    rough &= abs(payload.trial.estimate[0]) < abs(payload.applied[0])
    proved |= rough and diagnosis.sensor_preference > 0.0
    proved &= trial < explained
    if due and diagnosis.lasted > 2.5 * _LOOK_AHEAD and proved and is_physical(payload):
        return NEW_LOAD
    return UNDECIDED


@routine
def _is_unforeseen(diagnosis: Diagnosis, payload: PayloadFilter, weighs: bool) -> bool:
    """Whether an old alarm's hypotheses all predict worse than none does."""
    best = min(payload.trial.error, diagnosis.force.error, offset_error(diagnosis.sensor))
    return weighs and diagnosis.lasted > _PATIENCE and best > diagnosis.errors[0] + diagnosis.n


@routine
def diagnose(
    diagnosis: Diagnosis,
    statistics: ResidualStatistics,
    dynamics: PackedDynamics,
    payload: PayloadFilter,
    wrench: WrenchFit,
    q: Doubles,
    moving: bool,
    weighs: bool,
    dt: float,
) -> int:
    """Take an alarm's next sample, with the payload's regressor filled. Returns the verdict."""
    n, residual = diagnosis.n, statistics.steady
    diagnosis.lasted = min(diagnosis.lasted + dt, LONGEST_FAULT)
    if diagnosis.lasted <= _ONSET:
        return UNDECIDED
    diagnosis.due -= dt
    due = diagnosis.due <= 0.0
    if due:  # a long alarm gives chance many tries, so hypotheses then have to look further
        diagnosis.due = _LOOK_AHEAD * (1.0 if diagnosis.lasted < 0.5 * _PATIENCE else 2.0)
    for j in range(n):
        change = residual[j] ** 2 - diagnosis.mean_square[j]
        diagnosis.mean_square[j] += change * dt / min(diagnosis.lasted, 1.0 + dt)
    weigh_joints(diagnosis, statistics, dt)
    _try_known_loads(diagnosis, payload, residual, dt)
    sensor = diagnosis.sensor
    memory = min(diagnosis.lasted - _ONSET, _memory(diagnosis))
    try_sensor(sensor, residual, diagnosis.variance, memory, dt, due)
    if due and _is_first_look(diagnosis):
        restart_scores(sensor)
    explained = n + _FORCE_LEAVES * max(diagnosis.errors[0] - n, 0.0)
    is_offset, is_force = offset_error(sensor) < explained, False
    if dynamics.has_chain:
        fill_push_regressor(wrench, dynamics, q, diagnosis.force, diagnosis.regressor)
        _try(diagnosis, diagnosis.force, diagnosis.regressor, residual, 1, dt, due)
        is_force = diagnosis.force.error < min(explained, 2.0 * offset_error(sensor))
        if n > 4 and has_turn(diagnosis, 0, dt):  # so many joints show a force, however it varies
            left = fit_wrench(wrench, diagnosis.left, diagnosis.variance, 0.0)
            diagnosis.at_tool = left < _LOAD_LEAVES
        is_force |= diagnosis.at_tool != 0
    was_explained = diagnosis.steady >= _PATIENCE and not (is_force or is_offset)
    if was_explained or _is_unforeseen(diagnosis, payload, weighs):  # its cause has changed
        unexplained = diagnosis.unexplained
        start_diagnosis(diagnosis, payload)
        diagnosis.unexplained = unexplained * (0.5 if was_explained else 1.0)
        return UNDECIDED
    diagnosis.steady = min(diagnosis.steady + dt, _PATIENCE) if is_force or is_offset else 0.0
    if weighs:
        _try(diagnosis, payload.trial, payload.regressor, residual, 2, dt, due)
        if diagnosis.lasted > _LOOK_AHEAD:
            _weigh_rivals(diagnosis, payload.trial.error, dt)
        verdict = _judge_loads(diagnosis, payload, get(dynamics.records, LIFT), due)
        if verdict != UNDECIDED and (moving or verdict != NEW_LOAD):
            return verdict
    if not moving:
        return UNDECIDED
    if statistics.experience < EXPERIENCED:  # a young model is more likely wrong than pushed
        diagnosis.unexplained += dt * EXPERIENCED / (_PATIENCE * (statistics.experience + 1.0))
    elif is_force:  # friction too is a steady force, from one reversal to the next
        convincing = diagnosis.steady > 0.5 * _PATIENCE
        diagnosis.unexplained = max(diagnosis.unexplained - convincing * dt / _PATIENCE, 0.0)
    else:
        diagnosis.unexplained += dt / (LONGEST_FAULT if is_offset else _PATIENCE)
    return CHANGED_ARM if diagnosis.unexplained >= 1.0 else UNDECIDED
