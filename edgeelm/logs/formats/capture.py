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
from edgeelm.logs.formats.lines import columns, json_lines, points, series
from edgeelm.logs.formats.lines.parser import MONITOR_STAMP, Candidate, Events, Gap, unstamped
from edgeelm.logs.table import Table, check_shape
from edgeelm.models.motion.stamps import evened

_DAY = 86400.0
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
        named = [
            *json_lines.candidates(bare),
            *series.candidates(bare, final=True),
            *points.candidates(bare, final=True),
        ]
        return [*named, *islice(tables, _MOST_CANDIDATES)]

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
    *channels, received = np.frombuffer(values).reshape(-1, width).T
    table = Table(f"Serial capture, {parser.format}", list(parser.names), channels)
    if (stamped := np.isfinite(received)).any():
        received[stamped] = np.unwrap(received[stamped], period=_DAY)
        _add_clock(table, evened(received))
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
