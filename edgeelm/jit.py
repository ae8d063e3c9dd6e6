"""Call a learner from your own `numba.njit` code: pass `model.core` in, and use these on it."""

import numpy as np
from numba import njit

from edgeelm.kernels.rls import pacing
from edgeelm.kernels.rls.learner import Learner


@njit
def _stage(core: Learner, values: np.ndarray, start: int, size: int, out: np.ndarray) -> None:
    if len(values) != size or len(out) != core.network.n_outputs:
        raise ValueError("x needs the model's n_inputs values; y and out need its n_outputs")
    for i in range(size):
        core.sample[start + i] = values[i]


@njit
def step(core: Learner, x: np.ndarray, y: np.ndarray, out: np.ndarray, weight: float = 1.0) -> None:
    """`model.step(x, y, out=out)`, for an RLS, OSELM or BELM."""
    n_inputs, n_outputs = core.network.n_inputs, core.network.n_outputs
    _stage(core, x, 0, n_inputs, out)
    _stage(core, y, n_inputs, n_outputs, out)
    core.sample[n_inputs + n_outputs] = weight
    pacing.step(core, np.bool_(True))
    for i in range(n_outputs):
        out[i] = core.prediction[i]


@njit
def predict(core: Learner, x: np.ndarray, out: np.ndarray) -> None:
    """`model.predict(x, out=out)` for one sample."""
    _stage(core, x, 0, core.network.n_inputs, out)
    pacing.step(core, np.bool_(False))
    for i in range(len(out)):
        out[i] = core.fit[i]
