"""Read ROS 1 messages from an MCAP file, which rosbags opens only if they are ROS 2's.

The records are as in the MCAP specification: an opcode, a uint64 length, and the content.
"""

import io
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from edgeelm.logs.formats.bag_files import MCAP, RECORD, zstd

_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x03, 0x04, 0x05, 0x06, 0x0F
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # channel, and the time of logging
_CHUNK_HEAD = 28  # two times, the unpacked size and a CRC


class Connection(NamedTuple):
    """As rosbags describes one."""

    id: int
    topic: str
    msgtype: str
    msgcount: int


def holds_ros1(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(len(MCAP) + RECORD.size + 8)
    return start.startswith(MCAP) and start.endswith(b"\4\0\0\0ros1")


def _text(content: bytes, start: int) -> tuple[str, int]:
    end = start + 4 + int.from_bytes(content[start : start + 4], "little")
    return content[start + 4 : end].decode(), end


def _records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Those in chunks too, up to the end of the data or to where the recording was cut off."""
    while len(head := file.read(RECORD.size)) == RECORD.size:
        opcode, length = RECORD.unpack(head)
        if opcode in (0, _DATA_END) or len(content := file.read(length)) < length:
            return
        if opcode != _CHUNK:
            yield opcode, content
            continue
        packing, end = _text(content, _CHUNK_HEAD)
        records = content[end + 8 :]
        if packing == "lz4":
            from lz4.frame import decompress

            records = decompress(records)
        yield from _records(io.BytesIO(zstd.decompress(records) if packing == "zstd" else records))


class Ros1Mcap:
    """The part of a rosbags reader that we use."""

    def __init__(self, path: Path) -> None:
        self._path, types, channels, counts = path, {}, {}, Counter[int]()
        for opcode, content in self._records():
            key = int.from_bytes(content[:2], "little")
            if opcode == _SCHEMA:
                types[key] = _text(content, 2)[0].replace("/", "/msg/")
            elif opcode == _CHANNEL:
                channels[key] = _text(content, 4)[0], int.from_bytes(content[2:4], "little")
            counts[key] += opcode == _MESSAGE
        self.connections = [
            Connection(key, topic, types.get(schema, ""), counts[key])
            for key, (topic, schema) in channels.items()
        ]

    def _records(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open("rb") as file:
            file.seek(len(MCAP))
            yield from _records(file)

    def messages(
        self, connections: Sequence[Connection]
    ) -> Iterator[tuple[Connection, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        for opcode, content in self._records():
            key, logged = _MESSAGE_HEAD.unpack_from(content) if opcode == _MESSAGE else (None, 0)
            if key in wanted:
                yield wanted[key], logged, content[_MESSAGE_HEAD.size :]
