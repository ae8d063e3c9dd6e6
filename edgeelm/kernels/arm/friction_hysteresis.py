"""Bring an arm's row of signals up to date; `edgeelm.models.arm.signals` gives its order.

The hysteresis states are play operators: z = clip(z + travel / play, -1, 1). Unlike Dahl's model
they do not drift when an encoder flickers at rest, so they remember how a joint was stopped.
"""

import math

import numpy as np

from edgeelm.kernels.arm.rows import qd_of
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles

PLAYS = (3e-4, 2e-3, 1e-2, 6e-2, 0.4)  # [rad or m]
LEAP = 0.2  # a move this large between two samples starts the states afresh [rad or m]
SLIDING = 0.05  # the speed at which fresh states are saturated [rad/s or m/s]
SPINNING = 50.0  # above this speed a sample may hide whole turns, so speed sets the states [rad/s]
FOLD = 512 * 2 * math.pi  # the span of the angles that a network is given [rad]


@routine(forceinline=True)
def wrapped(angle: float) -> float:
    """The same turn, within +-pi."""
    return angle - 2 * math.pi * np.rint(angle / (2 * math.pi))


@routine(forceinline=True)
def _folded(angle: float) -> float:
    """Keeps an angle that counts on within what float32 resolves and a network has seen."""
    return angle - FOLD * np.rint(angle * (1.0 / FOLD))


@routine
def advance(signals: Doubles, motion: Doubles, n: int, travel: Doubles) -> None:
    """Move to `motion`, which holds q, qd, qdd. Before the first sample, q in `signals` is NaN.

    `travel` is room for 3 n numbers.
    """
    n_axes, leapt, moved = 3 * n - 2, False, False
    for j in range(n):
        q = _folded(motion[j])
        travel[j], signals[j] = wrapped(q - signals[j]), q
        leapt |= not abs(travel[j]) <= LEAP
        moved |= travel[j] != 0.0
    for i in range(n, 3 * n):
        signals[i] = motion[i]
    for j in range(n - 1):
        travel[n + j], travel[2 * n - 1 + j] = travel[j] + travel[j + 1], travel[j] - travel[j + 1]
        signals[3 * n + j] = qd_of(motion, n)[j] + motion[n + j + 1]
        signals[4 * n - 1 + j] = qd_of(motion, n)[j] - motion[n + j + 1]
    states = shift(signals, 2 * n + n_axes)
    for axis in range(n_axes):
        sliding = signals[axis + (n if axis < n else 2 * n)] / SLIDING
        # A speed that reverses while nothing moves is a question about one pose, not a path.
        afresh = leapt or (not moved and abs(sliding) > 1.0 and sliding * states[axis] <= 0.0)
        afresh |= abs(sliding) > SPINNING / SLIDING
        own, step = shift(states, axis), travel[axis]
        if afresh:
            for scale in range(len(PLAYS)):
                own[scale * n_axes] = min(max(sliding, -1.0), 1.0)
        elif step > 0.0:  # only one bound can be reached
            for scale, play in enumerate(PLAYS):
                own[scale * n_axes] = min(own[scale * n_axes] + step * (1.0 / play), 1.0)
        else:
            for scale, play in enumerate(PLAYS):
                own[scale * n_axes] = max(own[scale * n_axes] + step * (1.0 / play), -1.0)
