"""Masses, friction and limits, against Pinocchio's and stock MuJoCo's reading of the same file."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edgeelm.errors import RobotError
from edgeelm.robot.urdf_mjcf import open_robot


def opened(tmp_path, text):
    (tmp_path / "robot").write_text(text)
    return open_robot(tmp_path / "robot", masses=True)


def gravity_and_inertia(model, q, qd, qdd):
    data, tau = mujoco.MjData(model), np.zeros(model.nv)
    data.qpos, data.qvel = q, qd
    mujoco.mj_forward(model, data)
    data.qacc = qdd
    mujoco.mj_rne(model, data, 1, tau)
    return tau


def random_urdf(seed, habits):
    rng = np.random.default_rng(seed)

    def origin():
        angles = rng.normal(size=3) if seed % 2 else rng.integers(-2, 3, 3) * np.pi / 2
        key, turn = "rpy", angles
        if habits:
            key, turn = "quat_xyzw", Rotation.from_euler("xyz", angles).as_quat()
        xyz, turn = (" ".join(map(str, part)) for part in (rng.normal(size=3), turn))
        return f'<origin xyz="{xyz}" {key}="{turn}"/>' + '<origin xyz="9 9 9"/>' * habits

    parts = [] if habits else ['<link name="world"/>']
    for i, parent in enumerate(["world", "0", "1", "2"]):
        parts.append(
            f'<link name="{i}"><inertial>{origin()}<mass value="{i + 1}"/>'
            '<inertia ixx=".2" iyy=".3" izz=".4" ixy=".01" ixz=".02" iyz=".03"/></inertial></link>'
            f'<joint name="j{i}" type="revolute"><parent link="{parent}"/><child link="{i}"/>'
            f'{origin()}<dynamics damping="{i}.5" friction="0.{i}"/>'
            '<limit lower="-9" upper="9" effort="1" velocity="1"/></joint>'
        )
    above = '<!-- licence -- all -->\n<?xml version="1.0"?>' * habits
    return f'{above}<robot name="r">{"".join(parts)}</robot>'


@pytest.mark.parametrize("seed", range(10))
def test_quaternions_repeats_and_an_implied_world_give_the_plain_files_dynamics(seed, tmp_path):
    pin = pytest.importorskip("pinocchio")
    model = opened(tmp_path, random_urdf(seed, habits=True)).model
    plain = pin.buildModelFromXML(random_urdf(seed, habits=False))
    motion = np.random.default_rng(seed).normal(size=(3, 4))
    expected = pin.rnea(plain, plain.createData(), *motion)
    np.testing.assert_allclose(gravity_and_inertia(model, *motion), expected, atol=1e-4)
    np.testing.assert_allclose(model.dof_damping, plain.damping)
    np.testing.assert_allclose(model.dof_frictionloss, plain.friction)


def test_rotor_inertia_and_endless_joints(tmp_path):
    drive = """<transmission><joint name="j1"/><actuator><drake:gear_ratio value="10"/>
      <drake:rotor_inertia value="0.002"/></actuator></transmission></robot>"""
    text = random_urdf(0, habits=False).replace("</robot>", drive)
    text = text.replace("<dynamics", '<dynamics armature="0.7"', 1)
    robot = opened(tmp_path, text.replace("revolute", "continuous", 1))
    np.testing.assert_allclose(robot.model.dof_armature, [0.7, 0.2, 0, 0])
    assert robot.limits["j0"] == {"effort": "1", "velocity": "1"}


MJCF = """<mujoco><compiler inertiafromgeom="{rule}"/><asset>{asset}</asset>
  <worldbody><body>{base}<body><joint name="a" axis="0 1 0"/><geom size=".1" pos=".2 0 0"/>{visual}
    <inertial pos=".1 0 0" mass="3" diaginertia="1 1 1"/>
    <body><joint name="b" axis="1 0 0" actuatorfrcrange="-5 5"/>
      <geom size=".2" pos="0 .3 0"/>{tip}</body></body></body></worldbody>
  <actuator><motor joint="a" gear="-10" ctrlrange="-2 2"/>
    <position joint="b" kp="9" ctrlrange="-1 1" forcerange="-3 7"/></actuator></mujoco>"""
LOST = {"asset": '<mesh file="gone.stl"/>', "base": '<geom type="mesh" mesh="gone"/>'}


@pytest.mark.parametrize("rule", ["true", "auto"])
@pytest.mark.parametrize("tip", ["", '<inertial pos="0 .1 0" mass="2" diaginertia="1 1 1"/>'])
def test_mjcf_masses_are_mujocos_without_the_meshes_that_weigh_nothing(rule, tip, tmp_path):
    visual = '<geom type="mesh" mesh="gone" density="0"/>'
    model = opened(tmp_path, MJCF.format(rule=rule, tip=tip, visual=visual, **LOST)).model
    stock = MJCF.format(rule=rule, tip=tip, visual="", asset="", base="")
    motion = np.random.default_rng(0).normal(size=(3, 2))
    expected = gravity_and_inertia(mujoco.MjModel.from_xml_string(stock), *motion)
    np.testing.assert_allclose(gravity_and_inertia(model, *motion), expected, atol=1e-9)
    assert model.jnt_actfrcrange.tolist() == [[-20, 20], [-3, 5]]


def test_a_mass_that_needs_a_lost_mesh_is_not_made_up(tmp_path):
    with pytest.raises(RobotError, match=r"gone\.stl"):
        opened(tmp_path, MJCF.format(rule="auto", tip=LOST["base"], visual="", **LOST))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('type="revolute"', 'type="hinged"'),
        ('ixx=".2"', 'ixx="0,2"'),
        ('quat_xyzw="', 'rpy="1 0 0" quat_xyzw="'),
        ('xyz="', 'xyz="one '),
        ("<mass ", "<mass & "),
        ('axis="1 0 0"', 'axle="1 0 0"'),
    ],
)
def test_an_error_gives_the_true_line(good, bad, tmp_path):
    mjcf = MJCF.format(rule="auto", tip="", visual="", asset="", base="")
    text = mjcf if good in mjcf else random_urdf(1, habits=True)
    text = "\n\n" + text.replace("><", ">\n<!-- a\nnote -->\n<").replace(good, bad, 1)
    line = text[: text.index(bad)].count("\n") + 1
    with pytest.raises(RobotError, match=rf"line {line}\b"):
        opened(tmp_path, text)
