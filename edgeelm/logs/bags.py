"""Read the JointState messages of ROS 1 and ROS 2 bags, through rosbags."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from edgeelm.errors import LogError
from edgeelm.logs.joint_states import UNREADABLE, Message, tabulate
from edgeelm.logs.names import choose_topic, listed
from edgeelm.logs.table import Table

_JOINT_STATE = "sensor_msgs/msg/JointState"


def read_bag(path: Path, ros1: bool, topic: str | None) -> Table:
    """Read one topic of a .bag, .db3 or .mcap file, or of a rosbag2 folder."""
    # The stock definition is used: rosbags would generate code from the one in the file.
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    decode = store.deserialize_ros1 if ros1 else store.deserialize_cdr

    def read(records: Iterator[tuple[Any, int, bytes]]) -> Iterator[Message]:
        for _, received, data in records:
            try:
                state: Any = decode(data, _JOINT_STATE)
            except (SerdeError, ValueError):
                yield UNREADABLE
                continue
            stamp = state.header.stamp.sec * 10**9 + state.header.stamp.nanosec
            yield received, stamp, state.name, (state.position, state.velocity, state.effort)

    reader: Any = rosbag1.Reader(path) if ros1 else rosbag2.Reader(path)
    with reader:
        states = [c for c in reader.connections if c.msgtype == _JOINT_STATE and c.msgcount]
        if not states:
            topics = listed(sorted({c.topic for c in reader.connections})) or "none"
            raise LogError(
                f"The bag has no JointState messages; its topics are {topics}. "
                "Record /joint_states too."
            )
        topic = choose_topic(sorted({c.topic for c in states}), topic)
        records = reader.messages([c for c in states if c.topic == topic])
        table = tabulate(read(records), "ROS 1 bag" if ros1 else "ROS 2 bag")
    table.notes.insert(0, f"Joint states come from the topic {listed([topic])}.")
    table.of_messages = True
    return table
