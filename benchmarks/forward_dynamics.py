"""Time `forward`, `linearize` and `rollout` beside Pinocchio and MuJoCo. Needs EDGEELM_DATA.

We run the whole identified model, with friction and nodes; they run a rigid body with damping.
"""

import os
import time

import mujoco
import numpy as np
import pinocchio
from arm_logs import DATA, fit, print_table, read
from mujoco import rollout

from edgeelm.robot.urdf_mjcf import open_robot

FILES = {"double_pendulum": "robot.urdf", "ur10e": "vendor.xml", "lwr4": "robot.urdf"}
DT, STEPS = 0.002, 50


def least(calls, repeats):
    """Each call's least mean time over interleaved rounds, in microseconds."""
    best = np.full(len(calls), np.inf)
    for _ in range(30):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[index] = min(best[index], (time.perf_counter() - start) / repeats)
    return 1e6 * best


def row(name, file):
    path, log = DATA / name / file, read(name, "train")
    arm, plant = fit(log, path), open_robot(path, masses=True).model
    rigid = pinocchio.Model()
    for joint in range(arm.n_joints):  # any chain of that length costs the same
        rigid.addJoint(joint, pinocchio.JointModelRZ(), pinocchio.SE3.Random(), str(joint))
        rigid.appendBodyToJoint(joint + 1, pinocchio.Inertia.Random(), pinocchio.SE3.Identity())
    data, state = rigid.createData(), [x[1000].copy() for x in (log.q, log.qd, log.tau)]
    times = least(
        [
            lambda: arm.forward(*state),
            lambda: pinocchio.aba(rigid, data, *state),
            lambda: arm.linearize(*state),
            lambda: pinocchio.computeABADerivatives(rigid, data, *state),
        ],
        200,
    )
    cells = [f"{ours:.1f} / {theirs:.1f}" for ours, theirs in times.reshape(2, 2)]
    plant.opt.timestep, cores = DT, len(os.sched_getaffinity(0))
    datas, control = (
        [mujoco.MjData(plant) for _ in range(cores)],
        mujoco.mjtState.mjSTATE_QFRC_APPLIED,
    )
    with rollout.Rollout(nthread=cores) as pool:
        for batch in 16, 1024:
            q, qd = log.q[1000 : 1000 + batch], log.qd[1000 : 1000 + batch]
            tau = np.repeat(log.tau[1000 : 1000 + batch, None], STEPS, axis=1)
            starts = np.column_stack([np.zeros(batch), q, qd])
            calls = [
                lambda q=q, qd=qd, tau=tau: arm.rollout(q, qd, tau, DT),
                lambda x=starts, tau=tau: pool.rollout(plant, datas, x, tau, control_spec=control),
            ]
            ours, theirs = least(calls, 1) / (batch * STEPS)
            cells.append(f"{ours:.2f} / {theirs:.2f}")
    return [f"{name}, {arm.n_joints} joints", *cells]


if __name__ == "__main__":
    header = ["µs, ours / theirs", "`forward`", "`linearize`", "a step of 16 rollouts", "of 1,024"]
    print_table(header, [row(*pair) for pair in FILES.items()])
