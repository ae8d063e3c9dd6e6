import numpy as np
import pinocchio as pin
import pytest

import edgeelm
import edgeelm_sim as sim
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematics_search import geometries
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain
from edgeelm.robot.urdf_mjcf import read_chain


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
    found = next(geometries(RigidProblem(signals, rows[:300], torque[:300]), None))
    unseen = RigidProblem(signals, rows[300:], torque[300:])
    assert held_out_share(unseen, found.chain, found.gains).max() < 0.01


@pytest.fixture(scope="module")
def wandering():
    return [sim.simulate("arm6", seconds=12, seed=seed) for seed in (0, 1)]


@pytest.mark.parametrize(
    ("with_file", "zeros", "signs", "gains"),
    [
        (False, [2.0, -0.6, 1.1, 0.4, -2.5, 0.3], 1, 1),
        (False, 0, 1, [0.1, 0.09, 0.15, 0.6, 0.7, 0.5]),
        (True, [2.0, -0.6, 1.1, 0.4, -2.5, 0.3], [1, -1, 1, -1, -1, 1], 1),
        (True, 0, 1, [0.1, 0.09, 0.15, 0.6, 0.7, 0.5]),
    ],
    ids=["zeros", "amperes", "zeros and directions against the file", "amperes with the file"],
)
def test_a_log_may_count_its_joints_its_own_way(wandering, with_file, zeros, signs, gains):
    (t, q, tau, qd), test = (
        (log.t, log.q * signs + zeros, log.tau * signs * gains, log.qd * signs) for log in wandering
    )
    model = edgeelm.ArmModel(6, sim.robot_path("arm6") if with_file else None).fit(t, q, tau, qd)
    t, q, tau, qd = test
    errors = (model.predict(t, q, qd) - tau) ** 2 / tau.var(axis=0)
    assert errors[np.abs(qd) > 0.08].mean() < 0.003  # a joint that sticks shows any torque


def test_a_payload_is_placed_in_the_files_frame_when_joints_are_reversed(urdf, record):
    logs = record(), record(seconds=15, seed=4, tip=lambda t: 1 + 0.7 * (t > 3))
    bare, laden = (
        (log.t, log.q * [1, -1] + [0.8, 0], log.tau * [1, -1], log.qd * [1, -1]) for log in logs
    )
    model = edgeelm.ArmModel(2, urdf).fit(*bare).partial_fit(*laden)
    assert model.payload.mass == pytest.approx(0.7, rel=0.1)
    np.testing.assert_allclose(model.payload.centre, [1, 0, 0], atol=0.1)
    np.testing.assert_array_equal(
        model.reset().dynamics.chain.rotation, read_chain(urdf, 2).rotation
    )
