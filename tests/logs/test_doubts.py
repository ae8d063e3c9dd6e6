"""Signals with no unit are refused if they cannot be SI, and the fix that is named works."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints

T = np.arange(3000) / 100
Q = 0.8 * np.sin(1.1 * T) + 0.4 * np.sin(2.9 * T)
QD = np.gradient(Q, T)
QDD = np.gradient(QD, T)
TAU = 0.1 * QDD + 0.3 * QD + 4 * np.sin(Q)


@pytest.mark.parametrize(
    "columns",
    [
        {"t": T, "q1": np.degrees(Q)},
        {"t": 1e3 * T, "q1": Q},
        {"time": 1e6 * T, "angle": np.degrees(Q)},
        {"t": T, "pos": np.round(Q * 4096 / 2 / np.pi)},
        {"t": T, "angle": np.degrees(Q), "vel": QD},
        {"t": T, "angle": Q, "speed": QD * 30 / np.pi},
        {"t": T, "angle": Q, "speed": -QD},
        {"t": T, "q1": np.degrees(Q), "qd1": np.degrees(QD), "qdd1": np.degrees(QDD)},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_one_message_names_a_fix_that_gives_si(table, columns):
    path = table(**columns, **{"tau1" if "q1" in columns else "torque": TAU})
    with pytest.raises(LogError, match="has no unit") as refusal:
        read_joints(path)
    fix = re.search('--columns "(.*)"', str(refusal.value))[1]
    assert fix in describe(path)["missing"][0]
    log = read_joints(path, columns=fix)
    for found, true in (log.t, T), (log.q, Q), (log.qd, QD), (log.qdd, QDD):
        if found is not None:
            assert_allclose(found.ravel(), true, atol=0.01)


def test_a_small_swing_shows_its_degrees_by_gravity_or_by_the_model(table):
    path = table(t=T, q1=np.degrees(Q / 6), tau1=0.01 * QDD + 4 * np.sin(Q / 6))
    for options in {}, {"need_torque": False, "reach": np.array([0.2])}:
        with pytest.raises(LogError, match="looks like degrees"):
            read_joints(path, **options)


def test_a_crank_that_spins_shows_its_degrees_by_gravity(table):
    with pytest.raises(LogError, match="looks like degrees"):
        read_joints(table(t=T, q1=np.degrees(3 * T + Q), tau1=0.1 * QDD + np.sin(3 * T + Q)))


def test_a_parked_arm_in_degrees_is_refused_whatever_its_signs(table):
    path = table(t=T, q1=90 + Q / 99, q2=Q / 99 - 45, tau1=TAU, tau2=TAU)
    with pytest.raises(LogError, match="looks like degrees"):
        read_joints(path, columns="sign=-1,-1")
    assert read_joints(path, columns="q.unit=rad").q[0, 0] == 90


@pytest.mark.parametrize("unbalance", [0, 1])
@pytest.mark.parametrize("q", [5 * T + 3 * Q, 80 * T + Q, 40 * np.sin(0.3 * T), 4 * Q])
def test_a_wheel_is_read_as_it_is(table, q, unbalance):
    qd = np.gradient(q, T)
    noise = np.random.default_rng(0).normal(0, 0.01, len(T))
    tau = 0.1 * np.gradient(qd, T) + 0.1 * np.sign(qd) + unbalance * np.sin(q) + noise
    path = table(t=T, q1=q, tau1=tau)
    assert_allclose(read_joints(path).q[:, 0], q)
    assert read_joints(path, need_torque=False, reach=np.abs(q).max()[None]).tau is None


def test_pwm_is_an_effort_unless_its_sign_is_apart(table):
    log = read_joints(table(timeMs=1e3 * T, angleDeg=np.degrees(Q), PWM_duty=TAU, encoder=T))
    assert_allclose(np.column_stack([log.t, log.q, log.tau]), np.column_stack([T, Q, TAU]))
    assert log.torque_unit == "PWM"
    with pytest.raises(LogError, match="sign in another column, 'dir'"):
        read_joints(table(t=T, pos=Q, pwm=np.abs(TAU), dir=TAU > 0))
