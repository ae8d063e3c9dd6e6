"""An arm's dynamics as plain arrays: torque = rigid body + network(signals)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeelm.models.arm import nodes
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Network, require
from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import made_consistent

MOST_SEARCHED_JOINTS = 10  # in one arm; beyond this, kinematics come from a robot file
_LEAST_LINK = np.array([1e-3, 0, 0, 0, 1e-6, 0, 1e-6, 0, 0, 1e-6])  # for one that a file leaves out


@dataclass(frozen=True)
class Dynamics:
    """What a refit replaces as a whole.

    Attributes:
        network: Maps `Signals` to friction, and to whatever else the rigid body leaves.
        chain: From the robot file or found from the data; None if there is neither yet.
        inertia: (10 n,) the links' parameters; see `edgeelm.robot.pseudo_inertia`.
        rigid: (n,) each joint's logged torque for every Nm of the rigid body's. It is 1 unless
            the log has other units or signs, and 0 where no rigid body is known.
        rotors: (n, n) the rotors' part of the mass matrix, if the model is `physical`.
        gravity_share: 0 if the log's torques leave gravity out, and otherwise 1.
        delay: Seconds by which the motion follows the logged torque.
        held_out_nmse: (n,) each joint's cross-validated error at the last refit, if known.
    """

    network: Network
    chain: Chain | None
    inertia: np.ndarray
    rigid: np.ndarray
    rotors: np.ndarray | None = None
    gravity_share: float = 1.0
    delay: float = 0.0
    held_out_nmse: np.ndarray | None = None

    def __post_init__(self) -> None:
        n = self.network.n_outputs
        require(self.network.n_inputs == Signals(n).size, "the network is not an arm's")
        require((self.inertia.shape, self.rigid.shape) == ((10 * n,), (n,)), "misshapen inertia")
        require(self.chain is None or len(self.chain.names) == n, "the chain is another arm's")
        require(abs(self.delay) < 1, "the delay is out of range")
        if self.rotors is not None:
            require(self.chain is not None and self.rotors.shape == (n, n), "misshapen rotors")
            require(len(self.network.blocks) == n and self.network.layers, "misshapen network")

    @property
    def physical(self) -> bool:
        """Whether only the links and rotors answer to acceleration, and the network does not."""
        return self.rotors is not None

    @property
    def gains(self) -> np.ndarray:
        """What each joint's torque is, for every Nm that a payload takes."""
        return np.where(self.rigid == 0, 1.0, self.rigid)

    @classmethod
    def untrained(cls, n_joints: int, chain: Chain | None, masses: bool = True) -> "Dynamics":
        """The robot file's own dynamics if it has `masses`, and terms to learn on until a refit."""
        signals, joints = Signals(n_joints), []
        typical = 10 * signals.least_magnitudes()[None]
        stated = chain.drives if masses and chain is not None else None
        for joint in range(n_joints):
            own = (nodes.base_nodes if stated is None else nodes.friction_nodes)(signals, joint)
            own += nodes.gravity_nodes(signals, joint)
            own += [] if stated is None else [nodes.load_node(signals, joint)]
            prior = 1e-3 * nodes.magnitudes(own, signals, typical).clip(0.1, 1) ** 2
            prior[0], weights = 1e-6, np.zeros(len(own))
            if stated is not None:
                weights[1:3] = stated[joint, 1:]  # viscous friction, and the sharpest Coulomb's
            joints.append((own, weights, prior))
        blank = cls(
            nodes.assemble(signals, joints), chain, np.zeros(10 * n_joints), np.zeros(n_joints)
        )
        if stated is None or chain is None or chain.inertia is None:
            return blank
        links = made_consistent(chain.inertia, np.tile(_LEAST_LINK, (n_joints, 1)))
        return replace(
            blank, inertia=links.ravel(), rigid=np.ones(n_joints), rotors=np.diag(stated[:, 0])
        )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Dynamics":
        """The inverse of `dataclasses.asdict`."""
        parts = {
            "network": Network.from_dict(fields["network"]),
            "chain": Chain.from_dict(fields["chain"]),
        }
        return cls(**{**fields, **parts})

    def with_load(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of signals with the rigid body's part of their load added, and its whole torque."""
        n, rows = len(self.rigid), rows.copy()
        if self.chain is None or not self.rigid.any():
            return rows, np.zeros((len(rows), n))
        q, qd, qdd = np.hsplit(rows[:, : 3 * n], 3)
        torque = load = self.chain.regressor(q, qd, qdd) @ self.inertia
        if self.rotors is not None:
            load = self.chain.regressor(q, 0 * qd, 0 * qdd) @ self.inertia
            torque = torque + qdd @ self.rotors - (1 - self.gravity_share) * load
        rows[:, -n:] += load * self.rigid
        return rows, torque * self.rigid

    def torque_at(self, rows: np.ndarray) -> np.ndarray:
        """The rigid body's and the network's torque for rows of signals."""
        rows, rigid = self.with_load(rows)
        return rigid + self.network.outputs_at(rows)
