import numpy as np
import pinocchio as pin
import pytest

from edgeelm.features.arm.geometry import infer_chain
from edgeelm.features.arm.inertia import RigidProblem, fit_inertia
from edgeelm.features.arm.signals import Signals
from edgeelm.features.chain import Chain


@pytest.mark.parametrize("seed", range(15))
def test_the_regressor_matches_pinocchio_on_random_trees(seed):
    rng, model = np.random.default_rng(seed), pin.Model()
    pin.seed(seed)
    n, parents = rng.integers(1, 9), []
    for joint in range(n):  # Pinocchio wants depth-first order
        lineage = [joint - 1]
        while lineage[-1] >= 0:
            lineage.append(parents[lineage[-1]])
        parents.append(joint - 1 if rng.random() < 0.7 else int(rng.choice(lineage)))
    prismatic, places = rng.random(n) < 0.3, [pin.SE3.Random() for _ in range(n)]
    for parent, slides, place in zip(parents, prismatic, places, strict=True):
        kind = pin.JointModelPZ() if slides else pin.JointModelRZ()
        model.addJoint(parent + 1, kind, place, f"joint{model.njoints}")
    model.gravity.linear = gravity = rng.normal(0, 6, 3)
    rotation, translation = (
        np.array([p.rotation for p in places]),
        np.array([p.translation for p in places]),
    )
    names = tuple(map(str, range(n)))
    chain = Chain(names, np.array(parents), prismatic, rotation, translation, gravity, 0, np.eye(4))
    motion = rng.normal(0, 2, (3, 5, n))
    for ours, state in zip(chain.regressor(*motion), motion.swapaxes(0, 1), strict=True):
        expected = pin.computeJointTorqueRegressor(model, model.createData(), *state)
        np.testing.assert_allclose(ours, expected.reshape(n, -1), atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_kinematics_are_found_from_torques_alone(seed):
    rng, model, n = np.random.default_rng(seed), pin.Model(), 5
    for joint in range(n):
        axis = np.eye(3)[2 if joint == 0 else 1 if joint == 1 else rng.integers(3)] * rng.choice(
            [-1, 1]
        )
        place = pin.SE3(np.eye(3), rng.uniform(-0.3, 0.3, 3))
        model.addJoint(joint, pin.JointModelRevoluteUnaligned(axis), place, f"joint{joint}")
        body = pin.Inertia(5.0 - 0.8 * joint, rng.uniform(-0.15, 0.15, 3), 0.02 * np.eye(3))
        model.appendBodyToJoint(joint + 1, body, pin.SE3.Identity())
    signals, data = Signals(n), model.createData()
    rows = np.zeros((600, signals.size))
    rows[:, : 3 * n] = rng.uniform(-2, 2, (600, 3 * n))
    torque = np.array([pin.rnea(model, data, *row[: 3 * n].reshape(3, n)) for row in rows])
    torque += rng.normal(0, 0.02, torque.shape)
    chain = infer_chain(RigidProblem(signals, rows[:300], torque[:300]))
    assert fit_inertia(RigidProblem(signals, rows[300:], torque[300:]), chain)[1].max() < 0.01
