"""Write ordinary mishaps into an arm's log, simulated or real, to try a learner on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SIGNAL_FAULTS = "stuck", "zero", "clipped", "drifting", "code", "nan"
KINDS = (*SIGNAL_FAULTS, "brake", "hard_stop", "clock_jump", "rehoming")
_ERROR_CODES = 32767.0, -32768.0, 65535.0, -999.0, -1.0


class Rows(NamedTuple):
    """A log in the order that `ArmModel.partial_fit` takes it."""

    t: np.ndarray
    q: np.ndarray
    tau: np.ndarray
    qd: np.ndarray

    def between(self, start: int, end: int) -> "Rows":
        """A copy of some rows."""
        return Rows(*(column[start:end].copy() for column in self))


@dataclass(frozen=True)
class Mishap:
    """One thing that goes wrong, from the first row of a stretch on.

    Attributes:
        kind: One of `KINDS`. A brake stops the arm, with its drives off. A hard stop holds a joint
            while its drive pushes on. A re-homed encoder stays so.
        rows: For how long.
        signal: "q", "qd" or "tau", for the `SIGNAL_FAULTS`.
        joint: From 0; None for all.
        size: From -1 to 1: how far a signal drifts or is clipped, and the like.
    """

    kind: str
    rows: int
    signal: str = "tau"
    joint: int | None = None
    size: float = 1.0

    @classmethod
    def drawn(cls, rng: np.random.Generator, n_joints: int, most_rows: int) -> "Mishap":
        """Half last from one row to `most_rows` evenly in the logarithm, and half evenly."""
        kind = rng.choice(KINDS, p=[0.16, 0.12, 0.12, 0.2, 0.12, 0.03, 0.07, 0.08, 0.04, 0.06])
        rows = most_rows ** rng.random() if rng.random() < 0.5 else most_rows * rng.random()
        one = kind in ("hard_stop", "rehoming") or (kind in SIGNAL_FAULTS and rng.random() < 0.6)
        joint = int(rng.integers(n_joints)) if one else None
        signal = rng.choice(["tau", "tau", "q", "qd"])
        size = rng.choice([-1, 1]) * 10 ** rng.uniform(-1.5, 0)
        return cls(str(kind), max(int(rows), 1), str(signal), joint, float(size))

    def shift(self, n_joints: int) -> np.ndarray:
        """What is added to the positions for good."""
        return np.eye(n_joints)[self.joint or 0] * 0.3 * self.size * (self.kind == "rehoming")

    def inject(self, log: Rows, whole: Rows, rng: np.random.Generator) -> Rows:
        """A changed copy of `log`, which is a stretch of `whole`. A brake makes it longer."""
        log, during = log.between(0, len(log.t)), slice(self.rows)
        joints = slice(None) if self.joint is None else [self.joint]
        if self.kind == "brake":
            return self._braked(log, whole, rng)
        if self.kind == "rehoming":
            log.q[...] += self.shift(log.q.shape[1])
        elif self.kind == "clock_jump":
            log.t[during] += np.sign(self.size) * 1e6 ** abs(self.size)
        elif self.kind == "hard_stop":
            q, j = log.q[during], self.joint or 0
            depth = np.maximum(np.sign(self.size) * (q[:, j] - q[0, j]), 0)
            log.q[during, j] -= np.sign(self.size) * depth
            log.qd[during, j] *= depth == 0
            push = np.abs(whole.tau[:, j]).max() * np.tanh(depth / 0.02)
            log.tau[during, j] += np.sign(self.size) * push
        else:
            values, usual = getattr(log, self.signal), getattr(whole, self.signal)[:, joints]
            values[during, joints] = self._false(values[during, joints], usual, rng)
        return log

    def _false(self, true: np.ndarray, usual: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.kind == "clipped":
            tail = 0.4 * abs(self.size) ** 0.5
            return np.clip(true, *np.quantile(usual, [tail, 1 - tail], axis=0))
        if self.kind == "drifting":
            return true + np.outer(np.linspace(0, self.size, len(true)), usual.std(axis=0))
        held = {"stuck": true[0], "zero": 0.0, "code": rng.choice(_ERROR_CODES), "nan": np.nan}
        return np.broadcast_to(held[self.kind], true.shape)

    def _braked(self, log: Rows, whole: Rows, rng: np.random.Generator) -> Rows:
        period, still = np.median(np.diff(log.t)), np.zeros((self.rows, log.q.shape[1]))
        noise = np.median(np.abs(np.diff(whole.tau, axis=0)), axis=0) * (self.size > 0)
        t = np.r_[log.t[0] + period * np.arange(self.rows), log.t + period * self.rows]
        parked = still + log.q[0], noise * rng.normal(size=still.shape), still
        return Rows(t, *(np.vstack(pair) for pair in zip(parked, log[1:], strict=True)))
