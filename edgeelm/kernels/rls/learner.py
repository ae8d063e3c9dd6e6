"""One learning step: predict, pass the outlier gate, then update by recursive least squares (RLS).

For hidden nodes h, a sample of weight w and the forgetting factor lambda = memory / (memory + 1):

    P <- P / lambda
    k  = w P h / (1 + w h' P h)        the gain
    weights <- weights + k (y - weights' h)
    P <- P - k h' P

On fixed random nodes this is OS-ELM (Liang et al. 2006). Forgetting makes P grow without bound
in directions that the data does not excite, which is covariance wind-up. `cyclic_reset` bounds it.
"""

import numpy as np

from edgeelm.kernels.network.forward_pass import PackedBlock, PackedNetwork, evaluate, is_sane
from edgeelm.kernels.rls.autoscale import Autoscale
from edgeelm.kernels.rls.outlier_gate import OutlierGate, accept
from edgeelm.kernels.rls.row_queue import RowQueue
from edgeelm.kernels.rls.standstill import Standstill, count_still
from edgeelm.kernels.rls.ud_factor import (
    UDFactor,
    apply,
    cyclic_reset,
    pivot,
    prediction_variance,
    project,
    reset_rate,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import add_scaled, copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros


class Learner(Struct):
    """A network with what it needs to keep learning. A row is inputs, outputs and a weight."""

    network: PackedNetwork
    factors: list[UDFactor]  # one for each block, over its first nodes; the rest stay fixed
    memory: float  # the forgetting factor's time constant in samples; infinite for none
    frozen: bool
    outlier_gate: OutlierGate
    standstill: Standstill
    autoscaling: bool
    autoscale: Autoscale
    squared_error: Doubles  # of each output, as batch ridge would leave it
    mass: float  # the effective number of rows behind `squared_error`
    sample: Doubles
    prediction: Doubles
    fit: Doubles
    work: Reals
    turns: int  # each block learns one sample in this many, which stands for them all
    turn: int
    paced: bool  # stepped by `edgeelm.kernels.rls.pacing`, which alone uses the fields below
    queue: RowQueue
    unfinished: bool  # the last update has yet to change U
    owed: Doubles  # each output's weights have yet to move by this many gains
    is_asked: bool  # for a prediction, since the last step

    def __init__(
        self,
        network: PackedNetwork,
        priors: list[np.ndarray],
        memory: float,
        least_width: np.ndarray,
        watched: np.ndarray,
    ) -> None:
        super().__init__(network.dtype, network=network, memory=memory, turns=1)
        n_inputs, n_outputs = network.n_inputs, network.n_outputs
        self.factors = [UDFactor(prior, self.dtype) for prior in priors]
        self.sample = zeros(n_inputs + n_outputs + 2)
        self.outlier_gate = OutlierGate(least_width, len(self.sample))
        is_output = np.arange(n_inputs + n_outputs) >= n_inputs
        self.standstill = Standstill(np.pad(watched, (0, n_outputs)), is_output)
        self.squared_error, self.prediction, self.fit = zeros((3, n_outputs))
        self.work = zeros(padded(network.work_size), self.dtype)

    def pace(self) -> None:
        """Make ready for `edgeelm.kernels.rls.pacing`. The network must have one block."""
        self.paced, self.queue = True, RowQueue(len(self.sample))
        self.owed = zeros(self.network.n_outputs)

    def limits(self) -> dict[str, int]:
        return dict.fromkeys(("turns", "turn"), self.network.n_blocks)

    @property
    def saved(self) -> tuple[str, ...]:  # type: ignore[override]
        always = "network factors frozen outlier_gate standstill squared_error mass prediction"
        return (*always.split(), *["autoscale"] * self.autoscaling, *["queue"] * self.paced)


@routine(forceinline=True)
def _has_turn(learner: Learner, block: int) -> bool:
    return learner.turns == 1 or block % learner.turns == learner.turn


@routine
def _update_factor(learner: Learner, factor: UDFactor, weight: float, inflation: float) -> float:
    """The Bierman update from `project` on. A paced learner leaves the end of it for later."""
    variance = pivot(factor, weight, inflation, 0)
    if learner.paced:
        learner.unfinished = True
    else:
        apply(factor, 0)
    return variance


@routine(forceinline=True)
def _move_weights(
    learner: Learner, block: PackedBlock, factor: UDFactor, column: int, gains: float
) -> None:
    if learner.paced:
        learner.owed[column] = gains
    else:
        add_scaled(shift(block.weights, column * block.stride), factor.gain, gains, factor.size)


@routine
def update(learner: Learner, row: Doubles, memory: float) -> None:
    """Learn a row whose nodes are in `learner.work` and whose outputs are in `learner.fit`."""
    network = learner.network
    y = shift(row, network.n_inputs)
    learner.mass = 1.0 / (1.0 + 1.0 / memory) * learner.mass + y[network.n_outputs]
    weight, memory = y[network.n_outputs] * learner.turns, memory / learner.turns
    inflation = 1.0 + 1.0 / memory
    forgetting_factor = 1.0 / inflation
    for index in range(network.n_blocks):
        if not _has_turn(learner, index):
            continue
        block, factor = network.blocks[index], learner.factors[index]
        if not learner.paced:
            project(factor, shift(learner.work, block.offset), 0)
        variance = _update_factor(learner, factor, weight, inflation)
        share = weight / (1.0 + weight * variance)
        for column in range(block.n_outputs):
            output = block.first_output + column
            error = y[output] - learner.fit[output]
            _move_weights(learner, block, factor, column, share * error)
            remembered = forgetting_factor * learner.squared_error[output]
            learner.squared_error[output] = remembered + share * error**2
        if inflation > 1.0 and learner.paced:
            factor.resets_due += reset_rate(factor, memory)
        elif inflation > 1.0:
            cyclic_reset(factor, memory)


@routine
def _begin_standstill(learner: Learner) -> None:
    evaluate(learner.network, learner.standstill.recent, learner.work, learner.fit)
    for index in range(learner.network.n_blocks):
        factor = learner.factors[index]
        project(factor, shift(learner.work, learner.network.blocks[index].offset), 0)
        factor.variance_at_rest = _update_factor(learner, factor, 0.0, 1.0)


@routine
def follow_at_standstill(learner: Learner, row: Doubles, samples_still: int) -> None:
    """At a standstill, follow the outputs at the mean pose, and leave the covariance alone."""
    network = learner.network
    if samples_still == 1:
        _begin_standstill(learner)
        evaluate(network, row, learner.work, learner.fit)
    y = shift(row, network.n_inputs)
    weight = y[network.n_outputs]
    for index in range(network.n_blocks):
        block, factor = network.blocks[index], learner.factors[index]
        if factor.variance_at_rest > 0.0:
            share = weight / (1.0 / factor.variance_at_rest + weight * samples_still)
            share = max(share, 1.0 / learner.memory)
            for column in range(block.n_outputs):
                error = y[block.first_output + column] - learner.fit[block.first_output + column]
                gains = share * error / factor.variance_at_rest
                _move_weights(learner, block, factor, column, gains)


@routine
def absorb(learner: Learner, row: Doubles) -> None:
    """Learn a row that passed the gate, and for which `work` and `fit` have been evaluated."""
    if learner.memory < np.inf:
        at_rest = count_still(learner.standstill, row, learner.memory)
        if at_rest:
            follow_at_standstill(learner, row, at_rest)
            return
    update(learner, row, learner.memory)


@routine
def admit(learner: Learner) -> int:
    """How many rows the gate lets through on `learner.sample`; see `accept`."""
    weight = learner.sample[learner.network.n_inputs + learner.network.n_outputs]
    if 0.0 < weight <= 1e15:
        return accept(learner.outlier_gate, learner.sample)
    if weight != 0.0:
        learner.outlier_gate.skipped += 1
    return 0


@routine
def step(learner: Learner, learning: bool) -> bool:
    """Predict for `learner.sample`, then learn from it. Returns whether its inputs were sane."""
    network, sample = learner.network, learner.sample
    sane = is_sane(sample, network.n_inputs)
    if sane:
        evaluate(network, sample, learner.work, learner.fit)
        if learning:
            copy(learner.prediction, learner.fit, network.n_outputs)
    if learning and not learner.frozen and admit(learner) > 0:
        absorb(learner, sample)
    return sane


@routine
def deviations(learner: Learner, work: Reals, out: Doubles) -> None:
    """Each output's predictive standard deviation, sqrt(s^2 (1 + h' P h)), for h in `work`."""
    for index in range(learner.network.n_blocks):
        if not _has_turn(learner, index):
            continue
        block = learner.network.blocks[index]
        variance = prediction_variance(learner.factors[index], shift(work, block.offset))
        for output in range(block.first_output, block.first_output + block.n_outputs):
            noise = learner.squared_error[output] / learner.mass if learner.mass else np.inf
            out[output] = np.sqrt(noise * (1.0 + variance))
