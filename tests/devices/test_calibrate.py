import copy
import json
import os
import runpy
import signal
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import DeviceError
from edgeelm.logs import read_setpoints
from edgeelm.workflows.calibration import Plan, calibrate
from edgeelm_sim import drives
from edgeelm_sim.servos import ServoArm, Servos

pytestmark = pytest.mark.slow

START = [0.3, -0.4, 0.5, -0.2, 0.1]  # as on the `bus`


class Meddled:
    """A simulated arm to which `meddle` happens on each tick from `at` seconds on."""

    period = 0.02

    def __init__(self, at=np.inf, meddle=None, signs=1, shifts=0.0):
        self.arm = ServoArm("arm5", start=np.multiply(signs, START) + shifts)
        self.at, self.meddle, self.signs, self.shifts = at, meddle, np.array(signs), shifts

    def step(self, command):
        command = command and command._replace(q=self.signs * command.q + self.shifts)
        reading = self.arm.step(command)
        if self.arm.t > self.at and self.meddle(self.arm) == "silent":
            return None
        q, target_q = (self.signs * (x - self.shifts) for x in (reading.q, reading.target_q))
        return reading._replace(q=q, target_q=target_q)


@pytest.fixture(scope="module")
def plan():
    return Plan(Meddled(), "arm5", seconds=20)


def push(arm):
    arm.plant.push[:] = 3.0


def jam(arm):
    arm.plant.drives[drives.BRAKES, 1] = 1


def heat(arm):
    arm.temperature[3] = 62


def fail(arm):
    raise RuntimeError("the driver broke")


@pytest.mark.parametrize(
    ("meddle", "options", "message"),
    [
        (push, {}, "felt a contact"),
        (jam, {}, "joint2 felt a contact"),
        (jam, {"max_error": 0.002}, "off its path"),
        (heat, {}, "joint4 is at 62 C"),
        (lambda arm: "silent", {}, "stopped answering"),
        (lambda arm: os.kill(os.getpid(), signal.SIGINT), {}, "Ctrl-C"),
        (fail, {}, "the driver broke"),
    ],
)
def test_every_stop_holds_still_and_keeps_the_record(plan, tmp_path, meddle, options, message):
    plan = copy.copy(plan)
    plan.checks = plan.checks[-3:]  # from the approach on, to be quick
    plan.start = plan.checks[0].motion[0, 0]
    at = sum(stage.motion.shape[1] for stage in plan.checks) * 0.02 + 1.0
    device = Meddled(at, meddle)
    device.arm = ServoArm("arm5", start=plan.start)
    at = 0.0 if options else at  # its own sag is too much
    with pytest.raises((DeviceError, RuntimeError), match=message):
        calibrate(device, plan, record=tmp_path / "log.csv", **options)
    arm = device.arm
    assert arm.t < at + (1.6 if meddle is jam else 0.4) + 0.5  # the stop, and the holding
    stopped = arm.plant.q.copy()
    arm.advance(1.0)
    assert arm.enabled.all()
    assert np.abs(arm.plant.q - stopped).max() < 0.005
    log = read_setpoints(tmp_path / "log.csv")
    assert log.t[-1] > at - 0.03
    assert np.abs(log.target_q - log.q).max() < 0.12


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        ({"signs": [1, -1, 1, 1, 1]}, "joint2 turned the other way"),
        ({"signs": [1, 1, -1, 1, 1]}, "joint3 turned the other way"),
        ({"shifts": np.radians([0, 0, -90, 0, 0])}, "joint3 were"),
    ],
)
def test_a_wrong_direction_or_zero_is_found_before_any_fast_move(plan, wiring, message):
    device = Meddled(**wiring)
    with pytest.raises(DeviceError, match=message):
        calibrate(device, plan)
    assert device.arm.t < sum(stage.motion.shape[1] for stage in plan.checks) * 0.02 + 0.6


def test_an_arm_that_was_moved_after_the_preview_is_left_alone(plan):
    device = ServoArm("arm5")
    with pytest.raises(DeviceError, match="has moved since"):
        calibrate(device, plan)
    assert not device.enabled.any()


@pytest.mark.parametrize("protocol", ["feetech"], indirect=True)
def test_nothing_moves_until_the_user_agrees(bus, tmp_path):
    command = ["calibrate", f"feetech:{bus.path}", "--robot", "arm5", "-o", str(tmp_path / "a.elm")]
    result = CliRunner().invoke(app, [*command, "--seconds", "10", "--rate", "10"], input="\n")
    assert "Nothing was moved" in str(result.exception)
    assert "joint5" in result.output
    assert [file.name for file in tmp_path.iterdir()] == ["a.png"]
    assert not bus.arm.enabled.any()


def test_a_bus_is_a_stream_s_source(protocol, bus, tmp_path):
    command = ["stream", f"{protocol}:{bus.path}", "--ids", "1,2", "--samples", "20", "--json"]
    files = ["-o", str(tmp_path / "a.elm"), "--record", str(tmp_path / "a.csv")]
    result = CliRunner().invoke(app, command + files, catch_exceptions=False)
    assert json.loads(result.stdout)["samples"] == 20
    assert read_setpoints(tmp_path / "a.csv").q[-1] == pytest.approx(START[:2], abs=0.002)
    assert not bus.arm.enabled.any()


def test_a_calibration_over_a_flawed_bus(plan, bus, connect, tmp_path):
    device = connect(rate=10)
    device.period, bus.flaws.lost, bus.flaws.damaged = 0.02, 0.001, 0.001
    outcome = calibrate(device, plan, output=tmp_path / "servo.elm")
    assert device.lost > 10
    assert (outcome.after < outcome.before / 7).all()
    assert {"joint2", "joint3"} <= set(outcome.proved) - {"joint1"}
    assert bus.arm.plant.q == pytest.approx(START, abs=0.05)
    assert (edgeelm.load(tmp_path / "servo.elm").trust == 1).all()


def test_a_torque_arm_plugs_in():
    device = runpy.run_path(str(Path(__file__).parents[2] / "examples/torque_arm.py"))[
        "open_device"
    ]()
    outcome = calibrate(device, Plan(device, "arm2", seconds=20))
    assert isinstance(outcome.model, edgeelm.ArmModel)
    assert (outcome.after < outcome.before / 5).all()


def test_a_soft_slow_arm_that_starts_on_its_stops_feels_no_contact():
    arm = ServoArm("arm5", Servos(stiffness=7.7, delay=0.06), start=[0, -1.68, 1.58, 0.5, 0])
    outcome = calibrate(arm, Plan(arm, "arm5", seconds=20))
    assert (outcome.after < outcome.before / 10).all()
