"""Open, cut, run and join other people's ONNX graphs."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from edgeelm.atomic import replacing
from edgeelm.errors import InputError, ModelFileError
from edgeelm.models import checks
from edgeelm.models.online.model import OnlineModel
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import Graph
from edgeelm_export.graphs.network import Forward

Source = str | os.PathLike[str] | onnx.ModelProto

_BYTES_AT_ONCE = 2**22  # of inputs; a network's activations are many times larger


def load(source: Source) -> onnx.ModelProto:
    """A copy of a network that has one input."""
    try:
        if isinstance(source, onnx.ModelProto):
            model = onnx.load_from_string(source.SerializeToString())
        else:
            model = onnx.load(os.fspath(source), format="protobuf")
        onnx.checker.check_model(model)
    except OSError as error:
        raise ModelFileError(f"Cannot open the network {source}: {error.strerror}.") from None
    except (DecodeError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelFileError(
            f"That is no whole ONNX network ({error}). Write one with torch.onnx.export or "
            "skl2onnx, and keep any .data file beside it."
        ) from None
    if len(names := [value.name for value in _inputs(model)]) != 1:
        raise InputError(f"the network must have one input, and has {names}; export it with one")
    return model


def save(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    onnx.checker.check_model(model)
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def _reads(node: onnx.NodeProto) -> Iterable[str]:
    """Branches and loops also read the values around them."""
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def needed(model: onnx.ModelProto, outputs: Iterable[str], start: str = "") -> list[onnx.NodeProto]:
    """The nodes, in order, that make these values from the value `start`."""
    wanted, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if (wanted - {start}).intersection(node.output):
            nodes.append(node)
            wanted.update(filter(None, _reads(node)))
    return nodes[::-1]


def cut(
    model: onnx.ModelProto,
    outputs: Sequence[onnx.ValueInfoProto],
    start: onnx.ValueInfoProto | None = None,
) -> onnx.ModelProto:
    """The part of a network from `start`, or from its input, to `outputs`."""
    start = start or _inputs(model)[0]
    nodes = needed(model, [value.name for value in outputs], start.name)
    used = {name for node in nodes for name in _reads(node)}
    weights = [tensor for tensor in model.graph.initializer if tensor.name in used]
    part = helper.make_model(
        helper.make_graph(nodes, model.graph.name, [start], outputs, weights),
        opset_imports=model.opset_import,
        ir_version=max(model.ir_version, 4),  # from which weights need not be listed as inputs
        functions=model.functions,
    )
    part.metadata_props.extend(model.metadata_props)
    return part


def untyped(name: str) -> onnx.ValueInfoProto:
    """An output whose type the runtime is to work out."""
    return onnx.ValueInfoProto(name=name)


class Runner:
    """Runs a graph of one input and one output on any number of rows, whatever its batch size."""

    def __init__(self, model: onnx.ModelProto) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        (value,) = _inputs(model)
        self._name, tensor = value.name, value.type.tensor_type
        try:
            self._dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # the runtime's errors share no other base
            raise ModelFileError(f"ONNX Runtime cannot run this network: {error}") from None
        self._batch, *self._shape = [dim.dim_value for dim in tensor.shape.dim] or [0]
        self.shape = self._session.get_outputs()[0].shape

    def __call__(self, X: Any) -> np.ndarray:
        X = self._shaped(checks.floats("X", X))
        step, results = self._batch or max(_BYTES_AT_ONCE // (4 * X[0].size), 1), []
        for start in range(0, len(X), step):
            rows = X[start : start + step].astype(self._dtype)
            if not np.isfinite(rows).all():
                raise InputError("X holds NaN or infinity; remove those rows")
            batch = np.resize(rows, (self._batch, *rows.shape[1:])) if self._batch else rows
            try:
                result = np.asarray(self._session.run(None, {self._name: batch})[0])
            except Exception as error:
                raise InputError(
                    f"the network cannot run on rows of {X.shape[1:]}: {error}"
                ) from None
            if result.shape[:1] != (len(batch),):
                raise InputError("that layer does not have one row for each input; name another")
            results.append(result[: len(rows)])
        return np.concatenate(results)

    def _shaped(self, X: np.ndarray) -> np.ndarray:
        if not X.ndim or not X.size:
            raise InputError("X has no rows; give at least one")
        # Flat rows stand for images, but an image with its axes in another order is a mistake.
        sizes = [[n for n in shape if n != 1] for shape in (X.shape[1:], self._shape)]
        if not self._shape or not all(self._shape):
            return X
        if X[0].size != np.prod(self._shape) or (X.ndim > 2 and sizes[0] != sizes[1]):
            raise InputError(f"the network takes rows of {tuple(self._shape)}, not {X.shape[1:]}")
        return X.reshape(-1, *self._shape)


def constant(model: onnx.ModelProto, name: str) -> np.ndarray | None:
    """The value, if it is a stored one, perhaps copied or transposed."""
    for tensor in model.graph.initializer:
        if tensor.name == name:
            return numpy_helper.to_array(tensor)
    node = next((node for node in model.graph.node if name in node.output), None)
    if node is not None and node.op_type == "Constant":
        value = helper.get_attribute_value(node.attribute[0])
        return (
            numpy_helper.to_array(value) if node.attribute[0].name == "value" else np.array(value)
        )
    if node is None or node.op_type not in ("Identity", "Transpose"):
        return None
    value = constant(model, node.input[0])
    if value is None or node.op_type == "Identity":
        return value
    return value.transpose(attributes(node).get("perm"))


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def forward_graph(
    model: OnlineModel, classes: np.ndarray | None = None, gain: float = 1.0
) -> onnx.ModelProto:
    """From `x` to `y`, through the exporter's forward pass. `classes` adds softmax(gain y)."""
    plan, graph, facts = Blueprint.of(model), Graph("batch"), {}
    y = Forward(plan.network, graph.input("x", len(plan.inputs), plan.input_type)).outputs()
    if classes is not None:
        y = (y * gain).apply("Softmax", axis=1)
        facts["classes"] = json.dumps(classes.tolist(), default=str)
    graph.output("y", y, len(plan.outputs))
    return onnx.load_from_string(graph.finish(facts))
