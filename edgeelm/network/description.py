"""The description of a model that Numba, ONNX and C all read.

Values are numbered: 0 is the constant 1, then come the scaled inputs, then each layer's units.
A node is a product of three values, and each output is a weighted sum of its block's nodes.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.network import activations
from edgeelm.kernels.network.forward_pass import (
    LARGEST,
    PackedBlock,
    PackedLayer,
    PackedNetwork,
    node_rows,
    predict_rows,
)
from edgeelm.kernels.runtime.simd import lanes_for
from edgeelm.kernels.runtime.structs import aligned, padded, zeros

_MOST_LEARNED = 16384


def require(condition: Any, problem: str) -> None:
    """Kernels check no index, so a description must be sound before it reaches them."""
    if not condition:
        raise InputError(problem)


@dataclass(frozen=True)
class Layer:
    """Units with one activation.

    With 2-D `weights` (fan_in, size), `sources` are fan_in consecutive values v, and the units
    are act(v @ weights + bias). RBF units are exp(-bias * |v - weights[:, i]|^2) instead.
    With 1-D `weights`, unit i is act(weights[i] * value[sources[i]] + bias[i]).
    """

    activation: str
    sources: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def __post_init__(self) -> None:
        names = activations.NAMES
        require(self.activation in names, f"activation must be one of {', '.join(names)}")
        require(self.sources.ndim == self.bias.ndim == 1 and self.size, "a layer has no units")
        if self.dense:
            require(self.weights.shape == (len(self.sources), self.size), "misshapen layer")
            require(len(self.sources) and (np.diff(self.sources) == 1).all(), "misshapen layer")
        else:
            require(self.weights.shape == self.sources.shape == (self.size,), "misshapen layer")
            require(self.activation != "rbf", "RBF units need a dense layer")

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def dense(self) -> bool:
        return self.weights.ndim == 2

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights and bias before the activation. For RBF, a last row multiplies |v|^2."""
        if self.activation != "rbf":
            return self.weights, self.bias
        weights = np.vstack([2 * self.bias * self.weights, -self.bias])
        return weights, -self.bias * (self.weights**2).sum(axis=0)

    def pack(self, offset: int, dtype: Any) -> PackedLayer:
        weights, bias = self.affine()
        if self.dense:
            tile = 4 * lanes_for(dtype)
            spare = -self.size % tile
            bias, weights = np.pad(bias, (0, spare)), np.pad(weights, ((0, 0), (0, spare)))
            weights = weights.reshape(len(weights), -1, tile).swapaxes(0, 1).ravel()
        return PackedLayer(
            dtype,
            activation=activations.NAMES.index(self.activation),
            size=self.size,
            offset=offset,
            fan_in=len(self.sources) if self.dense else 0,
            sources=aligned(self.sources, np.int32),
            weights=aligned(weights, dtype),
            bias=aligned(bias, dtype),
        )


@dataclass(frozen=True)
class Block:
    """Consecutive outputs that share their nodes, and so one covariance.

    Attributes:
        nodes: (size, 3) numbers of the values that each node multiplies.
        weights: (n_outputs, size).
        prior: Ridge strength of the first nodes. Only those are learned online.
    """

    nodes: np.ndarray
    weights: np.ndarray
    prior: np.ndarray

    def __post_init__(self) -> None:
        require(self.weights.ndim == 2 and self.weights.size, "a block has no weights")
        require(self.nodes.shape == (self.weights.shape[1], 3), "misshapen block")
        require(self.prior.ndim == 1 and 0 < len(self.prior) <= len(self.nodes), "misshapen prior")
        require(len(self.prior) <= _MOST_LEARNED, "a block has too many nodes to learn")
        require((self.prior > 0).all(), "ridge must be positive")

    @classmethod
    def over(cls, values: np.ndarray, n_outputs: int, prior: Any) -> "Block":
        """An untrained block whose nodes are single values."""
        nodes = np.zeros((len(values), 3), np.int32)
        nodes[:, 0] = values
        return cls(nodes, np.zeros((n_outputs, len(values))), np.full(len(values), prior, float))

    @property
    def consecutive(self) -> bool:
        """Whether the nodes are simply a run of values."""
        return not self.nodes[:, 1:].any() and bool((np.diff(self.nodes[:, 0]) == 1).all())


@dataclass(frozen=True)
class Network:
    """Inputs are scaled to (x - centre) * scale, and clipped to +-limit."""

    centre: np.ndarray
    scale: np.ndarray
    limit: float
    layers: tuple[Layer, ...]
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        require(self.centre.shape == self.scale.shape == (self.n_inputs,), "misshapen scaling")
        require(self.n_inputs and self.blocks and self.limit > 0, "the network is empty")
        known = 1 + self.n_inputs
        for layer in self.layers:
            require(0 <= layer.sources.min() <= layer.sources.max() < known, "unknown value")
            known += layer.size
        for block in self.blocks:
            require(0 <= block.nodes.min() <= block.nodes.max() < known, "unknown value")

    @property
    def n_inputs(self) -> int:
        return len(self.centre)

    @property
    def n_outputs(self) -> int:
        return sum(len(block.weights) for block in self.blocks)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Network":
        """The inverse of `dataclasses.asdict`."""
        layers = tuple(Layer(**layer) for layer in fields["layers"])
        blocks = tuple(Block(**block) for block in fields["blocks"])
        return cls(fields["centre"], fields["scale"], float(fields["limit"]), layers, blocks)

    def pack(self, dtype: Any) -> PackedNetwork:
        """A copy for the kernels."""
        layers, blocks, offset, first_output = [], [], 1 + self.n_inputs, 0
        for layer in self.layers:
            layers.append(layer.pack(offset, dtype))
            offset += layer.size
        offset = padded(offset + 4 * padded(1))  # a dense layer writes whole tiles
        for block in self.blocks:
            n_outputs, size = block.weights.shape
            packed = PackedBlock(dtype, size=size, stride=padded(size), n_outputs=n_outputs)
            packed.first_output, packed.gathered = first_output, not block.consecutive
            packed.offset = offset if packed.gathered else block.nodes[0, 0]
            packed.nodes = aligned(block.nodes.ravel(), np.int32)
            packed.weights = aligned(block.weights, dtype)
            blocks.append(packed)
            offset += padded(size) * packed.gathered
            first_output += n_outputs
        scaled = (self.centre != 0) | (self.scale != 1) | (self.limit < LARGEST)
        return PackedNetwork(
            dtype,
            n_inputs=self.n_inputs,
            n_outputs=self.n_outputs,
            centre=aligned(self.centre),
            scale=aligned(self.scale),
            limit=self.limit,
            n_scaled=len(np.trim_zeros(scaled, "b")),
            n_layers=len(layers),
            layers=layers,
            n_blocks=len(blocks),
            blocks=blocks,
            work_size=offset,
        )

    def outputs_at(self, X: np.ndarray) -> np.ndarray:
        """(rows, n_outputs) outputs in float64."""
        require(X.shape[1:] == (self.n_inputs,), f"expected rows of {self.n_inputs} inputs")
        packed, out = self.pack(np.float64), np.empty((len(X), self.n_outputs))
        predict_rows(packed, np.ascontiguousarray(X, float), zeros(packed.work_size), out)
        return out

    def nodes_at(self, X: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """(rows, nodes) values of the first block's nodes, for finite rows of inputs."""
        return next(self.node_batches(X, max(len(X), 1), dtype))[1]

    def node_batches(
        self, X: np.ndarray, rows: int, dtype: Any
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """`nodes_at` for this many rows at a time. Each batch overwrites the one before."""
        require(X.shape[1:] == (self.n_inputs,), f"expected rows of {self.n_inputs} inputs")
        packed, out = self.pack(dtype), np.empty((rows, len(self.blocks[0].nodes)), dtype)
        work, y = zeros(packed.work_size, dtype), np.empty(self.n_outputs)
        for start in range(0, max(len(X), 1), rows):
            some = np.require(X[start : start + rows], float, ["C", "A", "W", "E"])
            node_rows(packed, some, work, y, out[: len(some)])
            yield slice(start, start + rows), out[: len(some)]

    def as_learned(self, packed: PackedNetwork) -> "Network":
        """This network with the scaling and weights that its packed copy now has."""
        blocks = tuple(
            Block(block.nodes, learned.weights.astype(float), block.prior)
            for block, learned in zip(self.blocks, packed.blocks, strict=True)
        )
        return Network(packed.centre.copy(), packed.scale.copy(), self.limit, self.layers, blocks)

    def untrained(self) -> "Network":
        """This network with every weight zero."""
        blocks = (replace(block, weights=np.zeros_like(block.weights)) for block in self.blocks)
        return replace(self, blocks=tuple(blocks))

    def shares_nodes(self, other: "Network") -> bool:
        """Whether the two differ in nothing but their weights."""
        return _equal(astuple(self.untrained()), astuple(other.untrained()))


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return np.array_equal(a, b)
