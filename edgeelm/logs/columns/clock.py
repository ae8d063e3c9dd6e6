"""A log's time in seconds."""

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.units import scale_of
from edgeelm.logs.table import Table
from edgeelm.models.motion.stamps import burst_period, epoch_unit, likely_unit, steps_of, usual_step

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
    if not channel.stated and (unit := epoch_unit(typical)):
        notes.append(f"Time is in {unit} since 1970, going by its size.")
        return scale_of(unit, "t") or 1.0
    return channel.scale


def check_arm_time(t: np.ndarray, channel: Channel, must_derive: bool, notes: list[str]) -> None:
    """Refuse a clock that would give wrong derivatives; with none to take, only say so."""
    steps = steps_of(t)
    if len(steps) < 10:
        return
    if (steps < 0).mean() > 0.9:
        problem = f"Time ({channel.name}) runs backwards. Sort the rows oldest first."
    elif (steps == 0).mean() > 0.6 and not _can_be_evened(t, channel):
        problem = (
            f"Time ({channel.name}) stands still between most rows. Name a finer clock with "
            '--columns "t=COLUMN", or give its unit with t.unit=, or the true rate with rate=HZ.'
        )
    else:
        return
    if must_derive:
        raise LogError(problem)
    notes.append(problem)


def _can_be_evened(t: np.ndarray, channel: Channel) -> bool:
    """A clock that ticks by ones may count seconds, or the milliseconds of a fast loop."""
    return bool(burst_period(t)) and (channel.stated or not likely_unit(usual_step(t) or 0.0))
