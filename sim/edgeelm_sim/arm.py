"""An arm as its owner knows it: the robot file, with drives and limits sized to suit it."""

from dataclasses import dataclass

import numpy as np

from edgeelm.errors import InputError, RobotError
from edgeelm.robot.urdf_mjcf import RobotFile, open_robot
from edgeelm_sim.links import Links, RigidBodies, read_links, with_plausible_masses
from edgeelm_sim.scenario_file import robot_path
from edgeelm_sim.settings import PerJoint, Scenario


@dataclass(frozen=True)
class Bounds:
    """(n,) limits on planned position, speed and acceleration."""

    lower: np.ndarray
    upper: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray

    @property
    def home(self) -> np.ndarray:
        """The middle of the range, where every stretch of motion starts and ends."""
        return (self.lower + self.upper) / 2


def per_joint(name: str, value: PerJoint, default: np.ndarray) -> np.ndarray:
    """A setting as one number for each joint, or `default` where it was left out."""
    given = np.asarray(default if value is None else value, dtype=np.float64)
    if given.size not in (1, len(default)):
        raise InputError(
            f"{name} has {given.size} values, but the arm has {len(default)} joints. "
            "Give one value, or one for each joint."
        )
    return np.broadcast_to(given, len(default)).copy()


class Arm:
    """The nominal arm of a scenario. Arrays have one value for each joint.

    Attributes:
        path: Its robot file, which also serves a learner.
        names: The driven joints.
        links: Their geometry and nominal masses.
        bounds: Limits on planned motion.
        travel: (2, n) the ends of the file's range, infinite where it gives none.
        size: The torque that each drive is built for; friction and noise scale with it.
        inertias: (poses, n, n) the mass matrix at poses across the range.
        notes: What had to be made up, for the user to see.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.path = robot_path(scenario.robot)
        self.notes: list[str] = []
        try:
            robot = open_robot(self.path, masses=True)
            lack = "has no masses"
        except RobotError:
            robot = open_robot(self.path)
            lack = "has invalid inertias, or takes them from meshes that cannot be read"
        wanted = scenario.joints and [
            name for pattern in scenario.joints for name in robot.joints.matching(pattern)
        ]
        chosen = robot.joints.select(wanted)
        joints = sorted(chosen)
        if wanted is not None and [chosen[j] for j in joints] != wanted:
            raise RobotError(
                f"joints must be named as in {self.path}, and in its order: "
                f"{', '.join(robot.joints.names)}."
            )
        self.names = tuple(chosen[joint] for joint in joints)
        self.links: Links = read_links(robot, joints)
        self.has_made_up_masses = not self.links.mass.any()
        if self.has_made_up_masses:
            self.links = with_plausible_masses(self.links)
            self.notes.append(
                f"{self.path.name} {lack}, so its links were given plausible ones: "
                f"{self.links.mass.sum():.1f} kg in all."
            )
        stated = stated_limits(robot, joints)
        ends = np.array([stated["lower"], stated["upper"]])
        self.travel = np.where(ends[0] < ends[1], ends, [[-np.inf], [np.inf]])
        self.bounds = self._bounds(scenario, stated)
        self._size_drives(scenario, robot, joints, stated["effort"])

    def _bounds(self, scenario: Scenario, stated: dict[str, np.ndarray]) -> Bounds:
        limits, slides = scenario.limits, self.links.prismatic
        ranged = stated["lower"] < stated["upper"]
        first, last = self.travel
        middle = np.where(ranged, (stated["lower"] + stated["upper"]) / 2, 0.0)
        half = np.minimum(0.45 * (last - first), np.where(slides, 0.4, 1.5))
        lower = per_joint("lower", limits.lower, middle - half)
        upper = per_joint("upper", limits.upper, middle + half)
        fastest = np.where(stated["velocity"] > 0, stated["velocity"], np.inf)
        usual = np.minimum(0.5 * fastest, np.where(slides, 0.4, 1.5))
        speed = per_joint("speed", limits.speed, usual)
        for i, name in enumerate(self.names):
            if not first[i] <= lower[i] <= upper[i] <= last[i]:
                raise InputError(
                    f"{name} cannot move from {lower[i]:g} to {upper[i]:g}. Give lower <= upper, "
                    f"in radians or metres, within its range of {first[i]:g} to {last[i]:g}."
                )
            if speed[i] > fastest[i]:
                raise InputError(
                    f"{name} cannot reach speed {speed[i]:g}. Give {fastest[i]:g} or less."
                )
        return Bounds(
            lower, upper, speed, per_joint("acceleration", limits.acceleration, 2.5 * speed)
        )

    def _size_drives(
        self, scenario: Scenario, robot: RobotFile, joints: list[int], effort: np.ndarray
    ) -> None:
        # Sized over a fixed spread of poses, so that other limits leave it the same arm.
        usual = self._bounds(Scenario(scenario.robot), stated_limits(robot, joints))
        poses = np.random.default_rng(0).uniform(usual.lower, usual.upper, (40, len(joints)))
        bodies = RigidBodies(self.links)
        inertias = np.array([bodies.mass_matrix(q) for q in poses])
        weight = np.abs([bodies.torque(q).copy() for q in poses])
        load = (weight + np.abs(inertias) @ usual.acceleration).max(0)
        slides = self.links.prismatic
        # Wrists are built for tools and payloads, far beyond their own weight.
        size = 2 * np.maximum(load, [0.15 * load[slides == kind].max() for kind in slides])
        for link, parent in reversed(list(enumerate(self.links.parent))):
            if parent >= 0 and slides[parent] == slides[link]:
                size[parent] = max(size[parent], 0.5 * size[link])
        strong = effort > 1.2 * load
        self.size = np.where(strong, np.minimum(size, effort), size)

        def setting(name: str, in_file: np.ndarray, share: float) -> np.ndarray:
            stated = in_file[robot.model.jnt_dofadr[joints]]
            default = np.where(stated > 0, stated, share * self.size)
            return per_joint(name, getattr(physics, name), default)

        physics = scenario.physics
        self.coulomb = setting("coulomb", robot.model.dof_frictionloss, 0.04)
        self.viscous = setting("viscous", robot.model.dof_damping, 0.04)
        self.rotor_inertia = setting("rotor_inertia", robot.model.dof_armature, 0.008)
        self.ripple = per_joint("ripple", physics.ripple, 0.002 * self.size)
        self.inertias = inertias + np.diag(self.rotor_inertia)
        friction = self.coulomb + self.viscous * usual.speed
        strong &= effort > load + friction
        limit = np.where(strong, effort, size + friction)
        self.torque_limit = per_joint("torque_limit", physics.torque_limit, limit)
        if physics.torque_limit is None and (weak := (effort > 0) & ~strong).any():
            names = ", ".join(np.array(self.names)[weak])
            self.notes.append(f"The torque limits of {names} were raised to carry the arm.")


def stated_limits(robot: RobotFile, joints: list[int]) -> dict[str, np.ndarray]:
    """Each joint's range, speed and effort as the file gives them, with zero for none."""
    model = robot.model
    stated = {
        "lower": model.jnt_range[joints, 0],
        "upper": model.jnt_range[joints, 1],
        "effort": model.jnt_actfrcrange[joints, 1],
        "velocity": np.zeros(len(joints)),
    }
    for i, joint in enumerate(joints):
        for key, value in robot.limits_of(joint).items():
            stated[key][i] = value
    return stated
