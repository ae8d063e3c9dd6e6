"""Pack an arm's dynamics for the kernels."""

import math
from typing import Any

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.structs import aligned
from edgeelm.models.arm.dynamics import Dynamics


def pack(dynamics: Dynamics, dtype: Any) -> PackedDynamics:
    """A brain whose covariance is still the prior. Information is counted in seconds."""
    network, chain = dynamics.network, dynamics.chain
    learner = Learner(
        network.pack(dtype),
        priors=[block.prior for block in network.blocks],
        memory=math.inf,
        least_width=np.zeros(1),  # the arm screens its samples itself
        watched=np.arange(network.n_inputs) < 2 * network.n_outputs,
    )
    learner.standstill.is_output[...] = 0.0  # the motion alone says whether an arm is at rest
    packed = PackedDynamics(dtype, learner=learner, has_chain=chain is not None)
    packed.inertia, packed.rigid = aligned(dynamics.inertia), aligned(dynamics.rigid)
    if chain is not None:
        packed.links, packed.tool = chain.pack(), chain.tool
    return packed
