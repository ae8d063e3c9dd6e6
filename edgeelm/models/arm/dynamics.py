"""An arm's dynamics as plain arrays: torque = load + network(signals)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeelm.models.arm import nodes
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Network, require
from edgeelm.robot.chain import Chain

MOST_SEARCHED_JOINTS = 10  # beyond this, kinematics come from a robot file or not at all


@dataclass(frozen=True)
class Dynamics:
    """What growth replaces as a whole.

    Attributes:
        network: Maps `Signals` to the torque beyond the load.
        chain: From the robot file or found from the data; None if there is neither.
        inertia: (10 n,) the links' parameters; see `edgeelm.kernels.arm.rigid_body`.
        rigid: (n,) the gain with which each joint's load includes the rigid-body torque: 0 for
            none, and 1 unless the joints' torques have different units.
    """

    network: Network
    chain: Chain | None
    inertia: np.ndarray
    rigid: np.ndarray

    def __post_init__(self) -> None:
        n = self.network.n_outputs
        require(self.network.n_inputs == Signals(n).size, "the network is not an arm's")
        require((self.inertia.shape, self.rigid.shape) == ((10 * n,), (n,)), "misshapen inertia")
        require(self.chain is None or len(self.chain.names) == n, "the chain is another arm's")

    @property
    def gains(self) -> np.ndarray:
        """What each joint's torque is, for every Nm that a payload takes."""
        return np.where(self.rigid == 0, 1.0, self.rigid)

    @classmethod
    def untrained(cls, n_joints: int, chain: Chain | None) -> "Dynamics":
        """Friction, inertia and simple gravity terms: enough to learn on until the first growth."""
        signals, joints = Signals(n_joints), []
        typical = 10 * signals.least_magnitudes()[None]
        for joint in range(n_joints):
            own = nodes.base_nodes(signals, joint) + nodes.gravity_nodes(signals, joint)
            prior = 1e-3 * nodes.magnitudes(own, signals, typical).clip(0, 1) ** 2
            prior[0] = 1e-6
            joints.append((own, np.zeros(len(own)), prior))
        network = nodes.assemble(signals, joints)
        return cls(network, chain, np.zeros(10 * n_joints), np.zeros(n_joints))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Dynamics":
        """The inverse of `dataclasses.asdict`."""
        chain = Chain.from_dict(fields["chain"])
        return cls(Network.from_dict(fields["network"]), chain, fields["inertia"], fields["rigid"])


def with_rigid_load(
    rows: np.ndarray, chain: Chain | None, inertia: np.ndarray, rigid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of signals with the rigid-body torque added to their load, and that torque."""
    n, rows = len(rigid), rows.copy()
    torque = np.zeros((len(rows), n))
    if chain is not None and rigid.any():
        torque = chain.regressor(*np.hsplit(rows[:, : 3 * n], 3)) @ inertia * rigid
    rows[:, -n:] += torque
    return rows, torque
