"""Open a URDF or MJCF file through MuJoCo, and read an arm's geometry from it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from edgeelm.errors import RobotError
from edgeelm.robot.chain import Chain
from edgeelm.robot.joint_tree import JointTree

MAX_FILE_BYTES = 20_000_000
MAX_LINKS = 1000
# MuJoCo refuses a moving link without mass, so such links get this much [kg].
TOKEN_MASS = 1e-6

_URDF_PARTS = {
    "robot": {"link", "joint"},
    "link": {"inertial"},
    "joint": {"parent", "child", "origin", "axis", "limit", "mimic"},
}
_MJCF_EXTRAS = (
    "keys", "sensors", "actuators", "equalities", "tendons", "pairs", "excludes", "tuples",
    "cameras", "lights", "skins", "flexes", "materials", "textures",
)  # fmt: skip


@dataclass(frozen=True)
class RobotFile:
    """A robot description with only its links and joints left.

    Attributes:
        model: The compiled `mujoco.MjModel`.
        joints: How the model's joints hang together.
        limits: Each URDF joint's `limit` attributes, as the file spells them.
    """

    model: Any
    joints: JointTree
    limits: dict[str, dict[str, str]]


def frame_along(axis: np.ndarray) -> np.ndarray:
    """(3, 3) the smallest rotation that takes z to `axis`."""
    import mujoco

    quaternion, frame = np.empty(4), np.empty(9)
    mujoco.mju_quatZ2Vec(quaternion, axis)
    mujoco.mju_quat2Mat(frame, quaternion)
    return frame.reshape(3, 3)


def read_chain(path: str | os.PathLike[str], joints: int | Sequence[str]) -> Chain:
    """Read the geometry of the joints that a log holds. All other joints are held at zero.

    Args:
        path: A URDF or MJCF file. It needs neither meshes nor masses.
        joints: The log's joint names, or their number. Names that the file has, letter case and
            a prefix aside, select those joints, and the chain keeps the log's spelling.
            Otherwise the chain is the file's main serial chain, under the file's names.

    Raises:
        RobotError: The file cannot be read, or it is unclear which of its joints are meant.
    """
    import mujoco

    robot = open_robot(path)
    model, tree = robot.model, robot.joints
    numbered = not isinstance(joints, int) and all(name.isdecimal() for name in joints)
    chosen = tree.select(len(joints) if numbered else joints)  # type: ignore[arg-type]
    order = sorted(chosen)
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[[j for j in range(model.njnt) if tree.one_axis[j]]]] = 0.0
    mujoco.mj_kinematics(model, data)

    def body_pose(joint: int) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3] = data.xmat[model.jnt_bodyid[joint]].reshape(3, 3)
        pose[:3, 3] = data.xpos[model.jnt_bodyid[joint]]
        return pose

    def joint_pose(joint: int) -> np.ndarray:
        pose = body_pose(joint)
        pose[:3, :3] = pose[:3, :3] @ frame_along(pose[:3, :3].T @ data.xaxis[joint])
        pose[:3, 3] = data.xanchor[joint]
        return pose

    # The base comes last, where a parent of -1 finds it.
    poses = np.array([*map(joint_pose, order), np.eye(4)])
    if not np.isfinite(poses).all():
        raise RobotError(f"{path} has an origin or axis that is not a finite number. Correct it.")
    parent = np.array(
        [next((order.index(a) for a in tree.ancestors(j) if a in chosen), -1) for j in order]
    )
    relative = np.linalg.inv(poses[parent]) @ poses[:-1]
    tool = order.index(tree.tool_joint(order))
    return Chain(
        names=tuple(chosen[j] for j in order),
        parent=parent,
        prismatic=model.jnt_type[order] == int(mujoco.mjtJoint.mjJNT_SLIDE),
        rotation=relative[:, :3, :3].copy(),
        translation=relative[:, :3, 3].copy(),
        gravity=model.opt.gravity.copy(),
        tool=tool,
        tool_frame=np.linalg.inv(poses[tool]) @ body_pose(order[tool]),
    )


def open_robot(path: str | os.PathLike[str], *, masses: bool = False) -> RobotFile:
    """Compile a URDF or MJCF file. Without `masses`, its inertias and shapes are never read."""
    import mujoco

    root = _parse_xml(Path(path))
    try:
        if root.tag == "robot":
            leaders = {
                joint.get("name", ""): mimic.get("joint", "")
                for joint in root.findall("joint")
                for mimic in joint.findall("mimic")
            }
            limits = {
                joint.get("name", ""): limit.attrib
                for joint in root.findall("joint")
                for limit in joint.findall("limit")
            }
            spec = mujoco.MjSpec.from_string(_bare_urdf(root, path, masses))
        else:
            folder, name = Path(path).resolve().parent, "__opened__.xml"
            # Served under a name ending in .xml, because MuJoCo picks its parser by the suffix.
            served = {name: ElementTree.tostring(root)}
            spec = mujoco.MjSpec.from_file(str(folder / name), include=served)
            limits = {}
            leaders = {
                equality.name1: equality.name2
                for equality in spec.equalities
                if equality.type == mujoco.mjtEq.mjEQ_JOINT and equality.name2
            }
        if len(spec.bodies) > MAX_LINKS:
            raise RobotError(f"{path} has over {MAX_LINKS} links. Give a file of the arm alone.")
        _strip(spec, masses)
        model = spec.compile()
    except RobotError:
        raise
    except ValueError as error:
        reason = " ".join(str(error).split()).removeprefix("Error: ")
        raise RobotError(f"{path} is not a valid robot ({reason}). Correct the file.") from None
    return RobotFile(model, _joint_tree(model, leaders, str(path)), limits)


def _parse_xml(path: Path) -> ElementTree.Element:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RobotError(
            f"Cannot open {path}: {error.strerror}. Give the path of a URDF or MJCF file."
        ) from None
    if len(text) > MAX_FILE_BYTES:
        raise RobotError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Give a URDF or MJCF file.")
    # Plain expat ignores namespaces, which the Gazebo tags of many URDFs leave undeclared.
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(text.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise RobotError(f"{path} is not valid XML ({error}). Give a URDF or MJCF file.") from None
    root = builder.close()
    if root.tag not in ("robot", "mujoco"):
        raise RobotError(
            f"{path} starts with <{root.tag}>. Give a URDF (<robot>) or MJCF (<mujoco>) file."
        )
    return root


def _bare_urdf(root: ElementTree.Element, path: object, masses: bool) -> str:
    """The URDF's links and joints, without the parts that MuJoCo may refuse and we never use."""
    has_macros = any(element.tag.startswith("xacro:") for element in root.iter())
    unused = {"limit", "mimic"} if masses else {"limit", "mimic", "inertial"}
    for element in [root, *root.findall("link"), *root.findall("joint")]:
        element[:] = [part for part in element if part.tag in _URDF_PARTS[element.tag] - unused]
    root.attrib = {"name": "robot"}
    text = ElementTree.tostring(root, encoding="unicode")
    if has_macros or "${" in text or "$(" in text:
        raise RobotError(f"{path} holds xacro macros. Expand them: xacro {path} > robot.urdf")
    for inertial in root.iter("inertial"):
        _align_inertia(inertial)
    return ElementTree.tostring(root, encoding="unicode")


def _align_inertia(inertial: ElementTree.Element) -> None:
    """Restate an inertia in its link's axes, because MuJoCo 3 misreads a turned one."""
    from scipy.spatial.transform import Rotation

    if (inertia := inertial.find("inertia")) is None:
        return
    keys = np.array([["i" + min(a + b, b + a) for a in "xyz"] for b in "xyz"])
    tensor = np.array([[float(inertia.get(key, 0)) for key in row] for row in keys])
    if np.linalg.eigvalsh(tensor)[0] < 1e-12:
        # Small parts often carry one placeholder in all six entries, which no real body has.
        tensor = np.diag(tensor.diagonal() + 1e-10)
    for origin in inertial.findall("origin"):
        angles = [float(angle) for angle in origin.attrib.pop("rpy", "0 0 0").split()]
        turn = Rotation.from_euler("xyz", angles).as_matrix()
        tensor = turn @ tensor @ turn.T
    inertia.attrib = dict(zip(map(str, keys.flat), map(str, tensor.flat), strict=True))


def _strip(spec: Any, masses: bool) -> None:
    shapes_give_mass = any(body.geoms and not body.explicitinertial for body in spec.bodies[1:])
    shapes = () if masses and shapes_give_mass else ("geoms", "meshes", "hfields")
    for kind in (*_MJCF_EXTRAS, *shapes):
        for element in getattr(spec, kind):
            spec.delete(element)
    for shape in [*spec.geoms, *spec.sites]:
        shape.material = ""
    spec.compiler.fusestatic = False
    spec.compiler.balanceinertia = True
    spec.compiler.boundmass = TOKEN_MASS
    spec.compiler.boundinertia = 1e-10


def _joint_tree(model: Any, leaders: dict[str, str], path: str) -> JointTree:
    import mujoco

    last_joint = [-1] * model.nbody
    parent = []
    for body in range(1, model.nbody):
        last_joint[body] = last_joint[model.body_parentid[body]]
        for _ in range(model.body_jntnum[body]):
            parent.append(last_joint[body])
            last_joint[body] = len(parent) - 1
    names = [model.joint(j).name or f"unnamed{j + 1}" for j in range(model.njnt)]
    one_axis = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
    return JointTree(
        path=path,
        names=names,
        parent=parent,
        one_axis=[int(kind) in one_axis for kind in model.jnt_type],
        leader={
            names.index(follower): names.index(leader)
            for follower, leader in leaders.items()
            if follower in names and leader in names
        },
    )
