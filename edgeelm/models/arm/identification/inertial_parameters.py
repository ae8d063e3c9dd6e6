"""Fit the links' inertial parameters to torques, with each joint's friction solved alongside."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from edgeelm.models.arm.identification.node_selection import FOLDS, folds_of
from edgeelm.models.arm.nodes import base_nodes, node_values
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

# Mass, first moments and inertias of a link, for each Nm that its joint carries.
TYPICAL = np.array([1.0, 0.2, 0.2, 0.2, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03])


class RigidProblem:
    """Rows of signals and torques, from which whatever friction can explain has been removed.

    Attributes:
        torque: (joints, rows) of what is left.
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
        self.torque = self.without_friction(torque.T[:, :, None])[:, :, 0]
        carried = np.sqrt((torque**2).mean(axis=0))
        self._floor = 1e-4 * carried.max() + 1e-12
        carried = np.maximum.accumulate(carried[::-1])[::-1] + self._floor
        self._ridge = 1e-3 * len(rows) / np.outer(carried, TYPICAL).ravel() ** 2
        self.reweigh(self.torque)

    def without_friction(self, columns: np.ndarray) -> np.ndarray:
        """What friction cannot explain in each of (first joints, rows, columns)."""
        bases = self._friction[: len(columns)]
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
        (gram, moments), ridge = (
            self.products(columns, slice(None)),
            self._ridge[: columns.shape[2]],
        )
        gram[np.diag_indices(len(ridge))] += ridge + 1e-12 * gram.diagonal()[: len(ridge)]
        return gram, moments

    def solve(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and their (joints, rows) errors."""
        parameters = lapack.dposv(*self.normal_equations(columns))[1]
        return parameters, self.torque[: len(columns)] - columns @ parameters


def fit_inertia(
    problem: RigidProblem, chain: Chain, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The links' parameters, and the share of each joint's variance left on held-out rows."""
    columns = problem.without_friction(problem.regressor(chain, gains))
    for _ in range(2):
        problem.reweigh(problem.solve(columns)[1])
    errors = problem.solve(columns)[1]
    bound = 4 * problem.sizes(errors)[:, None]
    problem.torque -= errors - errors.clip(-bound, bound)  # so that spikes bend nothing
    fold, (gram, moments) = folds_of(errors.shape[1]), problem.normal_equations(columns)
    for held in fold == np.arange(FOLDS)[:, None]:
        own_gram, own_moments = problem.products(columns, held)
        parameters = lapack.dposv(gram - own_gram, moments - own_moments)[1]
        errors[:, held] = problem.torque[:, held] - columns[:, held] @ parameters
    left = (problem.sizes(errors) / problem.sizes(problem.torque)) ** 2
    return lapack.dposv(gram, moments)[1], left
