"""Notice a contact while there is no model yet, from the commanded motion alone.

A joint's tracking error, or its torque, is regressed on a few terms of the commands: the robot
file's torque, friction, and lags of several lengths. The regression is Bayesian, so it knows how
far off it may be on motion that it has not seen, and a contact is what lies beyond that.
"""

import numpy as np

from edgeelm_sim.arm import Arm
from edgeelm_sim.links import RigidBodies

_LAGS = np.array([0.02, 0.06, 0.15])[:, None]  # [s]
_LEAST_ERROR, _LEAST_TORQUE = 0.035, 0.1  # twice a cheap gear's play [rad]; of a drive's size
_SOFT = 0.35  # of the largest signal so far: a soft servo gives way further, also to its own jolts
_SIGMAS, _INDEPENDENT = 4.0, 0.1  # and the time between errors that count as independent [s]


class ContactWatch:
    """Call `excess` once a tick. `by_torque` watches torques, and not tracking errors."""

    def __init__(self, arm: Arm, period: float, start: np.ndarray, by_torque: bool) -> None:
        n, self._period = len(start), period
        self._bodies, self._lagging = RigidBodies(arm.links), np.tile(start, (len(_LAGS), 1))
        self._least = _LEAST_TORQUE * arm.size if by_torque else np.full(n, _LEAST_ERROR)
        # Each term is scaled to what it may plausibly add, so that every weight's prior is 1.
        self._per_torque = np.ones(n) if by_torque else 0.3 / arm.size
        self._per_lag = 3 * arm.size if by_torque else np.ones(n)
        size = 4 + len(_LAGS)
        self._gram, self._moments = np.tile(np.eye(size), (n, 1, 1)), np.zeros((n, size))
        self._squares, self._largest, self._weight = np.zeros(n), np.zeros(n), 1.0

    def excess(
        self, sent: np.ndarray, desired: np.ndarray, signal: np.ndarray, leaning: bool
    ) -> np.ndarray:
        """(n,) how far `signal` is from the expected; over 1 is a contact. The rest is learned.

        `sent` is the position just commanded, and `desired` (3, n) the motion that it is for.
        An arm that is `leaning` on something is neither judged nor learned.
        """
        self._lagging += (sent - self._lagging) * self._period / (self._period + _LAGS)
        if leaning:
            return np.zeros(len(sent))
        lags = sent - self._lagging
        torque = self._bodies.torque(*desired) * self._per_torque
        small = self._least * [np.tanh(lags[1] / 0.002), desired[2] / 2, np.ones(len(sent))]
        terms = np.vstack([torque, small, lags * self._per_lag]).T
        solved = np.linalg.solve(self._gram, np.stack([self._moments, terms], axis=2))
        expected, variance = np.einsum("jk,jki->ij", terms, solved)
        left, noise = signal - expected, (self._least / _SIGMAS) ** 2
        allowed = _SIGMAS * np.sqrt(np.maximum(self._squares / self._weight, noise) + variance)
        allowed = np.maximum(allowed, _SOFT * self._largest)
        if (np.abs(left) < allowed).all():
            self._largest = np.maximum(self._largest, np.abs(expected))
            share = self._period / _INDEPENDENT
            weighted = terms * (share / noise)[:, None]
            self._gram += weighted[:, :, None] * terms[:, None]
            self._moments += weighted * signal[:, None]
            self._squares += share * left**2 * noise / (noise + variance)
            self._weight += share
        return np.abs(left) / allowed
