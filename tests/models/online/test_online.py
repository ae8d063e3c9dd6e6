"""The contract that RLS and OSELM share, against batch ridge regression in NumPy."""

import copy
import pickle
import threading
import tracemalloc

import numba
import numpy as np
import pytest

import edgeelm
from edgeelm.errors import InputError

ACTIVATIONS = ["tanh", "sigmoid", "sine", "relu", "rbf"]
MAKERS = {
    "rls": lambda **options: edgeelm.RLS(5, 2, **options),
    "oselm": lambda **options: edgeelm.OSELM(5, 2, 37, **options),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def samples(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 5))
    Y = np.column_stack([X[:, 0] + np.sin(2 * X[:, 1]), 3 * X[:, 2] - X[:, 3] * X[:, 4]])
    return X, Y + rng.normal(0, 0.05, Y.shape)


def ridge(model, X, Y, test, weights=1.0):
    """Predictions and h' P h by least squares on the stacked system."""
    network = model.network
    root = np.sqrt(np.broadcast_to(weights, len(X)))[:, None]
    prior = np.diag(np.sqrt(network.blocks[0].prior))
    A, H = np.vstack([root * network.nodes_at(X), prior]), network.nodes_at(test)
    solution, cost = np.linalg.lstsq(A, np.vstack([root * Y, np.zeros((len(prior), 2))]))[:2]
    return H @ solution, np.einsum("ij,ji->i", H, np.linalg.solve(A.T @ A, H.T)), cost


@pytest.mark.parametrize("seed", range(6))
def test_any_chunking_equals_batch_ridge(make, seed):
    rng = np.random.default_rng(seed)
    (X, Y), test, model = samples(3000, seed), samples(50, 99)[0], make()
    weights = rng.uniform(0, 2, len(X)) if seed % 2 else np.ones(len(X))
    for rows in np.split(np.arange(len(X)), np.sort(rng.integers(0, len(X), 3 * seed))):
        if rng.random() < 0.3:
            for i in rows:
                model.step(X[i], Y[i], weight=weights[i])
        else:
            model.partial_fit(X[rows], Y[rows], weights[rows])
    expected, spread, cost = ridge(model, X, Y, test, weights)
    np.testing.assert_allclose(model.predict(test), expected, rtol=0, atol=1e-8)
    deviation = np.sqrt(np.outer(1 + spread, cost / weights.sum()))
    np.testing.assert_allclose(model.predict_std(test), deviation, rtol=1e-6)


@pytest.mark.parametrize("direct_links", [True, False])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_node_type_equals_ridge_and_beats_a_line(activation, direct_links):
    (X, Y), (test, truth) = samples(2000), samples(300, 1)
    model = edgeelm.OSELM(5, 2, 150, activation=activation, direct_links=direct_links)
    predicted = model.partial_fit(X, Y).predict(test)
    np.testing.assert_allclose(predicted, ridge(model, X, Y, test)[0], rtol=0, atol=1e-8)
    linear = edgeelm.RLS(5, 2).partial_fit(X, Y).predict(test)
    assert (predicted - truth).std() < 0.5 * (linear - truth).std()


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 67])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])
def test_the_factor_is_right_at_every_size(size, dtype, tolerance):
    rng = np.random.default_rng(size)
    X, Y = rng.normal(size=(120, size)), rng.normal(size=(120, 2))
    model = edgeelm.RLS(size, 2, ridge=0.5, dtype=dtype).partial_fit(X, Y)
    expected = np.linalg.solve(X.T @ X + 0.5 * np.eye(size), X.T @ Y)
    np.testing.assert_allclose(model.weights, expected, rtol=0, atol=tolerance)


def test_collinear_regressors_in_large_units_are_fitted():
    X, Y = samples(2000)
    wide = 1e6 * np.hstack([X, X])
    expected = X @ np.linalg.lstsq(X, Y)[0]
    np.testing.assert_allclose(
        edgeelm.RLS(10, 2).partial_fit(wide, Y).predict(wide), expected, atol=1e-6
    )


def test_step_returns_the_prediction_from_before_learning(make):
    model, out = make(), np.empty(2)
    assert model.predict(np.ones(5)).tolist() == [0, 0]
    kept = []
    for x, y in zip(*samples(60), strict=True):
        expected = model.predict(x)
        kept.append((model.step(x, y), expected))
    for returned, expected in kept:
        np.testing.assert_array_equal(returned, expected)
    expected = model.predict(x)
    assert model.step(x, y, out=out) is out
    np.testing.assert_array_equal(out, expected)


def test_any_array_like_is_the_same_sample(make):
    X, Y = (part.astype(np.float32) for part in samples(40))
    plain, mixed = make(), make()
    forms = [list, tuple, lambda v: v[None], lambda v: np.repeat(v, 2)[::2], lambda v: v[:, None]]
    for i, (x, y) in enumerate(zip(X, Y, strict=True)):
        form = forms[i % len(forms)]
        np.testing.assert_array_equal(mixed.step(form(x), form(y)), plain.step(x.astype(float), y))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200, 1e9, 5e3])
@pytest.mark.parametrize("where", ["x", "y"])
@pytest.mark.parametrize("chunked", [False, True])
def test_bad_samples_are_counted_and_leave_no_trace(make, bad, where, chunked):
    X, Y = samples(600)
    dirty = {
        "x": np.insert(X, [300] * 10, X[0], axis=0),
        "y": np.insert(Y, [300] * 10, Y[0], axis=0),
    }
    dirty[where][300:310, 1] = bad
    clean, model = make().partial_fit(X, Y), make()
    if chunked:
        model.partial_fit(dirty["x"], dirty["y"])
    else:
        assert np.isfinite([model.step(x, y) for x, y in zip(*dirty.values(), strict=True)]).all()
    assert (model.samples, model.skipped) == (600, 10)
    np.testing.assert_allclose(model.predict(X), clean.predict(X), rtol=0, atol=1e-9)


def test_a_lasting_leap_is_learned_with_no_sample_lost(make):
    X, Y = samples(900)
    Y[400:] += 5000
    model = make().partial_fit(X[:410], Y[:410]).partial_fit(X[410:], Y[410:])
    assert (model.samples, model.skipped) == (900, 0)
    np.testing.assert_allclose(model.predict(X), ridge(model, X, Y, X)[0], rtol=0, atol=1e-6)


def test_a_stuck_error_code_is_never_learned(make):
    X, Y = samples(900)
    Y[400:] = 2**31
    assert make().partial_fit(X, Y).skipped == 500


def test_freeze_and_reset(make):
    (X, Y), model = samples(300), make()
    before = model.partial_fit(X, Y).freeze().predict(X)
    model.step(X[0], Y[0] + 1)
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(InputError, match="frozen"):
        model.partial_fit(X, Y)
    model.unfreeze().step(X[0], Y[0] + 1)
    assert (model.predict(X[0]) > before[0]).all()
    assert not model.reset().predict(X).any()
    np.testing.assert_array_equal(model.partial_fit(X, Y).predict(X), before)


def test_merged_shards_equal_one_model_on_all_rows(make):
    X, Y = samples(1500)
    model = make().partial_fit(X[:500], Y[:500])
    shards = [model.spawn().partial_fit(X[i : i + 500], Y[i : i + 500]) for i in (500, 1000)]
    model.merge(shards[0]).merge(shards[1])
    expected, spread, cost = ridge(model, X, Y, X[:50])
    np.testing.assert_allclose(model.predict(X[:50]), expected, rtol=0, atol=1e-8)
    deviation = np.sqrt(np.outer(1 + spread, cost / 1500))
    np.testing.assert_allclose(model.predict_std(X[:50]), deviation, rtol=1e-6)
    assert model.samples == 1500


def test_models_with_other_nodes_do_not_merge():
    X, Y = samples(100)
    a, b = (edgeelm.OSELM(5, 2, 8, seed=seed).calibrate(X).partial_fit(X, Y) for seed in (0, 1))
    with pytest.raises(InputError, match="spawn"):
        a.merge(b)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_independent(make, clone):
    X, Y = samples(100)
    model = make().partial_fit(X, Y)
    before, twin = model.predict(X), clone(model)
    np.testing.assert_array_equal(twin.predict(X), before)
    twin.partial_fit(X, -Y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_users_compiled_loop_gives_the_same_result():
    @numba.njit
    def loop(core, X, Y, out):
        for i in range(len(X)):
            edgeelm.jit.step(core, X[i], Y[i], out[i])
        edgeelm.jit.predict(core, X[0], out[0])

    X, Y = samples(200)
    compiled, plain, out = MAKERS["oselm"](), MAKERS["oselm"](), np.empty_like(Y)
    loop(compiled.core, X, Y, out)
    expected = [plain.step(x, y) for x, y in zip(X, Y, strict=True)]
    np.testing.assert_array_equal(out, [plain.predict(X[0]), *expected[1:]])
    with pytest.raises(ValueError, match="n_inputs"):
        loop(compiled.core, X[:, :3].copy(), Y, out)


def test_step_with_out_keeps_no_memory(make):
    model, out, rows = make(memory=100), np.empty(2), list(zip(*samples(3000), strict=True))
    tracemalloc.start()
    for x, y in rows:
        model.step(x, y, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000


def test_threads_may_predict_side_by_side():
    X, Y = samples(30_000)
    model = MAKERS["oselm"]().partial_fit(X, Y)
    expected, results = model.predict(X), []
    threads = [threading.Thread(target=lambda: results.append(model.predict(X))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(results, [expected] * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.step(np.ones(4), np.ones(2)), r"x must hold 5 values.*\(4,\)"),
        (lambda m: m.step([1.0], np.ones(2)), "x must hold 5"),
        (lambda m: m.step(np.ones(5), 1.0), "y must hold 2"),
        (lambda m: m.step(list("abcde"), np.ones(2)), "real numbers"),
        (lambda m: m.step(np.ones(5), np.ones(2), out=np.empty(2, int)), "out must be"),
        (lambda m: m.predict(np.ones((3, 4))), r"\(rows, 5\)"),
        (lambda m: m.partial_fit(np.ones((3, 5)), np.ones((4, 2))), r"\(3, 2\)"),
        (lambda m: m.partial_fit(np.ones((3, 5)), np.ones((3, 2)), [1, -1, 1]), "negative"),
        (lambda m: edgeelm.OSELM(5, 2, 10**7), "n_hidden.*8192"),
        (lambda m: edgeelm.OSELM(5, 2, activation="gelu"), "tanh, sigmoid"),
        (lambda m: edgeelm.RLS(5, memory=0.999), "counts samples"),
        (lambda m: edgeelm.RLS(5, dtype="int32"), "float64, float32"),
        (lambda m: edgeelm.RLS(5, dtype="double precision"), "float64, float32"),
    ],
)
def test_mistakes_name_the_cause(call, message):
    model = MAKERS["rls"]()
    with pytest.raises(InputError, match=message):
        call(model)
    assert model.samples == 0
