"""What the parsers of all wire formats have in common."""

import re
from typing import NamedTuple

LONGEST_LINE = 16384
# What a serial monitor puts before each line: `12:34:56.789 -> `, or the like in brackets.
MONITOR_STAMP = re.compile(
    rb"\[?(?:\d{4}-\d\d-\d\d[ T])?(\d\d?):(\d\d):(\d\d\.\d{1,9})(?:\] ?| -?> ?)"
)


def unstamped(lines: list[bytes]) -> list[bytes]:
    return [line[found.end() :] if (found := MONITOR_STAMP.match(line)) else line for line in lines]


class Gap(NamedTuple):
    """What came between two rows: damaged samples, and lines of other text."""

    damaged: int
    text: int


Row = list[float]
Events = list[Row | Gap]


class Parser:
    """Turns lines or frames into rows, which begin with one number for each of `names`."""

    format: str
    separator, longest = b"\n", LONGEST_LINE

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.outdated = False  # the device has named other channels
        self._damaged = self._text = 0

    def parse(self, pieces: list[bytes], events: Events) -> int:
        """Add to `events`. Returns how many pieces there are up to the last one that gave a row."""
        raise NotImplementedError

    def close_gap(self, events: Events) -> None:
        """Report what has come since the last row."""
        if self._damaged or self._text:
            events.append(Gap(self._damaged, self._text))
            self._damaged = self._text = 0


class Candidate(NamedTuple):
    """A way to read the pieces from `start` on."""

    parser: Parser
    start: int
