"""Learn an arm inside a ROS 2 node of your own. `edgeelm ros2` is such a node, ready made.

python3 ros2_node.py --ros-args -p model:=arm.elm -p joints:="[shoulder, elbow]"
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

import edgeelm
from edgeelm.streams.joint_states import JointStateLearner
from edgeelm.workflows.arm import new_model


class Learner(Node):
    def __init__(self):
        super().__init__("edgeelm")
        self.path = Path(self.declare_parameter("model", "arm.elm").value)
        joints = filter(None, self.declare_parameter("joints", [""]).value)
        model = edgeelm.load(self.path) if self.path.exists() else partial(new_model, robot=None)
        self.learner = JointStateLearner(model, list(joints), print)
        self.expected = self.create_publisher(JointState, "expected_joint_states", 10)
        self.create_subscription(JointState, "joint_states", self.learn, qos_profile_sensor_data)

    def learn(self, message):
        header = message.header
        effort = self.learner.step(header.stamp.sec + 1e-9 * header.stamp.nanosec, message)
        if effort is not None:
            names = self.learner.joints
            self.expected.publish(JointState(header=header, name=names, effort=effort.tolist()))


def main():
    rclpy.init()
    node = Learner()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    node.learner.finish()
    if node.learner.joints:
        node.learner.model.grow().save(node.path)


if __name__ == "__main__":
    main()
