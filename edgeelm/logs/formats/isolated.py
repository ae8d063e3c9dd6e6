"""Read a MAT file, Parquet file or bag in a child process with bounded memory.

A few wrong bytes make scipy's and polars' readers crash the interpreter, and none of the three
libraries limits what it unpacks. In a child, either becomes an error message.
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from edgeelm.child_process import ChildProcess
from edgeelm.errors import LogError
from edgeelm.logs.formats import lerobot
from edgeelm.logs.table import MAX_BYTES, MAX_EXPANSION, Table, reporting_damage

_BASE_BYTES = 1_500_000_000


def read_isolated(kind: str, path: Path, topic: str | None) -> Table:
    """What `read_here` returns, read in a child process."""
    with closing(ChildProcess(f"{__name__}:_read_within_limits", quiet=True)) as child:
        try:
            return child.call(kind, path, topic)
        except ChildProcessError:
            raise LogError(
                f"The {kind} reader stopped: the log is damaged, or unpacks to more than memory or "
                f"{MAX_EXPANSION} times its size. Copy it again, or save it in smaller parts."
            ) from None


def read_here(kind: str, path: Path, topic: str | None) -> Table:
    """Read in this process. `kind` is MAT, Parquet, LeRobot, ROS 1 or ROS 2."""
    with reporting_damage():
        if kind.startswith("ROS"):
            from edgeelm.logs.formats.bags import read_bag

            return read_bag(path, kind == "ROS 1", topic)
        if kind == lerobot.FORMAT:
            return lerobot.read_lerobot(path)
        with path.open("rb") as file:
            if kind == "MAT":
                from edgeelm.logs.formats.arrays import read_mat

                return read_mat(file, path.stat().st_size)
            from edgeelm.logs.formats.parquet import read_parquet

            return read_parquet(file)


def _read_within_limits(kind: str, path: Path, topic: str | None) -> Table:
    _limit_resources(path)
    table = read_here(kind, path, topic)
    for index, column in enumerate(table.columns):  # any other would arrive read-only, or copied
        table.columns[index] = np.require(column, np.float64, ["CONTIGUOUS", "WRITEABLE"])
    return table


def _limit_resources(path: Path) -> None:
    if sys.platform != "linux":
        return
    import resource

    size = sum(part.stat().st_size for part in (path.iterdir() if path.is_dir() else [path]))
    unpacked = _BASE_BYTES + MAX_EXPANSION * size
    for limit, most in (
        (resource.RLIMIT_DATA, min(unpacked, 2 * MAX_BYTES)),
        (resource.RLIMIT_FSIZE, unpacked),  # a packed or unfinished bag is copied to disk
        (resource.RLIMIT_CORE, 0),
    ):
        soft, hard = resource.getrlimit(limit)
        resource.setrlimit(limit, (most if soft < 0 else min(most, soft), hard))
