"""Find a device's samples in its bytes, which are binary frames or lines of text."""
# ruff: noqa: UP006, UP035, UP045

import re
from typing import Any, Callable, Iterator, List, NamedTuple, Optional, Sequence

import numpy as np

from edgeelm.streams.frames import NAMES, REPLY, SAMPLE, Frame, FrameReader, Splitter, encode_values
from edgeelm_export.board.tables import Facts, key, place_of

_LONGEST_LINE = 16384
_CLOCKS = {"t": 1.0, "time": 1.0, "seconds": 1.0, "millis": 1e-3, "micros": 1e-6}
_CLOCKS.update(
    {
        f"{name}[{unit}]": tick
        for name in ("t", "time")
        for unit, tick in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
    }
)


class Sample(NamedTuple):
    """`t` is in seconds, or None. `reply` makes the bytes that answer it."""

    names: Sequence[str]
    values: np.ndarray
    t: Optional[float]
    follows: bool
    reply: Callable[[Any], bytes]


def _ticks_between(before: float, after: float) -> float:
    """On a counter that wraps at 32 bits."""
    return (after - before + 2**31) % 2**32 - 2**31


class Frames:
    def __init__(self) -> None:
        self._reader, self._last, self._t = FrameReader(), Frame(0, 0, 0, b""), 0.0
        self._names: Sequence[str] = ()

    def feed(self, data: bytes) -> Iterator[Sample]:
        for frame in self._reader.feed(data):
            if frame.kind == NAMES:
                self._names = frame.names
            elif frame.kind == SAMPLE and 0 < len(frame.payload) == 4 * len(self._names):
                self._t += 1e-6 * _ticks_between(self._last.micros, frame.micros)
                follows = _ticks_between(self._last.sequence, frame.sequence) == 1
                self._last = frame
                yield Sample(self._names, np.array(frame.values), self._t, follows, self._reply)

    def _reply(self, values: Any) -> bytes:
        return encode_values(REPLY, self._last.sequence, self._last.micros, values)


class Lines:
    """Numbers under a header, or the Serial Plotter's `name:value`. Other lines are passed over."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._splitter = facts, Splitter(b"\n", _LONGEST_LINE)
        self._names: List[str] = []
        self._offered: List[str] = []
        self._clock: Optional[int] = None
        self._count, self._stamp, self._ticks, self._t, self._follows = 0, "", 0.0, 0.0, False

    def _adopt(self, names: List[str]) -> None:
        if (
            names != self._names
            and place_of(self._facts, self._facts["inputs"][0], names) is not None
        ):
            self._names, self._follows = names, False
            self._clock = next((i for i, name in enumerate(names) if key(name) in _CLOCKS), None)

    def feed(self, data: bytes) -> Iterator[Sample]:
        for line in self._splitter.feed(data):
            text = line.decode(errors="replace").strip()
            text = re.sub(r":\s+", ":", text)
            cells = re.split(
                r"\s*[,;|\t]\s*" if re.search(r"[,;|\t]", text) else " +", text.rstrip(",;|")
            )
            if ":" in text:
                names = [cell.partition(":")[0] for cell in cells]
                cells = [cell.partition(":")[2] for cell in cells]
                if names == self._offered:  # twice, so the line was not cut
                    self._adopt(names)
                self._offered = names
                cells = cells if names == self._names else []
            try:
                values = np.array([float(cell) for cell in cells])
            except ValueError:
                if ":" not in text and not any(re.match(r"[-+.\d]", cell) for cell in cells):
                    self._adopt(cells)
                values = np.zeros(0)
            if 0 < len(values) == len(self._names) and self._tick(cells, values):
                t = None if self._clock is None else self._t
                yield Sample(self._names, values, t, self._follows, self._reply)
                self._count, self._follows = self._count + 1, True
            elif text:
                self._follows = False

    def _tick(self, cells: List[str], values: np.ndarray) -> bool:
        """Take the line's time, if it is readable."""
        self._stamp = str(self._count) if self._clock is None else cells[self._clock]
        if self._clock is not None:
            if not np.isfinite(values[self._clock]):
                return False
            passed = _ticks_between(self._ticks, values[self._clock])
            self._t += passed * _CLOCKS[key(self._names[self._clock])]
            self._ticks, self._follows = values[self._clock], self._follows and passed >= 0
        return True

    def _reply(self, values: Any) -> bytes:
        return ",".join([self._stamp, *(f"{value:.7g}" for value in values)]).encode() + b"\n"
