"""Files as people saved them, from the command to the model."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import LogError

pytestmark = pytest.mark.slow
UR10E = "--columns", "t=1 q=2-7 qd=8-13 current=14-19"


@pytest.fixture
def run(data, tmp_path):
    """Runs `info` or `learn` on a raw file. Returns the result and all that was printed."""

    def call(verb, name, *options):
        if name.startswith(("ros1", "ros2")):
            pytest.importorskip("rosbags")
        output = ["-o", tmp_path / "model.elm"] if verb == "learn" else []
        arguments = map(str, [verb, data / "raw" / name, *options, *output, "--json"])
        result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
        return json.loads(result.stdout.splitlines()[-1]), result.output

    return call


@pytest.mark.parametrize(
    "name, options, samples",
    [
        ("ros2_ur10_exciting_trajectory.db3", (), 3441),
        ("ur10e_headerless.csv", UR10E, 2036),
        ("matlab_emps.mat", ("--columns", "q=qm tau=vir tau.gain=35.15"), 24841),
        (
            "arduino_dc_motor.csv",
            ("--inputs", "inputSignal", "--outputs", "enconder", "--lags", "auto"),
            3000,
        ),
    ],
)
def test_what_moves_is_learned(run, data, name, options, samples):
    assert run("info", name)[0]["samples"] == samples
    result, _ = run("learn", name, *options, "--test", data / "raw" / name)
    assert (result["samples"], result["skipped"]) == (samples, 0)
    assert result["nmse"] < 0.05  # on its own log, which shows that the signals were the right ones


@pytest.mark.parametrize(
    "name, samples, joints, words",
    [
        ("ros1_panda_joint_states.bag", 988, 9, ["never moves"]),
        ("ur_rtde_robot_data.csv", 256, 6, ["never moves", "current in A, not torque"]),
    ],
)
def test_a_parked_arm_is_called_one(run, name, samples, joints, words):
    assert len(run("info", name)[0]["joints"]) == joints
    for verb in "info", "learn":
        result, printed = run(verb, name)
        assert result["samples"] == samples
        assert all(word in printed for word in words)


@pytest.mark.parametrize(
    "name, lack",
    [
        ("rostopic_echo_p_joint_states.csv", "zero throughout"),
        ("plotjuggler_export.csv", "only commands"),
        ("ur10e_headerless.csv", "no header"),
    ],
)
def test_what_is_missing_is_named(run, name, lack):
    assert lack in run("info", name)[0]["missing"][0]
    with pytest.raises(LogError, match=lack):
        run("learn", name)


def test_corrupt_rows_leave_the_model_unharmed(run, data, tmp_path):
    name, clean = "ur10e_headerless_corrupt.csv", tmp_path / "clean.csv"
    lines = (data / "raw" / name).read_bytes().splitlines(keepends=True)
    clean.write_bytes(b"".join([lines[0], *lines[10:-1]]))
    result, _ = run("learn", name, *UR10E, "--test", clean)
    assert (result["samples"], result["skipped"]) == (6097, 10)
    assert result["nmse"] == pytest.approx(
        run("learn", str(clean), *UR10E, "--test", clean)[0]["nmse"]
    )


def test_corrupt_rows_in_a_pipe_leave_the_model_unharmed(data, tmp_path, command):
    lines = (data / "raw/ur10e_headerless_corrupt.csv").read_bytes().splitlines(keepends=True)
    wires = {"corrupt": [*lines[:600], lines[-1]], "clean": lines[10:600]}
    for name, wire in wires.items():
        printed = command("stream", "-", "-o", name, *UR10E, "--json").communicate(b"".join(wire))
        assert (json.loads(printed[0])["skipped"] > 0) == (name == "corrupt")
    t, q, qd, _ = np.split(np.loadtxt(lines[10:600], delimiter=","), [1, 7, 13], axis=1)
    corrupt, clean = (edgeelm.load(tmp_path / name).predict(t, q, qd) for name in wires)
    assert np.abs(corrupt - clean).max() < 0.05
