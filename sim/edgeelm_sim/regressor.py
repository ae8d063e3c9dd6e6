"""Torque as a linear function of an arm's parameters, for adaptive control and for excitation."""

import numpy as np

from edgeelm.kernels.arm.rigid_body import regressor_rows
from edgeelm.robot.chain import Chain
from edgeelm.robot.urdf_mjcf import frame_along
from edgeelm_sim.arm import Arm
from edgeelm_sim.links import point_inertia


class Regressor:
    """Y(q, qd, qdd), such that torque = Y @ parameters.

    The parameters are each link's ten, then the rotor inertias, viscous and Coulomb friction.

    Attributes:
        nominal: The robot file's parameters, with no friction.
    """

    def __init__(self, arm: Arm, friction_speed: float) -> None:
        """Coulomb friction's sign is smoothed as tanh(qd / `friction_speed`)."""
        links, self._friction_speed = arm.links, friction_speed
        frames = np.array([*map(frame_along, links.axis), np.eye(3)])  # -1 finds the base's
        own, into_parent = frames[:-1], frames[links.parent].swapaxes(1, 2)
        self._links = Chain(
            names=arm.names,
            parent=links.parent,
            prismatic=links.prismatic,
            rotation=into_parent @ own,
            translation=(into_parent @ links.offset[:, :, None])[:, :, 0],
            gravity=links.gravity,
            tool=links.tool,
            tool_frame=np.eye(4),
        ).pack()

        lever = ((links.centre - links.anchor)[:, None] @ own)[:, 0]
        inertia = own.swapaxes(1, 2) @ links.inertia @ own + point_inertia(links.mass, lever)
        rows, columns = np.tril_indices(3)
        bodies = np.column_stack(
            [links.mass, links.mass[:, None] * lever, inertia[:, rows, columns]]
        )
        self.nominal = np.concatenate([bodies.ravel(), arm.rotor_inertia, np.zeros(2 * len(own))])

    def __call__(self, motion: np.ndarray, sliding: np.ndarray | None = None) -> np.ndarray:
        """(rows, n, 13 n) for `motion` (3, rows, n): position, velocity and acceleration.

        Coulomb friction takes its sign from the speeds `sliding`, if they are given.
        """
        _, qd, qdd = motion
        n = qd.shape[1]
        out, joints = np.zeros((len(qd), n, 13 * n)), np.arange(n)
        regressor_rows(self._links, np.concatenate(motion, axis=1), out)
        sign = np.tanh((qd if sliding is None else sliding) / self._friction_speed)
        for kind, values in enumerate((qdd, qd, sign), start=10):
            out[:, joints, kind * n + joints] = values
        return out
