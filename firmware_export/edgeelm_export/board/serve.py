"""Answer a microcontroller's samples, which come in edgeelm's binary frames. run.py calls this."""
# ruff: noqa: UP006, UP035, UP045

import collections
import signal
import sys
import threading
import time
from typing import Any, Deque, Dict, List, Optional, Sequence, Tuple

import frames
import numpy as np
from run import Mistake, breaks, key, parabola, reach_for, wrapped

_SAVE_EVERY = 60.0  # [s]


def _places(channels: Sequence[str], names: Sequence[str], needed: bool) -> Optional[List[int]]:
    keys = list(map(key, channels))
    for name in names:
        if key(name) not in keys:
            if needed:
                raise Mistake(f"The device sends no channel {name}. Add it to its names.")
            return None
    return [keys.index(key(name)) for name in names]


class Plant:
    """Replies with the prediction for a sample's inputs."""

    def __init__(self, model: Any, channels: Sequence[str], learning: bool) -> None:
        self._model, self._weight = model, float(learning)
        self._inputs = _places(channels, model.facts["input_names"], True)
        self._outputs = _places(channels, model.facts["output_names"], learning)

    def answer(self, t: float, sample: np.ndarray, follows: bool) -> np.ndarray:
        if not follows:
            self._model.new_run()
        measured = sample[self._outputs] if self._outputs else np.nan
        return self._model.step(sample[self._inputs], measured, self._weight)

    def learn(self) -> None:
        """`answer` has done so."""


class Arm:
    """Replies with feed-forward for the sample's target, or else with its predicted torque."""

    def __init__(self, model: Any, channels: Sequence[str], learning: bool) -> None:
        self._model, self._learning, n = model, learning, model.n_outputs

        def find(kinds: List[str], needed: bool = False) -> Optional[List[int]]:
            return _places(channels, [f"{k}{j + 1}" for k in kinds for j in range(n)], needed)

        prior = ["prior"] * (len(model.facts["input_names"]) > 3 * n)
        self._q, self._qd, self._qdd = find(["q"], True), find(["qd"]), find(["qdd"])
        self._tau, self._prior = find(["tau"], learning), find(prior, True)
        self._target = find(["target_q", "target_qd", "target_qdd", *prior])
        self._window: Deque[Tuple[float, np.ndarray]] = collections.deque(
            maxlen=2 * model.facts["most_reach"] + 1
        )
        self._period, self._periods, self._fresh = 0.01, 0, False
        model.new_run()
        self._states: Dict[str, Any] = {"reply": model.state, "learn": model.state}

    def _step(self, track: str, *arguments: Any) -> np.ndarray:
        """Each track has a hysteresis of its own."""
        self._model.state = self._states[track]
        torque, self._states[track] = self._model.step(*arguments), self._model.state
        return torque

    def _remember(self, t: float, sample: np.ndarray) -> None:
        if self._window:
            before, q = self._window[-1][0], np.array([self._window[-1][1], sample])[:, self._q]
            if breaks(np.array([before, t]), q, self._period if self._periods else np.inf)[0]:
                self._window.clear()
                self._periods = 0
            else:
                self._periods += 1
                self._period += (t - before - self._period) / min(self._periods, 64)
        self._window.append((t, sample))

    def _motion(self, delayed: bool) -> Tuple[np.ndarray, np.ndarray, bool]:
        """The newest sample or the window's middle, its inputs, and whether they can be trusted."""
        complete = bool(self._qd and self._qdd)
        size = 1 if complete else 2 * reach_for(self._model.facts, bool(self._qd), self._period) + 1
        t, rows = map(np.array, zip(*list(self._window)[-size:]))  # noqa: B905
        middle, full = len(t) // 2, len(t) == size
        change = (rows - rows[middle])[None, :, self._qd or self._q]
        slope, curve = parabola((t - t[middle])[None], change if self._qd else wrapped(change))
        at = middle if delayed else -1
        row, derived = rows[at], (slope[0] if self._qd else curve[0]) * full
        qd = row[self._qd] if self._qd else slope[0] + (t[at] - t[middle]) * derived
        qdd = row[self._qdd] if self._qdd else derived
        return row, np.concatenate([row[self._q], qd, qdd, row[self._prior]]), full

    def answer(self, t: float, sample: np.ndarray, follows: bool) -> np.ndarray:
        self._fresh = (np.abs(sample[(self._q or []) + (self._qd or [])]) < 1e6).all()
        if self._fresh:
            self._remember(t, sample)
        if self._target:
            return self._step("reply", sample[self._target])
        return self._step("reply", self._motion(False)[1] if self._fresh else np.nan)

    def learn(self) -> None:
        if self._learning and self._fresh:
            row, x, full = self._motion(True)
            if full:
                self._step("learn", x, row[self._tau], min(max(self._period, 1e-6), 10.0))


class Server:
    """Turns the bytes from a device into replies."""

    def __init__(self, model: Any, learning: bool) -> None:
        self._model, self._learning, self._reader = model, learning, frames.FrameReader()
        self._names: Sequence[str] = ()
        self._last, self._t = frames.Frame(0, 0, 0, b""), 0.0

    def feed(self, data: bytes, send: Any) -> None:
        for frame in self._reader.feed(data):
            if frame.kind == frames.NAMES and frame.names != self._names:
                self._names = frame.names
                kind = Arm if self._model.kind == "arm" else Plant
                self._handler = kind(self._model, self._names, self._learning)
            elif frame.kind == frames.SAMPLE and 0 < len(frame.payload) == 4 * len(self._names):
                self._t += 1e-6 * ((frame.micros - self._last.micros + 2**31) % 2**32 - 2**31)
                follows, self._last = (frame.sequence - self._last.sequence) % 2**32 == 1, frame
                reply = self._handler.answer(self._t, np.array(frame.values), follows)
                if np.isfinite(reply).all():
                    send(frames.encode_values(frames.REPLY, frame.sequence, frame.micros, reply))
                self._handler.learn()


def serve(model: Any, name: str, baud: int, learned: Any) -> None:
    """Until Ctrl-C or SIGTERM. What is learned is saved each minute, and at the end."""
    try:
        import serial

        port = serial.serial_for_url(name, baud, timeout=0.1, write_timeout=0.1)
    except ImportError:
        raise Mistake("--serial needs pyserial. Install it with `pip install pyserial`.") from None
    except ValueError as error:
        raise Mistake(f"Cannot open {name}: {error}. Check the port and --baud.") from None
    server, stop, saver = Server(model, bool(learned)), threading.Event(), threading.Thread()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    if learned:
        model.save(learned)  # so that a wrong path shows now
    saved_at = time.monotonic()
    print(f"Serving {name}, once the device has named its channels.", file=sys.stderr, flush=True)
    try:
        while not stop.is_set():
            server.feed(port.read(port.in_waiting or 1), port.write)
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
