"""The geometry of an arm, as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeelm.kernels.arm.rigid_body import PackedChain, regressor_rows
from edgeelm.network.description import require
from edgeelm.robot.pseudo_inertia import placed
from edgeelm.robot.source import RobotSource


@dataclass(frozen=True)
class Chain:
    """A tree of n one-axis joints. Link i is everything rigidly attached after joint i.

    Link i's frame has its origin on the joint axis, and the joint turns about or slides along
    that frame's z axis.

    Attributes:
        names: The joints' names, parents before children.
        parent: (n,) index of each joint's parent link, or -1 for the base.
        prismatic: (n,) True where the joint slides.
        rotation: (n, 3, 3) link i's axes in its parent's frame, at q = 0.
        translation: (n, 3) link i's origin in its parent's frame, at q = 0 [m].
        gravity: (3,) acceleration of gravity in the base frame [m/s^2].
        tool: The link that carries a payload.
        tool_frame: (4, 4) pose of that link's frame as the robot file names it, in our frame.
        transmission: (n, n) the joints' positions for each unit of the log's. It is the identity,
            unless the log has another order, or the angles of motors that move several joints.
        inertia: (n, 10) the links' inertial parameters as the robot file has them, if it does;
            see `edgeelm.robot.pseudo_inertia`.
        drives: (n, 3) with `inertia`, the file's rotor inertia, damping and dry friction.
        source: The robot file itself, of which a twin is an edited copy.
        tip: (3,) where a wrench acts, in `tool_frame`: the farthest frame fixed to that link.
    """

    names: tuple[str, ...]
    parent: np.ndarray
    prismatic: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    gravity: np.ndarray
    tool: int
    tool_frame: np.ndarray
    transmission: np.ndarray = None  # type: ignore[assignment]
    inertia: np.ndarray | None = None
    drives: np.ndarray | None = None
    source: RobotSource | None = None
    tip: np.ndarray | None = None

    def __post_init__(self) -> None:
        n = len(self.names)
        if self.transmission is None:
            object.__setattr__(self, "transmission", np.eye(n))
        require(self.transmission.shape == (n, n), "misshapen transmission")
        require(self.transmission.any(axis=1).all(), "a joint is driven by nothing")
        if self.inertia is not None:
            shapes = [getattr(part, "shape", None) for part in (self.inertia, self.drives)]
            require(shapes == [(n, 10), (n, 3)], "misshapen masses")
        arrays = self.parent, self.prismatic, self.rotation, self.translation, self.gravity
        shapes = [(n,), (n,), (n, 3, 3), (n, 3), (3,), (4, 4)]
        require([a.shape for a in (*arrays, self.tool_frame)] == shapes, "misshapen chain")
        require(((self.parent >= -1) & (self.parent < np.arange(n))).all(), "misordered chain")
        require(self.tip is None or self.tip.shape == (3,), "misshapen tip")
        require(0 <= self.tool < n, "the tool is on no link")

    @classmethod
    def stacked(cls, n: int) -> "Chain":
        """Revolute joints in series, all about the base's vertical axis."""
        names, parent = tuple(str(joint + 1) for joint in range(n)), np.arange(n) - 1
        placement = np.tile(np.eye(3), (n, 1, 1)), np.zeros((n, 3))
        gravity = np.array([0.0, 0.0, -9.81])
        return cls(names, parent, np.zeros(n, bool), *placement, gravity, n - 1, np.eye(4))

    @classmethod
    def from_dict(cls, fields: dict[str, Any] | None) -> "Chain | None":
        """The inverse of `dataclasses.asdict`, or None for None."""
        return fields and cls(**{**fields, "names": tuple(fields["names"])})  # type: ignore[return-value]

    @property
    def roots(self) -> np.ndarray:
        """For each link, the first of its arm: the one that stands on the base."""
        roots = np.arange(len(self.parent))
        for link, parent in enumerate(self.parent):
            roots[link] = roots[parent] if parent >= 0 else link
        return roots

    @property
    def arms(self) -> np.ndarray:
        """`roots` for each of the log's columns."""
        return self.roots[np.abs(self.transmission).argmax(axis=0)]

    @property
    def order(self) -> np.ndarray:
        """The log's columns, from the base outwards."""
        return np.argsort((self.transmission != 0).argmax(axis=0), kind="stable")

    def part(self, links: np.ndarray) -> "Chain":
        """These links alone, which include all that carry them."""
        place = np.full(len(self.names) + 1, -1)
        place[links] = np.arange(len(links))
        own = {name: getattr(self, name)[links] for name in self._by_link()}
        return replace(
            self,
            names=tuple(self.names[link] for link in links),
            parent=place[self.parent[links]],
            transmission=self.transmission[links][:, links],
            tool=int(place[self.tool] % len(links)),
            **own,
        )

    def with_parts(self, parts: list["Chain"], places: list[np.ndarray]) -> "Chain":
        """The inverse of `part`, for parts that share out all the links."""
        own = {name: getattr(self, name).copy() for name in self._by_link()}
        parent, transmission = self.parent.copy(), np.zeros_like(self.transmission)
        for part, links in zip(parts, places, strict=True):
            for name, values in own.items():
                values[links] = getattr(part, name)
            parent[links] = np.append(links, -1)[part.parent]
            transmission[np.ix_(links, links)] = part.transmission
        frame = next(
            part.tool_frame for part, links in zip(parts, places, strict=True) if self.tool in links
        )
        return replace(self, parent=parent, transmission=transmission, tool_frame=frame, **own)

    def _by_link(self) -> list[str]:
        masses = [] if self.inertia is None else ["inertia", "drives"]
        return ["prismatic", "rotation", "translation", *masses]

    def reversed_at(self, joint: int) -> "Chain":
        """The same arm, with one joint counted the other way."""
        flip, children = np.array([1.0, -1.0, -1.0, 1.0]), self.parent == joint
        rotation, translation = self.rotation.copy(), self.translation.copy()
        rotation[joint] *= flip[:3]
        rotation[children] *= flip[:3, None]
        translation[children] *= flip[:3]
        tool_frame = self.tool_frame * flip[:, None] if joint == self.tool else self.tool_frame
        flipped = replace(self, rotation=rotation, translation=translation, tool_frame=tool_frame)
        if self.inertia is None:
            return flipped
        inertia = self.inertia.copy()
        inertia[joint] = placed(inertia[joint], np.diag(flip))
        return replace(flipped, inertia=inertia)

    def poses_at_zero(self) -> np.ndarray:
        """(n, 4, 4) each link's frame in the base's, with all joints at zero."""
        poses = np.tile(np.eye(4), (len(self.names) + 1, 1, 1))  # a parent of -1 finds the last
        poses[:-1, :3, :3], poses[:-1, :3, 3] = self.rotation, self.translation
        for link, parent in enumerate(self.parent):
            poses[link] = poses[parent] @ poses[link]
        return poses[:-1]

    @property
    def placement(self) -> np.ndarray:
        """(n, 4, 3) each link's three axes, and then its origin, in its parent's frame."""
        return np.concatenate([self.rotation.swapaxes(1, 2), self.translation[:, None]], 1)

    def pack(self) -> PackedChain:
        """A copy for the kernels."""
        return PackedChain(
            self.parent, self.prismatic, self.placement, self.gravity, self.transmission
        )

    def regressor(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        """(rows, n, 10 n) Y with tau = Y @ parameters; see `edgeelm.kernels.arm.rigid_body`."""
        n = len(self.names)
        require(q.shape == qd.shape == qdd.shape == (len(q), n), f"expected (rows, {n}) arrays")
        out = np.empty((len(q), n, 10 * n))
        T, motion = self.transmission, np.stack([q, qd, qdd], axis=1).astype(float)
        regressor_rows(self.pack(), (motion @ T.T).reshape(-1, 3 * n), out)
        return out if np.array_equal(T, np.eye(n)) else T.T @ out
