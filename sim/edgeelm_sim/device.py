"""A simulated arm's controller board, on a pseudo-terminal."""

import os
import time
from contextlib import suppress

import numpy as np

from edgeelm.errors import InputError
from edgeelm.streams import frames
from edgeelm_sim.controllers import ComputedTorque
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.simulation import Desired, Simulation

_SIGNALS = ("q", "qd", "tau", "target_q", "target_qd", "target_qdd")
_OLDEST_REPLY = 0.05  # [s]
_BUFFER = 2**16  # bytes; samples that find it full are lost


class Device:
    """A controller that sends each sample in real time, and stands still while no one listens.

    A fresh reply is used as feed-forward under PD feedback. Without one, the nominal model is.

    Attributes:
        path: The serial port to open.
        uses_replies: Whether the last torque came from a reply.
    """

    def __init__(self, simulation: Simulation, *, text: bool = False) -> None:
        if os.name != "posix":
            raise InputError("--serve needs pseudo-terminals. Run it under WSL, or use -o LOG.")
        import tty

        self._fallback, self._text = ComputedTorque(simulation), text
        self._fallback(simulation.measured, simulation.desired)  # loads its kernels
        self._n = len(simulation.arm.names)
        self._names = [f"{signal}{j + 1}" for signal in _SIGNALS for j in range(self._n)]
        self._master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(self._master, False)
        self.path, self.uses_replies = os.ttyname(slave), False
        os.close(slave)
        self._frames, self._lines = frames.FrameReader(), frames.Splitter(b"\n", 4096)
        self._unsent, self._sequence = b"", 0
        self._start: float | None = None  # when time zero was, on the wall clock
        self._named_at = -np.inf
        self._reply, self._answered_at = np.zeros(self._n), -np.inf

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        self._wait_for(desired.t)
        if measured.fresh:
            self._send(measured.t, np.concatenate([measured.row[1:], *desired[1:]]).tolist())
        self._sequence += 1
        self.uses_replies = measured.t - self._answered_at < _OLDEST_REPLY
        if self.uses_replies:
            return self._fallback.feedback(measured, desired) + self._reply
        return self._fallback(measured, desired)

    def close(self) -> None:
        time.sleep(0.2)  # closing throws away what the other side has yet to read
        os.close(self._master)

    def _wait_for(self, t: float) -> None:
        if self._start is not None:
            time.sleep(max(self._start + t - time.monotonic(), 0.0))
        while not self._receive(t):
            self._start, self._named_at, self._unsent = None, -np.inf, b""
            time.sleep(0.05)
        if self._start is None:
            self._start = time.monotonic() - t

    def _receive(self, now: float) -> bool:
        """Take the replies that have come. False if no program has the port open."""
        try:
            data = os.read(self._master, _BUFFER)
        except BlockingIOError:
            return True
        except OSError:
            return False
        replies = []
        for line in self._lines.feed(data) if self._text else ():
            with suppress(ValueError):
                replies.append([float(cell) for cell in line.split(b",")])
        for frame in () if self._text else self._frames.feed(data):
            age = (round(now * 1e6) - frame.micros + 2**31) % 2**32 - 2**31
            replies += [[now - age * 1e-6, *frame.values]] * (frame.kind == frames.REPLY)
        for t, *torque in replies:
            if len(torque) == self._n and np.isfinite(torque).all():
                self._answered_at, self._reply[:] = t, torque
        return bool(data)

    def _send(self, t: float, values: list[float]) -> None:
        micros, naming = round(t * 1e6), t - self._named_at >= 1.0
        if self._text:
            names = (",".join(["t", *self._names]) + "\n").encode()
            sample = (",".join([f"{t:.6f}", *(f"{value:.8g}" for value in values)]) + "\n").encode()
        else:
            names = frames.encode_names(self._names, self._sequence, micros) if naming else b""
            sample = frames.encode_values(frames.SAMPLE, self._sequence, micros, values)
        self._named_at = t if naming else self._named_at
        if len(self._unsent) < _BUFFER:
            self._unsent += names + sample if naming else sample
        with suppress(OSError):
            self._unsent = self._unsent[os.write(self._master, self._unsent) :]
