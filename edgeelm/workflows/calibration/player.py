"""Play motion on an arm and record it; and at any trouble, stop and hold."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeelm.devices import Command, Device, Reading
from edgeelm.errors import DeviceError
from edgeelm.streams.history import History
from edgeelm.streams.storage import Recorder
from edgeelm.workflows.calibration.contact import ContactWatch
from edgeelm.workflows.calibration.plan import Plan, Stage, first_reading
from edgeelm.workflows.notes import note

HOTTEST = 60.0  # [deg C]; the servos let go by themselves at 70 or 80
_LAG = 0.25  # a joint may trail by this long, besides the largest error [s]
_SILENCE, _DOUBT, _HOLDING = 0.2, 0.05, 0.5  # [s] without a reply; of a sign of trouble; to hold
_MOVED = 0.1  # since the plan was made [rad]


class Played(NamedTuple):
    """The ticks that had a reply. `effort` is the setpoint, or on a torque arm the torque."""

    t: np.ndarray
    q: np.ndarray
    effort: np.ndarray
    qd: np.ndarray | None
    desired: np.ndarray  # (3, rows, n)


class Player:
    """Guards and records everything that is sent to an arm, inside `holding_on_trouble`."""

    def __init__(self, device: Device, plan: Plan, record: Path | None, max_error: float) -> None:
        self._device, self._names, self._max_error = device, plan.arm.names, max_error
        self._reading = first = first_reading(device)
        if (np.abs(first.q - plan.start) > _MOVED).any():
            raise DeviceError("The arm has moved since its path was planned. Start again.")
        if trouble := self._own_trouble(first):
            raise DeviceError(f"Nothing was moved, as {trouble}.")
        self.takes_torque, self._has_speed = first.tau is not None, first.qd is not None
        self._contact = ContactWatch(plan.arm, device.period, plan.start, self.takes_torque)
        self._sent: Command | None = None
        self._recent = deque([plan.start], int(_LAG / device.period) + 1)
        self._silent = self._doubted = 0
        self._yields = self._interrupted = False
        signals = ["q", "tau" if self.takes_torque else "target_q", *["qd"] * self._has_speed]
        columns = ["t", *(f"{s}{j + 1}" for s in signals for j in range(len(self._names)))]
        self._history = History(len(columns))
        self._recorder = record and Recorder(record, lambda text: note([text]))
        self._columns = columns

    def play(
        self,
        stage: Stage,
        corrected: np.ndarray | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Played:
        """Play a stage, with `corrected` (ticks, n) setpoints or feed-forward torques if given."""
        rows, ticks = [], []
        for tick, desired in enumerate(stage.motion.swapaxes(0, 1)):
            if self._interrupted:
                raise DeviceError(f"Stopped by Ctrl-C during {stage.name}.")
            command = Command(desired[0], desired[1])
            if corrected is not None:
                command = command._replace(**{"tau" if self.takes_torque else "q": corrected[tick]})
            self._sent = command
            reading = self._device.step(command)
            if (row := self._record(reading, command)) is not None:
                rows.append(row)
                ticks.append(tick)
            if trouble := self._trouble(
                None if row is None else reading, command, desired, stage.leaning[tick]
            ):
                raise DeviceError(f"Stopped during {stage.name}, as {trouble}.")
            if progress is not None:
                progress(1)
        n, table = len(self._names), np.reshape(rows, (-1, len(self._columns)))
        t, q, effort, qd = np.hsplit(table, [1, 1 + n, 1 + 2 * n])
        return Played(t[:, 0], q, effort, qd if self._has_speed else None, stage.motion[:, ticks])

    def _record(self, reading: Reading | None, command: Command) -> np.ndarray | None:
        if reading is None:
            return None
        effort = reading.tau if self.takes_torque else reading.target_q
        parts: list[Any] = [
            reading.q,
            command.q if effort is None else effort,
            *[reading.qd] * self._has_speed,
        ]
        row = np.concatenate([[reading.t], *parts], dtype=float)
        if not np.isfinite(row).all():
            return None
        self._history.add(row.data)
        return row

    def _own_trouble(self, reading: Reading) -> str:
        if reading.temperature is not None and (heat := np.max(reading.temperature)) >= HOTTEST:
            name = self._names[np.argmax(reading.temperature)]
            return f"{name} is at {heat:.0f} C. Support the arm, switch it off and let it cool"
        return reading.fault

    def _trouble(
        self, reading: Reading | None, command: Command, desired: np.ndarray, leaning: bool
    ) -> str:
        """Why to stop, if there is a reason. One odd reading is none."""
        period = self._device.period
        self._recent.append(desired[0])
        self._silent = self._silent + 1 if reading is None else 0
        if reading is None:
            lost = self._silent > max(_SILENCE / period, 2)
            return "the arm stopped answering. Check its cable and power" if lost else ""
        self._reading, q = reading, np.asarray(reading.q)
        signal = np.asarray(reading.tau) if self.takes_torque else command.q - q
        excess = self._contact.excess(command.q, desired, signal, leaning)
        ends = self._recent[0], self._recent[len(self._recent) // 2], desired[0]
        error = np.maximum(np.min(ends, axis=0) - q, q - np.max(ends, axis=0))
        trouble = ""
        if error.max() > self._max_error:
            name = self._names[error.argmax()]
            trouble = f"{name} is {error.max():.2f} rad off its path. Free it, or raise --max-error"
        elif excess.max() > 1:
            trouble = f"{self._names[excess.argmax()]} felt a contact. Clear the arm's way"
        self._yields, trouble = bool(trouble), self._own_trouble(reading) or trouble
        self._doubted = self._doubted + 1 if trouble else 0
        return trouble if self._doubted > max(_DOUBT / period, 1) else ""

    def _hold(self) -> None:
        """Stand still. An arm that met something stays where it is, and so stops pushing."""
        if self._sent is None:
            return
        pose = np.array(self._reading.q if self._yields else self._sent.q, float)
        command = Command(pose, np.zeros_like(pose))
        for _ in range(int(_HOLDING / self._device.period)):  # again and again, as some get lost
            with suppress(Exception):
                self._record(self._device.step(command), command)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True

    @contextmanager
    def holding_on_trouble(self) -> Iterator[None]:
        """However the block ends, the arm holds still and the record is whole.

        A signal stops the arm between two ticks, and never in the middle of a packet.
        """
        with ExitStack() as undo:
            in_charge = threading.current_thread() is threading.main_thread()
            for name in ("SIGINT", "SIGTERM", "SIGHUP") if in_charge else ():
                if (number := getattr(signal, name, None)) is not None:
                    undo.callback(signal.signal, number, signal.signal(number, self._interrupt))
            if self._recorder:
                self._recorder.start(self._columns, self._history)
                undo.callback(self._recorder.close)
            undo.callback(self._hold)
            yield
