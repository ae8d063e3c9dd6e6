"""What real drives and real logs have, put into a log whose truth is known, is found again."""

import numpy as np
import pytest

import edgeelm
import edgeelm_sim as sim
from edgeelm.logs import read_joints
from edgeelm.models.arm.conventions import departures
from edgeelm.models.scores import nmse
from edgeelm.robot.pseudo_inertia import pseudo_inertia

pytestmark = pytest.mark.slow

ARM6 = sim.robot_path("arm6")
PARALLELOGRAM = np.eye(6) - np.diag([0, 1, 0, 0, 0], -1)
DIFFERENTIAL = np.block(
    [[np.eye(4), np.zeros((4, 2))], [np.zeros((2, 4)), np.array([[1, 1], [1, -1]]) / 2]]
)


@pytest.fixture(scope="module")
def logs():
    return [sim.simulate(sim.variant("arm6", "gentle"), seconds=15, seed=seed) for seed in (0, 1)]


def learned(logs, robot, change):
    """The model, its held-out error, and what it says, for logs whose q, tau and qd are changed."""
    train, (t, q, tau, qd) = ((log.t, *change(log.q, log.tau, log.qd)) for log in logs)
    model = edgeelm.ArmModel(q.shape[1], robot).fit(*train)
    assert np.linalg.eigvalsh(pseudo_inertia(model.dynamics.inertia.reshape(-1, 10))).min() > 0
    assert (np.linalg.eigvalsh(model.mass_matrix(q[::50])) > 0).all()
    said = " ".join(departures(model.dynamics, model.robot, model.joint_names))
    return model, nmse(model.predict(t, q, qd), tau), said


def through(transmission):
    """Logged in the coordinates x of motors, where the joints are at transmission @ x."""
    back = np.linalg.inv(transmission).T
    return lambda q, tau, qd: (q @ back, tau @ transmission, qd @ back)


@pytest.fixture(scope="module")
def clean(logs):
    _, error, said = learned(logs, ARM6, lambda *signals: signals)
    assert said == ""
    return error


@pytest.mark.parametrize(
    ("robot", "order"),
    [
        (ARM6, [2, 1, 0, 3, 4, 5]),
        (ARM6, [4, 0, 5, 2, 1, 3]),
        (None, [2, 1, 0, 3, 4, 5]),
        (None, [5, 4, 3, 2, 1, 0]),
    ],
)
def test_a_wrong_joint_order_is_found_and_named(logs, clean, robot, order):
    _, error, said = learned(logs, robot, lambda *signals: [x[:, order] for x in signals])
    assert error < 2 * clean
    assert ", ".join(map(str, np.argsort(order) + 1)) in said


@pytest.mark.parametrize("robot", [ARM6, None])
@pytest.mark.parametrize(
    ("signs", "words"), [(-1, "every joint"), ([1, 1, -1, 1, 1, 1], "joint 3")]
)
def test_a_reversed_torque_is_found_and_the_arm_stays_physical(logs, clean, robot, signs, words):
    model, error, said = learned(logs, robot, lambda q, tau, qd: (q, tau * signs, qd))
    assert error < 2 * clean
    assert f"torque of {words} is reversed" in said
    q, qd = logs[1].q[::50], logs[1].qd[::50]
    assert (model.friction(q, qd) * qd).sum(axis=1).mean() > 1
    held = model.torque_gain * model.gravity(q)
    np.testing.assert_allclose(model.forward(q, 0 * qd, held), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("robot", "transmission", "words"),
    [
        (ARM6, PARALLELOGRAM, "2 and 3"),
        (ARM6, DIFFERENTIAL, "5 and 6"),
        (None, PARALLELOGRAM, "2 and 3"),
    ],
    ids=["parallelogram", "differential", "parallelogram without a file"],
)
def test_motor_coordinates_are_found(logs, clean, robot, transmission, words):
    _, error, said = learned(logs, robot, through(transmission))
    assert error < 3 * clean
    assert f"Joints {words} are coupled" in said


def test_torques_that_leave_gravity_out(logs, clean):
    gravity = edgeelm.ArmModel(6, ARM6).fit(logs[0].t, logs[0].q, logs[0].tau, logs[0].qd).gravity
    model, error, said = learned(logs, ARM6, lambda q, tau, qd: (q, tau - gravity(q), qd))
    assert "leave gravity out" in said
    assert np.abs(model.gravity(logs[1].q)).max() < 1
    assert error < 5 * clean


@pytest.mark.parametrize("rows", [30, -20])
def test_a_delay_is_found_and_costs_nothing(logs, clean, rows):
    def early(q, tau, qd):
        return q, tau.take(np.arange(len(q)) + rows, axis=0, mode="clip"), qd

    model, error, said = learned(logs, ARM6, early)
    assert model.delay == pytest.approx(rows / 1000, abs=0.005)
    assert error < 2 * clean
    assert ("follows" if rows > 0 else "leads") in said


@pytest.mark.parametrize("rows", [0, 20])
def test_friction_that_sticks_and_grows_with_the_load_adds_nothing_to_a_delay(rows):
    log, late = sim.simulate("arm6", seconds=20, seed=1), slice(-rows or None)
    model = edgeelm.ArmModel(6, ARM6).fit(log.t[late], log.q[late], log.tau[rows:], log.qd[late])
    assert model.delay == pytest.approx(rows / 1000, rel=0.25)


def test_springs_and_friction_that_follows_the_load_hold_outside_the_data(record, urdf):
    def extra(q, qd):
        lift = 9.81 * np.cos(q.sum(axis=1))
        load = np.column_stack([2 * 9.81 * np.cos(q[:, 0]) + lift, lift])
        return 3 * q + np.where(qd * load > 0, 0.1, 0.05) * np.abs(load) * np.tanh(qd / 0.01)

    log, test = record(seconds=60), record(seed=3)
    model = edgeelm.ArmModel(2, urdf).fit(
        log.t, log.q, log.tau + extra(log.q, log.qd), log.qd, log.qdd
    )
    errors = model.predict(test.t, test.q, test.qd, test.qdd) - test.clean - extra(test.q, test.qd)
    assert np.sqrt((errors**2).mean()) < 0.1


def test_two_arms_in_one_log_learn_as_well_as_each_alone(logs):
    others = [sim.simulate(sim.variant("arm7", "gentle"), seconds=15, seed=seed) for seed in (2, 3)]
    alone = [learned(each, None, lambda *signals: signals)[1] for each in (logs, others)]
    beside = zip(logs, others, strict=True)

    def both(*signals):
        log, other = next(beside)
        rows = np.searchsorted(other.t, log.t).clip(max=len(other.t) - 1)
        return map(
            np.hstack, zip(signals, (other.q[rows], other.tau[rows], other.qd[rows]), strict=True)
        )

    _, error, said = learned(logs, None, both)
    assert error < 1.2 * np.average(alone, weights=[6, 7])
    assert "joints 1, 2, 3, 4, 5, 6; and 7," in said


def test_grown_nodes_fade_where_the_data_has_not_been(record, urdf):
    log = record(seconds=60)
    bump = 2 * np.sin(4 * log.q[:, ::-1])
    model = edgeelm.ArmModel(2, urdf).fit(log.t, log.q, log.tau + bump, log.qd, log.qdd)
    errors = model.predict(log.t, log.q, log.qd, log.qdd) - log.clean - bump
    assert errors.std() < 0.3 * bump.std()
    far = model.dynamics.network.outputs_at(
        np.pad([[3.0, 3.0], [3.2, 3.4]], ((0, 0), (0, model.core.n_signals - 2)))
    )
    np.testing.assert_allclose(far[0], far[1], atol=0.5)


def test_a_files_masses_carry_a_log_of_one_slow_sine():
    """Along it, each acceleration is a multiple of the position. Faster, they part company."""
    truth = edgeelm.ArmModel(6, ARM6)
    t = np.arange(4000)[:, None] / 200
    size, errors = np.array([0.9, 0.5, -0.7, 0.8, 0.6, -0.9]), []

    def motion(rate):
        q, qd = size * np.sin(rate * t), size * rate * np.cos(rate * t)
        rigid = truth.predict(None, q, qd, -(rate**2) * q)
        return t[:, 0], q, 1.1 * rigid + 0.3 * np.sin(5 * q + 1), qd

    t_fast, q, tau, qd = motion(2.5)
    for robot in ARM6, None:
        errors.append(
            np.std(edgeelm.ArmModel(6, robot).fit(*motion(0.5)).predict(t_fast, q, qd) - tau)
        )
    assert errors[0] < min(0.1 * tau.std(), errors[1])


@pytest.mark.parametrize("seed", range(6))
def test_gravity_seen_in_one_short_lift_carries_on_beyond_it(seed):
    rng, t = np.random.default_rng(seed), np.arange(2000) / 200
    lifted = np.clip((t - 1) / 5, 0, 1)
    q = rng.uniform(0.3, 0.6) * lifted**2 * (3 - 2 * lifted)
    q += seed % 2 * 0.01 * np.sin(9 * t) * np.sin(np.pi * lifted)
    qd = np.gradient(q, t)
    tau = 8 * np.sin(q) + 0.3 * np.gradient(qd, t) + 0.2 * np.tanh(qd / 0.01)
    tau += 0.1 * np.sin(25 * q + seed) + rng.normal(0, 0.03, len(t))
    model = edgeelm.ArmModel(1).fit(t, q[:, None], tau[:, None], qd[:, None])
    beyond = np.array([[-0.5], [1.0]])
    np.testing.assert_allclose(model.gravity(beyond), 8 * np.sin(beyond), rtol=0.45)


@pytest.mark.parametrize("seed", range(4))
def test_gravity_is_still_found_under_noise_three_times_its_size(record, score, seed):
    log = record(seconds=15, seed=seed)
    noise = 3 * log.clean.std(axis=0) * np.random.default_rng(seed).normal(size=log.q.shape)
    model = edgeelm.ArmModel(2).fit(log.t, log.q, log.clean + noise, log.qd, log.qdd)
    test = record(seed=77)
    columns, tested = (np.column_stack([x.q, x.qd, x.qdd, 1 + 0 * x.t]) for x in (log, test))
    linear = tested @ np.linalg.lstsq(columns, log.clean + noise, rcond=None)[0]
    assert score(model) < nmse(linear, test.clean)


def test_an_arm_of_an_earlier_release_becomes_physical_at_its_next_refit(request):
    model = edgeelm.load(request.path.parents[1] / "file/saved/v2/ArmModel.elm")
    with pytest.raises(edgeelm.EdgeELMError, match=r"call grow\(\)"):
        model.mass_matrix([0, 0])
    assert (np.linalg.eigvalsh(model.grow().mass_matrix([0, 0])) > 0).all()


@pytest.mark.parametrize("arm", ["panda", "baxter", "tx40", "dvrk_mtm"])
def test_a_real_arm_is_physical_after_streaming(data, arm):
    log, test = (read_joints(data / arm / f"{part}.csv.gz") for part in ("train", "test"))
    robot, n = data / arm / "robot.urdf", log.q.shape[1]
    model = edgeelm.ArmModel(n, robot if robot.exists() else None, grow=False)
    half = len(log.t) // 2
    signals = [x for x in (log.t, log.q, log.tau, log.qd) if x is not None]
    model.fit(*(x[:half] for x in signals)).partial_fit(*(x[half:] for x in signals))
    assert np.linalg.eigvalsh(pseudo_inertia(model.dynamics.inertia.reshape(-1, 10))).min() > 0
    q = test.q[:: len(test.q) // 200]
    still, mass = np.zeros_like(q), model.mass_matrix(q)
    assert (np.linalg.eigvalsh(mass) > 0).all()
    if not model.core.payload.active:  # the whole model's torque has this mass matrix
        pushed = model.predict(None, q, still, still + 1) - model.predict(None, q, still, still)
        np.testing.assert_allclose(pushed / model.torque_gain, mass.sum(axis=2), atol=1e-6)


def test_no_node_passes_on_a_payload_where_the_bare_arm_has_no_load():
    """The first joint is upright, and the last turns a balanced flange."""
    log = sim.simulate(sim.Scenario("arm6", rate=200), seconds=30, seed=1)
    model = edgeelm.ArmModel(6).fit(log.t, log.q, log.tau, log.qd)
    network = model.dynamics.network
    bare = model.core.sample_buffer.rows[:500, : network.n_inputs].astype(float)
    bare = model.dynamics.with_load(bare)[0]
    laden = bare + (np.arange(network.n_inputs) >= network.n_inputs - 6)
    assert np.abs(network.outputs_at(laden) - network.outputs_at(bare))[:, [0, 5]].max() < 0.01
