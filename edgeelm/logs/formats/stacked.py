"""Tables with a row for each joint of each sample, as in `time,name,position,velocity,effort`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from edgeelm.logs.columns.names import LONG_NAMES, Meaning, fold, read_name
from edgeelm.logs.formats.name_lists import NAME_LIST
from edgeelm.logs.table import Table, check_shape

_MOST_JOINTS = 200
_JOINT_COLUMN = re.compile(r"(joint|motor|servo|axis|dxl)(name|id|index|idx|no|number)?|names?|id")


class _Places(NamedTuple):
    """For each of the table's `rows`, its `sample`, and its `joint` as a place in `ids`."""

    ids: np.ndarray
    rows: np.ndarray
    joint: np.ndarray
    sample: np.ndarray


def may_name_joints(name: str) -> bool:
    """Whether a column of text may hold a joint's name, or a list of them."""
    return bool(_JOINT_COLUMN.fullmatch(fold(name)) or NAME_LIST.fullmatch(fold(name)))


def as_codes(cells: Any, labels: list[str]) -> np.ndarray:
    """Each text of a polars series as its place in `labels`, which gains those that are new."""
    room = _MOST_JOINTS + 1 - len(labels)
    labels += [x for x in cells.drop_nulls().unique(maintain_order=True) if x not in labels][:room]
    codes = {label: float(code) for code, label in enumerate(labels)}
    return cells.replace_strict(codes, default=np.nan).to_numpy().astype(float)


def unstack(table: Table) -> None:
    """If a column says which joint each row is about, give every joint columns of its own."""
    meanings = [read_name(name, unit) for name, unit in zip(table.names, table.units, strict=True)]
    if not any(m and m.signal == "q" and m.joint is None for m in meanings):
        return
    clocks = [c for c, m in zip(table.columns, meanings, strict=True) if m and m.signal == "t"]
    times = np.nan_to_num(clocks[0]) if clocks else np.zeros(table.rows)
    for key, name in enumerate(table.names):
        if _JOINT_COLUMN.fullmatch(fold(name)) and (
            places := _place_rows(table.columns[key], name, times)
        ):
            return _spread(table, key, meanings, places)


def _place_rows(codes: np.ndarray, name: str, times: np.ndarray) -> _Places | None:
    ids, counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
    ids = ids[counts > max(1, counts.max(initial=0) // 200)]  # a garbled name is no joint
    rows = np.flatnonzero(np.isin(codes, ids))
    if not 1 < len(ids) <= _MOST_JOINTS or 2 * len(rows) < len(codes):
        return None
    joint = np.searchsorted(ids, codes[rows])
    if 2 * np.count_nonzero(np.diff(joint)) > len(joint):
        return _Places(ids, rows, joint, np.fromiter(_rounds(joint, times[rows]), int, len(rows)))
    if "joint" not in fold(name):  # it may number the trials
        return None
    order, sample = np.argsort(joint, kind="stable"), np.empty_like(joint)
    sample[order] = np.arange(len(joint)) - np.searchsorted(joint[order], joint[order])
    return _Places(ids, rows, joint, sample)


def _rounds(joints: np.ndarray, times: np.ndarray) -> Iterator[int]:
    """Each row's sample. One ends where a joint comes again, or where a shared time moves on."""
    moves = np.diff(times, prepend=times[0]) != 0
    if 3 * np.count_nonzero(moves) > 2 * len(moves):  # each row has a time of its own
        moves[:] = False
    sample = 0
    seen: set[int] = set()
    for joint, moved in zip(joints.tolist(), moves.tolist(), strict=True):
        if moved or joint in seen:
            sample += 1
            seen.clear()
        seen.add(joint)
        yield sample


def _spread(table: Table, key: int, meanings: list[Meaning | None], places: _Places) -> None:
    count, texts = int(places.sample.max()) + 1, table.labels.get(key)
    check_shape(count, len(places.ids) * len(table.names))
    joints = [texts[int(code)].lstrip("/") if texts else f"joint{code:g}" for code in places.ids]
    spread: list[tuple[str, np.ndarray, str]] = []
    unreadable: dict[int, str] = {}
    for index, (name, meaning) in enumerate(zip(table.names, meanings, strict=True)):
        if index == key:
            continue
        block, first = np.full((len(joints), count), np.nan), len(spread)
        block[places.joint, places.sample] = table.columns[index][places.rows]
        unit = meaning.unit if meaning else table.units[index]
        if meaning and meaning.signal == "t":
            spread.append((name, np.fmin.reduce(block), table.units[index]))
        else:
            if meaning and not meaning.commanded:
                name = LONG_NAMES.get(meaning.signal, meaning.signal)
            spread += [(f"{j}/{name}", part, unit) for j, part in zip(joints, block, strict=True)]
        if index in table.unreadable:
            unreadable |= dict.fromkeys(range(first, len(spread)), table.unreadable[index])
    table.notes.append(f"Each sample is put together from {len(joints)} rows, one for each joint.")
    table.names, table.columns, table.units = map(list, zip(*spread, strict=True))
    table.rows, table.unreadable, table.labels = count, unreadable, {}
