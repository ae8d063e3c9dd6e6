"""Put inertials, armature, damping and friction into the text of a URDF or MJCF file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from edgeelm.robot.twin.inertials import Inertial, numbers
from edgeelm.robot.xml_text import XmlText

Drives = dict[int, np.ndarray]  # for each joint of the model: armature, damping and dry friction


def mjcf_inertial(inertial: Inertial) -> dict[str, str]:
    """The attributes. MuJoCo would find the principal axes of a `fullinertia` only roughly."""
    import mujoco

    moments, axes = np.linalg.eigh(inertial.inertia)
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, (axes * np.linalg.det(axes)).ravel())
    values = inertial.centre, quaternion, inertial.mass, moments
    return dict(zip(("pos", "quat", "mass", "diaginertia"), map(numbers, values), strict=True))


def urdf_inertial(inertial: Inertial) -> dict[str, dict[str, str]]:
    """The children, and their attributes."""
    entries = zip(*np.triu_indices(3), strict=True)
    return {
        "origin": {"xyz": numbers(inertial.centre), "rpy": "0 0 0"},
        "mass": {"value": numbers(inertial.mass)},
        "inertia": {f"i{'xyz'[i]}{'xyz'[j]}": numbers(inertial.inertia[i, j]) for i, j in entries},
    }


def _tag(name: str, attributes: dict[str, str]) -> str:
    return tostring(Element(name, attributes)).decode().replace(" />", "/>")


def _children(body: Element, tag: str) -> Iterator[Element]:
    for child in body:
        if child.tag == tag:
            yield child
        elif child.tag == "frame":
            yield from _children(child, tag)


def edit_mjcf(text: XmlText, model: Any, inertials: dict[int, Inertial], drives: Drives) -> None:
    """Attributes on a joint itself override whatever its defaults class has."""
    bodies = [None, *(body for world in text.root.iter("worldbody") for body in world.iter("body"))]
    for body, inertial in inertials.items():
        element: Any = bodies[body]
        text.put(element, element.find("inertial"), _tag("inertial", mjcf_inertial(inertial)))
        for frame in element.findall("frame"):
            for stated in _children(frame, "inertial"):
                text.replace(stated, b"")
    for joint, values in drives.items():
        body = model.jnt_bodyid[joint]
        element = list(_children(bodies[body], "joint"))[joint - model.body_jntadr[body]]
        armature, damping, friction = map(numbers, values)
        text.set(element, armature=armature, damping=damping, frictionloss=friction)
    # An actuator's own armature and damping would be added to its joint's.
    geared = {
        key: "0"
        for element in [*text.root.iterfind("actuator/*"), *text.root.iterfind(".//default/*")]
        for key in ("armature", "damping")
        if key in element.attrib and element.tag not in ("joint", "tendon")
    }
    names = {model.joint(joint).name for joint in drives}
    for actuator in text.root.iterfind("actuator/*"):
        if actuator.get("joint", actuator.get("jointinparent")) in names:
            text.set(actuator, **geared)


def overrides_inertials(root: Element) -> bool:
    """Whether an MJCF's compiler settings would change the inertials that it states."""
    return any(
        compiler.get("inertiafromgeom") == "true" or float(compiler.get("settotalmass", -1)) > 0
        for compiler in root.iter("compiler")
    )


def respect_inertials(text: XmlText) -> None:
    for compiler in text.root.iter("compiler"):
        text.set(compiler, settotalmass=None)
        if compiler.get("inertiafromgeom") == "true":
            text.set(compiler, inertiafromgeom="auto")


def edit_urdf(text: XmlText, model: Any, inertials: dict[int, Inertial], drives: Drives) -> None:
    """URDF has no rotor inertia, so that is written as Isaac Gym's `armature`, and as Drake's."""
    named = {(element.tag, element.get("name")): element for element in text.root}
    for body, inertial in inertials.items():
        link = named["link", model.body(body).name]
        lines = (f"  {_tag(*part)}" for part in urdf_inertial(inertial).items())
        text.put(link, link.find("inertial"), "<inertial>", *lines, "</inertial>")
    for joint, (armature, damping, friction) in drives.items():
        element = named["joint", model.joint(joint).name]
        values = {"damping": damping, "friction": friction, "armature": armature}
        stated = {key: numbers(value) for key, value in values.items()}
        if (dynamics := element.find("dynamics")) is None:
            text.put_after(element[-1], _tag("dynamics", stated))
        else:
            text.set(dynamics, **stated)
        for transmission in text.root.iter("transmission"):
            parts = {part.tag: part for part in transmission.findall("actuator/*")}
            names = [part.get("name") for part in transmission.findall("joint")]
            if names == [element.get("name")] and "drake:rotor_inertia" in parts:
                gear = float(parts.get("drake:gear_ratio", Element("")).get("value", 1))
                text.set(parts["drake:rotor_inertia"], value=numbers(armature / gear**2))


def repoint(text: XmlText, old: Path, new: Path) -> None:
    """Make relative paths of meshes and textures lead from the folder `new` to the same files."""

    def from_new(name: str) -> str:
        if Path(name).is_absolute() or old.anchor != new.anchor:
            return (old / name).as_posix()
        return Path(os.path.relpath(old / name, new)).as_posix()

    compilers = list(text.root.iter("compiler"))
    settings = {key: value for compiler in compilers for key, value in compiler.items()}
    if text.root.tag == "robot":
        # MuJoCo's own tag in a URDF may name a folder in which to look for each file.
        folder, stripped = settings.get("meshdir"), settings.get("strippath") == "true"
        for element in text.root.iterfind(".//*[@filename]"):
            name = element.attrib["filename"]
            is_asset = element.tag in ("mesh", "texture") and "://" not in name
            if is_asset and (not folder or stripped or not (old / folder / name).exists()):
                text.set(element, filename=from_new(name))
        if folder:
            text.set(compilers[-1], meshdir=from_new(folder))
        return
    folders = {}
    for element in text.root.iter():
        if element.tag == "model" and "file" in element.attrib:
            text.set(element, file=from_new(element.attrib["file"]))
        elif any(key.startswith("file") for key in element.attrib):
            key = "texturedir" if element.tag == "texture" else "meshdir"
            folders[key] = from_new(settings.get(key, settings.get("assetdir", ".")))
    if folders and compilers:
        text.set(compilers[-1], **folders)
    elif folders:
        text.put(text.root, None, _tag("compiler", folders))
