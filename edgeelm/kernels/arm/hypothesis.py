"""A cause that may explain an arm's residual, linear in its parameters: residual = Y theta.

A Kalman filter with a short memory follows any residual from one sample to the next. Only the true
cause also predicts it, so a hypothesis is scored by an earlier estimate on the samples since.
"""

from typing import Any

import numpy as np

from edgeelm.kernels.rls.ud_factor import UDFactor, bierman_update, clear, cyclic_reset
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import add_scaled, copy, dot, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

_PERIOD = 0.0101  # the longest between two samples that a filter learns [s]


class Hypothesis(Struct):
    """`sizes` say how large each parameter may be, in units of `scale`.

    Y is passed in as a `regressor`, with a row for each joint.
    """

    n: int
    stride: int
    scale: float
    factor: UDFactor
    estimate: Reals
    candidate: Reals  # the earlier estimate that is on trial
    left: Doubles  # the smoothed residual that the candidate leaves
    error: float  # its recent square, in usual variances, summed over the joints

    saved = ("scale", "factor", "estimate", "candidate", "left", "error")

    def __init__(self, n: int, sizes: np.ndarray, dtype: Any) -> None:
        super().__init__(dtype, n=n, stride=padded(len(sizes)), scale=1.0, left=zeros(n))
        self.factor = UDFactor(sizes**-2.0, dtype)
        self.estimate, self.candidate = zeros((2, len(sizes)), dtype)


@routine(forceinline=True)
def turns(dt: float) -> int:
    """Over how many samples filters take turns: a fast loop has samples to spare."""
    return int(min(max(_PERIOD / dt, 1.0), 4.0))


@routine(forceinline=True)
def torque_of(hypothesis: Hypothesis, regressor: Reals, parameters: Reals, joint: int) -> float:
    """One joint's Y theta."""
    return dot(parameters, shift(regressor, joint * hypothesis.stride), hypothesis.stride)


@routine
def restart(hypothesis: Hypothesis) -> None:
    """Return to the prior."""
    clear(hypothesis.factor)
    for i in range(hypothesis.stride):
        hypothesis.estimate[i] = hypothesis.candidate[i] = 0.0
    for j in range(hypothesis.n):
        hypothesis.left[j] = 0.0
    hypothesis.error = 0.0


@routine(forceinline=True)
def nominate(hypothesis: Hypothesis) -> None:
    """Put the estimate on trial."""
    copy(hypothesis.candidate, hypothesis.estimate, hypothesis.stride)


@routine
def correct(
    hypothesis: Hypothesis,
    regressor: Reals,
    joint: int,
    error: float,
    variance: float,
    growth: float,
) -> None:
    """Learn one joint's error, while P grows by this factor."""
    factor, weight = hypothesis.factor, hypothesis.scale**2 / variance
    spread = bierman_update(factor, shift(regressor, joint * hypothesis.stride), weight, growth, 0)
    step = weight * error / (1.0 + weight * spread)
    add_scaled(hypothesis.estimate, factor.gain, step, factor.size)


@routine
def refine(
    hypothesis: Hypothesis, regressor: Reals, residual: Doubles, variance: Doubles, memory: float
) -> None:
    """Learn a sample. `memory` is in samples."""
    for j in range(hypothesis.n):
        error = residual[j] - torque_of(hypothesis, regressor, hypothesis.estimate, j)
        growth = 1.0 + 1.0 / memory if j == 0 else 1.0
        correct(hypothesis, regressor, j, error, variance[j], growth)
    if memory < np.inf:
        cyclic_reset(hypothesis.factor, max(memory, 2.0))


@routine
def scale_covariance(factor: UDFactor, scale: float) -> None:
    """Multiply P, but to no more than the prior."""
    for i in range(factor.size):
        factor.diagonal[i] = min(scale * factor.diagonal[i], 1.0 / factor.prior[i])
