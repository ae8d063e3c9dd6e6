"""Estimate the ten inertial parameters of whatever is added to the tool's link."""

import numpy as np

from edgeelm.kernels.compiler import routine
from edgeelm.kernels.factor import Factor, assign, clear, restore_prior, sweep
from edgeelm.kernels.simd import add_scaled, copy, dot, shift
from edgeelm.kernels.structs import Doubles, Reals, Struct, zeros

# How far each parameter may be from zero for each kilogram that the mass may be.
_PER_KG = np.array([1.0, 0.3, 0.3, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
_CORRELATION = 0.2  # how long a model error lasts [s]
_MEMORY = 30.0  # [s]


class Payload(Struct):
    """A Kalman filter whose estimate is only `applied` once the monitor believes in it."""

    factor: Factor
    trial: Factor  # with `estimate`, the filter for a change that is only suspected
    estimate: Reals
    applied: Reals
    active: bool
    changes: int
    kilograms: float  # the mass that this arm might plausibly pick up
    regressor: Reals  # a row of 16 for each joint
    size: float  # the applied torque's recent mean square, in units of the usual error
    travelled: float  # progress since it was applied

    saved = (
        "factor",
        "trial",
        "estimate",
        "applied",
        "active",
        "changes",
        "kilograms",
        "size",
        "travelled",
    )

    def __init__(self, n_joints: int, dtype: np.dtype) -> None:
        super().__init__(dtype, kilograms=1.0)
        self.factor, self.trial = Factor(_PER_KG**-2, dtype), Factor(_PER_KG**-2, dtype)
        self.estimate, self.applied = zeros((2, 10), dtype)
        self.regressor = zeros((n_joints, 10), dtype)


@routine(forceinline=True)
def torque_of(payload: Payload, parameters: Reals, joint: int) -> float:
    """One joint's torque for a payload, at the motion now in `regressor`."""
    return dot(parameters, shift(payload.regressor, 16 * joint), 10)


@routine
def suspect(payload: Payload) -> None:
    """Start a new estimate from the applied one."""
    clear(payload.trial)
    copy(payload.estimate, payload.applied, 10)


@routine
def refine(
    payload: Payload, factor: Factor, errors: Doubles, variance: Doubles, n: int, dt: float
) -> float:
    """Learn from errors under `applied`. Returns what the estimate left, in usual variances."""
    left = 0.0
    for j in range(n):
        error = errors[j] + torque_of(payload, payload.applied, j)
        left += (error - torque_of(payload, payload.estimate, j)) ** 2 / variance[j]
    for j in range(n):
        error = errors[j] + torque_of(payload, payload.applied, j)
        error -= torque_of(payload, payload.estimate, j)
        weight = min(dt / _CORRELATION, 1.0) * payload.kilograms**2 / variance[j]
        inflation = 1.0 + dt / _MEMORY if j == 0 else 1.0
        spread = sweep(factor, shift(payload.regressor, 16 * j), weight, inflation, 0)
        add_scaled(payload.estimate, factor.gain, weight * error / (1 + weight * spread), 10)
    restore_prior(factor, max(_MEMORY / dt, 2.0))
    return left


@routine
def believe(payload: Payload) -> None:
    """Apply the estimate, and go on refining it."""
    copy(payload.applied, payload.estimate, 10)
    assign(payload.factor, payload.trial)
    payload.changes += 1
    payload.active, payload.size, payload.travelled = True, 0.0, 0.0


@routine
def follow(
    payload: Payload, errors: Doubles, variance: Doubles, n: int, dt: float, progress: float
) -> None:
    """Refine an applied payload, and drop one that motion has shown to be no more than noise."""
    copy(payload.estimate, payload.applied, 10)
    refine(payload, payload.factor, errors, variance, n, dt)
    copy(payload.applied, payload.estimate, 10)
    size = 0.0
    for j in range(n):
        size += torque_of(payload, payload.applied, j) ** 2 / variance[j]
    payload.travelled += progress
    payload.size += (size - payload.size) * progress / min(payload.travelled + 1e-12, 10.0)
    if payload.travelled > 5.0 and payload.size < n:
        payload.active = False
        for i in range(10):
            payload.applied[i] = 0.0
