import copy

import numpy as np
import pytest

import edgeelm

UNITS, OFFSETS = np.array([1.0, 1000.0, 1e-3]), np.array([0.0, 5000.0, -2.0])


def plant(Z):
    return np.sin(2 * Z[:, :1]) + Z[:, 1:2] * Z[:, 2:]


def motion(rows, speed=1.0):
    t = np.arange(rows)[:, None] * speed
    return np.sin(t * [0.0131, 0.0217, 0.0059])


def error(model, seed=5):
    Z = np.random.default_rng(seed).uniform(-0.9, 0.9, (500, 3))
    return (model.predict(Z * UNITS + OFFSETS) - plant(Z)).std()


def test_units_and_offsets_do_not_matter():
    Z = motion(3000)
    raw = edgeelm.OSELM(3, 1, 60).partial_fit(Z * UNITS + OFFSETS, plant(Z))
    plain = edgeelm.OSELM(3, 1, 60).partial_fit(Z, plant(Z))
    np.testing.assert_allclose(raw.predict(Z * UNITS + OFFSETS), plain.predict(Z), atol=1e-7)


@pytest.mark.parametrize("memory", [None, 5000])
@pytest.mark.parametrize("noise", [0.0, 1e-5])
def test_a_stream_may_start_at_rest(noise, memory):
    Z = np.vstack([np.zeros((20_000, 3)), motion(8000)])
    X = (Z + noise * np.random.default_rng(0).normal(size=Z.shape)) * UNITS + OFFSETS
    model = edgeelm.OSELM(3, 1, 100, memory=memory)
    returned = [model.step(x, y) for x, y in zip(X, plant(Z), strict=True)]
    assert np.abs(returned).max() < 3
    assert error(model) < 0.03
    assert model.skipped == 0


def test_chunking_does_not_matter_when_the_range_grows_late():
    Z = motion(12_000)
    Z[:9000, 2] *= 0.01
    X, Y = Z * UNITS + OFFSETS, plant(Z)
    whole, stepped = edgeelm.OSELM(3, 1, 60).partial_fit(X, Y), edgeelm.OSELM(3, 1, 60)
    for x, y in zip(X, Y, strict=True):
        stepped.step(x, y)
    np.testing.assert_allclose(stepped.predict(X), whole.predict(X), rtol=0, atol=1e-8)


def test_old_knowledge_outlives_new_scaling():
    rng = np.random.default_rng(0)
    early = rng.uniform(-1, 1, (20_000, 3)) * [1, 1, 0]
    late = rng.uniform(-1, 1, (3000, 3)) * [0, 0, 1]
    Z = np.vstack([early, late])
    model = edgeelm.OSELM(3, 1, 100).partial_fit(Z, plant(Z))
    assert (model.predict(early) - plant(early)).std() < 0.02


def test_a_lone_spike_does_not_stretch_the_scaling():
    Z = motion(6000)
    clean = edgeelm.OSELM(3, 1, 20).partial_fit(Z, plant(Z)).network.scale
    Z[5000, 0] = 20
    np.testing.assert_array_equal(
        edgeelm.OSELM(3, 1, 20).partial_fit(Z, plant(Z)).network.scale, clean
    )


def test_calibrating_from_limits_fixes_the_scaling():
    model = edgeelm.OSELM(3, 1, 100).calibrate([OFFSETS - UNITS, OFFSETS + UNITS])
    Z = motion(6000)
    model.partial_fit(Z * UNITS + OFFSETS, plant(Z))
    np.testing.assert_allclose(model.network.scale, 1 / UNITS)
    assert error(model) < 0.03


@pytest.mark.parametrize("memory", [None, 500])
@pytest.mark.parametrize("seed", range(3))
def test_work_that_steps_put_off_is_the_same_whenever_it_is_done(seed, memory):
    """Predictions and copies come while rows are relearned, and while released ones wait."""
    rng, Z = np.random.default_rng(seed), motion(1500)
    Z[rng.integers(300, 600) :, 0] *= 5
    X, Y, leap = Z * UNITS + OFFSETS, plant(Z), rng.integers(700, 1200)
    Y[leap:] += 1000
    plain, busy = (edgeelm.OSELM(3, 1, 30, memory=memory) for _ in range(2))
    copied = {leap + 35, *rng.integers(0, 1500, 2).tolist()}
    for row, (x, y) in enumerate(zip(X, Y, strict=True)):
        if rng.random() < 0.1:
            busy.predict(X[0])
        if row in copied:
            busy = copy.deepcopy(busy)
        np.testing.assert_allclose(busy.step(x, y), plain.step(x, y), rtol=1e-9, atol=1e-9)
    assert (busy.samples, busy.skipped) == (1500, 0)
    if memory is None:
        network = busy.network
        H, (block,) = network.nodes_at(X), network.blocks
        ridge = np.linalg.solve(H.T @ H + np.diag(block.prior), H.T @ Y)
        np.testing.assert_allclose(busy.predict(X), H @ ridge, rtol=0, atol=1e-4)
