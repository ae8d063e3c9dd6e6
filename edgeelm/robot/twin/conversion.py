"""Write a robot in the other format, or a bare chain as a URDF.

MuJoCo's own writer keeps six digits, needs every mesh, and writes no URDF.
"""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import moved
from edgeelm.robot.shapes import BodyShape, pose_of
from edgeelm.robot.twin.editing import mjcf_inertial, urdf_inertial
from edgeelm.robot.twin.inertials import Inertial, numbers
from edgeelm.robot.urdf import roll_pitch_yaw
from edgeelm.robot.urdf_mjcf import TOKEN_MASS, RobotFile, body_inertias, frame_along, poses

# A URDF joint must state limits. A "continuous" one need not, but Pinocchio then wants two numbers.
_NO_LIMIT = 1e6


def _text(root: Element) -> bytes:
    indent(root)
    return tostring(root).replace(b" />", b"/>") + b"\n"


def _origin(parent: Element, pose: np.ndarray) -> None:
    angles = roll_pitch_yaw(pose[:3, :3])
    SubElement(parent, "origin", xyz=numbers(pose[:3, 3].round(13)), rpy=numbers(*angles))


def _upright(gravity: np.ndarray) -> np.ndarray:
    """(4, 4) the world's pose in a frame in which gravity is along -z, as URDF has it."""
    return poses(np.zeros((1, 3)), frame_along(-gravity).T)[0]


class _Urdf:
    """Links are added with their poses in the world, at the joints' zeros."""

    def __init__(self, name: str, gravity: np.ndarray) -> None:
        self.root = Element("robot", name=name)
        self.links = {"world": SubElement(self.root, "link", name="world")}
        self.poses = {"world": np.linalg.inv(_upright(gravity))}

    def add(self, name: str, pose: np.ndarray, parent: str, joint: str, kind: str) -> Element:
        """A link, and the joint that carries it, which is returned."""
        self.links[name], self.poses[name] = SubElement(self.root, "link", name=name), pose
        element = SubElement(self.root, "joint", name=joint, type=kind)
        SubElement(element, "parent", link=parent)
        SubElement(element, "child", link=name)
        _origin(element, np.linalg.solve(self.poses[parent], pose))
        return element

    def unused(self, name: str) -> str:
        return self.unused(name + "_") if name in self.links else name

    def show(self, link: str, shape: BodyShape, world_pose: np.ndarray) -> None:
        """A capsule becomes a cylinder with two spheres. What else URDF lacks is left out."""
        if shape.kind == "capsule":
            self.show(link, shape._replace(kind="cylinder"), world_pose)
            for end in -shape.size[1], shape.size[1]:
                tip = world_pose @ pose_of([0, 0, end], np.eye(3))
                self.show(link, shape._replace(kind="sphere"), tip)
        if shape.kind in ("capsule", "ellipsoid") or (shape.kind == "mesh" and not shape.name):
            return
        if shape.kind == "mesh":
            offset, turn = shape.size * shape.reference[:3, 3], shape.reference[:3, :3]
            world_pose = world_pose @ pose_of(offset, turn)
        sizes = {
            "box": {"size": numbers(2 * shape.size)},
            "sphere": {"radius": numbers(shape.size[0])},
            "cylinder": {"radius": numbers(shape.size[0]), "length": numbers(2 * shape.size[-1])},
            "mesh": {"filename": shape.name, "scale": numbers(shape.size)},
        }
        for tag in ("visual", "collision")[: 1 + shape.collides]:
            part = SubElement(self.links[link], tag)
            _origin(part, np.linalg.solve(self.poses[link], world_pose))
            SubElement(SubElement(part, "geometry"), shape.kind, sizes[shape.kind])
            if tag == "visual":
                material = SubElement(part, "material", name=f"rgba {shape.colour}")
                SubElement(material, "color", rgba=shape.colour)


def _movable(
    joint: Element,
    axis: np.ndarray,
    limits: Any = (-_NO_LIMIT, _NO_LIMIT),
    effort: float = _NO_LIMIT,
) -> None:
    SubElement(joint, "axis", xyz=numbers(axis))
    lower, upper, most, fastest = map(numbers, (*limits, effort, _NO_LIMIT))
    SubElement(joint, "limit", lower=lower, upper=upper, effort=most, velocity=fastest)


def chain_as_urdf(chain: Chain) -> bytes:
    """Kinematics only, with a ball at each joint and a rod to the next, which nothing touches."""
    urdf, frames = _Urdf("arm", chain.gravity), chain.poses_at_zero()
    radius = 0.03 * max(np.linalg.norm(chain.translation, axis=1).sum(), 0.5)
    for j, (name, frame) in enumerate(zip(chain.names, frames, strict=True)):
        link, kind = f"link{j + 1}", "prismatic" if chain.prismatic[j] else "revolute"
        parent = f"link{chain.parent[j] + 1}" if chain.parent[j] >= 0 else "world"
        _movable(urdf.add(link, frame, parent, name, kind), np.eye(3)[2])
        urdf.show(link, BodyShape(0, frame, "sphere", np.array([1.3 * radius])), frame)
        reach = frame[:3, 3] - urdf.poses[parent][:3, 3]
        if (length := np.linalg.norm(reach)) > radius:
            middle = pose_of(frame[:3, 3] - reach / 2, frame_along(reach))
            urdf.show(
                parent, BodyShape(0, middle, "cylinder", np.array([radius, length / 2])), middle
            )
    return _text(urdf.root)


def _mimic(urdf: _Urdf, model: Any, tie: Any) -> None:
    """MuJoCo's equality holds between the joints' distances from their `ref`."""
    joints = {joint.get("name"): joint for joint in urdf.root.findall("joint")}
    if tie.name1 in joints and tie.name2 in joints:
        own, leaders = (model.joint(name).qpos0[0] for name in (tie.name1, tie.name2))
        offset, multiplier = (
            numbers(own + tie.data[0] - tie.data[1] * leaders),
            numbers(tie.data[1]),
        )
        SubElement(
            joints[tie.name1], "mimic", joint=tie.name2, multiplier=multiplier, offset=offset
        )


def as_urdf(
    robot: RobotFile, data: Any, shapes: Sequence[BodyShape], ties: Sequence[Any], name: str
) -> bytes:
    """A link's frame lies on its joint. Ball and free joints are fixed, and sites become links.

    `ties` are the equalities between joints, which become mimics.
    """
    import mujoco

    model, tree = robot.model, robot.joints
    urdf, links = _Urdf(name, model.opt.gravity), ["world"]
    frames, inertias = poses(data.xpos, data.xmat), body_inertias(model, data)
    for body in range(1, model.nbody):
        parent, own = links[model.body_parentid[body]], model.body(body).name or f"body{body}"
        joints = [j for j in np.flatnonzero(model.jnt_bodyid == body) if tree.one_axis[j]]
        links.append(link := urdf.unused(own))
        if not joints:
            urdf.add(link, frames[body], parent, f"{link}_fixed", "fixed")
        for j in joints:
            slides, frame = (
                model.jnt_type[j] == int(mujoco.mjtJoint.mjJNT_SLIDE),
                frames[body].copy(),
            )
            frame[:3, 3] = data.xanchor[j]
            child = link if j == joints[-1] else urdf.unused(f"{tree.names[j]}_link")
            joint = urdf.add(
                child, frame, parent, tree.names[j], "prismatic" if slides else "revolute"
            )
            limits = model.jnt_range[j] if model.jnt_limited[j] else (-_NO_LIMIT, _NO_LIMIT)
            effort = np.abs(model.jnt_actfrcrange[j]).min() or _NO_LIMIT
            _movable(joint, frame[:3, :3].T @ data.xaxis[j], limits, effort)
            dof, parent = model.jnt_dofadr[j], child
            drive = model.dof_damping[dof], model.dof_frictionloss[dof], model.dof_armature[dof]
            keys = "damping", "friction", "armature"
            SubElement(joint, "dynamics", dict(zip(keys, map(numbers, drive), strict=True)))
        if model.body_mass[body] > TOKEN_MASS:
            inertial = Inertial.of(moved(inertias[body], np.linalg.inv(urdf.poses[link])))
            element = SubElement(urdf.links[link], "inertial")
            element.extend(Element(*part) for part in urdf_inertial(inertial).items())
    for shape in shapes:
        pose = frames[shape.body] @ shape.pose
        if shape.kind == "site":
            link = urdf.unused(shape.name)
            urdf.add(link, pose, links[shape.body], f"{link}_fixed", "fixed")
        else:
            urdf.show(links[shape.body], shape, pose)
    for tie in ties:
        _mimic(urdf, model, tie)
    return _text(urdf.root)


def _placement(pose: np.ndarray) -> dict[str, str]:
    quaternion = np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1)
    return {"pos": numbers(pose[:3, 3].round(13)), "quat": numbers(quaternion.round(13))}


def as_mjcf(
    robot: RobotFile, data: Any, shapes: Sequence[BodyShape], urdf: Element, driven: Sequence[int]
) -> bytes:
    """With a motor on each `driven` joint. Floating joints are fixed, and mimics are equalities."""
    import mujoco

    model, tree, root = robot.model, robot.joints, Element("mujoco", model=urdf.get("name", "arm"))
    SubElement(root, "compiler", angle="radian", inertiafromgeom="false")
    SubElement(root, "option", integrator="implicitfast")
    assets, bodies = SubElement(root, "asset"), [SubElement(root, "worldbody")]
    frames = poses(data.xpos, data.xmat)
    inertias = moved(body_inertias(model, data), np.linalg.inv(frames))
    for body in range(1, model.nbody):
        parent = model.body_parentid[body]
        placement = _placement(np.linalg.solve(frames[parent], frames[body]))
        bodies.append(
            SubElement(bodies[parent], "body", {"name": model.body(body).name} | placement)
        )
        if model.body_mass[body] > TOKEN_MASS or model.body_jntnum[body]:
            SubElement(bodies[-1], "inertial", mjcf_inertial(Inertial.of(inertias[body])))
    for j in np.flatnonzero(tree.one_axis).tolist():
        dof, limits = model.jnt_dofadr[j], robot.limits_of(j)
        values = {"axis": model.jnt_axis[j], "armature": model.dof_armature[dof]}
        values |= {"damping": model.dof_damping[dof], "frictionloss": model.dof_frictionloss[dof]}
        lower, upper = (limits.get(key, 0.0) for key in ("lower", "upper"))
        if -_NO_LIMIT < lower < upper:
            values["range"] = [lower, upper]
        kind = "slide" if model.jnt_type[j] == int(mujoco.mjtJoint.mjJNT_SLIDE) else "hinge"
        stated = {"name": tree.names[j], "type": kind} | {k: numbers(v) for k, v in values.items()}
        bodies[model.jnt_bodyid[j]].insert(1, Element("joint", stated))
    meshes: dict[tuple[str, str], str] = {}
    for shape in shapes:
        form = {"size": numbers(shape.size)}
        if shape.kind == "mesh":
            form = {"mesh": meshes.setdefault((shape.name, form["size"]), f"mesh{len(meshes)}")}
        # A URDF's collision shapes often overlap, so they touch other things, but not each other.
        form |= {"contype": "0"} | ({"group": "3"} if shape.collides else {"conaffinity": "0"})
        stated = {"type": shape.kind, **_placement(shape.pose), **form, "rgba": shape.colour}
        holder = bodies[shape.body]
        holder.insert(len(holder) - len(holder.findall("body")), Element("geom", stated))
    for (file, scale), name in meshes.items():
        SubElement(assets, "mesh", name=name, file=file, scale=scale)
    equalities, actuators = SubElement(root, "equality"), SubElement(root, "actuator")
    for joint in urdf.findall("joint"):
        for mimic in joint.findall("mimic")[:1]:
            pair = {"joint1": joint.get("name", ""), "joint2": mimic.get("joint", "")}
            if set(pair.values()) <= set(tree.names):
                polynomial = f"{mimic.get('offset', 0)} {mimic.get('multiplier', 1)} 0 0 0"
                SubElement(equalities, "joint", pair, polycoef=polynomial)
    for j in driven:
        SubElement(actuators, "motor", name=tree.names[j], joint=tree.names[j])
    root[:] = [section for section in root if len(section) or section.attrib]
    return _text(root)
