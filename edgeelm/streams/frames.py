"""Our binary frames: a zero, COBS(kind, sequence, microseconds, payload, CRC-32), and a zero.

docs/wire-formats.md is the specification. The zero in front keeps a frame whole when the one
before it has lost its end.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from edgeelm.errors import InputError

NAMES, SAMPLE, REPLY = b"NSR"
HEADER = struct.Struct("<BII")
MAX_PAYLOAD = 8192
LONGEST = MAX_PAYLOAD + 64  # a frame on the wire
_CRC_SIZE, _FULL_BLOCK = 4, 254
_RESIDUE = 0x2144DF1C  # the CRC-32 of any message that ends in its own CRC-32


class Frame(NamedTuple):
    """One intact frame. A reply repeats the `sequence` and `micros` of the sample it answers."""

    kind: int
    sequence: int
    micros: int
    payload: bytes

    @property
    def values(self) -> tuple[float, ...]:
        """The numbers of a sample or a reply."""
        return struct.unpack_from(f"<{len(self.payload) // 4}f", self.payload)

    @property
    def names(self) -> tuple[str, ...]:
        """The channels of a names frame."""
        return tuple(name.strip() for name in self.payload.decode(errors="replace").split(","))


def encode(kind: int, sequence: int, micros: int, payload: bytes) -> bytes:
    """A frame as it goes on the wire. Both counters wrap at 32 bits."""
    if len(payload) > MAX_PAYLOAD:
        raise InputError(f"A frame holds {MAX_PAYLOAD} bytes, not {len(payload)}. Send less.")
    body = HEADER.pack(kind, sequence & 0xFFFFFFFF, micros & 0xFFFFFFFF) + payload
    wire = bytearray(1)
    for run in (body + crc32(body).to_bytes(_CRC_SIZE, "little")).split(b"\0"):
        while len(run) >= _FULL_BLOCK:
            wire += b"\xff" + run[:_FULL_BLOCK]
            run = run[_FULL_BLOCK:]
        wire.append(len(run) + 1)
        wire += run
    wire.append(0)
    return bytes(wire)


def encode_names(names: Sequence[str], sequence: int = 0, micros: int = 0) -> bytes:
    """Says what the samples hold. `sequence` is that of the next sample."""
    if any("," in name for name in names):
        raise InputError("Commas separate the names of channels, so a name cannot hold one.")
    return encode(NAMES, sequence, micros, ",".join(names).encode())


def encode_values(kind: int, sequence: int, micros: int, values: Sequence[float]) -> bytes:
    """A SAMPLE or a REPLY, as float32."""
    return encode(kind, sequence, micros, struct.pack(f"<{len(values)}f", *values))


def unstuff(piece: bytes) -> bytearray | None:
    """The bytes between two zeros as header and payload, or None unless the CRC holds."""
    size = len(piece)
    if not HEADER.size + _CRC_SIZE < size <= LONGEST:
        return None
    body = bytearray(piece)
    at = code = body[0]
    while at < size:
        full, code = code > _FULL_BLOCK, body[at]
        if full:
            del body[at]
            size, at = size - 1, at - 1
        else:
            body[at] = 0
        at += code
    del body[0]
    if at != size or crc32(body) != _RESIDUE:
        return None
    del body[-_CRC_SIZE:]
    return body


class Splitter:
    """Cuts a stream at a separator. An unfinished piece is kept only up to just past `longest`."""

    def __init__(self, separator: bytes, longest: int) -> None:
        self._separator, self._longest, self.rest = separator, longest, b""

    def feed(self, data: bytes) -> list[bytes]:
        pieces = (self.rest + data).split(self._separator)
        self.rest = pieces.pop()[: self._longest + 1]
        return pieces


def as_frame(body: bytearray) -> Frame:
    kind, sequence, micros = HEADER.unpack_from(body)
    return Frame(kind, sequence, micros, bytes(body[HEADER.size :]))


class FrameReader:
    """Finds the intact frames in bytes that come in pieces of any size.

    Attributes:
        rejected: How many stretches between zeros were no frame.
    """

    def __init__(self) -> None:
        self._splitter, self.rejected = Splitter(b"\0", LONGEST), 0

    def feed(self, data: bytes) -> list[Frame]:
        bodies = [unstuff(piece) for piece in self._splitter.feed(data) if piece]
        self.rejected += bodies.count(None)
        return [as_frame(body) for body in bodies if body]
