"""Say what a log holds and how it was understood."""

import os
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.mapping import Columns, Mapping, parse_mapping
from edgeelm.logs.columns.names import listed
from edgeelm.logs.formats.detection import naming
from edgeelm.logs.joints import JointLog, assemble
from edgeelm.logs.layout import WORDS, Layout
from edgeelm.logs.parts import as_paths, load_parts
from edgeelm.logs.setpoints import match_setpoints
from edgeelm.logs.signals import apply_mapping, optional_time
from edgeelm.logs.table import Table
from edgeelm.logs.unit_checks import check_units
from edgeelm.models.motion.stamps import steps_of, usual_step

_SI = {"t": "s", "q": "rad", "qd": "rad/s", "qdd": "rad/s^2", "tau": "Nm", "prior": "Nm"}


def describe(path: str | os.PathLike[str], *, columns: Columns = None) -> dict[str, Any]:
    """Describe any log, of an arm or not, in plain values that JSON can hold.

    The keys are `format`, `samples` (usable rows), `skipped`, `duration_s`, `rate_hz`, `runs`
    (the last three None without time), `joints`, `signals` (each one's columns and unit),
    `unused` (other columns), `missing` (what stops it being learned as an arm) and `notes`.
    """
    mapping = parse_mapping(columns)
    with naming(path), np.errstate(all="ignore"):
        table = load_parts(as_paths(path), mapping)[0]
        missing: list[str] = []
        for need_torque in (True, False):
            if not need_torque and (servos := _describe_servos(table, mapping)):
                return servos
            try:
                log, layout = assemble(table, mapping, None, need_torque)
            except LogError as error:
                missing = list(dict.fromkeys([*missing, str(error)]))
                continue
            try:
                check_units(layout, log.motion)
            except LogError as error:
                missing.append(str(error))
            return _describe_arm(table, log, layout, missing)
        for_an_arm = mapping.joints or mapping.signs or "q" in mapping.signals
        if for_an_arm and all(signal in WORDS for signal in mapping.signals):
            raise LogError(missing[-1])
        return _describe_table(table, mapping, [] if set(mapping.signals) - set(WORDS) else missing)


def _describe_arm(
    table: Table, log: JointLog, layout: Layout, missing: list[str]
) -> dict[str, Any]:
    usable = np.ones(len(log.q), dtype=bool) if log.t is None else np.isfinite(log.t)
    for block in (log.q, log.qd, log.qdd, log.tau, log.prior):
        if block is not None:
            usable &= np.isfinite(block).all(axis=1)
    signals = ({"t": (layout.t,)} if layout.t and log.t is not None else {}) | layout.signals
    used = {channel.index for channels in signals.values() for channel in channels}
    notes = list(log.notes)
    if absent := [WORDS[signal] for signal in ("qd", "qdd") if signal not in signals]:
        notes.append(f"The log has no {' or '.join(absent)}; learning derives it from the motion.")
    return _counts(table, log.t, usable) | {
        "joints": list(layout.all_joints),
        "signals": {signal: _source(signal, channels) for signal, channels in signals.items()},
        "unused": [name for index, name in enumerate(table.names) if index not in used],
        "missing": missing,
        "notes": notes,
    }


def _describe_servos(table: Table, mapping: Mapping) -> dict[str, Any] | None:
    try:
        layout = match_setpoints(table.names, mapping, None, units=table.units)
    except LogError:
        return None
    t = optional_time(table, mapping)
    signals = ({"t": (layout.t,)} if layout.t else {}) | layout.signals
    used = [channel.index for channels in signals.values() for channel in channels]
    usable = np.logical_and.reduce([np.isfinite(table.columns[index]) for index in used])
    return _counts(table, t, usable) | {
        "joints": list(layout.all_joints),
        "signals": {signal: listed([c.name for c in own]) for signal, own in signals.items()},
        "unused": [name for index, name in enumerate(table.names) if index not in used],
        "missing": [] if t is not None else ["The log has no time column."],
        "notes": [*table.notes, *layout.notes, "It has setpoints, so it teaches position servos."],
    }


def _source(signal: str, channels: tuple[Channel, ...]) -> str:
    stated = [channel.unit for channel in channels if channel.unit]
    scaled = any(abs(channel.scale) != 1 for channel in channels)
    unit = ", ".join(dict.fromkeys(stated)) or ("scaled" if scaled else f"taken as {_SI[signal]}")
    return f"{listed([channel.name for channel in channels])} ({unit})"


def _describe_table(table: Table, mapping: Mapping, missing: list[str]) -> dict[str, Any]:
    t = optional_time(table, mapping)
    apply_mapping(table, mapping)
    finite = {
        index: there
        for index, column in enumerate(table.columns)
        if index not in table.unreadable and (there := np.isfinite(column)).any()
    }
    usable = np.full(table.rows, bool(finite))
    for there in finite.values():
        usable &= there
    if finite and not usable.any():
        table.notes.append("No row fills every column: the series were sampled at different times.")
        usable = np.sum(list(finite.values()), axis=0) > (t is not None)
    return _counts(table, t, usable) | {
        "joints": [],
        "signals": {
            table.names[index]: _span(table, index, there) for index, there in finite.items()
        },
        "unused": [name for index, name in enumerate(table.names) if index not in finite],
        "missing": missing,
        "notes": table.notes,
    }


def _span(table: Table, index: int, finite: np.ndarray) -> str:
    values = table.columns[index][finite]
    return f"{values.min():.6g} to {values.max():.6g} {table.units[index]}".rstrip()


def _counts(table: Table, t: np.ndarray | None, usable: np.ndarray) -> dict[str, Any]:
    counts = {"format": table.format, "samples": int(usable.sum()), "skipped": int((~usable).sum())}
    if t is None:
        return counts | dict.fromkeys(("duration_s", "rate_hz", "runs"))
    steps, step = steps_of(t[usable]), usual_step(t[usable])
    return counts | {
        "duration_s": round(float(steps[steps > 0].sum()), 6),
        "rate_hz": float(f"{1 / max(step, 1e-15):.4g}") if step else None,
        "runs": int((steps < 0).sum() + usable.any()),
    }
