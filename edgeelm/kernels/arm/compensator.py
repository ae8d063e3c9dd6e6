"""Turn an arm's feed-forward into a bounded correction to the user's prior.

torque = prior + share * limited(model + trims + disturbance - firmware's gravity - prior)
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.disturbance_observer import Observer, disturbance, let_go, take_residual
from edgeelm.kernels.arm.firmware_gravity import (
    FirmwareGravity,
    expect_feedback,
    expect_gravity,
    learn_gravity,
    observe,
)
from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.friction_trim import (
    MOVING,
    RELAXING,
    Trim,
    follow,
    learn_trim,
    relax,
    slowness,
    trimmed_inertia,
)
from edgeelm.kernels.arm.inverse_dynamics import inertia_diagonal
from edgeelm.kernels.arm.payload_estimation import WELL_KNOWN
from edgeelm.kernels.arm.rows import qd_of, qdd_of, tau_of
from edgeelm.kernels.arm.savitzky_golay import is_plausible
from edgeelm.kernels.arm.step import torque
from edgeelm.kernels.arm.supervisor_state import CHECKING, CONTACT, FAULT, SLIPPING, UNREADABLE
from edgeelm.kernels.arm.tracking_trim import (
    TrackingTrim,
    anticipation,
    learn_lags,
    steadying,
    within,
)
from edgeelm.kernels.arm.trust import Trust, fade, score_torque, score_tracking, yield_to_contact
from edgeelm.kernels.rls.learner import deviations
from edgeelm.kernels.rls.small_regression import forget, predict
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

_STILL = 1e-4  # a desired speed below this means standing [rad/s or m/s]
_BREAKAWAY = 5e-4  # and one above this gets the whole friction of a moving joint,
_CREEPING = 0.005  # which is read at no less than this: slower samples are too few
_AVERAGING = 0.002  # the trim learns by turns, so the samples between are averaged [s]
_FRICTION_PLAYS = 3  # the model's hysteresis scales that stand for friction
_QUICK_SHARE = 0.5  # of the friction, so that what reacts to the sensors cannot move a joint alone
_HURRY = 0.1  # a new load or network fades in sooner than in `torque`, which has no rate limit [s]
_LEAST_SLIP, _SLIP_SIGMAS = 3e-4, 6.0  # between position and integrated speed [rad or m]
_GLITCH = 0.05  # unreadable torques are ridden through for this long [s]
LONGEST_TICK = 0.05  # a caller that stalled gets no larger a step than this allows [s]


class JointBlend(Struct):
    """One joint's part of a `Blend`."""

    limit: float
    rate: float
    trust: Trust
    trim: Trim
    tracking: TrackingTrim
    observer: Observer
    prior: float  # the last usable one
    offered: float  # the model's whole correction to it
    correction: float  # as applied
    held: float  # what hand-guiding held the arm up with, until the model is trusted to
    unfelt: float  # commanded torque that the sensor misses, as old as the sample being learned
    missed: float  # by model and trim, on the samples since the trim's last turn
    speed: float  # the desired one
    inertia: float  # at the desired pose
    last_q: float  # as measured
    last_qd: float

    saved = (
        *("trust", "trim", "tracking", "observer", "prior", "offered", "correction", "unfelt"),
        *("held", "missed", "inertia", "last_q", "last_qd"),
    )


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
    turn: int  # the joint that learns from this sample; at n, the inertias are renewed instead
    deviation: Doubles
    torque: Doubles

    saved = (
        *("joints", "firmware", "age", "samples", "excitation", "undos"),
        *("turn", "guided", "torque"),
    )

    def __init__(
        self, arm: ArmCore, limit: np.ndarray, rate: np.ndarray, timeout: float, adds_gravity: bool
    ) -> None:
        super().__init__(timeout=timeout, adds_gravity=adds_gravity, age=np.inf)
        self.joints = [
            JointBlend(
                limit=most,
                rate=fastest,
                trust=Trust(),
                trim=Trim(),
                tracking=TrackingTrim(),
                observer=Observer(),
            )
            for most, fastest in zip(limit, rate, strict=True)
        ]
        self.firmware, self.given = FirmwareGravity(arm.n), zeros(2 * arm.n + 1)
        self.samples = arm.rows_seen - arm.unreadable - arm.outlier_gate.skipped
        self.excitation, self.undos = arm.supervisor.excitation, arm.supervisor.undos
        self.deviation, self.torque = zeros((2, arm.n))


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
def _is_frozen(joint: JointBlend, arm: ArmCore, j: int) -> bool:
    """Whether joint j's position or speed stands against the other, long before that is a fault.

    The feedback then drives the joint ahead, and only friction holds it back.
    """
    checks, q, qd = arm.supervisor.checks, arm.sample[j], qd_of(arm.sample, arm.n)[j]
    stands, joint.last_q, joint.last_qd = q == joint.last_q or qd == joint.last_qd, q, qd
    if not stands or abs(joint.speed) < _STILL:
        return False
    return checks.slip[j] ** 2 > _LEAST_SLIP**2 + _SLIP_SIGMAS**2 * checks.slip_variance[j]


@routine
def _learn_joint(blend: Blend, arm: ArmCore, j: int, unfelt: float, dt: float) -> None:
    """Give the model's error on its delayed sample to joint j's observer and friction trim."""
    n, joint, state = arm.n, blend.joints[j], arm.supervisor.state_code
    trim, qd = joint.trim, qd_of(arm.delayed.row, n)[j]
    network = arm.delayed.signals[arm.n_signals + j] - arm.residual[j]  # target less error
    follow(
        trim.measured, qd, qdd_of(arm.delayed.row, n)[j], arm.delayed.torque[j], network, qd * dt
    )
    joint.unfelt += (unfelt + 1e-30 - joint.unfelt) / (arm.window.reach + 2.0)
    if state == CONTACT or not _is_sliding(arm, j):
        joint.missed = 0.0
        return let_go(joint.observer, dt)
    missed = within(arm.residual[j] + joint.unfelt, joint.limit) - predict(trim.fit, trim.measured)
    take_residual(joint.observer, missed, dt)
    joint.missed += (missed + 1e-30 - joint.missed) * dt / (dt + _AVERAGING)
    if j == blend.turn and state != CHECKING and not arm.frozen:
        learn_trim(trim, joint.missed, (n + 1) * dt, arm.supervisor.statistics.experience)
    return None


@routine
def _take_sample(blend: Blend, arm: ArmCore, dt: float) -> None:
    """Score the model's newest sample, which came `dt` after the last, and learn from it."""
    n, measured, supervisor = arm.n, arm.measured.row, arm.supervisor
    excitation = max(supervisor.excitation - blend.excitation, 0.0)
    undone = supervisor.undos != blend.undos  # the trim has learned the same false samples
    blend.excitation, blend.undos = supervisor.excitation, supervisor.undos
    blend.turn = blend.turn + 1 if blend.turn < n else 0
    for j in range(n):
        joint, firmware = blend.joints[j], blend.firmware.joints[j]
        trust, most = joint.trust, 3.0 * joint.limit
        tau, error = tau_of(measured, n)[j], wrapped(arm.wanted[j] - measured[j])
        if blend.adds_gravity:
            expect_feedback(firmware, arm, j, error, dt)
            observe(firmware, tau, blend.torque[j], dt)
            if j == blend.turn:
                learn_gravity(firmware, (n + 1) * dt)
        felt = tau - firmware.gravity - joint.prior
        needed = joint.correction + blend.given[n + j] if blend.has_feedback else felt
        if not np.isfinite(needed - joint.offered):
            continue
        _learn_joint(blend, arm, j, within(needed - felt, most), dt)
        banned = False
        if _is_frozen(joint, arm, j):
            trust.paused = True
        elif supervisor.state_code == CONTACT:
            loaded = arm.payload.active != 0
            yield_to_contact(trust, error, joint.correction, joint.offered, loaded, dt)
        else:
            score_torque(trust, within(needed, most), within(joint.offered, most), dt, excitation)
            banned = score_tracking(trust, error, joint.correction, dt, excitation)
            if trust.share == 1.0:
                learn_lags(
                    joint.tracking,
                    error,
                    joint.speed,
                    qdd_of(arm.wanted, n)[j],
                    np.sqrt(trust.usual_prior_error),
                    dt,
                )
        if banned or undone:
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
def _reaction(joint: JointBlend, arm: ArmCore, j: int) -> float:
    """The part of joint j's correction that answers to its latest samples."""
    payload, measured = arm.payload, arm.measured.row
    roughness = 1.0 - payload.excitation / WELL_KNOWN if payload.active else 0.0
    doubt, reaction = max(slowness(joint.speed), roughness), disturbance(joint.observer)
    if doubt > 0.0:
        error, rate = wrapped(arm.wanted[j] - measured[j]), joint.speed - qd_of(measured, arm.n)[j]
        back = steadying(joint.tracking, error, rate, joint.speed, arm.window.period)
        reaction += doubt * joint.inertia * back
    return reaction


@routine
def _offer(blend: Blend, arm: ArmCore, watched: bool, dt: float) -> None:
    """Work out each joint's whole correction. If `watched`, the last sample is up to date."""
    n, qd, qdd = arm.n, qd_of(arm.wanted, arm.n), qdd_of(arm.wanted, arm.n)
    for j in range(n):
        # A joint that is to creep needs its whole friction; one that swings round never sticks.
        blend.joints[j].speed, least = qd[j], _CREEPING - abs(qdd[j]) * dt
        if abs(qd[j]) < least:
            qd[j] = least * within(qd[j] / _BREAKAWAY, 1.0)
    torque(arm)
    deviations(arm.dynamics.learner, arm.dynamics.learner.work, blend.deviation)
    _relax_model(arm, dt)
    if blend.turn == n and arm.dynamics.has_chain:
        inertias = inertia_diagonal(arm.dynamics)
        for j in range(n):
            blend.joints[j].inertia = trimmed_inertia(blend.joints[j].trim, inertias[j])
    if blend.adds_gravity:
        expect_gravity(blend.firmware, arm, arm.wanted)
    for j in range(n):
        joint, terms = blend.joints[j], blend.joints[j].trim.desired
        network = arm.dynamics.learner.fit[j] + arm.desired.offset[j]
        follow(terms, qd[j], qdd[j], arm.desired.torque[j], network, joint.speed * dt)
        if abs(qd[j]) < _STILL:
            relax(terms, dt)
        qd[j] = joint.speed
        arm.desired.offset[j] *= _HURRY / (_HURRY + dt)
        usual = np.sqrt(joint.trust.usual_prior_error)
        trim = within(predict(joint.trim.fit, terms), 2.0 * usual)
        model = arm.desired.torque[j] - blend.firmware.joints[j].gravity
        ahead = anticipation(
            joint.tracking, arm.desired.torque[j] + trim, qdd[j], joint.inertia, dt
        )
        joint.offered = model + trim + ahead - joint.prior
        if watched and abs(joint.speed) >= _STILL:
            # The sensors may be wrong, so this stays below what the model gains.
            friction = min(arm.supervisor.statistics.friction[j] + abs(trim), usual)
            joint.offered += within(_reaction(joint, arm, j), _QUICK_SHARE * friction)


@routine
def _timeout(blend: Blend, arm: ArmCore) -> float:
    """Without q or qd the feedback is blind, and only the feed-forward keeps the arm going."""
    sighted = arm.supervisor.fault == UNREADABLE
    for i in range(arm.n * (2 if arm.window.has_speed else 1) if sighted else 0):
        sighted &= np.isfinite(arm.sample[i])
    return min(blend.timeout, _GLITCH) if sighted else blend.timeout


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
            joint.held = within(joint.held - joint.prior, joint.limit)
    blend.guided = False
    usable, fresh = is_plausible(arm.wanted, n), has_new_sample(blend, arm)
    if usable:
        _offer(blend, arm, fresh or blend.age < 2.5 * arm.window.period, dt)
    if fresh:
        if usable and 0.0 < blend.age < np.inf:
            _take_sample(blend, arm, min(blend.age, LONGEST_TICK))
        blend.age = 0.0
    usable &= arm.supervisor.fault != SLIPPING
    checked = arm.supervisor.fault <= UNREADABLE  # unreadable samples are left to the timeout
    checked &= blend.age <= max(_timeout(blend, arm), 3.0 * min(arm.window.period, 1.0))
    for j in range(n):
        joint = blend.joints[j]
        fade(joint.trust, blend.deviation[j], usable, checked, dt)
        share = joint.trust.share
        joint.held *= 1.0 - dt / RELAXING if share < 1.0 and abs(joint.held) > 1e-6 else 0.0
        wanted = share * within(joint.offered, joint.limit) + (1.0 - share) * joint.held
        if not np.isnan(wanted):
            joint.correction += within(wanted - joint.correction, joint.rate * dt)
        blend.torque[j] = joint.prior + joint.correction
