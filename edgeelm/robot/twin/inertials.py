"""Share each identified link's mass out among the bodies of a file that make up that link."""

from typing import Any, NamedTuple

import numpy as np

from edgeelm.robot.pseudo_inertia import moved
from edgeelm.robot.urdf_mjcf import TOKEN_MASS, body_inertias


class Inertial(NamedTuple):
    """A body's mass, centre of mass, and inertia about that centre, in the body's frame."""

    mass: float
    centre: np.ndarray
    inertia: np.ndarray

    @classmethod
    def of(cls, J: np.ndarray) -> "Inertial":
        """From a pseudo-inertia."""
        mass, centre = J[3, 3], J[:3, 3] / J[3, 3]
        second_moment = J[:3, :3] - mass * np.outer(centre, centre)
        return cls(mass, centre, np.trace(second_moment) * np.eye(3) - second_moment)


def numbers(*values: Any) -> str:
    """As XML attributes have them, to a precision beyond any estimate's."""
    return " ".join(f"{value + 0.0:.12g}" for value in np.hstack(values))


def shared_out(model: Any, data: Any, links: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """New pseudo-inertias for the bodies that must change, given those of each joint's link.

    All are in the world's frame, with the joints at zero. The joint's own body takes the whole
    change if it can, so that a flange or a gripper stays as it is. Otherwise all the link's bodies
    are stretched alike, which leaves each of them possible.
    """
    old = body_inertias(model, data)
    totals: dict[int, Any] = {}
    for joint, J in links.items():  # a link between two joints of one body has no body of its own
        body = int(model.jnt_bodyid[joint])
        totals[body] = totals.get(body, 0.0) + J
    owner = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        owner[body] = body if body in totals else owner[model.body_parentid[body]]
    new = {}
    for body, J in totals.items():
        members = np.flatnonzero((owner == body) & (model.body_mass > TOKEN_MASS)).tolist()
        remainder = J - sum(old[other] for other in members if other != body)
        if np.linalg.eigvalsh(remainder - 1e-3 * J)[0] > 0:
            new[body] = remainder
        else:
            # A body may be flat or a point, so each gets a little of the link's shape first.
            parts = {other: old[other] + 0.01 * J for other in {body, *members}}
            stretch = _root(J) @ np.linalg.inv(_root(sum(parts.values())))
            new |= {other: moved(part, stretch) for other, part in parts.items()}
    return new


def _root(J: Any) -> np.ndarray:
    """The upper triangular R with R R' = J. Such matrices scale mass, and map points affinely."""
    return np.linalg.cholesky(J[::-1, ::-1])[::-1, ::-1]
