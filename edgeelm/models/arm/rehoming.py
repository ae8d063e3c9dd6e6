"""The same arm, for encoders that read `zero` more than they did."""

from dataclasses import replace

import numpy as np

from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.robot.chain import Chain


def shifted(chain: Chain, zero: np.ndarray) -> Chain:
    """Each link's frame is turned or slid back along its joint, and so keeps its inertia."""
    moves = chain.transmission @ zero
    angles = moves * ~chain.prismatic
    turns = np.tile(np.eye(3), (len(zero), 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 0, 1], turns[:, 1, 0] = np.sin(angles), -np.sin(angles)
    slides = (moves * chain.prismatic)[:, None] * chain.rotation[:, :, 2]
    return replace(chain, rotation=chain.rotation @ turns, translation=chain.translation - slides)


def rehomed(dynamics: Dynamics, zero: np.ndarray) -> Dynamics:
    """Dynamics that give at q + zero what these give at q."""
    network, chain = dynamics.network, dynamics.chain
    centre = network.centre.copy()
    centre[: len(zero)] += zero
    return replace(
        dynamics, network=replace(network, centre=centre), chain=chain and shifted(chain, zero)
    )
