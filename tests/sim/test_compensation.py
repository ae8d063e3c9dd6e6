"""The compensator in closed loop, on arms that stick, hide their friction or add gravity."""

import copy

import pytest

import edgeelm
import edgeelm_sim as sim

STOP_AND_GO = [sim.Motion("wander", 15), sim.Motion("point_to_point", 25)]


def start(variant, seed=0, **settings):
    scenario = sim.Scenario("arm2", **{"rate": 500, "motion": STOP_AND_GO} | settings)
    return sim.Simulation(sim.variant(scenario, variant), seed=seed)


def run(variant, build, seconds=None, **settings):
    simulation = start(variant, **settings)
    return simulation.run(build(simulation), seconds)


@pytest.fixture(scope="module")
def learned():
    simulation = start("sticking")
    controller = sim.Learning(simulation)
    controller.model.postpone_growth(lambda running: False)  # whatever the machine's load
    return controller, simulation.run(controller)


def resumed(learned, adds_gravity=None):
    """A copy of the model, with its own compensator or with a new one."""

    def build(simulation):
        controller, pair = sim.Learning(simulation), (learned[0].model, learned[0].compensator)
        controller.model, controller.compensator = copy.deepcopy(pair)
        if adds_gravity is not None:
            controller.compensator = edgeelm.Compensator(controller.model, 40, adds_gravity)
        return controller

    return build


def test_stop_and_go_halves_the_error_of_least_squares_on_a_joint_that_sticks(learned):
    log = run("sticking", sim.ComputedTorque, 30)
    rival = run("sticking", lambda simulation: sim.LeastSquares(simulation, log))
    assert rival.rms_error(30) < run("sticking", sim.GravityPD).rms_error(30) / 8
    assert learned[1].rms_error(30) < rival.rms_error(30) / 2


def test_gravity_that_the_firmware_adds_unannounced_does_no_harm(learned):
    ours = run("adds_gravity", resumed(learned, adds_gravity=False), 25)
    assert ours.rms_error() < 1.1 * run("adds_gravity", sim.GravityPD, 25).rms_error()


def late_error(variant, build, integral=0):
    simulation = start(variant, seed=1)
    controller = build(simulation)
    controller.feedback = sim.Feedback(simulation, integral=integral)
    return simulation.run(controller, 30).rms_error(18)


def test_announced_it_tracks_as_well_as_the_true_model(learned):
    ours = late_error("adds_gravity", resumed(learned, adds_gravity=True))
    assert ours < 1.2 * late_error("adds_gravity", sim.TrueModel)


def test_announced_it_costs_a_pid_loop_nothing(learned):
    ours = late_error("adds_gravity", resumed(learned, adds_gravity=True), 0.5)
    assert ours < 1.3 * late_error("sticking", resumed(learned, adds_gravity=False), 0.5)


def test_the_feedback_shows_the_friction_that_a_link_sensor_hides():
    ours, plain = (run("link_torque", build, 20) for build in (sim.Learning, sim.GravityPD))
    assert ours.rms_error(15) < plain.rms_error(15) / 10


@pytest.mark.parametrize(
    "event",
    [
        sim.Fault(at=1, seconds=3, kind="value", size=0),
        sim.Fault(at=1, seconds=3, kind="value", joint=1, size=32767),
        sim.Fault(at=1, seconds=3, kind="drifting", joint=2, size=2),
        sim.Fault(at=1, seconds=3, kind="clipped", size=8),
        sim.Fault(at=1, seconds=3, kind="offset", signal="q", joint=1, size=0.1),
        sim.Fault(at=1, seconds=3, kind="dropout"),
        sim.Fault(at=1, seconds=1.3, kind="nan", signal="qd", joint=2),
        sim.Brake(at=1, seconds=3),
        sim.HardStop(at=1, seconds=3, joint=1),
    ],
    ids=repr,
)
def test_no_fault_makes_tracking_worse_than_with_no_model(learned, event):
    builds = resumed(learned), sim.GravityPD
    ours, plain = (run("sticking", build, 9, seed=2, events=[event]) for build in builds)
    for span in (1, 4), (4, 6):
        assert ours.rms_error(*span) < 1.2 * plain.rms_error(*span)
    assert ours.rms_error(7) < plain.rms_error(7) / 3


def test_an_integrator_removes_a_steady_error():
    still = {"motion": [sim.Motion("park", 4)], "events": [sim.Payload(at=0, kg=2)]}
    pid = run("gentle", lambda simulation: sim.GravityPD(simulation, integral=0.3), **still)
    assert pid.rms_error(3) < run("gentle", sim.GravityPD, **still).rms_error(3) / 50


@pytest.mark.slow
def test_an_integrator_that_hands_a_real_load_over_costs_no_trust():
    simulation = sim.Simulation("demo")
    controller = sim.Learning(simulation, integral=0.5)
    controller.model.postpone_growth(lambda running: False)
    simulation.run(controller, 24)
    for _ in range(30):
        simulation.run(controller, 0.1)
        assert controller.compensator.trust.min() == 1
    assert controller.model.payload.mass == pytest.approx(2, rel=0.05)
