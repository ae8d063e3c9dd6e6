"""Contacts and payloads on a pendulum pair whose torque is known in closed form."""

import copy

import numpy as np
import pytest

import edgeelm

URDF = """<robot name="turret"><link name="a"/><link name="b"/><link name="c"/>
<joint name="turn" type="continuous"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/></joint>
<joint name="lift" type="continuous"><parent link="b"/><child link="c"/><axis xyz="0 -1 0"/></joint>
</robot>"""
RATE = 500


def record(start, end, kg=0.0, extra=0.0):
    """A point mass of 2 kg and `kg` more, half a metre along a boom that turns and lifts."""
    t = np.arange(round(start * RATE), round(end * RATE)) / RATE
    w = np.array([[1.3, 2.1], [2.9, 0.7]])
    angle = w * t[:, None, None]
    q, qd, qdd = (
        0.5 * x.sum(1) for x in (np.sin(angle), w * np.cos(angle), -w * w * np.sin(angle))
    )
    c, s = np.cos(q[:, 1]), np.sin(q[:, 1])
    turn = 0.25 * (c * c * qdd[:, 0] - 2 * c * s * qd[:, 0] * qd[:, 1])
    lift = 0.25 * (qdd[:, 1] + c * s * qd[:, 0] ** 2) + 0.5 * 9.81 * c
    tau = np.reshape(2 + kg, (-1, 1)) * np.column_stack([turn, lift]) + np.tanh(qd / 0.03)
    return t, q, tau + extra + np.random.default_rng(len(t)).normal(0, 0.03, q.shape), qd


def error(model, kg=0.0):
    t, q, tau, qd = record(200, 210, kg)
    return np.sqrt(np.mean((model.predict(t, q, qd) - tau) ** 2))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "turret.urdf"
    path.write_text(URDF)
    return edgeelm.ArmModel(2, path, grow=False).fit(*record(0, 30)).partial_fit(*record(30, 40))


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("joint", [0, 1])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_contact_has_its_joint_and_time_and_is_not_learned(model, joint, frozen):
    if frozen:
        model.freeze()
    assert model.watching
    assert model.contact is None
    weights = []
    for row in zip(*record(40, 40.5, extra=2 * np.eye(2)[joint]), strict=True):
        model.step(*row)
        if row[0] >= 40.03:
            assert model.contact == (joint, pytest.approx(40, abs=0.015))
            weights.append(model.dynamics.network.blocks[joint].weights)
    np.testing.assert_array_equal(weights[0], weights[-1])
    for row in zip(*record(40.5, 40.8), strict=True):
        model.step(*row)
    assert (model.contact, model.contacts, model.core.payload.active) == (None, 1, False)


def test_a_lasting_sideways_push_is_no_payload(model):
    model.partial_fit(*record(40, 42.5, extra=[2, 0]))
    assert (model.contact.joint, model.core.payload.active) == (0, False)


def test_a_payload_that_comes_gradually_is_no_contact_in_the_end(model):
    model.partial_fit(*record(40, 44, kg=np.minimum(np.arange(4 * RATE) / (0.4 * RATE), 1)))
    assert (model.contact, model.contacts) == (None, 0)
    assert error(model, kg=1) < 0.1
    model.partial_fit(*record(44, 45))
    assert (model.contacts, model.core.payload.active) == (0, False)
    assert error(model) < 0.05


def test_a_frozen_model_takes_no_payload(model):
    for row in zip(*record(40, 42, kg=1), strict=True):
        model.freeze().step(*row)
    assert (model.contacts, model.core.payload.active) == (1, False)


def test_a_lasting_force_stays_a_contact_until_it_is_accepted(model):
    model.partial_fit(*record(40, 160, extra=[2, 0]))
    assert (model.state, model.contacts) == ("contact", 1)
    np.testing.assert_allclose(model.external_torque, [-2, 0], atol=0.05)
    assert error(model) < 0.05
    model.accept_change().partial_fit(*record(160, 300, extra=[2, 0]))
    assert (model.state, model.contact, model.contacts) == ("learning", None, 1)
    assert abs(model.residual[0]) < 0.15


def test_single_spikes_are_neither_contacts_nor_learned(model):
    t, q, tau, qd = record(40, 50)
    tau[::100] += 50
    model.partial_fit(t, q, tau, qd)
    assert model.contacts == 0
    assert error(model) < 0.05


def test_creep_at_rest_is_excused_and_a_push_there_is_not(model):
    t = 100 + np.arange(60 * RATE) / RATE
    q = np.zeros((len(t), 2))
    # The boom is found resting on its friction, which then relaxes.
    tau = np.outer(1 + np.exp((100 - t) / 10) / 9.81, [0, 9.81])
    tau[-50:, 0] += 4
    model.partial_fit(t, q, tau, q)
    # No joint gives way, so the residual has to agree, and that comes half a window later.
    assert (model.contacts, model.contact) == (1, (0, pytest.approx(t[-50], abs=0.02)))
    assert error(model) < 0.05


@pytest.mark.parametrize(("noise", "flagged"), [(0, 1), (1, 0)])
def test_thresholds_follow_the_noise(model, noise, flagged):
    assert not model.reset().watching
    extra = np.random.default_rng(1).normal(0, noise, (40 * RATE, 2))
    model.fit(*record(0, 40, extra=extra)).partial_fit(*record(40, 80, extra=extra[::-1]))
    assert (model.watching, model.contacts) == (True, 0)
    assert model.partial_fit(*record(80, 80.2, extra=[0, 2])).contacts == flagged


def test_a_saved_model_resumes_in_the_middle_of_an_alarm(model):
    resumed = copy.deepcopy(model.partial_fit(*record(40, 40.5, kg=1)))
    assert model.contact is not None
    assert resumed.contact == model.contact
    errors = [error(m.partial_fit(*record(40.5, 43, kg=1)), kg=1) for m in (model, resumed)]
    assert errors[0] == errors[1] < 0.1


def test_a_familiar_load_is_recognised_sooner_than_a_new_one(model):
    seconds = []
    for start in 40, 46:
        for row in zip(*record(start, start + 3, kg=1.0), strict=True):
            model.step(*row)
            if len(seconds) == (start > 40) and model.core.payload.active:
                seconds.append(row[0] - start)
        model.partial_fit(*record(start + 3, start + 6))
        assert not model.core.payload.active
    assert seconds[1] < 0.3 < 0.7 < seconds[0]
    assert model.contacts == 0


def test_loads_are_still_told_apart_after_a_change_that_was_none(fitted):
    errors = []
    for push in np.arange(40, 48, 0.7):
        model = copy.deepcopy(fitted).partial_fit(*record(push, push + 3.5, extra=[2, 0]))
        for start in np.arange(push + 3.5, push + 50, 5):
            model.partial_fit(*record(start, start + 2.5, kg=0.5))
            model.partial_fit(*record(start + 2.5, start + 5))
        errors.append(error(model))
    assert max(errors) < 0.06  # a model that averages the two loads is off by 0.5


def test_a_pull_that_passed_for_a_heavier_load_is_undone(model):
    model.partial_fit(*record(40, 46, kg=1.0))
    carried = model.core.payload.applied.copy()
    model.partial_fit(*record(46, 47.3, kg=2.0))
    assert model.core.payload.applied[1] > 1.5 * carried[1]
    model.partial_fit(*record(47.3, 47.7, kg=1.0))
    assert model.contact is None
    assert model.core.payload.applied[1] == pytest.approx(carried[1], rel=0.05)
