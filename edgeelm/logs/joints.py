"""Read the log of an arm: motion and torque for each joint, in SI units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.clock import check_arm_time, read_time
from edgeelm.logs.columns.encodings import decoded
from edgeelm.logs.columns.mapping import Columns, Mapping, parse_mapping
from edgeelm.logs.columns.names import listed
from edgeelm.logs.columns.registers import runs_of, with_encodings
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.detection import naming
from edgeelm.logs.formats.name_lists import order_by_names
from edgeelm.logs.formats.stacked import unstack
from edgeelm.logs.joining import JOINED, join_by_time
from edgeelm.logs.layout import WORDS, Layout, Matcher
from edgeelm.logs.parts import Paths, as_paths, load_parts
from edgeelm.logs.table import Table
from edgeelm.logs.unit_checks import check_measured, check_units
from edgeelm.models.motion.repairs import repaired
from edgeelm.models.motion.stamps import stray_rows
from edgeelm.models.motion.view import MeasuredMotion, spread

_ABSURD = 1e12
_STILL = 1e-3  # [rad]; encoder noise on a parked arm stays below this


@dataclass(frozen=True)
class JointLog:
    """One row for each data row of the file, in order. Unreadable cells are NaN.

    `t` is (rows,) in seconds and may restart. The other arrays are (rows, joints) in SI units,
    or None when the log lacks them. `prior` is a torque over which only the rest is learned.
    `torque_names` are the file's names for `tau`, marked with the new unit where we converted.
    `repeats` marks the rows whose `q` is NaN only because it repeated the row before. `files` are
    those that the log was put together from, if several. `position_unit` is empty unless the file
    or the user stated one.
    """

    t: np.ndarray | None
    q: np.ndarray
    qd: np.ndarray | None
    qdd: np.ndarray | None
    tau: np.ndarray | None
    prior: np.ndarray | None
    joint_names: tuple[str, ...]
    torque_names: tuple[str, ...]
    torque_unit: str
    notes: tuple[str, ...]
    repeats: np.ndarray | None = None
    position_unit: str = ""
    files: tuple[Path, ...] = ()

    @property
    def motion(self) -> MeasuredMotion:
        return MeasuredMotion(self.t, self.q, self.qd, self.qdd, self.tau)


def read_joints(
    path: Paths,
    *,
    columns: Columns = None,
    joints: Sequence[str] | None = None,
    need_torque: bool = True,
    reach: np.ndarray | None = None,
    whole: bool = True,
) -> JointLog:
    """Read an arm's log in any supported format, or raise a LogError that names the fix.

    `path` may be several files that each hold some of the signals.
    `columns` is a mapping, inline or in a file. `joints` selects and orders the joints: by name,
    or by position when either side only numbers them. Without `need_torque`, the torque columns
    are not read and `tau` is None. `reach` is that of the model which the log is for, and
    tells a joint that spins from one in unlabelled degrees. What `write_joints` wrote comes back
    `whole`; without that, its gripper is left out as any other log's is.
    """
    mapping, paths = parse_mapping(columns), as_paths(path)
    with naming(" and ".join(map(str, paths))):
        table, files = load_parts(paths, mapping)
        log, layout = assemble(table, mapping, joints, need_torque, whole)
        check_units(layout, log.motion, reach)
        return replace(log, files=files) if files[1:] else log


@np.errstate(all="ignore")
def assemble(
    table: Table,
    mapping: Mapping,
    joints: Sequence[str] | None,
    need_torque: bool,
    whole: bool = False,
) -> tuple[JointLog, Layout]:
    """Build the log, and the layout that it used. Empties `table` unless it raises."""
    unstack(table)
    order_by_names(table)
    matcher = Matcher(table.names, mapping, table.units, table.joint_names)
    notes = list(table.notes)
    by_name = joints and not all(name.isdecimal() for name in joints)
    among = None if by_name or mapping.joints else _arm_joints(table, matcher, need_torque, notes)
    layout = matcher.layout(joints, need_torque, among, whole)
    notes += layout.notes
    torque_names = name_torques(layout)
    signals = layout.signals
    if not need_torque:
        signals.pop("tau", None)
    _drop_unrecorded(table, signals, notes)
    must_derive = "qd" not in signals or "qdd" not in signals
    clock = layout.t
    if clock and not must_derive and not np.isfinite(table.columns[clock.index]).any():
        clock = None
    t = read_time(table, clock, layout.rate, notes)
    if t is None and must_derive:
        raise LogError(
            "The log has no time column, which is needed to derive velocity and acceleration. "
            'Name it with --columns "t=COLUMN", or give the sampling rate: --columns "rate=500".'
        )
    if t is not None and clock:
        timed = np.isfinite(table.columns[signals["q"][0].index])
        check_arm_time(t[timed], clock, must_derive, notes)

    runs = runs_of(t, table.rows)
    signals |= with_encodings(signals, table.columns, runs, notes)

    blocks = {signal: _take(table, signal, channels, runs) for signal, channels in signals.items()}
    table.columns.clear()
    t = _one_row_a_sample(t, blocks, table.of_messages, notes)
    _blank_garbage(t, blocks, notes)
    motion, repairs = repaired(MeasuredMotion(t, *map(blocks.get, MeasuredMotion._fields[1:])))  # type: ignore[arg-type]
    for signal in repairs.unused:
        signals.pop(signal, None)
    notes += [*repairs.notes.values(), *remark_on(layout)]
    if len(motion.q) > 1 and (spread(motion.q) < _STILL).all():
        notes.append("The arm never moves in this log, so it teaches one pose and no dynamics.")
    elif motion.tau is not None and _has_lost_its_sign(motion.tau):
        notes.append("The torque touches zero and is never negative. Was its sign recorded?")
    labels = layout.joint_names, torque_names, layout.torque_unit
    stated = next((c.unit or "scaled" for c in signals["q"] if c.stated), "")
    log = JointLog(*motion, blocks.get("prior"), *labels, tuple(notes), repairs.repeats, stated)
    return log, layout


def _has_lost_its_sign(tau: np.ndarray) -> bool:
    if len(tau) < 500 or (tau[:: len(tau) // 500] < 0).any():
        return False
    least = np.fmin.reduce(tau)
    return bool((least >= 0).all() and (least < 0.01 * np.fmax.reduce(tau)).any())


def _one_row_a_sample(
    t: np.ndarray | None, blocks: dict[str, np.ndarray], of_messages: bool, notes: list[str]
) -> np.ndarray | None:
    """Bring signals on rows of their own to the positions' rows. Returns the rows' times."""
    if t is None:
        return None
    placed = ~np.isnan(blocks["q"][:, 0])
    joined = join_by_time(t, placed, (column for block in blocks.values() for column in block.T))
    for signal, block in blocks.items():
        there = ~np.isnan(block[:, 0])
        if there.any() and placed.any() and not (there & placed).any():
            raise LogError(
                f"The positions and the {WORDS[signal]} share no time. Stamp them by one clock."
            )
    if joined:
        notes.append(JOINED)
    # A file's rows are kept where predictions have to line up with them.
    if (of_messages or (joined and "tau" in blocks)) and not placed.all():
        ours = (placed if joined else ~np.isnan(blocks["q"]).all(axis=1)) | np.isnan(t)
        if not joined and not ours.all():
            notes.append(f"{(~ours).sum()} messages about other joints were left out.")
        blocks |= {signal: block[ours] for signal, block in blocks.items()}
        t = t[ours]
    return t


def _arm_joints(table: Table, matcher: Matcher, need_torque: bool, notes: list[str]) -> list[str]:
    """The named joints that are recorded together, leaving out a gripper that reports apart."""
    every, found = matcher.joints.every, matcher.joints.found
    if all(joint.isdecimal() for joint in every):
        return every

    def recorded(signal: str, joint: str) -> np.ndarray:
        columns = found.get(signal, {}).get(joint)
        if not columns or (signal == "q" and columns[0] in table.unreadable):
            return np.full(table.rows, bool(columns))  # which is refused later, with an example
        return np.isfinite(table.columns[columns[0]])

    present = np.column_stack([recorded("q", joint) for joint in every])
    joints = every
    if 2 * present.all(axis=1).sum() < present.any(axis=1).sum() + 1 and present.any():
        patterns, counts = np.unique(present[present.any(axis=1)], axis=0, return_counts=True)
        sizes = np.where(20 * counts >= counts.max(), patterns.sum(axis=1), 0)
        best = patterns[np.lexsort((counts, sizes))[-1]]
        if best.sum() == 1:  # each drive reports by itself
            best = patterns[sizes > 0].any(axis=0)
        joints = [joint for joint, there in zip(every, best, strict=True) if there]
        if apart := [joint for joint in every if joint not in joints]:
            notes.append(f"Left out, as they are not recorded with the rest: {listed(apart)}.")
    driven = [joint for joint in joints if recorded(matcher.torque, joint).any()]
    if need_torque and driven and driven != joints:
        idle = [joint for joint in joints if joint not in driven]
        notes.append(f"Left out, as they have no torque: {listed(idle)}.")
        return driven
    return joints


def name_torques(layout: Layout) -> tuple[str, ...]:
    """What a model of these joints calls its outputs."""
    names = []
    for place, joint in enumerate(layout.joint_names):
        channel = layout.signals["tau"][place] if "tau" in layout.signals else None
        if channel is None or channel.name == f"column{channel.index + 1}":
            names.append(f"tau{joint}" if joint.isdecimal() else f"{joint}/effort")
        elif abs(channel.scale) == 1:
            names.append(channel.name)
        else:
            names.append(f"{split_unit(channel.name)[0]} [{layout.torque_unit}]")
    return tuple(names)


def _drop_unrecorded(
    table: Table, signals: dict[str, tuple[Channel, ...]], notes: list[str]
) -> None:
    """Forget derivatives that are only placeholders, and refuse other signals that are."""

    for signal, channels in list(signals.items()):
        empty = [
            channel.name
            for channel in channels
            if channel.index not in table.unreadable and not table.has_numbers(channel.index)
        ]
        if empty and signal in ("qd", "qdd"):
            notes.append(f"No {WORDS[signal]} is used: {listed(empty, 3)} holds no numbers.")
            del signals[signal]
            continue
        for channel in channels:
            table.numbers(channel.index)
    if torques := signals.get("tau"):
        check_measured(torques, [table.columns[channel.index] for channel in torques])


def _take(table: Table, signal: str, channels: Sequence[Channel], runs: np.ndarray) -> np.ndarray:
    """Move columns out of the table, so that a large log is never held twice."""
    block = np.empty((table.rows, len(channels)), order="F")
    for place, channel in enumerate(channels):
        block[:, place] = decoded(table.columns[channel.index], channel.encoding, signal, runs)
        table.columns[channel.index] = np.empty(0)
    if any(channel.scale != 1 or channel.offset for channel in channels):
        block *= [channel.scale for channel in channels]
        block += [channel.offset for channel in channels]
    return block


def _blank_garbage(t: np.ndarray | None, blocks: dict[str, np.ndarray], notes: list[str]) -> None:
    absurd = np.zeros(len(blocks["q"]), dtype=bool)
    for block in blocks.values():
        if block.size and max(np.fmax.reduce(block, None), -np.fmin.reduce(block, None)) > _ABSURD:
            cells = np.abs(block) > _ABSURD
            block[cells] = np.nan
            absurd |= cells.any(axis=1)
    if t is not None:
        stray = stray_rows(t, absurd)
        for values in (t, *blocks.values()):
            values[stray] = np.nan
        absurd |= stray
    if absurd.any():
        notes.append(f"Rows with impossible values or times, not used: {absurd.sum()}.")


def remark_on(layout: Layout) -> list[str]:
    """What was converted, and what could not be."""
    remarks = []
    for signal, channels in layout.signals.items():
        if any(channel.scale != 1 or channel.offset for channel in channels):
            scales = dict.fromkeys(f"{channel.scale:.6g}" for channel in channels)
            factors = list(scales) if len(scales) == 1 else [f"{c.scale:.6g}" for c in channels]
            unit = f" in {channels[0].unit}" if channels[0].unit else ""
            shift = ", then offset" if any(channel.offset for channel in channels) else ""
            remarks.append(f"The {WORDS[signal]}{unit} was multiplied by {listed(factors)}{shift}.")
    if "tau" in layout.signals and layout.torque_unit != "Nm":
        held = "current" if layout.torque_unit == "A" else "an effort"
        remarks.append(
            f"The log has {held} in {layout.torque_unit}, not torque, so predictions are in "
            f'{layout.torque_unit} too. For Nm, give the factors: --columns "tau.gain=A,B,..".'
        )
    return remarks
