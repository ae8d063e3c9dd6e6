"""Turn an arm's feed-forward into a bounded correction to the user's prior.

torque = prior + share * limited(model + friction trim - firmware's gravity - prior)
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.firmware_gravity import (
    FirmwareGravity,
    expect_feedback,
    expect_gravity,
    learn_gravity,
    observe,
)
from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.friction_trim import MOVING, RELAXING, Trim, follow, learn_trim, relax
from edgeelm.kernels.arm.rows import qd_of, qdd_of, tau_of
from edgeelm.kernels.arm.savitzky_golay import is_plausible
from edgeelm.kernels.arm.step import torque
from edgeelm.kernels.arm.supervisor_state import CHECKING, CONTACT, FAULT, UNREADABLE
from edgeelm.kernels.arm.trust import Trust, fade, score_torque, score_tracking, yield_to_contact
from edgeelm.kernels.rls.learner import deviations
from edgeelm.kernels.rls.small_regression import forget, predict
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

_STILL = 1e-4  # a desired speed below this means standing [rad/s or m/s]
_BREAKAWAY = MOVING / 2  # and one above this gets the whole friction of a moving joint
_FRICTION_PLAYS = 3  # the model's hysteresis scales that stand for friction
LONGEST_TICK = 0.05  # a caller that stalled gets no larger a step than this allows [s]


class JointBlend(Struct):
    """One joint's part of a `Blend`."""

    limit: float
    rate: float
    trust: Trust
    trim: Trim
    prior: float  # the last usable one
    offered: float  # the model's whole correction to it
    correction: float  # as applied
    unfelt: float  # commanded torque that the sensor misses, as old as the sample being learned
    speed: float  # the desired one

    saved = ("trust", "trim", "prior", "offered", "correction", "unfelt")


class Blend(Struct):
    """A compensator's whole state. The caller fills `given`, and reads `torque`."""

    joints: list[JointBlend]
    timeout: float
    adds_gravity: bool
    has_feedback: bool
    guided: bool  # whether `torque` was last left by hand-guiding
    firmware: FirmwareGravity
    given: Doubles  # the caller's prior, their feedback, and the seconds since their last call
    age: float  # of the model's last good sample
    samples: int
    excitation: float  # the model's, when last seen
    undos: int  # likewise
    turn: int  # the joint that learns from this sample
    deviation: Doubles
    torque: Doubles

    saved = (
        "joints",
        "firmware",
        "age",
        "samples",
        "excitation",
        "undos",
        "turn",
        "guided",
        "torque",
    )

    def __init__(
        self, arm: ArmCore, limit: np.ndarray, rate: np.ndarray, timeout: float, adds_gravity: bool
    ) -> None:
        super().__init__(timeout=timeout, adds_gravity=adds_gravity, age=np.inf)
        self.joints = [
            JointBlend(limit=most, rate=fastest, trust=Trust(), trim=Trim())
            for most, fastest in zip(limit, rate, strict=True)
        ]
        self.firmware, self.given = FirmwareGravity(arm.n), zeros(2 * arm.n + 1)
        self.samples = arm.rows_seen - arm.unreadable - arm.outlier_gate.skipped
        self.excitation, self.undos = arm.supervisor.excitation, arm.supervisor.undos
        self.deviation, self.torque = zeros((2, arm.n))


@routine(forceinline=True)
def within(value: float, bound: float) -> float:
    """Clip to +-`bound`."""
    return min(max(value, -bound), bound)


@routine
def has_new_sample(blend: Blend, arm: ArmCore) -> bool:
    """Whether the model has taken a sound sample since this was last asked."""
    before = blend.samples
    blend.samples = arm.rows_seen - arm.unreadable - arm.outlier_gate.skipped
    return blend.samples > before and arm.supervisor.state_code != FAULT


@routine
def _is_sliding(arm: ArmCore, j: int) -> bool:
    """Whether joint j went the desired way all through the window of the sample just learned."""
    qd, qdd = qd_of(arm.delayed.row, arm.n)[j], qdd_of(arm.delayed.row, arm.n)[j]
    slowest = abs(qd) - abs(qdd) * arm.window.reach * arm.window.period
    return slowest > MOVING and qd * qd_of(arm.wanted, arm.n)[j] > 0.0


@routine
def _take_sample(blend: Blend, arm: ArmCore, dt: float) -> None:
    """Score the model's newest sample, which came `dt` after the last, and learn from it."""
    n, measured, delayed = arm.n, arm.measured.row, arm.delayed.row
    supervisor, state = arm.supervisor, arm.supervisor.state_code
    excitation = max(supervisor.excitation - blend.excitation, 0.0)
    undone = supervisor.undos != blend.undos  # the trim has learned the same false samples
    blend.excitation, blend.undos = supervisor.excitation, supervisor.undos
    learns = state != CHECKING and not arm.frozen
    blend.turn = blend.turn + 1 if blend.turn + 1 < n else 0
    for j in range(n):
        joint, firmware = blend.joints[j], blend.firmware.joints[j]
        trust = joint.trust
        tau, error = tau_of(measured, n)[j], wrapped(arm.wanted[j] - measured[j])
        if blend.adds_gravity:
            expect_feedback(firmware, arm, j, error, dt)
            observe(firmware, tau, blend.torque[j], dt)
            if j == blend.turn:
                learn_gravity(firmware, n * dt)
        network = arm.delayed.signals[arm.n_signals + j] - arm.residual[j]  # target less error
        qd = qd_of(delayed, n)[j]
        follow(joint.trim.measured, qd, qdd_of(delayed, n)[j], network, qd * dt)
        felt = tau - firmware.gravity - joint.prior
        needed = joint.correction + blend.given[n + j] if blend.has_feedback else felt
        # While a new load or network fades in, the offer lags behind what the model knows.
        if state == CONTACT or arm.desired.offset[j] ** 2 > 0.01 * trust.usual_prior_error > 0.0:
            yield_to_contact(trust, error, joint.correction, joint.offered, dt)
            continue
        if not np.isfinite(needed - joint.offered):
            continue
        joint.unfelt += (needed - felt + 1e-30 - joint.unfelt) / (arm.window.reach + 2.0)
        if j == blend.turn and learns and _is_sliding(arm, j):
            missed = within(arm.residual[j] + joint.unfelt, joint.limit)
            learn_trim(joint.trim, missed, n * dt, supervisor.statistics.experience)
        needed, offered = within(needed, 3 * joint.limit), within(joint.offered, 3 * joint.limit)
        score_torque(trust, needed, offered, dt, excitation)
        if score_tracking(trust, error, joint.correction, dt, excitation) or undone:
            forget(joint.trim.fit)


@routine
def _relax_model(arm: ArmCore, dt: float) -> None:
    """Stop pushing against the friction of axes that should stand still, or they would creep."""
    n, signals = arm.n, arm.desired.signals
    n_axes = 3 * n - 2
    for axis in range(n_axes):
        if abs(signals[axis + (n if axis < n else 2 * n)]) < _STILL:
            for scale in range(_FRICTION_PLAYS):
                state = shift(signals, 2 * n + (1 + scale) * n_axes + axis)
                state[0] = state[0] * (1.0 - dt / RELAXING) if abs(state[0]) > 1e-6 else 0.0


@routine
def _offer(blend: Blend, arm: ArmCore, dt: float) -> None:
    """Work out each joint's whole correction for the desired motion."""
    n, qd, qdd = arm.n, qd_of(arm.wanted, arm.n), qdd_of(arm.wanted, arm.n)
    for j in range(n):
        # A joint that is to move at all needs its whole friction, which shows only from MOVING on.
        blend.joints[j].speed = qd[j]
        if abs(qd[j]) < MOVING:
            qd[j] = MOVING * within(qd[j] / _BREAKAWAY, 1.0)
    torque(arm)
    deviations(arm.dynamics.learner, arm.dynamics.learner.work, blend.deviation)
    _relax_model(arm, dt)
    if blend.adds_gravity:
        expect_gravity(blend.firmware, arm, arm.wanted)
    for j in range(n):
        joint, terms = blend.joints[j], blend.joints[j].trim.desired
        network = arm.dynamics.learner.fit[j] + arm.desired.offset[j]
        follow(terms, qd[j], qdd[j], network, joint.speed * dt)
        if abs(qd[j]) < _STILL:
            relax(terms, dt)
        qd[j] = joint.speed
        trim = within(predict(joint.trim.fit, terms), 2.0 * np.sqrt(joint.trust.usual_prior_error))
        model = arm.desired.torque[j] - blend.firmware.joints[j].gravity
        joint.offered = model + trim - joint.prior


@kernel(_nrt=False)
def compensate(blend: Blend, arm: ArmCore) -> None:
    """Leave in `blend.torque` what to apply for the desired motion in `arm.wanted`."""
    n = arm.n
    dt = blend.given[2 * n] if blend.given[2 * n] >= 0.0 else arm.window.period  # also for NaN
    blend.age += dt
    dt = min(dt, LONGEST_TICK)
    for j in range(n):
        if abs(blend.given[j]) < 1e9:
            blend.joints[j].prior = blend.given[j]
        if blend.guided:  # go on from there without a step
            joint = blend.joints[j]
            joint.correction = within(blend.torque[j] - joint.prior, joint.limit)
    blend.guided = False
    usable = is_plausible(arm.wanted, n)
    if usable:
        _offer(blend, arm, dt)
    if has_new_sample(blend, arm):
        if usable and 0.0 < blend.age < np.inf:
            _take_sample(blend, arm, min(blend.age, LONGEST_TICK))
        blend.age = 0.0
    usable &= arm.supervisor.fault <= UNREADABLE  # lone bad samples are left to the timeout
    usable &= blend.age <= max(blend.timeout, 3.0 * min(arm.window.period, 1.0))
    for j in range(n):
        joint = blend.joints[j]
        fade(joint.trust, blend.deviation[j], usable, dt)
        wanted = joint.trust.share * within(joint.offered, joint.limit)
        if not np.isnan(wanted):
            joint.correction += within(wanted - joint.correction, joint.rate * dt)
        blend.torque[j] = joint.prior + joint.correction
