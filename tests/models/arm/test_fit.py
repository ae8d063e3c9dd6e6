"""Learning from whole logs."""

import copy

import numpy as np
import pytest

import edgeelm
from edgeelm.errors import InputError
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.scores import nmse


def test_with_a_robot_file_new_motion_is_predicted(fitted, score):
    assert score(fitted) < 1e-4


@pytest.mark.parametrize("given", [2, 1, 0])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_without_one_too_whichever_derivatives_are_missing(record, score, given, dtype):
    log = record(jitter=0.3)
    model = edgeelm.ArmModel(2, dtype=dtype).fit(log.t, log.q, log.tau, *[log.qd, log.qdd][:given])
    assert score(model) < 3e-4


@pytest.mark.parametrize("given", [1, 0])
def test_predict_derives_what_the_log_lacks_across_wraps_gaps_and_restarts(fitted, record, given):
    log = record(seconds=100, seed=3, jitter=0.3)
    kept = np.r_[0:3000, 3500:9000, 100:20_000]
    q = (log.q[kept] + np.pi - 0.3) % (2 * np.pi) - np.pi + 0.3
    q[:, 1] %= 2 * np.pi
    q[[50, 16_384]] = np.nan
    errors = fitted.predict(log.t[kept] + 1.7e9, q, *[log.qd[kept]][:given]) - log.clean[kept]
    assert np.flatnonzero(np.isnan(errors).any(axis=1)).tolist() == [50, 16_384]
    assert np.nanmax(np.abs(errors)) < 0.7
    assert np.nanstd(errors) < 0.05


def test_nodes_are_grown_for_what_no_rigid_body_does(record):
    def extra(log):
        return 3 * np.tanh(8 * (log.q[:, ::-1] + 0.2)) * np.tanh(log.qd / 0.03)

    logs, test = [record(seed=seed) for seed in range(4)], record(seed=5)
    runs = [CheckedLog(2, log.t, log.q, log.tau + extra(log), log.qd, log.qdd) for log in logs]
    model = edgeelm.ArmModel(2).fit_runs(runs)
    errors = model.predict(test.t, test.q, test.qd, test.qdd) - test.clean - extra(test)
    assert errors.std() < 0.2 * extra(test).std()


@pytest.mark.parametrize("with_file", [False, True])
def test_a_turning_and_sliding_arm(record, tmp_path, with_file):
    def polar(log):
        r, (w, v), (dw, a) = 1 + 0.3 * log.q[:, 1], (log.qd * [1, 0.3]).T, (log.qdd * [1, 0.3]).T
        tau = np.column_stack([(1 + 2 * r**2) * dw + 4 * r * v * w, 2 * (a - r * w**2)])
        return np.column_stack([log.q[:, 0], r]), tau, log.qd * [1, 0.3], log.qdd * [1, 0.3]

    (tmp_path / "polar.urdf").write_text("""<robot name="polar">
        <link name="a"/><link name="b"/><link name="c"/>
        <joint name="turn" type="continuous"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/>
        </joint><joint name="slide" type="prismatic"><parent link="b"/><child link="c"/>
        <axis xyz="1 0 0"/><limit lower="0" upper="2" effort="9" velocity="9"/></joint></robot>""")
    log, test = record(seconds=60), record(seed=2)
    model = edgeelm.ArmModel(2, tmp_path / "polar.urdf" if with_file else None)
    q, tau, qd, qdd = polar(test)
    predicted = model.fit(log.t, *polar(log)).predict(test.t, q, qd, qdd)
    assert nmse(predicted, tau) < (1e-4 if with_file else 0.03)
    assert model.outputs[1].unit == ("N" if with_file else "Nm")


def test_one_joint_with_plain_numbers(record):
    log = record()
    q, qd, qdd = log.q[:, 0], log.qd[:, 0], log.qdd[:, 0]
    model = edgeelm.ArmModel(1).fit(log.t, q, 2 * qdd + 5 * np.sin(q) + np.tanh(qd / 0.03), qd, qdd)
    for speed in 0.5, -0.5:
        expected = 2 + 5 * np.sin(2.5) + np.sign(speed)
        assert model.torque(2.5, speed, 1.0)[0] == pytest.approx(expected, abs=0.05)


def test_only_the_rest_is_learned_over_a_prior(record):
    log, rng = record(), np.random.default_rng(0)
    prior = rng.normal(0, 5, log.q.shape)  # no function of the motion, so it cannot be learned
    model = edgeelm.ArmModel(2).fit(log.t, log.q, log.tau + prior, log.qd, log.qdd, prior=prior)
    assert (
        model.predict(log.t, log.q, log.qd, log.qdd, prior=prior) - prior - log.clean
    ).std() < 0.05
    with pytest.raises(InputError, match="needs that prior"):
        model.torque(log.q[0], log.qd[0], log.qdd[0])


@pytest.mark.parametrize("rest", [0, 55])
def test_noise_is_not_fitted(record, rest):
    log, test, rng = record(seconds=60, rest=rest), record(seed=1), np.random.default_rng(0)
    model = edgeelm.ArmModel(2).fit(log.t, log.q, rng.normal(3, 1, log.q.shape), log.qd, log.qdd)
    assert np.abs(model.predict(test.t, test.q, test.qd, test.qdd) - 3).mean() < 0.05


def test_garbage_and_spikes_do_no_harm(record, score):
    log = record()
    log.tau[3], log.tau[500], log.q[900], log.qd[1200] = 9e3, np.nan, 1e154, 3e3
    log.tau[2000::100] += 40
    model = edgeelm.ArmModel(2).fit(log.t, log.q, log.tau, log.qd, log.qdd)
    assert model.skipped == 3
    assert score(model) < 1e-3


def test_a_parked_arm_with_constant_torque(record):
    log = record(rest=99, noise=0)
    model = edgeelm.ArmModel(2).fit(log.t, log.q, log.tau * [1, 0])
    np.testing.assert_allclose(model.predict(log.t, log.q), log.tau * [1, 0], atol=1e-4)


def test_too_little_data_says_so(record):
    log = record(seconds=0.05)
    with pytest.raises(InputError, match="too little"):
        edgeelm.ArmModel(2).fit(log.t, log.q, log.tau)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arm", "trees"), [("ur10e", 0.164), ("wam", 0.112), ("baxter", 0.132), ("panda", 0.027)]
)
def test_real_arms_beat_boosted_trees(data, arm, trees):
    from edgeelm.logs import read_joints

    log, test = (read_joints(data / arm / f"{part}.csv.gz") for part in ("train", "test"))
    model = edgeelm.ArmModel(log.q.shape[1]).fit(log.t, log.q, log.tau, log.qd, log.qdd)
    assert nmse(model.predict(test.t, test.q, test.qd, test.qdd), test.tau) < trees


def test_a_refused_log_leaves_the_model_as_it_was(fitted, record, score):
    model, log = copy.deepcopy(fitted), record(seconds=0.05)
    with pytest.raises(InputError, match="too little"):
        model.fit(log.t, log.q, log.tau)
    assert (score(model), model.samples) == (score(fitted), fitted.samples)


@pytest.mark.parametrize(("t", "q", "qd"), [(1000, 1, 1), (1, 57.3, 1), (1, 1, 57.3)])
@pytest.mark.parametrize("live", [False, True])
def test_speeds_that_contradict_the_clock_are_refused(record, t, q, qd, live):
    log, model = record(seconds=15, rate=1000, jitter=0.05), edgeelm.ArmModel(2)
    columns = log.t * t, log.q * q, log.tau, log.qd * qd
    with pytest.raises(InputError, match="Give t in seconds"):
        [model.step(*row) for row in zip(*columns, strict=True)] if live else model.fit(*columns)
