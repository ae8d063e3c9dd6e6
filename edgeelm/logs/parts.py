"""One log that was saved as a file for each signal."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.logs.columns.channels import Channel, match_time
from edgeelm.logs.columns.clock import time_scale
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.logs.columns.names import LONG_NAMES, fold, listed, read_name
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.detection import load_table
from edgeelm.logs.table import Table, check_shape

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def signal_in_name(path: Path) -> tuple[str, str, str]:
    """The signal and unit that a file's name gives, as `a_pos_deg.csv` does, and its rest."""
    stem, unit = split_unit(path.name.partition(".")[0].replace("-", "_"))
    words = stem.replace(" ", "_").split("_")
    for place in reversed(range(len(words))):
        if (meaning := read_name(words[place])) and not meaning.is_last_resort:
            rest = fold("".join(words[:place] + words[place + 1 :]) + str(meaning.joint or ""))
            return meaning.signal, unit, rest + "".join(path.suffixes)
    return "", "", ""


def _signals(table: Table) -> set[str]:
    meanings = map(read_name, table.names, table.units)
    return {m.signal for m in meanings if m and not m.commanded} - {"t"}


def load_parts(paths: Sequence[Path], mapping: Mapping) -> tuple[Table, tuple[Path, ...]]:
    """The files as one table, and the files that went into it.

    One file that is named for positions, and holds nothing else, is joined by those beside it
    that have the same name but for the signal.
    """
    parts = {path: load_table(path, mapping.topic) for path in paths}
    signal, _, rest = signal_in_name(first := paths[0])
    if len(parts) == 1 and signal == "q" and _signals(parts[first]) <= {"q"}:
        for path in sorted(first.parent.iterdir()) if "q" not in mapping.sources else ():
            other, _, its_rest = signal_in_name(path)
            if its_rest == rest and other != "q" and path.is_file():
                parts[path] = load_table(path)
        parts = {p: part for p, part in parts.items() if p == first or "q" not in _signals(part)}
    if len(parts) == 1:
        return parts[first], (first,)
    for path, part in parts.items():
        _name_columns(part, *signal_in_name(path)[:2])
    if sum("q" in _signals(part) for part in parts.values()) > 1 and _repeat_names(parts):
        raise MissingSignalError("These files hold the same signals, so they are not one log.")
    table = _joined(parts, mapping)
    table.notes.append(f"These files are read as one log: {listed([p.name for p in parts])}.")
    return table, tuple(parts)


def _repeat_names(parts: dict[Path, Table]) -> bool:
    meanings = [read_name(name) for part in parts.values() for name in part.names]
    joints = [meaning.joint for meaning in meanings if meaning and meaning.signal == "q"]
    return len(set(joints)) < len(joints)


def _name_columns(table: Table, signal: str, unit: str) -> None:
    """Columns that name only a joint, or nothing, hold the signal that their file is named for."""
    if not signal or _signals(table):
        return
    bare = table.names[0] == "column1"
    steps = np.diff(table.columns[0])
    ticks = len(steps) > 1 and steps.min() > 0 and steps.max() < 10 * np.median(steps)
    if signal == "t" or (bare and ticks and len(table.names) > 1):
        table.names[0] = table.names[0] if read_name(table.names[0]) else "t"
    joints = [i for i, name in enumerate(table.names) if not read_name(name)]
    for number, index in enumerate(joints if signal != "t" else (), 1):
        joint, own_unit = split_unit(table.names[index])
        if not table.names[index].endswith(("]", ")")):
            joint, own_unit = table.names[index], ""
        word = LONG_NAMES.get(signal, signal)
        table.names[index] = f"{word}{number}" if bare else f"{joint}/{word}"
        table.units[index] = own_unit or table.units[index] or unit
    table.units[0] = table.units[0] or (unit if signal == "t" else "")


def _joined(parts: dict[Path, Table], mapping: Mapping) -> Table:
    """Side by side if they share one clock; or else one below the other, to be joined by time."""
    tables = list(parts.values())
    clocks = [match_time(table.names, table.units, mapping) for table in tables]
    times = [_seconds(table, c) for table, c in zip(tables, clocks, strict=True) if c]
    stacked = len(times) == len(tables) and not all(np.array_equal(t, times[0]) for t in times)
    counts = [table.rows for table in tables]
    if not stacked and len(set(counts)) > 1:
        sizes = listed([f"{path.name} has {table.rows}" for path, table in parts.items()])
        raise LogError(f"The files differ in rows ({sizes}). Give each a time column.")
    rows = sum(counts) if stacked else counts[0]
    check_shape(rows, sum(len(table.names) for table in tables))
    names, columns, units, unreadable = [], [], [], {}
    if clock := next(filter(None, clocks), None):
        names, units = [split_unit(clock.name)[0]], ["s" if clock.stated else ""]
        columns = [np.concatenate(times) if stacked else times[0]]
        if "t" in mapping.units or "t" in mapping.gains:  # which is still to be applied
            columns[0] = columns[0] / clock.scale
    for table, own, start in zip(tables, clocks, np.cumsum([0, *counts]), strict=False):
        for index in (i for i in range(len(table.names)) if own is None or i != own.index):
            if index in table.unreadable:
                unreadable[len(names)] = table.unreadable[index]
            room = (start, rows - start - table.rows) if stacked else 0
            columns.append(np.pad(table.columns[index], room, constant_values=np.nan))
            names.append(table.names[index])
            units.append(table.units[index])
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    return Table(tables[0].format, names, columns, units, unreadable, notes, of_messages=stacked)


def _seconds(table: Table, clock: Channel) -> np.ndarray:
    raw = table.numbers(clock.index)
    return raw * time_scale(clock, float(np.nanmedian(raw)), table.notes)
