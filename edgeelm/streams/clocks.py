"""Give each row its time in seconds, as its last number, and count the samples that never came."""

import math
from dataclasses import dataclass

import numpy as np

from edgeelm.errors import StreamError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.clock import time_scale
from edgeelm.logs.formats.lines.parser import Events, Gap, Row

_WRAP = 2**32
_WRAPS = (2**16 * 1e-3, _WRAP * 1e-6, _WRAP * 1e-3)  # of counters of ms and us [s]
_SETTLED = 12  # steps after which the period is known
_JUMP = 20  # periods
_MEASURE_FOR, _PAUSE, _FASTEST = 2.0, 0.5, 10_000  # [s], [s], [Hz]


@dataclass
class Tally:
    """`garbled` samples came unreadable, and `lost` ones did not come. None counts as both."""

    garbled: int = 0
    lost: int = 0
    restarts: int = 0


class Clock:
    """`period` is the time between samples [s], or infinity until it is known."""

    def __init__(self, tally: Tally, notes: list[str]) -> None:
        self._tally, self._notes, self.period = tally, notes, math.inf
        self._damaged = 0

    def stamp(self, events: Events, arrival: float) -> list[Row]:
        """The rows to learn now. `arrival` is when they came, on this computer's clock."""
        raise NotImplementedError

    def release(self, final: bool) -> list[Row]:
        """Rows held back for a word from the next ones, which have not come."""
        return []

    def stop_counting_loss(self) -> None:
        """Say that the stamps are too uneven for their gaps to be lost samples."""

    def _count(self, gap: Gap) -> None:
        self._damaged += gap.damaged
        self._tally.garbled += gap.damaged + gap.text


class FrameClock(Clock):
    """Frames are numbered, so the count is exact, and noise between them is no sample."""

    _sequence: float | None = None
    _micros = _elapsed = 0.0

    def stamp(self, events: Events, arrival: float) -> list[Row]:
        rows = []
        for row in events:
            if isinstance(row, Gap):
                self._count(row)
                continue
            sequence, micros = row[-2:]
            if self._sequence is None:
                self._tally.garbled -= self._damaged
                self._elapsed = micros
            else:
                ahead, step = (sequence - self._sequence) % _WRAP, (micros - self._micros) % _WRAP
                if ahead == 1 and not self._damaged:
                    self.period = step * 1e-6
                elif not self._account(int(ahead), step, sequence):
                    continue
                self._elapsed = self._elapsed + step if ahead < _WRAP / 2 else micros
            self._sequence, self._micros, self._damaged = sequence, micros, 0
            row.append(self._elapsed * 1e-6)
            rows.append(row)
        return rows

    def _account(self, ahead: int, step: float, sequence: float) -> bool:
        """Count what a break in the numbers means. False for a datagram that is late or doubled."""
        behind = -ahead % _WRAP
        if behind == 0 or (behind < min(sequence, 64) and -step % _WRAP < 1e6):
            return False
        restarted = ahead > _WRAP / 2
        missing = 0 if restarted else ahead - 1
        self._tally.restarts += restarted
        self._tally.garbled -= max(self._damaged - missing, 0)
        self._tally.lost += max(missing - self._damaged, 0)
        return True


class ColumnClock(Clock):
    """Time is one of the channels. Text has no checksum, so a jump is believed only if it lasts."""

    def __init__(self, tally: Tally, notes: list[str], channel: Channel) -> None:
        super().__init__(tally, notes)
        self._channel, self._scale, self._offset = channel, math.nan, channel.offset
        self._last, self._jitter = math.nan, 0.0
        self._first_steps: list[float] = []
        self._gaps = self._doubtful = 0  # in a row, and the samples that they seemed to lack
        self._held: Row | None = None
        self._counts_loss = True

    def stamp(self, events: Events, arrival: float) -> list[Row]:
        rows: list[Row] = []
        index = self._channel.index
        for row in events:
            if isinstance(row, Gap):
                self._count(row)
                continue
            if not abs(row[index]) < 1e20:
                self._count(Gap(1, 0))
                continue
            if self._scale != self._scale:
                self._scale = time_scale(self._channel, row[index], self._notes)
            t = row[index] * self._scale + self._offset
            if t < self._last:
                t = self._unwrapped(t)
            row.append(t)
            if self._held is not None:
                if self._follows(self._last, t) and not self._follows(self._held[-1], t, 2):
                    self._held = None
                    self._count(Gap(1, 0))
                rows += self.release(False)
            if self.period == math.inf or self._follows(self._last, t):
                self._advance(t)
                rows.append(row)
            else:
                self._held = row
        return rows

    def release(self, final: bool) -> list[Row]:
        held, self._held = self._held, None
        if held is None:
            return []
        self._advance(held[-1])
        return [held]

    def stop_counting_loss(self) -> None:
        self._tally.lost, self._counts_loss = 0, False

    def _follows(self, before: float, t: float, periods: int = _JUMP) -> bool:
        return 0 <= t - before <= periods * self.period

    def _unwrapped(self, t: float) -> float:
        for wrap in _WRAPS:
            if 0 < t + wrap - self._last < min(_JUMP * self.period, 1.0):
                self._offset += wrap
                return t + wrap
        return t

    def _advance(self, t: float) -> None:
        step, period, damaged = t - self._last, self.period, self._damaged
        self._last, self._damaged = t, 0
        if not step >= 0:
            self._tally.restarts += step < -2 * period
        elif period == math.inf:
            self._settle(step)
        elif self._counts_loss and step > period + max(period / 2, 6 * self._jitter):
            self._count_gap(round(min(step / period, 1e12)) - 1 - damaged)
        else:
            if self._doubtful and step < period / 2:  # the sample before was only stamped late
                self._tally.lost, self._doubtful = self._tally.lost - 1, self._doubtful - 1
            else:
                self._gaps = self._doubtful = 0
            self._jitter += (abs(step - period) - self._jitter) / 64
            self.period = max(period + (step - period) / 64, 1e-9)

    def _settle(self, step: float) -> None:
        """Find the period from the first steps, of which a few may be wild."""
        self._first_steps.append(step)
        if len(self._first_steps) == _SETTLED:
            steps, self._first_steps = np.array(self._first_steps), []
            if steps.any():
                steps = steps[steps < 2.5 * np.median(steps[steps > 0])]
                self.period = float(steps.mean())
                self._jitter = float(np.abs(steps - self.period).mean())

    def _count_gap(self, missing: int) -> None:
        self._gaps, self._doubtful = self._gaps + 1, self._doubtful + max(missing, 0)
        self._tally.lost += max(missing, 0)
        if self._gaps > 32:  # the device has slowed down
            self._tally.lost -= self._doubtful
            self.period, self._gaps, self._doubtful = math.inf, 0, 0


class CountingClock(Clock):
    """Rows with no time are taken to come at a steady rate: the one given, or else as measured.

    Arrival times are no clock of their own, as adapters deliver samples in bursts. The rate is
    measured again and again, since a loop that prints flat out slows as its lines grow.
    """

    def __init__(self, tally: Tally, notes: list[str], rate: float | None) -> None:
        super().__init__(tally, notes)
        self._rate, self._measuring = rate, rate is None
        self._ticks, self._since = 0, (0, 0.0)  # the tick and time from which the rate holds
        self._held: list[Row] = []
        self._arrivals: list[tuple[float, int]] = []

    def stamp(self, events: Events, arrival: float) -> list[Row]:
        silence = arrival - self._arrivals[-1][0] if self._arrivals else 0.0
        if silence > max(_PAUSE, 10 * self.period):
            self._since, self._arrivals = (self._ticks, self._time(self._ticks) + silence), []
        for row in events:
            if isinstance(row, Gap):
                self._count(row)
                self._ticks += row.damaged
            else:
                row.append(self._ticks)
                self._held.append(row)
                self._ticks += 1
        if self._measuring:
            self._arrivals.append((arrival, self._ticks))
            if arrival - self._arrivals[0][0] >= _MEASURE_FOR and len(self._arrivals) >= 10:
                self._measure()
        if self._rate is None:
            return self.release(len(self._held) > 2 * _MEASURE_FOR * _FASTEST)
        rows, self._held = self._held, []
        for row in rows:
            row[-1] = self._time(row[-1])
        return rows

    def _time(self, tick: float) -> float:
        return self._since[1] + (tick - self._since[0]) / (self._rate or math.nan)

    def _measure(self) -> None:
        # The first bytes may have waited in a buffer.
        times, ticks = np.transpose(self._arrivals[len(self._arrivals) // 4 :])
        rate = float(np.polyfit(times - times[0], ticks, 1)[0]) if np.ptp(times) else math.inf
        rate, self._arrivals = float(f"{rate:.3g}"), self._arrivals[-1:]
        if self._rate is None:
            if not 0 < rate < _FASTEST:
                raise _no_time()
            self._notes.append(
                f"The stream has no time, so its rate is measured as it comes: now {rate:g} Hz. "
                "Loss cannot be seen. To do better, send micros() as a channel `micros`."
            )
        elif 0 < rate < _FASTEST:
            first = int(self._held[0][-1]) if self._held else self._ticks
            self._since = first, self._time(first)
        else:
            return
        self._rate, self.period = rate, 1 / rate

    def release(self, final: bool) -> list[Row]:
        if final and self._held:
            raise _no_time()
        return []


def _no_time() -> StreamError:
    return StreamError(
        "The stream has no time, which is needed to derive velocity and acceleration, and its "
        'rate could not be measured. Name the time with --columns "t=COLUMN", or give the rate: '
        '--columns "rate=500".'
    )
