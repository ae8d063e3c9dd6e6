import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace as Bag

import numpy as np
import pytest

import edgeelm
from edgeelm.cli import app

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_the_pendulum_is_learned_over_udp(capsys):
    runpy.run_path(EXAMPLES / "stream_device.py")
    learned, true = re.search(r"(\S+) Nm learned, (\S+) true", capsys.readouterr().out).groups()
    assert float(learned) == pytest.approx(float(true), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("as_command", [False, True])
def test_the_ros_node_matches_joints_by_name(monkeypatch, tmp_path, pendulum, as_command):
    published, settings = [], {"model": str(tmp_path / "arm.elm"), "joints": ["elbow"]}

    class Node:
        def __init__(self, name):
            self.declare_parameter = lambda name, default: Bag(value=settings.get(name, default))
            self.create_publisher = lambda *_: Bag(publish=published.append)
            self.create_subscription = lambda _, __, callback, ___: setattr(self, "take", callback)

    def spin(node):
        for t, q, _, _, tau in pendulum[:600]:
            header = Bag(stamp=Bag(sec=int(t), nanosec=round(t % 1 * 1e9)))
            both = {"name": ["finger", "elbow"], "position": [0, q], "effort": [0, tau]}
            node.take(Bag(header=header, velocity=[], **both))
            node.take(Bag(header=header, name=["finger"], position=[0], velocity=[], effort=[0]))
        raise KeyboardInterrupt

    for name, module in {
        "rclpy": Bag(init=lambda: None, spin=spin),
        "rclpy.executors": Bag(ExternalShutdownException=SystemError),
        "rclpy.node": Bag(Node=Node),
        "rclpy.qos": Bag(qos_profile_sensor_data=None),
        "sensor_msgs.msg": Bag(JointState=Bag),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    if as_command:
        app(["ros2", "--ros-args", "-p", "joints:=[elbow]"], standalone_mode=False)
    else:
        runpy.run_path(EXAMPLES / "ros2_node.py", run_name="__main__")
    assert len(published) == edgeelm.load(tmp_path / "arm.elm").samples == 600
    error = [message.effort[0] for message in published] - pendulum[:600, 4]
    assert np.std(error[300:]) < 0.2 * np.std(pendulum[:600, 4])
