"""All that `calibrate` and `stream` ask of an arm. Arrays are (n,), in the robot file's terms."""

import time
from typing import NamedTuple, Protocol

import numpy as np


class Command(NamedTuple):
    """Where the arm should be. One that takes positions reads `q` alone.

    Attributes:
        tau: The whole feed-forward, to add to the arm's feedback. None means the arm's own.
    """

    q: np.ndarray
    qd: np.ndarray
    tau: np.ndarray | None = None


class Reading(NamedTuple):
    """One measurement.

    Attributes:
        t: When it was made [s].
        tau: Joint torques. An arm that gives them is taken for torque-controlled.
        qd: Speeds, if they are measured well.
        target_q: The setpoints that the arm holds, if it can tell.
        temperature: [deg C].
        fault: What the arm itself says is wrong.
    """

    t: float
    q: np.ndarray
    tau: np.ndarray | None = None
    qd: np.ndarray | None = None
    target_q: np.ndarray | None = None
    temperature: np.ndarray | None = None
    fault: str = ""


class Device(Protocol):
    """An arm that keeps to its last command between calls, and after `close`.

    It may also have `travel`, (2, n) the lowest and highest positions that it will go to.
    """

    period: float

    def step(self, command: Command | None) -> Reading | None:
        """Wait for the next tick, send `command` if any, and measure. None is a lost reply."""

    def close(self) -> None:
        """Let go of the connection."""


class Metronome:
    """Ticks every `period` seconds. After a stall it goes on from now, and does not catch up."""

    def __init__(self, period: float) -> None:
        self._period, self._start = period, time.monotonic()
        self._due = self._start

    def wait(self) -> float:
        """Sleep until the next tick, and return the seconds since the start."""
        time.sleep(max(self._due - time.monotonic(), 0.0))
        now = time.monotonic()
        self._due = max(self._due, now - self._period / 2) + self._period
        return now - self._start
