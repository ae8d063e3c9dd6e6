"""Signals that contradict the others are found alike in a log and in `fit`, and clean ones pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm import NARX, OSELM, ArmModel
from edgeelm.errors import InputError, LogError
from edgeelm.logs import read_joints, write_joints
from edgeelm.models.motion.repairs import repaired
from edgeelm.models.motion.stamps import evened
from edgeelm.models.motion.view import MeasuredMotion


def held(values, rows):
    return values[(np.arange(len(values)) // rows * rows).astype(int)]


FALSE_VELOCITIES = {
    "constant": lambda qd: 0 * qd + 1.2,
    "zero": lambda qd: 0 * qd,
    "unsigned": np.abs,
    "held": lambda qd: held(qd, 10),
    "stuck": lambda qd: qd[np.minimum(np.arange(len(qd)), 1500)],
    "late": lambda qd: np.roll(qd, 15, axis=0),
    "one joint": lambda qd: qd * [1, 0, 1],
    "swapped": lambda qd: qd[:, ::-1],
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fault", FALSE_VELOCITIES)
def test_a_false_velocity_is_not_used(swinging, fault, seed):
    t, q, qd, tau = swinging(seed)
    motion, repairs = repaired(MeasuredMotion(t, q, FALSE_VELOCITIES[fault](qd), None, tau))
    assert (motion.qd, list(repairs.notes)) == (None, ["false qd"])


@pytest.mark.parametrize("seed", range(20))
def test_honest_sensors_need_no_repair(swinging, seed):
    random = np.random.default_rng(seed)
    rate, count = random.choice([50, 200, 1000]), 2 * np.pi / random.choice([1024, 4096, 2**20])
    t, q, qd, tau = swinging(seed, 1 + seed % 3, rows=10 * rate, rate=rate)
    resting = np.minimum(np.arange(len(t)), 7 * rate)
    q, qd = np.round((q - q[0])[resting] / count) * count, qd * (t < 7)[:, None]
    qd = np.round(np.roll(qd, rate // 50, axis=0) / 0.024 + random.normal(0, 1, qd.shape)) * 0.024
    t = t + random.uniform(0, 0.3 / rate, len(t))
    assert repaired(MeasuredMotion(t, q, qd, None, np.round(tau * 10)))[1].notes == {}


@pytest.mark.parametrize("seed", range(10))
def test_rows_of_zeros_and_no_others_are_blanked(swinging, seed):
    t, q, qd, tau = swinging(seed, joints=1 + seed % 3)
    lost = np.random.default_rng(seed).random(len(t)) < 0.1
    lost[: 50 * (seed % 2)] = True
    signals = [np.where(lost[:, None], 0, x) for x in (q, qd, tau)]
    motion, _ = repaired(
        MeasuredMotion(np.where(lost & (seed > 5), 0, t), *signals[:2], None, signals[2])
    )
    assert_array_equal(np.isnan(motion.q[:, 0]), lost)
    assert_array_equal(motion.qd[~lost], qd[~lost])


@pytest.mark.parametrize("repeats", [2, 3.3, 8, 40])
@pytest.mark.parametrize("seed", range(3))
def test_only_the_first_of_repeated_rows_is_kept(swinging, repeats, seed):
    t, *signals = swinging(seed, rows=8000, rate=1000)
    q, qd, tau = (held(x, repeats) for x in signals)
    motion, repairs = repaired(MeasuredMotion(t, q, qd, None, tau))
    assert_array_equal(repairs.repeats[1:], (q[1:] == q[:-1]).all(axis=1))
    assert (motion.qd is qd, list(repairs.notes)) == (True, ["held q"])


@pytest.mark.parametrize("seed", range(10))
def test_bursts_are_evened_around_stalls_pauses_and_restarts(seed):
    random = np.random.default_rng(seed)
    true = np.concatenate([np.arange(2000), 2300 + np.arange(2000), np.arange(2000)]) / 500
    every = random.choice([0.008, 0.016, 0.05])
    stamps = np.ceil(true / every) * every
    stamps[900:1000] = stamps[1000]  # a stall, after which the rows come at once
    steps, expected = np.diff(evened(stamps)), np.diff(true)
    assert_allclose(steps[expected < 0.003][expected[expected < 0.003] > 0], 0.002, rtol=0.05)
    assert_allclose(steps[[1999, 3999]], expected[[1999, 3999]], atol=0.05)


def test_samples_really_taken_in_bursts_keep_their_stamps(swinging):
    t, q, qd, tau = (x[np.arange(4000) % 20 < 3] for x in swinging(0, rows=4000, rate=1000))
    assert repaired(MeasuredMotion(t, q, qd, None, tau))[0].t is t


FAULTS = {
    "velocity": lambda t, q, qd, tau: (t, q, np.abs(qd), tau),
    "zeros": lambda t, *rest: (t, *(x * (np.arange(len(t)) % 10 < 9)[:, None] for x in rest)),
    "bursts": lambda t, *rest: (held(t, 3) + np.arange(len(t)) % 3 * 1e-4, *rest),
    "repeats": lambda t, q, qd, tau: (t, held(q, 4), None, held(tau, 4)),
    "slow torque": lambda t, q, qd, tau: (t, q, qd, held(tau, 10)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fit_learns_what_it_would_from_the_clean_log(swinging, fault, caplog):
    t, q, qd, tau = FAULTS[fault](*swinging(0, joints=1, rows=3000))
    model = ArmModel(1).fit(t, q, tau, qd)
    assert len(caplog.records) == 1
    clean = swinging(0, joints=1, rows=4000)
    error = (model.predict(*clean[:3]) - clean[3])[3000:]
    assert error.std() < 0.02 * clean[3].std()
    assert np.isfinite(model.predict(t, q, qd)).mean() >= (0.9 if fault == "zeros" else 1)


@pytest.mark.parametrize(
    ("change", "in_log", "in_fit"),
    [
        (lambda t, q, qd, tau: (t, q, qd, tau * 1e-309), "all but zero", "all but zero"),
        (lambda t, q, qd, tau: (t, q, 3 * qd, tau), "3 times", "0.33 times"),
        (lambda t, q, qd, tau: (t, q / 6.283, qd / 6.283, tau), "q.unit=rev", "like turns"),
        (lambda t, q, qd, tau: (1e3 * t, q, None, tau), "t.unit=ms", "looks like ms"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_logs_and_fit_refuse_alike(tmp_path, swinging, change, in_log, in_fit, seed):
    t, q, qd, tau = change(*swinging(seed))
    write_joints(tmp_path / "log.csv", t, q, qd, None, tau)
    with pytest.raises(LogError, match=in_log):
        read_joints(tmp_path / "log.csv")
    with pytest.raises(InputError, match=in_fit):
        ArmModel(3).fit(t, q, tau, qd)


@pytest.mark.parametrize(
    ("start", "unit", "per"), [(1.8e9, "ns", 1e9), (0, "ms", 1e3), (9, "us", 1e6)]
)
def test_a_time_that_is_not_in_seconds_stops_the_first_steps(swinging, start, unit, per):
    t, q, _, tau = swinging(0, rows=20)
    t, model = ((start + t) * per).astype(np.int64), ArmModel(3)
    with pytest.raises(InputError, match=f"looks like {unit}"):
        list(map(model.step, t.tolist(), q, tau))
    with pytest.raises(InputError, match=f"looks like {unit}"):
        ArmModel(3).partial_fit(t, q, tau)


def test_masked_values_are_skipped(swinging):
    t, q, qd, tau = swinging(0, joints=1, rows=100)
    masked = np.ma.array(tau, mask=np.arange(100) % 10 == 5)
    arms, plants = [ArmModel(1), ArmModel(1)], [OSELM(1, 1), OSELM(1, 1), NARX(1, 1, 1)]
    arms[0].partial_fit(t, q, masked, qd, qd)
    plants[0].partial_fit(q, masked)
    for k in range(100):
        arms[1].step(t[k], q[k], masked[k], qd[k], qd[k])
        for plant in plants[1:]:
            plant.step(q[k], masked[k])
    assert [model.skipped for model in arms + plants] == [10] * 5


def test_a_models_sizes_cannot_be_assigned():
    sizes = (ArmModel(1), "n_joints"), (OSELM(1, 1), "n_inputs"), (NARX(1, 1, 1), "lags")
    for model, name in *sizes, (NARX(1, 1, 1), "n_outputs"):
        with pytest.raises(AttributeError):
            setattr(model, name, 9)
        assert getattr(model, name) == 1
