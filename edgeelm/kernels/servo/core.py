"""The state of a `ServoModel`."""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros
from edgeelm.kernels.servo.backlash import Backlash

SLOTS = 12  # of past setpoints, which span the delay at any rate


class ServoJoint(Struct):
    """One servo. Angles are in radians, and errors are recent mean squares."""

    scale: float  # angle = scale * the user's number + zero
    zero: float
    stiffness: float  # the arm model's torque for each radian of setpoint error
    backlash: Backlash
    measured_side: float
    desired_side: float
    acceleration: float  # the last desired one
    limit: float  # the user's, or 0
    peak: float  # the largest correction that the arm has needed
    model_error: float
    raw_error: float
    credit: float  # seconds of having been the better
    share: float  # of the correction that is applied

    saved = (
        *("scale", "zero", "stiffness", "backlash", "measured_side", "desired_side"),
        *("acceleration", "limit", "peak", "model_error", "raw_error", "credit", "share"),
    )


class ServoCore(Struct):
    """Everything that a `ServoModel` computes with."""

    n: int
    arm: ArmCore
    joints: list[ServoJoint]
    delay: float  # from a setpoint's row to its effect [s]
    touching: bool
    contacts: int
    sample: Doubles  # the caller's q, target_q and t, in their own units
    wanted: Doubles  # and their q, qd and qdd
    past: Doubles  # SLOTS setpoints, the newest first
    ages: Doubles  # of those [s]
    motion: Doubles  # room for q, qd and qdd
    pull: Doubles
    play: Doubles  # the backlash's part of a setpoint
    last_pose: Doubles  # the last desired one
    explained: Doubles  # the setpoint that would give the measured motion, in the caller's units
    setpoint: Doubles

    saved = (
        "joints",
        "delay",
        "touching",
        "contacts",
        "past",
        "ages",
        "last_pose",
        "explained",
        "setpoint",
    )

    def __init__(self, arm: ArmCore) -> None:
        n = arm.n
        super().__init__(arm.dtype, n=n, arm=arm, sample=zeros(2 * n + 1))
        self.joints = [
            ServoJoint(scale=1.0, stiffness=1.0, backlash=Backlash(impulse=1.0)) for _ in range(n)
        ]
        self.past, self.ages = zeros(SLOTS * n), zeros(SLOTS)
        self.wanted, self.motion = zeros((2, 3 * n))
        self.pull, self.play, self.last_pose, self.explained, self.setpoint = zeros((5, n))
        self.last_pose[...] = self.setpoint[...] = self.past[...] = np.nan
