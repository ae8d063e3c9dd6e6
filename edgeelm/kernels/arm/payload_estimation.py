"""Estimate the ten inertial parameters of whatever is added to the tool's link.

A chain that was found from torques has the right axes in slightly wrong places. A payload then
shows in the links before the tool too, so their parameters follow the tool's, from the tip inwards.
"""

import numpy as np

from edgeelm.kernels.arm.hypothesis import Hypothesis, refine, scale_covariance, torque_of
from edgeelm.kernels.arm.residual_statistics import LONG, RAW, ResidualStatistics, row_of
from edgeelm.kernels.rls.ud_factor import assign, prediction_variance
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import add_scaled, copy
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, zeros

# How far each parameter may be from zero for each kilogram that the mass may be.
PER_KG = np.array([1.0, 0.3, 0.3, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
_PER_KG_BEFORE = np.array([20.0, 10.0, 10.0, 10.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0]) / 1000
_MEMORY = 30.0  # [s]
TRIAL_MEMORY = 0.3  # short, as picking something up takes a while [s]
# The excitation that makes a load worth remembering, and that after which it is well known.
_PROVED, WELL_KNOWN = 1.0, 10.0
ROUGH = 0.1  # share of its squared torque by which it may be off until then
_DISTRUST = 20.0  # by which such an estimate's covariance is too small
_DEGREES_OF_FREEDOM = 3.0  # of the residual's heavy tails
_FARTHEST = 2.0  # from the link's origin to a payload's centre [m]


class PayloadFilter(Struct):
    """Both filters estimate a change to `applied`."""

    links: int
    stride: int
    trial: Hypothesis  # a change that is only suspected
    tracker: Hypothesis  # refines a load that is being carried
    regressor: Reals  # a row for each joint
    applied: Reals
    previous: Reals  # the load before this one, which is likely to return
    previous_proof: float  # the excitation that it had
    active: bool
    changes: int
    size: float  # the applied torque's recent mean square, in units of the usual error
    excitation: float  # since it was applied

    saved = (
        "trial",
        "tracker",
        "applied",
        "previous",
        "previous_proof",
        "active",
        "changes",
        "size",
        "excitation",
    )

    def __init__(self, n_joints: int, links: int, dtype: np.dtype) -> None:
        sizes = np.concatenate([PER_KG, np.tile(_PER_KG_BEFORE, links - 1)])
        trial, tracker = Hypothesis(n_joints, sizes, dtype), Hypothesis(n_joints, sizes, dtype)
        super().__init__(dtype, links=links, stride=trial.stride, trial=trial, tracker=tracker)
        self.applied, self.previous = zeros((2, len(sizes)), dtype)
        self.regressor = zeros((n_joints, len(sizes)), dtype)

    def by_link(self, tool: int) -> np.ndarray:
        """(joints, 10) what is applied to each link of a chain."""
        parameters = np.zeros((self.trial.n, 10))
        parameters[tool - np.arange(self.links)] = self.applied.reshape(-1, 10)
        return parameters


@routine(forceinline=True)
def load_torque(payload: PayloadFilter, parameters: Reals, joint: int) -> float:
    """One joint's torque for a load, at the motion now in `regressor`."""
    return torque_of(payload.trial, payload.regressor, parameters, joint)


@routine(forceinline=True)
def carried(payload: PayloadFilter, joint: int) -> float:
    """One joint's torque for the applied load."""
    return load_torque(payload, payload.applied, joint) if payload.active else 0.0


@routine
def is_physical(payload: PayloadFilter) -> bool:
    """Whether the suspected change has the mass to account for its moment."""
    change, old, factor = payload.trial.estimate, payload.applied[0], payload.trial.factor
    moment = np.sqrt(change[1] ** 2 + change[2] ** 2 + change[3] ** 2)
    # On some arms a mass at the link's origin takes no torque, and so stays unknown.
    factor.axis[0] = 1.0
    unknown = payload.trial.scale * np.sqrt(prediction_variance(factor, factor.axis))
    factor.axis[0] = 0.0
    return moment < _FARTHEST * max(abs(old + change[0]), abs(old), 2.0 * unknown)


@routine
def _remember(payload: PayloadFilter) -> None:
    """A load that is soon replaced may have been a push, and the one before it may return."""
    payload.changes += 1
    if payload.active and payload.excitation > max(_PROVED, 0.5 * payload.previous_proof):
        copy(payload.previous, payload.applied, payload.stride)
        payload.previous_proof = min(payload.excitation, 2.0 * WELL_KNOWN)
    elif payload.active:
        payload.previous_proof *= 0.7


@routine
def distrust(payload: PayloadFilter) -> None:
    """Let new samples outweigh those behind the applied load, which is young again."""
    payload.excitation = min(payload.excitation, 0.5 * WELL_KNOWN)
    scale_covariance(payload.tracker.factor, _DISTRUST)


@routine
def apply_estimate(payload: PayloadFilter, lasted: float) -> None:
    """Apply the change that has been suspected for this long, and go on refining it."""
    _remember(payload)
    add_scaled(payload.applied, payload.trial.estimate, 1.0, payload.stride)
    assign(payload.tracker.factor, payload.trial.factor)
    if lasted < 5.0 * TRIAL_MEMORY:  # the samples of the lifting still count in it
        distrust(payload)
    payload.active, payload.size, payload.excitation = True, 0.0, 0.0


@routine
def pick_up_again(payload: PayloadFilter) -> None:
    """Apply the previous load, and go on refining it."""
    copy(payload.trial.estimate, payload.previous, payload.stride)
    proof = payload.previous_proof
    _remember(payload)
    copy(payload.applied, payload.trial.estimate, payload.stride)
    payload.active, payload.excitation = True, max(proof, 0.5 * WELL_KNOWN)
    payload.size = 1e3  # it has just explained an alarm, so it is far from being dropped as noise


@routine
def put_down(payload: PayloadFilter) -> None:
    """Go back to the bare arm."""
    _remember(payload)
    payload.active = False
    for i in range(payload.stride):
        payload.applied[i] = 0.0


@routine
def track(
    payload: PayloadFilter,
    statistics: ResidualStatistics,
    sample_variance: Doubles,
    dt: float,
    excitation: float,
) -> None:
    """Refine an applied payload, and drop one that motion has shown to be no more than noise."""
    tracker, residual = payload.tracker, statistics.steady
    variance = row_of(statistics, statistics.variance, RAW)
    for i in range(payload.stride):
        tracker.estimate[i] = 0.0
    jolt, lasting = 0.0, row_of(statistics, statistics.smoothed, LONG)
    for j in range(tracker.n):
        jolt += (residual[j] - lasting[j]) ** 2 / (variance[j] * tracker.n)
    for j in range(tracker.n):  # Student's weight: a jolt of the gears is no mass
        sample_variance[j] *= 1.0 + jolt / _DEGREES_OF_FREEDOM
    memory = min(TRIAL_MEMORY + 0.6 * payload.excitation, _MEMORY)
    refine(tracker, payload.regressor, residual, sample_variance, memory / dt)
    add_scaled(payload.applied, tracker.estimate, 1.0, payload.stride)
    size = 0.0
    for j in range(tracker.n):
        size += carried(payload, j) ** 2 / variance[j]
    payload.excitation = min(payload.excitation + excitation, 1e3)
    payload.size += (size - payload.size) * excitation / min(payload.excitation + 1e-12, WELL_KNOWN)
    if payload.excitation > 0.5 * WELL_KNOWN and payload.size < tracker.n:
        payload.excitation = 0.0
        put_down(payload)
