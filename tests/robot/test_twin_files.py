"""Twins are judged by stock MuJoCo and Pinocchio, against the torques of the chain's regressor."""

import difflib
import struct
from dataclasses import replace
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import edgeelm_sim
from edgeelm.errors import RobotError
from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import inertial_parameters
from edgeelm.robot.twin.document import twin_document
from edgeelm.robot.urdf_mjcf import read_chain

pin = pytest.importorskip("pinocchio")

SCENE = """<?xml version="1.0"?>
<!-- A scene -- as people write it: <body> -->
<mujoco model="cell">
  <compiler meshdir="assets" {compiler}/>
  <option gravity="0 -4.905 -8.4957092111"/>
  <include file="parts/arm.xml"/>
  <worldbody>
    <geom type="plane" size="1 1 .1" pos="0 0 -3"/>
  </worldbody>
  <actuator>
    <position name="drive" joint="hip" kp="40"/>
  </actuator>
</mujoco>
"""
ARM = """<mujoco>
  <default>
    <default class="geared"><joint damping="7" frictionloss="3" armature="2"/></default>
  </default>
  <asset><mesh file="wedge.stl"/></asset>
  <worldbody>
    <body name="upper" pos="0 0 .3" euler="10 20 30" childclass="geared">
      <joint name='hip'   axis="0 1 0" pos=".1 0 0" ref="15" damping = '9'/>
      <geom type="mesh" mesh="wedge" pos="0 .1 0"/>
      <body name="cover" pos=".1 0 .1"><geom type="capsule" fromto="0 0 0 0 0 .1" size=".02"/>
        <frame pos="0 0 .2" euler="0 40 0">
          <body name="fore">
            <inertial pos="0 0 .1" mass="1" diaginertia=".01 .01 .01"/>
            <joint name="knee" type="slide" axis="1 1 0" range="-5 5"></joint>
            <site name="tip" pos="0 0 .2"/>
            <body name="finger" pos="0 0 .25"><joint name="grip"/><geom size=".02"/></body>
          </body>
        </frame>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
URDF = """<robot name="r\xe9el">
  <link name="base">
    <collision><geometry><box size="1 1 1"/></geometry></collision>
  </link>
  <link name="upper">
    <visual><geometry><mesh filename="assets/wedge.stl"/></geometry></visual>
    <collision><geometry><cylinder radius=".1" length=".3"/></geometry></collision>
  </link>
  <link name="fore"/>
  <link name="flange">
    <inertial><origin xyz="0 0 .01" rpy=".3 0 0"/><mass value="0.01"/>
      <inertia ixx="1e-6" iyy="2e-6" izz="2e-6" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="hip" type="revolute"><parent link="base"/><child link="upper"/>
    <origin xyz="0 0 .3" rpy="0 1.5707963267949 .4"/><axis xyz="0 -1 0"/>
    <limit lower="-3" upper="3" effort="9" velocity="2"/><dynamics damping="5"/>
  </joint>
  <joint name="knee" type="prismatic"><parent link="upper"/><child link="fore"/>
    <origin xyz=".4 0 0"/><axis xyz="0.6 0 0.8"/>
    <limit lower="-3" upper="3" effort="9" velocity="2"/>
  </joint>
  <joint name="bolt" type="fixed"><parent link="fore"/><child link="flange"/>
    <origin xyz="0 0 .1"/></joint>
  <gazebo><sensor:camera name="eye"/></gazebo>
</robot>
""".replace("\n", "\r\n")


@pytest.fixture
def folder(tmp_path):
    corners = 0.1 * np.vstack([np.zeros(3), np.eye(3)])
    faces = corners[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]].reshape(4, 9)
    stl = bytes(80) + struct.pack("<I", 4) + b"".join(struct.pack("<12x9f2x", *f) for f in faces)
    for name, content in ("assets/wedge.stl", stl), ("parts/arm.xml", ARM.encode()):
        (tmp_path / "own" / name).parent.mkdir(parents=True)
        (tmp_path / "own" / name).write_bytes(content)
    (tmp_path / "own/arm.urdf").write_bytes(URDF.encode())
    (tmp_path / "own/scene.xml").write_text(SCENE.format(compiler=""))
    return tmp_path / "own"


def identified(chain, scale=1.0, seed=0):
    """The chain with random links that real bodies could have."""
    rng, n = np.random.default_rng(seed), len(chain.names)
    points = np.dstack([rng.normal(0, 0.15, (n, 12, 3)), np.ones((n, 12))])
    inertia = inertial_parameters(scale * points.swapaxes(1, 2) @ points / 4)
    return replace(chain, inertia=inertia, drives=rng.uniform(0.1, 1, (n, 3)))


def written(chain, to, tmp_path):
    path = tmp_path / "out" / "deep" / ("robot.xml" if to == "mjcf" else "robot.urdf")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(twin_document(chain, to, path.parent))
    return path


def check(chain, path):
    q, qd, qdd = np.random.default_rng(1).uniform(-1, 1, (3, 5, len(chain.names)))
    expected = chain.regressor(q, qd, qdd) @ chain.inertia.ravel()
    if path.suffix == ".urdf":
        model = pin.buildModelFromUrdf(str(path))
        places = [model.joints[model.getJointId(name)].idx_v for name in chain.names]
        drives = np.column_stack(
            [chain.drives[:, 0], model.damping[places], model.friction[places]]
        )
    else:
        model = mujoco.MjModel.from_xml_path(str(path))
        places = [model.joint(name).id for name in chain.names]
        drives = np.column_stack([model.dof_armature, model.dof_damping, model.dof_frictionloss])
        drives = drives[places]
    assert_allclose(drives, chain.drives, 1e-10)
    for *motion, torque in zip(q, qd, qdd, expected, strict=True):
        whole = np.zeros((3, model.nv))
        whole[:, places] = motion
        if path.suffix == ".urdf":
            pose = pin.integrate(model, pin.neutral(model), whole[0])
            found = pin.rnea(model, model.createData(), pose, *whole[1:])
        else:
            data, found = mujoco.MjData(model), np.zeros(model.nv)
            data.qpos, data.qvel = whole[:2]
            mujoco.mj_forward(model, data)
            data.qacc = whole[2]
            mujoco.mj_rne(model, data, 1, found)
        assert_allclose(found[places], torque, atol=2e-5)  # a massless body gets 1e-6 kg


@pytest.mark.parametrize("to", ["mjcf", "urdf"])
@pytest.mark.parametrize("file", ["scene.xml", "arm.urdf"])
@pytest.mark.parametrize("scale", [1, 1e-3], ids=["heavier", "lighter than its attachments"])
def test_a_twin_has_the_identified_dynamics(folder, tmp_path, file, to, scale):
    chain = identified(read_chain(folder / file, ["hip", "knee"]), scale)
    (folder / file).unlink()
    (folder / "parts/arm.xml").unlink()
    path = written(chain, to, tmp_path)
    check(chain, path)
    assert_allclose(read_chain(path, chain.names).drives, chain.drives)
    if to == "mjcf":
        model = mujoco.MjModel.from_xml_path(str(path))
        mujoco.mj_forward(model, data := mujoco.MjData(model))
        assert model.nmesh == 1
        assert data.ncon == 0 or file == "scene.xml"
    else:
        assert '"../../own/assets/wedge.stl"' in path.read_text(encoding="utf-8")


def test_nothing_else_in_an_mjcf_changes(folder, tmp_path):
    path = written(identified(read_chain(folder / "scene.xml", 2)), "mjcf", tmp_path)
    old, new = (mujoco.MjModel.from_xml_path(str(p)) for p in (folder / "scene.xml", path))
    kinds = "geom_", "site_", "mesh_vert", "jnt_", "actuator_gain", "body_pos", "body_quat", "names"
    for name in dir(old):
        if name.startswith(kinds) and not name.endswith("sameframe"):
            assert_array_equal(getattr(old, name), getattr(new, name), name)
    for body in "cover", "finger":
        assert old.body(body).mass == new.body(body).mass
    assert new.joint("grip").damping[0] == 7
    assert "<!-- A scene -- as people write it: <body> -->" in path.read_text()


def test_nothing_else_in_a_urdf_changes(folder, tmp_path):
    path = written(identified(read_chain(folder / "arm.urdf", 2)), "urdf", tmp_path)
    new = path.read_bytes().decode()
    gone = [line for line in difflib.ndiff(URDF.split("\n"), new.split("\n")) if line[0] == "-"]
    assert len(gone) == 3
    assert all(map(str.__contains__, gone, ["wedge.stl", '<link name="fore"/>', "<dynamics"]))
    assert new.count("\n") == new.count("\r\n")


@pytest.mark.parametrize("setting", ['inertiafromgeom="true"', 'settotalmass="20"'])
def test_compiler_settings_do_not_override_the_twin(folder, tmp_path, setting):
    (folder / "parts/arm.xml").write_text(ARM.replace("<site", '<geom size=".03"/><site'))
    (folder / "scene.xml").write_text(SCENE.format(compiler=setting))
    chain = identified(read_chain(folder / "scene.xml", 2))
    check(chain, written(chain, "mjcf", tmp_path))


def test_an_attached_arm_is_spelled_out(tmp_path):
    (tmp_path / "arm.xml").write_text(
        ARM.replace('type="mesh" mesh="wedge"', 'size=".1"').replace('<mesh file="wedge.stl"/>', "")
    )
    (tmp_path / "cell.xml").write_text("""<mujoco><asset><model name="arm" file="arm.xml"/></asset>
        <worldbody><body><attach model="arm" body="upper" prefix="a_"/></body></worldbody>
        </mujoco>""")
    chain = identified(read_chain(tmp_path / "cell.xml", 2))
    check(chain, written(chain, "mjcf", tmp_path))


def test_lost_meshes_are_left_out_of_a_conversion(folder, tmp_path, caplog):
    chain = identified(read_chain(folder / "arm.urdf", 2))
    (folder / "assets/wedge.stl").unlink()
    check(chain, written(chain, "mjcf", tmp_path))
    assert "wedge.stl" in caplog.text


@pytest.mark.parametrize("to", ["mjcf", "urdf"])
def test_a_chain_without_a_file_is_written_whole(tmp_path, to):
    arm = read_chain(edgeelm_sim.robot_path("arm7"), 7)
    names, gravity = Chain.stacked(7).names, np.array([9.81, 0, 0])
    chain = identified(replace(arm, source=None, names=names, gravity=gravity))
    check(chain, written(chain, to, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("to", ["mjcf", "urdf"])
@pytest.mark.parametrize(
    ("file", "joints"),
    [
        ("ur10e/vendor.xml", 6),
        ("lwr4/robot.urdf", 7),
        ("tiago/robot.urdf", 8),
        ("tx40/robot.urdf", 6),
    ],
)
def test_other_peoples_files(data, tmp_path, file, joints, to):
    chain = identified(read_chain(data / file, joints))
    check(chain, written(chain, to, tmp_path))


def test_a_conversion_keeps_colours_that_share_a_name(folder, tmp_path):
    visual = (
        '<visual><geometry><sphere radius=".1"/></geometry>'
        '<material name=""><color rgba="{}"/></material></visual>'
    )
    shapes = visual.format("1 0 0 1") + visual.format("0 0 1 1")
    content = URDF.replace('<link name="fore"/>', f'<link name="fore">{shapes}</link>')
    (folder / "arm.urdf").write_bytes(content.encode())
    path = written(identified(read_chain(folder / "arm.urdf", 2)), "mjcf", tmp_path)
    colours = mujoco.MjModel.from_xml_path(str(path)).geom_rgba[-2:]
    assert_array_equal(colours, [[1, 0, 0, 1], [0, 0, 1, 1]])


def test_a_conversion_names_a_limit_that_is_no_number(folder, tmp_path):
    (folder / "arm.urdf").write_bytes(URDF.replace('lower="-3"', 'lower="-pi"').encode())
    with pytest.raises(RobotError, match="hip has the limit lower='-pi'"):
        written(identified(read_chain(folder / "arm.urdf", 2)), "mjcf", tmp_path)


def test_tied_fingers_rest_in_the_urdf_where_mujoco_holds_them(folder, tmp_path):
    fingers = (
        '<joint name="grip" ref="20" springref="50" stiffness="5"/><geom size=".02"/></body>'
        '<body name="thumb" pos="0 .1 .25"><joint name="pinch" ref="-10"/><geom size=".02"/>'
    )
    tie = '<equality><joint joint1="pinch" joint2="grip" polycoef=".1 -2 0 0 0"/></equality>'
    arm = ARM.replace('<joint name="grip"/><geom size=".02"/>', fingers)
    (folder / "parts/arm.xml").write_text(arm.replace("</worldbody>", "</worldbody>" + tie))
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    model.opt.gravity, data = 0, mujoco.MjData(model)
    mujoco.mj_step(model, data, 2000)
    path = written(identified(read_chain(folder / "scene.xml", ["hip", "knee"])), "urdf", tmp_path)
    mimic = ElementTree.parse(path).find("joint[@name='pinch']/mimic").attrib
    follows = float(mimic["multiplier"]) * data.joint(mimic["joint"]).qpos + float(mimic["offset"])
    assert_allclose(follows, data.joint("pinch").qpos, atol=1e-3)
