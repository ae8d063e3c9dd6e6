"""Write tables, and our own joint log, as CSV."""

import csv
import gzip
import io
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.atomic import replacing
from edgeelm.errors import InputError
from edgeelm.logs.columns.families import read_names

_CELLS_PER_WRITE = 500_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def header_line(names: Sequence[str]) -> bytes:
    """The first line of a CSV file."""
    header = io.StringIO()
    csv.writer(header).writerow(
        f"'{name}" if name.lstrip(" ").startswith(_FORMULA_STARTS) else name for name in names
    )
    return header.getvalue().removesuffix("\r\n").encode() + b"\n"


def write_table(path: str | os.PathLike[str], names: Sequence[str], values: ArrayLike) -> None:
    """Write `values` (rows, len(names)) as CSV, gzipped when `path` ends in .gz.

    The file is replaced atomically and every float reads back exactly. A name that a spreadsheet
    would run as a formula gets a leading apostrophe, which the readers drop.
    """
    import polars as pl

    table = np.asarray(values, dtype=np.float64)
    if not len(names) or table.ndim != 2 or table.shape[1] != len(names):
        raise InputError(f"values must have one column for each of {names}; got {table.shape}.")
    zipped = os.fspath(path).lower().endswith(".gz")
    step = max(1, _CELLS_PER_WRITE // len(names))
    with (
        replacing(path) as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) if zipped else nullcontext(raw) as file,
    ):
        file.write(header_line(names))
        for start in range(0, len(table), step):
            # Polars writes to memory, so that a full disk stays an ordinary OSError.
            text = io.BytesIO()
            frame = pl.from_numpy(table[start : start + step], orient="row").fill_nan(None)
            frame.write_csv(text, include_header=False, null_value="nan")
            file.write(text.getbuffer())


def write_joints(
    path: str | os.PathLike[str],
    t: ArrayLike,
    q: ArrayLike,
    qd: ArrayLike | None,
    qdd: ArrayLike | None,
    tau: ArrayLike | None,
    *,
    joint_names: Sequence[str] | None = None,
) -> None:
    """Write `t, q1.., qd1.., qdd1.., tau1..` in SI units, leaving out signals that are None.

    With `joint_names`, the columns are `q_NAME` and so on. Names that would not read back from
    that, such as `elbow` beside `elbow_target`, are percent-encoded: `q@NAME`.
    """
    time, shape = np.asarray(t, dtype=np.float64), np.shape(q)
    if len(shape) != 2 or time.shape != shape[:1]:
        raise InputError(f"t must be (rows,) and q (rows, joints); got {time.shape} and {shape}.")
    signals = {"q": q, "qd": qd, "qdd": qdd, "tau": tau}
    blocks = {s: np.asarray(x, dtype=np.float64) for s, x in signals.items() if x is not None}
    for signal, values in blocks.items():
        if values.shape != shape:
            raise InputError(f"{signal} must have the shape of q, {shape}; got {values.shape}.")
    numbers = [str(number + 1) for number in range(shape[1])]
    joints = numbers if joint_names is None or not len(joint_names) else list(map(str, joint_names))
    if not len(set(joints)) == len(joints) == shape[1]:
        raise InputError(f"joint_names must hold {shape[1]} different names, not {joints}.")
    gap = "" if joints is numbers else "_"
    names = ["t", *(f"{signal}{gap}{joint}" for signal in blocks for joint in joints)]
    if joints != numbers and not _read_back(names):
        names[1:] = [f"{signal}@{quote(joint)}" for signal in blocks for joint in joints]
    write_table(path, names, np.column_stack([time, *blocks.values()]))


def _read_back(names: list[str]) -> bool:
    is_plain = all(re.fullmatch(r"[\w./ -]*\w", name) for name in names)
    meanings = read_names(names, [""] * len(names))
    return is_plain and sum(meaning.exact for meaning in meanings.values()) == len(names) - 1
