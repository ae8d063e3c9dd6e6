"""Answer a microcontroller's samples over a serial port."""
# ruff: noqa: UP006, UP035, UP045

import os
import select
import signal
import sys
import threading
import time
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from edgeelm_export.board.motion import breaks, parabola, reach_for, unwrapped
from edgeelm_export.board.runtime import LESSON, Mistake
from edgeelm_export.board.tables import place_of
from edgeelm_export.board.wires import Frames, Lines, Sample

_SAVE_EVERY, _PUZZLED_AFTER = 60.0, 5.0  # [s]
_HEADROOM = 1.5  # an arm's replies stay within this much of the largest torque that it has learned


def _places(model: Any, channels: Sequence[str], names: Sequence[str], needed: bool) -> List[int]:
    """Of all the names among the channels; empty if one is missing."""
    places: Any = [place_of(model.facts, name, channels) for name in names]
    if needed and None in places:
        raise Mistake(
            f"The device sends no channel {names[places.index(None)]}. Send it under that name, "
            "in the model's units; or run `edgeelm stream --reply`, which converts."
        )
    return [] if None in places else places


class ServedPlant:
    """Replies with the prediction for a sample's inputs."""

    def __init__(self, model: Any, first: Sample, learning: bool) -> None:
        self._model, self._weight, self.limit = model, float(learning), np.inf
        self._inputs = _places(model, first.names, model.facts["inputs"], True)
        self._outputs = _places(model, first.names, model.facts["outputs"], learning)

    def answer(self, sample: Sample) -> np.ndarray:
        if not sample.follows:
            self._model.new_run()
        measured = sample.values[self._outputs] if self._outputs else np.nan
        return self._model.step(sample.values[self._inputs], measured, self._weight)

    def learn(self, sample: Sample) -> None:
        """`answer` has done so."""


class ServedArm:
    """Replies with feed-forward for the sample's target, or else with its predicted torque."""

    def __init__(self, model: Any, first: Sample, learning: bool) -> None:
        self._model, self._learning, n = model, learning, model.n_outputs
        if first.t is None:
            raise Mistake("The device sends no time. Add a channel called micros or millis.")

        def find(kinds: List[str], needed: bool = False) -> List[int]:
            names = [f"{kind}{j + 1}" for kind in kinds for j in range(n)]
            return _places(model, first.names, names, needed)

        prior = ["prior"] * (len(model.facts["inputs"]) > 3 * n)
        self._q, self._qd, self._qdd = find(["q"], True), find(["qd"]), find(["qdd"])
        self._tau, self._prior = find(["tau"], learning), find(prior, True)
        self._target = find(["target_q", "target_qd", "target_qdd", *prior])
        self._bounds = np.array(model.facts["plausible"][: n + len(self._qd)])
        self._longest = 2 * model.facts["most_reach"] + 1
        self._rows, self._count = np.zeros((2 * self._longest, len(first.names) + 1)), 0
        self._period, self._periods, self._unlearned = 0.01, 0, 0
        self._mean: Optional[np.ndarray] = None  # of the acceleration, over the last half window
        self.limit = _HEADROOM * np.array(model.facts["peak_torque"])
        model.new_run()
        self._states: Dict[str, Any] = {"reply": model.state, "learn": model.state}

    def _step(self, track: str, *arguments: Any) -> np.ndarray:
        """Each track has a hysteresis of its own."""
        self._model.state = self._states[track]
        torque, self._states[track] = self._model.step(*arguments), self._model.state
        return torque

    def _remember(self, sample: Sample) -> bool:
        """Keep the sample, with its time last, if its motion is readable."""
        if not (np.abs(sample.values[self._q + self._qd]) < self._bounds).all():
            return False
        rows = self._rows
        if self._count == len(rows):
            rows[: self._longest], self._count = rows[self._longest :], self._longest
        rows[self._count, :-1], rows[self._count, -1] = sample.values, sample.t
        if self._count:
            last = rows[max(self._count - 2, 0) : self._count + 1]
            t, qd = last[:, -1], last[:, self._qd] if self._qd else None
            if breaks(t, last[:, self._q], qd, self._period if self._periods else np.inf)[-1]:
                rows[0], self._count, self._periods = last[-1], 0, 0
            else:
                self._periods += 1
                self._period += (t[-1] - t[-2] - self._period) / min(self._periods, 64)
        self._count += 1
        return True

    def _motion(self, delayed: bool) -> Tuple[np.ndarray, np.ndarray, bool]:
        """The newest sample or the window's middle, its inputs, and whether they can be trusted."""
        if self._qd and self._qdd:
            row = self._rows[self._count - 1]
            return row, row[self._q + self._qd + self._qdd + self._prior], True
        reach = reach_for(self._model.facts, bool(self._qd), self._period)
        rows = self._rows[max(self._count - 2 * reach - 1, 0) : self._count]
        t, middle, full = rows[:, -1], len(rows) // 2, len(rows) > 2 * reach
        values = rows[:, self._qd] if self._qd else unwrapped(rows[:, self._q])
        slope, curve = parabola((t - t[middle])[None], (values - values[middle])[None])
        at = middle if delayed else -1
        row, derived = rows[at], (slope[0] if self._qd else curve[0]) * full
        qd = row[self._qd] if self._qd else slope[0] + (t[at] - t[middle]) * derived
        if not delayed:
            derived = self._led(derived, (t[at] - t[middle]) * curve[0], reach, full)
        qdd = row[self._qdd] if self._qdd else derived
        return row, np.concatenate([row[self._q], qd, qdd, row[self._prior]]), full

    def _led(self, qdd: np.ndarray, change: np.ndarray, reach: int, full: bool) -> np.ndarray:
        """`edgeelm.kernels.arm.acceleration_lead`, with the gain that the model had learned.

        Only a parabola through qd shows the acceleration's `change` since the window's middle.
        """
        if not full:
            self._mean = None
            return qdd
        self._mean = qdd if self._mean is None else self._mean + (qdd - self._mean) / reach
        trend = change if self._qd else qdd - self._mean
        return qdd + self._model.facts["leads"][bool(self._qd)] * trend

    def answer(self, sample: Sample) -> np.ndarray:
        if self._target:
            return self._step("reply", sample.values[self._target])
        self._fresh = self._remember(sample)
        return self._step("reply", self._motion(False)[1] if self._fresh else np.nan)

    def _cause(self, row: np.ndarray) -> np.ndarray:
        """The torque behind a row's motion, which follows it by the model's delay."""
        rows, when = self._rows[: self._count], row[-1] - self._model.facts["delay"]
        if when == row[-1]:
            return row[self._tau]
        return np.array([np.interp(when, rows[:, -1], rows[:, place]) for place in self._tau])

    def learn(self, sample: Sample) -> None:
        if not (self._learning and (self._remember(sample) if self._target else self._fresh)):
            return
        self._unlearned += 1
        if (self._unlearned + 0.5) * self._period >= LESSON:
            row, x, full = self._motion(True)
            weight, self._unlearned = min(self._unlearned * self._period, 10.0), 0
            learned = self._model.counts[0]
            if full:
                self._step("learn", x, self._cause(row), weight)
            if self._model.counts[0] > learned:
                self.limit = np.maximum(self.limit, _HEADROOM * np.abs(row[self._tau]))


class Server:
    """Turns the bytes from a device into replies. `names` are its channels, once they are known."""

    def __init__(self, model: Any, learning: bool, limit: Any = None) -> None:
        if limit and not (len(limit) in (1, model.n_outputs) and all(x > 0 for x in limit)):
            raise Mistake(f"--limit takes one positive number, or {model.n_outputs} of them.")
        self._model, self._learning, self._limit = model, learning, limit
        self._wires: List[Any] = [Frames(), Lines(model.facts)]
        self.names: Sequence[str] = ()

    def feed(self, data: bytes, send: Any) -> None:
        for wire in self._wires:
            for sample in wire.feed(data):
                if sample.names != self.names:
                    kind = ServedArm if self._model.kind == "arm" else ServedPlant
                    self.names, self._wires = sample.names, [wire]
                    self._handler = kind(self._model, sample, self._learning)
                reply = self._handler.answer(sample)
                if np.isfinite(reply).all():
                    limit = np.array(self._limit or self._handler.limit)
                    send(sample.reply(np.minimum(np.maximum(reply, -limit), limit)))
                self._handler.learn(sample)


class Sender:
    """Sends a reply whole or not at all, and never waits for a device that does not read."""

    def __init__(self, port: Any) -> None:
        self._port, self._rest, self.dropped = port, b"", 0

    def _write(self, data: bytes) -> bytes:
        """What is left. pyserial would spin on a full port, so ask first."""
        full = os.name == "posix" and not select.select([], [self._port], [], 0)[1]
        return data if full else data[self._port.write(data) :]

    def __call__(self, reply: bytes) -> None:
        self._rest = self._rest and self._write(self._rest)
        left = reply if self._rest else self._write(reply)
        if len(left) < len(reply):
            self._rest = left
        else:
            self.dropped += 1
            if self.dropped == 1:
                _say("The device does not read its replies, so they are dropped until it does.")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def serve(model: Any, name: str, baud: int, learned: Any, limit: Any) -> None:
    """Until Ctrl-C or SIGTERM. What is learned is saved each minute, and at the end."""
    server = Server(model, bool(learned), limit)
    try:
        import serial

        port = serial.serial_for_url(name, baud, timeout=0.1, write_timeout=0, exclusive=True)
    except ImportError:
        raise Mistake("--serial needs pyserial. Install it with `pip install pyserial`.") from None
    except ValueError as error:
        raise Mistake(f"Cannot open {name}: {error}. Check the port and --baud.") from None
    except OSError as error:
        if "lock" not in str(error):
            raise
        raise Mistake(f"Another program is using {name}. Stop it first.") from None
    send, stop, saver = Sender(port), threading.Event(), threading.Thread()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    if learned:
        model.save(learned)  # so that a wrong path shows now
    saved_at = time.monotonic()
    puzzled_at: Optional[float] = saved_at + _PUZZLED_AFTER
    _say(f"Serving {name}, once the device has named its channels.")
    try:
        while not stop.is_set():
            data = port.read(port.in_waiting or 1)
            server.feed(data, send)
            if data and puzzled_at and not server.names and time.monotonic() > puzzled_at:
                puzzled_at = None
                _say(
                    f"Bytes come, but nothing names a channel {model.facts['inputs'][0]}. Check "
                    "--baud, and have the device repeat its header or its frame of names."
                )
            if learned and time.monotonic() > saved_at + _SAVE_EVERY and not saver.is_alive():
                saver = threading.Thread(target=model.save, args=(learned, model.snapshot()))
                saver.start()
                saved_at = time.monotonic()
    finally:
        port.close()
        if saver.is_alive():
            saver.join()
        if learned:
            model.save(learned)
