"""Touches on a parked arm, and forces on the simulator's, whose size is known."""

import copy

import numpy as np
import polars as pl
import pytest

import edgeelm
import edgeelm_sim as sim
from edgeelm.errors import InputError


def parked(change, stiffness):
    """Three seconds at rest, with a change of torque that ramps up from 2 s, and what it bends."""
    t, rng = np.arange(1500) / 500, np.random.default_rng(0)
    extra = np.outer(((t - 2) / 0.2).clip(0, 1), change)
    q = [0.3, -0.7] - extra / stiffness + rng.normal(0, 2e-6, extra.shape)
    return t, q, np.array([40, 10]) + extra + rng.normal(0, 0.02, extra.shape)


def test_a_new_model_feels_a_touch_on_a_parked_arm():
    model = edgeelm.ArmModel(2).partial_fit(*parked([0, 5], 3000))
    assert (model.state, model.contacts) == ("contact", 1)
    assert model.contact == (1, pytest.approx(2.02, abs=0.015))
    np.testing.assert_allclose(model.external_torque, [0, -5], atol=0.6)


def test_a_motor_that_leads_its_joint_is_no_touch():
    assert edgeelm.ArmModel(2).partial_fit(*parked([0, 5], -3000)).contacts == 0


def test_a_restart_at_another_pose_is_no_touch():
    t, q, tau = parked([0, 0], 3000)
    model = edgeelm.ArmModel(2).partial_fit(t, q, tau).partial_fit(t, q + 1, tau - 25)
    assert (model.state, model.contacts) == ("resting", 0)
    np.testing.assert_allclose(model.external_torque, 0, atol=0.05)


@pytest.fixture(scope="module")
def arm():
    log = sim.simulate(sim.Scenario("arm6", rate=500), seconds=30)
    return edgeelm.ArmModel(6, sim.robot_path("arm6"), grow=False).fit(
        log.t, log.q, log.tau, log.qd
    )


def pushed(force, seconds):
    push = sim.Push(at=2, force=force, seconds=99)
    log = sim.simulate(
        sim.Scenario("arm6", rate=500, events=[push]),
        seconds=seconds,
        seed=1,
    )
    return log.t, log.q, log.tau, log.qd


@pytest.mark.parametrize("force", [[20, 0, 0], [0, 0, -20]])
def test_a_held_force_is_read_and_never_learned(arm, force):
    model, log, readings = copy.deepcopy(arm), pushed(force, 15), []
    model.partial_fit(*(x[:-500] for x in log))
    for sample in zip(*(x[-500:] for x in log), strict=True):
        model.step(*sample)
        readings.append(model.wrench)
    assert (model.state, model.contacts, model.payload.mass) == ("contact", 1, 0)
    np.testing.assert_allclose(
        np.mean(readings, axis=0), [*force, 0, 0, 0], atol=3.5
    )  # load adds friction
    assert model.weighing.kg is None


def test_a_sensitivity_is_in_newtons(arm):
    log, flagged = pushed([0, 20, 0], 2.5), {}
    for newtons in 12, 35:
        model = copy.deepcopy(arm)
        model.sensitivity = newtons
        flagged[newtons] = copy.deepcopy(model).partial_fit(*log).contacts
    assert flagged == {12: 1, 35: 0}
    with pytest.raises(InputError, match="robot file"):
        edgeelm.ArmModel(6, sensitivity=10)


@pytest.mark.slow
def test_every_real_touch_is_flagged_once(data):
    table, flags = pl.read_csv(data / "contacts/panda_touch.csv.gz"), []
    t, label = table["t"].to_numpy(), table["label"].to_numpy()
    signals = [table.select(pl.col(f"^{s}\\d$")).to_numpy() for s in ("q", "tau", "qd")]
    for i in range(len(t)):
        if i == 0 or t[i] < t[i - 1] - 1:
            model = edgeelm.ArmModel(7)
        model.step(t[i], *(x[i] for x in signals))
        flags.append(model.contact is not None)
    found, touched = (np.flatnonzero(np.diff(np.array(x, int)) > 0) for x in (flags, label))
    assert len(found) == len(touched)
    assert np.abs(t[found] - t[touched]).max() < 0.08
