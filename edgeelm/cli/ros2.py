"""`edgeelm ros2`."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options
from edgeelm.errors import InputError, StreamError

_FEW = 5  # messages that a simulation may stamp with zero as it starts


def ros2(
    ros_args: Annotated[
        list[str] | None, typer.Argument(metavar="--ros-args ..", help="Read by rclpy.")
    ] = None,
) -> None:
    """Run a ROS 2 node that learns an arm from /joint_states, until you press Ctrl-C.

    It publishes the effort that it expects on /expected_joint_states. Its parameters follow
    --ros-args: -p model:=arm.elm (learned further if it exists), -p robot:=FILE, and
    -p joints:="[shoulder, elbow]".
    """
    try:
        import rclpy
        from rclpy.executors import ExternalShutdownException
    except ImportError:
        raise StreamError(
            f"{sys.executable} cannot import rclpy. Source ROS 2's setup.bash, and install edgeelm "
            "for the Python that ROS uses."
        ) from None

    rclpy.init()
    node = _node()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    node.learner.finish()
    if node.learner.model is None or not node.learner.model.samples:
        raise StreamError("No message could be learned. Check that /joint_states has efforts.")
    node.learner.model.grow().save(node.path)


def _node() -> Any:
    from rclpy.node import Node
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import JointState

    from edgeelm.cli import terminal
    from edgeelm.models.arm import ArmModel
    from edgeelm.models.base import load
    from edgeelm.streams.joint_states import JointStateLearner
    from edgeelm.workflows.arm import new_model

    class Learner(Node):
        def __init__(self) -> None:
            super().__init__("edgeelm")
            self.path = Path(self.declare_parameter("model", "arm.elm").value)
            joints = list(filter(None, self.declare_parameter("joints", [""]).value))
            robot = self.declare_parameter("robot", "").value or None
            options.check_output(self.path, model=True)
            model = load(self.path) if self.path.exists() else None
            if model is not None and not isinstance(model, ArmModel):
                raise InputError(f"{self.path} is not an arm's model. Choose another name.")
            self.learner = JointStateLearner(
                model.unfreeze() if model else partial(new_model, robot=robot),
                joints,
                lambda text: terminal.note([text]),
            )
            self._unstamped = 0
            self._expected = self.create_publisher(JointState, "expected_joint_states", 10)
            self.create_subscription(
                JointState, "joint_states", self._learn, qos_profile_sensor_data
            )

        def _learn(self, message: Any) -> None:
            stamp = message.header.stamp
            t = stamp.sec + 1e-9 * stamp.nanosec
            self._unstamped = 0 if t else self._unstamped + 1
            if self._unstamped > _FEW:  # the driver sets no stamps
                t = 1e-9 * self.get_clock().now().nanoseconds
            if (effort := self.learner.step(t, message)) is not None:
                names, header = self.learner.joints, message.header
                self._expected.publish(
                    JointState(header=header, name=names, effort=effort.tolist())
                )

    return Learner()
