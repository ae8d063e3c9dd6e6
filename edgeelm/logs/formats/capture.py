"""Read what a serial monitor saved: labelled values, or any lines behind the monitor's stamps."""

import math
import re
from array import array
from collections.abc import Iterable
from itertools import islice

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.names import RECEIVED, read_name
from edgeelm.logs.columns.units import scale_of
from edgeelm.logs.formats.lines import columns, points
from edgeelm.logs.formats.lines.parser import MONITOR_STAMP, Candidate, Events, Gap, unstamped
from edgeelm.logs.table import Table, check_shape

_DAY = 86400.0
_PAUSE, _SMOOTHING = 0.5, 2.0  # [s]
_MOST_CANDIDATES = 8


def recognise(first_lines: list[str]) -> Candidate | None:
    """The way to read a capture that begins so; None for an ordinary table."""
    lines = [line.encode() for line in first_lines]
    bare, filled = unstamped(lines), sum(1 for line in lines if line.strip())
    stamped = 2 * sum(map(bytes.__ne__, lines, bare)) > filled
    if not stamped and 3 * sum(1 for line in lines if re.search(b"[:=]", line)) <= filled:
        return None

    def found() -> list[Candidate]:
        tables = columns.candidates(bare, {}, final=True) if stamped else ()
        return [*points.candidates(bare, final=True), *islice(tables, _MOST_CANDIDATES)]

    # A banner can look like data, but it gives fewer values. Trying a parser uses it up.
    yields = []
    for parser, start in found():
        events: Events = []
        parser.parse(bare[start:], events)
        yields.append(sum(len(row) for row in events if not isinstance(row, Gap)))
    return found()[yields.index(max(yields))] if 3 * max(yields, default=0) > filled else None


def read_capture(lines: Iterable[str], candidate: Candidate) -> Table:
    """One row a sample, NaN if it is garbled. The monitor's stamps become the last column."""
    parser, values, stamp = candidate.parser, array("d"), math.nan
    width = len(parser.names) + 1
    events: Events = []

    def keep() -> None:
        for row in events:
            if isinstance(row, Gap):
                values.extend([math.nan] * width * row.damaged)
            else:
                values.extend([*row, stamp])
        events.clear()
        check_shape(len(values) // width, width)

    for number, text in islice(enumerate(lines, 1), candidate.start, None):
        line = text.encode()
        if found := MONITOR_STAMP.match(line):
            stamp = 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3])
            line = line[found.end() :]
        parser.parse([line], events)
        if parser.outdated:
            raise LogError(f"Line {number} names other columns. Split the file there.")
        if events:
            keep()
    parser.close_gap(events)
    keep()
    *series, received = np.frombuffer(values).reshape(-1, width).T
    table = Table(f"Serial capture, {parser.format}", list(parser.names), series)
    if np.isfinite(received).any():
        _add_clock(table, _evened(received))
    return table


def _add_clock(table: Table, received: np.ndarray) -> None:
    """The monitor's clock also shows the unit of the device's."""
    for index, name in enumerate(table.names):
        if (meaning := read_name(name)) and meaning.signal == "t" and not meaning.unit:
            ticks, seconds = np.diff(table.columns[index]), np.diff(received)
            ticking = (ticks > 0) & (seconds > 0)
            tick = np.median(seconds[ticking] / ticks[ticking]) if ticking.any() else math.nan
            units = (u for u in ("s", "ms", "us") if 0.8 < tick / (scale_of(u, "t") or 1) < 1.25)
            table.units[index] = next(units, "")
    table.names.append(RECEIVED)
    table.columns.append(received)
    table.units.append("s")


def _evened(stamps: np.ndarray) -> np.ndarray:
    """A monitor stamps lines in bursts. Spread them evenly, between the device's pauses."""
    evened, rows = np.full(len(stamps), np.nan), np.flatnonzero(np.isfinite(stamps))
    t = np.unwrap(stamps[rows], period=_DAY)
    steps = np.diff(t)
    pause = max(_PAUSE, 5 * float(np.median(steps))) if len(steps) else _PAUSE
    pauses = np.flatnonzero(np.abs(steps) > pause) + 1
    for run, times in zip(np.split(rows, pauses), np.split(t, pauses), strict=True):
        if len(run) < 4:
            evened[run] = times
            continue
        parts = min(max(int(np.ptp(times) / _SMOOTHING), 2), len(run))
        x, y = ([part.mean() for part in np.array_split(v, parts)] for v in (run, times))
        trend = (y[-1] - y[0]) / (x[-1] - x[0])
        evened[run] = trend * run + np.interp(run, x, np.subtract(y, trend * np.array(x)))
    return evened
