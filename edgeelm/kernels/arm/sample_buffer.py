"""A bounded, diverse buffer of an arm's samples, for refits.

Rows are spaced evenly in excitation, a mix of time and distance moved that all but stops at rest.
When the buffer is full, every other row goes and the spacing doubles.
"""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.rows import qd_of
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Indices, Singles, Struct, zeros

CAPACITY = 4096
_IN_ORDER = np.arange(CAPACITY, dtype=np.int32)
_IDLE_SPEED = 0.5  # excitation a second when barely moving [rad/s]
_STILL = 0.01  # [rad or m]


class SampleBuffer(Struct):
    """A row is signals, torque less the prior, the payload's part of that, and a time.

    The load among these signals is the prior alone: a refit works out the rest anew.
    """

    width: int
    slots: Singles
    order: Indices  # each row's slot, so that no step has to move the rows
    count: int
    lent: bool  # another thread has yet to copy the rows, so they must not be thinned
    thinnings: int  # how often every other row has gone
    spacing: float
    excitation: float
    due: float
    anchor: Doubles  # where the arm last was seen to move
    still_for: float

    saved = ("rows", "count", "thinnings", "spacing", "excitation", "due", "anchor", "still_for")

    def __init__(self, n_joints: int, n_signals: int) -> None:
        super().__init__(width=n_signals + 2 * n_joints + 1, spacing=0.004, anchor=zeros(n_joints))
        self.slots, self.order = np.zeros((CAPACITY, self.width), np.float32), _IN_ORDER.copy()

    @property
    def rows(self) -> np.ndarray:
        """The slots, put in order. Later steps may thin them, so ask again after those."""
        if not np.array_equal(self.order, _IN_ORDER):
            self.rows = self.slots[self.order]
        return self.slots

    @rows.setter
    def rows(self, values: np.ndarray) -> None:
        self.slots, self.order[...] = np.array(values, np.float32, order="C"), _IN_ORDER

    def limits(self) -> dict[str, int]:
        return {"count": CAPACITY}


@routine
def excitation_increment(buffer: SampleBuffer, motion: Doubles, n: int, dt: float) -> float:
    """The excitation of a sample of q and qd."""
    speed, moved = 0.0, False
    for j in range(n):
        speed += qd_of(motion, n)[j] ** 2
        moved |= abs(wrapped(motion[j] - buffer.anchor[j])) > _STILL
    buffer.still_for = 0.0 if moved else buffer.still_for + dt
    for j in range(n if moved else 0):
        buffer.anchor[j] = motion[j]
    return dt * (_IDLE_SPEED + min(np.sqrt(speed), 10.0)) / (1.0 + buffer.still_for / 2.0)


@routine
def offer(buffer: SampleBuffer, row: Doubles, excitation: float) -> None:
    """Keep the row if it is due."""
    buffer.excitation += excitation
    if buffer.excitation < buffer.due:
        return
    width, order = buffer.width, buffer.order
    if buffer.count == CAPACITY:
        for i in range(1, CAPACITY // 2):
            order[i], order[2 * i] = order[2 * i], order[i]
        buffer.thinnings += 1
        buffer.count, buffer.spacing = CAPACITY // 2, 2 * max(buffer.spacing, buffer.due / CAPACITY)
    target = shift(buffer.slots, order[buffer.count] * width)
    for column in range(width):
        target[column] = row[column]
    buffer.count += 1
    buffer.due = max(buffer.due + buffer.spacing, buffer.excitation)
