"""Choose input scaling from the stream itself, and change it without losing what was learned.

Each input's range maps to [-1, 1]. When an input outgrows that, the hidden layer changes and the
weights are void, so the learner starts again from stored rows: the latest `KEPT`, and a uniform
sample of `KEPT` older ones weighted to stand for them all.
"""

import numpy as np

from edgeelm.kernels.network.forward_pass import PackedNetwork
from edgeelm.kernels.rls.outlier_gate import OutlierGate
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, padded, zeros

KEPT = 2048
# A scaled input may reach this before the scaling changes: tight while the stream is still
# showing its range and the stored rows cover that stretch, loose afterwards.
TIGHT, _LOOSE = 1.5, 3.0


class Autoscale(Struct):
    """Ranges and stored rows. A row is inputs, outputs, weight, and a slot for its number."""

    n_inputs: int
    width: int
    stride: int
    low: Doubles  # of the median of three samples, which a lone spike cannot move
    high: Doubles
    last: Doubles
    before: Doubles
    rows: Doubles
    count: int
    settling_until: int
    backlog: Doubles
    pending: int  # rows of the backlog still to be learned again
    previous: PackedNetwork  # the last whole model, which predicts meanwhile

    saved = (
        *("low", "high", "last", "before", "rows", "count", "settling_until"),
        *("backlog", "pending", "previous"),
    )

    def __init__(self, previous: PackedNetwork) -> None:
        n_inputs = previous.n_inputs
        width = n_inputs + previous.n_outputs + 2
        super().__init__(previous.dtype, n_inputs=n_inputs, width=width, stride=padded(width))
        self.low = aligned(np.full(n_inputs, np.inf))
        self.high = aligned(-self.low)
        self.last, self.before = zeros((2, n_inputs))
        self.rows, self.backlog = zeros((2 * KEPT, width)), zeros((2 * KEPT, width))
        self.settling_until, self.previous = 2 * KEPT, previous

    def limits(self) -> dict[str, int]:
        return {"pending": 2 * KEPT}


@routine(forceinline=True)
def _span(auto: Autoscale, gate: OutlierGate, i: int) -> tuple[float, float]:
    """An input that only ever pulses has no range but that of its pulses."""
    if auto.high[i] > auto.low[i]:
        return auto.low[i], auto.high[i]
    return gate.low[i], gate.high[i]


@routine
def _keep(auto: Autoscale, row: Doubles) -> None:
    slot = shift(auto.rows, auto.count % KEPT * auto.stride)
    older = auto.count - KEPT
    if older >= KEPT:  # reservoir sampling, with a hash for its random number
        mixed = np.uint64(older) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        older = int(np.int64(mixed >> np.uint64(11)) * 2.0**-53 * (older + 1))
    if 0 <= older < KEPT:
        copy(shift(auto.rows, (KEPT + older) * auto.stride), slot, auto.width)
    copy(slot, row, auto.width)
    slot[auto.width - 1] = auto.count
    auto.count += 1


@routine
def observe(auto: Autoscale, gate: OutlierGate, network: PackedNetwork, row: Doubles) -> bool:
    """Store the row, and say whether the inputs have outgrown the network's scaling."""
    _keep(auto, row)
    low, high, last, before = auto.low, auto.high, auto.last, auto.before
    grown = auto.count <= 3
    for i in range(auto.n_inputs if auto.count >= 3 else 0):
        median = max(min(last[i], before[i]), min(max(last[i], before[i]), row[i]))
        grown |= (median < low[i]) | (median > high[i]) | (low[i] == high[i] != row[i])
        low[i], high[i] = min(low[i], median), max(high[i], median)
    copy(before, last, auto.n_inputs)
    copy(last, row, auto.n_inputs)
    if not grown:
        return False
    reach = 0.0
    for i in range(auto.n_inputs):
        lowest, highest = _span(auto, gate, i)
        if highest > lowest and network.scale[i] == 0.0:
            reach = np.inf
        centre = network.centre[i]
        reach = max(reach, max(highest - centre, centre - lowest) * network.scale[i])
    if reach > _LOOSE:
        auto.settling_until = max(auto.count + KEPT, 2 * KEPT)
    return reach > (TIGHT if auto.count <= auto.settling_until else _LOOSE)


@routine
def rescale(auto: Autoscale, gate: OutlierGate, network: PackedNetwork, memory: float) -> None:
    """Fit the scaling to the ranges, zero the weights, and queue the stored rows, newest last."""
    if auto.pending == 0:
        copy(auto.previous.centre, network.centre, auto.n_inputs)
        copy(auto.previous.scale, network.scale, auto.n_inputs)
    for index in range(network.n_blocks):
        block = network.blocks[index]
        for i in range(block.n_outputs * block.stride):
            if auto.pending == 0:
                auto.previous.blocks[index].weights[i] = block.weights[i]
            block.weights[i] = 0.0
    for i in range(auto.n_inputs):
        low, high = _span(auto, gate, i)
        network.centre[i] = (low + high) / 2
        network.scale[i] = 2 / (high - low) if high - low > 1e-300 else 0.0

    recent = min(auto.count, KEPT)
    sampled = min(auto.count - recent, KEPT)
    auto.pending = sampled + recent
    for index in range(auto.pending):
        slot = KEPT + index if index < sampled else (auto.count - auto.pending + index) % KEPT
        row = shift(auto.backlog, index * auto.stride)
        copy(row, shift(auto.rows, slot * auto.stride), auto.width)
        if index < sampled:
            row[auto.width - 2] *= (auto.count - recent) / sampled
        if memory < np.inf:
            row[auto.width - 2] *= np.exp((row[auto.width - 1] + 1 - auto.count) / memory)
