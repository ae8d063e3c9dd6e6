"""An arm's log as the user's arrays, handed to the kernels a bounded piece at a time."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm.savitzky_golay import Window, derive_rows
from edgeelm.models import checks

_PIECE = 16384
_ASSUMED_PERIOD = 0.01  # for a log with no clock, which then only sets what "recent" means
_CHECKED_ROWS = 20_000


def check_speeds(t: np.ndarray, q: np.ndarray, qd: np.ndarray) -> None:
    """Refuse speeds that follow the positions of consecutive rows, but on quite another scale."""
    with np.errstate(all="ignore"):
        steps = np.diff(q.astype(float), axis=0) / np.diff(t.astype(float))[:, None]
        ratios = steps / (qd[1:] + qd[:-1]) * 2
    ratios = ratios[np.abs(qd[1:]) >= 0.5 * np.abs(qd).max(initial=0, where=np.isfinite(qd))]
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) < 20:
        return
    low, middle, high = np.quantile(ratios, [0.1, 0.5, 0.9])
    if 0 < high < 2 * low and not 0.2 < middle < 5:
        raise InputError(
            f"q changes {middle:.2g} times as fast as qd says. Give t in seconds, q in radians or "
            "metres, and qd in those per second."
        )


class Recording:
    """Checked columns. `given` says whether qd, qdd and a prior are among them."""

    def __init__(
        self,
        n_joints: int,
        t: ArrayLike | None,
        q: ArrayLike,
        tau: ArrayLike | None,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        prior: ArrayLike | None = None,
    ) -> None:
        self._n, rows = n_joints, len(checks.table("q", q, n_joints))
        named = {"q": q, "qd": qd, "qdd": qdd, "tau": tau, "prior": prior}
        self._columns = [
            None if values is None else checks.table(name, values, n_joints, rows)
            for name, values in named.items()
        ]
        self.given = qd is not None, qdd is not None, prior is not None
        if t is None and not all(self.given[:2]):
            raise InputError("t is needed to derive qd and qdd; give it, or give both of those")
        t = _ASSUMED_PERIOD * np.arange(rows) if t is None else t
        self._t = checks.table("t", t, 1, rows)[:, 0]

    def __len__(self) -> int:
        return len(self._t)

    def __getitem__(self, rows: slice) -> "Recording":
        part = copy.copy(self)
        part._t, part._columns = self._t[rows], [c if c is None else c[rows] for c in self._columns]
        return part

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
        """The median time between rows."""
        with np.errstate(invalid="ignore"):
            steps = np.diff(self._t.astype(float))
        steps = steps[(steps > 0) & np.isfinite(steps)]
        return float(np.median(steps)) if len(steps) else _ASSUMED_PERIOD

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

    def completed(self, learned: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """Stretches of kernel rows with qd and qdd filled in, smoothed as they were in learning."""
        window = Window(self._n)
        window.has_speed, window.has_acceleration = self.given[:2]
        if window.has_speed == learned.has_speed:
            window.smoothing = learned.smoothing
        deriving = not all(self.given[:2])
        for where, rows, wanted in self.pieces(margin=512 * deriving):
            if deriving:
                derive_rows(window, rows, self.period, np.empty(len(rows), np.int64))
            yield where, rows[wanted]
