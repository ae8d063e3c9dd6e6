import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints

pytestmark = pytest.mark.usefixtures("in_process")


def records(arm, topic="/joint_states"):
    """Arm messages whose joint order flips, with a gripper's in between."""
    for row, t in enumerate(arm.t):
        order = slice(None, None, -1 if row % 3 == 2 else 1)
        fields = (values[row][order] for values in (arm.q, arm.qd, arm.tau))
        yield topic, t, ["hip", "knee"][order], *fields
        if row % 2:
            yield topic, t + 0.001, ["finger"], [0.5], [], []


@pytest.mark.parametrize(
    ("kind", "compression"),
    [("bag", None), ("bag", "LZ4"), ("db3", None), ("db3", "FILE"), ("mcap", "STORAGE")],
)
def test_bags_are_matched_by_name_in_every_message(arm, save_bag, kind, compression):
    path = save_bag(kind, records(arm), compression=compression)
    for source in [path, *(path.glob(f"*.{kind}") if path.is_dir() else ())]:
        log = read_joints(source)
        assert (log.joint_names, log.torque_names) == (
            ("hip", "knee"),
            ("hip/effort", "knee/effort"),
        )
        assert_array_equal(np.column_stack([log.t, log.q, log.qd, log.tau]), arm.table)
        assert log.qdd is None
    assert_array_equal(read_joints(path, joints=["knee", "hip"]).tau, arm.tau[:, ::-1])


def test_the_recorders_clock_stands_in_for_empty_stamps(arm, save_bag):
    log = read_joints(save_bag("mcap", records(arm), stamped=False))
    assert_allclose(log.t, arm.t, atol=1e-4)
    assert any("recorder" in note for note in log.notes)


def test_two_arms_need_a_topic(arm, save_bag):
    right = [("/right", t, ["a"], [t], [], [1]) for t in arm.t]
    path = save_bag("db3", [*records(arm, "/left"), *right])
    with pytest.raises(LogError, match="/left, /right"):
        read_joints(path)
    log = read_joints(path, columns="topic=/right")
    assert (log.joint_names, log.qd) == (("a",), None)


def test_a_joint_with_no_effort_is_left_out(arm, save_bag):
    path = save_bag("bag", [("/js", t, ["a", "grip"], [t, 0], [], [1, np.nan]) for t in arm.t])
    log = read_joints(path)
    assert log.joint_names == ("a",)
    assert any("no torque: grip" in note for note in log.notes)


def test_without_rosbags_the_fix_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(LogError, match="pip install rosbags"):
        describe(save("#ROSBAG V2.0\n", "run.bag"))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
def test_rostopic_rows_follow_their_own_names_not_the_header(arm, save, separator):
    fields = [f"field.{f}{i}" for f in ("name", "position", "velocity", "effort") for i in (0, 1)]
    lines = ["%time,field.header.seq,field.header.stamp,field.header.frame_id," + ",".join(fields)]
    for _, t, *arrays in records(arm):
        stamp = 1_700_000_000 * 10**9 + round(t * 1e9)
        lines.append(f"5,1,{stamp},," + ",".join(str(x) for array in arrays for x in array))
    text = "\n".join(["Run 3", *lines, lines[1][:-20]])
    log = read_joints(save(text.replace(",", separator)))
    rows = np.column_stack([log.t, log.q, log.qd, log.tau])
    assert len(rows) == len(lines)
    assert_array_equal(rows[np.isfinite(rows).all(axis=1)], arm.table)
