"""RLS with forgetting, on a few terms that the caller works out."""

import numpy as np

from edgeelm.kernels.rls.ud_factor import UDFactor, bierman_update, clear, cyclic_reset
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import add_scaled, dot
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros


class SmallRegression(Struct):
    """`prior` is each weight's precision, in seconds of a term of size one."""

    factor: UDFactor
    weights: Doubles

    saved = ("factor", "weights")

    def __init__(self, prior: np.ndarray) -> None:
        super().__init__(factor=UDFactor(prior, np.float64), weights=zeros(len(prior)))


@routine
def predict(fit: SmallRegression, terms: Doubles) -> float:
    """The target for these terms."""
    return dot(fit.weights, terms, fit.factor.size)


@routine
def update(fit: SmallRegression, terms: Doubles, error: float, dt: float, memory: float) -> None:
    """Learn from `predict`'s error, as `dt` seconds of data. Forget over `memory` seconds."""
    variance = bierman_update(fit.factor, terms, dt, 1.0 + dt / memory, 0)
    add_scaled(fit.weights, fit.factor.gain, error * dt / (1.0 + dt * variance), fit.factor.size)
    cyclic_reset(fit.factor, memory / dt)


@routine
def forget(fit: SmallRegression) -> None:
    """Start again from nothing."""
    clear(fit.factor)
    for i in range(fit.factor.size):
        fit.weights[i] = 0.0
