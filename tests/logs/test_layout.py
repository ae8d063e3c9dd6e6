import math
import random
import subprocess
import sys

import pytest

from edgeelm.errors import LogError
from edgeelm.logs.columns.mapping import parse_mapping
from edgeelm.logs.layout import match_columns

DEG = math.pi / 180


def match(names, columns=None, **options):
    names = names.split(",") if isinstance(names, str) else names
    return match_columns(names, parse_mapping(columns), **options)


def names_of(layout, signal):
    return [channel.name for channel in layout.signals[signal]]


def scales_of(layout, signal):
    return [channel.scale for channel in layout.signals[signal]]


def test_matching_needs_no_table_library():
    code = "import sys, edgeelm.logs.layout; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "style",
    [
        "q{},qd{},qdd{},tau{}",
        "Q{},QD{},QDD{},TAU{}",
        "q[{}],dq[{}],ddq[{}],tau_J[{}]",
        "pos{},vel{},acc{},eff{}",
        "position_{},velocity_{},acceleration_{},effort_{}",
        "actual_q_{},actual_qd_{},actual_qdd_{},actual_torque_{}",
        "Angle {} [rad],Speed {} (rad/s),Accel {} [rad/s²],Torque {} [N·m]",
        "joint{}_pos,joint{}_vel,joint{}_acc,joint{}_torque",
        "J{}Position,J{}Velocity,J{}Acceleration,J{}Torque",
        "J{} [rad],J{} [rad/s],J{} [rad/s^2],J{} [Nm]",
        "q_{}_rad,q_dot_{}_rad_s,q_ddot_{}_rad_s2,tau_{}_Nm",
        "qpos.{},qvel.{},qacc.{},torque.{}",
        "/js/position[{}],/js/velocity[{}],/js/acceleration[{}],/js/effort[{}]",
    ],
)
def test_usual_names_match_in_any_column_order(style, first):
    forms = dict(zip(["q", "qd", "qdd", "tau"], style.split(","), strict=True))
    expected = {s: [form.format(first + i) for i in range(12)] for s, form in forms.items()}
    names = ["Time", "temperature_1", *(name for group in expected.values() for name in group)]
    random.Random(style).shuffle(names)
    layout = match(names)
    assert {signal: names_of(layout, signal) for signal in layout.signals} == expected
    assert layout.joint_names == tuple(str(i + 1) for i in range(12))
    assert layout.t.name == "Time"
    assert {channel.scale for group in layout.signals.values() for channel in group} == {1}


@pytest.mark.parametrize(
    ("names", "joints"),
    [
        ("pos,vel,torque", ("1",)),
        ("hip_pos,knee_pos,knee_torque,hip_torque", ("hip", "knee")),
        ("Hip Angle,Knee Angle,knee torque,hip torque", ("Hip", "Knee")),
        ("pos_a,pos_b,tau_b,tau_a", ("a", "b")),
        ("wrist_1_joint.position,wrist_1_joint.effort", ("wrist_1_joint",)),
        ("/joint_states/tool_z/position,/joint_states/tool_z/effort", ("tool_z",)),
        ("/js/position/elbow,/js/effort/elbow,/odom/pose/position/x", ("elbow",)),
        ("q1,q2,tau1,tau2,gripper_pos,tcp_position_x", ("1", "2")),
    ],
)
def test_joints_take_their_names_from_the_columns(names, joints):
    layout = match(names)
    assert layout.joint_names == joints
    for joint, name in zip(joints, names_of(layout, "tau"), strict=True):
        assert joint.isdecimal() or joint.lower() in name.lower()


def test_units_in_names_give_factors_to_si():
    layout = match("time_ms,q1 [deg],q2 (mm),qd1 [rpm],qd2 [°/s],tau1 [mNm],tau2_Ncm")
    assert layout.t.scale == 1e-3
    assert scales_of(layout, "q") == pytest.approx([DEG, 1e-3])
    assert scales_of(layout, "qd") == pytest.approx([2 * math.pi / 60, DEG])
    assert scales_of(layout, "tau") == pytest.approx([1e-3, 1e-2])


def test_commands_are_used_only_when_the_user_names_them():
    names = "t,target_q_0,q_d_0,theta_0,actual_q_0,target_qdd_0,target_moment_0,actual_current_0"
    layout = match(names)
    assert {s: names_of(layout, s) for s in layout.signals} == {
        "q": ["actual_q_0"],
        "tau": ["actual_current_0"],
    }
    assert layout.torque_unit == "A"
    layout = match(names, "prior=target_moment tau.gain=10")
    assert names_of(layout, "prior") == ["target_moment_0"]
    assert (layout.torque_unit, scales_of(layout, "tau")) == ("Nm", [10])


def test_mapping_sets_columns_units_signs_gains_and_offsets(save):
    text = """# bench rig
        t = 1;  t.unit = us
        q = "enc b", "enc a"   # swapped cables
        q.gain = 0.5  q.offset = 1 2
        current = i*  current.unit = mA  current.gain = 10, 20
        sign = 1 -1
        joints = hip knee"""
    for columns in (text, save(text, "rig.txt"), str(save(text, "a=b.txt"))):
        layout = match("clock,enc a,enc b,i10,i9", columns)
        assert (layout.t.index, layout.t.scale) == (0, 1e-6)
        assert [(c.index, c.scale, c.offset) for c in layout.signals["q"]] == [
            (2, 0.5, 1),
            (1, -0.5, -2),
        ]
        assert [(c.name, c.scale) for c in layout.signals["tau"]] == [("i9", 0.01), ("i10", -0.02)]
        assert (layout.joint_names, layout.torque_unit) == (("hip", "knee"), "Nm")


def test_a_pattern_pairs_columns_with_the_joints_that_they_mention():
    layout = match("hip_pos,knee_pos,knee_load,hip_load", "tau=*_load")
    assert names_of(layout, "tau") == ["hip_load", "knee_load"]


def test_a_sign_alone_leaves_current_in_amperes():
    assert match("q1,current1", "tau.gain=-1").torque_unit == "A"


def test_an_incomplete_velocity_is_left_out_with_a_note():
    layout = match("t,q1,q2,qd1,tau1,tau2")
    assert "qd" not in layout.signals
    assert "joint 2 has none" in layout.notes[0]


NAMED = "b/position,a/position,grip/position,a/effort,b/effort,grip/effort"


@pytest.mark.parametrize(
    ("names", "joints", "torques"),
    [
        (NAMED, ["a", "b"], ["a/effort", "b/effort"]),
        (NAMED, ["A_joint", "B_joint"], ["a/effort", "b/effort"]),
        (NAMED, ["1", "2", "3"], ["b/effort", "a/effort", "grip/effort"]),
        ("q2,q1,tau2,tau1", ["hip", "knee"], ["tau1", "tau2"]),
        ("j_1/pos,j_0/pos,j_0/effort,j_1/effort", ["1", "2"], ["j_0/effort", "j_1/effort"]),
    ],
)
def test_joints_are_selected_by_name_or_else_by_position(names, joints, torques):
    assert names_of(match(names, joints=joints), "tau") == torques


@pytest.mark.parametrize(
    ("names", "joints"),
    [
        (NAMED, ["a", "b", "c"]),
        (NAMED.replace("grip", "z"), ["1", "2"]),
        ("q1,q2,q3,tau1,tau2,tau3", ["1", "2"]),
    ],
)
def test_another_arm_is_refused(names, joints):
    with pytest.raises(LogError, match=r"The log has 3 joints.*joints=A,B"):
        match(names, joints=joints)


@pytest.mark.parametrize(
    ("names", "columns", "message"),
    [
        ("t,q1,q2,tau1", None, "no torque for joint 2"),
        ("t,q1,tau1,tau2", None, "no position for joint 2"),
        ("t,q1,q2,tau1,tau2,prior1", None, "no prior torque for joint 2"),
        ("t,q1,tau_cmd1", None, "only commands such as tau_cmd1"),
        ("t,pos1,angle1,tau1", None, "could both be the position"),
        ("t,q1 [counts],tau1", None, "q.gain=FACTOR"),
        ("t [ticks],q1,tau1", None, "t.gain=FACTOR"),
        ("t,q1,q2,tau1 [A],tau2 [Nm]", None, "mix units"),
        ("/l/js/a/position,/r/js/a/position", None, "topic=/l/js"),
        ("t,q1,tau1", "tua=3", "'tua' is no signal"),
        ("t,q1,tau1", "tau=9", "outside this log's columns, 1 to 3"),
        ("t,q1,tau1", "tau=load", "no column is called 'load'"),
        ("t,q1,tau1", "q=2 tau=2", "for two signals"),
        ("t,q1,tau1", "q=1", "time column"),
        ("t,q1,tau1", "tau.gain=1,2", "2 values for 1 joints"),
        ("t,q1,tau1", "tau.gain=0", "gain of zero"),
        ("t,q1,tau1", "tau.gain=big", "takes numbers"),
        ("t,q1,tau1", "tau.scale=2", "must end in .unit"),
        ("t,q1,tau1", "sign=2", "1 or -1"),
        ("t,q1,tau1", "rate=0", "above zero"),
        ("t,q1,tau1", "rate=5 t=1", "both t and rate"),
        ("t,q1,tau1", "q=2 q=3", "twice"),
        ("t,q1,tau1", "q=", "has no value"),
        ("t,q1,tau1", "rig.txt", "neither a readable file"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(names, columns, message):
    with pytest.raises(LogError, match=message):
        match(names, columns)
