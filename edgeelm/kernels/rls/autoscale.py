"""Choose input scaling from the stream itself, and change it without losing what was learned.

Each input's range maps to [-1, 1]. When an input outgrows that, the hidden layer changes and the
weights are void, so the learner starts again from stored rows: the latest `KEPT`, and a uniform
sample of `KEPT` older ones weighted to stand for them all. They are learned one at a step,
newest first, while new rows keep coming; so a row whose slot is needed before then is put aside.
"""

import numpy as np

from edgeelm.kernels.network.forward_pass import PackedNetwork
from edgeelm.kernels.rls.outlier_gate import OutlierGate
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, padded, resident, zeros

KEPT = 2048
# A scaled input may reach this before the scaling changes: tight while the stream is still
# showing its range and the stored rows cover that stretch, loose afterwards.
_TIGHT, _LOOSE = 1.5, 3.0
_FORGOTTEN = 30.0  # memories, after which a row weighs less than rounding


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
    rescaled_at: int  # `count` at that time
    pending: int  # rows that were stored then, and are still to be learned again
    backlog: Doubles  # those of them that `rows` has lost since, in the same slots
    row: Doubles  # the one being learned
    previous: PackedNetwork  # the model before that, which predicts meanwhile

    saved = (
        *("low", "high", "last", "before", "rows", "count", "settling_until"),
        *("rescaled_at", "backlog", "pending", "previous"),
    )

    def __init__(self, previous: PackedNetwork) -> None:
        n_inputs = previous.n_inputs
        width = n_inputs + previous.n_outputs + 2
        super().__init__(previous.dtype, n_inputs=n_inputs, width=width, stride=padded(width))
        self.low = aligned(np.full(n_inputs, np.inf))
        self.high = aligned(-self.low)
        self.last, self.before = zeros((2, n_inputs))
        self.rows, self.backlog = resident((2 * KEPT, width)), resident((2 * KEPT, width))
        self.row = zeros(width)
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
def _is_unchanged(auto: Autoscale, slot: int) -> bool:
    """Whether a slot still has the row that it had at the last rescaling."""
    number = auto.rows[slot * auto.stride + auto.width - 1]
    return number < auto.rescaled_at - KEPT * (slot >= KEPT)


@routine
def _overwrite(auto: Autoscale, slot: int, row: Doubles) -> None:
    target = shift(auto.rows, slot * auto.stride)
    if auto.pending and _is_unchanged(auto, slot):
        copy(shift(auto.backlog, slot * auto.stride), target, auto.width)
    copy(target, row, auto.width)


@routine
def _keep(auto: Autoscale, row: Doubles) -> None:
    slot = shift(auto.rows, auto.count % KEPT * auto.stride)
    older = auto.count - KEPT
    if older >= KEPT:  # reservoir sampling, with a hash for its random number
        mixed = np.uint64(older) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        older = int(np.int64(mixed >> np.uint64(11)) * 2.0**-53 * (older + 1))
    if 0 <= older < KEPT:
        _overwrite(auto, KEPT + older, slot)
    _overwrite(auto, auto.count % KEPT, row)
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
    return reach > (_TIGHT if auto.count <= auto.settling_until else _LOOSE)


@routine
def _has_caught_up(auto: Autoscale, memory: float) -> bool:
    """Whether the model has most of its rows back, or most of their weight."""
    stored = min(auto.rescaled_at, 2 * KEPT)
    return 4 * auto.pending <= stored or auto.count - auto.rescaled_at > memory / 3


@routine
def previous_serves(auto: Autoscale, x: Doubles, memory: float) -> bool:
    """Until the model has caught up, the previous one serves the inputs that it knows."""
    previous, knows = auto.previous, not _has_caught_up(auto, memory)
    for i in range(auto.n_inputs):
        away = abs(x[i] - previous.centre[i])
        knows &= away * previous.scale[i] <= _TIGHT if previous.scale[i] else away == 0.0
    return knows


@routine
def rescale(auto: Autoscale, gate: OutlierGate, network: PackedNetwork, memory: float) -> None:
    """Fit the scaling to the ranges, zero the weights, and queue the stored rows."""
    is_worth_keeping = _has_caught_up(auto, memory)
    if is_worth_keeping:
        copy(auto.previous.centre, network.centre, auto.n_inputs)
        copy(auto.previous.scale, network.scale, auto.n_inputs)
    for index in range(network.n_blocks):
        block = network.blocks[index]
        if is_worth_keeping:
            copy(auto.previous.blocks[index].weights, block.weights, block.n_outputs * block.stride)
        for i in range(block.n_outputs * block.stride):
            block.weights[i] = 0.0
    for i in range(auto.n_inputs):
        low, high = _span(auto, gate, i)
        network.centre[i] = (low + high) / 2
        network.scale[i] = 2 / (high - low) if high - low > 1e-300 else 0.0
    auto.rescaled_at, auto.pending = auto.count, min(auto.count, 2 * KEPT)


@routine
def next_stored(auto: Autoscale, memory: float) -> Doubles:
    """Take the newest of the pending rows, with the weight that it has by now."""
    auto.pending -= 1
    row, older = auto.row, max(auto.rescaled_at - KEPT, 0)
    sampled = min(older, KEPT)
    is_sampled = auto.pending < sampled
    slot = KEPT + auto.pending if is_sampled else (older + auto.pending - sampled) % KEPT
    rows = auto.rows if _is_unchanged(auto, slot) else auto.backlog
    copy(row, shift(rows, slot * auto.stride), auto.width)
    age = (auto.count - 1 - row[auto.width - 1]) / memory
    if age > _FORGOTTEN:
        row[auto.width - 2] = 0.0
        auto.pending *= is_sampled  # all that follow a recent row are older still
    else:
        row[auto.width - 2] *= np.exp(-age) * (older / sampled if is_sampled else 1.0)
    return row
