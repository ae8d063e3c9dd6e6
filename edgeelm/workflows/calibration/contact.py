"""Notice a contact while there is no model yet, from the commanded motion alone.

A joint's tracking error, or its torque, is regressed on a few terms of the commands: the robot
file's torque, a tool's weight, friction, and lags of several lengths. The regression is Bayesian,
so it knows how far off it may be on motion that it has not seen. A contact lies beyond that.
"""

import numpy as np

from edgeelm_sim.arm import Arm
from edgeelm_sim.links import RigidBodies

_LAGS = np.array([0.02, 0.06, 0.15])[:, None]  # [s]
_STICKING = 0.5  # [s]
_PLAY = 0.01  # the travel in which friction reverses [rad]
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
        self._tool_weight = 0.2 * arm.links.mass.sum() * arm.links.gravity  # that the file lacks
        self._per_lag = 3 * arm.size if by_torque else np.ones(n)
        self._sent, self._sliding = start, np.zeros(n)
        self._low, self._high = np.zeros((2, n))
        size = 6 + len(_LAGS)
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
        extra = -self._tool_weight @ self._bodies.jacobian(desired[0]) * self._per_torque
        self._sliding = sliding = (self._sliding + (sent - self._sent) / _PLAY).clip(-1, 1)
        self._sent = sent
        loads = [torque, extra, 0.3 * sliding * np.abs(torque)]
        small = self._least * [sliding, desired[2] / 2, np.ones(len(sent))]
        terms = np.vstack([loads, small, lags * self._per_lag]).T
        solved = np.linalg.solve(self._gram, np.stack([self._moments, terms], axis=2))
        expected, variance = np.einsum("jk,jki->ij", terms, solved)
        left, noise = signal - expected, (self._least / _SIGMAS) ** 2
        allowed = _SIGMAS * np.sqrt(np.maximum(self._squares / self._weight, noise) + variance)
        allowed = np.maximum(allowed, _SOFT * self._largest)
        # A joint that sticks answers a change of load late, so any recent expectation will do.
        ease = self._period / (self._period + _STICKING)
        self._low = np.minimum(self._low + ease * (expected - self._low), expected)
        self._high = np.maximum(self._high + ease * (expected - self._high), expected)
        beyond = np.abs(signal - signal.clip(self._low, self._high))
        if (beyond < allowed).all():
            self._largest = np.maximum(self._largest, np.abs(expected))
            share = self._period / _INDEPENDENT
            weighted = terms * (share / noise)[:, None]
            self._gram += weighted[:, :, None] * terms[:, None]
            self._moments += weighted * signal[:, None]
            self._squares += share * left**2 * noise / (noise + variance)
            self._weight += share
        return beyond / allowed
