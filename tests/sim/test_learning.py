import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import edgeelm
import edgeelm_sim as sim


def each_second(simulation, controller, seconds):
    return np.array(
        [trace.rms_error(motor=True) for trace in simulation.chunks(controller, seconds)]
    )


def loop(scenario, has_file=True):
    simulation = sim.Simulation(scenario)
    model = edgeelm.ArmModel(len(simulation.arm.names), simulation.arm.path if has_file else None)
    model.postpone_growth(lambda running: False)  # so that a busy machine changes nothing
    return simulation, sim.Learning(simulation, model)


def plain(scenario, seconds):
    simulation = sim.Simulation(scenario)
    return each_second(simulation, sim.GravityPD(simulation), seconds)


@pytest.mark.parametrize(
    ("robot", "has_file"), [("arm2", True), pytest.param("arm6", False, marks=pytest.mark.slow)]
)
def test_it_learns_feels_a_push_and_carries_a_payload(robot, has_file):
    events = [sim.Push(at=32, force=[9, 0, 12]), sim.Payload(at=35, kg=2)]
    scenario = sim.Scenario(robot, motion=[sim.Motion("wander", 60)], events=events)
    (simulation, learning), baseline = loop(scenario, has_file), plain(scenario, 32)
    errors = each_second(simulation, learning, 32)
    assert (errors < 1.2 * baseline).all()
    assert errors[-10:].mean() < baseline[-10:].mean() / 20
    assert learning.model.contacts == 0
    simulation.run(learning, 0.05)  # the gears' twist delays what the motors feel
    assert 32 <= learning.model.contact.time < 32.03
    simulation.run(learning, 4.95)
    assert simulation.run(learning, 2).rms_error(motor=True) < 1.5 * errors[-10:].max()
    assert learning.model.contacts == 1


def test_parking_costs_neither_trust_nor_accuracy():
    move = sim.Motion("wander", 3, seed=1)
    motion = [sim.Motion("wander", 25), move, sim.Motion("park", 20), move]
    simulation, learning = loop(sim.Scenario("arm2", rate=500, motion=motion))
    errors = each_second(simulation, learning, 51)
    assert errors[-3:].mean() < 1.2 * errors[25:28].mean()
    assert learning.model.contacts == 0


def test_bad_sensors_leave_it_better_than_no_learner():
    scenario = sim.load_scenario("faults")
    simulation, learning = loop(scenario)
    errors = each_second(simulation, learning, 60)
    assert errors[30:].mean() < plain(scenario, 60)[30:].mean() / 3
    assert learning.model.contacts == 0


@pytest.mark.slow
def test_the_demo_leaves_a_report_a_film_and_an_export(tmp_path):
    command = [sys.executable, "-m", "edgeelm", "demo", "-o", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    results = dict(line.split(None, 1) for line in printed.splitlines())
    assert float(results["tracking"].split()[0]) < 0.5
    assert float(results["payload"].split()[0]) == pytest.approx(2, rel=0.05)
    assert results["push"].startswith("flagged")
    assert (tmp_path / "demo.html").read_text().count("<img") == 3
    with Image.open(tmp_path / "demo.gif") as film:
        assert film.n_frames > 100
    drift, stated = map(float, re.findall(r"([\d.]+) mrad off.* is (\d+)", results["twin"])[0])
    assert drift < min(15, 0.1 * stated)
    assert (tmp_path / "twin/robot.xml").exists()
    assert (tmp_path / "onnx/model.onnx").exists()
    assert edgeelm.load(tmp_path / "demo.elm").contacts == 1


@pytest.mark.slow
def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples/control_loop.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert printed.stdout.count("contact") == 1
