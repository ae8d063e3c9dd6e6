"""One sample's rigid body against Pinocchio's, on a tree with a slide and a transmission."""

from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest

from edgeelm.kernels.arm import inverse_dynamics as kernels
from edgeelm.kernels.runtime.compiler import kernel
from edgeelm.kernels.runtime.simd import pointer
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.packing import pack
from edgeelm.robot.chain import Chain

pytestmark = pytest.mark.slow

PARENT, PRISMATIC, TIP = [-1, 0, 0, 2], [0, 0, 1, 0], np.array([0.1, -0.2, 0.3])


@kernel
def _work(dynamics, motion, body, out):
    kernels.add_rigid_torque(dynamics, pointer(motion), pointer(out[0]))
    kernels.add_body_torque(dynamics, 3, pointer(body), pointer(out[1]))
    kernels.fill_body_regressor(dynamics, 3, pointer(out[2]), 10)
    diagonal = kernels.inertia_diagonal(dynamics)
    for j in range(4):
        out[3, j] = diagonal[j]
    kernels.fill_jacobian(dynamics, pointer(motion), pointer(out[4]))


@pytest.mark.parametrize("coupling", [0.0, 0.7])
def test_torques_inertias_and_the_jacobian_are_pinocchios(coupling):
    pin.seed(0)
    rng, model, places = np.random.default_rng(0), pin.Model(), [pin.SE3.Random() for _ in PARENT]
    for i, place in enumerate(places):
        joint = pin.JointModelPZ() if PRISMATIC[i] else pin.JointModelRZ()
        model.addJoint(PARENT[i] + 1, joint, place, str(i))
        model.appendBodyToJoint(i + 1, pin.Inertia.Random(), pin.SE3.Identity())
    tool = pin.Frame("tool", 4, 0, pin.SE3(np.eye(3), TIP), pin.FrameType.OP_FRAME)
    tool, data, T = model.addFrame(tool), model.createData(), np.eye(4)
    T[1, 2] = coupling
    placement = np.array([x.rotation for x in places]), np.array([x.translation for x in places])
    shape = np.array(PARENT), np.array(PRISMATIC, bool), *placement, model.gravity.linear
    chain = Chain(tuple("abcd"), *shape, 3, np.eye(4), T, tip=TIP)
    inertia = np.concatenate([body.toDynamicParameters() for body in model.inertias[1:]])
    whole = {"inertia": inertia, "rigid": np.ones(4), "rotors": np.zeros((4, 4))}
    dynamics = pack(replace(Dynamics.untrained(4, chain), **whole), np.float64)

    motion, body, out = rng.normal(0, 3, (3, 4)), rng.normal(size=10), np.zeros((5, 40))
    _work(dynamics, motion.ravel(), body, out)
    q, qd, qdd = motion @ T.T
    regressor = T.T @ pin.computeJointTorqueRegressor(model, data, q, qd, qdd)
    jacobian = pin.computeFrameJacobian(model, data, q, tool, pin.LOCAL_WORLD_ALIGNED) @ T
    for found, expected in [
        (out[0, :4], T.T @ pin.computeGeneralizedGravity(model, data, q)),
        (dynamics.torque, T.T @ pin.rnea(model, data, q, qd, qdd)),
        (out[1, :4], regressor[:, 30:] @ body),
        (out[2], regressor[:, 30:].ravel()),
        (out[3, :4], pin.crba(model, data, q).diagonal() @ T**2),
        (out[4, :24], jacobian.T.ravel()),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-10)
