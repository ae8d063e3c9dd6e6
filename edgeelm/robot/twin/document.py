"""The text of a twin: the robot's own file in the format wanted, with the identified values."""

import logging
from pathlib import Path

import numpy as np

from edgeelm.errors import RobotError
from edgeelm.robot.chain import Chain
from edgeelm.robot.mjcf import joint_equalities, mjcf_spec
from edgeelm.robot.pseudo_inertia import moved, pseudo_inertia
from edgeelm.robot.shapes import BodyShape, shapes_in
from edgeelm.robot.twin import conversion, editing
from edgeelm.robot.twin.inertials import Inertial, shared_out
from edgeelm.robot.urdf_mjcf import (
    TOKEN_MASS,
    RobotFile,
    at_zero,
    body_inertias,
    open_robot,
    poses,
    read_chain,
    reason_of,
)
from edgeelm.robot.xml_file import read_xml
from edgeelm.robot.xml_text import XmlText

_log = logging.getLogger("edgeelm")


def twin_document(chain: Chain, to: str, folder: Path) -> bytes:
    """A "urdf" or "mjcf" file for `folder`, with the chain's `inertia` and `drives`.

    The chain must be as `read_chain` found it in its `source`. With none, its geometry is written.
    """
    if chain.source is None:
        path, content = Path("arm.urdf"), conversion.chain_as_urdf(chain)
        framed = read_chain(path, chain.names, content)
    else:
        path, content = Path(chain.source["path"]).resolve(), chain.source["content"].tobytes()
        framed = chain
    # The world's frame is the one in which all descriptions of the arm agree.
    frames = dict(zip(framed.names, framed.poses_at_zero(), strict=True))
    in_world = moved(
        pseudo_inertia(np.asarray(chain.inertia)), np.array([frames[name] for name in chain.names])
    )
    content = _with_values(path, _spelled_out(path, content), chain, in_world)
    if (read_xml(path, content).tag == "robot") != (to == "urdf"):
        content = _converted(path, content, chain)
    text = XmlText(content)
    editing.repoint(text, path.parent, folder.resolve())
    return text.edited()


def _opened(path: Path, content: bytes) -> tuple[RobotFile, bool]:
    """The robot, and whether its masses could be read."""
    try:
        return open_robot(path, masses=True, content=content), True
    except RobotError:
        return open_robot(path, content=content), False


def _spelled_out(path: Path, content: bytes) -> bytes:
    """An MJCF that builds bodies from other files or by repetition, with each of them written."""
    root = read_xml(path, content)
    makers = "attach", "replicate", "composite", "flexcomp"
    if root.tag == "robot" or not any(element.tag in makers for element in root.iter()):
        return content
    try:
        spec = mjcf_spec(root, path)
        spec.compile()
        return spec.to_xml().encode()
    except ValueError as error:
        reason = reason_of(error)
        raise RobotError(
            f"{path} builds on other files, and cannot be compiled ({reason}). Put them back."
        ) from None


def _with_values(path: Path, content: bytes, chain: Chain, in_world: np.ndarray) -> bytes:
    (robot, weighed), text = _opened(path, content), XmlText(content)
    model, data = robot.model, at_zero(robot)
    joints = robot.joints.numbers(chain.names)
    changed = shared_out(model, data, dict(zip(joints, in_world, strict=True)))
    is_mjcf = text.root.tag == "mujoco"
    if not weighed or (is_mjcf and editing.overrides_inertials(text.root)):
        # What the file says of the other bodies cannot stay: it is invalid, or would change.
        others = [
            b for b in range(1, model.nbody) if not weighed or model.body_mass[b] > TOKEN_MASS
        ]
        changed = dict(zip(others, body_inertias(model, data)[others], strict=True)) | changed
        editing.respect_inertials(text)
    to_body = np.linalg.inv(poses(data.xpos, data.xmat))
    inertials = {body: Inertial.of(moved(J, to_body[body])) for body, J in changed.items()}
    edit = editing.edit_mjcf if is_mjcf else editing.edit_urdf
    edit(text, model, inertials, dict(zip(joints, chain.drives, strict=True)))  # type: ignore[arg-type]
    return text.edited()


def _converted(path: Path, content: bytes, chain: Chain) -> bytes:
    robot, root = open_robot(path, masses=True, content=content), read_xml(path, content)
    data, shapes = at_zero(robot), shapes_in(root, path, robot.model)
    for shape in shapes:
        if shape.kind == "invalid":
            _log.warning(f"A shape is left out: {shape.name}. That changes no dynamics.")
    shapes = [shape for shape in shapes if shape.size.all()]
    if root.tag == "mujoco":
        spec = mjcf_spec(root, path)  # which owns its equalities
        ties = [tie for tie in joint_equalities(spec) if tie.active]
        if curved := [tie.name1 for tie in ties if tie.data[2:5].any()]:
            _log.warning(f"URDF cannot tie {curved[0]} to a polynomial. It gets the linear part.")
        return conversion.as_urdf(robot, data, shapes, ties, root.get("model", "arm"))
    meshes = {shape.name: shape for shape in shapes if shape.kind == "mesh"}
    if lost := sorted(
        name for name, shape in meshes.items() if not _mujoco_reads(path.parent, shape)
    ):
        _log.warning(
            f"{len(lost)} meshes, such as {Path(lost[0]).name}, are missing or not in a format "
            "that MuJoCo reads (binary STL, OBJ), and are left out. That changes no dynamics."
        )
    shapes = [shape for shape in shapes if shape.name not in lost]
    return conversion.as_mjcf(robot, data, shapes, root, list(robot.joints.select(chain.names)))


def _mujoco_reads(folder: Path, mesh: BodyShape) -> bool:
    import mujoco

    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", file=str(folder / mesh.name), scale=mesh.size)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    try:
        return Path(mesh.name).suffix.lower() in (".stl", ".obj", ".msh") and bool(spec.compile())
    except ValueError:
        return False
