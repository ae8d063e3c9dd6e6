"""Transfer from any ONNX network: its activations at one layer, as features for a new head."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, version_converter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_memory

from edgeelm.errors import ExportError, InputError
from edgeelm.estimators import graphs
from edgeelm.estimators.base import NetworkEstimator
from edgeelm.estimators.dense import dense_layers
from edgeelm.models.online.model import OnlineModel
from edgeelm_export.graphs.builder import IR_VERSION, OPSET

_PREFIX, _FEATURES = "edgeelm_head/", "bottleneck_features"
_FLOAT = onnx.TensorProto.FLOAT


class Bottleneck(TransformerMixin, BaseEstimator):
    """A frozen network, cut at a layer. It needs no fitting.

    Args:
        network: An ONNX file or model with one input.
        layer: The name of a node or of its output; see `layers`. By default, what the last dense
            layer reads.
        pool: Average a (rows, channels, ...) layer over its positions, which keeps the head small.
        memory: A folder in which features are cached, by the network's and the rows' contents.
    """

    def __init__(
        self, network: Any, layer: str | None = None, *, pool: bool = True, memory: Any = None
    ) -> None:
        self.network, self.layer, self.pool, self.memory = network, layer, pool, memory

    def layers(self) -> dict[str, str]:
        """The names at which the network can be cut, in order, each with its operator."""
        return _layers(graphs.load(self.network))

    def fit(self, X: Any = None, y: Any = None) -> "Bottleneck":
        """Only checks the network and the layer."""
        self._trunk()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(rows, features) activations. Images may be given as flat rows."""
        trunk, X = self._trunk(), np.asarray(X)
        if self.memory is None:
            return self._runner(X)
        memory = os.fspath(self.memory) if isinstance(self.memory, os.PathLike) else self.memory
        return check_memory(memory).cache(_features)(trunk.SerializeToString(), X)

    def export(self, head: Any, path: str | os.PathLike[str]) -> None:
        """Write one graph: the network's input to `y`, the head's predictions or probabilities.

        Args:
            head: One of edgeelm's regressors or classifiers, or an `OSELM`, `BELM` or `RLS`, that
                has learned from these features.
            path: The ONNX file to write.
        """
        top, trunk = compose.add_prefix(_head_graph(head), _PREFIX), self._trunk()
        wanted = top.graph.input[0].type.tensor_type
        width = trunk.graph.output[0].type.tensor_type.shape.dim[1].dim_value
        if width not in (0, wanted.shape.dim[1].dim_value):
            raise ExportError(
                f"The head takes {wanted.shape.dim[1].dim_value} inputs, and this layer gives "
                f"{width}. Fit the head on the output of transform()."
            )
        if next(o.version for o in trunk.opset_import if o.domain in ("", "ai.onnx")) < OPSET:
            trunk = version_converter.convert_version(trunk, OPSET)
        whole = onnx.load_from_string(trunk.SerializeToString())
        graph, (result,) = whole.graph, top.graph.output
        features, x = graph.output[0].name, top.graph.input[0].name
        graph.node.append(helper.make_node("Cast", [features], [x], to=wanted.elem_type))
        graph.node.extend(top.graph.node)
        graph.initializer.extend(top.graph.initializer)
        taken = {graph.input[0].name, *(name for node in graph.node for name in node.output)}
        name = "head_y" if "y" in taken else "y"
        graph.node.append(helper.make_node("Identity", [result.name], [name]))
        graph.output[0].CopyFrom(result)
        graph.output[0].name, whole.ir_version = name, max(whole.ir_version, IR_VERSION)
        helper.set_model_props(whole, {prop.key: prop.value for prop in top.metadata_props})
        graphs.save(whole, path)

    def _trunk(self) -> onnx.ModelProto:
        """The cut network, which is opened again only when a setting or the file has changed."""
        on_disk = isinstance(self.network, str | os.PathLike) and Path(self.network).exists()
        stamp = Path(self.network).stat().st_mtime_ns if on_disk else None
        key = id(self.network), stamp, self.layer, self.pool
        if getattr(self, "_key", None) != key:
            self._cut = _trunk(graphs.load(self.network), self.layer, self.pool)
            self._runner, self._key = graphs.Runner(self._cut), key
        return self._cut

    def __getstate__(self) -> dict[str, Any]:
        return self.get_params(deep=False)  # a runtime session cannot be pickled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _head_graph(head: Any) -> onnx.ModelProto:
    if isinstance(head, NetworkEstimator):
        return head._graph()
    if isinstance(head, OnlineModel):
        return graphs.forward_graph(head)
    raise ExportError(
        f"Cannot export a {type(head).__name__}. Use one of edgeelm's regressors or "
        "classifiers, or an OSELM, BELM or RLS."
    )


def _features(trunk: bytes, X: np.ndarray) -> np.ndarray:
    return graphs.Runner(onnx.load_from_string(trunk))(X)


def _layers(model: onnx.ModelProto) -> dict[str, str]:
    nodes = (node for node in model.graph.node if node.op_type != "Constant")
    return {node.output[0]: node.op_type for node in nodes}


def _trunk(model: onnx.ModelProto, layer: str | None, pool: bool) -> onnx.ModelProto:
    """The network up to the layer, then pooled and flattened."""
    names = {node.name: node.output[0] for node in model.graph.node if node.name}
    names |= {name: name for node in model.graph.node for name in node.output}
    if layer is None and (dense := dense_layers(model)):
        name = dense[-1].source
    elif (name := names.get(layer, "")) == "":
        raise InputError(f"layer must be one of {', '.join(_layers(model))}; not {layer!r}")
    trunk = graphs.cut(model, [graphs.untyped(name)])
    operators = ["GlobalAveragePool"] if pool and len(graphs.Runner(trunk).shape) > 2 else []
    for operator in *operators, "Flatten":
        trunk.graph.node.append(helper.make_node(operator, [name], [f"{name}/{operator}"]))
        name = f"{name}/{operator}"
    trunk.graph.node.append(helper.make_node("Cast", [name], [_FEATURES], to=_FLOAT))
    trunk.graph.output[0].name = _FEATURES
    *_, width = graphs.Runner(trunk).shape or [None]
    shape = [None, width if isinstance(width, int) else None]
    trunk.graph.output[0].CopyFrom(helper.make_tensor_value_info(_FEATURES, _FLOAT, shape))
    return trunk
