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


@pytest.mark.parametrize("seconds", [0.05, 0.2, 0.6])
def test_a_motor_that_builds_up_to_break_away_is_no_touch(seconds):
    t, q, tau = parked([0, 0], 3000)
    tau[:, 1] += 5 * ((t - 2) / seconds).clip(0, 1) ** 2
    q[:, 1] += (t - 2 - seconds).clip(0) ** 2
    q[:, 1] -= 2e-5 * (t > 2 + seconds / 2) * (seconds > 0.1)  # it is still settling, backwards
    assert edgeelm.ArmModel(2).partial_fit(t, q, tau).contacts == 0


def test_a_sensor_behind_a_stuck_motor_feels_a_touch():
    model = edgeelm.ArmModel(2).partial_fit(*parked([0, 20], np.inf))
    assert model.contact == (1, pytest.approx(2.3, abs=0.15))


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


def pushed(force, seconds, **settings):
    push = sim.Push(at=2, force=force, seconds=99)
    scenario = sim.Scenario("arm6", rate=500, events=[push], **settings)
    log = sim.simulate(scenario, seconds=seconds, seed=1)
    return log.t, log.q, log.tau, log.qd


@pytest.mark.parametrize("force", [[20, 0, 0], [0, 0, -20]])
def test_a_held_force_is_read_and_never_learned(arm, force):
    model, log, readings = copy.deepcopy(arm), pushed(force, 15), []
    model.partial_fit(*(x[:-500] for x in log))
    for sample in zip(*(x[-500:] for x in log), strict=True):
        model.step(*sample)
        readings.append(model.wrench)
    assert (model.state, model.contacts, model.payload.mass) == ("contact", 1, 0)
    np.testing.assert_allclose(np.mean(readings, axis=0), [*force, 0, 0, 0], atol=2)
    assert model.weighing.kg is None


@pytest.mark.parametrize("force", [[20, 0, 0], [0, -20, 0], [0, 0, -20]])
def test_stuck_joints_give_most_of_a_force_and_say_what_they_hide(arm, force):
    motion = [sim.Motion("wander", 1.5), sim.Motion("park", 2)]
    model = copy.deepcopy(arm).partial_fit(*pushed(force, 3, motion=motion))
    assert (model.state, model.contacts) == ("contact", 1)
    assert 13 < np.linalg.norm(model.wrench[:3]) < 24
    assert model.wrench[:3] @ force > 0.5 * 20**2
    assert (np.abs(model.wrench - [*force, 0, 0, 0]) < model.wrench_uncertainty).all()


def test_a_moment_is_read_where_no_force_explains_it(arm):
    t, q, tau, qd = pushed([0, 0, 0], 2.5)
    model, errors = copy.deepcopy(arm), []
    for i in range(len(t)):
        model.step(t[i], q[i], tau[i] - [0, 0, 0, 0, 0, 3 * (t[i] > 1.5)], qd[i])
        if t[i] > 2:  # about the tool's own axis, which no force at the tool can turn
            errors.append(np.linalg.norm(model.wrench[3:]) - 3)
    assert np.min(errors) > -0.5


def test_sliding_joints_hide_little(arm):
    model, shares = copy.deepcopy(arm), []
    for sample in zip(*pushed([0, 0, 0], 2), strict=True):
        model.step(*sample)
        if np.abs(sample[3]).min() > 0.1:
            shares.append(model.external_torque / model.external_uncertainty)
            assert model.wrench_uncertainty[:3].min() < 6
    assert 0.1 < np.sqrt(np.mean(np.square(shares))) < 1.5


def test_a_gear_that_rattles_alarms_once_and_hides_no_push():
    physics = sim.Physics(backlash=0.004, elasticity=0)
    motion, push = [sim.Motion("point_to_point", 60)], sim.Push(at=58, force=[10, 0, 10])
    scenario = sim.Scenario("arm2", physics=physics, motion=motion, events=[push])
    log = sim.simulate(scenario, seconds=58.2)
    model, cut = edgeelm.ArmModel(2, sim.robot_path("arm2"), grow=False), -200
    signals = log.t, log.q, log.tau, log.qd
    assert model.partial_fit(*(x[:cut] for x in signals)).contacts <= 1
    assert model.partial_fit(*(x[cut:] for x in signals)).state == "contact"


def test_what_a_loaded_gear_holds_at_rest_is_no_contact():
    def run(kind, seconds, seed):
        physics, motion = sim.Physics(load_friction=0.2, elasticity=0), [sim.Motion(kind, seconds)]
        log = sim.simulate(
            sim.Scenario("arm2", rate=500, physics=physics, motion=motion), seed=seed
        )
        return log.t, log.q, log.tau, log.qd

    model = edgeelm.ArmModel(2, sim.robot_path("arm2"), grow=False).fit(*run("wander", 30, 0))
    assert model.partial_fit(*run("point_to_point", 120, 1)).contacts == 0


def test_a_spike_among_coarse_samples_is_no_contact():
    simulation = sim.Simulation(sim.load_scenario("faults"), seed=5)
    model = edgeelm.ArmModel(2, grow=False)
    simulation.run(sim.Learning(simulation, model), 27)
    assert model.contacts == 0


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
    assert np.abs(t[found] - t[touched]).max() < 0.06
    assert np.median(found - touched) <= 5  # samples, at 200 Hz


@pytest.mark.slow
def test_every_real_push_on_a_geared_arm_is_flagged_once(data):
    table = pl.read_csv(data / "contacts/ur10e_push.csv.gz", infer_schema_length=None)
    signals = [table.select(pl.col(f"^{s}\\d$")).to_numpy() for s in ("q", "tau", "qd")]
    model, began = edgeelm.ArmModel(6), {}
    for sample in zip(table["t"], *signals, strict=True):
        model.step(*sample)
        began.setdefault(model.contacts, sample[0])
    np.testing.assert_allclose(list(began.values())[1:], [1.8, 4.6, 8.3, 11.8], atol=0.2)
