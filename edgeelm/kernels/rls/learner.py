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

from edgeelm.kernels.network.forward_pass import PackedNetwork, evaluate, is_sane
from edgeelm.kernels.rls.autoscale import TIGHT, Autoscale, observe, rescale
from edgeelm.kernels.rls.outlier_gate import OutlierGate, accept, released
from edgeelm.kernels.rls.standstill import Standstill, count_still
from edgeelm.kernels.rls.ud_factor import (
    UDFactor,
    bierman_update,
    clear,
    cyclic_reset,
    prediction_variance,
)
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import add_scaled, copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

# Multiply-adds that one step may spend on relearning stored rows: about 0.2 ms on a desktop core.
_REPLAY_BUDGET = 2e6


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
    replay_rate: int
    turns: int  # each block learns one sample in this many, which stands for them all
    turn: int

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
        row_cost = 4000 + sum(len(prior) ** 2 for prior in priors)
        self.replay_rate = max(2, int(_REPLAY_BUDGET / row_cost))

    def limits(self) -> dict[str, int]:
        return dict.fromkeys(("turns", "turn"), self.network.n_blocks)

    @property
    def saved(self) -> tuple[str, ...]:  # type: ignore[override]
        always = "network factors frozen outlier_gate standstill squared_error mass prediction"
        return (*always.split(), *(["autoscale"] if self.autoscaling else []))


@routine(forceinline=True)
def _has_turn(learner: Learner, block: int) -> bool:
    return learner.turns == 1 or block % learner.turns == learner.turn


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
        variance = bierman_update(factor, shift(learner.work, block.offset), weight, inflation, 0)
        share = weight / (1.0 + weight * variance)
        for column in range(block.n_outputs):
            output = block.first_output + column
            error = y[output] - learner.fit[output]
            weights = shift(block.weights, column * block.stride)
            add_scaled(weights, factor.gain, share * error, factor.size)
            remembered = forgetting_factor * learner.squared_error[output]
            learner.squared_error[output] = remembered + share * error**2
        if inflation > 1.0:
            cyclic_reset(factor, memory)


@routine
def _follow_at_standstill(learner: Learner, row: Doubles, samples_still: int) -> None:
    """At a standstill, follow the outputs at the mean pose, and leave the covariance alone."""
    network = learner.network
    y = shift(row, network.n_inputs)
    weight = y[network.n_outputs]
    for index in range(network.n_blocks):
        block, factor = network.blocks[index], learner.factors[index]
        if factor.variance_at_rest > 0.0:
            share = weight / (1.0 / factor.variance_at_rest + weight * samples_still)
            share = max(share, 1.0 / learner.memory)
            for column in range(block.n_outputs):
                error = y[block.first_output + column] - learner.fit[block.first_output + column]
                weights = shift(block.weights, column * block.stride)
                add_scaled(
                    weights, factor.gain, share * error / factor.variance_at_rest, factor.size
                )


@routine
def _begin_standstill(learner: Learner) -> None:
    evaluate(learner.network, learner.standstill.recent, learner.work, learner.fit)
    for index in range(learner.network.n_blocks):
        h, factor = (
            shift(learner.work, learner.network.blocks[index].offset),
            learner.factors[index],
        )
        factor.variance_at_rest = bierman_update(factor, h, 0.0, 1.0, 0)


@routine
def restart_if_outgrown(learner: Learner, row: Doubles) -> bool:
    """Store the row. If it calls for new scaling, empty the model and queue its rows again."""
    if not learner.autoscaling:
        return False
    if not observe(learner.autoscale, learner.outlier_gate, learner.network, row):
        return False
    rescale(learner.autoscale, learner.outlier_gate, learner.network, learner.memory)
    for index in range(learner.network.n_blocks):
        clear(learner.factors[index])
    for output in range(learner.network.n_outputs):
        learner.squared_error[output] = 0.0
    learner.mass = 0.0
    return True


@routine
def absorb(learner: Learner, row: Doubles, evaluated: bool) -> None:
    """Learn a row that passed the gate. If `evaluated`, `work` and `fit` are already its own."""
    if learner.memory < np.inf:
        at_rest = count_still(learner.standstill, row, learner.memory)
        if at_rest and not (learner.autoscaling and learner.autoscale.pending):
            if at_rest == 1:
                _begin_standstill(learner)
            if at_rest == 1 or not evaluated:
                evaluate(learner.network, row, learner.work, learner.fit)
            _follow_at_standstill(learner, row, at_rest)
            return
        learner.standstill.still -= at_rest  # a standstill begins once the backlog is gone
    if not restart_if_outgrown(learner, row):
        if not evaluated:
            evaluate(learner.network, row, learner.work, learner.fit)
        update(learner, row, learner.memory)
    if learner.autoscaling:
        auto = learner.autoscale
        for _ in range(min(auto.pending, learner.replay_rate)):
            auto.pending -= 1
            row = shift(auto.backlog, auto.pending * auto.stride)
            evaluate(learner.network, row, learner.work, learner.fit)
            update(learner, row, np.inf)


@routine
def serving_network(learner: Learner, x: Doubles) -> PackedNetwork:
    """While stored rows are being relearned, the previous model serves the inputs it knows."""
    if not (learner.autoscaling and learner.autoscale.pending):
        return learner.network
    previous = learner.autoscale.previous
    for i in range(previous.n_inputs):
        if abs(x[i] - previous.centre[i]) * previous.scale[i] > TIGHT:
            return learner.network
    return previous


@kernel(_nrt=False)
def step(learner: Learner, learning: bool) -> bool:
    """Predict for `learner.sample`, then learn from it. Returns whether its inputs were sane."""
    network, sample, gate = learner.network, learner.sample, learner.outlier_gate
    sane = is_sane(sample, network.n_inputs)
    if sane:
        evaluate(serving_network(learner, sample), sample, learner.work, learner.fit)
        if learning:
            copy(learner.prediction, learner.fit, network.n_outputs)
    weight = sample[network.n_inputs + network.n_outputs]
    if not learning or learner.frozen or weight == 0.0:
        return sane
    if not 0.0 < weight <= 1e15:
        gate.skipped += 1
        return sane
    count = accept(gate, sample)
    evaluated = count == 1 and not (learner.autoscaling and learner.autoscale.pending)
    for index in range(count):
        absorb(learner, released(gate, sample, count, index), evaluated)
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
