import copy

import numpy as np
import pytest

import edgeelm
import edgeelm_sim as sim
from edgeelm.errors import InputError


def scenario(variant, **settings):
    return sim.variant(sim.Scenario("arm2", rate=500, **settings), variant)


@pytest.fixture(scope="module")
def model():
    log = sim.simulate(scenario("sticking"), seconds=30)
    return edgeelm.ArmModel(2, sim.robot_path("arm2")).fit(log.t, log.q, log.tau, log.qd)


def guided(model, variant, seconds, **settings):
    """The trace, and the model after it."""
    simulation, model = sim.Simulation(scenario(variant, **settings)), copy.deepcopy(model)
    compensator = edgeelm.Compensator(model, 20, adds_gravity=variant == "adds_gravity")

    def guide(measured, desired):
        model.step(measured.t, measured.q, measured.tau, measured.qd)
        return compensator.guide(desired.t, measured.q, measured.qd)

    return simulation.run(guide, seconds), model


@pytest.mark.parametrize("variant", ["sticking", "gentle", "backlash", "adds_gravity"])
@pytest.mark.parametrize("force", [[0, 0, 8], [6, 0, -7]])
def test_a_nudge_goes_twice_as_far_and_stops(model, variant, force):
    events = [sim.Push(at=0.5, force=force, seconds=0.15)]
    simulation = sim.Simulation(
        scenario(variant.replace("adds_gravity", "sticking"), events=events)
    )
    plain = simulation.run(lambda measured, _: simulation.plant.bodies.torque(measured.q), 4)
    ours, _ = guided(model, variant, 4, events=events)
    assert (
        np.linalg.norm(ours.q[-1] - ours.q[0]) > 2 * np.linalg.norm(plain.q[-1] - plain.q[0]) > 0.05
    )
    assert np.ptp(ours.motor_q[-500:], axis=0).max() < 1e-4


@pytest.mark.parametrize("variant", ["sticking", "gentle"])
def test_untouched_it_stays_even_with_a_noisy_speed(model, variant):
    trace, _ = guided(model, variant, 10, sensing=sim.Sensing(velocity_noise=0.03))
    assert np.ptp(trace.q, axis=0).max() < 3e-4


def test_energy_only_falls_once_the_hand_lets_go(model):
    trace, _ = guided(model, "sticking", 3, events=[sim.Push(at=0.2, force=[-5, 0, 12])])
    bodies, speeds = (
        sim.Simulation(scenario("sticking")).plant.bodies,
        np.diff(trace.q, axis=0) * 500,
    )
    kinetic = [
        qd @ bodies.mass_matrix(q) @ qd / 2
        for q, qd in zip(trace.q[255::25], speeds[255::25], strict=True)
    ]
    assert kinetic[0] > 0.1
    assert (np.diff(kinetic) <= 0).all()
    assert kinetic[-1] == 0


def test_the_hand_is_never_learned(model):
    pushes = [sim.Push(at=at, every=2, force=[0, 0, z], seconds=0.4) for at, z in [(0, 6), (1, -6)]]
    trace, after = guided(model, "sticking", 12, events=pushes)
    assert np.ptp(trace.q[:, 0]) > 0.1
    motion = trace.q[::100], np.ones((60, 2)), np.zeros((60, 2))
    np.testing.assert_array_equal(after.predict(None, *motion), model.predict(None, *motion))


def test_the_arm_does_not_drop_when_tracking_takes_over_with_no_prior(model):
    simulation, model = sim.Simulation(scenario("sticking")), copy.deepcopy(model)
    compensator, feedback = edgeelm.Compensator(model, 40), sim.Feedback(simulation)
    pose = simulation.plant.q.copy(), np.zeros(2), np.zeros(2)

    def control(measured, desired):
        model.step(measured.t, measured.q, measured.tau, measured.qd)
        if desired.t < 0.2:
            return compensator.guide(desired.t, measured.q, measured.qd)
        holding = feedback(measured, sim.Desired(desired.t, *pose))
        return holding + compensator.torque(desired.t, *pose)

    assert np.ptp(simulation.run(control, 2.5).q, axis=0).max() < 1e-3


def test_bad_motion_holds_the_last_gravity(model):
    compensator, q = edgeelm.Compensator(copy.deepcopy(model), 20), np.array([0.3, 0.5])
    gravity = compensator.guide(0.0, q, [0, 0])
    true = sim.Simulation(scenario("sticking")).plant.bodies.torque(q)
    np.testing.assert_allclose(gravity, true, atol=0.15)
    np.testing.assert_array_equal(compensator.guide(0.002, [np.nan, 0], [1, 1]), gravity)


def test_a_model_that_cannot_know_gravity_is_refused():
    model = edgeelm.ArmModel(2)
    with pytest.raises(InputError, match="too little motion"):
        edgeelm.Compensator(model, 20).guide(0, [0, 0], [0, 0])
    model.step(0, [0, 0], [0, 0], prior=[0, 0])
    with pytest.raises(InputError, match="without `prior`"):
        edgeelm.Compensator(model, 20).guide(0, [0, 0], [0, 0])
