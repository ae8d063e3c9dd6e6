import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_friedman1
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import edgeelm
from edgeelm import estimators as est
from edgeelm.errors import InputError
from edgeelm.estimators.ridge import LeaveOneOut, NormalEquations, evidence_ridge

SMALL = {"n_nodes": 2, "width": 5}


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(X)), [1200])
    return X[train], y[train], X[test], y[test]


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        *(est.ELMRegressor(), est.ELMClassifier(), est.BELMRegressor(4), est.BELMClassifier(4)),
        *(
            kind(method=method, **SMALL)
            for method in ("selected", "published")
            for kind in (
                *(est.SubnetworkRegressor, est.SubnetworkClassifier),
                *(est.HierarchicalRegressor, est.HierarchicalClassifier),
            )
        ),
        *(est.SubnetworkEncoder(n_nodes=2), est.SubnetworkEncoder(method="published")),
        est.InvertibleAutoencoder(n_hidden=20),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_equals_refitting_without_each_row(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(30, 3)), rng.uniform(0.2, 5, 30)
    T = np.sin(X[:, :2]) * [1, 100] + 7 + rng.normal(size=(30, 2)) * [0.1, 10]
    model = est.ELMRegressor(12).fit(X, T, weights)
    H, sums = model.network_.nodes_at(X), NormalEquations(16, T[0])
    sums.add(model.network_, X, T, weights)

    def refitted(ridge):
        others = ~np.eye(30, dtype=bool)
        fits = (Ridge(ridge).fit(H[rows, 1:], T[rows], weights[rows]) for rows in others)
        return np.vstack([fit.predict(H[[row], 1:]) for row, fit in enumerate(fits)])

    left_out = LeaveOneOut(sums, H, T, weights)
    ridge = left_out.best_ridge()
    assert left_out.predictions(ridge) == pytest.approx(refitted(ridge))
    costs = [weights @ ((refitted(ridge * k) - T) ** 2 @ [1, 1e-4]) for k in (1, 0.1, 10)]
    assert costs[0] == min(costs)
    assert model.predict(X) == pytest.approx(
        Ridge(ridge).fit(H[:, 1:], T, weights).predict(H[:, 1:])
    )


def test_the_evidence_ridge_is_the_noise_over_the_weights_variance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 100))
    network = est.ELMRegressor(100, ridge=1).fit(X, X[:, 0]).network_
    for noise in 0.5, 3, 20:
        T = network.nodes_at(X) @ rng.normal(size=(201, 3)) + noise * rng.normal(size=(2000, 3))
        sums = NormalEquations(201, T.mean(axis=0))
        sums.add(network, X, T, np.ones(2000))
        assert 0.4 < evidence_ridge(sums) / noise**2 < 2.5


def test_fine_detail_in_few_inputs_is_not_smoothed_away():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 2))
    truth = X[:, 0] + np.sin(12 * X[:, 0]) * np.cos(6 * X[:, 1])
    model = est.ELMRegressor().fit(X[:3000], truth[:3000] + 0.1 * rng.normal(size=3000))
    assert np.std(model.predict(X[3000:]) - truth[3000:]) < 0.055


def test_clean_data_gets_double_precision_and_noisy_data_single():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 2)) * [1e-6, 1e6] + [0, 1e9]
    y = np.sin(2e6 * X[:, 0]) * (X[:, 1] - 1e9) * 1e30
    assert np.abs(est.ELMRegressor().fit(X, y).predict(X) - y).max() < 1e-3 * y.std()
    noisy = y + y.std() * rng.normal(size=len(y))
    model = est.ELMRegressor().fit(X, noisy)
    H = model.network_.nodes_at(X)[:, 1:]
    assert np.std(model.predict(X) - Ridge(model.ridge_).fit(H, noisy).predict(H)) < 1e-3 * y.std()


def test_neighbouring_rows_of_a_log_do_not_fool_the_choice_of_ridge():
    rng = np.random.default_rng(0)
    t = np.linspace(0, 20, 3000)[:, None]
    signals = np.sin(t * rng.uniform(0.5, 3, 7) + rng.uniform(0, 6, 7))
    X, y = signals[:, :6], signals[:, 0] + 0.3 * signals[:, 6]  # the last one is not measured
    new, mixed = rng.uniform(-1, 1, (500, 6)), rng.permutation(len(X))
    in_order, shuffled = (
        np.std(est.ELMRegressor(200).fit(X[rows], y[rows]).predict(new) - new[:, 0])
        for rows in (slice(None), mixed)
    )
    assert in_order < min(0.3, shuffled / 2)


def test_repeated_rows_and_large_weights_do_not_fool_leave_one_out():
    X, y = make_friedman1(1200, noise=2, random_state=0)
    scores = [
        est.ELMRegressor().fit(*rows).score(X[200:], y[200:])
        for rows in (
            (X[:200], y[:200]),
            (np.repeat(X[:200], 5, axis=0), np.repeat(y[:200], 5)),
            (X[:200], y[:200], np.full(200, 1e4)),
        )
    ]
    assert scores[1:] == pytest.approx([scores[0]] * 2, abs=0.01)


@pytest.mark.parametrize("kind", [est.ELMRegressor, est.SubnetworkRegressor])
def test_partial_fit_after_fit_is_ridge_on_all_the_rows(kind):
    X, y = make_friedman1(300, noise=1, random_state=0)
    model = (kind(30) if kind is est.ELMRegressor else kind(**SMALL)).fit(X[:100], y[:100])
    for rows in np.split(np.arange(100, 300), [1, 50]):
        model.partial_fit(X[rows], y[rows])
    H = model.network_.nodes_at(X)[:, 1:]
    assert model.predict(X) == pytest.approx(Ridge(model.ridge_).fit(H, y).predict(H))


def test_a_sorted_stream_that_starts_with_one_row_is_learned(digits):
    X, y, X_test, y_test = digits
    model = est.ELMClassifier(200)
    for rows in np.split(np.argsort(y), [1, 2, *range(50, 1200, 50)]):
        model.partial_fit(X[rows], y[rows], classes=range(10))
    assert model.score(X_test, y_test) > 0.95


def test_an_input_that_wakes_late_in_a_long_stream_is_used():
    X = np.random.default_rng(0).normal(size=(40_000, 2))
    X[:20_000, 1] = 0
    model, y = est.ELMRegressor(20), X[:, 0] + 3 * X[:, 1]
    for rows in np.split(np.arange(len(X)), 40):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[-1000:], y[-1000:]) > 0.999
    assert len(pickle.dumps(model)) < 400_000


def test_a_stream_that_leaves_its_range_keeps_what_the_earlier_rows_taught():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400_000, 8))
    X[:300_000, -1] = 0
    truth, model = X.sum(axis=1), est.ELMRegressor(20)
    y = truth + 3 * rng.normal(size=len(X))
    for rows in np.split(np.arange(len(X)), 4):
        model.partial_fit(X[rows], y[rows])
    errors = [np.std(m.predict(X) - truth) for m in (model, est.ELMRegressor(20).fit(X, y))]
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize(
    "model",
    [est.ELMClassifier(100), est.BELMClassifier(8), est.SubnetworkClassifier(3, width=20)],
    ids=repr,
)
def test_probabilities_are_near_the_true_ones(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    truth = 1 / (1 + np.exp(2 - 1.5 * X[:, 0] - np.sin(X[:, 1])))  # one class is rare
    y = rng.random(len(X)) < truth
    found = model.fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    assert np.abs(found - truth[4000:]).mean() < 0.06
    assert found.mean() == pytest.approx(truth.mean(), abs=0.03)


@pytest.mark.parametrize("kind", [est.SubnetworkClassifier, est.HierarchicalClassifier])
def test_published_rules_score_as_ridge_does_and_ours_better(kind, digits):
    X, y, X_test, y_test = digits
    ridge = RidgeClassifier().fit(X, y).score(X_test, y_test)
    assert kind(method="published").fit(X, y).score(X_test, y_test) == pytest.approx(
        ridge, abs=0.02
    )
    assert kind().fit(X, y).score(X_test, y_test) > max(ridge + 0.03, 0.975)


def test_one_published_node_learns_online_as_in_a_batch(digits):
    X, y, X_test, _ = digits
    online = est.SubnetworkClassifier(1, method="published").fit(X[:300], y[:300])
    for rows in np.split(np.arange(300, 1200), 9):
        online.partial_fit(X[rows], y[rows])
    batch = est.SubnetworkClassifier(1, method="published").fit(X, y)
    assert np.mean(online.predict(X_test) == batch.predict(X_test)) > 0.97


def test_views_named_in_a_data_frame_are_fused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=["q", "force", "qd"])
    y = np.where(X.q * X.force > 0, "pushed", "free")
    model = est.HierarchicalClassifier([["q", "qd"], ["force"]], n_subspaces=1, n_nodes=3, width=15)
    assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.93
    first = model.network_.layers[0].weights
    assert not (first[0] * first[1]).any()  # no neuron there reads both views
    for views, problem in ([["q", "torque"]], "column names"), ([["q"]], "in no view"), (3, "list"):
        with pytest.raises(InputError, match=problem):
            model.set_params(views=views).fit(X, y)


def test_a_grid_search_over_a_pipeline():
    X, y = make_friedman1(400, random_state=0)
    pipeline = make_pipeline(StandardScaler(), est.ELMRegressor())
    search = GridSearchCV(pipeline, {"elmregressor__n_hidden": [1, 200]}, cv=2)
    assert search.fit(pd.DataFrame(X), y).best_params_ == {"elmregressor__n_hidden": 200}


def test_sparse_one_hot_columns_do_not_drown_the_others():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"speed": rng.normal(size=1500), "tool": rng.integers(30, size=1500)})
    y = np.sin(2 * X.speed) + X.tool % 3
    columns = make_column_transformer((OneHotEncoder(), ["tool"]), remainder="passthrough")
    pipeline = make_pipeline(columns, est.ELMRegressor()).fit(X[:1000], y[:1000])
    assert columns.sparse_output_
    assert pipeline.score(X[1000:], y[1000:]) > 0.9


def test_the_online_model_picks_the_same_classes_and_keeps_the_names():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    y = np.array(["low", "mid", "top"])[np.digitize(X.a + rng.normal(size=600), [0, 1.5])]
    model = est.ELMClassifier(30).fit(X, y)
    online = model.to_online()
    names = np.array([signal.name for signal in online.outputs])
    assert (names[online.predict(X).argmax(axis=1)] == model.predict(X)).all()
    online = est.ELMRegressor(5).fit(X[["a"]], X.b).to_online()
    assert (online.inputs[0].name, online.outputs[0].name) == ("a", "b")


def test_the_online_model_goes_on_from_the_fit(tmp_path):
    X, y = make_friedman1(300, noise=1, random_state=0)
    batch = est.ELMRegressor(30).fit(X[:200], y[:200])
    batch.to_online().save(tmp_path / "m.elm")
    online = edgeelm.load(tmp_path / "m.elm")
    assert online.predict_std(X).mean() == pytest.approx(np.std(batch.predict(X) - y), rel=0.3)
    for row in range(200, 300):
        online.step(X[row], y[row])
    assert online.predict(X)[:, 0] == pytest.approx(batch.partial_fit(X[200:], y[200:]).predict(X))


@pytest.mark.parametrize("method", ["selected", "published"])
def test_onnx_gives_the_same_probabilities(method, digits, tmp_path):
    X, y, X_test, _ = digits
    model = est.HierarchicalClassifier(method=method, **SMALL).fit(X, y)
    model.to_onnx(tmp_path / "m.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {"x": X_test.astype("f")}
    )
    assert found == pytest.approx(model.predict_proba(X_test), abs=1e-3)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda X, y: est.ELMRegressor(0).fit(X, y), "n_hidden"),
        (lambda X, y: est.ELMRegressor(ridge=-1).fit(X, y), "ridge"),
        (lambda X, y: est.ELMRegressor().fit(X * 1e200, y), "beyond"),
        (lambda X, y: est.SubnetworkRegressor(10**6).fit(X, y), "n_nodes"),
        (lambda X, y: est.ELMClassifier().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: est.ELMClassifier().partial_fit(X, y, [0, 1]), "not among the classes"),
    ],
)
def test_mistakes_are_named(call, problem):
    with pytest.raises(InputError, match=problem):
        call(np.eye(4), np.arange(4))


def test_without_scikit_learn_the_error_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import edgeelm.estimators"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install scikit-learn" in done.stderr


@pytest.mark.parametrize(
    ("name", "rows", "published"), [("segment", 1500, 0.9488), ("satimage", 4435, 0.8901)]
)
def test_defaults_beat_the_published_os_elm(name, rows, published, data):
    table, scores = pd.read_csv(data / f"tabular/{name}.csv.gz"), []
    for seed in range(4):
        table = table.sample(frac=1, random_state=seed) if name == "segment" else table
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
        model = est.ELMClassifier(random_state=seed).fit(X[:rows], y[:rows])
        scores.append(model.score(X[rows:], y[rows:]))
    assert np.mean(scores) > published
