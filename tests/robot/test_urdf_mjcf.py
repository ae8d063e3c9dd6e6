import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edgeelm.errors import RobotError
from edgeelm.robot.urdf_mjcf import read_chain

LIMIT = '<limit lower="0" upper="0" effort="0" velocity="0"/>'


def joint(name, parent, kind="revolute", extra='<origin xyz="0 0.1 0.2"/>'):
    return (
        f'<link name="{name}_link"/><joint name="{name}" type="{kind}">'
        f'<parent link="{parent}_link"/><child link="{name}_link"/>{extra}{LIMIT}</joint>'
    )


def serial(names, parent="base"):
    return "".join(map(joint, names, [parent, *names]))


def urdf(*parts):
    return f'<robot name="r"><link name="base_link"/>{"".join(parts)}</robot>'


@pytest.fixture
def save(tmp_path):
    def save(text, name="robot.urdf", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


def link_poses(chain, q):
    poses = []
    for i, value in enumerate(q):
        fixed, motion = np.eye(4), np.eye(4)
        fixed[:3, :3], fixed[:3, 3] = chain.rotation[i], chain.translation[i]
        if chain.prismatic[i]:
            motion[2, 3] = value
        else:
            motion[:3, :3] = Rotation.from_rotvec([0, 0, value]).as_matrix()
        poses.append(
            (poses[chain.parent[i]] if chain.parent[i] >= 0 else np.eye(4)) @ fixed @ motion
        )
    return poses


@pytest.mark.parametrize("seed", range(25))
def test_random_trees_match_pinocchio(seed, save):
    pin = pytest.importorskip("pinocchio")
    rng = np.random.default_rng(seed)
    names, parts, moving = ["base"], [], []
    for i in range(12):
        kind = rng.choice(["revolute", "continuous", "prismatic", "fixed"]) if i else "revolute"
        axis = rng.normal(size=3) if i % 2 else np.eye(3)[rng.integers(3)] * rng.choice([-1, 1])
        xyz, rpy, axis = (
            " ".join(map(str, v)) for v in (*rng.normal(size=(2, 3)), axis / np.linalg.norm(axis))
        )
        extra = f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
        parts.append(joint(f"j{i}", rng.choice(names[-3:]), kind, extra))
        names.append(f"j{i}")
        moving += [f"j{i}"] * (kind != "fixed")
    path = save(urdf(*rng.permutation(parts)))
    logged = [str(name) for name in rng.permutation(moving)[: max(1, len(moving) - seed % 3)]]
    chain = read_chain(path, logged)
    assert sorted(chain.names) == sorted(logged)

    q = rng.normal(size=len(logged))
    model = pin.buildModelFromUrdf(str(path))
    data, step = model.createData(), np.zeros(model.nv)
    step[[model.joints[model.getJointId(name)].idx_v for name in chain.names]] = q
    pin.framesForwardKinematics(model, data, pin.integrate(model, pin.neutral(model), step))
    pin.computeJointJacobians(model, data)
    poses = link_poses(chain, q)
    for name, pose, slides in zip(chain.names, poses, chain.prismatic, strict=True):
        index = model.getJointId(name)
        twist = data.J.reshape(6, -1)[:, model.joints[index].idx_v]
        np.testing.assert_allclose(pose[:3, 2], twist[:3] if slides else twist[3:], atol=1e-9)
        np.testing.assert_allclose(pose[:3, 3], data.oMi[index].translation, atol=1e-9)
    tool = data.oMf[model.getFrameId(f"{chain.names[chain.tool]}_link")].homogeneous
    np.testing.assert_allclose(poses[chain.tool] @ chain.tool_frame, tool, atol=1e-9)


def test_mjcf_offsets_references_includes_and_scenery(save):
    import mujoco

    arm = """<body pos="0 0 1" euler="20 30 0"><geom size="0.1"/>
      <joint name="a" axis="0 1 1" pos="0.1 0 0.2" ref="30"/>
      <joint name="b" type="slide" axis="1 0 0" ref="0.2"/><joint name="c" pos="0 0.3 0"/>
      <body name="tip" pos="0.3 0 0"><geom size="0.1"/>{}
      <joint name="d" axis="1 0 0" pos="0 0 0.1" ref="-45"/></body></body>"""
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{arm.format('')}</worldbody></mujoco>"
    )
    mesh = '<geom type="mesh" mesh="m" material="paint"/><site name="s" material="paint"/>'
    save(f"<mujoco><worldbody>{arm.format(mesh)}</worldbody></mujoco>", "arm.xml")
    scene = """<mujoco><include file="arm.xml"/><option gravity="0 1 -9"/>
      <asset><mesh name="m" file="gone.stl"/><texture name="t" type="2d" file="gone.png"/>
      <material name="paint" texture="t"/></asset>
      <worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>
      <actuator><motor joint="a"/></actuator><keyframe><key ctrl="1"/></keyframe></mujoco>"""
    chain = read_chain(save(scene, "scene.MJCF"), 4)
    data = mujoco.MjData(model)
    data.qpos = [0.3, -0.4, 1.1, 0.7]
    mujoco.mj_kinematics(model, data)
    tool = link_poses(chain, data.qpos)[chain.tool] @ chain.tool_frame
    np.testing.assert_allclose(tool[:3, 3], data.body("tip").xpos, atol=1e-12)
    np.testing.assert_allclose(tool[:3, :3].ravel(), data.body("tip").xmat, atol=1e-12)
    assert chain.gravity.tolist() == [0, 1, -9]


ARM = ["pan", "lift", "elbow", "wrist"]
PAIR = joint("l", "wrist", "prismatic") + joint("r", "wrist", "prismatic", '<mimic joint="l"/>')
FLOATING = urdf(joint("free", "base", "floating"), serial(ARM, "free"))
HAND = serial(["a1", "a2"], "wrist") + serial(["b1", "b2", "b3"], "wrist")


@pytest.mark.parametrize(
    ("extra", "joints", "expected"),
    [
        ("", 4, ARM),
        ("", ["q1", "q2", "q3", "q4"], ARM),
        ("", ["ur/Elbow", "ur/Lift", "ur/Pan", "ur/Wrist"], [f"ur/{n.title()}" for n in ARM]),
        (PAIR, 4, ARM),
        (PAIR, 5, [*ARM, "l"]),
        (PAIR, 6, [*ARM, "l", "r"]),
        (HAND, 4, ARM),
        (joint("Jaw", "wrist"), 4, ARM),
        (joint("head", "base"), 4, ARM),
        (joint("piston", "pan", extra='<mimic joint="lift"/>'), 4, ARM),
    ],
)
def test_finds_the_arm(extra, joints, expected, save):
    chain = read_chain(save(urdf(serial(ARM), extra)), joints)
    assert list(chain.names) == expected
    assert chain.tool == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_vendor_clutter_is_ignored(encoding, save):
    clutter = """<link name="world"/><gazebo><sensor:camera name="${é}"/></gazebo>
      <joint name="mount" type="fixed"><parent link="world"/><child link="base_link"/>
      <origin rpy="1.5707963267948966 0 0"/></joint>"""
    link = """<link name="pan_link"><inertial><mass value="-1"/></inertial><collision><geometry>
      <mesh filename="package://gone/a.dae"/></geometry></collision></link>"""
    text = urdf(serial(ARM), clutter).replace('<link name="pan_link"/>', link)
    chain = read_chain(save(text, encoding=encoding), 4)
    np.testing.assert_allclose(chain.translation[0], [0, -0.2, 0.1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "joints", "message"),
    [
        (urdf(serial(ARM)), 3, "chain of 3 joints.*pan, lift, elbow, wrist"),
        (urdf(serial(ARM)), 5, "chain of 5 joints"),
        (urdf(serial(ARM)), [], "chain of 0 joints"),
        (urdf(serial(ARM)), ["elbow", "lift", "pan", "rist"], "no joint rist"),
        (urdf(serial(ARM), serial(list("abcd"))), 4, "no single chain"),
        (FLOATING.replace("base_link", "world"), 4, "floating or ball joint, free"),
        (
            urdf(joint("a", "base"), joint("m", "a", extra='<mimic joint="a"/>'), joint("b", "m")),
            2,
            "mimic joint m",
        ),
        (urdf(joint("a", "base", extra='<origin xyz="${x} 0 0"/>')), 1, "xacro"),
        (urdf('<xacro:include filename="arm.xacro"/>'), 1, "xacro"),
        (urdf(joint("a", "nowhere")), 1, "not a valid robot"),
        (urdf(), 1, "no revolute or prismatic"),
        (urdf(serial(ARM))[:-3], 4, "not valid XML"),
        ("", 1, "not valid XML"),
        ("<sdf/>", 1, "starts with <sdf>"),
    ],
)
def test_mistakes_name_their_cause(text, joints, message, save):
    with pytest.raises(RobotError, match=message):
        read_chain(save(text), joints)


def test_missing_file(tmp_path):
    with pytest.raises(RobotError, match="Cannot open"):
        read_chain(tmp_path / "gone.urdf", 6)
