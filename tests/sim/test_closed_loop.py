import numpy as np
import pytest

import edgeelm_sim as sim
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm_sim import Fault, Motion, Payload, Push, Scenario, Sensing, Simulation

CLEAN = dict.fromkeys(
    [
        "encoder_step",
        "position_noise",
        "velocity_noise",
        "torque_noise",
        "delay",
        "jitter",
        "dropouts",
    ],
    0,
)


def run(scenario, seconds, controller=sim.GravityPD, seed=0):
    simulation = Simulation(scenario, seed=seed)
    return simulation.run(controller(simulation), seconds)


@pytest.mark.parametrize("robot", ["arm2", "arm6", "arm7"])
def test_better_models_track_better(robot):
    scenario = Scenario(robot, events=[Payload(at=0, kg=0.5)])
    pd, adaptive, true = (
        run(scenario, 8, controller).rms_error(4, motor=True)
        for controller in (sim.GravityPD, sim.SlotineLi, sim.TrueModel)
    )
    assert true < adaptive < pd / 3 < 0.02
    assert true < pd / 20


def test_computed_torque_is_exact_on_the_nominal_plant():
    physics = sim.Physics(model_error=0, coulomb=0, viscous=0, ripple=0)
    scenario = sim.variant(Scenario("arm6", physics=physics, sensing=Sensing(**CLEAN)), "gentle")
    exact, pd = (run(scenario, 3, c).rms_error() for c in (sim.ComputedTorque, sim.GravityPD))
    assert exact < pd / 30


def test_a_seed_picks_the_path_and_not_the_arm():
    first, again, other = (sim.simulate("arm2", seconds=2, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.tau, again.tau)
    assert np.abs(first.q[1500] - other.q[1500]).max() > 0.05
    plants = [Simulation("arm2", seed=seed).plant for seed in (1, 2)]
    np.testing.assert_array_equal(plants[0].links.mass, plants[1].links.mass)
    assert 0 < np.abs(plants[0].links.mass / [4.0, 2.2] - 1).max() < 0.2


def test_a_run_in_pieces_equals_a_run_in_one():
    simulation = Simulation("arm2")
    controller = sim.GravityPD(simulation)
    pieces = [simulation.run(controller, seconds).measured for seconds in (0.7, 1.5, 0.8)]
    np.testing.assert_array_equal(np.vstack(pieces), run("arm2", 3).measured)


def test_samples_are_late_and_quantised():
    sensing = Sensing(**CLEAN | {"delay": 0.003, "encoder_step": 1e-3})
    trace = run(Scenario("arm2", physics=sim.Physics(current_lag=0), sensing=sensing), 3)
    np.testing.assert_allclose(trace.measured[:, 0], trace.t - 0.003, atol=1e-12)
    np.testing.assert_allclose(trace.measured[3:, 1:3], trace.motor_q[:-3].round(3), atol=1e-12)
    np.testing.assert_array_equal(trace.measured[4:, 5:], trace.command[:-4])


def test_noise_jitter_and_dropouts_have_their_stated_size():
    flaws = {"position_noise": 1e-4, "torque_noise": [0.1, 0.3], "jitter": 1e-4, "dropouts": 0.1}
    trace = run(sim.variant(Scenario("arm2", sensing=Sensing(**CLEAN | flaws)), "gentle"), 5)
    rows = np.flatnonzero(trace.fresh)[1:]
    truth = np.column_stack([trace.t[rows], trace.q[rows], trace.command[rows - 1]])
    spread = (trace.measured[rows][:, [0, 1, 2, 5, 6]] - truth).std(0)
    np.testing.assert_allclose(spread, [1e-4, 1e-4, 1e-4, 0.1, 0.3], rtol=0.05)
    assert trace.fresh.mean() == pytest.approx(0.9, abs=0.015)
    lost = np.flatnonzero(~trace.fresh)
    np.testing.assert_array_equal(trace.measured[lost], trace.measured[lost - 1])


def test_events_happen_on_their_ticks_and_the_loop_survives_them():
    events = [
        Push(at=0.5, every=1, force=10, seconds=0.1),
        Payload(at=1, kg=1),
        Fault(at=0.2, kind="dropout", seconds=0.05),
        Fault(at=0.3, kind="nan", signal="q", joint=2, seconds=0.02),
        Fault(at=0.4, kind="offset", joint=1, size=1e3),
        Fault(at=0.7, kind="stuck", joint=2, seconds=0.1),
    ]
    trace = run(Scenario("arm2", sensing=Sensing(dropouts=0), events=events), 2)
    size = np.linalg.norm(trace.push, axis=1)
    assert np.flatnonzero(size).tolist() == [*range(500, 600), *range(1500, 1600)]
    np.testing.assert_allclose(size[size > 0], 10)
    assert np.flatnonzero(trace.payload_kg)[0] == 1000
    assert np.flatnonzero(~trace.fresh).tolist() == list(range(200, 250))
    assert np.argwhere(np.isnan(trace.measured)).tolist() == [[row, 2] for row in range(300, 320)]
    assert np.flatnonzero(trace.measured[:, 5] > 500).tolist() == [400]
    assert np.ptp(trace.measured[699:800, 6]) == 0 < np.ptp(trace.measured[799:801, 6])
    assert trace.rms_error() < 0.05


def test_pick_and_place_changes_the_payload_only_at_rest():
    trace = run(Scenario("arm2", motion=[Motion("pick_and_place", 12, kg=1.5)]), 12)
    changes = np.flatnonzero(np.diff(trace.payload_kg))
    assert set(trace.payload_kg) == {0, 1.5}
    np.testing.assert_array_equal(trace.desired[changes - 50], trace.desired[changes + 50])


def test_kinematics_alone_get_masses_and_a_note(tmp_path):
    text = sim.robot_path("arm6").read_text().replace("inertial>", "unused>")
    (tmp_path / "bare.urdf").write_text(text)
    shares = []
    log = sim.simulate(tmp_path / "bare.urdf", seconds=2, progress=shares.append)
    assert "plausible" in log.notes[0]
    assert 5 < np.abs(log.tau).max() < 200
    assert log.t[0] == 0 < np.diff(log.t).min()
    assert shares == [0.5, 1]


@pytest.mark.parametrize("robot", ["ur10e", "wam", "baxter", "panda"])
def test_real_arms_kinematics_track_their_path(robot, data):
    assert run(data / robot / "robot.urdf", 3).rms_error() < 0.03


def test_an_overloaded_arm_says_so():
    log = sim.simulate(Scenario("arm2", events=[Payload(at=0, kg=30)]), seconds=1)
    assert "torque limit" in log.notes[0]
    assert np.isfinite(log.q).all()


@pytest.mark.parametrize("n", [2, 6, 7])
def test_built_in_arms_serve_as_robot_files(n):
    assert len(read_chain(sim.robot_path(f"arm{n}"), n).names) == n


def test_one_impossible_inertia_does_not_discard_the_masses(tmp_path):
    text = sim.robot_path("arm2").read_text().replace('ixy="0"', 'ixy="1"', 1)
    (tmp_path / "arm.urdf").write_text(text)
    np.testing.assert_allclose(Simulation(tmp_path / "arm.urdf").arm.links.mass, [4.0, 2.2])
