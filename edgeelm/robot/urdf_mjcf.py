"""Open a URDF or MJCF file through MuJoCo, and read an arm's geometry from it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import RobotError
from edgeelm.robot.chain import Chain
from edgeelm.robot.joint_tree import JointTree
from edgeelm.robot.mjcf import joint_equalities, mjcf_spec, strip_mjcf
from edgeelm.robot.pseudo_inertia import inertial_parameters, moved, pseudo_inertia
from edgeelm.robot.source import read_source
from edgeelm.robot.urdf import urdf_leaders, urdf_limits, urdf_spec
from edgeelm.robot.xml_file import read_xml

MAX_LINKS = 1000
# MuJoCo refuses a moving link without mass, so such links get this much [kg].
TOKEN_MASS = 1e-6


@dataclass(frozen=True)
class RobotFile:
    """A robot description with only its links and joints left.

    Attributes:
        model: The compiled `mujoco.MjModel`. An MJCF's actuators are folded into its joints'
            `jnt_actfrcrange`, `dof_armature` and `dof_damping`.
        joints: How the model's joints hang together.
        limits: Each URDF joint's `limit` attributes, as the file spells them.
    """

    model: Any
    joints: JointTree
    limits: dict[str, dict[str, str]]

    def limits_of(self, joint: int) -> dict[str, float]:
        """Those of a URDF joint's lower, upper, effort and velocity that are stated and finite."""
        name, found = self.joints.names[joint], {}
        for key, text in self.limits.get(name, {}).items():
            try:
                if key in ("lower", "upper", "effort", "velocity") and np.isfinite(float(text)):
                    found[key] = float(text)
            except ValueError:
                raise RobotError(
                    f"In {self.joints.path}, {name} has the limit {key}={text!r}. Give a number."
                ) from None
        return found


def frame_along(axis: np.ndarray) -> np.ndarray:
    """(3, 3) the smallest rotation that takes z to `axis`."""
    import mujoco

    quaternion, frame = np.empty(4), np.empty(9)
    mujoco.mju_quatZ2Vec(quaternion, axis)
    mujoco.mju_quat2Mat(frame, quaternion)
    return frame.reshape(3, 3)


def at_zero(robot: RobotFile) -> Any:
    """A `mujoco.MjData` with the poses of everything when each joint is at zero."""
    import mujoco

    data = mujoco.MjData(robot.model)
    data.qpos[robot.model.jnt_qposadr[robot.joints.one_axis]] = 0.0
    mujoco.mj_kinematics(robot.model, data)
    return data


def poses(positions: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """(count, 4, 4) from MuJoCo's arrays."""
    result = np.tile(np.eye(4), (len(positions), 1, 1))
    result[:, :3, :3], result[:, :3, 3] = rotations.reshape(-1, 3, 3), positions
    return result


def body_inertias(model: Any, data: Any) -> np.ndarray:
    """(bodies, 4, 4) pseudo-inertias in the world's frame."""
    own = np.zeros((model.nbody, 10))
    own[:, [0, 4, 6, 9]] = np.column_stack([model.body_mass, model.body_inertia])
    return moved(pseudo_inertia(own), poses(data.xipos, data.ximat))


def read_chain(
    path: str | os.PathLike[str], joints: int | Sequence[str], content: bytes | None = None
) -> Chain:
    """Read the geometry of the joints that a log holds. All other joints are held at zero.

    Args:
        path: A URDF or MJCF file. It needs neither meshes nor masses.
        joints: The log's joint names, or their number. Names that the file has, letter case and
            a prefix aside, select those joints, and the chain keeps the log's spelling.
            Otherwise the chain is the file's main serial chain, under the file's names.
        content: The file's bytes, if they are not to be read from `path`.

    Raises:
        RobotError: The file cannot be read, or it is unclear which of its joints are meant.
    """
    import mujoco

    try:
        robot = open_robot(path, masses=True, content=content)
    except RobotError:  # masses are only a prior, so an arm can do without them
        robot = open_robot(path, content=content)
    model, tree = robot.model, robot.joints
    numbered = not isinstance(joints, int) and all(name.isdecimal() for name in joints)
    chosen = tree.select(len(joints) if numbered else joints)  # type: ignore[arg-type]
    order = sorted(chosen)
    data = at_zero(robot)
    body_poses = poses(data.xpos, data.xmat)[model.jnt_bodyid]

    def joint_pose(joint: int) -> np.ndarray:
        pose = body_poses[joint].copy()
        pose[:3, :3] = pose[:3, :3] @ frame_along(pose[:3, :3].T @ data.xaxis[joint])
        pose[:3, 3] = data.xanchor[joint]
        return pose

    # The base comes last, where a parent of -1 finds it.
    frames = np.array([*map(joint_pose, order), np.eye(4)])
    if not np.isfinite(frames).all():
        raise RobotError(f"{path} has an origin or axis that is not a finite number. Correct it.")
    parent = np.array(
        [next((order.index(a) for a in tree.ancestors(j) if a in chosen), -1) for j in order]
    )
    relative = np.linalg.inv(frames[parent]) @ frames[:-1]
    tool = order.index(tree.tool_joint(order))
    inertia = _link_inertias(model, data, order, frames[:-1])
    drives = np.column_stack([model.dof_armature, model.dof_damping, model.dof_frictionloss])
    fixed = model.body_weldid == model.body_weldid[model.jnt_bodyid[order[tool]]]
    points = np.vstack([data.xpos[fixed], data.site_xpos[fixed[model.site_bodyid]]])
    tip = points[np.linalg.norm(points - frames[tool, :3, 3], axis=1).argmax()]
    weighed = inertia.any() and np.isfinite(inertia).all()
    return Chain(
        names=tuple(chosen[j] for j in order),
        parent=parent,
        prismatic=model.jnt_type[order] == int(mujoco.mjtJoint.mjJNT_SLIDE),
        rotation=relative[:, :3, :3].copy(),
        translation=relative[:, :3, 3].copy(),
        gravity=model.opt.gravity.copy(),
        tool=tool,
        tool_frame=np.linalg.inv(frames[tool]) @ body_poses[order[tool]],
        tip=np.linalg.solve(body_poses[order[tool]], [*tip, 1.0])[:3],
        inertia=inertia if weighed else None,
        drives=np.nan_to_num(drives[model.jnt_dofadr[order]]).clip(0) if weighed else None,
        source=read_source(path) if content is None else None,
    )


def _link_inertias(model: Any, data: Any, joints: list[int], frames: np.ndarray) -> np.ndarray:
    """(joints, 10) parameters of all the bodies that ride on each joint, in that joint's frame."""
    bodies = body_inertias(model, data)
    links, owner = np.zeros((len(joints), 4, 4)), np.full(model.nbody, -1)
    for body in range(1, model.nbody):
        moved_by = np.flatnonzero(model.jnt_bodyid[joints] == body)
        link = owner[body] = moved_by[-1] if len(moved_by) else owner[model.body_parentid[body]]
        if link >= 0 and model.body_mass[body] > TOKEN_MASS:
            links[link] += bodies[body]
    return inertial_parameters(moved(links, np.linalg.inv(frames)))


def reason_of(error: ValueError) -> str:
    """MuJoCo's message, on one line."""
    return " ".join(str(error).split()).removeprefix("Error: ")


def open_robot(
    path: str | os.PathLike[str], *, masses: bool = False, content: bytes | None = None
) -> RobotFile:
    """Compile a URDF or MJCF file.

    Args:
        path: The file. Only meshes that give a moving body of an MJCF its mass are opened.
        masses: Also read inertias, damping, friction and rotor inertia. A link that states no
            mass has `TOKEN_MASS`.
        content: The file's bytes, if they are not to be read from `path`.

    Raises:
        RobotError: The file is invalid, or with `masses` its inertias are, or need a lost mesh.
    """
    root = read_xml(Path(path), content)
    try:
        if root.tag == "robot":
            leaders, limits = urdf_leaders(root), urdf_limits(root)
            spec = urdf_spec(root, path, masses)
        else:
            spec = mjcf_spec(root, Path(path))
            leaders, limits = {tie.name1: tie.name2 for tie in joint_equalities(spec)}, {}
        if len(spec.bodies) > MAX_LINKS:
            raise RobotError(f"{path} has over {MAX_LINKS} links. Give a file of the arm alone.")
        if root.tag == "mujoco":
            strip_mjcf(spec, masses)
        compiler = spec.compiler
        compiler.fusestatic, compiler.balanceinertia = False, True
        compiler.boundmass = max(compiler.boundmass * masses, TOKEN_MASS)
        compiler.boundinertia = max(compiler.boundinertia * masses, 1e-10)
        model = spec.compile()
    except RobotError:
        raise
    except ValueError as error:
        reason = reason_of(error)
        raise RobotError(f"{path} is not a valid robot ({reason}). Correct the file.") from None
    return RobotFile(model, _joint_tree(model, leaders, str(path)), limits)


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
