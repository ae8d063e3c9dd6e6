"""Faults in a stream and in a log, mostly on a two-link arm whose torque has a closed form."""

import copy
import itertools
import logging
import re

import numpy as np
import pytest

import edgeelm
from edgeelm.logs import read_joints, write_joints
from edgeelm.streams import Stream
from edgeelm_sim import Push, Scenario, simulate
from edgeelm_sim.mishaps import KINDS, Mishap, Rows

pytestmark = pytest.mark.slow

RATE = 200


def rows_of(log):
    return Rows(log.t, log.q, log.tau, log.qd)


@pytest.fixture(scope="module")
def stream(record):
    return rows_of(record(seconds=80, seed=3))


@pytest.fixture(scope="module")
def error(record):
    test = record(seconds=15, seed=77)

    def of(model, shift=0.0):
        return np.sqrt(np.mean((model.predict(test.t, test.q + shift, test.qd) - test.tau) ** 2))

    return of


@pytest.fixture(scope="module")
def models(record, urdf):
    log = rows_of(record(seconds=40))
    kinds = (urdf, "float64"), (None, "float32")
    return [edgeelm.ArmModel(2, robot, dtype=dtype, grow=False).fit(*log) for robot, dtype in kinds]


@pytest.fixture
def model(models):
    return copy.deepcopy(models[0])


def test_no_mishap_of_a_short_campaign_is_learned(models, stream, error):
    ratios, clean = {}, [error(copy.deepcopy(model).partial_fit(*stream)) for model in models]
    for seed in range(80):
        rng, model = np.random.default_rng(seed), copy.deepcopy(models[seed % 2])
        mishap, first = Mishap.drawn(rng, 2, 60 * RATE), int(rng.integers(RATE, 14 * RATE))
        end = first + 5 * RATE + mishap.rows * (mishap.kind not in ("brake", "rehoming"))
        model.partial_fit(*stream.between(0, first))
        model.partial_fit(*mishap.inject(stream.between(first, end), stream, rng))
        ratios[mishap] = error(model, mishap.shift(2)) / clean[seed % 2]
    assert {mishap.kind for mishap in ratios} == set(KINDS)
    assert {mishap: ratio for mishap, ratio in ratios.items() if not ratio < 1.2} == {}


@pytest.mark.parametrize(
    ("mishap", "name"),
    [
        (Mishap("nan", 400), "unreadable"),
        (Mishap("stuck", 400, joint=0), "stuck torque"),
        (Mishap("zero", 400, "qd"), "contradictory speed"),
        (Mishap("brake", 400), "no torque"),
    ],
)
def test_a_fault_is_named_and_leaves_nothing_behind(model, stream, mishap, name):
    model.partial_fit(*stream.between(0, 600))
    rows = model.core.sample_buffer.count
    faulty = mishap.inject(stream.between(600, 2000), stream, np.random.default_rng(0))
    model.partial_fit(*faulty.between(0, 400))
    assert (model.state, model.fault, model.contacts) == ("fault", name, 0)
    assert not model.external_torque.any()
    assert model.core.sample_buffer.count <= rows + 1
    model.partial_fit(*faulty.between(400, 2000))
    assert (model.state, model.fault, model.payload.mass) == ("learning", None, 0)


def test_a_fault_in_the_first_second_after_a_fit_is_not_taken_as_usual(model, stream):
    faulty = stream.between(0, 4 * RATE)
    faulty.qd[:, 0] *= 0.5
    assert model.partial_fit(*faulty).fault == "contradictory speed"


def test_a_young_model_refuses_a_noisy_error_code(stream):
    model, faulty = edgeelm.ArmModel(2, grow=False), stream.between(0, 1400)
    faulty.tau[1000:, 0] += 32767
    assert model.partial_fit(*faulty).fault == "absurd torque"


@pytest.mark.parametrize("has_file", [True, False])
def test_a_drifting_torque_is_neither_a_payload_nor_new_zeros(models, stream, has_file):
    rng, believed = np.random.default_rng(0), []
    for joint, size in itertools.product((0, 1, None), (0.1, -0.2, 0.4, -0.8, 1.6)):
        model, first = copy.deepcopy(models[not has_file]), int(rng.integers(RATE, 40 * RATE))
        mishap, dynamics = Mishap("drifting", 6000, "tau", joint, size), model.core.dynamics
        drifting = mishap.inject(stream.between(first, first + 6000), stream, rng)
        drifting.t[3000:] += 100  # a restart, after which zeros are sought
        core = model.partial_fit(*stream.between(0, first)).partial_fit(*drifting).core
        if core.payload.changes or core.rehomed or core.dynamics is not dynamics:
            believed.append(mishap)
    assert believed == []


def test_a_slowly_drifting_speed_never_becomes_usual(model, stream):
    mishap = Mishap("drifting", 30 * RATE, "qd", size=0.7)
    model.partial_fit(
        *mishap.inject(stream.between(0, 30 * RATE), stream, np.random.default_rng(0))
    )
    assert model.fault == "contradictory speed"


@pytest.mark.parametrize("mishap", [Mishap("brake", 4000), Mishap("code", 200, "qd", 0)])
def test_derivatives_are_smoothed_as_before_a_fault(model, stream, mishap):
    rng = np.random.default_rng(0)
    noisy = stream._replace(qd=stream.qd + rng.normal(0, 0.02, stream.qd.shape))
    before = model.partial_fit(*noisy.between(0, 6000)).core.window.smoothing
    model.partial_fit(*mishap.inject(noisy.between(6000, 6300), noisy, rng))
    assert model.core.window.smoothing == pytest.approx(before, rel=0.1)


def more_friction(log, factor):
    return log._replace(tau=log.tau + (factor - 1) * 0.8 * np.tanh(log.qd / 0.03))


def test_a_change_is_learned_on_trial_and_undone_when_it_ends(model, stream, error):
    clean, worn = error(model), more_friction(stream, 2)
    model.partial_fit(*worn.between(0, 30 * RATE))
    assert model.state == "adapting"
    assert (model.predict(worn.t, worn.q, worn.qd) - worn.tau).std() < 0.12
    assert error(model) > 5 * clean
    stored = model.core.sample_buffer.count
    model.partial_fit(*stream.between(30 * RATE, 33 * RATE))
    assert model.state == "learning"
    assert error(model) < 1.1 * clean
    assert model.core.sample_buffer.count < stored


def test_a_change_that_lasts_is_kept(model, stream):
    worn = more_friction(stream, 2)
    model.partial_fit(*worn).partial_fit(*worn.between(0, 30 * RATE))
    assert model.state == "learning"
    assert (model.predict(worn.t, worn.q, worn.qd) - worn.tau).std() < 0.08


@pytest.mark.parametrize("between_runs", [False, True])
def test_a_rehomed_encoder_moves_the_whole_model(model, stream, error, between_runs):
    shift, clean, poses = np.array([0.1, -0.2]), error(model), stream.q[:3000:100]
    before = model.predict(None, poses, 0 * poses, 0 * poses)
    model.partial_fit(*stream.between(0, 2 * RATE))
    later = stream.between(2 * RATE, 18 * RATE)
    model.partial_fit(later.t + 100 * between_runs, later.q + shift, later.tau, later.qd)
    assert error(model, shift) < 1.1 * clean
    assert not model.core.zero.any()  # so that exports and forward dynamics have it too
    after = copy.deepcopy(model).predict(None, poses + shift, 0 * poses, 0 * poses)
    np.testing.assert_allclose(after, before, atol=0.15)
    assert error(model.grow(), shift) < 1.2 * clean


@pytest.mark.parametrize(("pause", "pushed"), [(0, 0), (0, 40), (100, 400), (100, 500)])
def test_a_push_does_not_spoil_new_zeros(model, stream, error, pause, pushed):
    shift, clean, later = np.array([0.1, 0]), error(model), stream.between(3 * RATE, 16 * RATE)
    later.tau[pushed : pushed + RATE] += [12, -8]
    model.partial_fit(*stream.between(0, 3 * RATE))
    model.partial_fit(later.t + pause, later.q + shift, later.tau, later.qd)
    assert error(model, shift) < 1.2 * clean


def test_a_load_that_came_while_an_encoder_was_dead_is_refined(model, record):
    laden = rows_of(record(seconds=20, seed=3, tip=lambda t: 1 + 0.7 * (t > 3)))
    laden.q[2 * RATE : 5 * RATE] = 0
    assert model.partial_fit(*laden).payload.mass == pytest.approx(0.7, rel=0.03)
    assert model.core.payload.excitation > 10
    assert model.core.supervisor.zero_search.moved == pytest.approx(0)


@pytest.mark.parametrize("pause", [0, 100])
def test_new_zeros_are_found_under_a_load(model, record, pause):
    laden, shift = rows_of(record(seconds=24, seed=3, tip=2.0)), np.array([-0.15, 0])
    later = laden.between(14 * RATE, 24 * RATE)
    model.partial_fit(*laden.between(0, 14 * RATE))
    model.partial_fit(later.t + pause, later.q + shift, later.tau, later.qd)
    assert model.core.payload.changes == 1
    assert (model.predict(laden.t, laden.q + shift, laden.qd) - laden.tau).std() < 0.08


@pytest.mark.parametrize("rate", [0.004, -0.008])
def test_zeros_that_followed_a_drifting_encoder_go_back_when_it_does(model, stream, error, rate):
    clean, log = error(model), stream.between(0, 31 * RATE)
    log.q[: 30 * RATE, 1] += rate * log.t[: 30 * RATE]
    log.t[15 * RATE :] += 100  # a restart, which may bring new zeros
    model.partial_fit(*log.between(0, 30 * RATE))
    assert abs(model.core.supervisor.zero_search.moved[1]) > 10 * abs(rate)
    assert error(model.partial_fit(*log.between(30 * RATE, None))) < 1.2 * clean


@pytest.mark.parametrize("value", [0.5, 32767])
def test_a_dead_speed_is_over_as_soon_as_it_changes(model, stream, value):
    """On a parked arm, whose agreeing speeds would prove nothing."""
    log, rng = stream.between(0, 4 * RATE), np.random.default_rng(0)
    log.q[2 * RATE :], log.qd[2 * RATE :] = log.q[2 * RATE], rng.normal(0, 1e-3, (2 * RATE, 2))
    log.tau[2 * RATE :] = model.predict(None, *(x[2 * RATE :] for x in (log.q, log.qd, 0 * log.q)))
    log.qd[RATE : 3 * RATE] = value
    assert model.partial_fit(*log.between(0, 3 * RATE)).state == "fault"
    assert model.partial_fit(*log.between(3 * RATE, 3 * RATE + 60)).fault is None


@pytest.mark.parametrize("has_file", [True, False])
def test_a_steady_push_that_is_no_weight_stays_a_contact(models, stream, has_file):
    """The file has no tool frame, so neither model knows where the force acts."""
    believed = []
    for degrees, start in itertools.product(range(-30, 211, 30), (0, 20)):
        log = stream.between(start * RATE, (start + 8) * RATE)
        levers = np.sin(np.radians(degrees) - np.cumsum(log.q, axis=1))[2 * RATE :]
        log.tau[2 * RATE :] -= 5 * np.cumsum(levers[:, ::-1], axis=1)[:, ::-1]
        if copy.deepcopy(models[not has_file]).partial_fit(*log).core.payload.changes:
            believed.append((degrees, start))
    assert believed == []


def test_no_checkpoint_holds_a_fault(model, stream, error, tmp_path, monkeypatch):
    """One encoder drifts, and there is no speed to contradict it."""
    clean, saved = error(model), []
    q = stream.q + np.outer((stream.t - 10).clip(0), [0, 0.02])
    write_joints(tmp_path / "log.csv", stream.t[:8000], q[:8000], None, None, stream.tau[:8000])
    monkeypatch.setattr(
        "edgeelm.models.file.archive.write", lambda path, content: saved.append(content)
    )
    Stream(tmp_path / "log.csv", model, output=tmp_path / "m.elm", every=0).run()
    assert len(saved) > 2
    assert max(error(edgeelm.models.base.rebuild(content)) for content in saved) < 1.5 * clean


@pytest.mark.parametrize(
    "mishap",
    [
        Mishap("stuck", 1000, joint=0),
        Mishap("stuck", 1000, "q"),
        Mishap("drifting", 1000, size=0.8),
        Mishap("brake", 1000),
    ],
    ids=lambda mishap: f"{mishap.kind} {mishap.signal}",
)
def test_fit_leaves_out_a_faulty_stretch_and_says_so(record, urdf, models, error, caplog, mishap):
    log = rows_of(record(seconds=40))
    faulty = mishap.inject(log.between(3000, 8000), log, np.random.default_rng(0))
    with caplog.at_level(logging.WARNING, "edgeelm"):
        model = edgeelm.ArmModel(2, urdf).fit(
            *map(np.concatenate, zip(log.between(0, 3000), faulty, strict=True))
        )
    assert error(model) < 1.2 * error(models[0])
    assert 14 < model.left_out[0].start < 16
    assert 19 < model.left_out[-1].end < 22
    assert "Left out" in caplog.text
    assert models[0].left_out == ()


@pytest.mark.parametrize("fault", ["load", "pushes", "drift"])
def test_fit_leaves_out_what_nodes_could_learn_by_heart(record, error, fault):
    clean = rows_of(record(seconds=15, seed=5))
    log = rows_of(
        record(seconds=15, seed=5, tip=lambda t: 1 + 0.3 * (abs(t - 7) < 2.5) * (fault == "load"))
    )
    if fault == "pushes":
        log.tau[log.t % 2 < 0.5] += [3, -2]
    elif fault == "drift":
        log.tau[1000:1800, 1] += np.linspace(0, 1.5, 800)
    assert error(edgeelm.ArmModel(2).fit(*log)) < 1.3 * error(edgeelm.ArmModel(2).fit(*clean))


def test_fit_leaves_out_a_load_on_a_real_arm(data):
    log, robot = rows_of(read_joints(data / "wam/train.csv.gz")), data / "wam/robot.urdf"
    log, chain = log.between(0, 1000), edgeelm.ArmModel(7, robot).dynamics.chain
    q = log.q[300:500]
    log.tau[300:500] += chain.regressor(q, 0 * q, 0 * q)[:, :, -10]  # a kilogram's weight
    (stretch,) = edgeelm.ArmModel(7, robot).fit(*log).left_out
    assert 5 < stretch.start < log.t[300] < log.t[500] < stretch.end < 12


def test_fit_leaves_out_a_wrong_gain_that_a_real_arms_noise_would_hide(data):
    log = rows_of(read_joints(data / "panda/train.csv.gz"))
    log.tau[6000:10000] *= 1.25
    (stretch,) = edgeelm.ArmModel(7).fit(*log).left_out
    assert abs(stretch.start - log.t[6000]) < 0.5
    assert abs(stretch.end - log.t[10000]) < 0.5


def test_fit_keeps_the_start_of_a_real_run_that_otherwise_repeats_one_path(data):
    log = rows_of(read_joints(data / "lwr4/train.csv.gz")).between(5053, 10053)
    assert edgeelm.ArmModel(7, data / "lwr4/robot.urdf").fit(*log).left_out == ()


@pytest.mark.parametrize(
    ("mishap", "has_file"),
    [
        (Mishap("rehoming", 0, joint=1, size=0.7), True),
        (Mishap("rehoming", 0, joint=0, size=-0.5), False),
        (Mishap("drifting", 1000, "q", joint=1, size=0.2), False),
    ],
    ids=["elbow re-homed", "shoulder re-homed", "drift"],
)
def test_fit_mends_a_moved_zero_and_ends_in_the_last(record, urdf, error, caplog, mishap, has_file):
    log, robot = rows_of(record(seconds=15)), urdf if has_file else None
    later = mishap.inject(log.between(1600, 3000), log, np.random.default_rng(0))
    with caplog.at_level(logging.WARNING, "edgeelm"):
        model = edgeelm.ArmModel(2, robot).fit(
            *map(np.concatenate, zip(log.between(0, 1600), later, strict=True))
        )
    assert error(model, mishap.shift(2)) < 1.2 * error(edgeelm.ArmModel(2, robot).fit(*log))
    assert f"joint {mishap.joint + 1} by" in caplog.text


def test_fit_takes_no_seam_between_runs_for_a_moved_zero(record, caplog):
    first, second = (rows_of(record(seconds=8, seed=seed)) for seed in (1, 2))
    runs = zip(first, second._replace(t=second.t + 8), strict=True)
    with caplog.at_level(logging.WARNING, "edgeelm"):
        edgeelm.ArmModel(2).fit(*map(np.concatenate, runs))
    assert "zero moved" not in caplog.text


def joined(*runs):
    return map(np.concatenate, zip(*runs, strict=True))


@pytest.mark.parametrize(
    ("shift", "has_file"), [([0, 0.3], True), ([0.1, 0], False), ([-0.2, 0.8], True)]
)
def test_fit_finds_zeros_that_changed_between_runs(record, urdf, error, caplog, shift, has_file):
    first, second = (rows_of(record(seconds, seed)) for seconds, seed in ((12, 1), (6, 2)))
    fit = edgeelm.ArmModel(2, urdf if has_file else None).fit
    clean = error(fit(*joined(first, second)))
    with caplog.at_level(logging.WARNING, "edgeelm"):
        model = fit(*joined(first, second._replace(q=second.q + shift)))
    assert error(model, np.array(shift)) < 1.2 * clean
    assert "zero moved" in caplog.text


@pytest.mark.parametrize("change", ["load", "offset", "gain"])
def test_fit_takes_no_other_change_between_runs_for_new_zeros(record, urdf, caplog, change):
    second = rows_of(record(8, seed=2, tip=1.3 if change == "load" else 1.0))
    tau = second.tau * (1 + 0.15 * (change == "gain")) + 2.0 * (change == "offset")
    with caplog.at_level(logging.WARNING, "edgeelm"):
        edgeelm.ArmModel(2, urdf).fit(*joined(rows_of(record(8, seed=1)), second._replace(tau=tau)))
    assert "zero moved" not in caplog.text


def test_fit_finds_three_new_zeros_of_a_real_arm(data, caplog):
    log, robot = rows_of(read_joints(data / "ur10e/train.csv.gz")), data / "ur10e/robot.urdf"
    first, second = log.between(0, 6000), log.between(9000, 14000)
    second.q[:, 1:4] += 0.3, -0.15, 0.3
    with caplog.at_level(logging.WARNING, "edgeelm"):
        edgeelm.ArmModel(6, robot).fit(*joined(first, second))
    found = dict(re.findall(r"joint (\d) by ([\d.]+\d)", caplog.text))
    assert list(found) == ["2", "3", "4"]
    np.testing.assert_allclose([*map(float, found.values())], [0.3, 0.15, 0.3], atol=0.03)


def test_fit_mends_an_encoder_that_drifts_through_most_of_a_log(record, urdf, error):
    log = rows_of(record(seconds=15))
    clean = error(edgeelm.ArmModel(2, urdf).fit(*log))
    log.q[2 * RATE : 13 * RATE, 1] += np.linspace(0, 0.2, 11 * RATE)
    assert error(edgeelm.ArmModel(2, urdf).fit(*log)) < 1.2 * clean


def test_one_collision_does_not_convict_every_odd_moment(record, urdf):
    log, rng = rows_of(record(seconds=30)), np.random.default_rng(0)
    for start in 500, 1500, 4000, 5000:  # rattles, which leave the mean as it is
        log.tau[start : start + 100] += rng.normal(0, 1.5, (100, 2))
    log.tau[2600:3000] += [12, -8]
    (stretch,) = edgeelm.ArmModel(2, urdf).fit(*log).left_out
    assert 12 < stretch.start < 13
    assert 15 < stretch.end < 16


@pytest.mark.parametrize(
    ("robot", "seed", "seconds"), [("arm7", 7, 2), ("arm5", 3, 3), ("arm5", 3, 10)]
)
def test_fit_keeps_all_of_a_sound_log_whose_joints_stick(robot, seed, seconds):
    log = rows_of(simulate(robot, seconds=20, seed=seed))
    log = log.between(0, np.searchsorted(log.t, seconds))
    assert edgeelm.ArmModel(log.q.shape[1]).fit(*log).left_out == ()


def test_fit_leaves_out_a_push_on_an_arm_whose_joints_stick():
    pushed = Scenario(robot="arm2", events=[Push(at=15, force=15, seconds=1.5)])
    (stretch,) = edgeelm.ArmModel(2).fit(*rows_of(simulate(pushed, seconds=30, seed=5))).left_out
    assert 14 < stretch.start < 15
    assert 16.5 < stretch.end < 17.5


@pytest.mark.parametrize(
    ("arm", "rows", "collides"),
    [("wam", 480, False), ("lwr4", 2500, False), ("baxter", 3900, False), ("baxter", 6300, True)],
)
def test_a_real_log_loses_nothing_but_its_collision(data, arm, rows, collides):
    """Baxter's is from 5 to 8 s of its third run (model-labelled)."""
    log = read_joints(data / arm / "train.csv.gz")
    model = edgeelm.ArmModel(7, data / arm / "robot.urdf")
    model.fit(*rows_of(log).between(0, rows))
    assert bool(model.left_out) == collides
    assert all(4 < stretch.start < stretch.end < 9 for stretch in model.left_out)
