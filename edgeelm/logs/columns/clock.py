"""A log's time in seconds, and the rows whose time shows them to be garbage."""

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.table import Table

_YEAR_2001, _YEAR_2096 = 1e9, 4e9
_EPOCH_UNITS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_LONGEST_STEP = 20
_LATEST = 1e13


def read_time(
    table: Table, channel: Channel | None, rate: float | None, notes: list[str]
) -> np.ndarray | None:
    """Seconds for each row, from the time column or the mapping's rate; adds to `notes`."""
    if rate is not None:
        notes.append(f"Time is the row number at {rate:g} Hz.")
        return np.arange(table.rows) / rate
    if channel is None:
        return None
    raw = table.numbers(channel.index)
    typical = float(np.median(raw[np.isfinite(raw)]))
    t = raw * time_scale(channel, typical, notes) + channel.offset
    t[~(np.abs(t) < _LATEST)] = np.nan
    return t


def time_scale(channel: Channel, typical: float, notes: list[str]) -> float:
    """Seconds for each tick of a clock that shows values like `typical`; adds to `notes`."""
    for unit, factor in () if channel.stated else _EPOCH_UNITS.items():
        if _YEAR_2001 < typical * factor < _YEAR_2096:
            notes.append(f"Time is in {unit} since 1970, going by its size.")
            return factor
    return channel.scale


def steps_of(t: np.ndarray) -> np.ndarray:
    """The steps between the rows that have a time."""
    return np.diff(t[np.isfinite(t)])


def usual_step(t: np.ndarray) -> float | None:
    """The median forward step [s], or None when time never advances."""
    steps = steps_of(t)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else None


def check_arm_time(t: np.ndarray, channel: Channel, must_derive: bool, notes: list[str]) -> None:
    """Refuse a clock that would give wrong derivatives; with none to take, only say so."""
    steps = steps_of(t)
    if len(steps) < 10:
        return
    if (steps < 0).mean() > 0.9:
        problem = f"Time ({channel.name}) runs backwards. Sort the rows oldest first."
    elif (steps == 0).mean() > 0.6:
        problem = (
            f"Time ({channel.name}) stands still between most rows. Name a finer clock with "
            '--columns "t=COLUMN", or the true rate with --columns "rate=HZ".'
        )
    else:
        return
    if must_derive:
        raise LogError(problem)
    notes.append(problem)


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
