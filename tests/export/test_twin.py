"""Logs of a MuJoCo arm, whose true file is known, in; a twin out, judged in stock MuJoCo."""

import json
import re
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import EdgeELMError
from edgeelm_export import export_twin

ARM = """<mujoco><worldbody>
  <body name="turret"><joint name="pan" axis="0 0 1" {}/>
    <inertial pos="0 0 .1" mass="{}" diaginertia=".02 .02 .01"/>
    <body name="upper" pos="0 .05 .3"><joint name="lift" axis="0 1 0" {}/>
      <inertial pos=".2 0 .02" mass="{}" diaginertia=".01 .05 .05"/>
      <body name="fore" pos=".4 0 0"><joint name="elbow" axis="0 1 0" {}/>
        <inertial pos=".15 .01 0" mass="{}" diaginertia=".005 .02 .02"/><site name="tip"/>
</body></body></body></worldbody></mujoco>"""
DRIVES = np.array([[0.5, 2.0, 1.5], [0.4, 1.5, 1.0], [0.1, 0.5, 0.4]])
STATED = [f'armature="{a}" damping="{d}" frictionloss="{f}"' for a, d, f in DRIVES]
TRUE = mujoco.MjModel.from_xml_string(ARM.format(STATED[0], 3, STATED[1], 4, STATED[2], 2))


def torques(model, q, qd, qdd):
    data, result = mujoco.MjData(model), np.zeros_like(q)
    for data.qpos, data.qvel, acceleration, out in zip(q, qd, qdd, result, strict=True):
        mujoco.mj_forward(model, data)
        data.qacc = acceleration
        mujoco.mj_rne(model, data, 1, out)
    drives = model.dof_armature * qdd + model.dof_damping * qd
    return result + drives + model.dof_frictionloss * np.sign(qd)


def record(seed, seconds=30):
    rng, t = np.random.default_rng(seed), np.arange(0, seconds, 0.01)
    w, phase = rng.uniform(0.5, 3.5, (4, 3)), rng.uniform(0, 7, (4, 3))
    angle = t[:, None, None] * w + phase
    q, qd, qdd = ((0.5 * w**k * np.sin(angle + k * np.pi / 2)).sum(axis=1) for k in range(3))
    tau = torques(TRUE, q, qd, qdd)
    return SimpleNamespace(
        t=t, q=q, qd=qd, qdd=qdd, tau=tau + rng.normal(0, 0.1, q.shape), clean=tau
    )


@pytest.fixture(scope="module")
def log():
    return record(0)


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """The arm's file as its maker might give it: wrong masses, and no drives."""
    path = tmp_path_factory.mktemp("vendor") / "arm.xml"
    path.write_text(ARM.format("", 2, "", 2.5, "", 3))
    return path


@pytest.fixture(scope="module")
def model(log, vendor):
    return edgeelm.ArmModel(3, vendor).fit(log.t, log.q, log.tau, log.qd, log.qdd)


def error(path, simulate=torques):
    """The worst joint's RMS error on new motion, over its torque's standard deviation."""
    test = record(1, 5)
    found = simulate(mujoco.MjModel.from_xml_path(str(path)), test.q, test.qd, test.qdd)
    return (np.sqrt(((found - test.clean) ** 2).mean(axis=0)) / test.clean.std(axis=0)).max()


def test_the_command_writes_the_true_arm_from_the_model_alone(model, vendor, tmp_path):
    model.save(tmp_path / "arm.elm")
    assert str(vendor.parent) not in model.robot.source["path"]
    words = ["export", str(tmp_path / "arm.elm"), "--to", "mjcf", "-o", str(tmp_path), "--json"]
    result = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert 0.99 < result["explained"] <= 1
    assert error(tmp_path / "robot.xml") < 0.02 < 0.3 < error(vendor)
    twin = mujoco.MjModel.from_xml_path(result["file"])
    np.testing.assert_allclose(twin.dof_damping, DRIVES[:, 1], rtol=0.04)
    np.testing.assert_allclose(twin.dof_frictionloss, DRIVES[:, 2], rtol=0.04)
    assert twin.site("tip").id == 0


def test_pinocchio_reads_the_same_arm_from_the_urdf(model, tmp_path):
    pin, test = pytest.importorskip("pinocchio"), record(2, 0.2)
    urdf, mjcf = (export_twin(model, tmp_path, to).path for to in ("urdf", "mjcf"))
    theirs = pin.buildModelFromUrdf(str(urdf))
    armature = np.array(re.findall('armature="(.*?)"', urdf.read_text()), float)
    motion = test.q, test.qd, test.qdd
    rigid = [pin.rnea(theirs, theirs.createData(), *state) for state in zip(*motion, strict=True)]
    drives = armature * test.qdd + theirs.damping * test.qd + theirs.friction * np.sign(test.qd)
    expected = torques(mujoco.MjModel.from_xml_path(str(mjcf)), *motion)
    np.testing.assert_allclose(rigid + drives, expected, atol=1e-6)


def test_without_a_robot_file_the_twin_has_the_arms_torques(log, tmp_path):
    model = edgeelm.ArmModel(3).fit(log.t, log.q, log.tau, log.qd, log.qdd)
    path, _, notes = export_twin(model, tmp_path)
    assert error(path) < 0.03
    assert "no robot file" in notes[0]


def test_a_log_that_counts_its_own_way_gives_the_files_arm(log, vendor, tmp_path):
    signs, zero = np.array([1, -1, 1]), np.array([0, 0.7, -0.4])
    logged = (x * signs for x in (log.q - zero, log.tau, log.qd, log.qdd))
    path, twin, notes = export_twin(edgeelm.ArmModel(3, vendor).fit(log.t, *logged), tmp_path)

    def through_the_log(model, q, qd, qdd):
        motion = twin.joints.motion((q - zero) * signs, qd * signs, qdd * signs)
        return twin.joints.logged_torque(torques(model, *motion)) * signs

    assert any("= -q[" in note for note in notes)
    assert error(path, through_the_log) < 0.04


def test_a_rehomed_encoder_leaves_the_twin_in_the_files_zeros(log, vendor, tmp_path):
    q = log.q + np.outer(log.t > 18, [0, 0.3, 0])
    model = edgeelm.ArmModel(3, vendor).fit(log.t, q, log.tau, log.qd, log.qdd)
    assert error(export_twin(model, tmp_path).path) < 0.02


def test_a_sensors_offset_is_reported_and_bends_nothing(log, vendor, tmp_path):
    model = edgeelm.ArmModel(3, vendor).fit(
        log.t, log.q, np.add(log.tau, [3, 0, -1]), log.qd, log.qdd
    )
    path, twin, notes = export_twin(model, tmp_path)
    np.testing.assert_allclose(twin.offsets, [3, 0, -1], atol=0.05)
    assert error(path) < 0.02
    assert any("Subtract" in note for note in notes)


def test_mistakes_are_refused_and_harm_nothing(model, vendor, tmp_path):
    (tmp_path / "robot.xml").write_text("the user's own")
    (tmp_path / "longer.xml").write_text(vendor.read_text().replace('".4 0 0"', '".5 0 0"'))
    for message, arguments, robot in [
        ("not from an earlier export", [model, tmp_path], None),
        ("other kinematics", [model, tmp_path / "out"], tmp_path / "longer.xml"),
        ("too little motion", [edgeelm.ArmModel(3, vendor), tmp_path / "out"], None),
        ("without a robot file", [edgeelm.ArmModel(3), tmp_path / "out"], vendor),
        ("of the kind RLS", [edgeelm.RLS(1), tmp_path / "out"], None),
    ]:
        with pytest.raises(EdgeELMError, match=message):
            export_twin(*arguments, robot=robot)
    assert (tmp_path / "robot.xml").read_text() == "the user's own"
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_model_of_an_earlier_release_has_a_twin(request, tmp_path):
    old = edgeelm.load(request.config.rootpath / "tests/models/file/saved/v2/ArmModel.elm")
    path, twin, _ = export_twin(old, tmp_path)
    assert mujoco.MjModel.from_xml_path(str(path)).nv == old.n_joints
    assert twin.explained.min() > 0.9
    assert not old.dynamics.physical
