"""What a servo arm's model can be asked about itself."""

import numpy as np

from edgeelm.kernels.servo.core import ServoCore
from edgeelm.kernels.servo.step import HEADROOM
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.status import Contact
from edgeelm.models.base import Model


class ServoStatus(Model):
    """The side of `ServoModel` that learns nothing.

    Attributes:
        arm: The model of the servos' torque, in radians.
        unit: Of positions and setpoints; None until it is known.
        held_out_share: After `fit`, each joint's cross-validated RMS error over its raw one.
        excerpt: After `fit`, half a minute of the log in radians, to which a twin is fitted.
    """

    n_joints: int
    joint_names: tuple[str, ...]
    core: ServoCore
    arm: ArmModel
    unit: str | None
    held_out_share: np.ndarray | None
    excerpt: np.ndarray | None

    def each(self, field: str) -> np.ndarray:
        """A field of every `ServoJoint`."""
        return np.array([getattr(joint, field) for joint in self.core.joints])

    @property
    def trust(self) -> np.ndarray:
        """The share of the correction now applied on each joint, from 0 to 1."""
        return self.each("share")

    @property
    def limit(self) -> np.ndarray:
        """The largest correction that each joint can get now."""
        given = self.each("limit")
        return np.where(given > 0, given, HEADROOM * self.each("peak")) / self.each("scale")

    @property
    def delay(self) -> float:
        """Seconds from a setpoint to its effect, less the lag that the servos' damping adds."""
        return self.core.delay

    @property
    def stiffness(self) -> np.ndarray | None:
        """(n_joints,) [Nm/rad]; None unless `fit` saw the arm sag under a robot file's masses."""
        robot = self.arm._refit_scheduler.robot
        if robot is None or robot.inertia is None:
            return None
        return self.each("stiffness") / np.abs(self.arm.dynamics.gains)

    @property
    def contact(self) -> Contact | None:
        """The contact that is going on now, if any. This is no certified safety function."""
        return self.arm.contact if self.core.touching else None

    @property
    def contacts(self) -> int:
        """How many contacts there have been."""
        return self.core.contacts

    @property
    def state(self) -> str:
        """The supervisor's; see `ArmModel.state`. A jolt too small for a contact is "checking"."""
        return "checking" if self.arm.contact and not self.core.touching else self.arm.state

    @property
    def watching(self) -> bool:
        """Whether a contact would be flagged."""
        return self.arm.watching

    @property
    def frozen(self) -> bool:
        return self.arm.frozen

    @property
    def samples(self) -> int:
        """How many samples have been used."""
        return self.arm.samples

    @property
    def skipped(self) -> int:
        """How many samples were not used because they were non-finite or absurd."""
        return self.arm.skipped

    def __repr__(self) -> str:
        return f"<ServoModel: {self.n_joints} joints, {self.samples} samples>"
