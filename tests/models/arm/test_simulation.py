"""`mass_matrix` to `rollout`, against Pinocchio, MuJoCo, a closed form and finite differences."""

import copy
import runpy
from dataclasses import replace

import mujoco
import numpy as np
import pinocchio
import pytest

import edgeelm
import edgeelm_sim as sim
from edgeelm.errors import InputError
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.pseudo_inertia import pseudo_inertia
from edgeelm.robot.urdf_mjcf import open_robot, read_chain


def random_tree(folder, seed, n=6):
    """A URDF of turning and sliding joints on any axes, with branches, and its file's path."""
    rng, parts = np.random.default_rng(seed), ['<link name="l0"/>']

    def three(scale):
        return " ".join(map(str, rng.normal(0, scale, 3)))

    lineage = [0]
    for i in range(1, n + 1):
        lineage = lineage[: len(lineage) - (i > 2 and rng.random() < 0.3)]
        xx, yy, zz = rng.uniform(0.02, 0.035, 3)
        parts.append(
            f'<link name="l{i}"><inertial><origin xyz="{three(0.1)}" rpy="{three(1)}"/>'
            f'<mass value="{rng.uniform(0.5, 3)}"/>'
            f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="j{i}" type="{"prismatic" if rng.random() < 0.3 else "revolute"}">'
            f'<parent link="l{lineage[-1]}"/><child link="l{i}"/><axis xyz="{three(1)}"/>'
            f'<origin xyz="{three(0.3)}" rpy="{three(1)}"/>'
            '<limit lower="-99" upper="99" effort="1" velocity="1"/></joint>'
        )
        lineage.append(i)
    path = folder / "tree.urdf"
    path.write_text(f'<robot name="tree">{"".join(parts)}</robot>')
    return path, [f"j{i}" for i in range(1, n + 1)]


def differences(function, x, step=1e-6):
    columns = [(function(x + d) - function(x - d)) / (2 * step) for d in step * np.eye(x.shape[-1])]
    return np.stack(columns, axis=-1)


@pytest.fixture(scope="module")
def learned():
    log = sim.simulate(sim.variant("arm6", "load_friction"), seconds=20)
    return edgeelm.ArmModel(6, sim.robot_path("arm6")).fit(log.t, log.q, log.tau, log.qd), log


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_before_any_motion_it_is_the_files_arm(seed, coupled, tmp_path):
    (path, names), rng = random_tree(tmp_path, seed), np.random.default_rng(seed)
    T = (
        np.eye(6)[rng.permutation(6)] + np.tril(rng.normal(0, 0.3, (6, 6)), -1)
        if coupled
        else np.eye(6)
    )
    arm = edgeelm.ArmModel(6, replace(read_chain(path, names), transmission=T))
    model = pinocchio.buildModelFromUrdf(str(path))
    assert list(model.names)[1:] == names
    data, (q, qd, tau) = model.createData(), rng.normal(0, 1, (3, 6))
    at, back = (T @ q, T @ qd, np.linalg.solve(T.T, tau)), np.linalg.inv(T)
    close = {"rtol": 1e-6, "atol": 1e-6}
    mass = T.T @ pinocchio.crba(model, data, at[0]) @ T
    np.testing.assert_allclose(arm.mass_matrix(q), mass, **close)
    gravity = T.T @ pinocchio.computeGeneralizedGravity(model, data, at[0])
    np.testing.assert_allclose(arm.gravity(q), gravity, **close)
    qdd = back @ pinocchio.aba(model, data, *at)
    np.testing.assert_allclose(arm.forward(q, qd, tau), qdd, **close)
    np.testing.assert_allclose(arm.torque(q, qd, qdd), tau, **close)
    theirs = pinocchio.computeABADerivatives(model, data, *at)
    for ours, matrix, right in zip(arm.linearize(q, qd, tau), theirs, (T, T, back.T), strict=True):
        np.testing.assert_allclose(ours, back @ matrix @ right, rtol=1e-5, atol=1e-5)


def test_a_rollout_is_mujocos(tmp_path):
    path, names = random_tree(tmp_path, 1)
    model, rng = open_robot(path, masses=True).model, np.random.default_rng(0)
    data, tau = mujoco.MjData(model), rng.normal(0, 2, (100, 6))
    data.qpos[:], data.qvel[:] = start = rng.normal(0, 0.5, (2, 6))
    q, qd = edgeelm.ArmModel(6, path, joint_names=names).rollout(*start, tau, model.opt.timestep)
    for step, data.qfrc_applied[:] in enumerate(tau):
        mujoco.mj_step(model, data)
        np.testing.assert_allclose([q[step], qd[step]], [data.qpos, data.qvel], atol=1e-5)


def test_the_terms_of_an_arm_in_closed_form_are_found(fitted, record):
    log = record(seed=5)
    q, qd = log.q[::50], log.qd[::50]
    c, lift = np.cos(q[:, 1]), 9.81 * np.cos(q.sum(axis=1))
    mass = np.moveaxis([[3 + 2 * c, 1 + c], [1 + c, 1 + 0 * c]], 2, 0)
    np.testing.assert_allclose(fitted.mass_matrix(q), mass, atol=0.02)
    gravity = np.column_stack([2 * 9.81 * np.cos(q[:, 0]) + lift, lift])
    np.testing.assert_allclose(fitted.gravity(q), gravity, atol=0.08)
    np.testing.assert_allclose(fitted.friction(q, qd), qd / 2 + 0.8 * np.tanh(qd / 0.03), atol=0.1)


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
def test_derivatives_are_exact_with_grown_nodes_and_beyond_the_data(dtype, record, urdf):
    log, rng = record(), np.random.default_rng(0)
    extra = np.sin(3 * log.q[:, ::-1]) * (1 + np.tanh(log.qd / 0.1)) / 3 + 0.05 * np.abs(
        log.tau
    ) * np.sign(log.qd)
    coupled = np.tanh(log.qd.sum(axis=1, keepdims=True) / 0.03)
    arm = edgeelm.ArmModel(2, urdf, dtype=dtype).fit(
        log.t, log.q, log.tau + extra + coupled, log.qd, log.qdd
    )
    assert min(len(block.nodes) for block in arm.dynamics.network.blocks) > 40
    q, qd, tau = rng.normal(0, 1, (3, 200, 2))
    qd[:50] *= 0.03
    expected = (
        differences(lambda x: arm.forward(x, qd, tau), q),
        differences(lambda x: arm.forward(q, x, tau), qd, 1e-7),
        differences(lambda x: arm.forward(q, qd, x), tau),
    )
    for ours, theirs in zip(arm.linearize(q, qd, tau), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_forward_undoes_the_feed_forward_torque(learned):
    arm, log = learned
    sliding = np.flatnonzero((np.abs(log.qd @ Signals(6).axes) > 0.06).all(axis=1))[::200]
    assert len(sliding) > 10
    for q, qd in zip(log.q[sliding], log.qd[sliding], strict=True):
        tau = arm.predict(None, q, qd, qdd := 3 * np.sin(q * 9))[0]
        np.testing.assert_allclose(arm.forward(q, qd, tau), qdd, atol=1e-6)


def test_online_learning_of_nonsense_leaves_it_physical(learned):
    (arm, log), rng = copy.deepcopy(learned), np.random.default_rng(0)
    arm.core.supervisor.armed = False
    arm.partial_fit(log.t + 99, log.q, -log.tau, log.qd)
    q, qd = rng.normal(0, 2, (2, 2000, 6))
    assert (np.linalg.eigvalsh(arm.mass_matrix(q)) > 0).all()
    assert ((arm.friction(q, qd) * qd).sum(axis=1) >= 0).all()
    assert np.linalg.eigvalsh(pseudo_inertia(arm.dynamics.inertia.reshape(-1, 10))).min() > 0


def test_calls_keep_no_state_and_batches_equal_single_calls(learned):
    arm, rng = learned[0], np.random.default_rng(1)
    q, qd, tau = *rng.normal(0, 0.5, (2, 131, 6)), rng.normal(0, 9, (131, 90, 6))
    Q, QD = arm.rollout(q, qd, tau, 0.002)
    for i in 0, 64, 130:
        middle = arm.rollout(q[i], qd[i], tau[i, :40], 0.002)
        arm.torque(q[0], qd[0], qd[1])
        rest = arm.rollout(middle[0][-1], middle[1][-1], tau[i, 40:], 0.002)
        np.testing.assert_array_equal(np.concatenate([middle, rest], axis=1), [Q[i], QD[i]])
        np.testing.assert_array_equal(
            arm.forward(q[i], list(qd[i]), tau[i, 0]), arm.forward(q, qd, tau[:, 0])[i]
        )
    np.testing.assert_array_equal(arm.rollout(q[0], qd[0], tau[:3], 0.002)[0][0], Q[0])


@pytest.mark.parametrize("dt", [0.001, 0.02])
def test_friction_holds_a_small_torque_and_brings_a_coasting_joint_to_rest(learned, dt):
    arm, log = learned
    q, steps = log.q[5000], round(2 / dt)
    held = np.tile(arm.gravity(q) + 0.3 * arm.friction(q, np.full(6, 0.05)), (steps, 1))
    assert np.abs(arm.rollout(q, np.zeros(6), held, dt)[1]).max() < 0.01
    speeds = arm.rollout(q, [0.3, 0, 0, 0, 0, 0], np.tile(arm.gravity(q), (steps, 1)), dt)[1]
    assert np.abs(speeds[-10:]).max() < 1e-3


def test_a_payload_is_part_of_the_arm(fitted, record):
    arm, log = copy.deepcopy(fitted), record(seconds=12, seed=3, tip=lambda t: 1 + (t > 4) / 2)
    arm.partial_fit(log.t, log.q, log.tau, log.qd, log.qdd)
    np.testing.assert_allclose(arm.mass_matrix([0.2, np.pi / 2]), [[4, 1.5], [1.5, 1.5]], atol=0.1)


def test_mistakes_are_named(fitted, urdf):
    with pytest.raises(InputError, match="no physical arm yet"):
        edgeelm.ArmModel(2, urdf).gravity([0, 0])
    with pytest.raises(InputError, match=r"qd must end in 2 joints, but has shape \(3,\)"):
        fitted.forward(np.zeros(2), np.zeros(3), np.zeros(2))
    with pytest.raises(InputError, match="matching shapes"):
        fitted.friction(np.zeros((3, 2)), np.zeros((4, 2)))
    with pytest.raises(InputError, match="tau must have shape"):
        fitted.rollout([0, 0], [0, 0], [0, 0], 0.01)
    with pytest.raises(InputError, match="dt must be a positive"):
        fitted.rollout([0, 0], [0, 0], [[0, 0]], 0)
    with pytest.raises(InputError, match="split the batch"):
        fitted.rollout(np.zeros((10**5, 2)), [0, 0], np.zeros((10**5, 2)), 0.01)


def test_a_prior_takes_the_place_of_the_files_masses():
    arm, still = edgeelm.ArmModel(2, sim.robot_path("arm2")), np.zeros(2)
    np.testing.assert_array_equal(arm.step(0, still, still, prior=[1, 2]), [1, 2])
    with pytest.raises(InputError, match="prior"):
        arm.mass_matrix(still)


@pytest.mark.slow
def test_the_mpc_example_tracks(request):
    example = runpy.run_path(str(request.config.rootpath / "examples/mpc.py"))
    log = sim.simulate("arm6", seconds=20)
    arm = edgeelm.ArmModel(6, sim.robot_path("arm6")).fit(log.t, log.q, log.tau, log.qd)
    assert example["track"](arm, seconds=2) < 1  # mrad


def test_new_zeros_change_nothing_but_the_positions(urdf, record, tmp_path):
    log, zero = record(seconds=10), np.array([0.2, -0.4])
    model = edgeelm.ArmModel(2, urdf).fit(log.t, log.q, log.tau + 2 * np.sin(3 * log.q), log.qd)
    expected = model.predict(log.t, log.q, log.qd), model.forward(log.q, log.qd, log.tau)
    model.core.zero[:2] = zero
    model._refit_scheduler.fold_zeros()
    model.save(tmp_path / "arm.elm")
    for each in model, edgeelm.load(tmp_path / "arm.elm"):
        q = log.q + zero
        found = each.predict(log.t, q, log.qd), each.forward(q, log.qd, log.tau)
        np.testing.assert_allclose(found, expected, atol=1e-7)
