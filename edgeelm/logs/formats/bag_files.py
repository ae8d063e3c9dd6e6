"""Find the storage files of a ROS 2 bag, and put each in a form that rosbags opens.

metadata.yaml is never read: a recorder that is killed writes none, and leaves its last file open.
"""

import re
import shutil
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeelm.errors import LogError
from edgeelm.logs.table import check_expansion

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD, MCAP = b"\x28\xb5\x2f\xfd", b"\x89MCAP0\r\n"
RECORD = struct.Struct("<BQ")  # an MCAP record's opcode and length
_FOOTER, _DATA_END = 0x02, 0x0F


def storage_files(path: Path) -> list[Path]:
    """The parts of a bag's folder in the order of recording, or else the file itself."""
    if not path.is_dir():
        return [path]
    # Playing a packed bag leaves each part unpacked beside it.
    parts = {
        part.name.removesuffix(".zstd"): part
        for pattern in ("*.db3.zstd", "*.mcap.zstd", "*.db3", "*.mcap")
        for part in path.glob(pattern)
        if part.stat().st_size
    }
    numbered = sorted(re.findall(r"(?s)(.*?)_?(\d*)\.\w+$", name)[0] + (name,) for name in parts)
    if len({stem for stem, _, _ in numbered}) != 1:
        raise LogError("This folder is not one ROS 2 bag. Name the log files in it instead.")
    return [parts[name] for *_, name in sorted(numbered, key=lambda part: int(part[1] or 0))]


def unpacked(message: bytes) -> bytes:
    """A message's own bytes, in a bag that packs each by itself."""
    return zstd.decompress(message) if message[:4] == _ZSTD else message


@contextmanager
def readable(part: Path, notes: list[str]) -> Iterator[Path]:
    """The file, or a mended copy of it, under a name that says its format."""
    with TemporaryDirectory() as folder:
        if is_packed := _start(part).startswith(_ZSTD):
            part = _unpack(part, Path(folder, "unpacked"))
        path = Path(folder, "bag.mcap" if _start(part) == MCAP else "bag.db3")
        journal = Path(f"{part}-wal")
        if path.suffix == ".mcap" and not _is_closed(part):
            _close_mcap(shutil.copyfile(part, path))
            notes.append("The recording was cut off; the messages before the cut were read.")
        elif journal.exists() and journal.stat().st_size:  # it holds the latest messages
            shutil.copyfile(journal, f"{shutil.copyfile(part, path)}-wal")
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        elif is_packed:
            part.rename(path)
        elif part.suffix == path.suffix and not re.search("[?#%]", str(part)):
            path = part
        else:  # rosbags goes by the suffix, and puts the path in a URI
            try:
                path.symlink_to(part.resolve())
            except OSError:  # Windows lets few users make one
                shutil.copyfile(part, path)
        yield path


def _unpack(part: Path, target: Path) -> Path:
    with zstd.open(part) as packed, target.open("wb") as file:
        while file.write(packed.read(1 << 24)):
            check_expansion(file.tell(), part.stat().st_size)
    return target


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(MCAP))


def _is_closed(mcap: Path) -> bool:
    with mcap.open("rb") as file:
        file.seek(-len(MCAP), 2)
        return file.read() == MCAP and file.tell() > len(MCAP)


def _close_mcap(path: Path) -> None:
    """Drop the record that was cut, and add a footer which says that there is no index."""
    size, end = path.stat().st_size, len(MCAP)
    with path.open("r+b") as file:
        while end + RECORD.size <= size:
            file.seek(end)
            opcode, length = RECORD.unpack(file.read(RECORD.size))
            if opcode in (0, _DATA_END) or end + RECORD.size + length > size:
                break
            end += RECORD.size + length
        file.truncate(file.seek(end))
        if end == len(MCAP):  # not even the header was written
            file.write(RECORD.pack(1, 12) + b"\4\0\0\0ros2\0\0\0\0")
        file.write(RECORD.pack(_FOOTER, 20) + bytes(20) + MCAP)
