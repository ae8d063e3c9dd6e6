"""`step` predicts the newest sample, whose acceleration no centred window can give yet."""

import copy

import numpy as np
import pytest

import edgeelm
from edgeelm.models.arm.recording import CheckedLog


def swing(rate, seed, noise=0.0):
    """A pendulum sampled at 50 Hz: t, q, tau, qd, and the part of tau that is inertia."""
    rng, t = np.random.default_rng(seed), np.arange(1500)[:, None] / 50
    w, phase = rate * np.array([0.4, 0.7, 1.0]), rng.uniform(0, 6, 3)
    q, qd, qdd = (
        (0.4 * w**k * np.sin(w * t + phase + k * np.pi / 2)).sum(axis=1, keepdims=True)
        for k in range(3)
    )
    tau = 0.5 * qdd + 3 * np.sin(q)
    return t[:, 0], q, tau, qd + noise * rng.normal(size=qd.shape), 0.5 * qdd


def stepped(model, t, q, tau, qd):
    model = copy.deepcopy(model).freeze()
    return np.array([model.step(*sample) for sample in zip(t, q, tau, qd, strict=True)])


@pytest.fixture(scope="module")
def fast():
    return edgeelm.ArmModel(1).fit(*swing(10, 0)[:4])


@pytest.mark.parametrize("spike", [0.0, 20.0])
def test_a_fast_arms_live_error_is_far_below_what_half_a_window_late_costs(fast, spike):
    t, q, tau, qd, inertial = swing(10, 1)
    qd[100] += spike
    late = np.std(inertial[2:] - inertial[:-2])
    assert np.std((stepped(fast, t, q, tau, qd) - tau)[200:]) < 0.4 * late


def test_a_slow_noisy_arm_pays_nothing_for_it():
    model = edgeelm.ArmModel(1).fit(*swing(1, 0, noise=0.01)[:4])
    t, q, tau, qd, _ = swing(1, 1, noise=0.01)
    centred = np.std((model.predict(t, q, qd) - tau)[20:])
    assert np.std((stepped(model, t, q, tau, qd) - tau)[20:]) < 1.1 * centred


def test_the_live_error_of_a_log_is_that_of_stepping_through_it(fast):
    t, q, tau, qd, _ = swing(10, 2)
    live = fast.predict_run(CheckedLog(1, t, q, None, qd, None, None), live=True)
    np.testing.assert_allclose(live[50:], stepped(fast, t, q, tau, qd)[50:], atol=0.01)
