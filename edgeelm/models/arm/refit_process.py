"""Refit in a process of its own: what goes there, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeelm.background import BackgroundCall, BackgroundWorker
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

# One for all models. The function is named, not imported, to keep SciPy out of the control loop.
_worker = BackgroundWorker("edgeelm.models.arm.refit:grow")


@dataclass(frozen=True)
class RefitJob:
    """What a refit needs. `rows` are laid out as in `edgeelm.kernels.arm.sample_buffer`."""

    rows: np.ndarray
    incumbent: Dynamics
    robot: Chain | None
    carrying: bool
    payload_changes: int
    tracking: bool
    memory: float
    dtype: str
    seed: int

    @property
    def uses_prior(self) -> bool:
        """Whether the rows' torques are only what the user's own model leaves."""
        signals = Signals(len(self.incumbent.rigid))
        return bool(self.rows[:, signals.load(0) : signals.size].any())

    def keeping_chain(self) -> "RefitJob":
        """With no search for kinematics, as for an arm that is carrying something."""
        return replace(self, carrying=True)


@dataclass(frozen=True)
class Refit:
    """New dynamics, their packed state, and their held-out error."""

    dynamics: Dynamics
    state: dict[str, np.ndarray]
    variance: np.ndarray
    lasting_variance: np.ndarray  # the part that is not white noise
    typical_torque: float
    same_chain: bool = True  # so that a payload's parameters keep their meaning
    payload_refuted: bool = False  # the stored rows are explained as well without any
    error_left: float = 1.0  # squared error over that of the dynamics before, in a typical joint

    @property
    def kilograms(self) -> float:
        """A mass that such an arm might pick up."""
        return max(self.typical_torque / 10, 1e-3)


class Draft:
    """A job that is put together once, by whichever thread first needs it."""

    def __init__(self, make: Callable[..., RefitJob], *arguments: Any) -> None:
        self._make, self._arguments = make, arguments
        self._jobs: dict[None, RefitJob] = {}

    def job(self) -> RefitJob:
        """With no lock for a fork to inherit: of two threads, the first to finish decides."""
        return self._jobs.get(None) or self._jobs.setdefault(None, self._make(*self._arguments))


def start() -> None:
    """Have the process ready before the first refit."""
    _worker.start()


def call(job: Callable[[], RefitJob], finish: Callable[[Refit | None], Any]) -> BackgroundCall:
    """Once started, this refits in the background, and calls `finish` there too."""
    return BackgroundCall(_worker, job, finish)
