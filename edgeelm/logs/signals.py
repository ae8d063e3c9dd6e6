"""Read named columns from the log of any plant."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel, match_time
from edgeelm.logs.columns.clock import read_time
from edgeelm.logs.columns.encodings import Encoding, decoded
from edgeelm.logs.columns.mapping import Columns, Mapping, parse_mapping, resolve
from edgeelm.logs.columns.names import find, listed
from edgeelm.logs.columns.registers import Signals, runs_of, with_encodings
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.detection import load_table, naming
from edgeelm.logs.joining import JOINED, join_by_time
from edgeelm.logs.table import Table
from edgeelm.models.motion.stamps import stray_rows

# Any unit is allowed here, so only values beyond every physical scale count as garbage.
_ABSURD = 1e30


@dataclass(frozen=True)
class SignalLog:
    """`values` is (rows, len(names)) in the file's own `units`, one row for each data row.

    Unreadable cells are NaN. `t` is in seconds, or None when the log has no usable time.
    """

    values: np.ndarray
    names: tuple[str, ...]
    units: tuple[str, ...]
    t: np.ndarray | None
    notes: tuple[str, ...]


def read_signals(
    path: str | os.PathLike[str],
    names: Sequence[str],
    *,
    optional: Sequence[str] = (),
    columns: Columns = None,
) -> SignalLog:
    """Read the columns called `names`, in any letter case and with or without their units.

    Those also in `optional` come back as NaN when they are absent or hold no numbers.
    """
    mapping = parse_mapping(columns)
    with naming(path), np.errstate(all="ignore"):
        table = load_table(path, mapping.topic)
        t = optional_time(table, mapping)
        apply_mapping(table, mapping)
        values = np.full((table.rows, len(names)), np.nan)
        absurd = np.zeros(table.rows, dtype=bool)
        own_names, units = list(names), [""] * len(names)
        for place, name in enumerate(names):
            index = find(table.names, name)
            if index is None and name not in optional:
                raise LogError(f"No column is called {name!r}. Choose from {listed(table.names)}.")
            if index is None:
                continue
            own_names[place] = table.names[index]
            units[place] = table.units[index] or split_unit(table.names[index])[1]
            column = table.columns[index] if name in optional else table.numbers(index)
            if t is not None and not stated_encoding(mapping, name):
                column = _decoded(table, index, name, runs_of(t, table.rows))
            too_large = np.abs(column) > _ABSURD
            values[:, place] = np.where(too_large, np.nan, column)
            if name not in optional:
                absurd |= too_large
        if t is not None:
            # A plant's time only informs, so it condemns rows only beside absurd values.
            stray = stray_rows(t, absurd) & absurd.any()
            values[stray], t[stray] = np.nan, np.nan
            absurd |= stray
            values, t = _joined(values, t, table.notes)
    if absurd.any():
        table.notes.append(f"Rows with impossible values or times, not used: {absurd.sum()}.")
    return SignalLog(values, tuple(own_names), tuple(units), t, tuple(table.notes))


def stated_encoding(mapping: Mapping, name: str) -> Encoding | None:
    """The encoding that the mapping gives to `u`, or to `y2` as the second column of `y`."""
    name, stem = name.lower(), name.lower().rstrip("0123456789")
    if name in mapping.encodings or stem not in mapping.encodings:
        return mapping.encodings.get(name, [None])[0]
    stated = mapping.encodings[stem]
    return stated[(int(name[len(stem) :]) - 1) % len(stated)]


def _decoded(table: Table, index: int, name: str, runs: np.ndarray) -> np.ndarray:
    signals: Signals = {name: (Channel(index, table.names[index], "any"),)}
    encoding = with_encodings(signals, table.columns, runs, table.notes)[name][0].encoding
    return decoded(table.columns[index], encoding, name, runs)


def _joined(values: np.ndarray, t: np.ndarray, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """If no row holds every column, the rows of the sparsest one, with the others interpolated."""
    there = np.isfinite(values)
    there = there[:, there.any(axis=0)]
    if there.all(axis=1).any():
        return values, t
    rows = there[:, there.sum(axis=0).argmin()]
    if not join_by_time(t, rows, values.T):
        return values, t
    notes.append(JOINED)
    return values[rows], t[rows]


def optional_time(table: Table, mapping: Mapping) -> np.ndarray | None:
    """Time in seconds. A plant can do without, so trouble is a note unless the user named it."""
    try:
        channel = match_time(table.names, table.units, mapping)
        return read_time(table, channel, mapping.rate, table.notes)
    except LogError as error:
        if "t" in mapping.signals:
            raise
        table.notes.append(f"Time is not used. {error}")
        return None


def apply_mapping(table: Table, mapping: Mapping) -> None:
    """Rename and scale columns as the mapping says: `u=2` gives u, and `y=3-4` gives y1, y2."""
    if mapping.joints or mapping.signs:
        raise LogError("--columns: joints and sign are for an arm. Use NAME.gain=-1 for a plant.")
    places = {key: resolve(mapping.sources.get(key, [key]), table.names) for key in mapping.signals}
    for key, indices in places.items():
        count = len(indices)
        for setting in (mapping.units, mapping.gains, mapping.offsets, mapping.encodings):
            if key in setting and len(setting[key]) not in (1, count):
                raise LogError(f"--columns: give {key} one value, or one for each of its columns.")
        for place, index in enumerate(indices):
            table.units[index] = table.units[index] or split_unit(table.names[index])[1]
            if key in mapping.sources:
                name = key if count == 1 else f"{key}{place + 1}"
                # The column that had this name gives way.
                for other in [i for i, old in enumerate(table.names) if old.lower() == name]:
                    table.names[other] = f"column{other + 1}"
                table.names[index] = name
            if key in mapping.encodings:
                encoding, one_run = (mapping.encodings[key] * count)[place], np.zeros(table.rows)
                table.columns[index] = decoded(table.columns[index], encoding, key, one_run)
            if key in mapping.gains or key in mapping.offsets:
                gain = (mapping.gains.get(key, [1.0]) * count)[place]
                offset = (mapping.offsets.get(key, [0.0]) * count)[place]
                table.columns[index] = table.columns[index] * gain + offset
                table.units[index] = table.units[index] if abs(gain) == 1 else ""
                table.notes.append(f"{table.names[index]} is its column x {gain:g} + {offset:g}.")
            if key in mapping.units:
                table.units[index] = (mapping.units[key] * count)[place]
