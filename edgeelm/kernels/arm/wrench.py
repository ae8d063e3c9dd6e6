"""The force and moment at the tool that best explain joint torques: tau = J' wrench."""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.hypothesis import Hypothesis, refine, restart, torque_of
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics, fill_jacobian
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, zeros

# Newtons and newton metres for each kilogram that the arm might carry. Where few joints or a
# singular pose leave it open, the explanation is a force within a hand's breadth of the tool.
WRENCH_SIZES = np.array([30.0, 30.0, 30.0, 3.0, 3.0, 3.0])


class WrenchFit(Struct):
    """Weighted least squares on one sample. The result is `fit.estimate`."""

    jacobian: Doubles  # six numbers a joint
    regressor: Reals
    fit: Hypothesis

    def __init__(self, n: int, dtype: Any) -> None:
        super().__init__(dtype, jacobian=zeros(6 * n), regressor=zeros((n, 6), dtype))
        self.fit = Hypothesis(n, WRENCH_SIZES, dtype)


@routine
def take_pose(wrench: WrenchFit, dynamics: PackedDynamics, q: Doubles) -> None:
    fill_jacobian(dynamics, q, wrench.jacobian)


@routine
def fill_wrench_regressor(wrench: WrenchFit, parts: int) -> None:
    """For the pose last taken. `parts` is 3 for a force alone, and 6 with a moment."""
    for j in range(wrench.fit.n):
        for i in range(6):
            value = wrench.jacobian[6 * j + i] if i < parts else 0.0
            wrench.regressor[j * wrench.fit.stride + i] = value


@routine
def fit_wrench(wrench: WrenchFit, torque: Doubles, variance: Doubles, parts: int) -> float:
    """Fit at the pose last taken. Returns the share of the weighted square that is left."""
    fit = wrench.fit
    fill_wrench_regressor(wrench, parts)
    restart(fit)
    refine(fit, wrench.regressor, torque, variance, np.inf)
    left, whole = 0.0, 1e-30
    for j in range(fit.n):
        left += (torque[j] - torque_of(fit, wrench.regressor, fit.estimate, j)) ** 2 / variance[j]
        whole += torque[j] ** 2 / variance[j]
    return left / whole
