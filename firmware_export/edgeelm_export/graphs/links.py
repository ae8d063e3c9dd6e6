"""Rigid-body dynamics as a graph: 4 x 4 matrices in the base frame, with sums for the recursion."""

import numpy as np

from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import pseudo_inertia
from edgeelm_export.graphs.builder import Tensor, join


def _local_poses(chain: Chain) -> np.ndarray:
    """(4, 2, n + 1, 4, 4): the terms in 1, cos q, sin q and q of each link's pose in its parent.

    Beside each pose is its inverse transposed, which multiplies along the chain in the same
    order. The last link is the base.
    """
    n = len(chain.names)
    terms = np.zeros((4, 2, n + 1, 4, 4))
    terms[0, :, n] = np.eye(4)
    for i in range(n):
        placed, joint = np.eye(4), np.zeros((4, 2, 4, 4))
        placed[:3, :3], placed[:3, 3] = chain.rotation[i], chain.translation[i]
        if chain.prismatic[i]:
            joint[0], joint[3, 0, 2, 3], joint[3, 1, 3, 2] = np.eye(4), 1, -1
        else:
            joint[0], joint[1] = np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0])
            joint[2, :, 1, 0], joint[2, :, 0, 1] = 1, -1
        terms[:, :, i] = np.array([placed, np.linalg.inv(placed).T]) @ joint
    return terms


class Links:
    """A chain at the pose `q`. Arguments and results are in the log's coordinates, without gains.

    Attributes:
        lifted: The links' accelerations that stand for gravity alone.
    """

    def __init__(self, chain: Chain, q: Tensor) -> None:
        self._n = n = len(chain.names)
        self._transmission, terms = chain.transmission, _local_poses(chain)
        own, q = np.zeros((3, n, *terms.shape[1:])), q @ chain.transmission.T
        for i in range(n):
            own[:, i, :, i] = terms[1:, :, i]
        trigonometry = join([q.apply("Cos"), q.apply("Sin"), q])
        poses = trigonometry.apply("Gemm", own.reshape(3 * n, -1), terms[0].ravel())
        poses = poses.reshape(-1, 2 * n + 2, 4, 4)
        above = np.append(chain.parent % (n + 1), n)
        while (above < n).any():  # each turn doubles the stretch of chain that a pose spans
            poses, above = poses[np.append(above, above + n + 1)] @ poses, above[above]
        self._pose, inverse = poses[:n], _transposed(poses[n + 1 : 2 * n + 1])

        self._carried, generators, lift = np.eye(n), np.zeros((n, 4, 4)), np.zeros((1, 1, 4, 4))
        for i, parent in enumerate(chain.parent):
            self._carried[i] += self._carried[parent] if parent >= 0 else 0
            generators[i, 2, 3] = chain.prismatic[i]
            generators[i, [1, 0], [0, 1]] = (0, 0) if chain.prismatic[i] else (1, -1)
        lift[0, 0, :3, 3] = -chain.gravity
        self._twist, self.lifted = self._pose @ generators[None] @ inverse, lift @ self._pose

    def _summed(self, over: np.ndarray, matrices: Tensor) -> Tensor:
        return (over[None] @ matrices.reshape(-1, self._n, 16)).reshape(-1, self._n, 4, 4)

    def accelerations(self, qd: Tensor, qdd: Tensor) -> Tensor:
        """Of the links' poses, gravity included."""
        rate, change = (
            self._twist * (x @ self._transmission.T).reshape(-1, self._n, 1, 1) for x in (qd, qdd)
        )
        velocity = self._summed(self._carried, rate)
        change = self._summed(self._carried, change + velocity @ rate - rate @ velocity)
        return (change + velocity @ velocity) @ self._pose + self.lifted

    def _borne(self, parameters: np.ndarray, motion: Tensor) -> Tensor:
        """For each link, the sum over all that it carries of motion J pose'."""
        each = motion @ pseudo_inertia(parameters)[None] @ _transposed(self._pose)
        return self._summed(self._carried.T, each)

    def torque(self, parameters: np.ndarray, accelerations: Tensor) -> Tensor:
        power = (self._twist * self._borne(parameters, accelerations)).reshape(-1, self._n, 16)
        return power.sum(2).reshape(-1, self._n) @ self._transmission

    def mass_matrix(self, parameters: np.ndarray) -> Tensor:
        """(batch, n, n), by the composite-rigid-body algorithm."""
        n, coupling = self._n, self._transmission[None]
        forces = (self._twist @ self._borne(parameters, self._pose)).reshape(-1, n, 16)
        powers = forces @ self._twist.reshape(-1, n, 16).apply("Transpose", perm=[0, 2, 1])
        half = powers * (self._carried - np.eye(n) / 2)[None]
        return coupling.swapaxes(1, 2) @ (half + half.apply("Transpose", perm=[0, 2, 1])) @ coupling


def _transposed(matrices: Tensor) -> Tensor:
    return matrices.apply("Transpose", perm=[0, 1, 3, 2])
