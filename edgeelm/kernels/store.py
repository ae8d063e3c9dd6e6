"""A bounded, diverse store of an arm's samples, for growing new nodes.

Rows are spaced evenly in progress, a mix of time and distance moved that all but stops at rest.
When the store is full, every other row goes and the spacing doubles.
"""

import numpy as np

from edgeelm.kernels.compiler import routine
from edgeelm.kernels.hysteresis import wrapped
from edgeelm.kernels.simd import shift
from edgeelm.kernels.structs import Doubles, Singles, Struct, zeros

CAPACITY = 4096
_IDLE_SPEED = 0.5  # progress a second when barely moving [rad/s]
_STILL = 0.01  # [rad or m]


class Store(Struct):
    """A row is signals, torque less the prior, the payload's part of that, and a time.

    The load among these signals is the prior alone: growth works out the rest anew.
    """

    width: int
    rows: Singles
    count: int
    spacing: float
    progress: float
    due: float
    anchor: Doubles  # where the arm last was seen to move
    still_for: float

    saved = ("rows", "count", "spacing", "progress", "due", "anchor", "still_for")

    def __init__(self, n_joints: int, n_signals: int) -> None:
        super().__init__(width=n_signals + 2 * n_joints + 1, spacing=0.004, anchor=zeros(n_joints))
        self.rows = np.zeros((CAPACITY, self.width), np.float32)

    def limits(self) -> dict[str, int]:
        return {"count": CAPACITY}


@routine
def pace(store: Store, motion: Doubles, n: int, dt: float) -> float:
    """The progress that a sample of q and qd makes."""
    speed, moved = 0.0, False
    for j in range(n):
        speed += motion[n + j] ** 2
        moved |= abs(wrapped(motion[j] - store.anchor[j])) > _STILL
    store.still_for = 0.0 if moved else store.still_for + dt
    for j in range(n if moved else 0):
        store.anchor[j] = motion[j]
    return dt * (_IDLE_SPEED + min(np.sqrt(speed), 10.0)) / (1.0 + store.still_for / 2.0)


@routine
def offer(store: Store, row: Doubles, progress: float) -> None:
    """Keep the row if it is due."""
    store.progress += progress
    if store.progress < store.due:
        return
    width = store.width
    if store.count == CAPACITY:
        for i in range(1, CAPACITY // 2):
            target, source = shift(store.rows, i * width), shift(store.rows, 2 * i * width)
            for column in range(width):
                target[column] = source[column]
        store.count, store.spacing = CAPACITY // 2, 2 * max(store.spacing, store.due / CAPACITY)
    target = shift(store.rows, store.count * width)
    for column in range(width):
        target[column] = row[column]
    store.count += 1
    store.due = max(store.due + store.spacing, store.progress)
