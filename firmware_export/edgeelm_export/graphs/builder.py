"""Write ONNX graphs as arithmetic. Unless it says otherwise, a tensor is (batch, width)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 13, 7  # the newest that TensorRT 8.0 and onnxruntime 1.6 read
_LOGICAL = ("Less", "Greater", "And", "Or", "Not")


def _binary(operator: str, swapped: bool = False) -> Any:
    def method(self: "Tensor", other: Any) -> "Tensor":
        return self.graph.op(operator, *((other, self) if swapped else (self, other)))

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Numbers and arrays that meet it take its type."""

    graph: "Graph"
    name: str
    dtype: Any

    __array_ufunc__ = None  # so that array * tensor comes here
    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", True)
    __lt__, __gt__ = _binary("Less"), _binary("Greater")
    __and__, __or__ = _binary("And"), _binary("Or")
    at_least, at_most = _binary("Max"), _binary("Min")

    def __invert__(self) -> "Tensor":
        return self.apply("Not")

    def __abs__(self) -> "Tensor":
        return self.apply("Abs")

    def __getitem__(self, columns: Any) -> "Tensor":
        """Along axis 1: a slice, or an array of numbers."""
        if not isinstance(columns, slice):
            return self.apply("Gather", self.graph.integers(columns), axis=1)
        bounds = columns.start or 0, 2**31 - 1 if columns.stop is None else columns.stop, 1
        return self.apply("Slice", *(self.graph.integers([bound]) for bound in bounds))

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(operator, self, *others, **attributes)

    def cast(self, dtype: Any) -> "Tensor":
        if np.dtype(dtype) == self.dtype:
            return self
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return Tensor(self.graph, self.apply("Cast", to=code).name, np.dtype(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", self.graph.integers(shape))

    def clip(self, limit: float) -> "Tensor":
        return self.apply("Clip", -limit, limit)

    def sum(self, axis: int = 1) -> "Tensor":
        return self.apply("ReduceSum", self.graph.integers([axis]))

    def any(self) -> "Tensor":
        return self.cast(np.float32).sum() > 0.5

    def all(self) -> "Tensor":
        return ~(~self).any()

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        """One of the two must be a tensor."""
        return self.graph.op("Where", self, if_true, if_false)


def join(parts: Sequence[Tensor]) -> Tensor:
    """Side by side."""
    return parts[0] if len(parts) == 1 else parts[0].apply("Concat", *parts[1:], axis=1)


class Graph:
    """Collects nodes. `batch` is 1, or a name for a size that the caller chooses."""

    def __init__(self, batch: int | str) -> None:
        self.batch = batch
        self.initial: dict[str, np.ndarray] = {}  # where each carried input starts
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def constant(self, values: Any, dtype: Any) -> Tensor:
        array = np.asarray(values, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{len(self._constants)}")
        return Tensor(self, self._constants[key].name, array.dtype)

    def integers(self, values: Any) -> Tensor:
        return self.constant(values, np.int64)

    def op(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        typed = operands[1:] if operator == "Where" else operands
        dtype = next(x.dtype for x in typed if isinstance(x, Tensor))
        names = [(x if isinstance(x, Tensor) else self.constant(x, dtype)).name for x in operands]
        name = f"{operator.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Tensor(self, name, np.dtype(bool) if operator in _LOGICAL else dtype)

    def _port(self, name: str, dtype: Any, shape: int | Sequence[int | str]) -> onnx.ValueInfoProto:
        sizes: list[Any] = [self.batch, shape] if isinstance(shape, int) else list(shape)
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, code, sizes)

    def input(self, name: str, shape: int | Sequence[int | str], dtype: Any = np.float32) -> Tensor:
        """`shape` is a width, or a whole shape."""
        self._inputs.append(self._port(name, dtype, shape))
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, value: Tensor, shape: int | Sequence[int]) -> None:
        self._outputs.append(self._port(name, value.dtype, shape))
        for node in self._nodes:
            for names in node.input, node.output:
                names[:] = [name if old == value.name else old for old in names]

    def finish(self, metadata: Mapping[str, str]) -> bytes:
        """The file, without whatever no output needs."""
        needed, nodes = {port.name for port in self._outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        constants = [c for c in self._constants.values() if c.name in needed]
        graph = helper.make_graph(nodes[::-1], "edgeelm", self._inputs, self._outputs, constants)
        opset = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, opset_imports=opset, ir_version=IR_VERSION, producer_name="edgeelm"
        )
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()


class State:
    """Small vectors carried from call to call in one input, NAME, and one output, next_NAME."""

    def __init__(self, graph: Graph, name: str, dtype: Any, initial: Mapping[str, Any]) -> None:
        self._graph, self._name = graph, name
        parts = [np.ravel(values) for values in initial.values()]
        graph.initial[name] = np.concatenate(parts).astype(dtype)[None]
        self._whole = graph.input(name, graph.initial[name].size, dtype)
        ends = np.cumsum([len(part) for part in parts])
        self.fields = {
            key: self._whole[end - len(part) : end]
            for key, part, end in zip(initial, parts, ends, strict=True)
            if len(part)
        }

    def __getitem__(self, key: str) -> Tensor:
        return self.fields[key]

    def set(self, key: str, value: Any, when: Tensor | None = None) -> None:
        self.fields[key] = value if when is None else when.choose(value, self.fields[key])

    def close(self, when: Tensor | None = None) -> None:
        """Write the output. Unless `when` holds, that is the input."""
        after = join(list(self.fields.values()))
        after = after if when is None else when.choose(after, self._whole)
        self._graph.output(f"next_{self._name}", after, self._graph.initial[self._name].size)
