"""Learning sample by sample."""

import copy
from concurrent.futures import Future

import numpy as np
import pytest

import edgeelm
from edgeelm.errors import InputError
from edgeelm.models.arm import refit_process, refit_scheduler


def feed(model, log, rows=slice(None), qdd=None):
    out = np.empty_like(log.tau[rows])
    qdd = None if qdd is None else qdd[rows]
    model.partial_fit(log.t[rows], log.q[rows], log.tau[rows], log.qd[rows], qdd, out=out)
    return out


@pytest.mark.parametrize("rest", [0, 60])
def test_from_nothing_it_grows_as_good_a_model(record, score, rest):
    log, model = record(seconds=40 + rest, rest=rest, jitter=0.2), edgeelm.ArmModel(2)
    errors = feed(model, log) - log.clean
    assert np.abs(errors[400:]).max() < 15
    assert np.abs(model.residual).max() < 0.25
    assert score(model) < 5e-4
    assert (model.samples, model.skipped) == (len(log.t), 0)


def test_it_learns_at_once_without_growth(record):
    log, model = record(seconds=10), edgeelm.ArmModel(2, grow=False)
    assert (feed(model, log) - log.clean)[400:].std() < 0.2 * log.clean.std()


def test_steps_batches_and_resumed_runs_agree_bit_for_bit(record, tmp_path):
    log, stepped, resumed = record(seconds=14), edgeelm.ArmModel(2), edgeelm.ArmModel(2)
    expected = [stepped.step(*row) for row in zip(log.t, log.q, log.tau, log.qd, strict=True)]
    outputs = []
    for start in range(0, len(log.t), 333):
        outputs.extend(feed(resumed, log, slice(start, start + 333)))
        resumed.save(tmp_path / "arm.elm")
        resumed = edgeelm.load(tmp_path / "arm.elm")
    np.testing.assert_array_equal(outputs, expected)
    assert resumed.dynamics.chain is not None


def test_a_run_resumed_at_any_step_of_a_start_or_a_swap_agrees_bit_for_bit(record):
    log, stepped, resumed = record(seconds=14), edgeelm.ArmModel(2), edgeelm.ArmModel(2)
    stepped.postpone_growth(lambda running: False)
    copies = 0
    for row in zip(log.t, log.q, log.tau, log.qd, strict=True):
        resumed.postpone_growth(lambda running: False)
        np.testing.assert_array_equal(resumed.step(*row), stepped.step(*row))
        if min(resumed.core.poll_at_excitation, resumed.core.poll_at_time) <= 0:
            resumed, copies = copy.deepcopy(resumed), copies + 1
    assert copies >= 4
    assert resumed.dynamics.chain is not None


def test_a_swap_does_not_jump_the_feed_forward(record):
    log, model, wanted, swaps = record(seconds=14, noise=0), edgeelm.ArmModel(2), [], []
    for i, row in enumerate(zip(log.t, log.q, log.tau, log.qd, log.qdd, strict=True)):
        packed = model.core.dynamics
        model.step(*row)
        swaps += [i] * (model.core.dynamics is not packed)
        wanted.append(model.torque([2.0, 2.0], [0.0, 0.0], [0.0, 0.0]))  # far from the data
    first = swaps[0]
    assert np.abs(wanted[first + 200] - wanted[first - 1]).max() > 1
    assert np.abs(wanted[first] - wanted[first - 1]).max() < 0.1


def test_a_live_loop_never_waits_for_growth(record, monkeypatch):
    log, never, now = record(seconds=14), Future(), [0.0]
    never.exception = never.result = lambda: pytest.fail("the step waited")
    never.start, launched = never.done, []
    monkeypatch.setattr(refit_process, "call", lambda job, *_: launched.append(job) or never)
    monkeypatch.setattr(refit_scheduler.time, "monotonic", lambda: now[0])
    model = edgeelm.ArmModel(2)
    for now[0], q, tau in zip(log.t, log.q, log.tau, strict=True):
        model.step(now[0], q, tau)
    assert len([job for job in launched if job]) == 1


def test_a_late_worker_gets_the_rows_from_before_a_thinning(record, monkeypatch):
    log, model, launched = record(seconds=40), edgeelm.ArmModel(2), []
    buffer, never = model.core.sample_buffer, Future()
    never.start = never.done

    def call(job, _):
        launched.append((job, buffer.slots[buffer.order[: model._refit_scheduler._handover.count]]))
        return never

    monkeypatch.setattr(refit_process, "call", call)
    model.postpone_growth(bool)
    feed(model, log)
    ((job, rows),) = launched
    assert buffer.thinnings
    np.testing.assert_array_equal(job().rows, rows)


def test_a_young_stream_is_stopped_for_speeds_in_degrees(record):
    log, model = record(seconds=10), edgeelm.ArmModel(2)
    rows = zip(log.t, log.q, log.tau, np.degrees(log.qd), strict=True)
    with pytest.raises(InputError, match="times as fast as qd says"):
        [model.step(*row) for row in rows]


def test_desired_and_measured_motion_do_not_disturb_each_other(fitted, record):
    log, path = record(seconds=3, seed=1), record(seconds=3, seed=2)
    both, alone = copy.deepcopy(fitted), copy.deepcopy(fitted)
    returned = []
    for i in range(len(log.t)):
        returned.append(both.step(log.t[i], log.q[i], log.tau[i], log.qd[i]))
        both.torque(path.q[i], path.qd[i], path.qdd[i])
    np.testing.assert_array_equal(returned, feed(alone, log))

    frozen, wanted = copy.deepcopy(fitted).freeze(), []
    for i in range(len(log.t)):
        frozen.step(log.t[i], log.q[i], log.tau[i])
        wanted.append(frozen.torque(path.q[i], path.qd[i], path.qdd[i]))
    np.testing.assert_array_equal(wanted, fitted.predict(None, path.q, path.qd, path.qdd))


def test_positions_alone_with_jitter_wraps_gaps_restarts_and_a_glitch(urdf, record, score):
    log, model = record(seconds=40, rate=500, jitter=0.4), edgeelm.ArmModel(2, urdf)
    q = np.round(log.q % (2 * np.pi), 4)
    q[7000, 0] += 2
    kept = np.r_[0:4000, 4300:12_000, 11_000:20_000]
    model.partial_fit(log.t[kept], q[kept], log.tau[kept])
    assert score(model.grow()) < 1e-3


def test_bad_samples_return_the_last_torque(fitted, record):
    log, model = record(seconds=1), copy.deepcopy(fitted)
    last = feed(model, log)[-1]
    np.testing.assert_array_equal(model.step(1.0, [np.nan, 0], [0, 0], [0, 0]), last)
    wanted = model.torque([0, 0], [0, 0], [0, 0])
    np.testing.assert_array_equal(model.torque([0, 0], [np.inf, 0], [0, 0]), wanted)
    assert model.skipped == 1


def test_a_payload_is_weighed_placed_and_put_down(fitted, record):
    log = record(seconds=40, seed=4, tip=lambda t: 1 + 0.7 * ((t > 5) & (t < 25)))
    model = copy.deepcopy(fitted)
    errors = feed(model, log, slice(0, 4800), log.qdd) - log.clean[:4800]
    assert model.payload.mass == pytest.approx(0.7, rel=0.05)
    np.testing.assert_allclose(model.payload.centre, [1, 0, 0], atol=0.05)
    assert errors[1400:].std() < 0.15
    feed(model, log, slice(4800, None))
    assert abs(model.payload.mass) < 0.02


def test_slow_drift_in_friction_is_tracked(urdf, record):
    log = record(seconds=120, seed=6)
    log.tau += 0.3 * np.tanh(log.qd / 0.03) * (log.t / 120)[:, None]
    errors = {}
    for memory in 5, None:
        model = edgeelm.ArmModel(2, urdf, memory=memory)
        errors[memory] = (feed(model, log, qdd=log.qdd) - log.tau)[-2000:].std()
    assert errors[5] < 0.7 * errors[None]


def test_an_hour_parked_changes_little(fitted, record, score):
    model, log = copy.deepcopy(fitted), record(seconds=3600, rest=9999, rate=100)
    rng = np.random.default_rng(0)
    log.q += rng.normal(0, 1e-5, log.q.shape)
    log.qd += rng.normal(0, 1e-3, log.q.shape)
    feed(model, log)
    assert score(model) < 1e-4


@pytest.mark.slow
def test_the_real_payload_is_weighed(data):
    from edgeelm.logs import read_joints
    from edgeelm.models.scores import nmse

    log, laden = (read_joints(data / "ur10e" / f"{part}.csv.gz") for part in ("train", "payload"))
    model = edgeelm.ArmModel(6, data / "ur10e/robot.urdf")
    predicted = feed(model.fit(log.t, log.q, log.tau, log.qd, log.qdd), laden)
    assert model.payload.mass == pytest.approx(2.805, rel=0.15)
    assert nmse(predicted[laden.t > 10], laden.tau[laden.t > 10]) < 0.04
