"""The loop over a link: bytes in, samples to the learner, and replies out."""

import struct
import time
from array import array
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from edgeelm.errors import LogError, StreamError
from edgeelm.logs.columns.clock import check_arm_time
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.logs.columns.names import listed
from edgeelm.logs.formats.lines.parser import Parser, Row
from edgeelm.logs.formats.lines.points import PointParser
from edgeelm.logs.layout import match_columns
from edgeelm.models.arm import ArmModel
from edgeelm.streams import frames
from edgeelm.streams.adapter import ASSUMED_RATE, Adapter, Match
from edgeelm.streams.binary import FrameParser
from edgeelm.streams.clocks import Clock, ColumnClock, CountingClock, FrameClock, Tally
from edgeelm.streams.decoder import Batch, Decoder
from edgeelm.streams.health import Health, unrecognised
from edgeelm.streams.link import Link
from edgeelm.streams.realtime import Latencies
from edgeelm.streams.screen import Screen

TRIAL = 16  # samples that are checked before any file is written
BATCH = 1024  # most samples learned at once
_FEW = 8  # below this, one at a time is quicker, and allocates no arrays
_GRACE = 3.0  # how long channels that do not fit may be a banner, or lack their header [s]


class Misread(StreamError):
    """What was learned from the stream is worthless."""


def _reworded(message: str) -> str:
    return message.replace("The log", "The stream").replace(" log's", " stream's")


class Live:
    """Feeds a learner from a link.

    Args:
        admit: Given how many samples are ready, returns how many of them to learn.
        start_over: Returns a learner that has forgotten this stream. It is told whether every
            sample so far will be given again.
    """

    def __init__(
        self,
        link: Link,
        learner: Adapter,
        mapping: Mapping,
        reply: bool,
        note: Callable[[str], None],
        admit: Callable[[int], int],
        start_over: Callable[[bool], Adapter],
    ) -> None:
        self._link, self._learner, self._mapping = link, learner, mapping
        self._replying, self._note, self._admit = reply, note, admit
        self._start_over = start_over
        self._match: Match = None, []
        self._screen = Screen({}, False, note)
        self.tally, self.latencies = Tally(), Latencies()
        self._decoder = Decoder(self._fits)
        self._parser: Parser | None = None
        self._clock = Clock(self.tally, [])
        self._notes: list[str] = []
        self._misfits: dict[tuple[str, ...], LogError] = {}
        self._misfit_since: float | None = None
        self._misfit_at = 0.0
        self._trial: list[np.ndarray] = []
        self._rows, self._trusted, self._has_told = 0, False, False
        self._caught_up = False  # with what came while the model was loading
        self._checked_at = self.heard_at = time.monotonic()
        self._health = Health(link, note, self._checked_at)

    def turn(self) -> float:
        """Handle the next bytes, or 50 ms of silence, and return the time. EOFError at the end."""
        arrival, data = self._link.read()
        if data is None:
            self._decoder.interrupt()
        else:
            self._take(self._decoder.feed(data), arrival)
        if not data:
            self._learn(self._clock.release(False), arrival)
        self._caught_up = self._caught_up or not self._link.backlog
        now = time.monotonic()
        if now - self._checked_at > 1.0:
            self._check(now)
        return now

    def finish(self) -> None:
        """Learn what was held back. Raises if the stream never gave a sample."""
        self._take(self._decoder.finish(), time.monotonic())
        self._learn(self._clock.release(True), time.monotonic())
        if not self._rows:
            raise self._failure()

    def vet(self, final: bool = False) -> None:
        """Raise a Misread if the samples so far were taken for something that they are not."""
        if not self._trusted and self._parser is not None:
            self._review()
            self._trusted = self._vouch(self._learner.history.stored, final)
            if self._trusted:
                self._screen.close()

    def _review(self) -> None:
        """If the samples so far need a repair, learn them afresh with it."""
        try:
            if self._parser is None or not self._screen.review():
                return
        except LogError as error:
            raise Misread(_reworded(str(error))) from None
        self._learner = self._start_over(self._screen.is_whole)
        unused = [*self._mapping.unused, *self._screen.unused]
        self._mapping = replace(self._mapping, unused=unused)
        self._match = self._learner.match(self._parser.names, self._mapping, [])
        self._connect(self._parser)
        if self._screen.is_uneven:
            self._clock.stop_counting_loss()
        self._caught_up = False
        self._learn_many(self._screen.again(), 0.0)

    def _vouch(self, samples: np.ndarray, final: bool = False) -> bool:
        try:
            if self._time and self._learner.needs_time:
                check_arm_time(samples[:, 0], self._time, True, [])
            return bool(len(samples)) and self._learner.check(samples, final)
        except LogError as error:
            raise Misread(_reworded(str(error))) from None

    def _check(self, now: float) -> None:
        self._checked_at = now
        if self._misfit_since and self._misfit_at - self._misfit_since > _GRACE:
            raise self._failure()
        self.vet()
        if self._link.source.ignored and not self._has_told:
            self._note(f"A second sender, at {self._link.source.ignored[0]}, is ignored.")
            self._has_told = True
        missing = self.tally.lost + self.tally.garbled
        if now - self._misfit_at > 1.0:  # or else the format is known, and an error is due
            self._health.check(now, self._rows, missing, self._decoder.held)

    def _failure(self) -> StreamError:
        """Why there are no samples: best told by the widest table that was of no use."""
        if not self._misfits:
            return StreamError(unrecognised(self._link, self._decoder.held))
        message = str(self._misfits[max(self._misfits, key=len)])
        return StreamError(_reworded(message))

    def _fits(self, parser: Parser) -> bool:
        if parser.names not in self._misfits:
            try:
                notes: list[str] = []
                self._match = self._learner.match(parser.names, self._mapping, notes)
                self._notes += notes
                return True
            except LogError as error:
                if len(self._misfits) < 100:
                    self._misfits[parser.names] = error
        # A banner comes once. Only channels that keep coming are the device's last word.
        now = time.monotonic()
        if self._misfit_since is None or now - self._misfit_at > _GRACE:
            self._misfit_since = now
        self._misfit_at = now
        return False

    def _begin(self, parser: Parser) -> None:
        self._learn(self._clock.release(False), time.monotonic())
        is_first, self._parser = self._parser is None, parser
        self._connect(parser)
        self._clock = self._new_clock(parser)
        channels, model = self._match[1], self._learner.model
        if is_arm := isinstance(model, ArmModel):
            signals = match_columns(parser.names, self._mapping, joints=model.joint_names).signals
        else:
            signals = {channel.name: (replace(channel, unit="any"),) for channel in channels}
        self._screen = Screen(signals, is_arm, self._note)
        if not is_first:  # what the firmware before gave is not to be forgotten
            self._screen.close()
        used = [channel.name for channel in (self._time, *channels) if channel]
        self._note(f"Reading {parser.format}: {listed(used, 30)}.")
        if self._replying:
            self._note(f"Replying with {self._learner.replies_with}.")
        self._caught_up = False

    def _connect(self, parser: Parser) -> None:
        """Prepare the way from a parser's rows to the learner's sample."""
        clock, channels = self._match
        self._time = None if isinstance(parser, FrameParser) else clock
        self._index = np.array([-1] + [channel.index for channel in channels])
        self._scale = np.array([1.0] + [channel.scale for channel in channels])
        self._offset = np.array([0.0] + [channel.offset for channel in channels])
        self._converts = bool((self._scale != 1).any() or self._offset.any())
        # One sample is moved without NumPy, each call of which is slow after a sleep.
        self._pick = itemgetter(*self._index.tolist())
        sample = struct.Struct(f"{len(self._index)}d")
        self._put = partial(sample.pack_into, self._learner.row.data, 0)
        self._encode = self._as_frame if isinstance(parser, FrameParser) else self._as_line
        self._reply: Any = self._learner.reply.data
        self._line = ",".join(["%.15g", *["%.7g"] * len(self._reply)]).encode() + b"\n"

    def _new_clock(self, parser: Parser) -> Clock:
        rate = self._mapping.rate
        if isinstance(parser, FrameParser):
            if rate or "t" in self._mapping.signals:
                raise StreamError("Frames carry their own time. Leave t and rate out of --columns.")
            return FrameClock(self.tally, self._notes)
        if self._time is not None:
            return ColumnClock(self.tally, self._notes, self._time)
        rate = rate or (None if self._learner.needs_time else ASSUMED_RATE)
        return CountingClock(self.tally, self._notes, rate)

    def _take(self, batches: Iterable[Batch], arrival: float) -> None:
        for parser, events in batches:
            if parser is not self._parser:
                self._begin(parser)
            if events:
                self._misfit_since, self.heard_at = None, arrival
                if not isinstance(parser, PointParser):  # whose names may have a sender each
                    self._link.source.keep_sender()
                self._learn(self._clock.stamp(events, arrival), arrival)
            while self._notes:
                self._note(_reworded(self._notes.pop(0)))

    def _learn(self, rows: list[Row], arrival: float) -> None:
        rows = self._screen.take(rows)
        if rows and self._rows < TRIAL:
            self._try_out(rows)
        self._rows += len(rows)
        if len(rows) < _FEW or self._replying:
            for row in rows:
                if self._admit(1):
                    self._step(row, arrival)
        else:
            self._learn_many(rows, arrival)

    def _learn_many(self, rows: list[Row], arrival: float) -> None:
        for start in range(0, len(rows), BATCH):
            if batch := rows[start : start + self._admit(min(len(rows) - start, BATCH))]:
                self._learner.steps(self._convert(np.array(batch)[:, self._index]))
                if self._caught_up:
                    self.latencies.add(time.monotonic() - arrival, self._clock.period, len(batch))

    def _step(self, row: Row, arrival: float) -> None:
        learner = self._learner
        self._put(*self._pick(row))
        if self._converts:
            self._convert(learner.sample)
        learner.step()
        if self._replying and learner.may_reply:
            self._link.write(self._encode(row))
        if self._caught_up:
            self.latencies.add(time.monotonic() - arrival, self._clock.period)

    def _convert(self, samples: np.ndarray) -> np.ndarray:
        if self._converts:
            samples *= self._scale
            samples += self._offset
        return samples

    def _try_out(self, rows: list[Row]) -> None:
        self._trial.append(self._convert(np.array(rows[:BATCH])[:, self._index]))
        if self._rows + len(rows) >= TRIAL:
            self._vouch(np.concatenate(self._trial))

    def _as_frame(self, row: Row) -> bytes:
        payload = array("f", self._reply.tolist()).tobytes()
        return frames.encode(frames.REPLY, int(row[-3]), int(row[-2]), payload)

    def _as_line(self, row: Row) -> bytes:
        key = self._learner.history.count - 1 if self._time is None else row[self._time.index]
        return self._line % (key, *self._reply.tolist())
