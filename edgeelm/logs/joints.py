"""Read a log of an arm's joints, or of any plant's signals."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edgeelm.errors import LogError


@dataclass(frozen=True)
class JointLog:
    """One row for each data row of the file, in SI units. Unreadable cells are NaN."""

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


@dataclass(frozen=True)
class SignalLog:
    """One row for each data row of the file, in the file's own units."""

    values: np.ndarray
    names: tuple[str, ...]
    units: tuple[str, ...]
    t: np.ndarray | None
    notes: tuple[str, ...]


def _load(path: str | os.PathLike[str], columns: str | None) -> dict[str, np.ndarray]:
    if columns is not None:
        raise LogError("Column mappings cannot be read; name the columns t, q1.., tau1..")
    try:
        frame = pl.read_csv(Path(path).read_bytes(), infer_schema=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise LogError(f"Cannot read {path}: {error}") from error
    return {column.name: column.cast(pl.Float64, strict=False).to_numpy() for column in frame}


def read_joints(
    path: str | os.PathLike[str],
    *,
    columns: str | None = None,
    joints: Sequence[str] | None = None,
    need_torque: bool = True,
) -> JointLog:
    """Read the motion and torque of an arm."""
    table = _load(path, columns)
    count = len(joints or [name for name in table if re.fullmatch(r"q\d+", name)])
    names = tuple(str(joint + 1) for joint in range(count))

    def block(signal: str) -> np.ndarray | None:
        if not names or any(signal + name not in table for name in names):
            return None
        return np.column_stack([table[signal + name] for name in names])

    q, tau = block("q"), block("tau") if need_torque else None
    if "t" not in table or q is None or (need_torque and tau is None):
        raise LogError(f"{path} needs the columns t, q1.., tau1..")
    outputs = tuple(f"tau{name}" for name in names)
    return JointLog(
        table["t"], q, block("qd"), block("qdd"), tau, block("prior"), names, outputs, "Nm", ()
    )


def read_signals(
    path: str | os.PathLike[str],
    names: Sequence[str],
    *,
    optional: Sequence[str] = (),
    columns: str | None = None,
) -> SignalLog:
    """Read the named columns of any table."""
    table = _load(path, columns)
    for name in names:
        if name not in table and name not in optional:
            raise LogError(f"{path} has no column {name!r}; it has {', '.join(table)}.")
    absent = np.full(len(next(iter(table.values()))), np.nan)
    values = np.column_stack([table.get(name, absent) for name in names])
    return SignalLog(values, tuple(names), ("",) * len(names), table.get("t"), ())


def describe(path: str | os.PathLike[str], *, columns: str | None = None) -> dict[str, Any]:
    """Say what a log holds."""
    table = _load(path, columns)
    good = np.isfinite(np.column_stack(list(table.values()))).all(axis=1)
    return {"format": "CSV", "samples": int(good.sum()), "skipped": int((~good).sum())}
