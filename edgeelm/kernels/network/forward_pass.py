"""The forward pass: raw inputs -> scaled inputs -> units -> nodes -> outputs.

Everything in between lives in a `work` array that the caller supplies, so predictions on one
network can run side by side. It begins with the values [1, scaled inputs, units].
"""

import numpy as np

from edgeelm.kernels.network.activations import RBF, RELU, SIGMOID, TANH, activate
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import (
    dot,
    fma,
    fma_four,
    lanes,
    load,
    pointer,
    shift,
    splat,
    store,
)
from edgeelm.kernels.runtime.structs import Doubles, Indices, Reals, Struct

# Inputs beyond this are no physical signal, and their squares would overflow float32.
LARGEST = 1e15


class PackedLayer(Struct):
    """Units with one activation. With `fan_in` 0, unit i reads only value `sources[i]`."""

    activation: int
    size: int
    offset: int
    fan_in: int
    sources: Indices
    weights: Reals  # dense: tiles of four vectors, for each source in turn
    bias: Reals


class PackedBlock(Struct):
    """Outputs that share their nodes. With `gathered` off, the nodes already lie at `offset`."""

    size: int
    offset: int
    gathered: bool
    nodes: Indices
    first_output: int
    n_outputs: int
    stride: int
    weights: Reals

    saved = ("weights",)


class PackedNetwork(Struct):
    """`edgeelm.network.description.Network` in the layout that the kernels read."""

    n_inputs: int
    n_outputs: int
    centre: Doubles
    scale: Doubles
    limit: float
    n_scaled: int  # the inputs after these are taken as they are
    n_layers: int
    layers: list[PackedLayer]
    n_blocks: int
    blocks: list[PackedBlock]
    work_size: int

    saved = ("centre", "scale", "blocks")


@routine(forceinline=True)
def _activate_all(activation: int, units: Reals, size: int) -> None:
    for i in range(0, size, lanes(units)):
        store(units, i, activate(activation, load(units, i)))


@routine(forceinline=True)
def _are_zero(values: Reals, count: int) -> bool:
    zero = True
    for i in range(count):
        zero &= values[i] == 0.0
    return zero


@routine
def _fill_layer(layer: PackedLayer, values: Reals) -> None:
    units, weights, bias = shift(values, layer.offset), layer.weights, layer.bias
    sources, size, fan_in, width = layer.sources, layer.size, layer.fan_in, lanes(values)
    activation = layer.activation
    if fan_in == 0:
        for i in range(size):
            units[i] = weights[i] * values[sources[i]] + bias[i]
    else:
        inputs, squares = shift(values, sources[0]), splat(values, 0.0)
        for source in range(fan_in if activation == RBF else 0):
            squares = fma(splat(values, inputs[source]), inputs[source], squares)
        # An arm's largest layer reads only zeros while it moves within the range that it knows.
        is_idle = activation == RELU and _are_zero(inputs, fan_in)
        for i in range(0, size, 4 * width):
            a = b = c = d = splat(values, 0.0)
            for source in range(0 if is_idle else fan_in):
                x = splat(values, inputs[source])
                a, b, c, d = fma_four(weights, x, a, b, c, d)
                weights = shift(weights, 4 * width)
            if activation == RBF:  # -s |x - c|^2, expanded: one more row holds -s
                a, b, c, d = fma_four(weights, squares, a, b, c, d)
                weights = shift(weights, 4 * width)
            a, b, c, d = fma_four(shift(bias, i), splat(values, 1.0), a, b, c, d)
            store(units, i, a)
            store(units, i + width, b)
            store(units, i + 2 * width, c)
            store(units, i + 3 * width, d)
    if activation == TANH:  # a loop for each of the usual ones, which a C compiler can vectorise
        _activate_all(TANH, units, size)
    elif activation == SIGMOID:
        _activate_all(SIGMOID, units, size)
    elif activation == RELU:
        _activate_all(RELU, units, size)
    else:
        _activate_all(activation, units, size)


@routine
def is_sane(x: Doubles, count: int) -> bool:
    """Whether every value is finite and could be a measurement."""
    sane = True
    for i in range(count):
        sane &= abs(x[i]) <= LARGEST
    return sane


@routine
def fill_values(network: PackedNetwork, x: Doubles, work: Reals) -> None:
    """Write [1, scaled inputs, units] for sane inputs `x` to `work`."""
    centre, scale, limit = network.centre, network.scale, network.limit
    work[0] = 1.0
    for i in range(network.n_scaled):
        work[1 + i] = min(max((x[i] - centre[i]) * scale[i], -limit), limit)
    for i in range(network.n_scaled, network.n_inputs):
        work[1 + i] = x[i]
    for index in range(network.n_layers):
        _fill_layer(network.layers[index], work)


@routine(forceinline=True)
def nodes_of(block: PackedBlock, work: Reals) -> Reals:
    """The block's nodes, from the values in `work`."""
    h, nodes = shift(work, block.offset), block.nodes
    if block.gathered:
        for i in range(block.size):
            h[i] = work[nodes[3 * i]] * work[nodes[3 * i + 1]] * work[nodes[3 * i + 2]]
    return h


@routine(forceinline=True)
def weigh(block: PackedBlock, h: Reals, y: Doubles) -> None:
    """Write the block's outputs for its nodes `h` to their places in `y`."""
    for output in range(block.n_outputs):
        weights = shift(block.weights, output * block.stride)
        y[block.first_output + output] = dot(weights, h, block.size)


@routine(forceinline=True)
def _evaluate_block(block: PackedBlock, work: Reals, y: Doubles) -> None:
    weigh(block, nodes_of(block, work), y)


@routine
def evaluate(network: PackedNetwork, x: Doubles, work: Reals, y: Doubles) -> None:
    """Write the outputs for sane inputs `x` to `y`, and leave each block's nodes in `work`."""
    fill_values(network, x, work)
    for index in range(network.n_blocks):
        _evaluate_block(network.blocks[index], work, y)


@kernel(nogil=True)
def predict_rows(network: PackedNetwork, X: np.ndarray, work: np.ndarray, Y: np.ndarray) -> None:
    """Evaluate each row of X. Rows that are not sane give NaN."""
    for row in range(len(X)):
        x, y = pointer(X[row]), pointer(Y[row])
        if is_sane(x, network.n_inputs):
            evaluate(network, x, pointer(work), y)
        else:
            for output in range(network.n_outputs):
                y[output] = np.nan


@kernel(nogil=True)
def node_rows(
    network: PackedNetwork, X: np.ndarray, work: np.ndarray, y: np.ndarray, out: np.ndarray
) -> None:
    """The first block's nodes at each row of X, all of which must be sane."""
    block = network.blocks[0]
    h = shift(pointer(work), block.offset)
    for row in range(len(X)):
        evaluate(network, pointer(X[row]), pointer(work), pointer(y))
        target = pointer(out[row])
        for i in range(block.size):
            target[i] = h[i]
