"""The forward pass of `edgeelm.kernels.network.forward_pass` as a graph."""

import numpy as np
from scipy.linalg import block_diag

from edgeelm.network.description import Layer, Network
from edgeelm_export.graphs.builder import Tensor, join

_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "sine": "Sin", "relu": "Relu", "rbf": "Exp"}


def _units(layer: Layer, sources: Tensor) -> Tensor:
    weights, bias = layer.affine()
    if layer.activation == "rbf":
        sources = join([sources, (sources * sources).sum()])
    total = sources.apply("Gemm", weights, bias) if layer.dense else sources * weights + bias
    return total if layer.activation == "linear" else total.apply(_OPERATORS[layer.activation])


class Forward:
    """A network's values at the inputs `x`."""

    def __init__(self, network: Network, x: Tensor) -> None:
        self._network, n_inputs = network, network.n_inputs
        x = (x - network.centre if network.centre.any() else x).cast(np.float32)
        x = (x * network.scale if (network.scale != 1).any() else x).clip(network.limit)
        self._parts = [x.apply("Gemm", np.zeros((n_inputs, 1)), [1.0]), x]
        for layer in network.layers:
            on_inputs = np.array_equal(layer.sources, 1 + np.arange(n_inputs))
            self._parts.append(_units(layer, x if on_inputs else join(self._parts)[layer.sources]))
        self._values = join(self._parts)

    def nodes(self, table: np.ndarray) -> Tensor:
        """The products that the rows of a (nodes, 3) table name."""
        product = self._values[table[:, 0]]
        for column in table.T[1:]:
            product = product * self._values[column] if column.any() else product
        return product

    def weighted(self, weights: list[np.ndarray]) -> Tensor:
        """The outputs under these weights, one (outputs, nodes) matrix for each block."""
        network, matrix = self._network, block_diag(*(w.T for w in weights))
        table = np.concatenate([block.nodes for block in network.blocks])
        if table[:, 1:].any():
            return self.nodes(table) @ matrix
        size = 1 + network.n_inputs + sum(layer.size for layer in network.layers)
        by_value = np.zeros((size, network.n_outputs))
        np.add.at(by_value, table[:, 0], matrix)
        return join(self._parts[1:]).apply("Gemm", by_value[1:], by_value[0])

    def outputs(self) -> Tensor:
        return self.weighted([block.weights for block in self._network.blocks])
