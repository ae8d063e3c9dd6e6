"""`learn` says how good its model is, and names the likeliest cause when it is no good."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
import edgeelm_sim
from edgeelm.cli import app
from edgeelm.logs import read_joints, write_joints
from edgeelm.workflows.arm import ArmCourse
from edgeelm.workflows.course import Request
from edgeelm.workflows.verdict import Trial, judge


@pytest.fixture
def log(tmp_path):
    def save(t, q, qd, tau, name="log.csv"):
        write_joints(tmp_path / name, t, q, qd, None, tau)
        return read_joints(tmp_path / name, columns="q.unit=rad")

    return save


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t, q, qd, tau: (t, q, qd, -tau), "opposite signs"),
        (lambda t, q, qd, tau: (t, q, qd, tau / 1000), "0.001 times the model's"),
        (lambda t, q, qd, tau: (t, q, qd, tau[:, ::-1]), "different orders"),
        (lambda t, q, qd, tau: (t, q + 4, qd, tau + 9), "far outside the range"),
        (lambda t, q, qd, tau: (t / 3, q, 3 * qd, tau + 9), "3 times as fast"),
        (lambda t, q, qd, tau: (t, q, qd, tau + 9), "another tool or payload"),
    ],
)
def test_a_failed_test_names_its_cause(log, swinging, change, cause, seed):
    signals = swinging(seed)
    learned, trial = log(*signals), Trial(log(*change(*signals)), signals[3])
    verdict = judge("abc", np.full(3, 0.01), trial, lambda: [learned])
    assert cause in verdict.text
    assert "good" not in verdict.text


@pytest.mark.parametrize(
    ("change", "cause", "failed"),
    [
        (lambda t, q, qd, tau: (t, q / 1e4, qd / 1e4, tau), "never moves", False),
        (lambda t, q, qd, tau: (t, q, qd, np.sin(1e5 * tau)), "mostly noise", True),
        (lambda t, q, qd, tau: (t, q, qd, np.abs(tau)), "lost its sign", True),
        (lambda *signals: [x[:200] for x in signals], "2 s of motion is too little", True),
        (lambda t, q, qd, tau: (t, q, qd, tau[::-1]), "does not belong to this motion", True),
    ],
)
def test_a_model_no_better_than_the_mean_names_its_cause(log, swinging, change, cause, failed):
    verdict = judge("abc", np.ones(3), None, lambda: [log(*change(*swinging(0)))])
    assert cause in verdict.text
    assert (verdict.usable, verdict.failed) == (False, failed)


def test_the_command_fails_on_a_model_that_is_of_no_use(log, swinging, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t, q, qd, tau = swinging(0, joints=1)
    log(t, q, qd, tau), log(t, q, qd, tau / 1000, "small.csv")
    learn = ["learn", "log.csv", "-o", "m.elm", "--json", "--test"]
    good, bad = (CliRunner().invoke(app, [*learn, name]) for name in ("log.csv", "small.csv"))
    assert (good.exit_code, good.stderr[:17]) == (0, "The model is good")
    assert (bad.exit_code, json.loads(bad.stdout)["usable"]) == (1, False)
    assert "another unit" in str(bad.exception)


def test_with_no_test_log_held_out_motion_is_scored(log, swinging, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t, q, qd, tau = swinging(0, joints=1)
    for signals, status, words in [
        ((q, qd, tau), 0, "is good"),
        ((q, qd, np.sin(1e5 * tau)), 1, "mostly noise"),
        ((1 + q / 1e3, qd / 1e3, tau), 0, "one pose and no dynamics"),
    ]:
        log(t, *signals)
        result = CliRunner().invoke(app, ["learn", "log.csv", "-o", "m.elm", "--json"])
        assert result.exit_code == status
        assert words in json.loads(result.stdout)["verdict"]
    assert "Was its sign recorded" in log(t, q, qd, np.abs(tau)).notes[0]


@pytest.mark.slow
def test_turns_that_only_the_whole_fit_shows_are_refused(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = edgeelm_sim.simulate(edgeelm_sim.Scenario("arm6", rate=200), seconds=30)
    log(run.t, run.q / 2 / np.pi, None, run.tau)
    result = CliRunner().invoke(app, ["learn", "log.csv", "-o", "m.elm"])
    assert "q.unit=rev" in str(result.exception)
    assert not (tmp_path / "m.elm").exists()


def pendulums(swing, weight):
    """Three joints whose gravity is a `weight` beside friction, each swinging so far [rad]."""
    t = np.arange(3000) / 100
    phases = t[:, None, None] * np.array([[1.1, 0.7, 1.3], [2.3, 1.9, 2.9]])
    q = swing / 2 * np.sin(phases).sum(axis=1)
    qd = np.gradient(q, t, axis=0)
    tau = weight * np.sin(q) + 0.2 * np.gradient(qd, t, axis=0) + 2 * qd
    return t, q, qd, tau + np.random.default_rng(0).normal(0, 0.4, q.shape)


@pytest.mark.slow
def test_radians_within_one_pass_and_a_tie_with_turns_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for weight, is_tie in (8.0, False), (0.0, True):
        t, q, qd, tau = pendulums(0.95, weight)
        np.savez("log.npz", t=t, q=q, qd=qd, tau=tau)
        caplog.clear()
        with caplog.at_level("INFO", "edgeelm"):
            ArmCourse(Request([Path("log.npz")], Path("m.elm"))).learn(None, lambda share: None)
        assert ("fits turns as well as rad" in caplog.text) == is_tie


@pytest.mark.slow
def test_fit_warns_of_turns_on_one_joint(caplog):
    t, q, qd, tau = (x if x.ndim == 1 else x[:, :1] for x in pendulums(2.5, 2.0))
    edgeelm.ArmModel(1).fit(t, q / 2 / np.pi, tau, qd / 2 / np.pi)
    assert "learned better as turns" in caplog.text
