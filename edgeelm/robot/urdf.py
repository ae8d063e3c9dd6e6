"""Restate a URDF so that MuJoCo reads it as ROS's own parser, urdfdom, and Drake do."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from edgeelm.errors import RobotError
from edgeelm.robot.xml_file import Tag, write_xml

_GEOMETRY = {"joint": ("parent", "child", "origin", "axis"), "link": ()}
_DYNAMICS = {
    "joint": (*_GEOMETRY["joint"], "dynamics"),
    "link": ("inertial",),
    "inertial": ("origin", "mass", "inertia"),
}


def urdf_limits(root: Element) -> dict[str, dict[str, str]]:
    """Each joint's `limit` attributes. A continuous joint has no range, whatever it states."""
    return {
        joint.get("name", ""): {
            key: value
            for key, value in limit.items()
            if joint.get("type") != "continuous" or key not in ("lower", "upper")
        }
        for joint in root.findall("joint")
        if (limit := joint.find("limit")) is not None
    }


def urdf_leaders(root: Element) -> dict[str, str]:
    """For each mimic joint, the joint that it follows."""
    return {
        joint.get("name", ""): mimic.get("joint", "")
        for joint in root.findall("joint")
        if (mimic := joint.find("mimic")) is not None
    }


def urdf_spec(root: Element, path: object, masses: bool) -> Any:
    """A `mujoco.MjSpec` of the links and joints, and with `masses` of their dynamics."""
    import mujoco

    has_macros = any(element.tag.startswith("xacro:") for element in root.iter())
    transmissions = root.findall("transmission")
    root.attrib, root[:] = {"name": "robot"}, [part for part in root if part.tag in _GEOMETRY]
    for element in root:
        _keep_first(element, _DYNAMICS if masses else _GEOMETRY)
    text = write_xml(root)
    if has_macros or "${" in text or "$(" in text:
        raise RobotError(f"{path} holds xacro macros. Expand them: xacro {path} > robot.urdf")
    if root.find("link[@name='world']") is None and root.findall("joint/parent[@link='world']"):
        root.append(Tag("link", name="world"))
    for origin in root.findall("joint/origin[@quat_xyzw]"):
        origin.set("rpy", " ".join(map(str, roll_pitch_yaw(_take_rotation(origin)))))
    for inertial in root.iter("inertial"):
        _align_inertia(inertial)
    spec = mujoco.MjSpec.from_string(write_xml(root))
    armature = _armatures(root, transmissions) if masses else {}
    for joint in spec.joints:
        joint.armature = armature.get(joint.name, 0.0)
    return spec


def _keep_first(element: Element, parts: dict[str, tuple[str, ...]]) -> None:
    """Drop what we never use, and repeats: urdfdom reads only the first of each tag."""
    firsts = [element.find(tag) for tag in parts.get(element.tag, ())]
    element[:] = [part for part in element if part in firsts]
    for part in element:
        _keep_first(part, parts)


def numbers_in(element: Element, key: str, default: str, needed: bool = False) -> list[float]:
    """As many finite numbers as `default` has, or a ValueError that gives the line."""
    text, count = element.get(key, "" if needed else default), len(default.split())
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != count or not np.isfinite(values).all():
        raise invalid(element, f'{key}="{text}" should be like "{default}"')
    return values


def invalid(element: Element, problem: str) -> ValueError:
    return ValueError(f"{problem}, in <{element.tag}>, line {getattr(element, 'line', 0)}")


def rotation_of(origin: Element) -> np.ndarray:
    """(3, 3) an origin's `rpy`, or URDF 1.1's `quat_xyzw`."""
    from scipy.spatial.transform import Rotation

    angles = numbers_in(origin, "rpy", "0 0 0")
    quaternion = numbers_in(origin, "quat_xyzw", "0 0 0 1")
    if not any(quaternion):
        raise invalid(origin, "quat_xyzw is all zeros")
    if any(angles) and "quat_xyzw" in origin.attrib:
        raise invalid(origin, "both rpy and quat_xyzw are given")
    return (Rotation.from_euler("xyz", angles) * Rotation.from_quat(quaternion)).as_matrix()


def _take_rotation(origin: Element) -> np.ndarray:
    turn, origin.attrib = rotation_of(origin), {"xyz": origin.get("xyz", "0 0 0")}
    return turn


def roll_pitch_yaw(turn: np.ndarray) -> tuple[float, float, float]:
    """Roll is found after yaw is undone, which stays exact at a pitch of 90 degrees."""
    yaw = np.arctan2(turn[1, 0], turn[0, 0])
    x, y = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]]) @ turn[:2]
    return np.arctan2(-y[2], y[1]), np.arctan2(-turn[2, 0], x[0]), yaw


def _align_inertia(inertial: Element) -> None:
    """Restate an inertia in its link's axes, because MuJoCo 3 misreads a turned one."""
    if (inertia := inertial.find("inertia")) is None:
        inertial.append(inertia := Tag("inertia"))
    keys = np.array([["i" + min(a + b, b + a) for a in "xyz"] for b in "xyz"])
    tensor = np.array([[numbers_in(inertia, key, "0.0")[0] for key in row] for row in keys])
    if np.linalg.eigvalsh(tensor)[0] < 1e-12:
        # Small parts often carry one placeholder in all six entries, which no real body has.
        tensor = np.diag(tensor.diagonal() + 1e-10)
    for origin in inertial.findall("origin"):
        turn = _take_rotation(origin)
        tensor = turn @ tensor @ turn.T
    inertia.attrib = dict(zip(map(str, keys.flat), map(str, tensor.flat), strict=True))


def _armatures(root: Element, transmissions: list[Element]) -> dict[str, float]:
    """Rotor inertia at each joint: Isaac Gym's `armature`, or Drake's rotor times its gear^2."""
    found = {
        joint.get("name", ""): numbers_in(dynamics, "armature", "0.0")[0]
        for joint in root.findall("joint")
        for dynamics in joint.findall("dynamics")
    }
    for transmission in transmissions:
        stated = {part.tag: part for part in transmission.findall("actuator/*")}
        joint = transmission.find("joint")
        if joint is not None and "drake:rotor_inertia" in stated:
            (rotor,) = numbers_in(stated["drake:rotor_inertia"], "value", "0.0")
            (gear,) = numbers_in(stated.get("drake:gear_ratio", Tag("")), "value", "1.0")
            found[joint.get("name", "")] = rotor * gear**2
    return found
