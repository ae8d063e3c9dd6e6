"""What the parsers of all wire formats have in common."""

from typing import NamedTuple

LONGEST_LINE = 16384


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
