"""A network's units for a whole vector of samples at once, and derivatives back through them.

`forward_pass` spreads one sample's units over the lanes; here each lane is a sample of its own.
It serves an arm's network, which has no RBF units.
"""

import math

from edgeelm.kernels.network.activations import RELU, SIGMOID, SINE, TANH, activate, sine
from edgeelm.kernels.network.forward_pass import PackedLayer, PackedNetwork
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import Lanes, Vector, is_positive, lanes, shift
from edgeelm.kernels.runtime.structs import Indices


@routine(forceinline=True)
def _column(layer: PackedLayer, unit: int) -> int:
    """Where a dense unit's first weight lies. Its others follow at steps of one tile."""
    tile = 4 * lanes(layer.weights)
    return (unit & -tile) * layer.fan_in + (unit & (tile - 1))


@routine(forceinline=True)
def _slope(activation: int, x: Vector, y: Vector) -> Vector:
    if activation == TANH:
        return 1.0 - y * y
    if activation == SINE:
        return sine(x + math.pi / 2)
    if activation == SIGMOID:
        return y - y * y
    if activation == RELU:
        return is_positive(x)
    return 0.0 * y + 1.0


@routine
def fill_units(network: PackedNetwork, values: Lanes, slopes: Lanes, differentiate: bool) -> None:
    """`values` begins with 1 and the scaled inputs. Each unit's slope is kept if asked for."""
    for index in range(network.n_layers):
        layer = network.layers[index]
        weights, activation, tile = layer.weights, layer.activation, 4 * lanes(layer.weights)
        for unit in range(layer.size):
            if layer.fan_in == 0:
                x = weights[unit] * values[layer.sources[unit]] + layer.bias[unit]
            else:
                column, inputs = (
                    shift(weights, _column(layer, unit)),
                    shift(values, layer.sources[0]),
                )
                x = values[0] * layer.bias[unit]
                for k in range(layer.fan_in):
                    x = x + column[k * tile] * inputs[k]
            y = values[layer.offset + unit] = activate(activation, x)
            if differentiate:
                slopes[layer.offset + unit] = _slope(activation, x, y)


@routine(forceinline=True)
def add_pull(pulls: Lanes, pulled: Indices, value: int, pull: Vector) -> None:
    pulls[value], pulled[value] = pulls[value] + pull, 1


@routine
def pull_back(network: PackedNetwork, slopes: Lanes, pulls: Lanes, pulled: Indices) -> None:
    """Backpropagation: move a sum's derivatives by the `pulled` units on to the inputs."""
    for index in range(network.n_layers - 1, -1, -1):
        layer = network.layers[index]
        weights, tile, first = layer.weights, 4 * lanes(layer.weights), layer.sources[0]
        for unit in range(layer.size):
            value = layer.offset + unit
            if not pulled[value]:
                continue
            pull = pulls[value] * slopes[value]
            pulls[value], pulled[value] = 0.0 * slopes[0], 0
            if layer.fan_in == 0:
                add_pull(pulls, pulled, layer.sources[unit], weights[unit] * pull)
            column = shift(weights, _column(layer, unit))
            for k in range(layer.fan_in):
                if column[k * tile] != 0.0:
                    add_pull(pulls, pulled, first + k, column[k * tile] * pull)
