"""The public C calls of a position-controlled arm. Their docstrings go into the header."""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.step import store_sample
from edgeelm.kernels.runtime.simd import copy
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros
from edgeelm.kernels.servo import step
from edgeelm.kernels.servo.core import ServoCore
from edgeelm_export.c.arm_calls import new_time, settle_on_board
from edgeelm_export.translator.program import Given

FIELDS = {
    "samples": "Learned since init.",
    "skipped": "Unreadable or absurd samples since init.",
    "frozen": "Set it to stop learning.",
    "touching": "Whether a contact is going on.",
    "contacts": "How many there have been since init.",
    "trust": "The share of the correction that each joint gets, from 0 to 1.",
    "expected": "The setpoints that the model expected for the last sample.",
}


def start_run(model: Any, most_reach: int) -> None:
    """Leave a model as a board starts: in a new run, with no refits."""
    settle_on_board(model.arm, most_reach)
    model.core.last_pose[...], model.core.contacts, model.core.touching = np.nan, 0, False


class ServoBoard(Struct):
    """A model with no store of samples, and a window of `most_reach` samples on each side."""

    samples: int
    skipped: int
    frozen: bool
    touching: bool
    contacts: int
    trust: Doubles
    expected: Doubles
    servo: ServoCore

    def __init__(self, model: Any, most_reach: int) -> None:
        start_run(model, most_reach)
        super().__init__(servo=model.core)
        self.trust, self.expected = zeros((2, model.n_joints))
        self.trust[...] = model.trust
        self.replaced = {store_sample: None}


def setpoint(board: ServoBoard, q: Given, qd: Given, qdd: Given, target_q: Doubles) -> None:
    """What to send now, so that the arm follows this motion. Call it once a tick, along the path
    in order. For motion that is not finite it gives the last setpoints again."""
    servo, n = board.servo, board.servo.n
    for j in range(n):
        servo.wanted[j], servo.wanted[n + j], servo.wanted[2 * n + j] = q[j], qd[j], qdd[j]
    step.setpoint(servo)
    copy(target_q, servo.setpoint, n)


def learn(board: ServoBoard, dt: float, q: Given, target_q: Given) -> bool:
    """Learn from measured positions and the setpoints sent with them, `dt` seconds after the last
    call. Returns whether a sample was learned. Leave it out to use the model as it is."""
    servo, arm, n = board.servo, board.servo.arm, board.servo.n
    for j in range(n):
        servo.sample[j], servo.sample[n + j] = q[j], target_q[j]
    servo.sample[2 * n] = new_time(arm.window, dt)
    arm.frozen, before = board.frozen, arm.learned
    step.step(servo)
    board.samples, board.skipped = arm.learned, arm.unreadable + arm.outlier_gate.skipped
    board.touching, board.contacts = servo.touching, servo.contacts
    for j in range(n):
        board.trust[j], board.expected[j] = servo.joints[j].share, servo.explained[j]
    return arm.learned > before


CALLS: dict[str, Any] = {"setpoint": setpoint, "learn": learn}
