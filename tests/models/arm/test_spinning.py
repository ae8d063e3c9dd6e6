"""A DC motor with an encoder, which makes many turns within one window of the derivatives."""

import numpy as np
import pytest
from typer.testing import CliRunner

from edgeelm import ArmModel, load
from edgeelm.cli import app
from edgeelm.logs import write_table
from edgeelm.models.scores import nmse

COUNT = 2 * np.pi / 4096
WRAPS = pytest.mark.parametrize("wraps", [False, True], ids=["counting", "wrapped"])


def motor(top, seed, wraps=False, start=0.0):
    """t, q, tau and qd for 20 s at 100 Hz: inertia, viscous and Coulomb friction, up to `top`."""
    rng, t = np.random.default_rng(seed), np.arange(2000)[:, None] / 100
    rates, speeds = rng.uniform([0.5, 2], [1, 4]), top * np.array([0.6, 0.25])
    phases = rates * t + rng.uniform(0, 6, 2)
    q = start + 0.15 * top * t - (np.cos(phases) @ (speeds / rates))[:, None]
    qd = 0.15 * top + (np.sin(phases) @ speeds)[:, None]
    qdd = (np.cos(phases) @ (speeds * rates))[:, None]
    tau = (qdd + 2 * qd) / top + 0.5 * np.sign(qd) + rng.normal(0, 0.01, q.shape)
    q = np.round(q / COUNT) * COUNT
    return t[:, 0], q % (2 * np.pi) if wraps else q, tau, qd


@WRAPS
@pytest.mark.parametrize(("top", "given"), [(40, False), (310, False), (80, True), (1500, True)])
def test_a_motor_is_fitted_and_predicted(top, given, wraps):
    t, q, tau, qd = motor(top, 0, wraps)
    model = ArmModel(1).fit(t, q, tau, qd if given else None)
    for start in 0.0, 5e6:  # hours later
        t, q, tau, qd = motor(top, 1, wraps, start)
        assert nmse(model.predict(t, q, qd if given else None), tau) < 0.003


@WRAPS
@pytest.mark.parametrize("given", [False, True], ids=["q", "qd"])
def test_a_motor_is_learned_step_by_step(given, wraps):
    model, (t, q, tau, qd) = ArmModel(1, grow=False), motor(300, 0, wraps, start=5e6)
    found = [model.step(t[k], q[k], tau[k], qd[k] if given else None).copy() for k in range(2000)]
    assert nmse(np.array(found[1000:]), tau[1000:]) < 0.03
    assert model.skipped == 0
    t, q, tau, qd = motor(300, 1, wraps)
    assert nmse(model.predict(t, q, qd if given else None), tau) < 0.01


@pytest.mark.parametrize("speed", [1, 80, -250])
@pytest.mark.parametrize("jump", [1.0, -2.0, np.pi])
@pytest.mark.parametrize("given", [False, True], ids=["q", "qd"])
def test_only_a_jump_starts_a_new_window(speed, jump, given):
    model, starts = ArmModel(1, grow=False), []
    for k in range(40):
        q = (speed * k / 100 + jump * (k >= 20)) % (2 * np.pi)
        model.step(k / 100, [q], [1.0], [speed] if given else None)
        starts += [k] * (model.core.window.count == 1)
    assert starts == [0, 20]


def test_glitches_and_gaps_spoil_no_other_rows():
    model, (t, q, tau, _) = ArmModel(1).fit(*motor(300, 0, True)[:3]), motor(300, 1, True)
    clean, glitches = model.predict(t, q), np.arange(50, 2000, 100)
    q[glitches, 0] += np.resize([1.0, -2.0, np.pi], len(glitches))
    q[glitches + 30] = q[glitches - 30] = q[glitches - 31] = np.nan
    errors = np.delete(model.predict(t, q) - clean, glitches)
    assert np.isnan(errors).sum() == 3 * len(glitches)
    assert np.nanmax(np.abs(errors)) < 0.2 * tau.std()


@pytest.mark.slow
@WRAPS
@pytest.mark.parametrize("given", [False, True], ids=["q", "qd"])
@pytest.mark.parametrize("command", ["learn", "stream"])
def test_the_commands_learn_a_motor(command, given, wraps, tmp_path):
    log, file, names = tmp_path / "motor.csv", tmp_path / "motor.elm", ["t", "q1", "tau1", "qd1"]
    write_table(log, names[: 3 + given], np.column_stack(motor(300, 0, wraps)[: 3 + given]))
    result = CliRunner().invoke(app, [command, str(log), "-o", str(file)])
    assert result.exit_code == 0, result.output
    t, q, tau, qd = motor(300, 1, wraps)
    assert nmse(load(file).predict(t, q, qd if given else None), tau) < 0.003
