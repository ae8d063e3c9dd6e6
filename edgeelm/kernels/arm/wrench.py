"""The force and moment at the tool that best explain joint torques: tau = J' wrench."""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.hypothesis import Hypothesis, correct, refine, restart, torque_of
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics, fill_jacobian
from edgeelm.kernels.arm.residual_statistics import median
from edgeelm.kernels.arm.spatial import cross, get, put
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, zeros

# Newtons and newton metres for each kilogram that the arm might carry.
WRENCH_SIZES = np.array([30.0, 30.0, 30.0, 3.0, 3.0, 3.0])
LEVER_SIZES = np.full(9, 15.0)  # of a force that acts up to half a metre from the link's origin
_MISFIT = 4.0  # variances for each joint that a force alone may leave


class WrenchFit(Struct):
    """Weighted least squares on one sample. The result is `fit.estimate`."""

    jacobian: Doubles  # six numbers a joint
    regressor: Reals
    fit: Hypothesis
    low: Doubles  # for `fit_least_wrench`: what each joint's torque lies between, and how surely
    high: Doubles
    variance: Doubles

    def __init__(self, n: int, dtype: Any) -> None:
        super().__init__(dtype, jacobian=zeros(6 * n), regressor=zeros((n, 6), dtype))
        self.fit = Hypothesis(n, WRENCH_SIZES, dtype)
        self.low, self.high, self.variance = zeros((3, n))


@routine
def take_pose(wrench: WrenchFit, dynamics: PackedDynamics, q: Doubles) -> None:
    fill_jacobian(dynamics, q, wrench.jacobian)


@routine
def fill_wrench_regressor(wrench: WrenchFit, moments: float) -> None:
    """For the pose last taken. `moments` is 0 for a force alone, to 1."""
    for j in range(wrench.fit.n):
        for i in range(6):
            value = wrench.jacobian[6 * j + i] * (1.0 if i < 3 else moments)
            wrench.regressor[j * wrench.fit.stride + i] = value


@routine
def fill_push_regressor(
    wrench: WrenchFit, dynamics: PackedDynamics, q: Doubles, push: Hypothesis, out: Reals
) -> None:
    """Take a pose, for a steady wrench whose force may act off the tool, at a point r of its link.

    That is linear in the nine products of r and the force, which follow the wrench's six.
    """
    jacobian = wrench.jacobian
    x, y, z = fill_jacobian(dynamics, q, jacobian)
    for j in range(push.n):
        row, spin = shift(out, j * push.stride), get(jacobian, 6 * j + 3)
        for i in range(6):
            row[i] = jacobian[6 * j + i]
        if push.factor.size > 6:
            put(row, 6, cross(spin, x))
            put(row, 9, cross(spin, y))
            put(row, 12, cross(spin, z))


@routine
def fit_wrench(wrench: WrenchFit, torque: Doubles, variance: Doubles, moments: float) -> float:
    """Fit at the pose last taken. Returns the share of the weighted square that is left."""
    fit = wrench.fit
    fill_wrench_regressor(wrench, moments)
    restart(fit)
    refine(fit, wrench.regressor, torque, variance, np.inf)
    left, whole = 0.0, 1e-30
    for j in range(fit.n):
        left += (torque[j] - torque_of(fit, wrench.regressor, fit.estimate, j)) ** 2 / variance[j]
        whole += torque[j] ** 2 / variance[j]
    return left / whole


@routine
def _meet_bounds(wrench: WrenchFit, moments: float) -> float:
    """Fit the joint that is farthest out of bounds, until none is. Returns the squared misfit.

    `moments` scales their prior.
    """
    fit, variance, met = wrench.fit, wrench.variance, wrench.fit.left
    fill_wrench_regressor(wrench, moments)
    restart(fit)
    misfit = 0.0
    for _ in range(fit.n + 1):
        misfit, worst, joint, error = 0.0, 0.0, 0, 0.0
        for j in range(fit.n):
            torque = torque_of(fit, wrench.regressor, fit.estimate, j)
            short = median(torque, wrench.low[j], wrench.high[j]) - torque
            square = short * short / variance[j]
            misfit += square
            if square > worst and met[j] == 0.0:
                worst, joint, error = square, j, short
        if worst == 0.0:
            break
        correct(fit, wrench.regressor, joint, error, variance[joint], 1.0)
        met[joint] = 1.0
    for i in range(3, 6):
        fit.estimate[i] *= moments
    return misfit


@routine
def fit_least_wrench(wrench: WrenchFit) -> None:
    """About the least that puts each torque within its bounds, at the pose last taken.

    Near a singular pose, a moment would let small errors pass for a large force. So there is only
    as much of one as a force alone leaves to explain.
    """
    misfit = _meet_bounds(wrench, 0.0)
    unexplained = misfit / (_MISFIT * wrench.fit.n) - 1.0
    if unexplained > 0.0:
        _meet_bounds(wrench, min(0.1 * unexplained, 1.0))
