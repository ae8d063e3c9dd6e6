"""Time stamps as they come: with restarts and pauses, in bursts, or in the wrong unit."""

import numpy as np

_SLOWEST_STEP = 0.9  # [s]; a 1 kHz clock in milliseconds steps by about 1
_EPOCHS = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_YEAR_2001, _YEAR_2096 = 1e9, 4e9
_LONGEST_STEP = 20  # usual steps, within a steady clock
_SMOOTHING = 2.0  # stamps are averaged over this long [s]
_SHORT = 0.3  # of the mean step: such a step is within a burst


def steps_of(t: np.ndarray) -> np.ndarray:
    """The steps between the rows that have a time."""
    return np.diff(t[np.isfinite(t)])


def usual_step(t: np.ndarray) -> float | None:
    """The median forward step [s], or None when time never advances."""
    steps = steps_of(t)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else None


def restarts(t: np.ndarray) -> np.ndarray:
    """The rows at which the clock has gone back. Rows with no time are passed over."""
    return np.flatnonzero(np.isfinite(t))[1:][steps_of(t) < 0]


def runs_between_restarts(t: np.ndarray) -> list[np.ndarray]:
    """The rows of each run."""
    return np.split(np.arange(len(t)), restarts(t))


def epoch_unit(stamp: float) -> str | None:
    """ms, us or ns, if the stamp is a date of this century in that unit since 1970."""
    return next((u for u, per in _EPOCHS.items() if _YEAR_2001 < stamp / per < _YEAR_2096), None)


def likely_unit(step: float) -> str | None:
    """The unit of a clock whose steps are too long for an arm's in seconds."""
    if step < _SLOWEST_STEP:
        return None
    return "ms" if step < 200 else "us" if step < 200_000 else "ns"


def _pace(steps: np.ndarray) -> tuple[float, float]:
    """The mean step outside pauses, and the longest step that is no pause."""
    forward = steps[steps > 0]
    longest = 4 * float(np.quantile(forward, 0.98)) if len(forward) else 0.0
    running = steps[(steps >= 0) & (steps <= longest)]
    return (float(running.mean()) if len(running) else 0.0), longest


def burst_period(t: np.ndarray) -> float | None:
    """The mean step [s], if a third of the stamps or more follow right on the one before."""
    steps = steps_of(t[:100_000])
    period = _pace(steps)[0]
    short = np.count_nonzero((steps >= 0) & (steps < _SHORT * period))
    return period if len(steps) >= 10 and 3 * short >= len(steps) else None


def evened(stamps: np.ndarray) -> np.ndarray:
    """Stamps made on arrival, spread evenly between restarts and pauses. NaN stays NaN."""
    even, rows = stamps.astype(float), np.flatnonzero(np.isfinite(stamps))
    t = even[rows]
    steps = np.diff(t)
    period, longest = _pace(steps)
    if not period:
        return even
    # After a stall the held-up rows come at once. After a pause the clock stays late.
    late = np.flatnonzero(steps > longest) + 1
    owed = np.minimum(late + (steps[late - 1] / period).clip(0, len(t)).astype(int), len(t) - 1)
    pauses = late[t[owed] - t[late] >= 0.5 * period * (owed - late)]
    cuts = np.union1d(pauses, np.flatnonzero(steps < -longest / 4) + 1)
    for run, times in zip(np.split(rows, cuts), np.split(t, cuts), strict=True):
        if len(run) >= 4:
            span = max(_SMOOTHING, longest)
            parts = int(min(max(np.ptp(times) / span, 2), len(run)))
            x, y = ([part.mean() for part in np.array_split(v, parts)] for v in (run, times))
            trend = (y[-1] - y[0]) / (x[-1] - x[0])
            even[run] = trend * run + np.interp(run, x, np.subtract(y, trend * np.array(x)))
    return even


def stray_rows(t: np.ndarray, absurd: np.ndarray) -> np.ndarray:
    """Mark rows whose time is far off the steady clock around them.

    A restart goes on ticking, so it is steady itself. Where the clock does not resume after a
    stretch of rows, they are marked only if one of them is `absurd`.
    """
    stray = np.zeros(len(t), dtype=bool)
    step = usual_step(t)
    timed = np.flatnonzero(np.isfinite(t))
    if step is None or len(timed) < 3:
        return stray
    slack = _LONGEST_STEP * step
    steps = np.diff(t[timed])
    ticks = (steps > 0) & (steps <= slack)
    if ticks.all() and len(timed) == len(t):
        return stray
    middles = np.flatnonzero(ticks[:-1] & ticks[1:])
    steady = np.zeros(len(t), dtype=bool)
    for shift in range(3):
        steady[timed[middles + shift]] = True
    anchors, loose = np.flatnonzero(steady), timed[~steady[timed]]
    if len(anchors) <= len(loose):
        return stray
    place = np.searchsorted(anchors, loose)
    before = np.concatenate([[np.nan], t[anchors]])[place]
    after = np.concatenate([t[anchors], [np.nan]])[place]
    between = np.diff(anchors, prepend=0, append=0)[place]
    resumes = (before < after) & (after - before < between * slack / 4)
    resumes &= (t[loose] < before - slack) | (t[loose] > after + slack)
    spoiled = np.searchsorted(anchors, np.flatnonzero(absurd & ~steady))
    far = np.fmin(np.abs(t[loose] - before), np.abs(t[loose] - after)) > 5 * slack
    stray[loose[resumes | (np.isin(place, spoiled) & far)]] = True
    untimed = np.flatnonzero(np.isnan(t))
    stray[untimed[np.isin(np.searchsorted(anchors, untimed), spoiled)]] = True
    return stray


def later(values: np.ndarray, t: np.ndarray, period: float, seconds: float) -> np.ndarray:
    """Each row's values so much later, if its run has them, and otherwise its own."""
    rows, share = divmod(seconds / period, 1.0)
    first, second = ((np.arange(len(t)) + int(rows) + k).clip(0, len(t) - 1) for k in (0, 1))
    shifted = (1 - share) * values[first] + share * values[second]
    with np.errstate(invalid="ignore"):
        apart = np.maximum(*(np.abs(t[k] - t - seconds) for k in (first, second)))
    known = (apart < abs(seconds) + 2 * period)[:, None] & np.isfinite(shifted + values)
    return np.where(known, shifted, values)
