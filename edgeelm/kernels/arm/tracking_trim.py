"""Two small torques that only the tracking error can tell, for a joint of inertia m.

    torque = m lead qdd + m slowness(qd) (w^2 e + w de/dt)

A feedback that sees speeds T late pushes by kd T qdd on a perfect path, which no torque sensor
shows as an error of the model. `lead` takes that back. It is learned by sign-error LMS, which needs
no knowledge of the gains.

A slow joint's friction is uncertain, and falls with speed, so that it sticks and slips. The error
says which end of that range is needed, as in the boundary layer of Slotine and Li's robust control.
This part has no memory to wind up.
"""

import numpy as np

from edgeelm.kernels.arm.friction_trim import slowness
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Struct

_BANDWIDTH, _LAG_ANGLE = 30.0, 0.1  # w [rad/s], and the most that a loop's delay may be at it [rad]
_LATENCY_MEMORY, _LONGEST_LATENCY = 2.0, 0.05  # [s]
_BRISK_SPEED, _BRISK_ACCELERATION = 0.5, 1.0  # below these, learning slows down [SI]
_LARGE_ERROR = 0.002  # says no more about the latency than its sign [rad or m]
_LEAD_RATE, _MOST_LEAD = 0.02, 0.3  # [1/s], and as a share of the inertia


class TrackingTrim(Struct):
    """One joint's."""

    latency: float  # of its samples, behind the desired motion that they are compared with [s]
    lead: float

    saved = ("latency", "lead")


@routine(forceinline=True)
def within(value: float, bound: float) -> float:
    """Clip to +-`bound`."""
    return min(max(value, -bound), bound)


@routine
def learn_lags(trim: TrackingTrim, error: float, qd: float, qdd: float, dt: float) -> None:
    """Take the desired less the measured position, while the whole correction is applied."""
    error = within(error - trim.latency * qd, _LARGE_ERROR)
    change = error * qd / (qd * qd + _BRISK_SPEED**2) * dt / _LATENCY_MEMORY
    trim.latency = within(trim.latency + change, _LONGEST_LATENCY)
    change = np.sign(error) * within(qdd / _BRISK_ACCELERATION, 1.0) * _LEAD_RATE * dt
    trim.lead = within(trim.lead + change, _MOST_LEAD)


@routine
def steadying(
    trim: TrackingTrim, error: float, error_rate: float, qd: float, inertia: float, period: float
) -> float:
    """The torque that keeps a joint of the desired speed `qd` from sticking and slipping."""
    w = min(_BANDWIDTH, _LAG_ANGLE / (period + abs(trim.latency)))
    return inertia * slowness(qd) * w * (w * (error - trim.latency * qd) + error_rate)
