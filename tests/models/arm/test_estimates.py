"""Base parameters and their intervals, against the closed form of the two-link arm."""

import numpy as np
import pytest

import edgeelm
import edgeelm_sim
from edgeelm.models.arm.estimates import estimate_parameters
from edgeelm.robot.base_parameters import base_parameters, brisk_motion, standard_regressor
from edgeelm.robot.urdf_mjcf import read_chain

# Unit masses at the ends of unit links, and the friction of the fixture.
TRUE = {"ZZR1": 2, "MXR1": 2, "MY1": 0, "ZZ2": 1, "MX2": 1, "MY2": 0, "IA2": 0}
TRUE |= {f"{symbol}{j}": value for symbol, value in (("FV", 0.5), ("FC", 0.8)) for j in (1, 2)}


def estimated(urdf, log):
    model = edgeelm.ArmModel(2, urdf).fit(log.t, log.q, log.tau, log.qd, log.qdd)
    return estimate_parameters(model)


@pytest.mark.parametrize(("arm", "n", "count"), [("arm6", 6, 36 + 4), ("arm7", 7, 43 + 5)])
def test_base_parameters_are_as_many_as_theory_says_and_give_the_same_torque(arm, n, count):
    chain = read_chain(edgeelm_sim.robot_path(arm), n)
    base, standard = base_parameters(chain), np.random.default_rng(0).normal(size=11 * n)
    columns = standard_regressor(chain, *(motion[::-1] * 0.7 for motion in brisk_motion(chain)))
    assert len(base.names) == count
    reduced = columns[..., base.kept] @ base.grouping @ standard
    np.testing.assert_allclose(reduced, columns @ standard, atol=0.05)


def test_a_good_log_gives_every_value_within_two_percent(fitted):
    estimates = estimate_parameters(fitted)
    found = {each.name: each for each in estimates.parameters}
    assert {name: found[name].value for name in TRUE} == pytest.approx(TRUE, rel=0.02, abs=0.02)
    assert found["MXR1"].formula == "MX1 +M2"
    assert all(each.determined for each in found.values())
    assert estimates.torque_margin.max() < 0.02
    assert not list(estimates.advice("ab"))


@pytest.mark.slow
def test_the_intervals_hold_the_truth_19_times_in_20_though_the_noise_is_coloured(urdf, record):
    from scipy.signal import lfilter

    held = []
    for seed in range(20):
        log = record(seed=seed, noise=0.02)
        log.tau = log.clean + lfilter([1], [1, -0.98], log.tau - log.clean, axis=0)
        found = (each for each in estimated(urdf, log).parameters if each.name in TRUE)
        held += [abs(each.value - TRUE[each.name]) < each.margin for each in found]
    assert 0.9 < np.mean(held) < 0.995


def test_a_log_of_one_joint_leaves_the_other_open(urdf, record):
    log = record(seconds=15)
    for signal in log.q, log.qd, log.qdd:
        signal[:, 1] = 0
    (q1, _), (v1, _), (a1, _) = log.q.T, log.qd.T, log.qdd.T
    first = 5 * a1 + 3 * 9.81 * np.cos(q1) + 0.5 * v1 + 0.8 * np.sign(v1)
    log.tau += np.column_stack([first, 2 * a1 + 9.81 * np.cos(q1)]) - log.clean
    estimates = estimated(urdf, log)
    left = {each.name for each in estimates.parameters if not each.determined}
    assert {"FV2", "FC2", "IA2"} <= left
    assert not {"FV1", "FC1"} & left
    assert estimates.torque_margin[1] > 1
    assert any("friction of joint b:" in line for line in estimates.advice("ab"))


def test_a_model_that_has_not_moved_has_no_estimates(urdf):
    assert estimate_parameters(edgeelm.ArmModel(2, urdf)) is None
