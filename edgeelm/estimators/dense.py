"""Find the dense layers at the end of an ONNX network, and give them new weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgeelm.errors import InputError
from edgeelm.estimators import graphs

# Operators under which each unit depends on no other, if their other inputs are constant.
_UNITWISE = {
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Softplus", "Softsign"),
    *("Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Clip", "Erf", "Sin", "Cos", "Exp"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Pow", "Sqrt", "Min", "Max", "BatchNormalization"),
    *("Identity", "Dropout", "Cast", "CastLike", "Constant", "Scaler"),
}
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}


@dataclass(frozen=True)
class Dense:
    """`target` = [1, `source`] @ `weights`."""

    source: str
    target: str
    weights: np.ndarray


def dense_layers(model: onnx.ModelProto) -> list[Dense]:
    """Every Gemm, and every MatMul with the Add that follows it, whose weights are stored."""
    found = []
    for node in model.graph.node:
        if node.op_type not in ("Gemm", "MatMul"):
            continue
        W, given = graphs.constant(model, node.input[1]), graphs.attributes(node)
        target, bias = node.output[0], np.zeros(1)
        if W is None or W.ndim != 2 or W.dtype.kind != "f" or given.get("transA"):
            continue
        W = given.get("alpha", 1.0) * (W.T if given.get("transB") else W)
        readers = [other for other in model.graph.node if target in other.input]
        if any(node.input[2:]):
            if (stored := graphs.constant(model, node.input[2])) is None:
                continue
            bias = given.get("beta", 1.0) * stored
        elif len(readers) == 1 and readers[0].op_type == "Add":
            other = readers[0].input[readers[0].input[0] == target]
            if (stored := graphs.constant(model, other)) is not None:
                target, bias = readers[0].output[0], stored
        if bias.size in (1, W.shape[1]):
            bias = np.broadcast_to(bias.ravel(), W.shape[1])
            found.append(Dense(node.input[0], target, np.vstack([bias, W], dtype=W.dtype)))
    return found


class Head:
    """The run of dense layers that ends a network, with nothing but activations between them.

    Attributes:
        layers: From first to last.
        activations: One function for each gap between them.
        classifies: Whether a softmax, a sigmoid on one unit or an argmax follows.
    """

    def __init__(self, model: onnx.ModelProto, most: int | None) -> None:
        self._model, found = model, dense_layers(model)
        if not found:
            raise InputError("the network has no dense layer (Gemm or MatMul) with float weights")
        self.layers, self._outputs = [found.pop()], [value.name for value in model.graph.output]
        if not any(self._follows(self.layers[0].target, name) for name in self._outputs):
            raise InputError("the network's outputs do not come from its last dense layer alone")
        self.activations: list[Callable[[np.ndarray], np.ndarray]] = []
        for layer in reversed(found):
            above = self.layers[0].source
            if len(self.layers) == most or not self._is_only_path(layer.target, above):
                break
            self.activations.insert(0, self._function(layer, above))
            self.layers.insert(0, layer)
        self._tail = self._between(self.layers[-1].target, *self._outputs)
        lone = self.layers[-1].weights.shape[1] == 1
        marks = {"Softmax", "LogSoftmax", "ArgMax", *(["Sigmoid"] if lone else [])}
        self.classifies = any(node.op_type in marks for node in self._tail)

    def _between(self, start: str, *ends: str) -> list[onnx.NodeProto]:
        return graphs.needed(self._model, ends, start)

    def _follows(self, start: str, *ends: str) -> bool:
        """Whether the ends depend on the network's input only by way of `start`."""
        nodes = self._between(start, *ends)
        known = {start, "", *(tensor.name for tensor in self._model.graph.initializer)}
        known.update(name for node in nodes for name in node.output)
        return known.issuperset([*ends, *(name for node in nodes for name in node.input)])

    def _is_only_path(self, start: str, end: str) -> bool:
        unitwise = all(node.op_type in _UNITWISE for node in self._between(start, end))
        alone = self._follows(self.layers[-1].target, *self._outputs)
        return unitwise and alone and self._follows(start, end)

    def _function(self, layer: Dense, end: str) -> Callable[[np.ndarray], np.ndarray]:
        if layer.target == end:
            return np.asarray
        kind = helper.np_dtype_to_tensor_dtype(layer.weights.dtype)
        start = helper.make_tensor_value_info(layer.target, kind, [None, layer.weights.shape[1]])
        return graphs.Runner(graphs.cut(self._model, [graphs.untyped(end)], start))

    def features(self) -> graphs.Runner:
        """Runs the rest of the network, up to the first of these layers."""
        return graphs.Runner(graphs.cut(self._model, [graphs.untyped(self.layers[0].source)]))

    def output_scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The gain and offset that a regressor applies after its last layer."""
        last, end = self.layers[-1], self._outputs[0]
        nodes = self._between(last.target, end)
        while nodes and nodes[-1].op_type in {*_RESHAPING, "Identity"}:
            nodes = self._between(last.target, end := nodes[-1].input[0])
        operators = {node.op_type for node in nodes}
        if operators <= _UNITWISE and self._follows(last.target, end):
            probes = np.array([0.0, 100.0, -100.0, 50.0])[:, None] + 0 * last.weights[0]
            zero, up, down, half = self._function(last, end)(probes).astype(float)
            linear = np.abs([up + down - 2 * zero, up + zero - 2 * half]) < 1e-3 * np.abs(up - zero)
            if linear.all():
                return (up - zero) / 100, zero
        raise InputError(
            f"the last dense layer is followed by {', '.join(sorted(operators))}, which least "
            "squares cannot see through; export the network without that"
        )

    def classes(self) -> np.ndarray:
        """The labels that skl2onnx stored, or else 0, 1, 2 and so on."""
        for node in self._tail:
            if node.op_type == "ArrayFeatureExtractor":
                return np.asarray(graphs.constant(self._model, node.input[0]))
        return np.arange(max(self.layers[-1].weights.shape[1], 2))

    def rewritten(self, weights: list[np.ndarray]) -> onnx.ModelProto:
        """The whole network, with these weights."""
        model = onnx.load_from_string(self._model.SerializeToString())
        graph = model.graph
        for layer, new in zip(self.layers, weights, strict=True):
            names = [f"{layer.target}/recomputed_{part}" for part in ("weight", "bias")]
            others = [tensor for tensor in graph.initializer if tensor.name not in names]
            new = new.astype(layer.weights.dtype)
            tensors = list(map(numpy_helper.from_array, (new[1:], new[0]), names))
            graph.ClearField("initializer")
            graph.initializer.extend(others + tensors)
            node = next(node for node in graph.node if layer.target in node.output)
            node.CopyFrom(helper.make_node("Gemm", [layer.source, *names], node.output, node.name))
        return graphs.cut(model, list(graph.output))
