"""A Savitzky-Golay filter: qd and qdd from a least-squares parabola through the true times.

A row is q, qd, qdd, tau, prior (n values each), then t. The parabola goes through qd where that is
measured, and otherwise through q. It is most accurate at the middle of its window, so a live
learner is given the sample from half a window ago, torque and all.
"""

import numpy as np

from edgeelm.kernels.arm.acceleration_lead import Lead, add_lead
from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.rows import prior_of, qd_of, qdd_of, row_size, tau_of, time_of
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, padded, zeros

MOST_REACH = 64  # samples on each side of the middle
PLAUSIBLE = (1e8, 1e4, 1e6, 1e9)  # bounds on q, qd, qdd and the prior
# Half a window lasts at least this long, and more for noisy sensors [s].
LEAST_WITH_SPEED, LEAST_WITHOUT, _LONGEST = 0.015, 0.025, 0.1
_WANTED_NOISE = 0.15  # in the derived acceleration [rad/s^2]
_ROUGHEST = 100.0  # times the noise; or one spike would widen the window for thousands of samples


class Window(Struct):
    """The latest rows of an unbroken run, in a ring of `slots`."""

    n: int
    stride: int
    slots: int
    has_speed: bool
    has_acceleration: bool
    rows: Doubles
    newest: int
    count: int
    period: float
    periods: int
    reach: int  # samples on each side of the middle
    smoothing: float  # what `reach` should be, in seconds
    noise: float  # variance of the signal under the parabola
    fits: int
    unusual: bool  # set by the caller while the signal is not as it is in sound motion
    slope: Doubles
    curvature: Doubles
    lead: Lead

    saved = (
        *("has_speed", "has_acceleration", "rows", "newest", "count", "period", "periods"),
        *("reach", "smoothing", "noise", "fits", "lead"),
    )

    def __init__(self, n: int, most_reach: int = MOST_REACH) -> None:
        super().__init__(n=n, stride=padded(5 * n + 1), period=0.01, reach=2)
        self.slots, self.rows = 2 * most_reach + 1, zeros((2 * most_reach + 1, 5 * n + 1))
        self.slope, self.curvature = zeros((2, n))
        self.lead = Lead(n)

    def limits(self) -> dict[str, int]:
        return {"newest": self.slots - 1, "count": self.slots, "reach": self.slots // 2}

    def go_on_from(self, other: "Window") -> None:
        """Take over what another has learned of the signals, but none of its rows."""
        for field in "has_speed", "period", "smoothing", "noise", "fits":
            setattr(self, field, getattr(other, field))
        self.lead.restore(other.lead.state())


@routine(forceinline=True)
def is_plausible(row: Doubles, n: int) -> bool:
    """Whether a row's motion, prior and time are finite and could come from a robot."""
    plausible = abs(time_of(row, n)) < 1e15
    for j in range(n):
        plausible &= (abs(row[j]) < PLAUSIBLE[0]) & (abs(qd_of(row, n)[j]) < PLAUSIBLE[1])
        plausible &= (abs(qdd_of(row, n)[j]) < PLAUSIBLE[2]) & (
            abs(prior_of(row, n)[j]) < PLAUSIBLE[3]
        )
    return plausible


@routine
def is_break(
    window: Window, before: Doubles, row: Doubles, period: float, start: Doubles, end: Doubles
) -> bool:
    """Whether the clock restarted, samples went missing, or a joint jumped.

    A long step is no jump if qd accounts for it, or without qd, the nearby step `start` to `end`.
    """
    n, usual = window.n, min(period, 1.0)
    dt = time_of(row, n) - time_of(before, n)
    broken, most = not 0.0 <= dt <= 5.0 * period + 0.02, 0.05 + 30.0 * max(dt, usual)
    stretch = dt / max(time_of(end, n) - time_of(start, n), 0.5 * usual, 1e-9)
    for j in range(n):
        step = wrapped(row[j] - before[j])
        if window.has_speed:
            expected = 0.5 * dt * (qd_of(before, n)[j] + qd_of(row, n)[j])
            broken |= abs(step) > most and abs(wrapped(step - expected)) > most + 0.1 * abs(
                expected
            )
        else:  # not wrapped, so that a gap that hides a turn is a break too
            expected = stretch * wrapped(end[j] - start[j])
            fast = max(abs(step), abs(expected)) > most
            broken |= fast and abs(step - expected) > most + 0.1 * abs(expected)
    return broken


@routine
def reach_for(window: Window, period: float) -> float:
    """How many samples half a window should hold."""
    least = LEAST_WITH_SPEED if window.has_speed else LEAST_WITHOUT
    return min(max(2.0, max(least, window.smoothing) / max(1e-9, period)), window.slots >> 1)


@routine(forceinline=True)
def row_ago(window: Window, age: int) -> Doubles:
    """The row that came `age` rows before the newest."""
    slot = window.newest - age
    return shift(window.rows, (slot + window.slots if slot < 0 else slot) * window.stride)


@routine(forceinline=True)
def newest_row(window: Window) -> Doubles:
    """The row last taken, while `window.count` is not zero."""
    return shift(window.rows, window.newest * window.stride)


@routine(forceinline=True)
def _append(window: Window, row: Doubles) -> None:
    window.newest = window.newest + 1 if window.newest + 1 < window.slots else 0
    window.count = min(window.count + 1, window.slots)
    newest = newest_row(window)
    for i in range(row_size(window.n)):
        newest[i] = row[i]


@routine
def fit(window: Window, count: int, at: Doubles) -> None:
    """Fit the newest `count` rows. Leaves the derivatives at the row `at` in the window."""
    n, slope, curvature, origin = window.n, window.slope, window.curvature, time_of(at, window.n)
    s1 = s2 = s3 = s4 = 0.0
    for age in range(count - 1, -1, -1):
        u = time_of(row_ago(window, age), n) - origin
        s1, s2, s3, s4 = s1 + u, s2 + u * u, s3 + u * u * u, s4 + u * u * u * u
    mean, mean_square = s1 / count, s2 / count
    spread = s2 - s1 * mean
    # Polynomials orthogonal over these times: u - mean, and u^2 - mean_square - tilt (u - mean).
    tilt = (s3 - s2 * mean) / spread if spread > 1e-18 else 0.0
    bend = s4 - s2 * mean_square - tilt * tilt * spread
    per_spread = 1.0 / spread if spread > 1e-18 else 0.0
    per_bend = 1.0 / bend if bend > 1e-6 * s4 + 1e-36 else 0.0
    for j in range(n):
        slope[j] = curvature[j] = 0.0
    # Summed by parts, over the steps between rows: a fast joint makes many turns in one window.
    linear = second = 0.0
    following = row_ago(window, count - 1)
    for age in range(count - 2, -1, -1):
        row, following = following, row_ago(window, age)
        u = time_of(row, n) - origin
        weight = (u * u - mean_square - tilt * (u - mean)) * per_bend
        linear -= (u - mean) * per_spread - tilt * weight
        second -= 2.0 * weight
        for j in range(n):
            change = _change(window, following, row, j)
            slope[j] += linear * change
            curvature[j] += second * change


@routine(forceinline=True)
def _change(window: Window, row: Doubles, at: Doubles, j: int) -> float:
    if window.has_speed:
        return qd_of(row, window.n)[j] - qd_of(at, window.n)[j]
    return wrapped(row[j] - at[j])


@routine
def complete(window: Window, row: Doubles, ahead: float, out: Doubles) -> None:
    """Copy a row that lies `ahead` seconds after the last fit's, with what it lacks filled in."""
    n = window.n
    for i in range(row_size(n)):
        out[i] = row[i]
    for j in range(n):
        if not window.has_speed:
            qd_of(out, n)[j] = window.slope[j] + ahead * window.curvature[j]
        if not window.has_acceleration:
            qdd_of(out, n)[j] = window.slope[j] if window.has_speed else window.curvature[j]


@routine
def _gauge_noise(window: Window, middle: Doubles) -> None:
    """Gauge the noise from the data's roughness, and so how long the window has to be."""
    n, rough = window.n, 0.0
    for j in range(n):
        left = 0.0
        for side in range(1, -2, -2):
            row = row_ago(window, window.reach + side)
            u = time_of(row, n) - time_of(middle, n)
            left += _change(window, row, middle, j)
            left -= u * (window.slope[j] + u * window.curvature[j] / 2)
        rough += left * left / (6 * n)
    window.fits += 1
    rough = min(rough, _ROUGHEST * window.noise + 1e-12)
    window.noise += (rough - window.noise) / min(window.fits, 1000)
    if window.fits % 32 == 0:
        ratio = window.noise * window.period / _WANTED_NOISE**2
        span = (12 * ratio) ** (1 / 3) if window.has_speed else (720 * ratio) ** 0.2
        window.smoothing = min(span / 2, _LONGEST)


@routine(forceinline=True)
def torque_ago(window: Window, j: int, seconds: float) -> float:
    """A joint's torque so long before the row that `push` last gave to learn from."""
    complete = window.has_speed != 0 and window.has_acceleration != 0
    age = (0 if complete else window.reach) + seconds / max(window.period, 1e-6)
    age = min(max(age, 0.0), window.count - 1.0)
    whole = int(age)
    newer = tau_of(row_ago(window, whole), window.n)[j]
    if age == whole:
        return newer
    return newer + (age - whole) * (tau_of(row_ago(window, whole + 1), window.n)[j] - newer)


@routine
def push(window: Window, row: Doubles, now: Doubles, delayed: Doubles) -> bool:
    """Take a plausible row. `now` gets it completed; if True, `delayed` gets one to learn from."""
    n = window.n
    if window.count:
        before, older = newest_row(window), row_ago(window, min(window.count - 1, 1))
        period = window.period if window.periods else np.inf
        if is_break(window, before, row, period, older, before):
            window.count = window.periods = 0
        else:
            window.periods += 1
            window.period += (time_of(row, n) - time_of(before, n) - window.period) / min(
                window.periods, 64
            )
    _append(window, row)
    if window.has_speed and window.has_acceleration:
        complete(window, row, 0.0, now)
        complete(window, row, 0.0, delayed)
        return True

    wanted, filling = reach_for(window, window.period), window.count <= 2 * window.reach
    widened = not filling and wanted >= window.reach + 1.0
    if filling or widened or wanted <= window.reach - 1.0:
        window.reach = int(wanted + 0.5) if filling else window.reach + (1 if widened else -1)
    count = min(window.count, 2 * window.reach + 1)
    middle = row_ago(window, count >> 1)
    fit(window, count, middle)
    full = count > 2 * window.reach > 0
    if not full:  # a few samples give a usable speed, but a wild acceleration
        for j in range(n):
            window.curvature[j] = 0.0
            window.slope[j] *= not window.has_speed
        window.lead.waited = 0
    ahead = time_of(row, n) - time_of(middle, n)
    complete(window, row, ahead, now)
    if full and not window.has_acceleration:
        ahead *= window.has_speed  # only then is the curvature a jerk
        add_lead(window.lead, qdd_of(now, n), window.curvature, ahead, window.reach, n)
    if not full or widened:  # after widening, the middle is the one already learned
        return False
    complete(window, middle, 0.0, delayed)
    if not window.unusual:
        _gauge_noise(window, middle)
    return True


@routine
def _end_of_run(window: Window, rows: Doubles, first: int, total: int, period: float) -> int:
    """Each step is judged by the one before it, and the first by the one after it."""
    size = row_size(window.n)
    for k in range(first + 1, total):
        before, row = shift(rows, (k - 1) * size), shift(rows, k * size)
        if k == first + 1:
            start, end = row, shift(rows, min(k + 1, total - 1) * size)
        else:
            start, end = shift(before, -size), before
        if is_break(window, before, row, period, start, end):
            return k
    return total


@routine
def derive(window: Window, rows: Doubles, total: int, period: float) -> None:
    """Complete plausible rows in place, each from a window centred on it as far as its run goes."""
    reach, size = int(reach_for(window, period) + 0.5), row_size(window.n)
    first = loaded = end = 0
    for k in range(total):
        if k == end:
            first, loaded, end = k, k, _end_of_run(window, rows, k, total, period)
        count = min(2 * reach + 1, end - first)
        while loaded < min(max(k - reach, first) + count, end):
            _append(window, shift(rows, loaded * size))
            loaded += 1
        fit(window, count, shift(rows, k * size))
        complete(window, shift(rows, k * size), 0.0, shift(rows, k * size))


@kernel(nogil=True)
def derive_rows(window: Window, rows: np.ndarray, period: float, usable: np.ndarray) -> None:
    """`derive` on a log's plausible rows. `usable` is room for their numbers."""
    total, size = 0, row_size(window.n)
    kept = np.empty((len(rows), size))
    for r in range(len(rows)):
        if is_plausible(pointer(rows[r]), window.n):
            for i in range(size):
                kept[total, i] = rows[r, i]
            usable[total] = r
            total += 1
    derive(window, pointer(kept), total, period)
    for k in range(total):
        for i in range(size):
            rows[usable[k], i] = kept[k, i]


@kernel(nogil=True)
def push_rows(window: Window, rows: np.ndarray, room: np.ndarray) -> None:
    """Complete a log's plausible rows in place, each from earlier ones only. `room` is two rows."""
    for r in range(len(rows)):
        if is_plausible(pointer(rows[r]), window.n):
            push(window, pointer(rows[r]), pointer(room[0]), pointer(room[1]))
            for i in range(row_size(window.n)):
                rows[r, i] = room[0, i]
