"""A position servo's error is its torque over its stiffness, after a delay:

    target_q(t - delay) = q(t) + torque(q, qd, qdd) / stiffness + backlash

So `step` hands an arm model that torque to learn, and `setpoint` reads it back. The servo's own
damping is viscous friction to that model, and its deadband is dry friction.
"""

import numpy as np

from edgeelm.kernels.arm import step as arm_kernels
from edgeelm.kernels.arm.friction_hysteresis import LEAP
from edgeelm.kernels.arm.inverse_dynamics import add_rigid_torque
from edgeelm.kernels.arm.rows import qd_of, qdd_of, row_size, tau_of, time_of
from edgeelm.kernels.arm.savitzky_golay import is_plausible, newest_row
from edgeelm.kernels.arm.supervisor_state import ADAPTING, LEARNING
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer
from edgeelm.kernels.runtime.structs import Doubles
from edgeelm.kernels.servo.backlash import SETTLED, SLIDING, next_side
from edgeelm.kernels.servo.core import SLOTS, ServoCore, ServoJoint

HEADROOM = 1.5  # the default limit, over the largest correction needed so far
BETTER, _WORSE = 0.5, 1.5  # the model's squared error over that of no correction
EARNED = 2.0  # seconds of being the better: one on probation, and one to fade in
_RATTLE = 0.25  # of the largest correction
_SCORING, _FADE_OUT = 1.0, 0.2  # [s]


@routine(forceinline=True)
def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@routine
def _take_up_play(servo: ServoCore, motion: Doubles, desired: bool, follows: bool) -> None:
    """Fill `servo.play` for `motion`. Unless it `follows` the last one, nothing is crossing."""
    n, dynamics, pull = servo.n, servo.arm.dynamics, servo.pull
    qd, qdd, played = qd_of(motion, n), qdd_of(motion, n), False
    for j in range(n):
        pull[j] = servo.play[j] = 0.0
        played |= servo.joints[j].backlash.offset != 0.0
    if not (played and dynamics.physical):
        return
    add_rigid_torque(dynamics, motion, pull)
    dt = max(servo.arm.window.period, 1e-4) if follows else SETTLED
    for j in range(n):
        joint, torque = servo.joints[j], pull[j] + dynamics.beside_load[j]
        for k in range(n):  # the rotors are on the motor's side of the play
            torque -= dynamics.rigid[j] * dynamics.rotors[j * n + k] * qdd[k]
        gear, before = joint.backlash, joint.desired_side if desired else joint.measured_side
        side = next_side(gear, before, torque / joint.stiffness, qd[j], qdd[j], dt)
        servo.play[j] = gear.offset * side + (gear.crossing * (side - before) / dt) * follows
        if desired:
            joint.desired_side = side
        else:
            joint.measured_side = side


@routine
def _remember(servo: ServoCore, dt: float, follows: bool) -> None:
    """Make the sample's setpoints the newest of `past`."""
    n, past, ages = servo.n, servo.past, servo.ages
    for slot in range(SLOTS):
        ages[slot] = min(ages[slot] + dt, 10.0) if follows else 0.0
    if ages[1] - ages[0] >= servo.delay / (SLOTS - 3) or ages[1] == ages[0]:
        for slot in range(SLOTS - 1, 0, -1):
            ages[slot] = ages[slot - 1]
            for j in range(n):
                past[slot * n + j] = past[(slot - 1) * n + j]
    ages[0] = 0.0
    for j in range(n):
        target = servo.joints[j].scale * servo.sample[n + j] + servo.joints[j].zero
        for slot in range(1 if follows else SLOTS):
            past[slot * n + j] = target


@routine
def _acting(servo: ServoCore, j: int) -> float:
    """The setpoint of `delay` ago."""
    n, past, ages, slot = servo.n, servo.past, servo.ages, 0
    if servo.delay == 0.0:
        return past[j]
    while slot < SLOTS - 2 and ages[slot + 1] < servo.delay:
        slot += 1
    older = min((servo.delay - ages[slot]) / max(ages[slot + 1] - ages[slot], 1e-9), 1.0)
    return (1.0 - older) * past[slot * n + j] + older * past[(slot + 1) * n + j]


@routine
def _score(joint: ServoJoint, raw: float, left: float, dt: float) -> None:
    """Trust grows while the model leaves clearly less error than none would, and falls if more."""
    recent = dt / (dt + _SCORING)
    joint.model_error += recent * (left**2 + 1e-30 - joint.model_error)
    joint.raw_error += recent * (raw**2 + 1e-30 - joint.raw_error)
    if joint.model_error < BETTER * joint.raw_error:
        joint.credit = min(joint.credit + dt, EARNED)
        if abs(left) < 0.5 * abs(raw):
            joint.peak = max(joint.peak, abs(raw))
    elif joint.model_error > _WORSE * joint.raw_error:
        joint.credit = max(joint.credit - dt / _FADE_OUT, 0.0)
    joint.share = max(joint.credit - (EARNED - 1.0), 0.0)


@routine
def _feel(servo: ServoCore) -> None:
    """A contact is one that the arm feels, and that deflects a joint by more than gears rattle."""
    supervisor, deflected = servo.arm.supervisor, False
    for j in range(servo.n):
        joint = servo.joints[j]
        deflected |= abs(supervisor.external[j]) > _RATTLE * joint.peak * joint.stiffness > 0.0
    touching = supervisor.contact.touching != 0 and (deflected or servo.touching != 0)
    servo.contacts += touching and not servo.touching
    servo.touching = touching


@kernel(_nrt=False)
def step(servo: ServoCore) -> bool:
    """Learn `servo.sample`. Returns whether the arm's refit needs polling."""
    n, arm, motion = servo.n, servo.arm, servo.motion
    row, window = arm.sample, arm.window
    for j in range(n):
        row[j] = servo.joints[j].scale * servo.sample[j] + servo.joints[j].zero
    row[row_size(n) - 1] = servo.sample[2 * n]
    if not is_plausible(row, n):
        return arm_kernels.step(arm)
    dt = time_of(row, n) - time_of(newest_row(window), n)
    follows = window.count > 0 and 0.0 <= dt <= 5.0 * window.period + 0.02
    _remember(servo, dt, follows)
    for i in range(3 * n):  # the derivatives are the last sample's
        motion[i] = row[i] if i < n else arm.measured.row[i] * follows
    _take_up_play(servo, motion, np.bool_(False), follows)
    for j in range(n):
        tau_of(row, n)[j] = servo.joints[j].stiffness * (_acting(servo, j) - row[j] - servo.play[j])
    skipped = arm.outlier_gate.skipped
    due = arm_kernels.step(arm)
    _feel(servo)
    state = arm.supervisor.state_code
    sound = follows and window.count > 2 * window.reach and arm.outlier_gate.skipped == skipped
    for j in range(n):
        joint, raw = servo.joints[j], servo.past[j] - row[j]
        error = (tau_of(row, n)[j] - arm.measured.torque[j]) / joint.stiffness
        if abs(error) + abs(raw) < 1e9:
            servo.explained[j] = (servo.past[j] - error - joint.zero) / joint.scale
        moving = abs(qd_of(arm.delayed.row, n)[j]) > SLIDING
        left = arm.residual[j] / joint.stiffness
        # No push leaves a joint right on its setpoint for long, so that counts in any state.
        unneeded = abs(raw) < 0.2 * abs(left)
        counts = state == LEARNING or unneeded
        counts |= state == ADAPTING
        if sound and moving and abs(raw) < 1e3 and counts:
            _score(joint, raw, left, dt)
    return due


@routine
def _look_ahead(servo: ServoCore, seconds: float, follows: bool, out: Doubles) -> None:
    """The desired motion so much later, by Taylor series. The jerk is from the last call."""
    n, wanted, period = servo.n, servo.wanted, max(servo.arm.window.period, 1e-4)
    for j in range(n):
        joint = servo.joints[j]
        qd, qdd = joint.scale * wanted[n + j], joint.scale * wanted[2 * n + j]
        gained = seconds * (qdd - joint.acceleration) / period if follows else 0.0
        travel = seconds * (qd + seconds * (qdd / 2.0 + gained / 6.0))
        out[j] = joint.scale * wanted[j] + joint.zero + travel
        out[n + j], out[2 * n + j] = qd + seconds * (qdd + gained / 2.0), qdd + gained


@routine(forceinline=True)
def _limited(joint: ServoJoint, correction: float) -> float:
    return joint.share * _within(
        correction, joint.limit if joint.limit > 0.0 else HEADROOM * joint.peak
    )


@kernel(_nrt=False)
def setpoint(servo: ServoCore) -> None:
    """Leave in `servo.setpoint` what to send for the motion in `servo.wanted`."""
    n, arm, wanted, follows = servo.n, servo.arm, servo.wanted, True
    for j in range(n):
        follows &= abs(servo.joints[j].scale * (wanted[j] - servo.last_pose[j])) <= LEAP
    _look_ahead(servo, servo.delay + arm.dynamics.delay, follows, arm.wanted)
    if not is_plausible(arm.wanted, n):
        return
    arm_kernels.torque(arm)
    _look_ahead(servo, servo.delay, follows, servo.motion)
    _take_up_play(servo, servo.motion, np.bool_(True), follows)
    for j in range(n):
        joint = servo.joints[j]
        lead = servo.motion[j] - joint.scale * wanted[j] - joint.zero
        correction = lead + arm.desired.torque[j] / joint.stiffness + servo.play[j]
        correction = 0.0 if np.isnan(correction) else _limited(joint, correction)
        servo.setpoint[j] = wanted[j] + correction / joint.scale
        servo.last_pose[j], joint.acceleration = wanted[j], joint.scale * wanted[2 * n + j]


@kernel(nogil=True)
def play_rows(servo: ServoCore, motion: np.ndarray, follows: np.ndarray, out: np.ndarray) -> None:
    """The backlash's part of the setpoint, for rows of q, qd and qdd in radians."""
    for r in range(len(motion)):
        _take_up_play(servo, pointer(motion[r]), np.bool_(False), follows[r])
        for j in range(servo.n):
            out[r, j] = servo.play[j]
