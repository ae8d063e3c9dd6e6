"""Tables with a row for each joint of each sample, as in `time,name,position,velocity,effort`."""

import re
from typing import Any

import numpy as np

from edgeelm.logs.names import fold, read_name
from edgeelm.logs.table import Table, check_shape

_MOST_JOINTS = 200
_JOINT_COLUMN = re.compile(r"(joint|motor|servo|axis|dxl)(name|id|index|idx|no|number)?|names?|id")
_FIELDS = {"q": "position", "qd": "velocity", "qdd": "acceleration", "tau": "effort"}


def may_name_joints(name: str) -> bool:
    return bool(_JOINT_COLUMN.fullmatch(fold(name)))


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
    for key in (index for index, name in enumerate(table.names) if may_name_joints(name)):
        rows = np.flatnonzero(np.isfinite(table.columns[key]))
        ids, joint = np.unique(table.columns[key][rows], return_inverse=True)
        if not 1 < len(ids) <= min(_MOST_JOINTS, len(rows) // 2):
            continue
        if 2 * np.count_nonzero(np.diff(joint)) > len(joint):
            sample = np.cumsum(joint == joint[0]) - 1
        elif "joint" in fold(table.names[key]):  # all of one joint's rows, then the next one's
            order, sample = np.argsort(joint, kind="stable"), np.empty_like(joint)
            sample[order] = np.arange(len(joint)) - np.searchsorted(joint[order], joint[order])
        else:
            continue
        break
    else:
        return
    count, texts = int(sample.max()) + 1, table.labels.get(key)
    check_shape(count, len(ids) * len(table.names))
    joints = [texts[int(code)].lstrip("/") if texts else f"joint{code:g}" for code in ids]
    spread: list[tuple[str, np.ndarray, str]] = []
    for index, (name, meaning) in enumerate(zip(table.names, meanings, strict=True)):
        if index == key or index in table.unreadable:
            continue
        block = np.full((len(ids), count), np.nan)
        block[joint, sample] = table.columns[index][rows]
        unit = meaning.unit if meaning else table.units[index]
        if meaning and meaning.signal == "t":
            spread.append((name, np.fmin.reduce(block), table.units[index]))
            continue
        if meaning and not meaning.commanded:
            name = _FIELDS.get(meaning.signal, meaning.signal)
        spread += [(f"{j}/{name}", column, unit) for j, column in zip(joints, block, strict=True)]
    table.notes.append(f"Each sample is put together from {len(ids)} rows, one for each joint.")
    table.names, table.columns, table.units = map(list, zip(*spread, strict=True))
    table.rows, table.unreadable, table.labels = count, {}, {}
