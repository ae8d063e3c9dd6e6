"""The compensator on an arm of two independent joints, whose torque is known in closed form."""

import copy
import pickle

import numpy as np
import pytest

import edgeelm
from edgeelm.errors import InputError

DT = 0.002


def motion(t):
    w = np.array([[1.3, 2.1], [2.9, 0.7]])
    angle = w * t
    return tuple(0.5 * x.sum(0) for x in (np.sin(angle), w * np.cos(angle), -w * w * np.sin(angle)))


def gravity(q):
    return 6 * np.cos(q)


def needed(q, qd, qdd):
    return gravity(q) + 0.8 * qdd + qd + 2 * np.tanh(qd / 0.03)


def drive(model, compensator, start, end, measure=needed, prior=gravity, hybrid=False, noise=0.02):
    """Corrections to the prior, and the perfect ones. With no `measure`, no samples come."""
    rng, rows = np.random.default_rng(0), []
    for t in np.arange(round(start / DT), round(end / DT)) * DT:
        q, qd, qdd = motion(t)
        if measure is not None:
            tau = measure(q, qd, qdd) + rng.normal(0, noise, 2)
            model.step(t, q, tau, qd, qdd, prior=prior(q) if hybrid else None)
        torque = compensator.torque(t, q, qd, qdd, prior=prior(q))
        rows.append([torque - prior(q), needed(q, qd, qdd) - prior(q)])
    return np.swapaxes(rows, 0, 1)


@pytest.fixture(scope="module")
def learned():
    model = edgeelm.ArmModel(2, grow=False)
    drive(model, edgeelm.Compensator(model, 20), 0, 8)
    return model


@pytest.fixture
def trusted(learned):
    model = copy.deepcopy(learned)
    compensator = edgeelm.Compensator(model, 20)
    drive(model, compensator, 8, 10)
    assert (compensator.trust == 1).all()
    return model, compensator


@pytest.mark.parametrize("hybrid", [False, True])
def test_it_is_zero_at_first_then_fades_in(hybrid):
    model = edgeelm.ArmModel(2, grow=False)
    given, perfect = drive(model, edgeelm.Compensator(model, 20), 0, 6, hybrid=hybrid)
    assert not given[:250].any()
    assert (np.abs(given[:500]) < 0.5 * np.abs(perfect).max()).all()
    assert np.abs(given - perfect)[-500:].max() < 0.2


def test_a_model_no_better_than_the_prior_is_never_used(learned):
    model = copy.deepcopy(learned).freeze()
    compensator = edgeelm.Compensator(model, 20)
    given, _ = drive(model, compensator, 8, 12, measure=lambda q, *_: gravity(q))
    assert not given.any()


def test_a_model_that_goes_wrong_is_dropped_on_that_joint_alone():
    model = edgeelm.ArmModel(2, grow=False)
    compensator = edgeelm.Compensator(model, 20)
    drive(model, compensator, 0, 4)
    assert (compensator.trust == 1).all()
    model.freeze()
    drive(model, compensator, 4, 7, measure=lambda q, *x: [gravity(q)[0], needed(q, *x)[1]])
    assert compensator.trust.tolist() == [0, 1]


def test_size_and_rate_are_limited_for_each_joint(learned):
    model, limit, rate = copy.deepcopy(learned), np.array([1.5, 3.0]), np.array([10.0, 30.0])
    given, _ = drive(model, edgeelm.Compensator(model, limit, rate=rate), 8, 16)
    np.testing.assert_allclose(np.abs(given).max(axis=0), limit)
    np.testing.assert_allclose(np.abs(np.diff(given, axis=0)).max(axis=0), rate * DT)


@pytest.mark.parametrize(("measure", "ticks"), [(None, 250), (lambda q, *_: q * np.nan, 25)])
def test_it_rides_through_a_gap_or_a_glitch_and_then_falls_back(learned, measure, ticks):
    model = copy.deepcopy(learned)
    compensator = edgeelm.Compensator(model, 20, timeout=0.5)
    drive(model, compensator, 8, 10)
    given, perfect = drive(model, compensator, 10, 11.7, measure=measure)
    np.testing.assert_allclose(given[: ticks - 5], perfect[: ticks - 5], atol=0.2)
    np.testing.assert_allclose(given[ticks + 520 :], 0, atol=1e-12)
    given, perfect = drive(model, compensator, 11.7, 13.2)
    np.testing.assert_allclose(given[-100:], perfect[-100:], atol=0.2)


def test_motion_far_from_all_that_was_learned_falls_back(trusted):
    model, compensator = trusted
    for t in 10 + DT * np.arange(100):
        q, qd, qdd = motion(t)
        model.step(t, q, needed(q, qd, qdd), qd, qdd)
        # The second joint's unlearned speed is asked for, and is also what it turns out to need.
        model.core.measured.row[7] = needed(q, qd + 3000, qdd)[1]
        compensator.torque(t, q, np.add(qd, [0, 3000]), qdd, prior=gravity(q))
    assert compensator.trust.tolist() == [1, 0]


def test_any_input_gives_a_finite_bounded_torque(trusted):
    (model, compensator), rng = trusted, np.random.default_rng(0)
    for t in 10 + DT * np.arange(2000):
        q, qd, qdd = motion(t)
        model.step(t, q, needed(q, qd, qdd), qd, qdd)
        row = np.r_[t, q, qd, qdd, 1, 1]
        row[rng.random(9) < 0.02] = rng.choice([np.nan, np.inf, -np.inf, 1e300, -1e12])
        torque = compensator.torque(row[0], *row[1:7].reshape(3, 2), prior=row[7:])
        assert (np.abs(torque - 1) <= 20).all() or t == 10
    drive(model, compensator, 14, 17)
    assert (compensator.trust == 1).all()


def test_a_reset_model_has_to_earn_trust_again(trusted):
    model, compensator = trusted
    given, perfect = drive(model.reset(), compensator, 10, 16)
    np.testing.assert_allclose(given[50:250], 0, atol=1e-12)
    assert np.abs(given - perfect)[-500:].max() < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": -1}, "limit must be positive"),
        ({"limit": None}, "limit must hold real numbers"),
        ({"limit": [1, 2, 3]}, "limit must hold 2 values"),
        ({"limit": 1, "rate": np.nan}, "rate must be positive"),
        ({"limit": 1, "timeout": 0}, "timeout must be a positive"),
        ({"limit": 1, "adds_gravity": 50}, "adds_gravity must be True or False"),
    ],
)
def test_bad_settings_are_named(learned, options, message):
    with pytest.raises(InputError, match=message):
        edgeelm.Compensator(learned, **options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_exactly_as_the_original(trusted, duplicate):
    model, compensator = duplicate(trusted)
    assert model is not trusted[0]
    expected, _ = drive(*trusted, 10, 11)
    np.testing.assert_array_equal(drive(model, compensator, 10, 11)[0], expected)


def test_a_shallow_copy_shares_the_model_but_not_the_trust(trusted):
    model, compensator = trusted
    twin = copy.copy(compensator)
    drive(model, twin, 20.1, 21.2, measure=None)  # which is past the timeout
    assert not twin.trust.any()
    assert compensator.trust.all()
    drive(model, twin, 21.2, 22.5)
    assert twin.trust.all()


def test_a_pickle_with_other_fields_keeps_what_it_has(trusted):
    state = copy.deepcopy(trusted[1].__getstate__())
    state["blend"]["since removed"] = state["blend"].pop("turn")
    compensator = object.__new__(edgeelm.Compensator)
    compensator.__setstate__(state | {"_model": trusted[0]})
    assert (compensator.trust == 1).all()
    drive(trusted[0], compensator, 10, 12)
    assert (compensator.trust == 1).all()


def test_a_wild_acceleration_gives_no_wild_torque(learned):
    peak = np.abs([needed(*motion(t)) for t in np.arange(0, 8, DT)]).max(axis=0)
    for sign in 1, -1:
        torque = copy.deepcopy(learned).torque([0, 0], [0, 0], [sign * 1e4] * 2)
        np.testing.assert_allclose(torque, sign * 2 * peak, rtol=0.05)


def test_trust_falls_during_a_fault_and_returns_after_it(trusted):
    given, _ = drive(*trusted, 10, 11.2, measure=lambda *x: [32767.0, needed(*x)[1]], noise=0)
    assert not trusted[1].trust.any()
    np.testing.assert_allclose(given[550:], 0, atol=1e-12)
    given, perfect = drive(*trusted, 11.2, 13)
    np.testing.assert_allclose(given[-100:], perfect[-100:], atol=0.2)
