"""The geometry of an arm, as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeelm.kernels.arm.rigid_body import PackedChain, regressor_rows
from edgeelm.network.description import require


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
    """

    names: tuple[str, ...]
    parent: np.ndarray
    prismatic: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    gravity: np.ndarray
    tool: int
    tool_frame: np.ndarray

    def __post_init__(self) -> None:
        n = len(self.names)
        arrays = self.parent, self.prismatic, self.rotation, self.translation, self.gravity
        shapes = [(n,), (n,), (n, 3, 3), (n, 3), (3,), (4, 4)]
        require([a.shape for a in (*arrays, self.tool_frame)] == shapes, "misshapen chain")
        require(((self.parent >= -1) & (self.parent < np.arange(n))).all(), "misordered chain")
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

    def first(self, n: int) -> "Chain":
        """The first n joints."""
        parts = "names", "parent", "prismatic", "rotation", "translation"
        return replace(self, tool=n - 1, **{part: getattr(self, part)[:n] for part in parts})

    def reversed_at(self, joint: int) -> "Chain":
        """The same arm, with one joint counted the other way."""
        flip, children = np.array([1.0, -1.0, -1.0, 1.0]), self.parent == joint
        rotation, translation = self.rotation.copy(), self.translation.copy()
        rotation[joint] *= flip[:3]
        rotation[children] *= flip[:3, None]
        translation[children] *= flip[:3]
        tool_frame = self.tool_frame * flip[:, None] if joint == self.tool else self.tool_frame
        return replace(self, rotation=rotation, translation=translation, tool_frame=tool_frame)

    def pack(self) -> PackedChain:
        """A copy for the kernels."""
        placement = np.concatenate([self.rotation.swapaxes(1, 2), self.translation[:, None]], 1)
        return PackedChain(self.parent, self.prismatic, placement, self.gravity)

    def regressor(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        """(rows, n, 10 n) Y with tau = Y @ parameters; see `edgeelm.kernels.arm.rigid_body`."""
        n = len(self.names)
        require(q.shape == qd.shape == qdd.shape == (len(q), n), f"expected (rows, {n}) arrays")
        out = np.empty((len(q), n, 10 * n))
        regressor_rows(self.pack(), np.ascontiguousarray(np.hstack([q, qd, qdd]), float), out)
        return out
