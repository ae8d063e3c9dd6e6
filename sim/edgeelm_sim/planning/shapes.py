"""The room that each link takes up: convex shapes from the robot file, or else an estimate."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from edgeelm.errors import RobotError
from edgeelm.robot.shapes import BodyShape, shapes_in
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
    robot = open_robot(arm.path)
    model, tree = robot.model, robot.joints
    joints = [tree.names.index(name) for name in arm.names]
    owner, data = owners(model, joints), mujoco.MjData(model)
    parts = list(_parts(arm.path, model))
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


def _parts(path: Path, model: Any) -> Iterator[Part]:
    """A body's collision shapes, or if it has none those that are only seen."""
    shapes = [shape for shape in shapes_in(read_xml(path), path, model) if shape.kind != "site"]
    solid = {shape.body for shape in shapes if shape.collides}
    for shape in shapes:
        if shape.collides or shape.body not in solid:
            points = _points(shape, path)
            yield shape.body, None if points is None else _moved(points, shape.pose)


def _moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def _points(shape: BodyShape, path: Path) -> np.ndarray | None:
    if shape.kind == "invalid":
        raise RobotError(f"{path} has a shape that cannot be read ({shape.name}). Correct it.")
    if shape.kind in ("cylinder", "capsule"):
        end = shape.size[0] * (_CIRCLE if shape.kind == "cylinder" else _SPHERE)
        return np.vstack([np.add(end, [0, 0, z]) for z in (-shape.size[1], shape.size[1])])
    if shape.kind != "mesh":
        return shape.size * (_CORNERS if shape.kind == "box" else _SPHERE)
    file = path.resolve().parent / shape.name
    points = _mesh(file) if file.is_file() else shape.vertices
    if points is None or not len(points):
        return None
    return shape.size * _moved(points, shape.reference)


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
