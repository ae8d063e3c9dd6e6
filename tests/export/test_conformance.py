"""Numba, ONNX and C give the same answers, on every kind of node and model."""

import numpy as np
import pytest

from edgeelm.models.base import rebuild
from edgeelm_export import adopt, export

BACK_ENDS = pytest.mark.parametrize("to", ["onnx", "c"])


def assert_same(found, expected, tolerance=1e-3):
    assert found[0] == expected[0]
    np.testing.assert_array_equal(np.isnan(found[1]), np.isnan(expected[1]))
    error = np.sqrt(np.nanmean((found[1] - expected[1]) ** 2, axis=0))
    assert (error <= tolerance * np.nanstd(expected[1], axis=0)).all()


@BACK_ENDS
def test_a_replayed_log_matches_predict(case, to, exported, write_log, replay, predict):
    columns = case.columns(400)
    columns[case.model.inputs[0].name][[0, 90, 91, 250]] = np.nan, np.inf, np.nan, 1e35
    log = write_log(columns)
    assert_same(replay(exported(case.name, to), log), predict(case.model, log))


@BACK_ENDS
@pytest.mark.parametrize("missing", [("qdd",), ("qd", "qdd"), ("qd",), ("t", "tau")])
def test_missing_columns_are_derived_alike(missing, to, zoo, exported, write_log, replay, predict):
    columns = zoo("arm").columns(600)
    columns["t"][200:] -= 1.0  # a restart
    columns["t"][400:] += 0.5  # a gap
    columns["q2"][[50, 300]] = np.nan
    columns["q1"] = (columns["q1"] + 2 * np.pi) % (2 * np.pi)  # an encoder that wraps
    log = write_log({k: v for k, v in columns.items() if k.rstrip("12") not in missing})
    assert_same(replay(exported("arm", to), log), predict(zoo("arm").model, log))


@pytest.mark.slow
@BACK_ENDS
def test_a_delayed_arm_is_replayed_and_learned_alike(to, zoo, write_log, replay, predict, tmp_path):
    content, columns = zoo("arm").model.snapshot(), zoo("arm").columns(400)
    content["dynamics"]["delay"], columns["t"] = 0.023, 0.01 * np.arange(400)
    model, log = rebuild(content), write_log(columns)
    model.core.supervisor.armed = False
    export(model, tmp_path / to, to)
    assert_same(replay(tmp_path / to, log), predict(model, log))
    replay(tmp_path / to, log, "--learn", tmp_path / "learned")
    t, q, qd, qdd, tau = np.hsplit(np.column_stack(list(columns.values())), [1, 3, 5, 7])
    found, before = (
        m.predict(None, q, qd, qdd) for m in (adopt(model, tmp_path / "learned"), model)
    )
    model.core.poll_at_excitation = np.inf
    expected = model.partial_fit(t[:, 0], q, tau, qd, qdd).predict(None, q, qd, qdd)
    assert np.abs(found - expected).mean() < 0.1 * np.abs(expected - before).mean()


@pytest.mark.slow
@BACK_ENDS
@pytest.mark.parametrize("start", [1, 20])
def test_a_free_run_starts_from_true_outputs(start, to, zoo, exported, write_log, replay, predict):
    columns = {"t": np.arange(400) % 250 * 0.1, **zoo("narx").columns(400)}
    columns["u1"][100] = 500.0  # a glitch
    columns["y2"][5] = np.nan
    log = write_log(columns)
    found = replay(exported("narx", to), log, "--free-run", start)
    assert_same(found, predict(zoo("narx").model, log, start))
