"""Read the log of a position-controlled arm: each joint's position and its setpoint."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.clock import check_arm_time, read_time
from edgeelm.logs.columns.encodings import decoded
from edgeelm.logs.columns.mapping import Columns, Mapping, parse_mapping, resolve
from edgeelm.logs.columns.names import listed
from edgeelm.logs.columns.registers import runs_of
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.detection import load_table, naming
from edgeelm.logs.formats.stacked import unstack
from edgeelm.logs.joining import JOINED, join_by_time
from edgeelm.logs.layout import Layout, Matcher

TARGET = "target_q"
_FIX = f'Name them with --columns "{TARGET}=COLUMNS", in the order of the positions.'


@dataclass(frozen=True)
class SetpointLog:
    """One row for each data row of the file. Unreadable cells are NaN.

    `q` and `target_q` are (rows, joints), both in the numbers of the file's positions. `channels`
    say what those are in radians, where the file or the user has stated it.
    """

    t: np.ndarray
    q: np.ndarray
    target_q: np.ndarray | None
    joint_names: tuple[str, ...]
    channels: tuple[Channel, ...]
    format: str
    notes: tuple[str, ...]


def match_setpoints(
    names: Sequence[str],
    mapping: Mapping,
    joints: Sequence[str] | None,
    need_targets: bool = True,
    units: Sequence[str] | None = None,
) -> Layout:
    """The layout of `q`, and if they are needed of `target_q`, with no other signal."""
    sources = {signal: source for signal, source in mapping.sources.items() if signal != TARGET}
    named = resolve(mapping.sources.get(TARGET, []), names)
    hidden = [f"setpoint column {i + 1}" if i in named else name for i, name in enumerate(names)]
    own = replace(mapping, sources=sources, unused=["qd", "qdd", "prior"])
    units = [split_unit(name)[1] or (units[i] if units else "") for i, name in enumerate(names)]
    matcher = Matcher(hidden, own, units)
    layout = matcher.layout(joints, need_torque=False)
    signals = {"q": (positions := layout.signals["q"])}
    if need_targets:
        every = sorted(columns[0] for columns in matcher.joints.found["q"].values())
        if "q" in sources:
            every = resolve(sources["q"], names)
        found = _pair(matcher, every, named)
        if lacking := [q.name for q in positions if q.index not in found]:
            raise MissingSignalError(f"The log has no setpoints for {listed(lacking)}. {_FIX}")
        pairs = ((q, found[q.index]) for q in positions)
        signals[TARGET] = tuple(q.command(i, names[i], units[i]) for q, i in pairs)
    return replace(layout, signals=signals)


def _pair(matcher: Matcher, positions: list[int], named: list[int]) -> dict[int, int]:
    """For each position's column, its setpoint's: as the user lists them, or by joint."""
    if named:
        if len(named) != len(positions):
            raise LogError(f"--columns: the log has {len(positions)} setpoints to name. {_FIX}")
        return dict(zip(positions, named, strict=True))
    meanings = matcher.meanings
    commanded = [i for i, m in meanings.items() if m.commanded and m.signal == "q"]
    by_joint = {meanings[i].joint: i for i in commanded}
    if len(commanded) == len(positions) and set(by_joint) == {None}:
        return dict(zip(positions, commanded, strict=True))
    joints = {i: meanings[i].joint for i in positions if i in meanings}
    return {i: by_joint[joint] for i, joint in joints.items() if joint in by_joint}


def read_setpoints(
    path: str | os.PathLike[str],
    *,
    columns: Columns = None,
    joints: Sequence[str] | None = None,
    need_targets: bool = True,
) -> SetpointLog:
    """Read a log in any supported format, or a LeRobot dataset's folder.

    `columns` and `joints` are as for `read_joints`. Without `need_targets`, the setpoints' columns
    are not read and `target_q` is None.
    """
    mapping = parse_mapping(columns)
    with naming(path), np.errstate(all="ignore"):
        table = load_table(path, mapping.topic)
        unstack(table)
        layout = match_setpoints(table.names, mapping, joints, need_targets, table.units)
        notes = [*table.notes, *layout.notes]
        if (t := read_time(table, layout.t, layout.rate, notes)) is None:
            raise LogError(
                'The log has no time column. Name it with --columns "t=COLUMN", or give the '
                'sampling rate: --columns "rate=50".'
            )
        runs, positions = runs_of(t, table.rows), layout.signals["q"]
        blocks = {
            signal: np.column_stack(
                [
                    decoded(table.numbers(c.index), c.encoding, "q", runs) * (c.scale / q.scale)
                    for c, q in zip(channels, positions, strict=True)
                ]
            )
            for signal, channels in layout.signals.items()
        }
        placed = np.isfinite(blocks["q"][:, 0])
        if layout.t:
            check_arm_time(t[placed], layout.t, True, notes)
        if join_by_time(t, placed, (column for block in blocks.values() for column in block.T)):
            notes.append(JOINED)
    names = layout.joint_names
    return SetpointLog(
        t, blocks["q"], blocks.get(TARGET), names, positions, table.format, (*notes,)
    )
