import numpy as np
import pytest

import edgeelm

MIX = np.random.default_rng(0).normal(0, 0.6, (6, 2))


def plant(X):
    return np.sin(X @ MIX) + X[:, :2]


def explore(model, rng, rows, change=0.0):
    X = rng.uniform(-1, 1, (rows, 6))
    model.partial_fit(X, plant(X) + change * X[:, 2:4] + rng.normal(0, 0.02, (rows, 2)))


def error(model, change=0.0):
    X = np.random.default_rng(1).uniform(-1, 1, (2000, 6))
    return np.sqrt(((model.predict(X) - plant(X) - change * X[:, 2:4]) ** 2).mean())


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_a_million_samples_parked_lose_nothing(dtype, noise):
    rng, model = np.random.default_rng(2), edgeelm.OSELM(6, 2, 100, memory=1000, dtype=dtype)
    explore(model, rng, 5000)
    before, pose = error(model), rng.uniform(-1, 1, (1, 6))
    for _ in range(10):
        X = pose + noise * rng.normal(size=(100_000, 6))
        model.partial_fit(X, plant(pose) + rng.normal(0, 0.02, (100_000, 2)))
    assert error(model) < 1.5 * before
    assert np.isfinite(model.predict_std(pose)).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_exciting_one_direction_for_ever_keeps_the_covariance_bounded(dtype):
    rng, model = np.random.default_rng(3), edgeelm.RLS(6, 1, ridge=0.1, memory=50, dtype=dtype)
    X = rng.normal(size=(200_000, 1)) * [1e-3, 1, 2, 0, -1, 0.5]
    model.partial_fit(X, X.sum(axis=1) + rng.normal(0, 0.01, len(X)))
    factor = model.core.factors[0]
    covariance = factor.upper * factor.diagonal @ factor.upper.T
    assert np.linalg.eigvalsh(covariance).max() < 3 / 0.1
    assert (factor.diagonal > 0).all()


def test_memory_sets_how_fast_a_change_is_followed():
    rng, model = np.random.default_rng(4), edgeelm.RLS(3, 1, memory=500)
    X = rng.normal(size=(5500, 3))
    model.partial_fit(X[:5000], 0 * X[:5000, 0]).partial_fit(X[5000:], X[5000:, 0])
    assert model.weights[0, 0] == pytest.approx(1 - np.exp(-1), abs=0.05)


@pytest.mark.parametrize("change", [1.0, 1000.0])
def test_a_step_change_in_the_plant_is_learned(change):
    rng, model = np.random.default_rng(5), edgeelm.OSELM(6, 2, 100, memory=500)
    explore(model, rng, 4000)
    before = error(model)
    explore(model, rng, 8000, change)
    assert error(model, change) < 1.5 * before + 0.003 * change


def test_a_change_while_parked_is_followed():
    rng, model = np.random.default_rng(6), edgeelm.OSELM(6, 2, 100, memory=500)
    explore(model, rng, 4000)
    X = 0.3 + rng.normal(0, 0.005, (10_000, 6))
    model.partial_fit(X, plant(X) + 0.1 * (np.arange(10_000) > 5000)[:, None])
    np.testing.assert_allclose(model.predict(X[-1]), plant(X)[-1] + 0.1, atol=0.005)


def test_slow_motion_is_not_taken_for_rest():
    t = np.arange(60_000)[:, None] / 1000
    X = np.sin(t * [0.31, 0.47, 0.23, 0.61, 0.17, 0.53])
    model = edgeelm.OSELM(6, 2, 100, memory=2000).partial_fit(X[:50_000], plant(X[:50_000]))
    errors = [model.step(x, y) - y for x, y in zip(X[50_000:], plant(X[50_000:]), strict=True)]
    assert np.std(errors) < 0.005


def test_a_model_fitted_in_batch_recognises_rest_at_once():
    rng = np.random.default_rng(7)
    X = rng.uniform(-1, 1, (2000, 6))
    model = edgeelm.BELM(6, 2, 8, memory=1000).fit(X, plant(X) + rng.normal(0, 0.02, (2000, 2)))
    before = error(model)
    model.partial_fit(
        rng.normal(X[0], 0.02, (100_000, 6)), rng.normal(plant(X)[0], 0.02, (100_000, 2))
    )
    assert error(model) < 1.5 * before
