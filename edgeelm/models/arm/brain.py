"""Pack an arm's dynamics for the kernels."""

import math
from typing import Any

import numpy as np

from edgeelm.features.arm.dynamics import Dynamics
from edgeelm.kernels.arm import Brain
from edgeelm.kernels.learner import Learner
from edgeelm.kernels.structs import aligned


def pack(dynamics: Dynamics, dtype: Any) -> Brain:
    """A brain whose covariance is still the prior. Information is counted in seconds."""
    network, chain = dynamics.network, dynamics.chain
    learner = Learner(
        network.pack(dtype),
        priors=[block.prior for block in network.blocks],
        memory=math.inf,
        least_width=np.zeros(1),  # the arm screens its samples itself
        watched=np.arange(network.n_inputs) < 2 * network.n_outputs,
    )
    learner.rest.is_output[...] = 0.0  # the motion alone says whether an arm is at rest
    brain = Brain(dtype, learner=learner, has_chain=chain is not None)
    brain.inertia, brain.rigid = aligned(dynamics.inertia), aligned(dynamics.rigid)
    if chain is not None:
        brain.links, brain.tool = chain.pack(), chain.tool
    return brain
