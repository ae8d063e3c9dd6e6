"""Signals on rows, topics or files of their own, and at rates of their own, are joined by time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.errors import LogError
from edgeelm.logs import read_joints, read_signals, write_table
from edgeelm.workflows import arm as workflow


def sparse(series):
    """Columns for (name, times, values) series, with a row for each time that any has."""
    t = np.unique(np.concatenate([times for _, times, _ in series]))
    columns = {name: np.full(len(t), np.nan) for name, _, _ in series}
    for name, times, values in series:
        columns[name][np.searchsorted(t, times)] = values
    return {"time": t, **columns}


@pytest.mark.parametrize("seed", range(12))
def test_each_column_may_have_its_own_rate_and_phase(table, seed):
    random, joints = np.random.default_rng(seed), ["hip", "knee"]
    truth = {"position": np.sin, "velocity": np.cos, "effort": lambda t: 3 * np.sin(2 * t)}
    series = []
    for field, signal in truth.items():
        for joint in joints:
            if joint == "hip" or seed % 2:  # each drive reports by itself
                times = np.arange(random.uniform(0, 0.01), 5, 1 / random.choice([50, 100, 250]))
            topic = "torques" if field == "effort" and seed % 3 else "joint_states"
            series.append((f"/{topic}/{joint}/{field}", times, signal(times)))
    columns = {name: np.tile(x, 2) for name, x in sparse(series).items()}  # two runs
    log = read_joints(table(**columns))
    assert log.joint_names == ("hip", "knee")
    assert_array_equal(log.t, np.tile(series[0][1], 2))
    inside = (log.t > 0.02) & (log.t < 4.97)
    for found, signal in zip((log.q, log.qd, log.tau), truth.values(), strict=True):
        assert_allclose(found[inside].T, [signal(log.t[inside])] * 2, atol=0.012)


def test_a_gap_is_not_bridged_and_a_plant_is_joined_too(table):
    t = np.arange(500) / 100
    late = t[(t < 2) | (t > 3)] + 0.004
    path = table(**sparse([("q1", t, np.sin(t)), ("tau1", late, np.cos(late))]))
    log = read_joints(path)
    assert np.isnan(log.tau[(t > 2.01) & (t < 2.99)]).all()
    assert_allclose(log.tau[1:199, 0], np.cos(t[1:199]), atol=1e-4)
    plant = read_signals(path, ["q1", "tau1"])
    assert_allclose(plant.values, np.column_stack([np.sin(late), np.cos(late)]), atol=2e-3)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_a_bags_effort_may_be_on_another_topic(save_bag, swinging, kind, in_process):
    t, q, qd, tau = swinging(0, joints=2, rows=100)
    records = []
    for k in range(len(t)):
        records.append(("/joint_states", t[k], ["a", "b"], q[k], qd[k], [0, 0]))
        records.append(("/torques", t[k] + 4e-4, ["b", "a"], [], [], tau[k, ::-1]))
    log = read_joints(save_bag(kind, records))
    np.testing.assert_equal((log.q, log.qd, log.tau), (q, qd, tau))


@pytest.mark.parametrize("form", ["no time", "time file", "own clocks", "bare", "own names"])
def test_a_file_for_each_signal(tmp_path, swinging, form):
    t, q, _, tau = swinging(1, joints=2, rows=300)
    paths, columns = [tmp_path / f"run1_{word}.csv" for word in ("torque", "pos_deg")], None
    parts = [np.column_stack([t, tau])[::2], np.column_stack([t, np.degrees(q)])]
    if form in ("no time", "time file"):
        for path, values in zip(paths, (tau, np.degrees(q)), strict=True):
            write_table(path, ["hip", "knee"], values)
        columns = "rate=100" if form == "no time" else None
        if form == "time file":
            np.savetxt(tmp_path / "run1_time.csv", t)
    elif form == "own names":
        paths = [tmp_path / "b.csv", tmp_path / "a.csv"]
        write_table(paths[0], ["t", "tau1", "tau2"], parts[0])
        write_table(paths[1], ["time_ms", "q1_deg", "q2_deg"], parts[1] * [1e3, 1, 1])
    else:
        for path, values in zip(paths, parts, strict=True):
            np.savetxt(path, values, header="t hip knee" * (form != "bare"))
    write_table(tmp_path / "run2_torque.csv", ["hip", "knee"], -tau)
    [(_, log)] = workflow._logs(paths, columns, lambda: None)
    assert_allclose(np.column_stack([log.t, log.q]), np.column_stack([t, q]), atol=1e-9)
    assert_allclose(log.tau[:-1], tau[:-1], atol=0.06)


def test_files_that_cannot_be_joined_say_why(tmp_path, swinging):
    t, q, _, tau = swinging(1, joints=2, rows=300)
    write_table(tmp_path / "q.csv", ["a", "b"], q)
    write_table(tmp_path / "tau.csv", ["a", "b"], tau[1:])
    with pytest.raises(LogError, match=r"q\.csv has 300, tau\.csv has 299"):
        read_joints(tmp_path / "q.csv", columns="rate=100")
    write_table(tmp_path / "q.csv", ["t", "a", "b"], np.column_stack([t, q]))
    write_table(tmp_path / "tau.csv", ["t", "a", "b"], np.column_stack([t + 100, tau]))
    with pytest.raises(LogError, match="share no time"):
        read_joints(tmp_path / "q.csv")
