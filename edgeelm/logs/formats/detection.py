"""Tell a log's format from its first bytes, and read it into a table."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from edgeelm.errors import LogError
from edgeelm.logs.formats import lerobot
from edgeelm.logs.formats.arrays import read_npy, read_npz
from edgeelm.logs.formats.isolated import read_isolated
from edgeelm.logs.table import Table, check_size, reporting_damage

_ROS1 = b"#ROSBAG"
_BAGS = (_ROS1, b"SQLite format 3", b"\x89MCAP")
_OTHERS = {
    b"\x89HDF": "an HDF5 file",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xd0\xcf\x11\xe0": "an Excel file",
}


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Start the message of any LogError with the log's path."""
    try:
        yield
    except LogError as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from error.__cause__


def load_table(path: str | os.PathLike[str], topic: str | None = None) -> Table:
    """Read any supported log. Only a bag takes a `topic`."""
    with reporting_damage():
        return _load(Path(path), topic)


def _read_bag(kind: str, path: Path, topic: str | None) -> Table:
    if find_spec("rosbags") is None:
        raise LogError("Reading a ROS bag needs the extra `ros`, or: pip install rosbags.")
    return read_isolated(kind, path, topic)


def _load(path: Path, topic: str | None) -> Table:
    if path.name == "metadata.yaml":
        path = path.parent
    if path.is_dir():
        if lerobot.is_dataset(path):
            return read_isolated(lerobot.FORMAT, path, None)
        if not any(path.glob("*.db3*")) and not any(path.glob("*.mcap*")):
            raise LogError(
                "This folder is not a ROS 2 bag, or a LeRobot dataset with its meta/info.json. "
                "Name the log files in it instead."
            )
        return _read_bag("ROS 2", path, topic)
    with path.open("rb") as file:
        start, size = file.peek(16), os.fstat(file.fileno()).st_size
        if start.startswith(_BAGS) or path.name.endswith((".db3.zstd", ".mcap.zstd")):
            return _read_bag("ROS 1" if start.startswith(_ROS1) else "ROS 2", path, topic)
        check_size(size)
        if start.startswith(b"PAR1"):
            return read_isolated("Parquet", path, None)
        if start.startswith(b"PK\x03\x04"):
            return read_npz(file, size)
        if start.startswith(b"\x93NUMPY"):
            return read_npy(file)
        if start.startswith((b"MATLAB 5.0", b"MATLAB 7.3")) or path.suffix.lower() == ".mat":
            return read_isolated("MAT", path, None)
        for magic, kind in _OTHERS.items():
            if start.startswith(magic):
                raise LogError(f"The log is {kind}. Unpack it, or save it as CSV, Parquet or NPZ.")
        from edgeelm.logs.formats.text import read_text

        return read_text(file, size)
