"""Small torques that only the tracking error can tell, for a joint of inertia m.

    anticipation = delay d(feed-forward)/dt + lead m qdd
    steadying    = doubt m (w^2 e + w de/dt)

A command becomes torque `delay` late. And a feedback that sees speeds T late pushes by kd T qdd on
a perfect path, which `lead` takes back. No torque sensor shows either as an error of the model, so
both are learned by sign-error LMS, which needs no knowledge of the gains.

A slow joint's friction is in doubt, and falls with speed, so that it sticks and slips. A new load
is in doubt too. The error says which end of the range is needed, as in the boundary layer of
Slotine and Li's robust control. This part has no memory to wind up.
"""

import numpy as np

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Struct

_BANDWIDTH, _LAG_ANGLE = 30.0, 0.1  # w [rad/s], and the most that a loop's delay may be at it [rad]
_LATENCY_MEMORY, _LONGEST_LAG = 2.0, 0.05  # [s]
_BRISK_SPEED, _BRISK_ACCELERATION = 0.5, 1.0  # below these, learning slows down [SI]
_LARGE_ERROR = 0.002  # says no more about the latency than its sign [rad or m]
_LEAD_RATE, _MOST_LEAD = 0.02, 0.3  # [1/s], and as a share of the inertia
_DELAY_RATE = 0.5  # [periods a second]
_SLOPE_SMOOTHING = 0.005  # [s]


class TrackingTrim(Struct):
    """One joint's."""

    latency: float  # of its samples, behind the desired motion that they are compared with [s]
    lead: float
    delay: float  # [s]
    smoothed: float  # the feed-forward
    slope: float  # and its rate of change

    saved = ("latency", "lead", "delay", "smoothed", "slope")


@routine(forceinline=True)
def within(value: float, bound: float) -> float:
    """Clip to +-`bound`."""
    return min(max(value, -bound), bound)


@routine
def learn_lags(
    trim: TrackingTrim, error: float, qd: float, qdd: float, usual: float, dt: float
) -> None:
    """Take the desired less the measured position, while a `usual` correction is wholly applied."""
    error = within(error - trim.latency * qd, _LARGE_ERROR)
    change = error * qd / (qd * qd + _BRISK_SPEED**2) * dt / _LATENCY_MEMORY
    trim.latency = within(trim.latency + change, _LONGEST_LAG)
    step = np.sign(error) * dt
    change = within(qdd / _BRISK_ACCELERATION, 1.0) * _LEAD_RATE * step
    trim.lead = within(trim.lead + change, _MOST_LEAD)
    change = within(trim.slope / (usual + 1e-9), 1.0) * _DELAY_RATE * dt * step
    trim.delay = min(max(trim.delay + change, 0.0), _LONGEST_LAG)


@routine
def anticipation(trim: TrackingTrim, torque: float, qdd: float, inertia: float, dt: float) -> float:
    """What to add to the feed-forward `torque`, for the lags of the drive and of the feedback."""
    if np.isfinite(torque):
        trim.slope = (torque + 1e-30 - trim.smoothed) / (dt + _SLOPE_SMOOTHING + trim.delay)
        trim.smoothed += trim.slope * dt
    return trim.delay * trim.slope + trim.lead * inertia * qdd


@routine
def steadying(
    trim: TrackingTrim, error: float, error_rate: float, qd: float, period: float
) -> float:
    """The acceleration that brings back a joint of the desired speed `qd`."""
    w = min(_BANDWIDTH, _LAG_ANGLE / (period + abs(trim.latency)))
    return w * (w * (error - trim.latency * qd) + error_rate)
