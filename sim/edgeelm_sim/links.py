"""An arm's rigid links, and their MuJoCo model."""

from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np

from edgeelm.robot.urdf_mjcf import TOKEN_MASS, RobotFile

_SHORTEST_REACH = 0.3


@dataclass(frozen=True)
class Links:
    """One rigid link for each driven joint. Vectors are in the base frame with the arm at q = 0.

    Attributes:
        parent: (n,) the link that carries each joint, or -1.
        prismatic: (n,) True where the joint slides.
        anchor: (n, 3) a point on each joint's axis [m].
        axis: (n, 3) each joint's direction.
        mass: (n,) [kg].
        centre: (n, 3) centre of mass [m].
        inertia: (n, 3, 3) about the centre of mass [kg m^2].
        tool: The link that holds payloads and takes pushes.
        tip: (3,) where it does [m].
        gravity: (3,) [m/s^2].
    """

    parent: np.ndarray
    prismatic: np.ndarray
    anchor: np.ndarray
    axis: np.ndarray
    mass: np.ndarray
    centre: np.ndarray
    inertia: np.ndarray
    tool: int
    tip: np.ndarray
    gravity: np.ndarray

    @property
    def offset(self) -> np.ndarray:
        """(n, 3) each anchor, from its parent's."""
        return self.anchor - np.vstack([self.anchor, np.zeros(3)])[self.parent]


def point_inertia(mass: Any, arm: np.ndarray) -> np.ndarray:
    """The inertia (..., 3, 3) of point masses at the offsets `arm` (..., 3)."""
    square = (arm**2).sum(-1)[..., None, None] * np.eye(3) - arm[..., None] * arm[..., None, :]
    return np.asarray(mass)[..., None, None] * square


def owners(model: Any, joints: list[int]) -> np.ndarray:
    """For each of a file's bodies, which of `joints` moves it last, or -1 for none."""
    owner = np.full(model.nbody, -1)
    for body in range(1, model.nbody):
        own = np.flatnonzero(model.jnt_bodyid[joints] == body)
        owner[body] = own[-1] if len(own) else owner[model.body_parentid[body]]
    return owner


def read_links(robot: RobotFile, joints: list[int]) -> Links:
    """Merge the file's bodies into one link for each of `joints`; all others are held at zero."""
    model, tree = robot.model, robot.joints
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[np.flatnonzero(tree.one_axis)]] = 0.0
    mujoco.mj_kinematics(model, data)
    owner = owners(model, joints)

    body_mass = np.where(model.body_mass > TOKEN_MASS, model.body_mass, 0.0)
    axes = data.ximat.reshape(-1, 3, 3)
    body_inertia = axes * model.body_inertia[:, None] @ axes.transpose(0, 2, 1)
    anchor, axis = data.xanchor[joints], data.xaxis[joints]
    mass, centre, inertia = np.zeros(len(joints)), anchor.copy(), np.zeros((len(joints), 3, 3))
    for link in range(len(joints)):
        if (parts := (owner == link) & (body_mass > 0)).any():
            mass[link] = body_mass[parts].sum()
            centre[link] = body_mass[parts] @ data.xipos[parts] / mass[link]
            spread = point_inertia(body_mass[parts], data.xipos[parts] - centre[link])
            inertia[link] = (body_inertia[parts] + spread).sum(0)

    parent = [next((joints.index(a) for a in tree.ancestors(j) if a in joints), -1) for j in joints]
    tool = joints.index(tree.tool_joint(joints))
    frames = np.vstack([data.xpos[owner == tool], data.site_xpos[owner[model.site_bodyid] == tool]])
    tip = max(frames, key=lambda point: np.linalg.norm(point - anchor[tool]))
    if np.allclose(tip, anchor[tool]):
        tip = 2 * centre[tool] - anchor[tool]
    prismatic = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
    gravity = model.opt.gravity.copy()
    return Links(
        np.array(parent), prismatic, anchor, axis, mass, centre, inertia, tool, tip, gravity
    )


def with_plausible_masses(links: Links) -> Links:
    """Make each link a solid rod, lighter towards the tool, in an arm that suits its reach."""
    child = {parent: link for link, parent in enumerate(links.parent)}
    ends = np.array([links.anchor[child.get(link, link)] for link in range(len(links.mass))])
    reach = max(np.linalg.norm(ends - links.anchor, axis=1).sum(), _SHORTEST_REACH)
    tip = links.tip
    if np.allclose(tip, links.anchor[links.tool]):
        # A wrist's tool lies along its axis; a short arm's last link swings about it.
        axis = links.axis[links.tool]
        across = np.cross(axis, np.eye(3)[np.argmin(np.abs(axis))])
        is_wrist = len(links.mass) > 3
        tip = tip + reach * (0.08 * axis if is_wrist else 0.6 * across / np.linalg.norm(across))
    ends[links.tool] = tip
    span = ends - links.anchor
    share = 0.75 ** np.arange(len(span)) * (0.15 + np.linalg.norm(span, axis=1) / reach)
    mass = 15 * reach**1.5 * share / share.sum()
    inertia = point_inertia(mass / 12, span) + mass[:, None, None] * (0.04 * reach) ** 2 * np.eye(3)
    return replace(links, mass=mass, centre=links.anchor + span / 2, inertia=inertia, tip=tip)


def perturbed(links: Links, error: float, rng: np.random.Generator) -> Links:
    """Change masses, inertias and centres by about the share `error`, as between CAD and metal."""
    heavier, wider = np.exp(error * rng.normal(size=(2, len(links.mass))))
    radius = np.sqrt(np.trace(links.inertia, axis1=1, axis2=2) / np.maximum(links.mass, TOKEN_MASS))
    return replace(
        links,
        mass=links.mass * heavier,
        centre=links.centre + 0.5 * error * radius[:, None] * rng.normal(size=links.centre.shape),
        inertia=links.inertia * (heavier * wider)[:, None, None],
    )


def link_spec(links: Links, rotor_inertia: np.ndarray | float = 0.0) -> tuple[Any, list[Any]]:
    """A `mujoco.MjSpec` of some links, and its body for each."""
    spec = mujoco.MjSpec()
    spec.option.gravity = links.gravity
    spec.compiler.balanceinertia = True
    bodies: list[Any] = []
    for link, parent in enumerate(links.parent):
        body = (bodies[parent] if parent >= 0 else spec.worldbody).add_body(name=f"link{link}")
        body.pos, body.ipos = links.offset[link], links.centre[link] - links.anchor[link]
        body.mass, body.explicitinertial = max(links.mass[link], TOKEN_MASS), True
        inertia = links.inertia[link] + 1e-12 * np.eye(3)
        body.fullinertia = inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        slide, hinge = mujoco.mjtJoint.mjJNT_SLIDE, mujoco.mjtJoint.mjJNT_HINGE
        body.add_joint(
            type=slide if links.prismatic[link] else hinge,
            axis=links.axis[link],
            armature=np.broadcast_to(rotor_inertia, links.mass.shape)[link],
        )
        bodies.append(body)
    return spec, bodies


class RigidBodies:
    """A MuJoCo model of some links, with empty bodies named `tool` and `payload` at the tip."""

    def __init__(self, links: Links, rotor_inertia: np.ndarray | float = 0.0) -> None:
        spec, bodies = link_spec(links, rotor_inertia)
        spec.option.disableflags = int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        tool = bodies[links.tool].add_body(name="tool", pos=links.tip - links.anchor[links.tool])
        for empty in (tool, tool.add_body(name="payload")):
            empty.ipos, empty.explicitinertial = np.zeros(3), True
        self.model = spec.compile()
        self._data = mujoco.MjData(self.model)
        self._q, self._qd, self._qdd = self._data.qpos, self._data.qvel, self._data.qacc
        self._rotor_inertia = self.model.dof_armature.copy()
        self._torque = np.zeros(len(bodies))

    def torque(self, q: np.ndarray, qd: Any = 0.0, qdd: Any = None) -> np.ndarray:
        """Inverse dynamics without friction; gravity alone by default. The array is reused."""
        model, data = self.model, self._data
        self._q[:], self._qd[:] = q, qd
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        if qdd is None:
            mujoco.mj_rne(model, data, 0, self._torque)
        else:
            self._qdd[:] = qdd
            mujoco.mj_rne(model, data, 1, self._torque)
            self._torque += self._rotor_inertia * qdd
        return self._torque

    def mass_matrix(self, q: np.ndarray) -> np.ndarray:
        """(n, n) joint-space inertia, rotors included."""
        pushed = np.array([self.torque(q, 0.0, unit).copy() for unit in np.eye(len(q))])
        return pushed - self.torque(q)

    def jacobian(self, q: np.ndarray) -> np.ndarray:
        """(3, n) the tool's velocity in the base frame, for each joint's unit speed."""
        self.torque(q)
        jacobian = np.zeros((3, len(q)))
        mujoco.mj_jacBody(self.model, self._data, jacobian, None, self.model.body("tool").id)
        return jacobian

    def skeleton(self, q: np.ndarray) -> np.ndarray:
        """(n + 1, 3) where each joint, and then the tool, is in the base frame [m]."""
        self._q[:] = q
        mujoco.mj_kinematics(self.model, self._data)
        return np.vstack([self._data.xanchor, self._data.body("tool").xpos])

    def hold(self, kg: float, offset: Any = 0.0) -> None:
        """Make the payload a ball of this mass, as dense as aluminium."""
        radius = (kg / 2700 / (4 / 3 * np.pi)) ** (1 / 3)
        payload = self.model.body("payload")
        payload.mass, payload.inertia, payload.pos = kg, 0.4 * kg * radius**2, offset
        mujoco.mj_setConst(self.model, self._data)
