"""The gravity that an arm's own controller adds to each command. It is not the true one.

    measured torque - feed-forward = the user's feedback + the firmware's gravity

The gravity is linear in each link's mass and first moments. It is told from the feedback by
regressing on the terms of a PID controller too. All terms pass through the same low-pass filter as
the torque, which keeps their relation and removes noise.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.inverse_dynamics import fill_link_regressor, regressor_row
from edgeelm.kernels.arm.rows import qd_of, qdd_of
from edgeelm.kernels.rls.small_regression import SmallRegression, predict, update
from edgeelm.kernels.rls.ud_factor import prediction_variance
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

_SMOOTHING, _MEMORY = 0.05, 60.0  # [s]
# The prior's precision for the error, its rate and its integral, which allows gains of any size;
# then for the desired q, qd and qdd and the feed-forward's rate, which enter through delays.
_FEEDBACK_PRIOR = (1e-13, 1e-10, 1e-13, 1e-5, 1e-7, 1e-5, 1.0)
_N_FEEDBACK = len(_FEEDBACK_PRIOR)
_GRAVITY_PRIOR = 1e-6
_UNCERTAIN = 100.0  # the variance that 10 ms of samples at one pose leave


class JointFirmware(Struct):
    """One joint's regression."""

    fit: SmallRegression
    terms: Doubles
    smoothed: Doubles
    smoothed_torque: float
    integral: float  # of the tracking error
    last_error: float
    last_sent: float
    gravity: float  # at the pose last given to `expect_gravity`

    saved = (
        *("fit", "smoothed", "smoothed_torque", "integral", "last_error", "last_sent", "gravity"),
    )

    def __init__(self, n: int) -> None:
        prior = np.r_[_FEEDBACK_PRIOR, np.full(1 + 4 * n, _GRAVITY_PRIOR)]
        super().__init__(fit=SmallRegression(prior))
        self.terms, self.smoothed = zeros((2, len(prior)))


class FirmwareGravity(Struct):
    """An arm's."""

    joints: list[JointFirmware]
    motion: Doubles  # a pose, at rest

    saved = ("joints",)

    def __init__(self, n: int) -> None:
        super().__init__(joints=[JointFirmware(n) for _ in range(n)], motion=zeros(3 * n))


@routine
def expect_gravity(firmware: FirmwareGravity, arm: ArmCore, q: Doubles) -> None:
    """Work out each joint's `gravity`."""
    n = arm.n
    for j in range(n):
        firmware.motion[j] = q[j]
    if arm.dynamics.has_chain:
        fill_link_regressor(arm.dynamics, firmware.motion)
    for j in range(n):
        joint = firmware.joints[j]
        for i in range(_N_FEEDBACK):
            joint.terms[i] = 0.0
        joint.terms[_N_FEEDBACK] = 1.0
        for i in range(4 * n if arm.dynamics.has_chain else 0):
            joint.terms[_N_FEEDBACK + 1 + i] = regressor_row(arm.dynamics, j)[10 * (i // 4) + i % 4]
        joint.gravity = predict(joint.fit, joint.terms)


@routine
def certainty(joint: JointFirmware) -> float:
    """From 0 to 1: how well `gravity` is known, just after `expect_gravity`."""
    return 1.0 / (1.0 + (prediction_variance(joint.fit.factor, joint.terms) / _UNCERTAIN) ** 2)


@routine
def expect_feedback(joint: JointFirmware, arm: ArmCore, j: int, error: float, dt: float) -> None:
    """Add the terms of joint j's feedback, for this tracking error."""
    terms = joint.terms
    joint.integral += error * dt
    terms[0], terms[1], terms[2] = error, (error - joint.last_error) / dt, joint.integral
    terms[3], terms[4] = arm.wanted[j], qd_of(arm.wanted, arm.n)[j]
    terms[5], joint.last_error = qdd_of(arm.wanted, arm.n)[j], error


@routine
def observe(joint: JointFirmware, tau: float, sent: float, dt: float) -> None:
    """Filter the terms, and the measured torque less the feed-forward that was last sent."""
    terms, share = joint.terms, dt / (dt + _SMOOTHING)
    terms[6], joint.last_sent = (sent - joint.last_sent) / dt, sent
    joint.smoothed_torque += share * (tau - sent + 1e-30 - joint.smoothed_torque)
    for i in range(joint.fit.factor.size):  # 1e-30 keeps a decay from slow subnormal numbers
        joint.smoothed[i] += share * (terms[i] + 1e-30 - joint.smoothed[i])


@routine
def learn_gravity(joint: JointFirmware, dt: float) -> None:
    """Learn the filter's output, as `dt` seconds of data."""
    error = joint.smoothed_torque - predict(joint.fit, joint.smoothed)
    update(joint.fit, joint.smoothed, error, dt, _MEMORY)
