"""Estimate the ten inertial parameters of whatever is added to the tool's link.

A chain that was found from torques has the right axes in slightly wrong places. A payload then
shows in the links before the tool too, so their parameters follow the tool's, from the tip inwards.
"""

import numpy as np

from edgeelm.kernels.rls.ud_factor import (
    UDFactor,
    assign,
    bierman_update,
    clear,
    cyclic_reset,
    prediction_variance,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import add_scaled, copy, dot, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

# How far each parameter may be from zero for each kilogram that the mass may be.
_PER_KG = np.array([1.0, 0.3, 0.3, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
_PER_KG_BEFORE = np.array([0.1, 0.05, 0.05, 0.05, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01])
_CORRELATION = 1.0  # how long the lasting part of a model error lasts [s]
_MEMORY = 30.0  # [s]
_TRIAL_MEMORY = 0.3  # short, as picking something up takes a while [s]
_PROVED, _WELL_KNOWN = 1.0, 10.0  # progress that makes a load familiar, and that it comes back with
_FARTHEST = 1.0  # from the link's origin to a payload's centre [m]


class PayloadFilter(Struct):
    """A Kalman filter whose estimate is only `applied` once the monitor believes in it."""

    links: int
    stride: int
    factor: UDFactor
    trial: UDFactor  # with `estimate`, the filter for a change that is only suspected
    estimate: Reals
    candidate: Reals  # an earlier `estimate`, on trial against the samples since
    applied: Reals
    familiar: Reals  # the load before this one, which is likely to return
    active: bool
    changes: int
    kilograms: float  # the mass that this arm might plausibly pick up
    regressor: Reals  # a row for each joint
    size: float  # the applied torque's recent mean square, in units of the usual error
    travelled: float  # progress since it was applied

    saved = (
        *("factor", "trial", "estimate", "candidate", "applied", "familiar", "active", "changes"),
        *("kilograms", "size", "travelled"),
    )

    def __init__(self, n_joints: int, links: int, dtype: np.dtype) -> None:
        super().__init__(dtype, links=links, stride=padded(10 * links), kilograms=1.0)
        prior = np.concatenate([_PER_KG, np.tile(_PER_KG_BEFORE, links - 1)]) ** -2
        self.factor, self.trial = UDFactor(prior, dtype), UDFactor(prior, dtype)
        self.estimate, self.candidate, self.applied, self.familiar = zeros((4, len(prior)), dtype)
        self.regressor = zeros((n_joints, len(prior)), dtype)

    def by_link(self, tool: int) -> np.ndarray:
        """(joints, 10) what is applied to each link of a chain."""
        parameters = np.zeros((len(self.regressor), 10))
        parameters[tool - np.arange(self.links)] = self.applied.reshape(-1, 10)
        return parameters


@routine(forceinline=True)
def take_row(payload: PayloadFilter, joint: int, row: Doubles, tool: int, gain: float) -> None:
    """Fill one joint's `regressor` from its row of the whole chain's."""
    for link in range(payload.links):
        target = shift(payload.regressor, joint * payload.stride + 10 * link)
        source = shift(row, 10 * (tool - link))
        for i in range(10):
            target[i] = gain * source[i]


@routine(forceinline=True)
def torque_of(payload: PayloadFilter, parameters: Reals, joint: int) -> float:
    """One joint's torque for a payload, at the motion now in `regressor`."""
    return dot(parameters, shift(payload.regressor, joint * payload.stride), payload.stride)


@routine(forceinline=True)
def nominate(payload: PayloadFilter) -> None:
    """Make the estimate the candidate."""
    copy(payload.candidate, payload.estimate, payload.stride)


@routine
def suspect(payload: PayloadFilter) -> None:
    """Start a new estimate from the applied one."""
    clear(payload.trial)
    copy(payload.estimate, payload.applied, payload.stride)
    nominate(payload)


@routine
def _refine(
    payload: PayloadFilter,
    factor: UDFactor,
    errors: Doubles,
    variance: Doubles,
    lasting: Doubles,
    n: int,
    dt: float,
    memory: float,
) -> None:
    """Learn from errors under `applied`."""
    for j in range(n):
        error = errors[j] + torque_of(payload, payload.applied, j)
        error -= torque_of(payload, payload.estimate, j)
        weight = payload.kilograms**2 / max(variance[j], lasting[j] * _CORRELATION / dt)
        inflation = 1.0 + dt / memory if j == 0 else 1.0
        spread = bierman_update(
            factor, shift(payload.regressor, j * payload.stride), weight, inflation, 0
        )
        step = weight * error / (1 + weight * spread)
        add_scaled(payload.estimate, factor.gain, step, factor.size)
    cyclic_reset(factor, max(memory / dt, 2.0))


@routine
def try_out(
    payload: PayloadFilter, errors: Doubles, variance: Doubles, lasting: Doubles, n: int, dt: float
) -> None:
    """Refine the suspected payload."""
    _refine(payload, payload.trial, errors, variance, lasting, n, dt, _TRIAL_MEMORY)


@routine
def is_physical(payload: PayloadFilter) -> bool:
    """Whether the suspected change has the mass to account for its moment."""
    new, old = payload.estimate, payload.applied
    moment = np.sqrt((new[1] - old[1]) ** 2 + (new[2] - old[2]) ** 2 + (new[3] - old[3]) ** 2)
    # On some arms a mass at the link's origin takes no torque, and so stays unknown.
    payload.trial.axis[0] = 1.0
    unknown = payload.kilograms * np.sqrt(prediction_variance(payload.trial, payload.trial.axis))
    payload.trial.axis[0] = 0.0
    return moment < _FARTHEST * max(abs(new[0]), abs(old[0]), 2.0 * unknown)


@routine
def _remember(payload: PayloadFilter) -> None:
    """A load that is replaced at once was a push or a fault, and the one before it may return."""
    if payload.active and payload.travelled > _PROVED:
        copy(payload.familiar, payload.applied, payload.stride)


@routine
def believe(payload: PayloadFilter) -> None:
    """Apply the estimate, and go on refining it."""
    _remember(payload)
    copy(payload.applied, payload.estimate, payload.stride)
    assign(payload.factor, payload.trial)
    payload.changes += 1
    payload.active, payload.size, payload.travelled = True, 0.0, 0.0


@routine
def pick_up_again(payload: PayloadFilter) -> None:
    """Apply the familiar load, and go on refining it."""
    copy(payload.estimate, payload.familiar, payload.stride)
    _remember(payload)
    copy(payload.applied, payload.estimate, payload.stride)
    payload.changes += 1
    payload.active, payload.travelled = True, _WELL_KNOWN
    payload.size = 1e3  # it has just explained an alarm, so it is far from being dropped as noise


@routine
def put_down(payload: PayloadFilter) -> None:
    """Go back to the bare arm."""
    _remember(payload)
    payload.changes += 1
    payload.active = False
    for i in range(payload.stride):
        payload.applied[i] = 0.0


@routine
def follow(
    payload: PayloadFilter,
    errors: Doubles,
    variance: Doubles,
    lasting: Doubles,
    n: int,
    dt: float,
    progress: float,
) -> None:
    """Refine an applied payload, and drop one that motion has shown to be no more than noise."""
    copy(payload.estimate, payload.applied, payload.stride)
    memory = min(_TRIAL_MEMORY + 0.2 * payload.travelled, _MEMORY)
    _refine(payload, payload.factor, errors, variance, lasting, n, dt, memory)
    copy(payload.applied, payload.estimate, payload.stride)
    size = 0.0
    for j in range(n):
        size += torque_of(payload, payload.applied, j) ** 2 / variance[j]
    payload.travelled += progress
    payload.size += (size - payload.size) * progress / min(payload.travelled + 1e-12, 10.0)
    if payload.travelled > 5.0 and payload.size < n:
        payload.travelled = 0.0
        put_down(payload)
