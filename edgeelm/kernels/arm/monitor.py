"""Watch the error before each update, and tell a passing contact from a lasting change.

The error is measured against its usual size three ways: as it is, briefly smoothed to catch
contacts, and smoothed for longer to catch small loads. Nothing is learned early in an alarm. If a
payload explains it, that is applied. If it lasts, the arm has changed and learning resumes, but
loads are still tried until the error is usual again.
"""

import numpy as np

from edgeelm.kernels.arm.payload_estimation import (
    PayloadFilter,
    believe,
    follow,
    is_physical,
    nominate,
    pick_up_again,
    put_down,
    suspect,
    torque_of,
    try_out,
)
from edgeelm.kernels.arm.rows import qd_of, tau_of, time_of
from edgeelm.kernels.arm.savitzky_golay import Window, middle_row
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, padded, zeros

_RAW, _BRIEF, _LONG = range(3)
_SMOOTHING = (0.0, 0.005, 0.25)  # [s]
_THRESHOLD = (16.0, 15.0, 8.0)  # in usual errors, as the root of the sum of the joints' squares
_KEENER = 0.2  # share taken off for contacts when all joints are slow, as friction then hides them
_SLIDING = 0.08  # slower joints have friction that is harder to predict [rad/s or m/s]
# In the store's progress: before the first alarm, and over which the usual error is averaged.
_MATURE, _HABIT = 25.0, 30.0
# A joint that stands still may rest on any amount of its friction, so an error that builds up
# slowly there is excused until the joint has moved on.
_STANDING, _SETTLING, _MOVED_ON = 0.01, 1.0, 0.02  # [rad/s], [s] and [rad]
_PARKED = 0.3  # progress a second below which the whole arm stands, and teaches nothing
_ONSET = 0.03  # for this long, derivatives mix samples from before and after a change [s]
_CALM, _LOOK_AHEAD = 0.1, 0.25  # [s]
_FAMILIAR_AFTER, _PAYLOAD_AFTER, _DRIFT_AFTER, _CHANGE_AFTER = 0.2, 0.75, 1.5, 3.0  # [s]


class Monitor(Struct):
    """Arrays of three rows hold the raw error and its two smoothings."""

    n: int
    stride: int
    armed: bool  # False lets every sample through
    travelled: float
    earlier: Doubles  # the two errors before this one
    steady: Doubles  # the median of the three, which no single spike moves, less `excused`
    excused: Doubles
    since_break: int  # samples since the stream was last interrupted
    doubt: Doubles  # how much of the error may be the lag of the derived acceleration
    sure: Doubles  # `steady`, less that
    smoothed: Doubles
    slowness: Doubles  # the share of `smoothed` that came from slow motion
    usual_sliding: Doubles  # mean squares of `smoothed`
    usual_slow: Doubles
    usual: Doubles  # at the present speeds
    before: Doubles  # `usual_sliding` and `usual_slow` as the alarm began
    relearning: Doubles  # for each row, seconds left for which it is deaf after a change
    alarmed: bool
    touching: bool  # whether the alarm is large enough to be a contact
    lasted: float
    calm: float
    surprise: float  # recent error as it is, with the suspected load, none, and the familiar one
    unexplained: float
    unladen: float
    reladen: float
    contacts: int
    joint: int  # where and when the last contact began
    time: float

    saved = (
        *("travelled", "earlier", "excused", "since_break", "smoothed", "slowness"),
        *("usual_sliding", "usual_slow", "before", "relearning", "alarmed", "touching", "lasted"),
        *("calm", "surprise", "unexplained", "unladen", "reladen", "contacts", "joint", "time"),
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), earlier=zeros((2, n)), relearning=zeros(3))
        self.armed = True
        self.steady, self.excused, self.doubt, self.sure = zeros((4, n))
        self.smoothed, self.slowness = zeros((2, 3, n))
        self.usual, self.usual_sliding, self.usual_slow = zeros((3, 3, n))
        self.before = zeros((2, 3, n))
        self.expect(np.ones(n), np.ones(n), 0.0)

    def expect(self, variance: np.ndarray, lasting_variance: np.ndarray, travelled: float) -> None:
        """Start from the errors of a fit to a log that made this much progress."""
        self.usual_sliding[...] = variance, variance, lasting_variance
        self.usual_slow[...] = 4 * self.usual_sliding
        self.travelled = travelled

    @property
    def watching(self) -> bool:
        """Whether a contact would be flagged."""
        return self.armed and self.travelled >= _MATURE and not self.relearning[_BRIEF]


@routine(forceinline=True)
def _median(a: float, b: float, c: float) -> float:
    return min(max(a, min(b, c)), max(b, c))


@routine
def allow_for_lag(monitor: Monitor, window: Window) -> None:
    """A derived acceleration answers to the torque of its whole window, not of the middle alone."""
    n, reach, doubt = monitor.n, window.reach, monitor.doubt
    middle = tau_of(middle_row(window), n)
    for j in range(n):
        doubt[j] = 0.0
    if window.has_acceleration:
        return
    scale = 3.0 / ((reach + 1) * (4 * (reach + 1) ** 2 - 1))
    for i in range(-reach, reach + 1):
        torque, weight = shift(middle, i * window.stride), scale * ((reach + 1) ** 2 - i * i)
        for j in range(n):
            doubt[j] += weight * (torque[j] - middle[j])


@routine
def _clean(monitor: Monitor, errors: Doubles, speeds: Doubles, dt: float) -> None:
    """Fill `steady` and `sure`."""
    last, older = monitor.earlier, shift(monitor.earlier, monitor.stride)
    for j in range(monitor.n):
        steady, excused = _median(errors[j], last[j], older[j]), monitor.excused[j]
        if abs(speeds[j]) > _STANDING:
            excused = excused / (1.0 + abs(speeds[j]) * dt / _MOVED_ON) + 1e-30
        elif not monitor.touching:
            excused += (steady - excused) * dt / (dt + _SETTLING)
        if monitor.since_break < 4 and abs(speeds[j]) < _SLIDING and not monitor.touching:
            excused = steady  # nobody saw how the joint came to be here
        monitor.excused[j] = excused
        monitor.steady[j] = steady = _median(steady, steady - excused, 0.0)
        doubt = monitor.doubt[j] if abs(monitor.doubt[j]) < 1e12 else 0.0
        monitor.sure[j] = _median(steady, errors[j] + doubt, 0.0)
        older[j], last[j] = last[j], errors[j]


@routine
def _gauge(
    monitor: Monitor, kind: int, errors: Doubles, speeds: Doubles, dt: float, progress: float
) -> tuple[float, int]:
    """One row's error as a share of its threshold, and the joint that adds most to it."""
    row = kind * monitor.stride
    smoothed, slowness = shift(monitor.smoothed, row), shift(monitor.slowness, row)
    sliding, slow = shift(monitor.usual_sliding, row), shift(monitor.usual_slow, row)
    # A young model improves quickly, and its thresholds have to keep up.
    habit, bound = min(0.2 + monitor.travelled / 8, _HABIT), 9.0
    if monitor.relearning[kind] > 0.0:
        if kind == _BRIEF:  # the others stay keen, in case the change is a load after all
            habit, bound = 1.0, np.inf
        monitor.relearning[kind] = max(monitor.relearning[kind] - dt, 0.0)
    rate = 0.0 if monitor.touching else min(progress / habit, 0.5)
    share, total, worst, joint = dt / (dt + _SMOOTHING[kind]), 0.0, 0.0, 0
    all_slow = 1.0
    for j in range(monitor.n):
        smoothed[j] += share * (errors[j] - smoothed[j])
        slowness[j] += share * ((1.0 if abs(speeds[j]) < _SLIDING else 1e-9) - slowness[j])
        usual = sliding[j] + slowness[j] * (slow[j] - sliding[j])
        ratio = smoothed[j] ** 2 / usual
        total += ratio
        if ratio > worst:
            worst, joint = ratio, j
        monitor.usual[row + j] = usual
        change = rate * (min(ratio, bound) - 1.0)
        # A joint that is seldom slow, or seldom sliding, borrows from its other state.
        sliding[j] = max(sliding[j] * (1.0 + change * max(1.0 - slowness[j], 0.02)), 1e-12)
        slow[j] = max(slow[j] * (1.0 + change * max(slowness[j], 0.2)), sliding[j])
        all_slow = min(all_slow, slowness[j])
    threshold = _THRESHOLD[kind] * (1.0 - _KEENER * all_slow * (kind == _BRIEF))
    heeded = monitor.travelled >= _MATURE and monitor.relearning[kind] == 0.0
    return np.sqrt(total) / threshold if heeded else 0.0, joint


@routine
def _raise_alarm(monitor: Monitor, payload: PayloadFilter) -> None:
    if not monitor.alarmed:
        copy(monitor.before, monitor.usual_sliding, 3 * monitor.stride)
        copy(shift(monitor.before, 3 * monitor.stride), monitor.usual_slow, 3 * monitor.stride)
    monitor.alarmed, monitor.lasted, monitor.calm = True, 0.0, 0.0
    monitor.surprise = monitor.unexplained = monitor.unladen = monitor.reladen = 0.0
    suspect(payload)


@routine
def _stand_down(monitor: Monitor) -> None:
    monitor.alarmed = monitor.touching = False
    for i in range(3 * monitor.stride):
        monitor.smoothed[i] = 0.0
    for i in range(2 * monitor.stride):
        monitor.earlier[i] = 0.0


@routine
def _score_loads(monitor: Monitor, payload: PayloadFilter, dt: float) -> None:
    """Average the error as it is, and as each other load would leave it."""
    errors, variance, share = monitor.steady, monitor.usual, dt / (dt + 0.1)
    surprise = unexplained = unladen = reladen = 0.0
    for j in range(monitor.n):
        bare = errors[j] + torque_of(payload, payload.applied, j)
        surprise += errors[j] ** 2 / variance[j]
        unexplained += (bare - torque_of(payload, payload.candidate, j)) ** 2 / variance[j]
        unladen += bare**2 / variance[j]
        reladen += (bare - torque_of(payload, payload.familiar, j)) ** 2 / variance[j]
    monitor.surprise += share * (surprise - monitor.surprise)
    monitor.unexplained += share * (unexplained - monitor.unexplained)
    monitor.unladen += share * (unladen - monitor.unladen)
    monitor.reladen += share * (reladen - monitor.reladen)


@routine
def _weigh(monitor: Monitor, payload: PayloadFilter, dt: float) -> bool:
    """Take an alarm's next sample. If a change of payload now explains it, make that change."""
    n, variance = monitor.n, monitor.usual
    _score_loads(monitor, payload, dt)
    try_out(payload, monitor.steady, variance, shift(variance, _LONG * monitor.stride), n, dt)
    # The filter follows any error from one sample to the next. Only a payload lets it look ahead.
    # A long alarm gives chance many tries, so it then has to look further.
    ahead = _LOOK_AHEAD * (1.0 if monitor.lasted < _DRIFT_AFTER else 2.0)
    due = monitor.lasted // ahead != (monitor.lasted - dt) // ahead
    if due:
        nominate(payload)
    if monitor.lasted < _FAMILIAR_AFTER or monitor.surprise < 3.0 * n:
        return False
    explained = n + 0.1 * (monitor.surprise - n)
    known = min(explained, 2.0 * monitor.unexplained + n)
    if monitor.unladen < min(known, monitor.reladen + n):
        put_down(payload)
    elif monitor.reladen < known:
        pick_up_again(payload)
    elif (
        due
        and monitor.lasted >= _PAYLOAD_AFTER
        and monitor.unexplained < explained
        and is_physical(payload)
    ):
        believe(payload)
    else:
        return False
    return True


@routine
def review(
    monitor: Monitor,
    payload: PayloadFilter,
    weighs: bool,
    errors: Doubles,
    row: Doubles,
    dt: float,
    progress: float,
) -> bool:
    """Whether a row with these errors may be learned. With `weighs`, the regressor is filled."""
    if not monitor.armed:
        return True
    n, speeds = monitor.n, qd_of(row, monitor.n)
    lasting = shift(monitor.usual, _LONG * monitor.stride)
    monitor.travelled += progress
    _clean(monitor, errors, speeds, dt)
    monitor.since_break += 1
    spike = _gauge(monitor, _RAW, errors, speeds, dt, progress)[0]
    brief, joint = _gauge(monitor, _BRIEF, monitor.sure, speeds, dt, progress)
    long = _gauge(monitor, _LONG, monitor.steady, speeds, dt, progress)[0]
    touched = brief > 1.0 and not monitor.touching
    if touched:
        monitor.touching, monitor.joint, monitor.time = True, joint, time_of(row, n)
        monitor.contacts += 1
    if touched or (long > 1.0 and not monitor.alarmed):
        _raise_alarm(monitor, payload)
        return False
    ordinary = spike <= 1.0 and progress > _PARKED * dt
    if not monitor.alarmed:
        if ordinary and weighs and payload.active:
            follow(payload, errors, monitor.usual, lasting, n, dt, progress)
        return ordinary

    monitor.lasted += dt
    monitor.calm = monitor.calm + dt if (brief if monitor.touching else long) < 0.5 else 0.0
    if monitor.calm > _CALM:
        _stand_down(monitor)
    elif weighs and monitor.lasted > _ONSET and _weigh(monitor, payload, dt):
        monitor.contacts -= monitor.touching
        size = 3 * monitor.stride  # the errors since the alarm began were not the model's
        copy(monitor.usual_sliding, monitor.before, size)
        copy(monitor.usual_slow, shift(monitor.before, size), size)
        _stand_down(monitor)
    elif not monitor.touching:
        return ordinary and monitor.lasted > _DRIFT_AFTER
    elif monitor.lasted > _CHANGE_AFTER:
        monitor.relearning[_RAW] = monitor.relearning[_BRIEF] = _CHANGE_AFTER
        monitor.touching = False
    return False
