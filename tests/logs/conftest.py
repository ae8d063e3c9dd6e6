from types import SimpleNamespace

import numpy as np
import pytest

from edgeelm.logs import write_table
from edgeelm.logs.formats import detection, isolated


@pytest.fixture
def arm():
    """Forty samples of a two-joint arm, and the same as the lines of our own log."""
    t = np.arange(40) / 100
    q, qd, tau = np.random.default_rng(0).normal(size=(3, 40, 2)).round(4)
    table = np.column_stack([t, q, qd, tau])
    lines = ["t,q1,q2,qd1,qd2,tau1,tau2", *(",".join(map(str, row)) for row in table.tolist())]
    return SimpleNamespace(t=t, q=q, qd=qd, tau=tau, table=table, lines=lines)


@pytest.fixture
def in_process(monkeypatch):
    """Spare a test the child process's start-up."""
    monkeypatch.setattr(detection, "read_isolated", isolated.read_here)


@pytest.fixture
def save(tmp_path):
    """Write lines, text or bytes to a file and return its path."""

    def write(content, name="log.csv"):
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        write_table(tmp_path / "log.csv", list(columns), np.column_stack(list(columns.values())))
        return tmp_path / "log.csv"

    return write


@pytest.fixture
def save_bag(tmp_path):
    """Write (topic, seconds, names, position, velocity, effort) records with rosbags."""
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    def write(kind, records, stamped=True, compression=None):
        ros1 = kind == "bag"
        store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        encode = store.serialize_ros1 if ros1 else store.serialize_cdr
        path = tmp_path / ("run.bag" if ros1 else f"run_{kind}")
        if ros1:
            writer = rosbag1.Writer(path)
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode[compression]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        name, topics = "sensor_msgs/msg/JointState", {}
        with writer:
            for number, (topic, seconds, joints, *fields) in enumerate(records):
                if topic not in topics:
                    topics[topic] = writer.add_connection(topic, name, typestore=store)
                nanos = 1_700_000_000 * 10**9 + round(seconds * 1e9)
                stamp = store.types["builtin_interfaces/msg/Time"](*divmod(nanos * stamped, 10**9))
                header = store.types["std_msgs/msg/Header"](*[0] * ros1, stamp, "")
                state = store.types[name](header, joints, *(np.array(f, float) for f in fields))
                writer.write(topics[topic], nanos + 1000 * number, encode(state, name))
        return path

    return write
