"""Fit a servo arm to a whole log: delay and stiffness, then the arm and its backlash in turn."""

from collections.abc import Callable

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.servo import step as kernels
from edgeelm.kernels.servo.core import ServoCore
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.model import ArmModel, Progress
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS
from edgeelm.models.servo.identification import (
    ServoSample,
    find_backlash,
    find_delay,
    find_stiffness,
)
from edgeelm.models.servo.runs import Runs

_ROUNDS = 3  # of fitting the arm, each on what the last one's backlash leaves


def fit_servos(
    runs: Runs, new_arm: Callable[[bool], ArmModel], progress: Progress
) -> tuple[ServoCore, ArmModel, np.ndarray]:
    """The fitted state, its arm, and the share of each joint's RMS error that is left held out.

    `new_arm` makes an untrained one, with or without the robot file's masses.
    """
    sample = _checked_sample(runs)
    delay, arm = find_delay(sample), new_arm(True)
    stiffness = None
    if arm.dynamics.physical:
        stiffness = find_stiffness(sample, delay, _link_torque(arm.dynamics, sample.motion))
    if stiffness is None:
        arm, stiffness = new_arm(False), np.ones(arm.n_joints)
    arm.core.window.period = runs.period
    core, errors = ServoCore(arm.core), runs.later(runs.target_q, -delay) - runs.q
    core.delay = delay
    for joint, value in zip(core.joints, stiffness, strict=True):
        joint.stiffness = value
    for done in range(int(arm.dynamics.physical), _ROUNDS):
        if done and not _find_play(core, sample, arm.dynamics, stiffness) and arm.samples:
            break
        torque = stiffness * (errors - play_along(core, runs))
        # An error that repeats from row to row is a servo at rest, and no stuck sensor.
        log = CheckedLog(arm.n_joints, runs.t, runs.q, torque)
        core.arm = arm.fit_runs([log], all_rows=True).core
        if progress is not None:
            progress((done + 1) / _ROUNDS)

    raw = np.abs(runs.target_q - runs.q)
    raw_square, peak = np.nanmean(raw**2, axis=0) + 1e-30, np.nanquantile(raw, 0.995, axis=0)
    left = np.nan_to_num(arm.held_out_nmse * np.nanvar(torque / stiffness, axis=0), nan=np.inf)
    for j, joint in enumerate(core.joints):
        joint.peak, joint.raw_error = peak[j], raw_square[j]
        joint.model_error = min(left[j], raw_square[j])
        if left[j] < kernels.BETTER * raw_square[j]:
            joint.credit, joint.share = kernels.EARNED, 1.0
    return core, arm, np.sqrt(np.minimum(left / raw_square, 1e6))


def _checked_sample(runs: Runs) -> ServoSample:
    if len(runs.rows) < FEWEST_ROWS or len(sample := ServoSample(runs)) < FEWEST_ROWS:
        raise InputError(
            f"there is too little to learn from: {len(runs.rows)} rows with a time and positions. "
            "Record at least a few seconds of unbroken motion, with its setpoints."
        )
    q, errors = sample.motion[0], sample.errors(0.0)
    if not errors.any():
        raise InputError("target_q is the same as q. Give the setpoints, and measured positions.")
    spread = q.std(axis=0)
    for joint in np.flatnonzero(spread > 0.05):
        target = q[:, joint] + errors[:, joint]
        slope = np.cov(target, q[:, joint])[0, 1] / spread[joint] ** 2
        if not 0.1 < slope < 10:
            raise InputError(
                f"joint {joint + 1} does not follow its setpoint, which moves {slope:.2g} times as "
                "far. Give q and target_q in one unit, with the joints in one order."
            )
    return sample


def _link_torque(dynamics: Dynamics, motion: np.ndarray) -> np.ndarray:
    """(rows, n) the rigid body's torque without the rotors'."""
    assert dynamics.chain is not None
    q, qd, qdd = motion
    gravity = dynamics.chain.regressor(q, 0 * qd, 0 * qdd) * (1 - dynamics.gravity_share)
    return (dynamics.chain.regressor(q, qd, qdd) - gravity) @ dynamics.inertia * dynamics.rigid


def _find_play(
    core: ServoCore, sample: ServoSample, dynamics: Dynamics, stiffness: np.ndarray
) -> bool:
    """Set each joint's backlash. Returns whether any has one, or had."""
    if not dynamics.physical:
        return False
    load, errors = _link_torque(dynamics, sample.calm) / stiffness, sample.errors(core.delay)
    played = False
    for j, joint in enumerate(core.joints):
        gear = find_backlash(sample, errors[:, j], j, load[:, j])
        played |= bool(gear.offset or joint.backlash.offset)
        joint.backlash = gear
    return played


def play_along(core: ServoCore, runs: Runs) -> np.ndarray:
    """(rows, n) the backlash's part of the setpoints. The state that `step` keeps is left alone."""
    sides, play = [joint.measured_side for joint in core.joints], np.zeros(runs.q.shape)
    kernels.play_rows(core, runs.motion(core.arm.window), runs.follows, play)
    for joint, side in zip(core.joints, sides, strict=True):
        joint.measured_side = side
    return play
