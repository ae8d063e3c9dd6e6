"""Read an MJCF file, and keep on its joints and bodies what its actuators and shapes give them."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from edgeelm.robot.xml_file import write_xml

_SCENERY = (
    "keys", "sensors", "actuators", "equalities", "tendons", "pairs", "excludes", "tuples",
    "cameras", "lights", "skins", "flexes", "materials", "textures",
)  # fmt: skip


def mjcf_spec(root: Element, path: Path) -> Any:
    """A `mujoco.MjSpec` of the whole file, with those that it includes."""
    import mujoco

    # Served under a name ending in .xml, because MuJoCo picks its parser by the suffix.
    name = "__opened__.xml"
    served = {name: write_xml(root).encode()}
    return mujoco.MjSpec.from_file(str(path.resolve().parent / name), include=served)


def joint_equalities(spec: Any) -> list[Any]:
    """Those that tie the joint `name1` to the joint `name2`."""
    import mujoco

    return [tie for tie in spec.equalities if tie.type == mujoco.mjtEq.mjEQ_JOINT and tie.name2]


def remove_scenery(spec: Any) -> None:
    """Leave bodies, joints, sites and shapes, with their meshes."""
    for kind in _SCENERY:
        for element in getattr(spec, kind):
            spec.delete(element)
    for shape in [*spec.geoms, *spec.sites]:
        shape.material = ""


def strip_mjcf(spec: Any, masses: bool) -> None:
    """Leave bodies and joints, and with `masses` the shapes that give a moving body its mass."""
    _move_drives_to_joints(spec)
    remove_scenery(spec)
    for body in spec.bodies:
        for shape in body.geoms:
            if not (masses and _gives_mass(spec.compiler, body, shape)):
                spec.delete(shape)
    used = {name for shape in spec.geoms for name in (shape.meshname, shape.hfieldname)}
    for asset in [*spec.meshes, *spec.hfields]:
        if (asset.name or Path(asset.file).stem) not in used:
            spec.delete(asset)


def _gives_mass(compiler: Any, body: Any, shape: Any) -> bool:
    import mujoco

    rule, (first, last) = mujoco.mjtInertiaFromGeom, compiler.inertiagrouprange
    from_shapes = compiler.inertiafromgeom == rule.mjINERTIAFROMGEOM_TRUE or (
        compiler.inertiafromgeom == rule.mjINERTIAFROMGEOM_AUTO and not body.explicitinertial
    )
    weight = shape.density if np.isnan(shape.mass) else shape.mass
    # A base's mass moves nothing, unless it takes a share of a total that the file sets.
    while body.name != "world" and not (body.joints or compiler.settotalmass > 0):
        body = body.parent
    return bool(from_shapes and weight and first <= shape.group <= last and body.name != "world")


def _move_drives_to_joints(spec: Any) -> None:
    """Add each actuator's force range, armature and damping to its joint, through its gear."""
    import mujoco

    direct = mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT
    for joint in spec.joints:
        drives = [a for a in spec.actuators if a.trntype in direct and a.target == joint.name]
        for drive in drives:
            for name in ("armature", "damping"):  # Older MuJoCos' actuators have neither.
                geared = getattr(drive, name, 0.0) * drive.gear[0] ** 2
                setattr(joint, name, getattr(joint, name) + geared)
        if drives:
            total = sum(np.sort(drive.gear[0] * _force_range(drive)) for drive in drives)
            torque = np.clip(total, *_range(joint.actfrclimited, joint.actfrcrange))
            if np.isfinite(torque).all() and torque[0] < torque[1]:
                joint.actfrcrange, joint.actfrclimited = torque, mujoco.mjtLimited.mjLIMITED_TRUE


def _force_range(drive: Any) -> np.ndarray:
    import mujoco

    force = _range(drive.forcelimited, drive.forcerange)
    is_motor = (
        drive.gaintype == mujoco.mjtGain.mjGAIN_FIXED
        and drive.biastype == mujoco.mjtBias.mjBIAS_NONE
        and drive.dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR
    )
    if is_motor and drive.gainprm[0]:
        return np.clip(drive.gainprm[0] * _range(drive.ctrllimited, drive.ctrlrange), *force)
    return force


def _range(limited: Any, bounds: np.ndarray) -> np.ndarray:
    import mujoco

    if limited == mujoco.mjtLimited.mjLIMITED_FALSE or bounds[0] >= bounds[1]:
        return np.array([-np.inf, np.inf])
    return np.array(bounds)
