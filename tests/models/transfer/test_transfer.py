import json

import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
import edgeelm_sim as sim
from edgeelm.cli import app
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.scores import held_out_outputs, nmse
from edgeelm.models.transfer import transfer
from edgeelm.models.transfer.selection import CASES


def wave(X):
    return (np.sin(2 * X[:, 0] + X[:, 1]) * X[:, 2])[:, None]


@pytest.fixture(scope="module")
def inputs():
    return np.random.default_rng(0).uniform(-1.5, 1.5, (3, 1000, 3))


@pytest.fixture(scope="module")
def old(inputs):
    return edgeelm.BELM(3, 1, 12).fit(inputs[0], wave(inputs[0])).label(["a", "b", "c"], ["d"])


@pytest.mark.parametrize(
    ("rows", "plant", "cases"),
    [
        (50, lambda X: wave(X) + 0.5 * X[:, :1] + 1, {"outputs"}),
        (1000, lambda X: wave(1.15 * X), {"refine", "afresh"}),
        (1000, lambda X: np.cos(2 * X[:, 1:2] - 2 * X[:, 2:]), {"refine", "afresh"}),
        (1000, wave, set(CASES) - {"afresh"}),
    ],
)
def test_the_choice_is_no_worse_than_the_old_model_or_a_new_one(rows, plant, cases, old, inputs):
    _, X, X_test = inputs
    Y = plant(X[:rows]) + 0.02 * np.random.default_rng(1).normal(size=(rows, 1))
    Y[7], before = np.nan, old.predict(X_test)
    outcome, afresh = transfer(old, [(X[:rows], Y)]), edgeelm.BELM(3, 1, 12).fit(X[:rows], Y)
    errors = [nmse(m.predict(X_test), plant(X_test)) for m in (outcome.model, old, afresh)]
    assert errors[0] < 1.2 * min(errors[1:]) + 2e-4  # a quarter of the noise
    assert outcome.case in cases
    assert (outcome.samples, outcome.skipped) == (rows - 1, 1)
    assert outcome.model.inputs == old.inputs
    assert (old.predict(X_test) == before).all()


@pytest.mark.parametrize("rows", [1, 2, 9, 45])
def test_a_few_rows_harm_no_kind_of_model(rows, old, inputs):
    X, Y = inputs[0], wave(inputs[0])
    others = edgeelm.OSELM(3, 1, 20), edgeelm.RLS(3), edgeelm.NARX(3, 1, 1)
    for model in old, *(other.partial_fit(X, Y) for other in others):
        new = transfer(model, [(inputs[1, :rows], wave(inputs[1, :rows]))]).model
        errors = [nmse(held_out_outputs(m, [(X, Y)]), Y) for m in (new, model)]
        assert errors[0] < 2 * errors[1] + 1e-3


def lagging(U, pole):
    Y = np.zeros_like(U)
    for k in range(1, len(U)):
        Y[k] = pole * Y[k - 1] + np.tanh(U[k])
    return Y


@pytest.mark.slow
def test_a_narx_follows_a_changed_plant():
    U = np.random.default_rng(0).normal(size=(3, 400, 1))
    old = edgeelm.NARX(1, 1, 1).fit(U[0], lagging(U[0], 0.7))
    outcome, test = transfer(old, [(U[1], lagging(U[1], 0.9))]), (U[2], lagging(U[2], 0.9))
    assert nmse(held_out_outputs(outcome.model, [test]), test[1]) < 1e-3
    assert outcome.samples == 400


def recording(log):
    return CheckedLog(log.q.shape[1], log.t, log.q, log.tau, log.qd)


@pytest.mark.slow
def test_a_simulated_arm_moves_to_its_heavier_twin_and_stays_there(tmp_path):
    twin = sim.Scenario(
        "arm6",
        physics=sim.Physics(build=2, model_error=0.2),
        events=[sim.Drift(at=0, friction=1.6)],
    )
    old = edgeelm.ArmModel(6).fit_runs([recording(sim.simulate("arm6", seconds=40))])
    new, test = recording(sim.simulate(twin, seconds=5, seed=1)), sim.simulate(twin, seed=2)
    outcome = transfer(old, [new])
    outcome.model.save(tmp_path / "m.elm")
    regrown, afresh = edgeelm.load(tmp_path / "m.elm").grow(), edgeelm.ArmModel(6).fit_runs([new])
    models = outcome.model, regrown, afresh, old
    sliding = np.abs(test.qd) > 0.01  # a joint that sticks shows any torque, whatever the model
    predictions = [model.predict_run(recording(test)) for model in models]
    errors = [nmse(np.where(sliding, each, test.tau), test.tau) for each in predictions]
    assert max(errors[:2]) < min(errors[2] / 2, errors[3] / 20)
    assert outcome.samples == len(new)


@pytest.mark.slow
def test_a_transfer_beats_starting_afresh_with_the_rows_that_stick_counted_too():
    physics, worn = sim.Physics(build=1, model_error=0.2), [sim.Drift(at=0, friction=1.6)]
    twin, robot = sim.Scenario("arm7", physics=physics, events=worn), sim.robot_path("arm7")
    old = edgeelm.ArmModel(7, robot).fit_runs([recording(sim.simulate("arm7", seconds=30))])
    new = recording(sim.simulate(twin, seconds=5, seed=1))
    test, afresh = sim.simulate(twin, seconds=15, seed=11), edgeelm.ArmModel(7, robot)
    models = transfer(old, [new]).model, afresh.fit_runs([new])
    errors = [nmse(model.predict_run(recording(test)), test.tau) for model in models]
    assert errors[0] < errors[1]
    assert afresh.delay == 0


def learn(*arguments):
    result = CliRunner().invoke(app, ["learn", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.slow
def test_the_real_payload_is_weighed(data, tmp_path):
    folder, model = data / "ur10e", tmp_path / "m.elm"
    learn(folder / "train.csv.gz", "--robot", folder / "robot.urdf", "-o", model)
    result = learn(folder / "payload.csv.gz", "--from", model, "-o", model)
    assert result["payload_kg"] == pytest.approx(2.805, rel=0.15)
    assert result["samples"] + result["skipped"] == 5307
    assert result["held_out_nmse"][result["transfer"]] < result["held_out_nmse"]["keep"] / 4


@pytest.mark.slow
def test_more_of_the_same_arm_does_not_cost_the_old_workspace(data, tmp_path):
    folder, model = data / "ur10e", tmp_path / "m.elm"
    old_log = "--test", folder / "train.csv.gz"
    before = learn(folder / "train.csv.gz", "-o", model, *old_log)
    after = learn(folder / "test.csv.gz", "--from", model, "-o", model, *old_log)
    assert after["nmse"] < 1.5 * before["nmse"]
