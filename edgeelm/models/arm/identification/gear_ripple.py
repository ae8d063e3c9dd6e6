"""Find the torque ripple of a joint's gear and motor: a sine of many periods in each turn.

Its order is a peak in the periodogram of the joint's error against its own angle. Random nodes
would never hit it. At low speed it is what a good feed-forward still leaves to the feedback.
"""

import numpy as np
from scipy.ndimage import median_filter

from edgeelm.models.arm.nodes import Node, wave
from edgeelm.models.arm.signals import Signals

_LOWEST, _HIGHEST = 30, 1000  # periods in a turn
_BINS = 8192
_STANDS_OUT = 25.0  # power over that of the orders around it, which chance gives once in 3e7
_MOST = 3  # orders on one joint
# Slower, a joint may be stuck. Faster, the derived acceleration smooths the ripple's effect away.
_SLOWEST, _FAST = 0.03, 0.6  # [rad/s]


def ripple_nodes(
    signals: Signals, rows: np.ndarray, error: np.ndarray, joint: int
) -> tuple[dict[Node, float], np.ndarray]:
    """Nodes with their weights, and what they leave of `error`."""
    q, speed = rows[:, signals.position(joint)], np.abs(rows[:, signals.speed(joint)])
    weight = (speed > _SLOWEST) / (1 + (speed / _FAST) ** 4)
    bins = np.rint(q * (_BINS / (2 * np.pi))).astype(int) % _BINS
    nodes: dict[Node, float] = {}
    for _ in range(_MOST if weight.any() else 0):
        bound = 3 * np.sqrt(np.average(error**2, weights=weight))
        clipped = error.clip(-bound, bound)
        spectrum = np.fft.rfft(np.bincount(bins, weight * clipped, _BINS))[_LOWEST:_HIGHEST]
        power = np.abs(spectrum) ** 2
        power *= power > _STANDS_OUT * median_filter(power, 201, mode="mirror")
        turns = np.eye(signals.n_joints, dtype=int)[joint] * (order := _LOWEST + power.argmax())
        pair = [(wave(turns.tolist(), quarter),) for quarter in (0, 1)]
        if not power.any() or pair[0] in nodes:
            break
        waves = np.column_stack([np.sin(order * q), np.cos(order * q)])
        found = np.linalg.lstsq(waves * weight[:, None], clipped * weight, rcond=None)[0]
        nodes.update(zip(pair, found.tolist(), strict=True))
        error = error - waves @ found
    return nodes, error
