"""A ROS 2 node that learns an arm from /joint_states, and publishes the effort that it expects.

    python3 ros2_node.py --ros-args -p model:=arm.elm -p joints:="[shoulder, elbow]"

List the joints from the base outwards. A model file that exists is learned further.
"""

from contextlib import suppress
from pathlib import Path

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

import edgeelm


class Learner(Node):
    def __init__(self):
        super().__init__("edgeelm")
        self.path = Path(self.declare_parameter("model", "arm.elm").value)
        joints = self.declare_parameter("joints", [""]).value
        if self.path.exists():
            self.arm = edgeelm.load(self.path)
        elif all(joints):
            self.arm = edgeelm.ArmModel(len(joints), joint_names=joints)
        else:
            raise SystemExit('Name the joints: --ros-args -p joints:="[shoulder, elbow]"')
        self.joints = joints if all(joints) else list(self.arm.joint_names)
        self.expected = self.create_publisher(JointState, "expected_joint_states", 10)
        self.create_subscription(JointState, "joint_states", self.learn, qos_profile_sensor_data)

    def learn(self, message):
        # Joints come in any order, and a gripper may have messages of its own.
        if not set(self.joints) <= set(message.name) or not len(message.effort):
            return
        order = [message.name.index(name) for name in self.joints]
        q, qd, tau = (
            [values[i] for i in order] if len(values) else None
            for values in (message.position, message.velocity, message.effort)
        )
        stamp = message.header.stamp
        effort = self.arm.step(stamp.sec + 1e-9 * stamp.nanosec, q, tau, qd).tolist()
        self.expected.publish(JointState(header=message.header, name=self.joints, effort=effort))


def main():
    rclpy.init()
    node = Learner()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    if node.arm.samples:
        node.arm.grow().save(node.path)


if __name__ == "__main__":
    main()
