"""A network's units for a whole vector of samples at once, and derivatives back through them.

`forward_pass` spreads one sample's units over the lanes; here each lane is a sample of its own.
"""

import math

from edgeelm.kernels.network.activations import RBF, RELU, SIGMOID, SINE, TANH, activate, sine
from edgeelm.kernels.network.forward_pass import PackedLayer, PackedNetwork
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import Lanes, Vector, is_positive, lanes, shift


@routine(forceinline=True)
def _column(layer: PackedLayer, unit: int) -> int:
    """Where a dense unit's first weight lies. Its others follow at steps of one tile."""
    tile, rows = 4 * lanes(layer.weights), layer.fan_in + (layer.activation == RBF)
    return (unit & -tile) * rows + (unit & (tile - 1))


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
    return y if activation == RBF else 0.0 * y + 1.0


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
                for k in range(layer.fan_in if activation == RBF else 0):
                    x = x + column[layer.fan_in * tile] * inputs[k] * inputs[k]
            y = values[layer.offset + unit] = activate(activation, x)
            if differentiate:
                slopes[layer.offset + unit] = _slope(activation, x, y)


@routine
def pull_back(network: PackedNetwork, values: Lanes, slopes: Lanes, pulls: Lanes) -> None:
    """Backpropagation: given a sum's derivative by each value, add the units' to the inputs'."""
    for index in range(network.n_layers - 1, -1, -1):
        layer = network.layers[index]
        weights, tile, first = layer.weights, 4 * lanes(layer.weights), layer.sources[0]
        for unit in range(layer.size):
            pull = pulls[layer.offset + unit] * slopes[layer.offset + unit]
            if layer.fan_in == 0:
                source = layer.sources[unit]
                pulls[source] = pulls[source] + weights[unit] * pull
                continue
            column = shift(weights, _column(layer, unit))
            bend = 2.0 * column[layer.fan_in * tile] if layer.activation == RBF else 0.0
            for k in range(layer.fan_in):
                weight = column[k * tile] + bend * values[first + k]
                pulls[first + k] = pulls[first + k] + weight * pull
