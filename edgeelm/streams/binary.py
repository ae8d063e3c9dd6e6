"""Rows from binary frames."""

import struct
from collections.abc import Iterator

from edgeelm.logs.formats.lines.parser import Candidate, Events, Parser
from edgeelm.streams import frames

_NAMES = bytes([frames.NAMES])


class FrameParser(Parser):
    """Each row ends in the frame's sequence number and microseconds."""

    format = "binary frames"
    separator, longest = b"\0", frames.LONGEST

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(names)
        self._sample = struct.Struct(f"{frames.HEADER.format}{len(names)}f")

    def parse(self, pieces: list[bytes], events: Events) -> int:
        used, size, unpack = 0, self._sample.size, self._sample.unpack
        for index, piece in enumerate(pieces):
            if not piece:
                continue
            body = frames.unstuff(piece)
            if body is None or (body[0] == frames.SAMPLE and len(body) != size):
                self._damaged += 1
            elif body[0] == frames.SAMPLE:
                if self._damaged:
                    self.close_gap(events)
                _, sequence, micros, *row = unpack(body)
                row += sequence, micros
                events.append(row)
                used = index + 1
            elif body[0] == frames.NAMES and frames.as_frame(body).names != self.names:
                self.outdated = True
                return index
        return used


def candidates(pieces: list[bytes]) -> Iterator[Candidate]:
    """One for each names frame. The first also serves the samples that came before it."""
    start = None
    for index, piece in enumerate(pieces):
        if piece[1:2] == _NAMES and (body := frames.unstuff(piece)):
            start = 0 if start is None else index
            yield Candidate(FrameParser(frames.as_frame(body).names), start)
