"""A learned feed-forward that is fit to add to a real controller."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm.compensator import Blend, compensate
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.models import checks
from edgeelm.models.arm.input_buffers import stage, stage_time
from edgeelm.models.arm.model import ArmModel

_LIMITS_A_SECOND = 20.0


class Compensator:
    """Your prior torque, plus as much of a model's correction to it as the model has earned.

    The correction starts at zero, and fades in on each joint once the model has predicted that
    joint's torque better than the prior. It fades out where the model does worse or is unsure,
    and when `model.step` stops getting good samples. This is no certified safety function.

    Args:
        model: Keep calling its `step` with each measurement, even if it is frozen.
        limit: The largest correction, as one number or one for each joint [Nm or N].
        rate: The fastest that it may change [Nm/s or N/s]; by default, `limit` in 50 ms.
        timeout: Seconds without a good sample, and at least three periods, before it fades out.
    """

    def __init__(
        self,
        model: ArmModel,
        limit: ArrayLike,
        *,
        rate: ArrayLike | None = None,
        timeout: float = 0.05,
    ) -> None:
        if not isinstance(model, ArmModel):
            raise InputError(f"model must be an ArmModel, not {type(model).__name__}")
        self._model, n = model, model.n_joints
        self._limit = _per_joint("limit", limit, n)
        self._rate = _LIMITS_A_SECOND * self._limit if rate is None else _per_joint("rate", rate, n)
        self._timeout = checks.positive("timeout", timeout)
        self._start(np.zeros(n))

    def _start(self, correction: np.ndarray) -> None:
        self._core = core = self._model.core
        self._blend = blend = Blend(core, self._limit, self._rate, self._timeout)
        blend.correction[...] = correction
        self._prior = blend.given[:-1]
        self._time: Any = blend.given[-1:].data
        self._compensate = bind(compensate, blend, core)

    def torque(
        self,
        t: float,
        q: Any,
        qd: Any,
        qdd: Any,
        *,
        prior: Any = None,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """The feed-forward to add to your feedback. Call it once a tick; it never blocks.

        It is always finite: bad desired motion fades the correction out, and the last good prior
        stands in for a bad one.

        Args:
            t: The time now [s], on any clock that runs on when samples stop.
            q, qd, qdd: The desired motion.
            prior: The feed-forward that you would use without a model, such as gravity. It is
                part of the result. Leave it out if there is none.
            out: Receives the result. Without it, a new array is returned.
        """
        model = self._model
        if model.core is not self._core:  # the model was reset, and has to earn trust again
            self._start(self._blend.correction)
        model._input_buffers.desired(q, qd, qdd, prior if model._input_buffers.uses_prior else None)
        if prior is None:
            self._prior[...] = 0.0
        else:
            stage("prior", self._prior, prior)
        stage_time(self._time, t)
        self._compensate()
        return checks.deliver(self._blend.torque, out)

    @property
    def trust(self) -> np.ndarray:
        """The share of the model's correction now applied on each joint, from 0 to 1."""
        return self._blend.share.copy()


def _per_joint(name: str, value: ArrayLike, n: int) -> np.ndarray:
    values = checks.floats(name, value).astype(float)
    values = np.full(n, values.item()) if values.size == 1 else checks.vector(name, values, n)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} must be positive and finite for each joint, not {value!r}")
    return values
