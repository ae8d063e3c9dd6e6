"""Check planned paths against vendors' own meshes, with Pinocchio and Coal.

python benchmarks/collisions.py ROBOTS [ARM..]  # the folder share/example-robot-data/robots
"""

import itertools
import shutil
import sys
import tempfile
import time
from pathlib import Path

import coal
import numpy as np
import pinocchio as pin

import edgeelm_sim as sim

ARMS = {
    "UR3": ("ur_description/urdf/ur3_robot.urdf", None),
    "UR5": ("ur_description/urdf/ur5_robot.urdf", None),
    "UR10": ("ur_description/urdf/ur10_robot.urdf", None),
    "Franka Panda": ("panda_description/urdf/panda.urdf", None),
    "Kinova Jaco 2": ("kinova_description/robots/kinova.urdf", None),
    "UFactory xArm 7": ("xarm_description/urdf/xarm7.urdf", None),
    "Unitree Z1": ("z1_description/urdf/z1.urdf", None),
    "SO-100": ("so_arm_description/urdf/so100.urdf", None),
    "SO-101": ("so_arm_description/urdf/so101.urdf", None),
    "Rethink Baxter": ("baxter_description/urdf/baxter.urdf", ["left_[sew]?"]),
    "PAL TIAGo": ("tiago_description/robots/tiago_no_hand.urdf", ["arm_?_joint"]),
    "Willow Garage PR2": (
        "pr2_description/urdf/pr2.urdf",
        ["r_shoulder_*", "r_upper_arm_roll*", "r_elbow*", "r_forearm_roll*", "r_wrist_*"],
    ),
}


class Checker:
    """Triangle meshes against the plane z = 0 and each other, with none of the planner's code."""

    def __init__(self, file, packages, names):
        self.model = model = pin.buildModelFromUrdf(str(file))
        self.shapes = shapes = pin.buildGeomFromUrdf(
            model, str(file), pin.COLLISION, package_dirs=packages
        )
        self.joints = [model.getJointId(name) for name in names]
        objects = list(shapes.geometryObjects)
        link = [sum(j in self.joints for j in model.supports[s.parentJoint]) for s in objects]
        self.data, self.lowest = model.createData(), [i for i, k in enumerate(link) if k > 1]
        for a, b in itertools.combinations(range(len(objects)), 2):
            if abs(link[a] - link[b]) > 1:
                shapes.addCollisionPair(pin.CollisionPair(a, b))
        self.shape_data = shapes.createData()
        # As MoveIt does, pass over shapes that the vendor has overlapping in most poses.
        pin.seed(0)
        poses = [pin.randomConfiguration(model, *self.limits()) for _ in range(60)]
        for pair in np.flatnonzero(np.mean([self.hits(q) for q in poses], axis=0) > 0.5):
            self.shape_data.deactivateCollisionPair(int(pair))

    def limits(self):
        return self.model.lowerPositionLimit.clip(-7), self.model.upperPositionLimit.clip(None, 7)

    def hits(self, q):
        pin.computeCollisions(self.model, self.data, self.shapes, self.shape_data, q, False)
        return [result.isCollision() for result in self.shape_data.collisionResults]

    def is_under_the_plane(self, index):
        shape, place = self.shapes.geometryObjects[index].geometry, self.shape_data.oMg[index]
        if hasattr(shape, "vertices"):
            return (shape.vertices() @ place.rotation[2]).min() + place.translation[2] < 0
        plane = coal.Halfspace(np.array([0.0, 0.0, 1.0]), 0.0)
        placed = coal.Transform3s(place.rotation, place.translation)
        question = coal.CollisionRequest(), coal.CollisionResult()
        return bool(coal.collide(shape, placed, plane, coal.Transform3s(), *question))

    def collides(self, pose):
        q = pin.neutral(self.model)
        for joint, angle in zip(self.joints, pose, strict=True):
            first, size = self.model.idx_qs[joint], self.model.nqs[joint]
            q[first : first + size] = angle if size == 1 else (np.cos(angle), np.sin(angle))
        itself = pin.computeCollisions(self.model, self.data, self.shapes, self.shape_data, q, True)
        return itself or any(map(self.is_under_the_plane, self.lowest))

    def share(self, q):
        return np.mean([self.collides(pose) for pose in q[::5]])


def main(robots, names):
    print("| arm | unchecked | planned | without its meshes | range kept | CPU s |")
    print("|---" * 6 + "|")
    for name in names or ARMS:
        file, joints = ARMS[name]
        scenario = sim.Scenario(str(robots / file), joints=joints, rate=50)
        start = time.process_time()
        path = sim.excite(scenario)
        seconds = time.process_time() - start
        checker = Checker(robots / file, [str(robots.parents[1])], path.joint_names)
        arm = sim.arm.Arm(scenario)
        (loop,) = sim.excitation.excitation_loops(20, arm, arm.bounds, np.random.default_rng(0))
        unchecked = loop.sample(path.t)[0]
        with tempfile.TemporaryDirectory() as folder:
            bare = sim.excite(
                sim.Scenario(shutil.copy(robots / file, folder), joints=joints, rate=50)
            )
        shares = " | ".join(f"{checker.share(q):.1%}" for q in (unchecked, path.q, bare.q))
        kept = np.ptp(path.q, axis=0) / np.ptp(unchecked, axis=0)
        print(
            f"| {name} | {shares} | {kept.mean():.0%}, least {kept.min():.0%} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
