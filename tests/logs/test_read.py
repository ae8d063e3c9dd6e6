import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints, read_signals, write_joints


@pytest.mark.parametrize("junk", ["", "nan", "1e300", "0", "oops", "(1)", '"a,b"', "12:00:00"])
def test_unneeded_torque_has_no_effect(arm, save, junk):
    clean = read_joints(save(arm.lines), need_torque=False)
    motion = [line.rsplit(",", 2)[0] for line in arm.lines]
    for lines in (motion, [arm.lines[0], *(f"{row},{junk},{junk}" for row in motion[1:])]):
        log = read_joints(save(lines), need_torque=False)
        assert_equal(dataclasses.asdict(log), dataclasses.asdict(clean))
    assert (clean.tau, clean.torque_names) == (None, ("tau1", "tau2"))


def test_time_can_come_from_a_rate_or_be_done_without(arm, table):
    path = table(q1=arm.q[:, 0], tau1=arm.tau[:, 0])
    with pytest.raises(LogError, match=r"no time column.*rate=500"):
        read_joints(path)
    assert_allclose(read_joints(path, columns="rate=100").t, arm.t)
    log = read_joints(table(q1=arm.t, qd1=arm.t, qdd1=arm.t, tau1=arm.t, prior1=-arm.t))
    assert log.t is None
    assert_array_equal(log.prior[:, 0], -arm.t)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (np.arange(40) * 10, "t.unit=ms"),
        (np.arange(40)[::-1] / 100, "runs backwards"),
        (np.arange(40) // 10, "stands still"),
        (np.zeros(40), "stands still"),
    ],
)
def test_a_clock_that_would_give_wrong_derivatives_is_refused(arm, table, time, message):
    with pytest.raises(LogError, match=message):
        read_joints(table(time=time, q1=arm.q[:, 0], tau1=arm.tau[:, 0]))


@pytest.mark.parametrize("per_second", [1e3, 1e6, 1e9])
def test_unix_time_shows_its_unit_by_its_size(arm, table, per_second):
    log = read_joints(table(stamp=(1.7e9 + arm.t) * per_second, q1=arm.t, tau1=arm.t))
    assert_allclose(log.t - 1.7e9, arm.t, atol=1e-6)
    assert "since 1970" in log.notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_restarts_gaps_and_jitter_are_not_garbage(tmp_path, seed):
    random = np.random.default_rng(seed)
    steps = [random.uniform(0.005, 0.015, random.integers(4, 60)) for _ in range(6)]
    steps[2][2] = 30
    t = np.concatenate([np.cumsum(run) - run[0] for run in steps])
    q = random.normal(size=(len(t), 2))
    write_joints(tmp_path / "log.csv", t, q, None, None, q)
    assert_array_equal(read_joints(tmp_path / "log.csv").t, t)
    assert describe(tmp_path / "log.csv")["runs"] == 6


def test_impossible_values_and_times_become_nan(arm, table):
    t, q = arm.t + 100, arm.q[:, 0].copy()
    t[[10, 11]], q[20], q[30] = [3, 5000], 1e200, np.inf
    log = read_joints(table(t=t, q1=q, tau1=arm.tau[:, 0]))
    assert list(np.flatnonzero(np.isnan(log.q))) == [10, 11, 20, 30]
    assert list(np.flatnonzero(np.isnan(log.tau))) == [10, 11]


def test_placeholders_are_never_taken_for_signals(arm, table):
    zeros, moving = np.zeros(40), np.sin(3 * arm.t)
    assert read_joints(table(t=arm.t, position=moving, velocity=zeros, effort=moving)).qd is None
    assert read_joints(table(t=arm.t, q1=moving, qd1=zeros * np.nan, tau1=moving)).qd is None
    poses = table(t=arm.t, q1=moving, qd1=zeros, qdd1=zeros)
    assert not read_joints(poses, need_torque=False).qd.any()
    with pytest.raises(LogError, match="zero throughout"):
        read_joints(table(t=arm.t, q1=moving, tau1=zeros))
    with pytest.raises(LogError, match="'tau1' holds no numbers"):
        read_joints(table(t=arm.t, q1=moving, tau1=zeros * np.nan))


def test_plotjuggler_rows_of_other_topics_stay_as_nan(save):
    header = "__time,/cmd/a/position,/joint_states/a/effort,/joint_states/a/position"
    path = save([header, "0.0,,5,0.1", "0.05,9,,", "0.1,,6,0.2", "0.15,9,,", "0.2,,7,0.3"])
    log = read_joints(path)
    assert_array_equal(log.q[:, 0], [0.1, np.nan, 0.2, np.nan, 0.3])
    assert (describe(path)["samples"], describe(path)["rate_hz"]) == (3, 10)


def test_signals_match_in_any_case_with_or_without_units(save):
    path = save(["Time (ms),Volts [V],speed_rpm,kind", "0,1,10,a", "500,2,x,b", "1000,3,30,c"])
    log = read_signals(path, ["SPEED", "volts [v]", "load"], optional=["load"])
    assert_array_equal(log.values.T, [[10, np.nan, 30], [1, 2, 3], [np.nan] * 3])
    assert (log.names, log.units) == (("speed_rpm", "Volts [V]", "load"), ("rpm", "V", ""))
    assert_array_equal(log.t, [0, 0.5, 1])
    with pytest.raises(LogError, match=r"Choose from Time \(ms\), Volts \[V\], speed_rpm"):
        read_signals(path, ["amps"])
    with pytest.raises(LogError, match="No column is called"):
        read_signals(path, ["volts [mV]"])
    with pytest.raises(LogError, match="'kind' holds 'a'"):
        read_signals(path, ["kind"])


def test_the_mapping_names_a_plants_columns(save):
    path = save(["0,1,2,3", "1,4,5,6"])
    log = read_signals(path, ["u", "y2"], columns="t=1 u=2 y=3-4 y.gain=1,-2 u.unit=V")
    assert_array_equal(log.values, [[1, -6], [4, -12]])
    assert (log.units, list(log.t)) == (("V", ""), [0, 1])


def test_an_ambiguous_signal_is_refused(save):
    with pytest.raises(LogError, match=r"fits columns 1 \(y\), 2 \(y\)"):
        read_signals(save(["y,y", "1,2"]), ["y"])


def test_describe_says_what_was_understood(arm, save):
    lines = [f"{line},{'1' if i else 'mode'}" for i, line in enumerate(arm.lines)]
    lines[0] = lines[0].replace("q1,q2", "q1 [deg],q2 [deg]")
    info = json.loads(json.dumps(describe(save([*lines, "0.4,1"])), allow_nan=False))
    assert info["signals"]["q"] == "q1 [deg], q2 [deg] (deg)"
    del info["signals"], info["notes"]
    assert info == {
        "format": "CSV",
        "samples": 40,
        "skipped": 1,
        "duration_s": 0.39,
        "rate_hz": 100,
        "runs": 1,
        "joints": ["1", "2"],
        "unused": ["mode"],
        "missing": [],
    }


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```\n", "// run 3\n{}", "# run 3\n\n{}\n"])
def test_a_json_document_may_follow_a_remark(tmp_path, frame, indent):
    entries = [{"position": i / 50, "load": i % 7 - 3.0, "timestamp": i / 100} for i in range(30)]
    (tmp_path / "log.json").write_text(frame.format(json.dumps({"rows": entries}, indent=indent)))
    log = read_joints(tmp_path / "log.json")
    assert_allclose(np.column_stack([log.q, log.tau, log.t]), [[*e.values()] for e in entries])


def test_units_may_be_in_full_width_brackets(save):
    log = read_signals(save(["time\uff08ms\uff09,y\uff08V\uff09", "0,1", "20,2", "40,3"]), ["y"])
    assert_allclose(log.t, [0, 0.02, 0.04])
    assert log.units == ("V",)
