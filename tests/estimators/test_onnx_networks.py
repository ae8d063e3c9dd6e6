"""Graphs are built here in the shapes that PyTorch's two exporters write."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_digits, make_friedman1
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import edgeelm
from edgeelm.errors import EdgeELMError
from edgeelm.estimators import Bottleneck, ELMClassifier, graphs, recompute_dense

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype("f")
    return X[::2], y[::2], X[1::2], y[1::2]


def chain(shape, steps, opset=17):
    """Each step is an operator, its stored inputs, and its attributes."""
    nodes, weights, last = [], [], "x"
    for i, (operator, stored, attributes) in enumerate(steps):
        names = [f"w{i}_{k}" for k in range(len(stored))]
        arrays = (a if a.dtype.kind == "i" else a.astype("f") for a in map(np.asarray, stored))
        weights += map(numpy_helper.from_array, arrays, names)
        nodes.append(helper.make_node(operator, [last, *names], [f"v{i}"], f"n{i}", **attributes))
        last = f"v{i}"
    ports = [
        helper.make_tensor_value_info(*port) for port in (("x", 1, shape), (last, 1, [None] * 2))
    ]
    graph = helper.make_graph(nodes, "test", ports[:1], ports[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def cnn(batch=None, opset=17):
    normal = np.random.default_rng(0).normal
    flatten = ("Reshape", [[batch, 288]], {}) if batch else ("Flatten", [], {})
    steps = [
        *(("Conv", [normal(size=(8, 1, 3, 3)) / 3], {}), ("Relu", [], {}), flatten),
        ("Gemm", [normal(size=(64, 288)) / 17, np.zeros(64)], {"transB": 1}),
        ("BatchNormalization", [np.full(64, v) for v in (2.0, 0.1, 0.0, 1.5)], {}),
        *(("Elu", [], {}), ("MatMul", [normal(size=(64, 10)) / 8], {})),
    ]
    return chain([batch, 1, 8, 8], steps, opset)


def run(network, X):
    session = onnxruntime.InferenceSession(network.SerializeToString())
    (port,) = session.get_inputs()
    X = X.astype("f").reshape(-1, *port.shape[1:])
    pieces = np.split(X, len(X) if port.shape[0] == 1 else 1)
    return np.concatenate([session.run(None, {port.name: piece})[0] for piece in pieces])


@pytest.mark.parametrize("batch", [None, 1])
def test_an_untrained_cnn_learns_from_batches_and_keeps_its_convolution(batch, digits, tmp_path):
    X, y, X_test, y_test = digits
    result = recompute_dense(
        cnn(batch), ((X[i : i + 99], y[i : i + 99]) for i in range(0, 899, 99))
    )
    result.save(tmp_path / "new.onnx")
    new = onnx.load(tmp_path / "new.onnx")
    assert np.mean(run(new, X_test).argmax(axis=1) == y_test) > 0.92
    assert (graphs.constant(new, "w0_0") == graphs.constant(cnn(), "w0_0")).all()
    assert result.after < recompute_dense(cnn(batch), X, y, n_layers=1).after


@pytest.mark.parametrize("names", [list("abcdefghij"), [3, 7] * 5])
def test_an_under_trained_classifier_improves_and_keeps_its_labels(names, digits):
    X, y, X_test, y_test = digits
    y, y_test = np.array(names)[y], np.array(names)[y_test]
    network = to_onnx(MLPClassifier(max_iter=2, random_state=0).fit(X, y), X[:1])
    for method in "residual", "published":
        new = recompute_dense(network, X, y, method=method).network
        before, after = (np.mean(run(n, X_test) == y_test) for n in (network, new))
        assert after > before + 0.1


def test_a_converged_classifier_is_returned_untouched(digits):
    X, y, *_ = digits
    network = to_onnx(MLPClassifier(solver="lbfgs", random_state=0).fit(X, y), X[:1])
    result = recompute_dense(network, X, y)
    assert (result.changed, result.network) == (False, network)
    assert recompute_dense(network, X, y, only_if_better=False).network != network


def test_a_regressor_follows_a_changed_plant():
    X, y = make_friedman1(900, random_state=0)
    learner = MLPRegressor(hidden_layer_sizes=(30,), solver="lbfgs", random_state=0)
    network = to_onnx(learner.fit(X[:500], y[:500]), X[:1].astype("f"))
    assert not recompute_dense(network, X[:500], y[:500]).changed
    y = 1.3 * y + 4 * X[:, 5]
    for validation in None, (X[650:700], y[650:700]):
        new = recompute_dense(network, X[500:650], y[500:650], validation=validation).network
        before, after = (np.std(run(n, X[700:]).ravel() - y[700:]) for n in (network, new))
        assert after < 0.6 * before


def test_scaling_after_the_last_layer_is_seen_through():
    X = np.random.default_rng(0).normal(size=(100, 3))
    Y = X @ [[1, 0], [2, 5], [0, 1]] + [300, -2]
    dense = ("Gemm", [np.ones((3, 2)), np.ones(2)], {"alpha": 0.5})
    network = chain([None, 3], [dense, ("Mul", [[10.0, -0.1]], {}), ("Add", [[5.0, 1.0]], {})])
    assert run(recompute_dense(network, X, Y).network, X) == pytest.approx(Y, abs=0.01)
    with pytest.raises(EdgeELMError, match="followed by Tanh"):
        recompute_dense(chain([None, 3], [dense, ("Tanh", [], {})]), X, Y)


def test_mistakes_are_named(digits, tmp_path):
    X, y, *_ = digits
    (tmp_path / "text.onnx").write_text("no network")
    for problem, call in {
        "Cannot open": lambda: recompute_dense(tmp_path / "absent.onnx", X, y),
        "no whole ONNX": lambda: recompute_dense(tmp_path / "text.onnx", X, y),
        "no dense layer": lambda: recompute_dense(chain([None, 64], [("Relu", [], {})]), X, y),
        "takes rows of": lambda: recompute_dense(cnn(), X[:, :60], y),
        "NaN": lambda: recompute_dense(cnn(), X * np.nan, y),
        "must match": lambda: recompute_dense(cnn(), X, y[1:]),
        "give y too": lambda: recompute_dense(cnn(), X),
        "would forget": lambda: recompute_dense(cnn(), X, y % 5),
        "not among the classes": lambda: recompute_dense(cnn(), X, y + 1),
        "one of v0, v1": lambda: Bottleneck(cnn(), "pool").fit(X),
        "head takes 3": lambda: Bottleneck(cnn()).export(edgeelm.RLS(3), tmp_path / "m.onnx"),
    }.items():
        with pytest.raises(EdgeELMError, match=problem):
            call()


def test_bottleneck_features_are_the_layers_own(digits):
    X = digits[0][:50]
    windows = np.lib.stride_tricks.sliding_window_view(X.reshape(-1, 8, 8), (3, 3), (1, 2))
    maps = np.einsum("nijab,cab->ncij", windows, graphs.constant(cnn(), "w0_0")[:, 0]).clip(0)
    assert Bottleneck(cnn(4), "n1").transform(X) == pytest.approx(maps.mean(axis=(2, 3)), abs=1e-5)
    flat = Bottleneck(cnn(), "v1", pool=False).transform(X)
    assert flat == pytest.approx(maps.reshape(50, -1), abs=1e-5)


def test_cached_features_are_not_computed_again(digits, tmp_path, monkeypatch):
    X = digits[0]
    first = Bottleneck(cnn(), memory=tmp_path).transform(X)
    monkeypatch.setattr(graphs.Runner, "__call__", lambda *_: np.zeros(1))
    assert (Bottleneck(cnn(), memory=tmp_path).transform(X) == first).all()
    assert Bottleneck(cnn(), "v3", memory=tmp_path).transform(X).shape == (1,)


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_trunk_and_head_export_as_one_graph(opset, digits, tmp_path):
    X, y, X_test, _ = digits
    onnx.save(cnn(opset=opset), tmp_path / "cnn.onnx")
    pipeline = make_pipeline(Bottleneck(tmp_path / "cnn.onnx"), ELMClassifier(50)).fit(X, y)
    trunk, classifier = pickle.loads(pickle.dumps(pipeline))
    online = edgeelm.OSELM(64, 1, 30).partial_fit(trunk.transform(X), y)
    for head, wanted in (
        (classifier, pipeline.predict_proba(X_test)),
        (online, online.predict(trunk.transform(X_test))),
    ):
        trunk.export(head, tmp_path / "both.onnx")
        assert run(onnx.load(tmp_path / "both.onnx"), X_test) == pytest.approx(wanted, abs=1e-3)
