"""Where each signal lies among the inputs of an arm's network."""

from dataclasses import dataclass

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS

_IDLE = 0.1  # a load's RMS over the spread of its joint's torque


@dataclass(frozen=True)
class Signals:
    """The order is q, qd, qdd, coupled speeds, hysteresis states by scale, then load.

    Friction acts on axes: each joint, then the sums and then the differences of neighbouring
    joints, which are the motors of differential wrists and cable drives. A joint's load is the
    torque known without the network: rigid body, payload and the user's prior.
    """

    n_joints: int

    @property
    def n_axes(self) -> int:
        return 3 * self.n_joints - 2

    @property
    def size(self) -> int:
        return self.load(self.n_joints)

    @property
    def axes(self) -> np.ndarray:
        """(joints, axes) how far each axis turns with each joint."""
        joints = np.eye(self.n_joints)
        return np.hstack([joints, joints[:, :-1] + joints[:, 1:], joints[:, :-1] - joints[:, 1:]])

    def position(self, joint: int) -> int:
        return joint

    def speed(self, axis: int) -> int:
        return axis + (1 if axis < self.n_joints else 2) * self.n_joints

    def acceleration(self, joint: int) -> int:
        return 2 * self.n_joints + joint

    def hysteresis(self, scale: int, axis: int) -> int:
        return 2 * self.n_joints + (1 + scale) * self.n_axes + axis

    def load(self, joint: int) -> int:
        return self.hysteresis(len(PLAYS), joint)

    def is_motion(self, signal: int) -> bool:
        """Whether a signal is a speed, an acceleration or a hysteresis state."""
        return self.n_joints <= signal < self.load(0)

    def coupled_axes(self, joint: int) -> list[int]:
        """The sums and differences that a joint is part of."""
        n = self.n_joints
        pairs = [pair for pair in (joint - 1, joint) if 0 <= pair < n - 1]
        return [first + pair for pair in pairs for first in (n, 2 * n - 1)]

    def split_stored(self, table: np.ndarray) -> list[np.ndarray]:
        """The store's rows as signals, torque less the prior, the payload's part, and time."""
        return np.hsplit(table, self.size + self.n_joints * np.arange(3))

    def without_idle_loads(self, rows: np.ndarray, torque: np.ndarray) -> np.ndarray:
        """The rows, with no load on a joint whose torque it is next to nothing of.

        A term fitted to such a load could have any gain, and a payload would then go through that.
        """
        rows, loads = rows.copy(), slice(self.load(0), self.size)
        rows[:, loads] *= (rows[:, loads] ** 2).mean(axis=0) > _IDLE**2 * torque.var(axis=0)
        return rows

    def least_magnitudes(self) -> np.ndarray:
        """Sizes that any moving arm reaches, so that noise at rest is never taken for a range."""
        least = np.full(self.size, 0.1)
        least[: self.n_joints] = 0.03
        least[self.hysteresis(0, 0) :] = 0.5
        least[self.load(0) :] = 1e-9
        return least
