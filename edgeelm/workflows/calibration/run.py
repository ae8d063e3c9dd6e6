"""Carry out a `Plan`: check the arm, record it, learn, and test the model on it."""

import copy
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeelm.devices import Device
from edgeelm.errors import DeviceError, InputError
from edgeelm.models.arm import ArmModel
from edgeelm.models.servo import ServoModel
from edgeelm.workflows.calibration.conventions import check_conventions
from edgeelm.workflows.calibration.plan import Plan
from edgeelm.workflows.calibration.player import Played, Player

_FINEST_ERROR, _FINEST_TORQUE = 3e-3, 0.005  # [rad], and as a share of a drive's size
_TRUSTED = 0.5  # the held-out nMSE under which a torque model may drive the arm


class Outcome(NamedTuple):
    """`before` and `after` are each joint's RMS tracking error on the test path [rad].

    `proved` are the joints whose direction and zero gravity has shown to be the robot file's.
    """

    model: ServoModel | ArmModel
    before: np.ndarray
    after: np.ndarray
    proved: list[str]
    seconds: float


def calibrate(
    device: Device,
    plan: Plan,
    *,
    output: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    max_error: float = 0.15,
    progress: Callable[[float], object] | None = None,
) -> Outcome:
    """Move the arm, at once. It ends where it started, or where it was stopped, and holds there.

    Args:
        output: Where the model is saved, as soon as it is learned.
        record: A new CSV log of everything that is played, which survives any stop.
        max_error: How far off its path a joint may be [rad].
        progress: Called with the share done.

    Raises:
        DeviceError: A large error, a contact, lost replies, heat, Ctrl-C, or a joint that is not
            as the robot file has it.
    """
    if not 0 < max_error <= 1:
        raise InputError(f"max_error must be above 0 and at most 1 rad; got {max_error}.")
    player = Player(device, plan, None if record is None else Path(record), max_error)
    ticks, done = plan.seconds / plan.period, count(1)
    tick = progress and (lambda _: progress(next(done) / ticks))
    least = (
        _FINEST_TORQUE * plan.arm.size if player.takes_torque else _FINEST_ERROR + 0 * plan.start
    )
    played: list[Played] = []
    with player.holding_on_trouble():
        for stage in plan.checks:
            played.append(player.play(stage, progress=tick))
            _, q, effort, _, desired = _joined(played)
            effort = effort if player.takes_torque else effort - q
            finding = check_conventions(plan.clearance, q, effort, desired, least)
            if finding.mistake:
                raise DeviceError(f"Stopped after {stage.name}, as {finding.mistake}.")
        lessons = [played[-1], *(player.play(stage, progress=tick) for stage in plan.learning)]
        before = player.play(plan.test, progress=tick)
        model, corrected = _learn(plan, _joined(lessons), player.takes_torque)
        if output is not None:
            model.save(output)
        after = player.play(plan.test, corrected, tick)
        end = player.play(plan.back, progress=tick).t[-1]
    return Outcome(
        model, _error(before), _error(after), finding.proved, float(end - played[0].t[0])
    )


def _joined(parts: list[Played]) -> Played:
    t, q, effort, qd, desired = zip(*parts, strict=True)
    speeds = None if qd[0] is None else np.vstack(qd)
    return Played(np.hstack(t), np.vstack(q), np.vstack(effort), speeds, np.hstack(desired))


def _learn(
    plan: Plan, log: Played, takes_torque: bool
) -> tuple[ServoModel | ArmModel, np.ndarray | None]:
    """The model, and what it sends along the test path."""
    names, file, test = plan.arm.names, plan.arm.path, plan.test.motion
    if not takes_torque:
        servo = ServoModel(len(names), file, joint_names=names, unit="rad", seed=plan.seed)
        return servo.fit(log.t, log.q, log.effort), copy.deepcopy(servo).setpoint(*test)
    arm = ArmModel(len(names), file, joint_names=names, seed=plan.seed)
    driving = copy.deepcopy(arm.fit(log.t, log.q, log.effort, log.qd))
    if arm.held_out_nmse is None or not (arm.held_out_nmse < _TRUSTED).all():
        return arm, None
    return arm, np.array([driving.torque(*motion) for motion in test.swapaxes(0, 1)])


def _error(played: Played) -> np.ndarray:
    return np.sqrt(((played.q - played.desired[0]) ** 2).mean(axis=0))
