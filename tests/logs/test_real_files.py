import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from edgeelm import ArmModel
from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints, read_signals

UR10E = "t=1 q=2-7 qd=8-13 current=14-19"


@pytest.fixture
def raw(data):
    return data / "raw"


def never_moves(log):
    return any("never moves" in note for note in log.notes)


@pytest.mark.parametrize("arm", ["ur10e", "wam", "baxter", "panda"])
def test_arm_logs_equal_numpys_reading(data, arm):
    log = read_joints(data / arm / "train.csv.gz")
    expected = np.loadtxt(data / arm / "train.csv.gz", delimiter=",", skiprows=1)
    assert_array_equal(np.column_stack([log.t, log.q, log.qd, log.qdd, log.tau]), expected)
    assert log.notes == ()


def test_ros2_bag_with_no_metadata(raw):
    pytest.importorskip("rosbags")
    log = read_joints(raw / "ros2_ur10_exciting_trajectory.db3")
    assert log.tau.shape == (3441, 6)
    assert log.joint_names[2] == "elbow_joint"
    assert_allclose(np.diff(log.t), 0.008, atol=1e-8)
    assert np.isfinite(log.tau).all()
    assert not never_moves(log)


def test_ros1_bag_of_a_parked_arm(raw):
    pytest.importorskip("rosbags")
    log = read_joints(raw / "ros1_panda_joint_states.bag")
    assert log.q.shape == (988, 7)
    assert "panda_finger_joint2" in log.notes[2]
    assert never_moves(log)


def test_rtde_has_current_and_never_moves(raw):
    log = read_joints(raw / "ur_rtde_robot_data.csv")
    expected = np.genfromtxt(raw / "ur_rtde_robot_data.csv", names=True)
    assert_array_equal(log.tau.T, [expected[f"actual_current_{i}"] for i in range(6)])
    assert_array_equal(log.q.T, [expected[f"actual_q_{i}"] for i in range(6)])
    assert (len(log.q), log.torque_unit, log.qdd) == (256, "A", None)
    assert never_moves(log)


def test_rostopic_names_joints_in_its_cells(raw):
    info = describe(raw / "rostopic_echo_p_joint_states.csv")
    assert info["joints"] == [f"joint_{i}" for i in range(6)]
    assert (info["samples"], info["rate_hz"]) == (2725, 1000)
    assert "zero throughout" in info["missing"][0]


def test_plotjuggler_export_holds_only_commands(raw):
    with pytest.raises(LogError, match=r"no measured joint positions.*only commands"):
        read_joints(raw / "plotjuggler_export.csv")
    assert describe(raw / "plotjuggler_export.csv")["format"] == "PlotJuggler CSV"


def test_arduino_motor_is_a_plant_timed_in_milliseconds(raw):
    log = read_signals(raw / "arduino_dc_motor.csv", ["inputsignal", "enconder"])
    expected = np.loadtxt(raw / "arduino_dc_motor.csv", delimiter=",", skiprows=1)
    assert_array_equal(log.values, expected[:, [2, 1]])
    assert_allclose(log.t, expected[:, 0] / 1000)
    assert log.units == ("8bits", "steps")


def test_headerless_log_needs_one_line(raw):
    with pytest.raises(LogError, match="no header"):
        read_joints(raw / "ur10e_headerless.csv")
    log = read_joints(raw / "ur10e_headerless.csv", columns=UR10E)
    expected = np.loadtxt(raw / "ur10e_headerless.csv", delimiter=",")[:, :19]
    assert_array_equal(np.column_stack([log.t, log.q, log.qd, log.tau]), expected)
    assert (log.torque_unit, log.torque_names[0]) == ("A", "tau1")


@pytest.mark.parametrize("need_torque", [True, False])
def test_corrupt_rows_come_back_as_nan(raw, need_torque):
    path = raw / "ur10e_headerless_corrupt.csv"
    log = read_joints(path, columns=UR10E, need_torque=need_torque)
    bad = [*range(1, 10), 6106]
    assert len(log.q) == 6107
    assert np.isnan(log.q[bad]).all()
    assert np.abs(np.delete(log.q, bad, axis=0)).max() < 3.3
    assert describe(path, columns=UR10E)["skipped"] == 10


def test_matlab_variables_are_signals(raw):
    path = raw / "matlab_emps.mat"
    stored = loadmat(path)
    log = read_signals(path, ["vir", "qm"])
    assert_array_equal(log.values, np.hstack([stored["vir"], stored["qm"]]))
    assert "gtau = 35.15" in log.notes[0]
    axis = read_joints(path, columns="q=qm tau=vir tau.gain=35.15")
    assert_allclose(axis.tau, 35.15 * stored["vir"])


@pytest.mark.slow
def test_a_ur10es_joints_in_alphabetical_order_are_found(data):
    log, order = read_joints(data / "ur10e" / "train.csv.gz"), [2, 1, 0, 3, 4, 5]
    q, tau, qd = (x[:2000, order] for x in (log.q, log.tau, log.qd))
    assert ArmModel(6).fit(log.t[:2000], q, tau, qd).dynamics.chain.order.tolist() == order
