"""Repair a live stream's rows as a log's are: found from those so far, and then one at a time."""

import math
from array import array
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from edgeelm.logs.columns.encodings import decoded
from edgeelm.logs.columns.registers import Signals, runs_of, with_encodings
from edgeelm.logs.formats.lines.parser import Row
from edgeelm.logs.joining import JOINED, join_by_time
from edgeelm.models.motion.repairs import STALE_FOR, repaired
from edgeelm.models.motion.view import MeasuredMotion

_MOST_VALUES = 2**22  # on the tape; the older half then goes
REVIEWED = 8192  # rows
_SMOOTHING, _PAUSE = 2.0, 1.5  # of stamps that come in bursts [s]


class Screen:
    """Keeps the rows as they came on a tape, so that they can be learned again once repaired.

    A row ends in its time. Only with `is_arm` are the signals checked against each other.

    Attributes:
        unused: Derivatives that have proved false.
        is_uneven: Whether the stamps say nothing about lost samples.
        is_whole: Whether the tape still holds every row.
    """

    def __init__(self, signals: Signals, is_arm: bool, note: Callable[[str], None]) -> None:
        self._signals, self._is_arm, self._note = signals, is_arm, note
        self._tape: array[float] | None = array("d")
        self._width = 0
        self.unused: list[str] = []
        self.is_uneven, self.is_whole = False, True
        self._found: set[str] = set()
        self._zeros: set[str] = set()
        self._held: dict[str, float] = {}
        self._burst_period: float | None = None
        self._begin()

    def _begin(self) -> None:
        channels = [(s, c) for s, group in self._signals.items() for c in group]
        self._columns = {s: [c.index for c in group] for s, group in self._signals.items()}
        self._every = [channel.index for _, channel in channels]
        self._encoded = [
            (c.index, c.encoding, c.encoding.follows(signal))
            for signal, c in channels
            if c.encoding and c.encoding.kind != "plain"
        ]
        self._near: dict[int, float] = {}
        self._pending: dict[int, float] = {}
        self._latest: dict[str, tuple[object, float]] = {}
        self._time = self._placed_at = math.nan

    def take(self, rows: list[Row]) -> list[Row]:
        """The rows, repaired in place. Those that only begin a sample are held back."""
        if (tape := self._tape) is not None:
            for row in rows:
                tape.fromlist(row)
                self._width = len(row)
            if len(tape) > _MOST_VALUES:
                del tape[: len(tape) // self._width // 2 * self._width]
                self.is_whole = False
        return list(filter(self._repair, rows)) if self._found or self._encoded else rows

    def close(self) -> None:
        """Let the tape go. The repairs stay as they are."""
        self._tape = None

    @np.errstate(all="ignore")
    def review(self) -> bool:
        """Whether the latest rows show that one more repair is needed."""
        if not self._tape:
            return False
        table = np.array(self._tape[-REVIEWED * self._width :]).reshape(-1, self._width)
        t, notes = table[:, -1], list[str]()
        runs = runs_of(t, len(t))
        self._signals = with_encodings(self._signals, list(table.T), runs, notes)
        findings = dict(zip(notes, notes, strict=True))
        if self._is_arm:
            findings |= self._cross_check(table, runs)
        new = [key for key in findings if key not in self._found]
        for key in new:
            self._note(findings[key])
        self._found.update(new)
        return bool(new)

    def _cross_check(self, table: np.ndarray, runs: np.ndarray) -> dict[str, str]:
        t, blocks = table[:, -1], {}
        for signal, channels in self._signals.items():
            raw = [decoded(table[:, c.index], c.encoding, signal, runs) for c in channels]
            blocks[signal] = np.column_stack(raw) * [c.scale for c in channels]
        columns = (column for block in blocks.values() for column in block.T)
        joined = join_by_time(t, np.isfinite(blocks["q"][:, 0]), columns) and len(t) > 100
        given = (None if s in self.unused else blocks.get(s) for s in MeasuredMotion._fields[1:])
        repairs = repaired(MeasuredMotion(t, *given))[1]  # type: ignore[arg-type]
        for signal in {"qd", "qdd"} & blocks.keys() - {*self.unused} if len(t) > 100 else ():
            if np.isnan(blocks[signal]).all(axis=0).any():
                repairs.unused.append(signal)
                repairs.notes[f"no {signal}"] = f"{signal} holds no numbers, so it is derived."
        self._zeros.update(repairs.zeros)
        self._held = repairs.held | self._held
        self._burst_period = self._burst_period or repairs.burst_period
        self.unused += repairs.unused
        self.is_uneven |= joined or bool(self._burst_period)
        return repairs.notes | ({JOINED: JOINED} if joined else {})

    def again(self) -> list[Row]:
        """The tape's rows, with the repairs that are now known."""
        self._signals = {s: group for s, group in self._signals.items() if s not in self.unused}
        self._begin()
        rows = np.array(self._tape).reshape(-1, self._width).tolist()
        return list(filter(self._repair, rows))

    def _repair(self, row: Row) -> bool:
        if JOINED in self._found and not self._completes(row):
            return False
        if self._burst_period:
            self._even(row, self._burst_period)
        for signal in self._zeros - {*self.unused}:
            if not any(row[index] for index in self._columns[signal]):
                self._blank(row, signal)
        for index, encoding, follows in self._encoded:
            near = self._near.get(index, row[index] if follows else 0.0)
            row[index] = float(encoding.decode(row[index], near))
            if follows and math.isfinite(row[index]):
                self._near[index] = row[index]
        for signal, period in self._held.items():
            values = itemgetter(*self._columns[signal])(row)
            latest, since = self._latest.get(signal, (None, math.nan))
            if values == latest and 0 <= row[-1] - since < STALE_FOR * period:
                self._blank(row, signal)
            elif not math.isnan(row[self._columns[signal][0]]):
                self._latest[signal] = values, row[-1]
        return True

    def _blank(self, row: Row, signal: str) -> None:
        for index in self._columns[signal]:
            row[index] = math.nan

    def _completes(self, row: Row) -> bool:
        """A sample is complete once each channel has come, and has its position's time."""
        self._pending |= {i: row[i] for i in self._every if not math.isnan(row[i])}
        if not math.isnan(row[self._columns["q"][0]]):
            self._placed_at = row[-1]
        if len(self._pending) < len(self._every):
            return False
        for index, value in self._pending.items():
            row[index] = value
        row[-1], self._pending = self._placed_at, {}
        return True

    def _even(self, row: Row, period: float) -> None:
        """A clock that ticks steadily, and is drawn slowly to the stamps: a phase-locked loop."""
        error = row[-1] - self._time - period
        if abs(error) < _PAUSE:
            row[-1] = self._time + period * (1 + max(error / _SMOOTHING, -0.5))
        self._time = row[-1]
