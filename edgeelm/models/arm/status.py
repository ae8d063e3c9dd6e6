"""What an arm's model can be asked about itself."""

from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.step import ArmCore
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.input_buffers import InputBuffers
from edgeelm.models.arm.refit_scheduler import RefitScheduler
from edgeelm.models.base import Model


class Payload(NamedTuple):
    """Mass added to the last link [kg], and its centre in that link's frame [m]."""

    mass: float
    centre: np.ndarray


class Contact(NamedTuple):
    """The joint that felt a contact most at its start, from 0, and when, on the samples' clock."""

    joint: int
    time: float


class ArmStatus(Model):
    """The read-only side of `ArmModel`."""

    n_joints: int
    core: ArmCore
    _refit_scheduler: RefitScheduler
    _input_buffers: InputBuffers
    _memory: float | None

    @property
    def payload(self) -> Payload | None:
        """What has been added to the tool; None without a robot file, or torques in amperes."""
        chain = self.dynamics.chain
        if chain is None or not self.has_robot or self.outputs[0].unit not in ("Nm", "N", ""):
            return None
        mass, *moment = self.core.payload.applied[:4].tolist()
        if mass == 0:
            return Payload(0.0, np.zeros(3))
        centre = np.linalg.solve(chain.tool_frame, [*np.divide(moment, mass), 1.0])
        return Payload(mass, centre[:3])

    @property
    def contact(self) -> Contact | None:
        """The contact that is going on now, if any. This is no certified safety function."""
        monitor = self.core.monitor
        return Contact(monitor.joint, monitor.time) if monitor.touching else None

    @property
    def contacts(self) -> int:
        """How many contacts there have been. One that turns out to be a payload is taken off."""
        return self.core.monitor.contacts

    @property
    def watching(self) -> bool:
        """Whether a contact would be flagged: not early on, nor for 3 s after a lasting change."""
        return self.core.monitor.watching

    @property
    def dynamics(self) -> Dynamics:
        """A snapshot of the model as plain arrays."""
        return self._refit_scheduler.dynamics

    @property
    def residual(self) -> np.ndarray:
        """Measured less predicted torque of the sample last learned, before it was learned."""
        return self.core.residual.copy()

    @property
    def reach(self) -> np.ndarray | None:
        """The largest size of each joint's position so far; None before any is learned."""
        screen, n = self.core.outlier_gate, self.n_joints
        return np.maximum(-screen.low[:n], screen.high[:n]) if screen.passed else None

    @property
    def has_robot(self) -> bool:
        """Whether the kinematics came from a robot file."""
        return self._refit_scheduler.robot is not None

    @property
    def uses_prior(self) -> bool:
        """Whether the model learned only what a prior torque leaves."""
        return bool(self._input_buffers.uses_prior)

    @property
    def memory(self) -> float | None:
        """Roughly how many seconds the online weights remember; None for all."""
        return self._memory

    @property
    def dtype(self) -> str:
        """The precision of the network and its covariance."""
        return self.core.dtype.name

    @property
    def frozen(self) -> bool:
        return self.core.frozen

    @property
    def samples(self) -> int:
        """How many samples have been used."""
        return self.core.rows_seen - self.skipped

    @property
    def skipped(self) -> int:
        """How many samples were not used because they were non-finite or absurd."""
        return self.core.unreadable + self.core.outlier_gate.skipped

    def __repr__(self) -> str:
        return f"<ArmModel: {self.n_joints} joints, {self.samples} samples>"
