"""From bytes to rows, in whichever wire format the device speaks."""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import chain

from edgeelm.logs.formats.lines import columns, json_lines, points, series
from edgeelm.logs.formats.lines.parser import Candidate, Events, Parser, unstamped
from edgeelm.streams import binary
from edgeelm.streams.frames import Splitter

_MOST_HELD = 2**20  # bytes; holds the frames of the second before a device repeats its names
_MOST_TEXT = 2**15  # of those, how many are searched for lines at a time
_EAGER = 4096  # up to this many, every new byte is worth another search
_BYTES_PER_VALUE = 48  # enough for a name, a time and a number
Batch = tuple[Parser, Events]


def _as_lines(data: bytes) -> bytes:
    return data.replace(b"\r", b"\n")


class Decoder:
    """Holds bytes until their format shows, and looks again whenever rows stop coming.

    Args:
        fits: Whether a parser's channels are the ones wanted. Banners and logs can look like data.

    Attributes:
        parser: The one in use, if any.
        held: The bytes since the last row, or the latest megabyte of them.
    """

    def __init__(self, fits: Callable[[Parser], bool] = lambda parser: True) -> None:
        self._fits = fits
        self.parser: Parser | None = None
        self.held = bytearray()
        self._splitter = Splitter(b"\n", 0)
        self._headers: dict[int, tuple[str, ...]] = {}
        self._unsearched = 0
        self._stamped = False  # the lines come through a serial monitor

    def feed(self, data: bytes) -> Iterable[Batch]:
        """The rows that `data` completes. With no data, only look again at what is held."""
        batches = self._parse(data)
        if self._unsearched and (not data or self._is_worth_a_search()):
            return chain(batches, self._search(final=False))
        return batches

    def _is_worth_a_search(self) -> bool:
        if self.parser and len(self.held) < _BYTES_PER_VALUE * len(self.parser.names):
            return False  # it may be the start of the next sample
        return 4 * self._unsearched > min(len(self.held), _MOST_TEXT) - _EAGER

    def finish(self) -> Iterator[Batch]:
        """What is left at the end. An unfinished line may have lost digits, so it is not read."""
        yield from self._search(final=self.parser is None)
        if self.parser is not None:
            cut = b"?" if self._splitter.rest else b""
            events: Events = []
            self.parser.parse([self._splitter.rest[:-1] + cut], events)
            self.parser.close_gap(events)
            yield self.parser, events

    def interrupt(self) -> None:
        """Say that the link broke, so that the halves of two lines are not read as one."""
        self._splitter.rest = b"?"
        self.held.clear()

    def _parse(self, data: bytes) -> list[Batch]:
        parser = self.parser
        if parser is not None:
            pieces = self._splitter.feed(_as_lines(data) if parser.separator == b"\n" else data)
            events: Events = []
            used = parser.parse(unstamped(pieces) if self._stamped else pieces, events)
            if used or parser.outdated:
                self.held.clear()
                self._unsearched = 0
                if used < len(pieces) or self._splitter.rest:
                    self._hold(parser.separator, pieces[used:], data)
                self.parser = None if parser.outdated else parser
                return [(parser, events)] if events else []
        self.held += data
        self._unsearched += len(data)
        del self.held[:-_MOST_HELD]
        return []

    def _hold(self, separator: bytes, unused: list[bytes], data: bytes) -> None:
        self.held += separator.join([*unused, self._splitter.rest])
        if self.held:  # as it came, in case it is the start of a frame
            self.held[-len(data) :] = data[-len(self.held) :]
        self._unsearched = len(self.held) if any(unused) else 0

    def _search(self, final: bool) -> Iterator[Batch]:
        while found := self._recognise(final):
            self.parser, data = found
            self._splitter = Splitter(self.parser.separator, self.parser.longest)
            self.held.clear()
            yield from self._parse(data)
            if len(self.held) >= len(data) or not self._unsearched:
                break
        self._unsearched = 0

    def _recognise(self, final: bool) -> tuple[Parser, bytes] | None:
        held = bytes(self.held)
        pieces = held.split(b"\0")
        if chosen := self._choose(binary.candidates(pieces[:-1])):
            self._stamped = False
            return chosen.parser, b"\0".join(pieces[chosen.start :])
        skipped = max(len(held) - self._unsearched - _MOST_TEXT, 0)
        lines = _as_lines(held[skipped:]).split(b"\n")
        whole = unstamped(lines[:-1])
        in_text = (
            json_lines.candidates(whole),
            columns.candidates(whole, self._headers, final),
            series.candidates(whole, final),
            points.candidates(whole, final),
        )
        if chosen := self._choose(merge(*in_text, key=lambda candidate: candidate.start)):
            self._stamped = whole != lines[:-1]
            return chosen.parser, b"\n".join(lines[chosen.start :])
        return None

    def _choose(self, candidates: Iterator[Candidate]) -> Candidate | None:
        present = self.parser and (self.parser.format, sorted(self.parser.names))
        for candidate in candidates:
            parser = candidate.parser
            if (parser.format, sorted(parser.names)) != present and self._fits(parser):
                return candidate
        return None
