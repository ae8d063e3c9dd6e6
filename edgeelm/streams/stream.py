"""Run a model on a stream, and keep what it learns."""

import math
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import InputError, StreamError
from edgeelm.logs.columns.mapping import Columns, parse_mapping
from edgeelm.models.arm import ArmModel
from edgeelm.models.base import Model, rebuild
from edgeelm.models.servo import ServoModel
from edgeelm.streams.adapter import Adapter
from edgeelm.streams.arm import ArmLearner
from edgeelm.streams.link import Link
from edgeelm.streams.live import BATCH, TRIAL, Live, Misread
from edgeelm.streams.plant import PlantLearner
from edgeelm.streams.realtime import punctual
from edgeelm.streams.servo import NewServos, ServoLearner
from edgeelm.streams.sources import is_log, is_pipe
from edgeelm.streams.storage import Checkpoints, Recorder

_RECENT = 1000  # samples over which the error is shown
_LONGEST_PAUSE = 1.0  # in a paced replay [s]
_PathLike = str | os.PathLike[str]


@dataclass
class Status:
    """How a stream is going. Counts are from its start.

    Attributes:
        samples: Used by the model.
        skipped: Came garbled, or were refused by the model as non-finite or absurd.
        lost: Were sent, going by sequence numbers or the clock, but never came.
        restarts, reconnects: How often the device started afresh, and came back after going.
        unsent: Replies that the device did not take.
        latency_us: Percentiles of the time from reading a sample to the end of its step and reply.
        missed: Samples for which that took longer than their period.
        payload_kg, payload_uncertainty_kg: Mass added since the start, if it was measured.
        payload_not_weighed: Or else why not, for an arm with a robot file.
        state: The supervisor's.
        error: For each output, the RMS of recent predictions less the measurement.
        naive_error: The same for repeating the last measurement, which smooth signals flatter.
    """

    samples: int = 0
    skipped: int = 0
    lost: int = 0
    restarts: int = 0
    reconnects: int = 0
    unsent: int = 0
    latency_us: dict[str, int] = field(default_factory=dict)
    missed: int = 0
    payload_kg: float | None = None
    payload_uncertainty_kg: float | None = None
    payload_not_weighed: str | None = None
    state: str | None = None
    contacts: int | None = None
    error: dict[str, float] = field(default_factory=dict)
    naive_error: dict[str, float] = field(default_factory=dict)


def _new_arm(names: Sequence[str]) -> ArmModel:
    return ArmModel(len(names), joint_names=names)


class Stream:
    """Learns from a source until it ends, or until `stop`, Ctrl-C or SIGTERM.

    Args:
        source: A serial port, a pyserial URL, `udp://[HOST]:PORT`, `-` for standard input, or a
            log to replay.
        model: Any model; a plant's is matched to channels by the names of its signals. Or a
            function that makes an `ArmModel` from the joints' names, which is the default.
        output: Where checkpoints and the final model go. A file that is there is replaced.
        record: A new CSV log, gzipped if it ends in .gz, which replays to the same model.
        columns: Names the channels, their units and their gains, as for a log.
        baud: Of a serial port.
        reset: Let opening a serial port reset an Arduino, as a serial monitor does.
        reply: Answer each sample with the prediction, or with feed-forward for a target in it.
        every: Most seconds between checkpoints.
        external: "torque" or "wrench": record what an arm feels, and make it the reply.

    Attributes:
        notes: What the user should know, oldest first. Another thread may take them out.
    """

    def __init__(
        self,
        source: _PathLike | Link,
        model: Model | Callable[[Sequence[str]], ArmModel] | NewServos = _new_arm,
        *,
        output: _PathLike | None = None,
        record: _PathLike | None = None,
        columns: Columns = None,
        baud: int = 115200,
        reset: bool = True,
        reply: bool = False,
        every: float = 30.0,
        external: str | None = None,
    ) -> None:
        self._source = source if isinstance(source, Link) else os.fspath(source)
        self._mapping, self._baud, self._reply = parse_mapping(columns), baud, reply
        name = source.name if isinstance(source, Link) else os.fspath(source)
        self._log = Path(name) if is_log(name) else None
        if reply and self._log:
            raise InputError("A log takes no replies. Leave --reply out, or use `edgeelm predict`.")
        if output and record and Path(output).resolve() == Path(record).resolve():
            raise InputError("--record and --output name the same file. Choose two names.")
        self._given, self._can_wait = model, is_log(name) or is_pipe(name)
        self._external = external
        self._learner = self._new_learner()
        self._record, self._reset = record, reset
        self.notes: deque[str] = deque(maxlen=200)
        self._recorder = None if record is None else Recorder(Path(record), self.notes.append)
        self._checkpoints = Checkpoints(Path(output), every, self.notes.append) if output else None
        self._link: Link | None = None
        self._live: Live | None = None
        self._stops, self._taken, self._limit = 0, 0, math.inf
        self._before = Status()
        self._carried = float(model.core.payload.applied[0]) if isinstance(model, ArmModel) else 0.0
        self._before = self._of_the_model()

    def _new_learner(self) -> Adapter:
        model = self._given
        if isinstance(model, ServoModel | NewServos):
            return ServoLearner(model)
        if isinstance(model, Model) and not isinstance(model, ArmModel):
            if self._external:
                raise InputError("Only an arm feels external forces. Leave --external out.")
            return PlantLearner(model)
        return ArmLearner(model, self._reply, self._can_wait, self._external)

    def _start_over(self, start: dict[str, Any] | None, is_whole: bool) -> Adapter:
        """Put the model back as it was at the `start`, and begin a new record."""
        self._taken = 0
        if start is not None:
            vars(self._given).update(vars(rebuild(start)))
        if self._checkpoints:
            self._checkpoints.undo()
        if self._recorder and self._record:
            self._recorder.close()
            if (path := Path(self._record)).is_file() and is_whole:
                path.write_bytes(b"")
            elif path.is_file():
                kept = path.rename(path.with_name(f"unrepaired-{time.time_ns()}-{path.name}"))
                self.notes.append(f"The record begins again. What it held is in {kept}.")
            self._recorder = Recorder(path, self.notes.append)
        self._learner = self._new_learner()
        return self._learner

    @property
    def model(self) -> Any:
        """The model; None until a stream has named the joints of a new one."""
        return self._learner.model

    def stop(self) -> None:
        """End `run` once what has come is learned; at once if called twice. Any thread may."""
        self._stops += 1

    def run(
        self,
        *,
        samples: int | None = None,
        wait: float | None = None,
        pace: bool = False,
        priority: int | None = None,
        core: int | None = None,
    ) -> Status:
        """Learn, grow an arm's network once more at the end, and save. Call it once.

        Args:
            samples: End after this many readable ones.
            wait: End when none has come for this many seconds.
            pace: Replay a log at the speed of its own clock, and not flat out.
            priority: SCHED_FIFO priority for the loop, from 1 to 99.
            core: Pin the loop to this core.

        Raises:
            StreamError: The source or the disk failed. What could be saved has been.
        """
        self._limit = math.inf if samples is None else samples
        with ExitStack() as stack:
            stack.callback(self._close_files)
            with self._stopping_on_signals():
                try:
                    if self._log:
                        self._replay(self._log, pace, priority, core)
                    else:
                        self._listen(wait, priority, core)
                except Misread:
                    if self._checkpoints:
                        self._checkpoints.undo()
                    raise
                except Exception:
                    if self._taken >= TRIAL:
                        self._save()
                    raise
                status = self.status()
                if not status.samples:
                    raise StreamError("No sample could be learned. Check that they hold numbers.")
                self._save()
            if self._learner.finish():
                self._save()
        if self._recorder and self._recorder.failure:
            raise StreamError(f"The model is saved. {self._recorder.failure}")
        return replace(status, **{k: v for k, v in vars(self.status()).items() if "payload" in k})

    def status(self) -> Status:
        """The state now. Any thread may ask."""
        status = self._of_the_model()
        if self._live is not None and self._link is not None:
            tally, latencies = self._live.tally, self._live.latencies
            status.skipped += tally.garbled
            status.lost, status.restarts = tally.lost, tally.restarts
            status.reconnects, status.unsent = self._link.reconnects, self._link.unsent
            status.latency_us, status.missed = latencies.percentiles(), latencies.missed
        if self._taken and (count := self._learner.history.count) > 1:
            rows = self._learner.history.between(max(count - _RECENT, 0), count)
            measured = rows[:, self._learner.measured]
            status.error = self._rms(rows[:, -measured.shape[1] :], measured)
            status.naive_error = self._rms(measured[:-1], measured[1:])
        return status

    @np.errstate(all="ignore")
    def _rms(self, predicted: np.ndarray, measured: np.ndarray) -> dict[str, float]:
        squares = (predicted - measured) ** 2
        usable = np.isfinite(squares)
        values = np.sqrt(squares.sum(axis=0, where=usable) / usable.sum(axis=0)).tolist()
        return {s.name: value for s, value in zip(self.model.outputs, values, strict=True)}

    def _of_the_model(self) -> Status:
        model, before = self.model, self._before
        if model is None:
            return Status()
        status = Status(model.samples - before.samples, model.skipped - before.skipped)
        if isinstance(model, ServoModel):
            status.contacts = model.contacts - (before.contacts or 0)
        if isinstance(model, ArmModel):
            status.contacts = model.contacts - (before.contacts or 0)
            status.state = model.state + (f": {model.fault}" if model.fault else "")
            if model.has_robot:
                kg, status.payload_uncertainty_kg, status.payload_not_weighed = model.weighing
                status.payload_kg = None if kg is None else kg - self._carried
        return status

    def _listen(self, wait: float | None, priority: int | None, core: int | None) -> None:
        source = self._source
        self._link = link = (
            source if isinstance(source, Link) else Link(source, self._baud, self._reset)
        )
        if wait is not None:
            link.source.patience = math.inf
        with closing(link):
            self._learner.prepare()
            with punctual(priority, core), suppress(EOFError):
                note = self.notes.append
                start = self._given.snapshot() if isinstance(self._given, Model) else None
                hooks = self._admit, partial(self._start_over, start)
                live = Live(link, self._learner, self._mapping, self._reply, note, *hooks)
                self._live = live
                note(f"Listening to {link.source.name}.")
                while self._taken < self._limit and self._stops < 2:
                    now = live.turn()
                    if self._stops or (wait is not None and now - live.heard_at > wait):
                        link.end()
                    self._keep(now)
            if self._taken < self._limit:
                live.finish()
            live.vet(final=True)

    def _replay(self, path: Path, pace: bool, priority: int | None, core: int | None) -> None:
        notes: list[str] = []
        self._learner.prepare()
        samples = self._learner.read_log(path, self._mapping, notes)
        self.notes += notes
        steps = np.nan_to_num(np.diff(samples[:, 0], prepend=np.nan))
        due = np.cumsum(np.clip(steps, 0, _LONGEST_PAUSE) * pace) + time.monotonic()
        with punctual(priority, core):
            while self._taken < min(len(samples), self._limit) and not self._stops:
                start, now = self._taken, time.monotonic()
                ready = int(np.searchsorted(due[start : start + BATCH], now, "right"))
                if ready:
                    self._learner.steps(samples[start : start + self._admit(ready)])
                    self._keep(now)
                else:
                    time.sleep(due[start] - now)

    def _admit(self, ready: int) -> int:
        count = ready if self._taken + ready <= self._limit else int(self._limit - self._taken)
        if self._recorder and self._taken + count >= TRIAL:
            self._recorder.start(self._learner.columns, self._learner.history)
            self._recorder.make_room(count)
        self._taken += count
        return count

    def _keep(self, now: float) -> None:
        # A stream that fails its first checks leaves no files in the way of the next try.
        if self._checkpoints and self._taken >= TRIAL and not self._learner.is_provisional:
            self._checkpoints.offer(self.model, now)

    def _close_files(self) -> None:
        for keeper in self._recorder, self._checkpoints:
            if keeper is not None:
                keeper.close()

    def _save(self) -> None:
        self._learner.settle()
        if self._recorder:
            self._recorder.start(self._learner.columns, self._learner.history)
            self._recorder.close()
        if self._checkpoints:
            self._checkpoints.save(self.model)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """A signal ends the loop between samples, and never in the middle of one."""
        with ExitStack() as undo:
            in_charge = threading.current_thread() is threading.main_thread()
            for name in ("SIGINT", "SIGTERM", "SIGHUP") if in_charge else ():
                number: Any = getattr(signal, name, None)
                if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                    before = signal.signal(number, lambda *_: self.stop())
                    undo.callback(signal.signal, number, before)
            yield
