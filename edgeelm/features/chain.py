"""The geometry of an arm, as plain arrays."""

from dataclasses import dataclass

import numpy as np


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
