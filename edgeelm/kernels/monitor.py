"""Watch the error before each update, and tell a passing contact from a lasting change.

The error is smoothed twice: briefly to catch contacts, and for longer to catch small loads. Each
is compared with its own usual size. Nothing is learned while either is out of bounds. If that
lasts and a payload explains it, the payload is applied; if it outlasts that, the arm has changed.
"""

import numpy as np

from edgeelm.kernels.compiler import routine
from edgeelm.kernels.payload import Payload, believe, follow, refine, suspect
from edgeelm.kernels.simd import shift
from edgeelm.kernels.structs import Doubles, Struct, padded, zeros

_SMOOTHING = (0.008, 0.25)  # [s]
_THRESHOLD = (7.0, 5.0)  # in usual errors
_HABIT = 30.0  # progress over which the usual error is averaged
_PAYLOAD_AFTER, _CHANGE_AFTER = 0.75, 3.0  # [s]


class Monitor(Struct):
    """Arrays of two rows hold the brief and the longer smoothing."""

    n: int
    stride: int
    armed: bool
    smoothed: Doubles
    usual: Doubles  # mean square of `smoothed`
    variance: Doubles  # mean square of the error itself
    alarmed: bool
    lasted: float
    unexplained: float  # recent error with and without the suspected payload
    surprise: float
    relearning: float  # seconds left for which a changed arm is simply learned
    contacts: int
    joint: int  # where and when the last alarm began
    time: float

    saved = (
        *("armed", "smoothed", "usual", "variance", "alarmed", "lasted", "unexplained"),
        *("surprise", "relearning", "contacts", "joint", "time"),
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), variance=zeros(n))
        self.smoothed, self.usual = zeros((2, n)), zeros((2, n))
        self.usual[...], self.variance[...] = 1.0, 1.0


@routine
def _worst(monitor: Monitor, errors: Doubles, dt: float, progress: float) -> tuple[float, int]:
    """The largest smoothed error as a share of its threshold, and its joint."""
    worst, joint = 0.0, 0
    rate = min(progress / (1.0 if monitor.relearning > 0.0 else _HABIT), 1.0)
    bound = np.inf if monitor.relearning > 0.0 else 9.0
    for kind in range(2):
        smoothed = shift(monitor.smoothed, kind * monitor.stride)
        usual = shift(monitor.usual, kind * monitor.stride)
        share = dt / (dt + _SMOOTHING[kind])
        for j in range(monitor.n):
            smoothed[j] += share * (errors[j] - smoothed[j])
            ratio = smoothed[j] ** 2 / usual[j]
            if ratio > worst * _THRESHOLD[kind] ** 2:
                worst, joint = ratio / _THRESHOLD[kind] ** 2, j
            usual[j] = max(usual[j] * (1.0 + rate * (min(ratio, bound) - 1.0)), 1e-18)
    for j in range(monitor.n):
        change = min(errors[j] ** 2, bound * monitor.variance[j]) - monitor.variance[j]
        monitor.variance[j] = max(monitor.variance[j] + rate * change, 1e-18)
    return np.sqrt(worst), joint


@routine
def _stand_down(monitor: Monitor) -> None:
    monitor.alarmed = False
    for i in range(2 * monitor.stride):
        monitor.smoothed[i] = 0.0


@routine
def review(
    monitor: Monitor,
    payload: Payload,
    weighs: bool,
    errors: Doubles,
    t: float,
    dt: float,
    progress: float,
) -> bool:
    """Whether the sample may be learned. With `weighs`, the payload's regressor is filled."""
    n = monitor.n
    worst, joint = _worst(monitor, errors, dt, progress)
    monitor.relearning = max(monitor.relearning - dt, 0.0)
    if not monitor.armed or monitor.relearning > 0.0:
        return True
    if not monitor.alarmed and worst > 1.0:
        monitor.alarmed, monitor.joint, monitor.time = True, joint, t
        monitor.lasted = monitor.unexplained = monitor.surprise = 0.0
        monitor.contacts += 1
        suspect(payload)
    if not monitor.alarmed:
        if weighs and payload.active:
            follow(payload, errors, monitor.variance, n, dt, progress)
        return True

    monitor.lasted += dt
    share, surprise = dt / (dt + 0.1), 0.0
    for j in range(n):
        surprise += errors[j] ** 2 / monitor.variance[j]
    left = refine(payload, payload.trial, errors, monitor.variance, n, dt) if weighs else surprise
    monitor.surprise += share * (surprise - monitor.surprise)
    monitor.unexplained += share * (left - monitor.unexplained)
    if worst < 0.5 or (monitor.lasted > 0.3 and monitor.surprise < 2.0 * n):
        _stand_down(monitor)
    elif monitor.lasted > _PAYLOAD_AFTER and monitor.unexplained - n < 0.2 * (monitor.surprise - n):
        _stand_down(monitor)
        believe(payload)
        monitor.contacts -= 1
    elif monitor.lasted > _CHANGE_AFTER:
        _stand_down(monitor)
        monitor.relearning = _CHANGE_AFTER
    return False
