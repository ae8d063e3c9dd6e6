"""Read a MAT file, Parquet file or bag in a child process with bounded memory.

A few wrong bytes make scipy's and polars' readers crash the interpreter, and none of the three
libraries limits what it unpacks. In a child, either becomes an error message.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.table import MAX_BYTES, MAX_EXPANSION, Table, reporting_damage

_BASE_BYTES = 1_500_000_000
_CHILD = f"import sys; sys.path[:] = sys.argv[4:]; from {__name__} import serve; serve()"
_FEW_THREADS = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "2"}


def read_isolated(kind: str, path: Path, topic: str | None) -> Table:
    """What `read_here` returns, sent back as a line of JSON and then each column's bytes."""
    with subprocess.Popen(
        [sys.executable, "-c", _CHILD, kind, str(path), topic or "", *map(str, sys.path)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _FEW_THREADS,
    ) as child:
        pipe: Any = child.stdout
        reply = json.loads(pipe.readline() or "{}")
        columns = [np.empty(reply["rows"]) for _ in reply.get("names", ())]
        received = sum(pipe.readinto(column.data) for column in columns)
    if "error" in reply:
        raise LogError(reply["error"])
    if not columns or received != len(columns) * columns[0].nbytes:
        raise LogError(
            f"The {kind} reader stopped: the log is damaged, or unpacks to more than memory or "
            f"{MAX_EXPANSION} times its size. Copy it again, or save it in smaller parts."
        )
    del reply["rows"]
    for key in "unreadable", "labels":  # JSON has made their keys text
        reply[key] = {int(index): value for index, value in reply[key].items()}
    return Table(**reply | {"columns": columns})


def read_here(kind: str, path: Path, topic: str | None) -> Table:
    """Read in this process. `kind` is MAT, Parquet, ROS 1 or ROS 2."""
    with reporting_damage():
        if kind.startswith("ROS"):
            from edgeelm.logs.formats.bags import read_bag

            return read_bag(path, kind == "ROS 1", topic)
        with path.open("rb") as file:
            if kind == "MAT":
                from edgeelm.logs.formats.arrays import read_mat

                return read_mat(file, path.stat().st_size)
            from edgeelm.logs.formats.parquet import read_parquet

            return read_parquet(file)


def serve() -> None:
    """The child's side."""
    kind, path, topic = sys.argv[1], Path(sys.argv[2]), sys.argv[3] or None
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        _limit_resources(path)
        table = read_here(kind, path, topic)
    except LogError as error:
        pipe.write(json.dumps({"error": str(error)}).encode() + b"\n")
    else:
        pipe.write(json.dumps(vars(table) | {"columns": []}).encode() + b"\n")
        while table.columns:
            pipe.write(np.ascontiguousarray(table.columns.pop(0)).data)
    pipe.flush()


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
