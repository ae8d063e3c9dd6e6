"""What an arm's model can be asked about itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.external_torque import FRICTION_ERROR
from edgeelm.kernels.arm.residual_statistics import BRIEF, WARM_UP
from edgeelm.kernels.arm.supervisor_state import FAULTS, STATES
from edgeelm.models import checks
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.faulty_stretches import Stretch
from edgeelm.models.arm.input_buffers import InputBuffers
from edgeelm.models.arm.refit_scheduler import RefitScheduler
from edgeelm.models.arm.weighing import Weighing, weigh_online, why_not_kilograms
from edgeelm.models.base import Model
from edgeelm.robot.chain import Chain


class CarriedLoad(NamedTuple):
    """Mass added to the last link [kg], and its centre in that link's frame [m]."""

    mass: float
    centre: np.ndarray


class Contact(NamedTuple):
    """The joint that felt a contact most at its start, from 0, and when, on the samples' clock."""

    joint: int
    time: float


class ArmStatus(Model):
    """The side of `ArmModel` that learns nothing."""

    n_joints: int
    left_out: tuple[Stretch, ...]  # by the last `fit`
    core: ArmCore
    _refit_scheduler: RefitScheduler
    _input_buffers: InputBuffers
    _memory: float | None
    _estimate_wrench: Callable[[], None]

    @property
    def payload(self) -> CarriedLoad | None:
        """What has been added to the tool; None without a robot file, or torques in amperes."""
        chain = self._refit_scheduler.chain
        if chain is None or self._why_no_newtons:
            return None
        mass, *moment = self.core.payload.applied[:4].tolist()
        if mass == 0:
            return CarriedLoad(0.0, np.zeros(3))
        centre = np.linalg.solve(chain.tool_frame, [*np.divide(moment, mass), 1.0])
        return CarriedLoad(mass, centre[:3])

    @property
    def weighing(self) -> Weighing:
        """The payload's mass with its uncertainty if that has been measured, or else why not."""
        chain = self._refit_scheduler.chain
        if chain is None or self._why_no_kilograms:
            return Weighing(reason=self._why_no_kilograms)
        return weigh_online(self.core, chain, self._refit_scheduler.stated.gains)

    @property
    def state(self) -> str:
        """One of "resting", "learning", "checking", "contact", "fault" and "adapting"."""
        return STATES[self.core.supervisor.state_code]

    @property
    def fault(self) -> str | None:
        """What is wrong with the signals now, if anything, such as "stuck torque"."""
        fault = self.core.supervisor.fault
        return FAULTS[fault] if fault else None

    @property
    def contact(self) -> Contact | None:
        """The contact that is going on now, if any. This is no certified safety function."""
        contact = self.core.supervisor.contact
        return Contact(contact.joint, contact.time) if contact.touching else None

    @property
    def contacts(self) -> int:
        """How many contacts there have been, less those that proved to be a payload or a fault."""
        return self.core.supervisor.contact.count

    @property
    def watching(self) -> bool:
        """Whether a contact would be flagged: from about the first second, but not in a fault."""
        supervisor = self.core.supervisor
        known = supervisor.rest.parked or supervisor.statistics.experience >= WARM_UP
        return supervisor.armed and known and not supervisor.fault

    @property
    def sensitivity(self) -> float | None:
        """The least force at the tool that counts as a contact [N]. It can be set at any time."""
        return self.core.supervisor.contact.sensitivity or None

    @sensitivity.setter
    def sensitivity(self, newtons: float | None) -> None:
        if newtons is not None and self._why_no_newtons:
            raise InputError(
                f"a sensitivity in newtons cannot be met: {self._why_no_newtons}. Give a robot "
                "file and torques in Nm, or leave the sensitivity out."
            )
        value = 0.0 if newtons is None else checks.positive("sensitivity", newtons)
        self.core.supervisor.contact.sensitivity = value

    @property
    def external_torque(self) -> np.ndarray:
        """(n_joints,) what the surroundings apply, smoothed over 20 ms. Zero during a fault.

        A joint that sticks gives what it read as it last slid, or the least that friction allows.
        """
        return self.core.supervisor.external.copy()

    @property
    def external_uncertainty(self) -> np.ndarray:
        """One standard deviation of `external_torque`, with all that stuck joints may hide."""
        supervisor, n = self.core.supervisor, self.n_joints
        statistics = supervisor.statistics
        reach = 0.5 * (statistics.most - statistics.least)
        off_middle = (supervisor.contact.middle - supervisor.external).clip(-reach, reach)
        sliding = statistics.variance[BRIEF, :n] + (FRICTION_ERROR * statistics.friction) ** 2
        return np.sqrt(sliding + off_middle**2 + reach**2 / 3)

    @property
    def wrench(self) -> np.ndarray | None:
        """`external_torque` as force [N] and moment [Nm] at the tool, in the base's axes.

        Where friction leaves it open, it is about the least that the joints' torques allow.
        None without a robot file, or with torques in amperes.
        """
        if self._why_no_newtons:
            return None
        self._estimate_wrench()
        return self.core.supervisor.wrench.fit.estimate.astype(float)

    @property
    def wrench_uncertainty(self) -> np.ndarray | None:
        """One standard deviation of each part of `wrench`, or None where that is."""
        if self.wrench is None:
            return None
        wrench = self.core.supervisor.wrench
        weighted = wrench.jacobian.reshape(-1, 6) / self.external_uncertainty[:, None]
        prior = np.diag(wrench.fit.factor.prior / wrench.fit.scale**2)
        return np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted + prior)))

    @property
    def _why_no_kilograms(self) -> str | None:
        robot, dynamics = self._refit_scheduler.robot, self._refit_scheduler.stated
        return self._why_no_newtons or (why_not_kilograms(dynamics, robot) if robot else None)

    @property
    def _why_no_newtons(self) -> str | None:
        robot, gains = self._refit_scheduler.robot, self._refit_scheduler.stated.gains
        if robot is None or not self.core.dynamics.has_chain:
            return "it needs a robot file"
        if self.outputs[0].unit not in ("Nm", "N", ""):
            return f"the torques are in {self.outputs[0].unit}, not Nm"
        if robot.inertia is None and np.abs(np.abs(gains) - 1).max() > 0.02:
            return "the joints' torques are in different units, so none is known to be Nm"
        return None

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
    def robot(self) -> Chain | None:
        """The robot file as it was read, if there was one."""
        return self._refit_scheduler.robot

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
