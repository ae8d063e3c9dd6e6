"""A quick, unconstrained fit of the links' inertial parameters, by which to compare kinematics.

It is weighted least squares on the inverse-dynamics regressor (IDIM-WLS; Gautier 1997), with each
joint's friction and rotor inertia projected out.
"""

import copy
from typing import Any

import numpy as np
from scipy.linalg import lapack

from edgeelm.kernels.arm.residual_statistics import SLIDING
from edgeelm.models.arm.identification.validation import FOLDS, folds_by_pose
from edgeelm.models.arm.nodes import base_nodes, node_values
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

# Mass, first moments and inertias of a link, for each Nm that its joint carries.
TYPICAL = np.array([1.0, 0.2, 0.2, 0.2, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03])


class RigidProblem:
    """Rows of signals and torques, from which whatever friction can explain has been removed.

    Attributes:
        torque: (joints, rows) of what is left.
        carried: The RMS of each joint's whole torque.
        static: The share of that which the pose explains.
        friction_signs: -1 where a joint's friction seems to drive it, and otherwise 1.
        varied: Whether the joints move independently enough to be told apart.
        joint_weights: One over each joint's error; see `reweigh`.
    """

    def __init__(self, signals: Signals, rows: np.ndarray, torque: np.ndarray) -> None:
        n = signals.n_joints
        self._motion = rows[:, : 3 * n].reshape(-1, 3, n).swapaxes(0, 1)
        bases = []
        for joint in range(n):
            H = node_values(base_nodes(signals, joint), signals, rows)
            root = np.linalg.cholesky(H.T @ H + 1e-6 * len(H) * np.eye(H.shape[1]))
            bases.append(np.linalg.solve(root, H.T))
        self._friction = np.array(bases)
        self._row_weights = np.ones((n, 1, 1))
        self.torque = self.without_friction(torque.T[:, :, None])[:, :, 0]
        self._floor = 1e-4 * np.sqrt((torque**2).mean(axis=0)).max() + 1e-12
        self.carried, (q, qd, _) = self.sizes(torque.T), self._motion
        dynamic, direction = _without_pose(q, torque), _without_pose(q, np.tanh(qd / 0.03))
        self.static = 1 - self.sizes(dynamic.T) / self.carried
        driven = (dynamic * direction).mean(0) < -0.3 * dynamic.std(0) * direction.std(0)
        self.friction_signs = np.where(driven, -1.0, 1.0)
        self.fold = folds_by_pose(rows[:, :n])
        self.reweigh(self.torque)

    def of_joints(self, joints: np.ndarray, signs: Any = 1.0) -> "RigidProblem":
        """The same rows for these joints in this order, with their torques times `signs`."""
        other = copy.copy(self)
        other._motion, other._friction = self._motion[:, :, joints], self._friction[joints]
        other._row_weights = self._row_weights[joints]
        other.torque = self.torque[joints] * np.reshape(signs, (-1, 1))
        other.carried, other.static = self.carried[joints], self.static[joints]
        other.friction_signs = self.friction_signs[joints] * signs
        other.reweigh(other.torque)
        return other

    def where_sliding(self) -> "RigidProblem":
        """The same, with little weight where a joint may be stuck, and so show any torque."""
        return self.weighted(np.clip(np.abs(self._motion[1]) / SLIDING, 0.1, 1.0))

    def weighted(self, weights: np.ndarray, *friction: np.ndarray) -> "RigidProblem":
        """The same with a positive weight on each row, and more terms: all are (rows, joints)."""
        other = copy.copy(self)
        other._row_weights = weights.T[:, :, None]
        terms = np.dstack([self._friction.swapaxes(1, 2), *(term.T for term in friction)])
        other._friction = np.linalg.qr(terms * other._row_weights)[0].swapaxes(1, 2)
        other.torque = other.without_friction(self.torque[:, :, None])[:, :, 0]
        other.reweigh(other.torque)
        return other

    @property
    def varied(self) -> bool:
        spreads = np.linalg.svd(self._motion[0] - self._motion[0].mean(axis=0), compute_uv=False)
        return bool((spreads > 0.02 * spreads[0]).mean() > 0.5)

    def without_friction(self, columns: np.ndarray) -> np.ndarray:
        """What friction cannot explain in each of (first joints, rows, columns)."""
        bases, columns = self._friction[: len(columns)], columns * self._row_weights[: len(columns)]
        return columns - bases.swapaxes(1, 2) @ (bases @ columns)

    def sizes(self, errors: np.ndarray) -> np.ndarray:
        """Each joint's RMS error."""
        return np.sqrt((errors**2).mean(axis=1)) + self._floor

    def reweigh(self, errors: np.ndarray) -> None:
        """Trust each joint as far as its errors allow."""
        self.joint_weights = 1 / self.sizes(errors)

    def regressor(self, chain: Chain, gains: np.ndarray) -> np.ndarray:
        """(joints, rows, parameters) for a chain of the first joints, each times its gain."""
        n = len(chain.names)
        regressor = chain.regressor(*self._motion[:, :, :n])
        regressor *= gains[:n, None]
        return regressor.swapaxes(0, 1)

    def products(self, columns: np.ndarray, among: Any) -> tuple[np.ndarray, np.ndarray]:
        """Gram and moments over the rows `among`, of columns already `without_friction`."""
        n, _, width = columns.shape
        weights = self.joint_weights[:n, None]
        weighted = (columns[:, among] * weights[:, :, None]).reshape(-1, width)
        return weighted.T @ weighted, (self.torque[:n, among] * weights).ravel() @ weighted

    def normal_equations(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The products over all rows, with a ridge on the inertial columns."""
        gram, moments = self.products(columns, slice(None))
        carried = np.maximum.accumulate(self.carried[::-1])[::-1]
        ridge = 1e-3 * columns.shape[1] / np.outer(carried, TYPICAL).ravel()[: len(gram)] ** 2
        gram[np.diag_indices(len(ridge))] += ridge + 1e-12 * gram.diagonal()[: len(ridge)]
        return gram, moments

    def solve(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and their (joints, rows) errors."""
        parameters = lapack.dposv(*self.normal_equations(columns))[1]
        return parameters, self.torque[: len(columns)] - columns @ parameters


def _without_pose(q: np.ndarray, values: np.ndarray) -> np.ndarray:
    poses = np.column_stack([np.ones(len(q)), np.sin(q), np.cos(q)])
    return values - poses @ np.linalg.lstsq(poses, values, rcond=1e-2)[0]


def held_out_share(problem: RigidProblem, chain: Chain, gains: np.ndarray) -> np.ndarray:
    """The share of each joint's variance that the fit leaves on held-out rows."""
    problem = problem.of_joints(np.arange(len(gains)))
    columns = problem.without_friction(problem.regressor(chain, gains))
    for _ in range(2):
        problem.reweigh(problem.solve(columns)[1])
    errors = problem.solve(columns)[1]
    bound = 4 * problem.sizes(errors)[:, None]
    problem.torque -= errors - errors.clip(-bound, bound)  # so that spikes bend nothing
    gram, moments = problem.normal_equations(columns)
    for held in problem.fold == np.arange(FOLDS)[:, None]:
        own_gram, own_moments = problem.products(columns, held)
        parameters = lapack.dposv(gram - own_gram, moments - own_moments)[1]
        errors[:, held] = problem.torque[:, held] - columns[:, held] @ parameters
    return (problem.sizes(errors) / problem.sizes(problem.torque)) ** 2
