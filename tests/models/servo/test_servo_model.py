import numpy as np
import pytest

import edgeelm
from edgeelm import ServoModel
from edgeelm.errors import InputError


def rms(errors):
    return np.sqrt((errors**2).mean(axis=0))


@pytest.mark.parametrize("kind", ["smooth", "stops"])
def test_a_new_path_is_tracked_fifteen_times_better(bench, fitted, kind):
    motion = bench.path(1, **{kind: 8})
    raw, corrected = (
        bench.play(sent)[1] - motion[0] for sent in (motion[0], fitted.setpoint(*motion))
    )
    assert corrected.std() < raw.std() / 15
    assert (rms(corrected) < rms(raw) / 8).all()


def test_stiffness_and_backlash_are_the_simulator_s(fitted):
    assert fitted.stiffness == pytest.approx(17.8, rel=0.1)
    crossing = 0.6 / 17.8 * np.radians(0.5)
    assert fitted.core.joints[1].backlash.crossing == pytest.approx(crossing, rel=0.5)


def test_nothing_is_corrected_before_it_is_earned_or_past_the_limit(bench, log):
    model, motion = ServoModel(3, limit=0.01, grow=False), bench.path(2, 8)
    assert (model.setpoint(*motion) == motion[0]).all()
    model.partial_fit(*log)
    assert (model.trust == 1).all()
    assert np.abs(model.setpoint(*motion) - motion[0]).max() == pytest.approx(0.01)


def test_learning_on_its_own_setpoints_is_stable(bench):
    model, motion = ServoModel(3, grow=False), np.hstack([bench.path(s, 14, 6) for s in range(3)])
    _, second, last = map(rms, np.array_split(bench.loop(model, motion), 3))
    assert (np.maximum(second, last) < 0.007).all()  # 0.03 without
    assert model.contacts == 0


def test_a_fitted_model_goes_on_learning_and_feels_a_push(bench, fitted):
    felt = []

    def push(arm):
        arm.plant.push[:] = [0, 0, -4.0 * (12 < arm.t < 12.6)]
        if fitted.contact:
            felt.append(arm.t)

    errors = bench.loop(fitted, bench.path(3, 14, 6), push)
    assert 12 < felt[0] < 12.3
    assert felt[-1] < 13.3
    assert rms(errors[-300:]).max() < 0.004


def test_trust_is_lost_on_an_arm_that_needs_no_correction(bench, fitted):
    q = bench.path(4, 20)[0]
    fitted.freeze()
    for tick, pose in enumerate(q):
        fitted.step(0.02 * tick, pose, pose + 1e-3 * np.sin(tick))
    assert (fitted.trust == 0).all()


@pytest.mark.parametrize(
    ("unit", "scale", "zero"), [("deg", 180 / np.pi, 0), ("count", 651.9, 2048)]
)
def test_units_are_told_and_kept(bench, log, unit, scale, zero):
    t, q, target_q = (column[:700] for column in log)
    model = ServoModel(1).fit(t, scale * q[:, :1] + zero, scale * target_q[:, :1] + zero)
    expected = (model.predict(t, scale * q[:, :1] + zero) - zero) / scale
    assert model.unit == unit
    assert rms(expected - target_q[:, :1]) < 0.15 * rms(q - target_q)[0]
    assert model.setpoint([zero], [scale], [0])[0] - zero == pytest.approx(0.055 * scale, rel=0.25)


def test_a_long_delay_is_found_and_led(bench):
    t = np.arange(1500) / 50
    motion = bench.path(5, 30)[:, :1500, :1]
    target_q = np.roll(motion[0] + 0.01 * np.tanh(motion[1] / 0.02) + 0.02 * motion[1], -5, axis=0)
    model = ServoModel(1).fit(t[:-5], motion[0, :-5], target_q[:-5])
    assert model.delay + model.arm.delay == pytest.approx(0.1, abs=0.021)
    assert rms((model.setpoint(*motion) - target_q)[5:-5]) < 0.003
    online = np.array([model.step(*row) for row in zip(t, motion[0], target_q, strict=True)])
    assert rms((online - target_q)[20:-5]) < 0.004


def test_a_saved_model_resumes_exactly(bench, log, fitted, tmp_path):
    rows, motion = list(zip(*log, strict=True)), bench.path(6, 2)
    for row in rows[:100]:
        fitted.step(*row)
    fitted.save(tmp_path / "servo.elm")
    loaded = edgeelm.load(tmp_path / "servo.elm")
    for row in rows[100:200]:
        assert (loaded.step(*row) == fitted.step(*row)).all()
    assert (loaded.setpoint(*motion) == fitted.setpoint(*motion)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_bad_numbers_are_skipped_and_never_sent(bench, log, fitted, bad):
    t, q, target_q = (column[:400].copy() for column in log)
    q[100, 0] = target_q[200, 1] = t[300] = bad
    expected = [fitted.step(*row) for row in zip(t, q, target_q, strict=True)]
    assert np.isfinite(expected).all()
    assert fitted.skipped >= 3
    assert (fitted.trust == 1).all()
    good = fitted.setpoint([0, 0, 0], [0, 0, 0], [0, 0, 0])
    assert (fitted.setpoint([0, bad, 0], [0, 0, 0], [0, 0, 0]) == good).all()
    refit = ServoModel(1).fit(
        t, q[:, :1], np.where(np.arange(400) == 50, bad, target_q[:, 0])[:, None]
    )
    assert refit.held_out_share < 0.2
    assert refit.limit < 0.2
    assert np.flatnonzero(np.isnan(fitted.predict(t, q)).any(axis=1)).tolist() == [100, 300]


def test_logs_that_teach_nothing_are_refused(log):
    t, q, target_q = log
    for arguments, message in (
        ((t[:10], q[:10], target_q[:10]), "too little"),
        ((t, q, q), "the same as q"),
        ((t, q, np.degrees(target_q)), "one unit"),
        ((t, q, -target_q), "does not follow"),
        ((1e3 * t, q, target_q), "looks like ms"),
    ):
        with pytest.raises(InputError, match=message):
            ServoModel(3).fit(*arguments)


@pytest.mark.slow
def test_the_twin_replays_new_setpoints_in_stock_mujoco(bench, fitted, tmp_path):
    import mujoco

    from edgeelm_export import export_twin

    _, q, target_q = bench.play(bench.path(7, 6)[0])
    twin = mujoco.MjModel.from_xml_path(str(export_twin(fitted, tmp_path).path))
    data, replayed = mujoco.MjData(twin), []
    data.qpos[:3], twin.dof_armature[3:] = q[0], 1e6  # the wrist is not driven
    for setpoint in target_q:
        replayed.append(data.qpos[:3].copy())
        data.ctrl[:] = setpoint
        for _ in range(10):
            mujoco.mj_step(twin, data)
    assert twin.actuator_gainprm[1:, 0] == pytest.approx(17.8, rel=0.2)
    assert (rms((replayed - q)[20:]) < 0.15 * rms(target_q - q)).all()


@pytest.mark.parametrize("to", ["onnx", pytest.param("c", marks=pytest.mark.slow)])
def test_an_export_gives_the_model_s_setpoints(fitted, tmp_path, to):
    from edgeelm_export import export

    assert fitted.core.joints[1].backlash.crossing > 0
    assert export(fitted, tmp_path, to) < 1e-3
    assert (tmp_path / f"model.{to}").exists()
