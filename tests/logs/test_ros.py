import shutil
import sqlite3
import struct
import sys
from contextlib import closing
from pathlib import Path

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


def test_a_gripper_among_the_joints_is_left_out_unless_asked_for(arm, save_bag):
    names = ["arm_2", "left_finger", "arm_1"]
    path = save_bag("db3", [("/js", t, names, [2 * t, 0, t], [], [2, 3, 1]) for t in arm.t])
    assert read_joints(path).joint_names == ("arm_1", "arm_2")
    assert_array_equal(read_joints(path, joints=["1", "2"]).tau[0], [1, 2])
    assert_array_equal(read_joints(path, joints=names).tau[0], [2, 3, 1])
    assert_array_equal(read_joints(path, columns="joints=arm_1,left_finger").tau[0], [1, 3])
    assert describe(path)["joints"] == ["arm_1", "arm_2", "left_finger"]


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


def test_ros2_topic_echo_has_no_header(arm, save):
    lines = [
        ",".join(map(str, [1_700_000_000, round(t * 1e9), "", *(x for a in arrays for x in a)]))
        for _, t, *arrays in records(arm)
    ]
    log = read_joints(save(lines))
    rows = np.column_stack([log.t, log.q, log.qd, log.tau])
    assert log.joint_names == ("hip", "knee")
    assert_array_equal(rows[np.isfinite(rows).all(axis=1)], arm.table)


@pytest.mark.parametrize(
    ("kind", "compression"), [("mcap", None), ("db3", "FILE"), ("db3", "MESSAGE")]
)
def test_a_split_bag_needs_no_metadata(arm, save_bag, tmp_path, kind, compression):
    every, folder = list(records(arm)), tmp_path / "run #2?"
    folder.mkdir()
    for number in range(12):
        bag = save_bag(kind, every[5 * number : 5 * number + 5], compression=compression)
        [part] = bag.glob(f"*.{kind}*")
        part.rename(folder / f"run_{number}{''.join(part.suffixes)}")
        shutil.rmtree(bag)
    log = read_joints(folder)
    assert_array_equal(np.column_stack([log.t, log.q, log.qd, log.tau]), arm.table)
    assert_array_equal(read_joints(next(folder.glob("run_0.*"))).q, arm.q[:4])
    (folder / f"other_0.{kind}").write_bytes(b"another bag")
    with pytest.raises(LogError, match="not one ROS 2 bag"):
        read_joints(folder)


def test_an_mcap_whose_recorder_was_killed_gives_its_whole_chunks(save_bag):
    t = np.arange(20_000) / 100
    [part] = save_bag("mcap", [("/js", x, ["a"], [np.sin(x)], [], [x]) for x in t]).glob("*.mcap")
    part.write_bytes(part.read_bytes()[: part.stat().st_size * 3 // 4])
    log = read_joints(part)
    assert len(log.t) > 5000
    assert_array_equal(log.tau[:, 0], t[: len(log.t)])
    assert "cut off" in log.notes[0]


def test_messages_still_in_a_databases_journal_are_read(arm, save_bag):
    [part] = save_bag("db3", records(arm)).glob("*.db3")
    with closing(sqlite3.connect(part, isolation_level=None)) as recorder:
        late = recorder.execute("SELECT * FROM messages WHERE id > 9").fetchall()
        recorder.executescript("DELETE FROM messages WHERE id > 9; PRAGMA journal_mode=WAL")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
        assert_array_equal(read_joints(part).q, arm.q)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_messages_of_one_length_may_fill_different_fields(save_bag, kind):
    states = [
        ("/js", k / 9, ["a"], [k / 9], *([[7], []] if k % 2 else [[], [5]])) for k in range(9)
    ]
    log = read_joints(save_bag(kind, states))
    assert_array_equal(np.hstack([log.qd, log.tau])[4:6], [[7, 5], [7, 5]])


def test_a_bag_that_unpacks_without_end_is_refused(tmp_path):
    zstd = pytest.importorskip("edgeelm.logs.formats.bag_files").zstd
    (tmp_path / "run_0.db3.zstd").write_bytes(zstd.compress(bytes(1 << 24)) * 100)
    with pytest.raises(LogError, match="unpacks to over 500 times"):
        read_joints(tmp_path)


def ros1_mcap(bag):
    """The messages of a ROS 1 bag in one zstd chunk, by the MCAP specification, and cut off."""
    from rosbags.rosbag1 import Reader

    from edgeelm.logs.formats.bag_files import zstd

    def record(opcode, *parts):
        return struct.pack("<BQ", opcode, sum(map(len, parts))) + b"".join(parts)

    def text(*words):
        return b"".join(struct.pack("<I", len(word)) + word for word in words)

    records = record(3, b"\1\0", text(b"sensor_msgs/JointState", b"ros1msg", b""))
    records += record(4, b"\7\0\1\0", text(b"/joint_states", b"ros1", b""))
    with Reader(bag) as reader:
        for _, time, data in reader.messages():
            records += record(5, struct.pack("<HIQQ", 7, 0, time, time), bytes(data))
    packed = zstd.compress(records)
    chunk = record(6, bytes(28), text(b"zstd"), struct.pack("<Q", len(packed)), packed)
    return b"\x89MCAP0\r\n" + record(1, text(b"ros1", b"")) + chunk + chunk[:50]


def test_ros1_messages_in_mcap(arm, save_bag, save):
    log = read_joints(save(ros1_mcap(save_bag("bag", records(arm))), "run.mcap"))
    assert_array_equal(np.hstack([log.q, log.tau]), np.hstack([arm.q, arm.tau]))


def test_a_bag_under_any_name_needs_no_symbolic_link(arm, save_bag, monkeypatch, in_process):
    def refuse(*_):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    [part] = save_bag("db3", records(arm)).glob("*.db3")
    assert_array_equal(read_joints(part.rename(part.with_name("run#1"))).q, arm.q)
