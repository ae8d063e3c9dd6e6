import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import edgeelm
from edgeelm import BELM
from edgeelm.errors import InputError
from edgeelm.models.belm.hidden_layer import grow_layer
from edgeelm.models.belm.incremental import RULES
from edgeelm.models.belm.pullback import ACTIVATIONS, Fit, Samples, refine
from edgeelm.network.orthogonal_least_squares import select


def wavy(rows, seed=0, noise=0.01):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3))
    Y = np.column_stack([np.sin(X[:, 0] + X[:, 1]), X[:, 0] * X[:, 2]])
    return X, Y + noise * rng.normal(size=Y.shape)


TEST_X, TEST_Y = wavy(500, seed=99, noise=0)


def error(predicted, Y=TEST_Y):
    return np.sqrt((((predicted - Y) ** 2).mean(axis=0) / Y.var(axis=0)).mean())


def ridge_on_nodes(model, X, Y, weights, X_new):
    network = model.network

    def nodes(X):
        Z = np.clip((X - network.centre) * network.scale, -network.limit, network.limit)
        units = [np.tanh(Z @ layer.weights + layer.bias) for layer in network.layers]
        return np.hstack([np.ones((len(X), 1)), Z, *units])

    root, prior = np.sqrt(weights)[:, None], np.diag(np.sqrt(network.blocks[0].prior))
    targets = np.vstack([Y * root, np.zeros((len(prior), Y.shape[1]))])
    return nodes(X_new) @ np.linalg.lstsq(np.vstack([nodes(X) * root, prior]), targets, None)[0]


def ridge_cost(H, T, ridge):
    B = np.linalg.solve(H.T @ H + ridge * np.eye(H.shape[1]), H.T @ T)
    return ((T - H @ B) ** 2).sum() + ridge * (B**2).sum()


@pytest.mark.parametrize("seed", range(5))
def test_select_equals_trying_every_column(seed):
    rng = np.random.default_rng(seed)
    H, T = rng.normal(size=(60, 20)) @ rng.normal(size=(20, 20)), rng.normal(size=(60, 2))
    chosen, gains = select(H.T @ H, H.T @ T, 6, known=3, ridge=0.5)
    taken = [0, 1, 2]
    assert len(chosen) == 6
    for column, gain in zip(chosen, gains, strict=True):
        costs = {j: ridge_cost(H[:, [*taken, j]], T, 0.5) for j in range(20) if j not in taken}
        assert column == min(costs, key=costs.get)
        assert gain == pytest.approx(ridge_cost(H[:, taken], T, 0.5) - costs[column])
        taken.append(column)


def test_select_passes_over_repeated_and_empty_columns():
    a, b, t = np.random.default_rng(0).normal(size=(3, 30))
    H = np.column_stack([a, a, 0 * a, 2 * a, b])
    assert select(H.T @ H, H.T @ t, 4, known=2)[0].tolist() == [4]


def small_fit(activation):
    X, Y = wavy(80)
    rng = np.random.default_rng(1)
    samples = Samples(np.vstack([np.ones(80), X.T]), Y.T, rng.uniform(0.5, 2, 80), activation)
    return Fit(samples, rng.normal(size=(3, 4)), 0.1)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_pull_back_is_the_slope_of_the_cost(activation):
    fit = small_fit(activation)
    nudges = 1e-6 * np.eye(12).reshape(12, 3, 4)[4:]
    costs = [[Fit(fit.samples, fit.weights + s * n, 0.1).cost for n in nudges] for s in (-1, 1)]
    downhill = fit.normal_equations(slice(1, 3), float)[1]
    assert downhill == pytest.approx(np.subtract(*costs) / 4e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_refining_lowers_the_cost_and_moves_only_the_free_units(activation):
    start = small_fit(activation)
    fits = [refine(start, slice(1, 3), steps) for steps in range(6)]
    assert (np.diff([fit.cost for fit in fits]) <= 0).all()
    assert fits[-1].cost < 0.9 * start.cost
    assert (fits[-1].weights[0] == start.weights[0]).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_few_grown_nodes_beat_many_random_ones(activation):
    X, Y = wavy(1000)
    grown = BELM(3, 2, 16, activation=activation).fit(X, Y)
    random = edgeelm.OSELM(3, 2, 64, activation=activation).partial_fit(X, Y)
    assert grown.n_hidden <= 16
    assert error(grown.predict(TEST_X)) < min(0.02, error(random.predict(TEST_X)))


def test_fitting_and_then_stepping_equals_ridge_on_all_rows():
    X, Y = wavy(700, noise=0.1)
    weights = np.random.default_rng(0).uniform(0.1, 3, 700)
    model = BELM(3, 2, 8).fit(X[:500], Y[:500], weights[:500])
    expected = ridge_on_nodes(model, X[:500], Y[:500], weights[:500], TEST_X)
    assert model.predict(TEST_X) == pytest.approx(expected, abs=1e-7)
    for x, y, weight in zip(X[500:], Y[500:], weights[500:], strict=True):
        model.step(x, y, weight=weight)
    expected = ridge_on_nodes(model, X, Y, weights, TEST_X)
    assert model.predict(TEST_X) == pytest.approx(expected, abs=1e-7)
    assert (model.samples, model.skipped) == (700, 0)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_units_and_constant_columns_do_not_matter(dtype):
    X, Y = wavy(600)

    def raw(X):
        return np.column_stack([X * [1e-9, 1e6, 1] + [0, 0, 1e7], np.full(len(X), 0.1)])

    model = BELM(4, 3, 16, dtype=dtype).fit(raw(X), np.c_[Y * [1e-8, 1e5] + [0, 1e8], [7] * 600])
    predicted = model.predict(raw(TEST_X))
    assert error((predicted[:, :2] - [0, 1e8]) / [1e-8, 1e5]) < 0.03
    assert predicted[:, 2] == pytest.approx(7)


def test_bad_rows_are_counted_and_change_nothing():
    X, Y = wavy(400)
    rows = np.hstack([X, Y])
    bad = rows[:6].copy()
    bad[range(6), [0, 1, 4, 2, 3, 0]] = 1e9, 1e154, -5e4, np.nan, np.inf, 9999
    dirty = np.insert(rows, [0, 0, 1, 50, 200, 400], bad, axis=0)
    model = BELM(3, 2, 8).fit(dirty[:, :3], dirty[:, 3:])
    assert (model.samples, model.skipped) == (400, 6)
    assert model.predict(TEST_X) == pytest.approx(BELM(3, 2, 8).fit(X, Y).predict(TEST_X))


def test_rare_but_real_values_are_kept():
    X, Y = wavy(4000)
    X[:-60, 0] *= 1e-4  # a long rest, then motion
    X[:, 1] = 5e4 * (np.arange(4000) % 500 == 7)  # a switch that is seldom on
    assert BELM(3, 2, 2).fit(X, Y).skipped == 0


def test_weights_steer_the_nodes():
    X, Y = wavy(1200)
    Y[::2] = np.cos(3 * X[::2, :2])
    faint, absent = (np.tile([weight, 1], 600) for weight in (1e-6, 0))
    assert error(BELM(3, 2, 16).fit(X, Y, faint).predict(TEST_X)) < 0.03
    model = BELM(3, 2, 16).fit(X, Y, absent)
    assert (model.samples, model.skipped) == (600, 0)
    assert error(model.predict(TEST_X)) < 0.03


@pytest.mark.parametrize("rows", [1, 2, 3, 9, 10, 11, 25])
def test_a_few_rows_give_a_line(rows):
    x = np.arange(rows)
    assert BELM(1).fit(x, 3 * x + 1).predict(x[:, None])[:, 0] == pytest.approx(3 * x + 1, abs=0.02)


def test_a_sorted_sweep_is_learned_to_its_end():
    x = np.linspace(-10, 10, 500)
    for y in np.sinc(x / np.pi), np.sin(x):
        assert error(BELM(1).fit(x, y).predict(x)[:, 0], y) < 0.01


def test_a_table_that_ends_at_rest_is_still_learned():
    X, Y = wavy(1000)
    X[700:], Y[700:] = 0, 0
    assert error(BELM(3, 2, 16).fit(X, Y).predict(TEST_X)) < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_fitted(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 5))
    model = BELM(5, seed=seed).fit(X, X[:, 0] + rng.normal(size=1000))
    assert error(model.predict(X), X[:, :1]) < 0.2
    assert max(model.curve) < 32


def test_hundreds_of_inputs():
    X, Y = wavy(600)
    mixing = np.random.default_rng(0).normal(size=(3, 300))
    assert error(BELM(300, 2, 8).fit(X @ mixing, Y).predict(TEST_X @ mixing)) < 0.1


def test_far_inputs_give_bounded_outputs():
    model = BELM(3, 2, 8).fit(*wavy(400))
    assert (model.predict(1e14 * np.sign(TEST_X)) == model.predict(1e2 * np.sign(TEST_X))).all()


@pytest.mark.parametrize("rule", RULES)
def test_the_published_rules_help_but_less(rule):
    X, Y = wavy(600)
    linear = np.c_[TEST_X, np.ones(500)] @ np.linalg.lstsq(np.c_[X, np.ones(600)], Y, None)[0]
    published = error(BELM(3, 2, method=rule, activation="sigmoid").fit(X, Y).predict(TEST_X))
    assert error(BELM(3, 2).fit(X, Y).predict(TEST_X)) < published < error(linear)


def test_the_solved_node_of_b_elm_recovers_a_single_sigmoid():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 4))
    direction = np.array([2, -1, 0, 0.5]) / 5.25**0.5
    model = BELM(4, 1, 2, method="b-elm", activation="sigmoid").fit(X, np.tanh(2 * X @ direction))
    solved = model.network.layers[0].weights[:, 1]
    assert solved @ direction > 0.95 * np.linalg.norm(solved)


def test_it_learns_before_fit_and_fit_starts_afresh():
    X, Y = wavy(500)
    model = BELM(3, 2)
    assert model.predict(X[0]).tolist() == [0, 0]
    assert error(model.partial_fit(X, Y).predict(TEST_X)) < 0.5
    assert (model.fit(X, -Y).predict(X) == BELM(3, 2).fit(X, -Y).predict(X)).all()
    assert model.samples == 500


def test_memory_begins_after_fit():
    X, Y = wavy(1000)
    model = BELM(3, 2, 16, memory=100).fit(X, Y)
    assert model.predict(X) == pytest.approx(BELM(3, 2, 16).fit(X, Y).predict(X))
    assert error(model.partial_fit(X, 2 * Y).predict(TEST_X), 2 * TEST_Y) < 0.03


def test_a_saved_model_resumes_and_refits_bit_for_bit(tmp_path):
    X, Y = wavy(300)
    model = BELM(3, 2, 4, activation="sine", seed=3).label("abc", "de").fit(X, Y)
    model.save(tmp_path / "model")
    for twin in edgeelm.load(tmp_path / "model"), copy.deepcopy(model):
        assert (type(twin), twin.curve, twin.inputs) == (BELM, model.curve, model.inputs)
        assert (twin.step(X[0], Y[1]) == copy.deepcopy(model).step(X[0], Y[1])).all()
        assert (twin.fit(X, Y).predict(X) == model.predict(X)).all()


def test_shards_merge():
    X, Y = wavy(600, noise=0.1)
    model = BELM(3, 2, 8).fit(X[:300], Y[:300])
    model.merge(model.spawn().partial_fit(X[300:], Y[300:]))
    assert model.predict(X) == pytest.approx(ridge_on_nodes(model, X, Y, np.ones(600), X), abs=1e-6)


def test_a_layer_is_refined_on_new_data():
    X, Y = wavy(600)
    settings = {"max_hidden": 8, "rng": np.random.default_rng(0)}
    old = grow_layer(X, Y, np.ones(600), **settings)
    new = grow_layer(X * [1.3, 0.8, 1], Y, np.ones(600), start=old.layer, **settings)
    assert list(new.curve) == [8]
    assert new.curve[8] < 0.01
    again = grow_layer(X * [1.3, 0.8, 1], Y, np.ones(600), start=old.layer, **settings)
    assert (again.layer.weights == new.layer.weights).all()  # no unit was drawn anew


def test_mistakes_are_named_and_leave_the_model_alone():
    X, Y = wavy(50)
    model = BELM(3, 2, 2).fit(X, Y)
    before = model.predict(X)
    for arguments, message in [
        ((X[:0], Y[:0]), "none of 0"),
        ((X * np.nan, Y), "finite"),
        ((X, Y[1:]), r"\(50, 2\)"),
        ((X, Y, -1), "negative"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
    assert (model.predict(X) == before).all()
    for name, value in {"method": "x", "activation": "relu", "max_hidden": 0, "ridge": 0}.items():
        with pytest.raises(InputError, match=name):
            BELM(3, **{name: value})


@pytest.mark.slow
def test_a_million_rows():
    model = BELM(3, 2).fit(*wavy(1_000_000, noise=0.1))
    assert model.samples == 1_000_000
    assert error(model.predict(TEST_X)) < 0.02


@pytest.mark.slow
def test_a_repetitive_log_is_not_learned_worse_than_a_line_learns_it(data):
    (X, Y), (X_test, Y_test) = (
        np.hsplit(np.loadtxt(data / f"baxter/{part}.csv.gz", delimiter=",", skiprows=1), [1, 22])[
            1:
        ]
        for part in ("train", "test")
    )
    assert error(BELM(21, 7).fit(X, Y).predict(X_test), Y_test) < 0.845  # tuned linear ridge


@pytest.mark.slow
def test_sixteen_times_fewer_nodes_than_a_tuned_random_elm():
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/belm.py"))
    for name, *data, angles in benchmark["datasets"]():
        if name in benchmark["ARMS"]:
            break
        assert benchmark["grown"](*data, 32, 0) < benchmark["random_elms"](*data, angles, 0)[512]
