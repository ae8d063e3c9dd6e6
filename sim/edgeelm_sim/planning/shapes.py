"""The room that each link takes up: convex shapes from the robot file, or else an estimate."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from edgeelm.errors import RobotError
from edgeelm.robot.mjcf import mjcf_spec
from edgeelm.robot.urdf_mjcf import open_robot
from edgeelm.robot.xml_file import read_xml
from edgeelm_sim.arm import Arm, stated_limits
from edgeelm_sim.links import owners, with_plausible_masses

MAX_MESH_BYTES = 100_000_000
_GIRTH = 0.06  # an estimated link's radius, over the length of the arm
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
# Every point of the unit sphere is within 15 degrees of one of these, and of a circle within 8.
_TURNS = np.arange(24) * np.pi / 12
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS]) / np.cos(np.pi / 24)
_RINGS = np.linspace(-np.pi / 2, np.pi / 2, 9)[:, None, None]
_SPHERE = 1.02 * (np.cos(_RINGS) * _CIRCLE + np.sin(_RINGS) * [0, 0, 1]).reshape(-1, 3)

Part = tuple[int, np.ndarray | None]  # a body, and points in its frame; None for a lost mesh


class Shape(NamedTuple):
    """The convex hull of `points` (k, 3), in the base's frame at q = 0. Link -1 is the base."""

    link: int
    points: np.ndarray


def read_shapes(arm: Arm) -> tuple[list[Shape], list[int]]:
    """The shapes, and the links for which they had to be estimated.

    Fingers are taken at every opening, and any other joint that is not driven at zero.
    """
    robot, root = open_robot(arm.path), read_xml(arm.path)
    model, tree = robot.model, robot.joints
    joints = [tree.names.index(name) for name in arm.names]
    owner, data = owners(model, joints), mujoco.MjData(model)
    parts = list(
        _urdf_parts(root, arm.path, model) if root.tag == "robot" else _mjcf_parts(root, arm.path)
    )
    fingers = [
        j for j in range(model.njnt)
        if tree.one_axis[j] and j not in joints and joints[arm.links.tool] in tree.ancestors(j)
    ]  # fmt: skip
    stated = stated_limits(robot, fingers)
    placed: list[list[np.ndarray]] = [[] for _ in parts]
    frames = []
    for opening in np.linspace(stated["lower"], stated["upper"], 5 if fingers else 1):
        data.qpos[model.jnt_qposadr[np.flatnonzero(tree.one_axis)]] = 0.0
        data.qpos[model.jnt_qposadr[fingers]] = opening
        mujoco.mj_kinematics(model, data)
        frames.append(data.xpos.copy())
        for poses, (body, points) in zip(placed, parts, strict=True):
            if points is not None:
                poses.append(points @ data.xmat[body].reshape(3, 3).T + data.xpos[body])
    shapes = [
        Shape(int(owner[body]), _hull(np.vstack(poses)))
        for poses, (body, _) in zip(placed, parts, strict=True)
        if poses
    ]
    # Beside links that have shapes, one with none is a mere frame, as between a wrist's axes.
    lost = {int(owner[body]) for body, points in parts if points is None}
    if not any(shape.link >= 0 for shape in shapes):
        lost |= set(range(len(joints)))
    own_frames = {link: np.vstack([f[owner == link] for f in frames]) for link in lost}
    return shapes + [_estimate(arm, link, own_frames[link]) for link in lost], sorted(lost)


def length(arm: Arm) -> float:
    """From the first joint through the others to the tool [m]."""
    links = with_plausible_masses(arm.links)
    carried = np.linalg.norm(links.offset[links.parent >= 0], axis=1).sum()
    return float(carried + np.linalg.norm(links.tip - links.anchor[links.tool]))


def _estimate(arm: Arm, link: int, frames: np.ndarray) -> Shape:
    """A thick skin around a link's joints, frames and centre of mass."""
    links = arm.links
    points = [links.anchor[links.parent == link]]
    if link >= 0:
        points += [frames, links.anchor[link], links.centre[link]]
    else:  # a column under the first joint
        points.append(points[0] * [1, 1, 0])
    if link == links.tool:
        points += [with_plausible_masses(links).tip, 2 * links.centre[link] - links.anchor[link]]
    skin = np.vstack(points)[:, None] + _GIRTH * length(arm) * _SPHERE
    return Shape(link, _hull(skin.reshape(-1, 3)))


def _hull(points: np.ndarray) -> np.ndarray:
    points = np.unique(points.round(7), axis=0)
    if np.linalg.svd(points - points.mean(0), compute_uv=False)[-1] < 1e-4 or len(points) < 4:
        points = (points[:, None] + 5e-4 * _CORNERS).reshape(-1, 3)  # a flat shape has no hull
    return points[ConvexHull(points).vertices]


def _rod(radius: float, half_length: float, end: np.ndarray) -> np.ndarray:
    return np.vstack([radius * end + [0, 0, z] for z in (-half_length, half_length)])


def _urdf_parts(root: Any, path: Path, model: Any) -> Iterator[Part]:
    for link in root.findall("link"):
        body = model.body(link.get("name")).id
        for element in link.findall("collision") or link.findall("visual"):
            origin = {} if (found := element.find("origin")) is None else found.attrib
            for shape in element.findall("geometry/*"):
                try:
                    points = _urdf_points(shape, path)
                    if points is not None:
                        turn = Rotation.from_euler("xyz", _numbers(origin, "rpy", "0 0 0"))
                        points = turn.apply(points) + _numbers(origin, "xyz", "0 0 0")
                except ValueError:
                    raise RobotError(
                        f"In {path}, the shape at line {shape.line} lacks a size or has a bad "
                        "number. Correct it."
                    ) from None
                yield body, points


def _numbers(element: Any, key: str, default: str = "nan") -> np.ndarray:
    return np.asarray_chkfinite(element.get(key, default).split(), float)


def _urdf_points(shape: Any, path: Path) -> np.ndarray | None:
    if shape.tag == "box":
        return _CORNERS * _numbers(shape, "size") / 2
    if shape.tag == "sphere":
        return _SPHERE * _numbers(shape, "radius")
    if shape.tag in ("cylinder", "capsule"):
        (radius,), (size,) = _numbers(shape, "radius"), _numbers(shape, "length")
        return _rod(radius, size / 2, _CIRCLE if shape.tag == "cylinder" else _SPHERE)
    # A package:// path is sought, by ever shorter tails, in the file's folder and those above.
    address = urlsplit(shape.get("filename", ""))
    words = Path(address.netloc + address.path).parts
    tails = [Path(*words[first:]) for first in range(len(words))]
    places = (folder / tail for tail in tails for folder in path.resolve().parents)
    points = next((_mesh(file) for file in places if file.is_file()), None)
    return None if points is None else points * _numbers(shape, "scale", "1 1 1")


@lru_cache(maxsize=64)
def _mesh(file: Path) -> np.ndarray | None:
    import trimesh

    if file.stat().st_size > MAX_MESH_BYTES:
        raise RobotError(f"{file} is over {MAX_MESH_BYTES // 10**6} MB. Give a collision mesh.")
    try:
        scene = trimesh.load_scene(file, process=False, skip_materials=True)
        metres = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
        return _hull(np.asarray_chkfinite(scene.to_mesh().vertices) * metres)
    except Exception:  # a mesh library raises nearly anything; the link is then estimated
        return None


def _mjcf_parts(root: Any, path: Path) -> Iterator[Part]:
    spec, kinds = mjcf_spec(root, path), mujoco.mjtGeom
    folder = path.parent / spec.meshdir
    meshes = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    for number, body in enumerate(_depth_first(spec.worldbody)):
        solid = [geom for geom in body.geoms if geom.contype or geom.conaffinity]
        for geom in solid or body.geoms:
            size, place = np.array(geom.size), np.array(geom.pos)
            quaternion, angles = geom.quat, (spec.compiler.degree, spec.compiler.eulerseq)
            if geom.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
                quaternion = spec.resolve_orientation(*angles, geom.alt)
            if np.isfinite(geom.fromto[0]):
                start, end = np.reshape(geom.fromto, (2, 3))
                quaternion, place = np.empty(4), (start + end) / 2
                mujoco.mju_quatZ2Vec(quaternion, end - start)
                is_rod = geom.type in (kinds.mjGEOM_CAPSULE, kinds.mjGEOM_CYLINDER)
                size[1:] = size[0]
                size[1 if is_rod else 2] = np.linalg.norm(end - start) / 2
            if geom.meshname in meshes:
                points = _mjcf_mesh(meshes[geom.meshname], folder)
            elif geom.type in (kinds.mjGEOM_PLANE, kinds.mjGEOM_HFIELD):
                continue
            else:
                points = {
                    kinds.mjGEOM_SPHERE: _SPHERE * size[0],
                    kinds.mjGEOM_ELLIPSOID: _SPHERE * size,
                    kinds.mjGEOM_CAPSULE: _rod(size[0], size[1], _SPHERE),
                    kinds.mjGEOM_CYLINDER: _rod(size[0], size[1], _CIRCLE),
                }.get(geom.type, _CORNERS * size)
            yield number, None if points is None else _turn(quaternion).apply(points) + place


def _depth_first(body: Any) -> Iterator[Any]:
    """In the order of a compiled model's bodies."""
    yield body
    for child in body.bodies:
        yield from _depth_first(child)


def _turn(quaternion: Any) -> Rotation:
    return Rotation.from_quat(np.roll(quaternion, -1))


def _mjcf_mesh(mesh: Any, folder: Path) -> np.ndarray | None:
    points: np.ndarray | None = np.reshape(mesh.uservert, (-1, 3))
    if mesh.file:
        points = _mesh(folder / mesh.file) if (folder / mesh.file).is_file() else None
    if points is None or not len(points):
        return None
    return _turn(mesh.refquat).inv().apply(points - mesh.refpos) * mesh.scale
