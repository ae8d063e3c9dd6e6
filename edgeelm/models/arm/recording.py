"""An arm's log as the user's arrays, handed to the kernels a bounded piece at a time."""

import copy
import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm.savitzky_golay import Window, derive_rows, push_rows
from edgeelm.models import checks
from edgeelm.models.motion.gravity import is_in_turns
from edgeelm.models.motion.repairs import is_unmeasured, repaired
from edgeelm.models.motion.stamps import epoch_unit, later, likely_unit, usual_step
from edgeelm.models.motion.velocity import off_scale
from edgeelm.models.motion.view import MeasuredMotion, View

_PIECE = 16384
_ASSUMED_PERIOD = 0.01  # for a log with no clock, which then only sets what "recent" means
_CHECKED_ROWS = 20_000
FEWEST_STAMPS = 20  # whose steps show a clock's unit


@np.errstate(all="ignore")
def check_speeds(t: np.ndarray, q: np.ndarray, qd: np.ndarray) -> None:
    """Refuse speeds that follow the positions, but on quite another scale."""
    found = off_scale(View(MeasuredMotion(t.astype(float), q, qd)), qd)
    if len(found := found[np.isfinite(found)]):
        raise InputError(
            f"q changes {1 / found[0]:.2g} times as fast as qd says. Give t in seconds, q in "
            "radians or metres, and qd in those per second."
        )


def check_seconds(t: np.ndarray, must_derive: bool, online: bool = True) -> None:
    """Refuse a time that cannot be in seconds. With nothing to derive, it may count rows."""
    t = t[:_CHECKED_ROWS].astype(float)
    if not len(t := t[np.isfinite(t)]):
        return
    step = (usual_step(t) or 0.0) if len(t) >= FEWEST_STAMPS else 0.0
    unit = epoch_unit(float(np.median(t))) or likely_unit(step)
    if unit and (must_derive or (online and step != 1) or abs(t[-1]) > 1e15):
        raise InputError(
            f"t looks like {unit}: it reads {t[-1]:.6g}"
            f"{f', and steps by {step:.3g}' if step else ''}. Give t in seconds: multiply it by "
            f"{ {'ms': '1e-3', 'us': '1e-6', 'ns': '1e-9'}[unit] }."
        )


class CheckedLog:
    """Checked columns. `given` says whether qd, qdd and a prior are among them.

    `repeats` marks rows with no positions of their own, which are predicted as the row before.
    """

    def __init__(
        self,
        n_joints: int,
        t: ArrayLike | None,
        q: ArrayLike,
        tau: ArrayLike | None,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        prior: ArrayLike | None = None,
        repeats: np.ndarray | None = None,
    ) -> None:
        self._repeats, self._timed = repeats, t is not None
        self._n, rows = n_joints, len(checks.table("q", q, n_joints))
        named = {"q": q, "qd": qd, "qdd": qdd, "tau": tau, "prior": prior}
        self._columns = [
            None if values is None else checks.table(name, values, n_joints, rows)
            for name, values in named.items()
        ]
        self.given = qd is not None, qdd is not None, prior is not None
        if t is None and not all(self.given[:2]):
            raise InputError("t is needed to derive qd and qdd; give it, or give both of those")
        self._timed = t is not None
        t = _ASSUMED_PERIOD * np.arange(rows) if t is None else t
        self._t = checks.table("t", t, 1, rows)[:, 0]

    def __len__(self) -> int:
        return len(self._t)

    def __getitem__(self, rows: slice) -> "CheckedLog":
        part = copy.copy(self)
        part._t, part._columns = self._t[rows], [c if c is None else c[rows] for c in self._columns]
        part._repeats = None if self._repeats is None else self._repeats[rows]
        return part

    def scaled(self, factors: np.ndarray) -> "CheckedLog":
        """With each joint's position and its derivatives multiplied by its factor."""
        other = copy.copy(self)
        motion = [c if c is None else c * factors for c in self._columns[:3]]
        other._columns = motion + self._columns[3:]
        return other

    @np.errstate(all="ignore")
    def screened(self) -> "CheckedLog":
        """A user's arrays, checked and repaired as a log's are. Repairs are logged as warnings."""
        q, qd, qdd, tau, prior = self._columns
        self.check_time(online=False)
        motion, repairs = repaired(
            MeasuredMotion(self._t if self._timed else None, q, qd, qdd, tau)  # type: ignore[arg-type]
        )
        if tau is not None and np.isfinite(tau).any() and is_unmeasured(tau):
            raise InputError("tau is zero throughout, or all but zero, so it was not measured.")
        if tau is not None and is_in_turns(View(motion)):
            raise InputError("q looks like turns, since gravity repeats every 1. Give radians.")
        for text in repairs.notes.values():
            logging.getLogger("edgeelm").warning(text)
        t, q, qd, qdd, tau = motion
        return CheckedLog(self._n, t, q, tau, qd, qdd, prior, repairs.repeats)

    def check_time(self, online: bool = True) -> None:
        check_seconds(self._t, not all(self.given[:2]), online)

    def check_speeds(self) -> None:
        """Compare qd with q and t, where acceleration has to be derived from them."""
        if self.given[:2] == (True, False):
            q, qd = (column[:_CHECKED_ROWS] for column in self._columns[:2])  # type: ignore[index]
            check_speeds(self._t[:_CHECKED_ROWS], q, qd)

    @property
    def positions_and_torques(self) -> tuple[Any, Any]:
        return self._columns[0], self._columns[3]

    @cached_property
    def period(self) -> float:
        """The median time between the rows that have positions."""
        placed = np.isfinite(self.positions_and_torques[0][:, 0])
        return usual_step(self._t[placed].astype(float)) or _ASSUMED_PERIOD

    def later(self, values: np.ndarray, seconds: float) -> np.ndarray:
        """Each row's values so much later, if its run has them, and otherwise its own."""
        return later(values, self._t, self.period, seconds) if seconds and self._timed else values

    def pieces(self, margin: int = 0) -> Iterator[tuple[slice, np.ndarray, slice]]:
        """For each stretch: its place, kernel rows with a margin, and its place among those."""
        n = self._n
        for start in range(0, len(self), _PIECE):
            stop = min(start + _PIECE, len(self))
            wide = slice(max(start - margin, 0), min(stop + margin, len(self)))
            rows = np.zeros((wide.stop - wide.start, 5 * n + 1))
            for index, column in enumerate(self._columns):
                if column is not None:
                    rows[:, index * n : (index + 1) * n] = column[wide]
            rows[:, -1] = self._t[wide]
            yield slice(start, stop), rows, slice(start - wide.start, stop - wide.start)

    def _window(self, learned: Window) -> Window:
        """An empty one that smooths as `learned` does, if that had the same signal."""
        window = Window(self._n)
        window.has_speed, window.has_acceleration = self.given[:2]
        if window.has_speed == learned.has_speed:
            window.go_on_from(learned)
        return window

    def live(self, learned: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """`completed`, but from earlier rows only, as in `step`."""
        window = self._window(learned)
        for where, rows, _ in self.pieces():
            push_rows(window, rows, np.empty((2, rows.shape[1])))
            yield where, rows

    def completed(self, learned: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """Stretches of kernel rows with qd and qdd filled in, smoothed as they were in learning."""
        window, deriving = self._window(learned), not all(self.given[:2])
        for where, rows, wanted in self.pieces(
            margin=512 * (deriving or self._repeats is not None)
        ):
            if deriving:
                derive_rows(window, rows, self.period, np.empty(len(rows), np.int64))
            if self._repeats is not None:
                fresh = ~self._repeats[where.start - wanted.start :][: len(rows)]
                rows = rows[np.maximum.accumulate(np.arange(len(rows)) * fresh)]
            yield where, rows[wanted]
