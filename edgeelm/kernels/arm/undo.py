"""Snapshots of what an arm has learned, to take back what it learned from a fault.

`recent` is from before any signal was in doubt, and undoes a fault that is found at once.
`trusted` is some ten seconds older, and is kept for as long as learning is provisional. It shares
its nodes with the live model, so comparing the two on each sample costs little:

    vote = average of (live^2 - trusted^2) / (live^2 + trusted^2), of their weighted residuals

A positive vote says that the arm is again as it was, and so that the change was a fault.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.hypothesis import scale_covariance
from edgeelm.kernels.arm.payload_estimation import PayloadFilter, carried, load_torque
from edgeelm.kernels.arm.residual_statistics import LONG, SMOOTHING, row_of
from edgeelm.kernels.arm.supervisor_state import Snapshot, Undo
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles

_RECENT_EVERY, _TRUSTED_EVERY = 0.25, 10.0  # seconds of learning
_VOTING = 0.7  # time over which the vote is averaged [s]
_DRIFT_SMOOTHING = 2.0  # [s]
_DRIFT_THRESHOLD = 5.0  # standard deviations, as the root of the sum of the joints' squares
_DRIFT_HABIT = 300.0  # excitation over which its variance is averaged: more than any fault lasts
_EVIDENCE_KEPT = 2.0  # of all that was learned before a change [s]


@routine
def _take(snapshot: Snapshot, arm: ArmCore) -> None:
    learner, statistics, gate = arm.dynamics.learner, arm.supervisor.statistics, arm.outlier_gate
    for j in range(arm.n):
        weights = shift(snapshot.weights, j * snapshot.stride)
        for i in range(learner.factors[j].size):
            weights[i] = learner.network.blocks[j].weights[i]
    copy(snapshot.payload, arm.payload.applied, arm.payload.stride)
    copy(snapshot.variance, statistics.variance, 3 * statistics.stride)
    copy(snapshot.squared_error, learner.squared_error, arm.n)
    copy(snapshot.peak_torque, statistics.peak_torque, arm.n)
    copy(snapshot.low, gate.low, gate.size)
    copy(snapshot.high, gate.high, gate.size)
    snapshot.mass, snapshot.largest = learner.mass, statistics.largest
    snapshot.experience = statistics.experience
    snapshot.rows, snapshot.thinnings = arm.sample_buffer.count, arm.sample_buffer.thinnings


@routine
def take_all(arm: ArmCore) -> None:
    """Trust the model as it is."""
    undo = arm.undo
    _take(undo.recent, arm)
    _take(undo.successor, arm)
    _take(undo.trusted, arm)
    undo.taken, undo.since_recent, undo.since_successor, undo.vote = True, 0.0, 0.0, 0.0
    for j in range(arm.n):
        undo.drift[j] = undo.bias[j] = 0.0
        # The error of the model that was trusted before would start another trial.
        undo.smoothed[arm.supervisor.statistics.stride + j] = undo.smoothed[j]


@routine
def take_when_due(arm: ArmCore, provisional: bool, dt: float) -> None:
    """Call it before learning a sample about which there is no doubt."""
    undo = arm.undo
    undo.since_recent += dt
    if undo.since_recent >= _RECENT_EVERY:
        _take(undo.recent, arm)
        undo.since_recent = 0.0
    undo.since_successor += 0.0 if provisional else dt
    if undo.since_successor >= _TRUSTED_EVERY:
        _copy(undo.trusted, undo.successor, arm)
        _take(undo.successor, arm)
        undo.since_successor = 0.0


@routine
def _copy(target: Snapshot, source: Snapshot, arm: ArmCore) -> None:
    copy(target.weights, source.weights, arm.n * source.stride)
    copy(target.payload, source.payload, arm.payload.stride)
    copy(target.variance, source.variance, 3 * arm.supervisor.statistics.stride)
    copy(target.squared_error, source.squared_error, arm.n)
    copy(target.peak_torque, source.peak_torque, arm.n)
    copy(target.low, source.low, arm.outlier_gate.size)
    copy(target.high, source.high, arm.outlier_gate.size)
    target.mass, target.largest, target.experience = source.mass, source.largest, source.experience
    target.rows, target.thinnings = source.rows, source.thinnings


@routine
def share_payload(undo: Undo, payload: PayloadFilter) -> None:
    """A load that has come or gone is none of what the snapshots take back."""
    copy(undo.recent.payload, payload.applied, payload.stride)
    copy(undo.successor.payload, payload.applied, payload.stride)
    copy(undo.trusted.payload, payload.applied, payload.stride)


@routine
def _scale_covariance(learner: Learner, factor: float) -> None:
    for j in range(learner.network.n_blocks):
        scale_covariance(learner.factors[j], factor)


@routine
def reopen(learner: Learner) -> None:
    """Let a changed arm outweigh all that was learned before, within seconds."""
    factor = max(learner.mass / _EVIDENCE_KEPT, 1.0)
    _scale_covariance(learner, factor)
    learner.mass /= factor
    for j in range(learner.network.n_outputs):
        learner.squared_error[j] /= factor


@routine
def restore(snapshot: Snapshot, arm: ArmCore) -> None:
    """Go back to a snapshot. The covariance gets its size back, though not its shape."""
    learner, statistics, gate = arm.dynamics.learner, arm.supervisor.statistics, arm.outlier_gate
    for j in range(arm.n):
        weights = shift(snapshot.weights, j * snapshot.stride)
        for i in range(learner.factors[j].size):
            learner.network.blocks[j].weights[i] = weights[i]
    if learner.mass < snapshot.mass:
        _scale_covariance(learner, max(learner.mass / snapshot.mass, 1e-3))
    copy(arm.payload.applied, snapshot.payload, arm.payload.stride)
    copy(statistics.variance, snapshot.variance, 3 * statistics.stride)
    copy(learner.squared_error, snapshot.squared_error, arm.n)
    copy(statistics.peak_torque, snapshot.peak_torque, arm.n)
    copy(gate.low, snapshot.low, gate.size)
    copy(gate.high, snapshot.high, gate.size)
    learner.mass, statistics.largest = snapshot.mass, snapshot.largest
    statistics.experience = snapshot.experience
    buffer = arm.sample_buffer
    halvings = min(max(buffer.thinnings - snapshot.thinnings, 0), 30)
    buffer.count = min(buffer.count, snapshot.rows >> halvings)


@routine(forceinline=True)
def _smooth(smoothed: Doubles, i: int, value: float, share: float) -> float:
    """Returns the square."""
    smoothed[i] += share * (value + 1e-30 - smoothed[i])
    return smoothed[i] ** 2


@routine
def compare(arm: ArmCore, moving: bool, dt: float) -> None:
    """Take the vote on the sample whose nodes are in the learner's `work`."""
    undo, statistics, learner = arm.undo, arm.supervisor.statistics, arm.dynamics.learner
    trusted, payload, stride = undo.trusted, arm.payload, statistics.stride
    share, live, same, unladen, reladen = dt / (dt + SMOOTHING[LONG]), 0.0, 0.0, 0.0, 0.0
    loads = arm.supervisor.provisional != 0 and arm.dynamics.has_chain != 0
    for j in range(arm.n):
        block, weights = learner.network.blocks[j], shift(trusted.weights, j * trusted.stride)
        variance = row_of(statistics, trusted.variance, LONG)[j]
        variance += (0.5 * statistics.sticking[j] * statistics.friction[j]) ** 2
        live += _smooth(undo.smoothed, j, statistics.steady[j], share) / variance
        bare = statistics.steady[j] + carried(payload, j)
        for i in range(learner.factors[j].size):
            bare += (block.weights[i] - weights[i]) * learner.work[block.offset + i]
        own = load_torque(payload, trusted.payload, j) if payload.active else 0.0
        same += _smooth(undo.smoothed, stride + j, bare - own, share) / variance
        if loads:  # a load may have come or gone unseen during a fault
            unladen += _smooth(undo.smoothed, 2 * stride + j, bare, share) / variance
            bare -= load_torque(payload, payload.previous, j)
            reladen += _smooth(undo.smoothed, 3 * stride + j, bare, share) / variance
    old = min(same, 2.0 * unladen, 2.0 * reladen) if loads else same
    # At rest the same errors are seen over and over, so only large ones count.
    vote = (live - old) / (live + old + (1e-30 if moving else 4.0 * arm.n))
    if moving or abs(vote) > 0.3:
        undo.vote += dt / (dt + _VOTING) * (vote - undo.vote)


@routine
def gauge_drift(arm: ArmCore, provisional: bool, dt: float, excitation: float) -> float:
    """After `compare`: the trusted model's bias, as a share of its threshold."""
    undo, statistics, variance = arm.undo, arm.supervisor.statistics, arm.supervisor.drift_variance
    rate = 0.0 if provisional else excitation / min(1.0 + statistics.experience, _DRIFT_HABIT)
    total = 0.0
    for j in range(arm.n):
        # A model's usual errors leave some bias over any time, however well they have cancelled.
        usual = max(variance[j], 0.1 * row_of(statistics, undo.trusted.variance, LONG)[j])
        share = (1.0 - statistics.sticking[j]) * dt / (dt + _DRIFT_SMOOTHING)
        drift = undo.drift[j] + share * (undo.smoothed[statistics.stride + j] - undo.drift[j])
        undo.bias[j] += share * (undo.smoothed[j] - undo.bias[j])
        most = 2.0 * _DRIFT_THRESHOLD * np.sqrt(usual)  # so that it soon falls again
        undo.drift[j] = drift = min(max(drift, -most), most)
        ratio = drift * drift / usual
        variance[j] = usual * (1.0 + min(rate, 0.5) * (min(ratio, 4.0) - 1.0))
        total += ratio
    return np.sqrt(total) / _DRIFT_THRESHOLD
