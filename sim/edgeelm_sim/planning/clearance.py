"""How near an arm comes to itself and to what is around it, by MuJoCo's convex distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm
from edgeelm_sim.links import link_spec
from edgeelm_sim.planning.shapes import length, read_shapes

_MARGIN = 0.04  # over the length of the arm
_OFF_STOPS = 0.15  # [rad]
_POSES = 200  # that show how far apart two parts can get


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """In the base's frame [m]. A box is two opposite corners: x, y, z, x, y, z.

    Attributes:
        floor: The height of the mounting plane; None if there is none.
        avoid: Boxes to keep out of.
        within: A box to stay inside.
        margin: The room to leave; by default 4% of the arm's length.
    """

    floor: float | None = 0.0
    avoid: Sequence[Sequence[float]] = ()
    within: Sequence[float] | None = None
    margin: float | None = None

    def __post_init__(self) -> None:
        for box in (*self.avoid, *([] if self.within is None else [self.within])):
            if (
                len(box) != 6
                or not np.isfinite(box).all()
                or not np.ptp(corners(box), axis=0).all()
            ):
                raise InputError(
                    f"A box is two opposite corners, x,y,z,x,y,z in metres; got {list(box)}."
                )
        if self.floor is not None and not np.isfinite(self.floor):
            raise InputError(f"floor must be a height in metres; got {self.floor}.")
        if self.margin is not None and not 0 < self.margin <= 1:
            raise InputError(f"margin must be above 0 and at most 1 m; got {self.margin}.")


def corners(box: Sequence[float]) -> np.ndarray:
    """(2, 3) the lowest corner and the highest."""
    return np.sort(np.reshape(np.asarray(box, float), (2, 3)), axis=0)


class Clearance:
    """The gaps between parts: the links, then the base, then each thing around the arm.

    Two links on one joint are left to that joint's limits. Parts that never get far apart, such
    as a shoulder and the table, keep half of the gap that they usually have.

    Attributes:
        needed: (parts, parts) the least gap allowed [m]; it is negative where hulls must overlap.
        notes: What the user should know.
    """

    def __init__(self, arm: Arm, surroundings: Surroundings | None = None) -> None:
        self.arm, self.surroundings = arm, (around := surroundings or Surroundings())
        self.length, n = length(arm), len(arm.names)
        self.margin = around.margin or _MARGIN * self.length
        self.shapes, estimated = read_shapes(arm)
        self._parts = [*(f"the link of {name}" for name in arm.names), "the base"]
        self.notes = []
        if moving := [arm.names[link] for link in estimated if link >= 0]:
            self.notes.append(
                f"{arm.path.name} gives no shape that can be read for the links of "
                f"{', '.join(moving)}, so they were estimated. Put its meshes beside it, or leave "
                "more room with --margin."
            )
        self._model = self._build(around)
        self._data = mujoco.MjData(self._model)
        self._part = self._model.geom_user[:, 0].astype(int)
        domain = np.where(np.isfinite(arm.travel), arm.travel, [[-np.pi], [np.pi]])
        gaps = self.gaps(np.random.default_rng(0).uniform(domain[0], domain[1], (_POSES, n)))
        usual = np.median(gaps, axis=0)
        usual[:, n + 1 :] = gaps.max(0)[:, n + 1 :]  # half of all poses may be under the table
        self.needed = np.minimum(usual - np.maximum(np.abs(usual) / 2, 1e-3), self.margin)
        boxes = slice(n + 1 + (around.floor is not None), None)
        self.needed[:, boxes] = self.needed[:, boxes].clip(0)  # these are no estimate

    def _build(self, around: Surroundings) -> Any:
        links, kinds = self.arm.links, mujoco.mjtGeom
        spec, bodies = link_spec(links)
        spec.nuser_geom, base = 1, spec.worldbody.add_body(name="base")
        for number, (link, points) in enumerate(self.shapes):
            local = points - (links.anchor[link] if link >= 0 else 0.0)
            spec.add_mesh(name=f"shape{number}", uservert=local.ravel().tolist())
            body, part = (bodies[link], link) if link >= 0 else (base, len(bodies))
            body.add_geom(type=kinds.mjGEOM_MESH, meshname=f"shape{number}", userdata=[part])
        for link in np.flatnonzero(links.parent < 0).tolist():
            spec.add_exclude(bodyname1="base", bodyname2=bodies[link].name)

        def add(name: str, **shape: Any) -> None:
            spec.worldbody.add_geom(userdata=[len(self._parts)], **shape)
            self._parts.append(name)

        def add_plane(name: str, point: Any, normal: np.ndarray) -> None:
            quaternion = np.empty(4)
            mujoco.mju_quatZ2Vec(quaternion, normal)
            add(name, type=kinds.mjGEOM_PLANE, size=[0, 0, 1], pos=point, quat=quaternion)

        if around.floor is not None:
            add_plane("the mounting plane", [0, 0, around.floor], np.eye(3)[2])
        for low, high in map(corners, around.avoid):
            add(
                "a box to avoid", type=kinds.mjGEOM_BOX, pos=(low + high) / 2, size=(high - low) / 2
            )
        if around.within is not None:
            for corner, inwards in zip(corners(around.within), (1.0, -1.0), strict=True):
                for axis in np.eye(3):
                    if not (inwards * axis[2] > 0 and corner[2] == around.floor):
                        add_plane("a wall of the box to stay within", corner, inwards * axis)
        for geom in spec.geoms:
            geom.margin = 2 * self.margin
        return spec.compile()

    def gaps(self, poses: np.ndarray) -> np.ndarray:
        """(len(poses), parts, parts) distances, up to twice the margin, above the diagonal [m]."""
        model, data, count = self._model, self._data, len(self._parts)
        gaps = np.full((len(poses), count, count), 2 * self.margin)
        for pose, gap in zip(poses, gaps, strict=True):
            data.qpos[:] = pose
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            if data.ncon:
                pairs = np.sort(self._part[data.contact.geom], axis=1)
                np.minimum.at(gap, tuple(pairs.T), data.contact.dist)
        return gaps

    def are_clear(self, poses: np.ndarray, needed: np.ndarray | None = None) -> bool:
        """Whether all these poses keep the gaps that are `needed`."""
        needed = self.needed if needed is None else needed
        # Spread out, so that a stretch in collision is met early.
        return all((self.gaps(poses[i::8]) >= needed).all() for i in (0, 4, 2, 6, 1, 5, 3, 7))

    def is_clear_path(self, q: np.ndarray, needed: np.ndarray | None = None) -> bool:
        """The same along straight lines between poses, in steps of half of the margin."""
        levers = np.where(self.arm.links.prismatic, 1.0, self.length)
        travelled = np.r_[0.0, np.cumsum(np.linalg.norm(np.diff(q, axis=0) * levers, axis=1))]
        stops = np.linspace(0, travelled[-1], int(2 * travelled[-1] / self.margin) + 2)
        poses = np.column_stack([np.interp(stops, travelled, joint) for joint in q.T])
        return self.are_clear(poses, needed)

    def stands_free(self, poses: np.ndarray) -> np.ndarray:
        """For each pose, whether the arm surely leans on nothing, and on none of its end stops."""
        apart = (self.gaps(poses) >= np.minimum(self.needed, self.needed / 2)).all(axis=(1, 2))
        lowest, highest = self.arm.travel
        return apart & (np.minimum(poses - lowest, highest - poses) > _OFF_STOPS).all(axis=1)

    def worst(self, pose: np.ndarray) -> tuple[float, str]:
        """By how much the nearest two parts are too near [m], and which they are."""
        lacking = self.needed - self.gaps(pose[None])[0]
        first, second = np.unravel_index(lacking.argmax(), lacking.shape)
        return float(lacking.max()), f"{self._parts[first]} and {self._parts[second]}"

    def placed(self, pose: np.ndarray) -> list[np.ndarray]:
        """Each shape's points (k, 3) in the base's frame."""
        self._data.qpos[:] = pose
        mujoco.mj_kinematics(self._model, self._data)
        placed = []
        for link, points in self.shapes:
            if link >= 0:
                body = self._data.body(f"link{link}")
                points = (points - self.arm.links.anchor[link]) @ body.xmat.reshape(
                    3, 3
                ).T + body.xpos
            placed.append(points)
        return placed
