"""A learned feed-forward that is fit to add to a real controller."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm.compensator import Blend, compensate
from edgeelm.kernels.arm.hand_guiding import Guide, lighten
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.models import checks
from edgeelm.models.arm.input_buffers import stage_time
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.checks import stage

LIMITS_A_SECOND = 20.0
LEAST_EXPERIENCE = 8.0  # the excitation that a model needs to hold an arm up: seconds of motion


class Compensator:
    """Your prior torque, plus as much of a model's correction to it as the model has earned.

    The correction starts at zero, and fades in on each joint once the model has predicted that
    joint's torque better than the prior. It fades out where the model does worse or is unsure,
    and when `model.step` gets no good samples for long. This is no certified safety function.

    Args:
        model: Keep calling its `step` with each measurement, even if it is frozen.
        limit: The largest correction, as one number or one for each joint [Nm or N].
        adds_gravity: Whether the arm's own firmware adds gravity to your command, as Franka's and
            UR's do. The result then leaves that out. Measured torque must still include it.
        rate: The fastest that it may change [Nm/s or N/s]; by default, `limit` in 50 ms.
        timeout: Seconds without a good sample, and at least three periods, before it fades out.
            Until then it goes on along the desired motion, which keeps a blind arm near its path.
    """

    def __init__(
        self,
        model: ArmModel,
        limit: ArrayLike,
        adds_gravity: bool = False,
        *,
        rate: ArrayLike | None = None,
        timeout: float = 10.0,
    ) -> None:
        if not isinstance(model, ArmModel):
            raise InputError(f"model must be an ArmModel, not {type(model).__name__}")
        self._model, n = model, model.n_joints
        self._limit = checks.per_joint("limit", limit, n)
        self._rate = (
            LIMITS_A_SECOND * self._limit if rate is None else checks.per_joint("rate", rate, n)
        )
        self._timeout = checks.positive("timeout", timeout)
        if not isinstance(adds_gravity, bool | np.bool_):
            raise InputError(f"adds_gravity must be True or False, not {adds_gravity!r}")
        self._adds_gravity, self._last_time = bool(adds_gravity), math.nan
        self._start()

    def _start(self) -> None:
        self._core = core = self._model.core
        self._blend = blend = Blend(
            core, self._limit, self._rate, self._timeout, self._adds_gravity
        )
        self._prior, self._feedback = blend.given[:-1].reshape(2, -1)
        self._time: Any = blend.given[-1:].data
        self._compensate = bind(compensate, blend, core)
        self._guide, self._may_guide = Guide(core), False
        self._lighten = bind(lighten, self._guide, blend, core)
        self._no_acceleration = np.zeros(core.n)

    def _follow_reset(self) -> None:
        """The model was reset, and has to earn trust again. The output stays smooth."""
        before = self._blend.joints
        self._start()
        for old, new in zip(before, self._blend.joints, strict=True):
            new.correction = old.correction

    def _tick(self, t: float) -> None:
        """Give the kernels the time since the last call."""
        stage_time(self._time, t)
        self._time[0], self._last_time = self._time[0] - self._last_time, self._time[0]

    def __getstate__(self) -> dict[str, Any]:
        # Copies and pickles must not share the pointers that the kernels use.
        if self._model.core is not self._core:
            self._follow_reset()
        kept = "_model", "_limit", "_rate", "_timeout", "_adds_gravity", "_last_time"
        structs = {"blend": self._blend.state(), "guide": self._guide.state()}
        return {name: getattr(self, name) for name in kept} | structs

    def __setstate__(self, state: dict[str, Any]) -> None:
        blend, guide = state.pop("blend"), state.pop("guide")
        vars(self).update(state)
        self._start()
        for struct, saved in (self._blend, blend), (self._guide, guide):
            struct.restore(struct.state() | saved)  # what an older release lacked starts afresh

    def torque(
        self,
        t: float,
        q: Any,
        qd: Any,
        qdd: Any,
        *,
        prior: Any = None,
        feedback: Any = None,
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
            feedback: Your feedback torque on this tick. It is no part of the result. Give it if
                torque is measured after the gears, where the motors' friction does not show.
            out: Receives the result. Without it, a new array is returned.
        """
        model = self._model
        if model.core is not self._core:
            self._follow_reset()
        model._input_buffers.desired(q, qd, qdd, prior if model._input_buffers.uses_prior else None)
        if prior is None:
            self._prior[...] = 0.0
        else:
            stage("prior", self._prior, prior)
        if feedback is not None:
            stage("feedback", self._feedback, feedback)
        if self._blend.has_feedback != (feedback is not None):
            self._blend.has_feedback = feedback is not None
        self._tick(t)
        self._compensate()
        return checks.deliver(self._blend.torque, out)

    def guide(self, t: float, q: Any, qd: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """The whole torque that makes the arm light to lead by hand. Send it with no feedback.

        It holds the arm against gravity, and makes up for up to 70% of the friction of the
        joints that move. So it is passive: let go, and the arm stops. Meanwhile the model learns
        nothing. For bad q or qd it holds the last gravity. `limit` bounds the friction's part.

        Args:
            t: The time now [s].
            q, qd: The measured motion.
            out: Receives the result. Without it, a new array is returned.

        Raises:
            InputError: On the first call, if the model cannot know the arm's gravity.
        """
        if self._model.core is not self._core:
            self._follow_reset()
        if not self._may_guide:
            self._check_guiding()
        self._model._input_buffers.desired(q, qd, self._no_acceleration, None)
        self._tick(t)
        self._lighten()
        return checks.deliver(self._blend.torque, out)

    def _check_guiding(self) -> None:
        if self._model.uses_prior:
            raise InputError(
                "guide needs the arm's whole torque, but this model learned only what is left "
                "over a prior. Learn one without `prior`."
            )
        if self._core.supervisor.statistics.experience < LEAST_EXPERIENCE:
            raise InputError(
                "this model has seen too little motion to hold the arm up. Fit it to a log, or "
                "step it through a minute of varied motion, before you call guide."
            )
        self._may_guide = True

    @property
    def trust(self) -> np.ndarray:
        """The share of the model's correction now applied on each joint, from 0 to 1."""
        return np.array([joint.trust.share for joint in self._blend.joints])
