import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import edgeelm
from edgeelm import BELM, NARX
from edgeelm.errors import InputError, ModelFileError
from edgeelm.models.file import archive
from edgeelm.models.narx import lag_search
from edgeelm.models.narx.adjoint import ShortRuns
from edgeelm.models.narx.free_run import PlantScaling, Weights
from edgeelm.models.narx.lags import LaggedRuns
from edgeelm.models.plant import learn_plant


def drive(rows, seed, hold=5, width=1):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, (rows // hold, width)), hold, 0)


def spring(rows, seed=0, noise=0.0, gain=1.0):
    """A damped mass on a stiffening spring."""
    U, y = drive(rows, seed), [0.0, 0.0]
    for u in U[:, 0]:
        y.append(1.5 * y[-1] - 0.7 * y[-2] - 0.1 * y[-1] ** 3 + 0.2 * gain * u)
    return U, np.c_[y[2:]] + noise * np.random.default_rng(seed).normal(size=(rows, 1))


def linear(rows, seed=0, start=0.0):
    U = drive(rows, seed)
    return U, lfilter([0.1, 0.05], [1, -1.5, 0.7], U, axis=0, zi=[[start], [0]])[0]


def run_error(model, U, Y):
    return np.sqrt(((model.free_run(U, Y[:20]) - Y) ** 2).mean()) / Y.std()


@pytest.fixture(scope="module")
def fitted():
    return NARX(1, 1, 2).fit(*spring(600, noise=0.02))


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/plants.py"))


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("lags", [1, 2, 4])
@pytest.mark.parametrize("integrating", [False, True])
def test_the_simulation_has_the_derivatives_that_it_claims(lags, integrating):
    rng = np.random.default_rng(lags)
    recording = LaggedRuns(*rng.normal(size=(2, 40, 2)), np.array([20]), np.arange(40))
    frame = PlantScaling(np.zeros(6), rng.uniform(0.5, 2, 6), 2, 2.0, lags, integrating)
    data = frame.stretches(recording, recording.rows(lags))
    width = data.Z.shape[1]
    weights = Weights(0.2 * rng.normal(size=(2, width + 3)), 0.3 * rng.normal(size=(3, width)))

    def errors(nudge):
        parts = zip(weights, np.split(nudge, [weights.output.size]), strict=True)
        return data.simulate(Weights(*(w + n.reshape(w.shape) for w, n in parts)), np.s_[:], 0)[0]

    slopes = np.transpose([errors(-n) - errors(n) for n in 1e-7 * np.eye(weights.size)]) / 2e-7
    for size in weights.size, weights.output.size:
        assert data.simulate(weights, np.s_[:], size)[1] == pytest.approx(
            slopes[:, :size], abs=1e-4
        )
    cost, gradient = ShortRuns(data.cut(7)).slope(weights)
    errors, jacobian = data.cut(7).simulate(weights, np.s_[:], weights.size)
    assert cost == pytest.approx(errors @ errors)
    assert np.hstack([part.ravel() for part in gradient]) == pytest.approx(-2 * errors @ jacobian)


def test_a_linear_plant_gets_its_order_and_no_nodes():
    model = NARX(1).fit(*linear(300))
    assert (model.lags, model.inner.n_hidden) == (2, 0)
    assert run_error(model, *linear(300, seed=1)) < 1e-6


def test_a_noisy_nonlinear_plant_runs_free_below_the_noise(model):
    U, Y = spring(1000, seed=1)
    assert run_error(model, U, Y) * Y.std() < 0.015


def test_free_run_equals_a_plain_loop_over_the_inner_model():
    U = drive(300, 0, width=2)
    Y = np.tanh(lfilter([0.3], [1, -0.7], U @ [[1, 0.5, 0], [-1, 1, 1]], axis=0))
    model = NARX(2, 3, 3).partial_fit(U, Y)
    y = list(Y[:3])
    for k in range(3, 30):
        x = np.hstack([*U[k - 3 : k + 1][::-1], y[-1], y[-1] - y[-2], y[-2] - y[-3]])
        y.append(y[-1] + model.inner.predict(x))
    assert model.free_run(U[:30], Y[:3]) == pytest.approx(np.array(y), abs=1e-9)
    assert np.abs(y - Y[:30]).max() < 0.1


def test_several_inputs_and_outputs_in_raw_units():
    def plant(seed):
        U = drive(500, seed, width=2)
        Y = np.tanh(lfilter([0, 0.3], [1, -0.7], U @ [[1, 0.5], [-1, 1]], axis=0))
        return np.c_[U * [1e4, 1e-5] + [1e6, 0], [3] * 500], np.c_[Y * [1e-6, 50] + 300, [7] * 500]

    U, Y = plant(1)
    predicted = NARX(3, 3, 1).fit(*plant(0)).free_run(U, Y[:1])
    assert ((predicted - Y).std(axis=0)[:2] < 0.05 * Y.std(axis=0)[:2]).all()
    assert (predicted[:, 2] == 7).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_integrating_plant_is_followed_far_from_its_training_range(dtype):
    def motor(seed, start):
        U = drive(600, seed)
        return U, start + lfilter([1e-3], [1, -0.9], U, axis=0).cumsum(axis=0)

    assert run_error(NARX(1, 1, 2, dtype=dtype).fit(*motor(0, 0)), *motor(1, 1e4)) < 1e-3


def test_step_and_predict_agree_and_never_see_the_present_output(model):
    U, Y = spring(50, seed=1)
    predicted = model.freeze().new_run().predict(U, Y)
    assert (np.array([model.step(u, y) for u, y in zip(U, Y, strict=True)]) == predicted).all()
    assert np.abs(predicted - Y)[2:].max() < 0.03
    Y[30:] += 1
    assert (model.predict(U, Y)[:31] == predicted[:31]).all()


def test_step_carries_on_from_the_end_of_the_fitted_run():
    U, Y = linear(200)
    model = NARX(1, 1, 2).fit(U[:152], Y[:152])
    assert [model.step(U[k], Y[k]) for k in range(152, 200)] == pytest.approx(Y[152:], abs=1e-6)


def test_a_free_run_starts_from_whatever_it_is_given(model):
    U, Y = spring(200, seed=1)
    for given in [], Y[:1], Y[:5, 0], [np.nan, Y[1, 0]], np.r_[Y, Y]:
        result = model.free_run(U, given)
        assert np.abs(result - Y)[30:].max() < 0.05
    assert (model.free_run(U, Y[:5])[:5] == Y[:5]).all()
    assert model.free_run(U[:0]).shape == (0, 1)


def test_a_free_run_stays_finite(model):
    U = drive(5000, 1) * np.logspace(0, 300, 5000)[:, None]
    U[::7] = np.nan
    assert np.isfinite(model.free_run(U, [1e14, -1e300])).all()
    unstable = NARX(1, 1, 1).fit(drive(30, 0), 1.5 ** np.arange(30))
    assert np.isfinite(unstable.free_run(drive(100_000, 1), [1e14])).all()


def test_bad_rows_and_new_runs_do_not_leak_across_the_lags():
    runs = [linear(100, seed, start=3 * seed) for seed in range(4)]
    runs[0][1][0], runs[1][0][40], runs[2][1][50], runs[3][1][99] = 1e9, np.nan, -9999, np.inf
    model = NARX(1, 1, 2).fit_runs([*runs, ([], []), ([1], [1])])
    assert (model.samples, model.skipped) == (397, 4)
    assert run_error(model, *linear(300, seed=9)) < 1e-6

    for U, Y in runs:
        model.partial_fit(U, Y).new_run()
        assert np.isfinite([model.step(u, y) for u, y in zip(U[1:], Y[1:], strict=True)]).all()
    assert model.skipped == 4 + 4 + 3
    assert run_error(model, *linear(300, seed=9)) < 1e-4


def test_more_runs_improve_the_free_run(model):
    test = spring(2000, seed=99)
    before = run_error(model, *test)
    for seed in range(1, 4):
        model.partial_fit(*spring(2000, seed, noise=0.02))
    assert model.samples == 6600
    assert run_error(model, *test) < 0.8 * before


def test_stepping_on_noisy_rows_does_not_undo_the_free_run(model):
    for u, y in zip(*spring(600, seed=1, noise=0.02), strict=True):
        model.step(u, y)
    U, Y = spring(1000, seed=2)
    assert run_error(model, U, Y) * Y.std() < 0.015


def test_a_memory_tracks_a_changed_plant():
    model, changed = NARX(1, 1, 2, memory=300).fit(*spring(400)), spring(500, 9, gain=0.7)
    assert run_error(model, *changed) > 0.2
    assert run_error(model.partial_fit(*spring(4000, 1, gain=0.7)), *changed) < 0.03


def test_a_saved_model_resumes_bit_for_bit(model, tmp_path):
    U, Y = spring(100, seed=1)
    model.label([("force", "N")], ["position"]).step(U[0], Y[0])
    model.save(tmp_path / "model")
    twin = edgeelm.load(tmp_path / "model")
    assert (twin.inputs, twin.lags, twin.curve) == (model.inputs, 2, model.curve)
    for u, y in zip(U[1:], Y[1:], strict=True):
        assert twin.step(u, y) == model.step(u, y)
    assert (twin.partial_fit(U, Y).free_run(U) == model.partial_fit(U, Y).free_run(U)).all()
    assert twin.samples == model.samples == 800


def test_a_file_with_the_wrong_lags_is_refused(model, tmp_path):
    archive.write(tmp_path / "model", {**model.snapshot(), "lags": 9})
    with pytest.raises(ModelFileError, match="damaged"):
        edgeelm.load(tmp_path / "model")


@pytest.mark.parametrize("rows", [2, 5, 40, 45])
def test_short_and_motionless_runs_are_learned(rows):
    U, Y = (part[:rows] for part in linear(50))
    assert np.abs(NARX(1).fit(U, Y).predict(U, Y) - Y)[1:].max() < 0.2
    assert (NARX(1).fit(np.ones(rows), np.full(rows, 4)).free_run(np.ones(9)) == 4).all()


def test_mistakes_are_named(model):
    for lags in 0, "many", 2.5, 10_000:
        with pytest.raises(InputError, match="lags"):
            NARX(1, 1, lags)
    with pytest.raises(InputError, match="6 rows"):
        NARX(1, 1, 5).fit(np.arange(5), np.arange(5))
    with pytest.raises(InputError, match=r"\(5, 1\)"):
        model.partial_fit(np.ones(5), np.ones(4))
    with pytest.raises(InputError, match="u must hold 1"):
        model.step([1, 2], 3)
    with pytest.raises(InputError, match="no runs"):
        learn_plant([], lags=None)


@pytest.mark.parametrize(("lags", "kind"), [(None, BELM), (2, NARX)])
def test_learn_plant(lags, kind):
    shares = []
    model = learn_plant([linear(100), linear(50, 1)], lags=lags, progress=shares.append)
    assert (type(model), model.samples, model.skipped) == (kind, 150, 0)
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.slow
def test_a_chaotic_plant_gets_a_short_forecast():
    y = [0.3, 0.1]
    for _ in range(1500):
        y.append(1 - 1.4 * y[-1] ** 2 + 0.3 * y[-2])  # the Henon map
    U, Y = np.zeros((len(y), 1)), np.c_[y]
    assert np.abs(NARX(1).fit(U[:1000], Y[:1000]).predict(U, Y) - Y)[1000:].max() < 0.01


@pytest.mark.slow
def test_dead_time_is_found():
    def plant(seed):
        U = drive(1500, seed, hold=1)
        return U, lfilter([0] * 9 + [0.2], [1, -0.8], U + 0.5 * U**2, axis=0)

    model = NARX(1).fit(*plant(0))
    assert model.lags >= 9
    assert run_error(model, *plant(1)) < 0.02


@pytest.mark.slow
def test_many_coupled_masses_run_free_near_the_noise(benchmark):
    U, Y = benchmark["masses"](5, 2000, 0)
    model = NARX(5, 5, 3).fit(U, Y + 0.02 * np.random.default_rng(0).normal(size=Y.shape))
    assert run_error(model, *benchmark["masses"](5, 2000, 1)) < 0.04


@pytest.mark.slow
def test_learning_on_does_not_make_a_network_of_an_integrating_plant_diverge(
    benchmark, data, monkeypatch
):
    train, test = (benchmark["read"](data, "emps", part) for part in ("train", "test"))
    monkeypatch.setattr(lag_search._Search, "mechanical", lambda *_: [])
    model = NARX(1).fit(*train).partial_fit(*train)
    assert benchmark["free_run_rmse"](model, *test) < np.ptp(test[1])


@pytest.mark.slow
def test_learning_on_keeps_a_delicate_free_run(benchmark, data):
    train, test = (benchmark["read"](data, "tanks", part) for part in ("train", "test"))
    model = NARX(1).fit(*train).partial_fit(*train)
    assert benchmark["free_run_rmse"](model, *test) < 0.39
    assert benchmark["free_run_rmse"](model.partial_fit(*test), *test) < 0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "bounds"), [("silverbox", [5e-4, 1.4e-3]), ("tanks", [0.39]), ("emps", [0.01])]
)
def test_real_plants(benchmark, data, plant, bounds):
    model = NARX(1).fit(*benchmark["read"](data, plant, "train"))
    for part, bound in zip(benchmark["PLANTS"][plant], bounds, strict=True):
        assert benchmark["free_run_rmse"](model, *benchmark["read"](data, plant, part)) < bound
