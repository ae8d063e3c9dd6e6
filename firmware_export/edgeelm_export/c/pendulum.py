"""A single joint's rigid body in closed form. RNEA alone would fill half of an Uno."""

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.runtime.structs import Doubles, aligned, one_lane
from edgeelm.models.arm.dynamics import Dynamics


def parameters(dynamics: Dynamics) -> np.ndarray:
    """Gravity's constant, sine and cosine terms, and the inertia, as the log has them."""
    assert dynamics.chain is not None
    angles, rows = np.arange(4.0), np.zeros((4, dynamics.network.n_inputs))
    rows[:, 0], rows[3, 2] = angles / dynamics.chain.transmission[0, 0], 1.0
    with one_lane(False):
        signals, torque = dynamics.with_load(rows)
    terms = np.column_stack([np.ones(4), np.sin(angles), np.cos(angles)])
    gravity = np.linalg.lstsq(terms, signals[:, -1], rcond=None)[0]
    return aligned([*gravity, torque[3, 0] - dynamics.gravity_share * signals[3, -1]])


def add_rigid_torque(dynamics: PackedDynamics, motion: Doubles, load: Doubles) -> None:
    """With `parameters` in place of the link's."""
    terms, angle = dynamics.inertia, dynamics.links.ratios[0] * motion[0]
    gravity = terms[0] + terms[1] * np.sin(angle) + terms[2] * np.cos(angle)
    load[0] += gravity
    dynamics.beside_load[0] = terms[3] * motion[2] + (dynamics.gravity_share - 1.0) * gravity
