"""Check one sample at a time, and copy it to where the kernels read it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.runtime.objects import bind_buffers, copy_three
from edgeelm.models import checks
from edgeelm.models.arm.recording import FEWEST_STAMPS, check_seconds
from edgeelm.models.checks import stage
from edgeelm.models.motion.stamps import epoch_unit, likely_unit


def stage_time(target: Any, t: Any) -> None:
    """Copy a time into a memoryview, which takes one number faster than an array does."""
    try:
        target[0] = t
    except (TypeError, ValueError):
        target[0] = float(checks.vector("t", t, 1)[0])


class InputBuffers:
    """An arm's measured and desired samples.

    Attributes:
        uses_prior: Whether samples come with a prior torque; None before the first.
    """

    def __init__(self, core: ArmCore, before_any_prior: Callable[[], None]) -> None:
        self._core, self._before_any_prior = core, before_any_prior
        self._q, self._qd, self._qdd, self._tau, self._prior = core.sample[:-1].reshape(5, core.n)
        self._time: Any = core.sample[-1:].data
        self._wanted = tuple(core.wanted[:-1].reshape(5, core.n))
        self._copy_measured = bind_buffers(copy_three, (), (self._q, self._tau, self._qd))
        self._copy_wanted = bind_buffers(copy_three, (), self._wanted[:3])
        self._given: tuple[bool, bool, bool] | None = None
        self.uses_prior: bool | None = None
        self._first_times: list[float] | None = []

    def expect(self, has_speed: bool, has_acceleration: bool, has_prior: bool) -> None:
        """Note which signals come with the samples; a change starts the derivatives afresh."""
        self.check_prior(has_prior)
        self.uses_prior, self._given = has_prior, (has_speed, has_acceleration, has_prior)
        window = self._core.window
        if (window.has_speed, window.has_acceleration) != (has_speed, has_acceleration):
            window.has_speed, window.has_acceleration = has_speed, has_acceleration
            window.count = window.fits = 0
        self._core.sample[...] = 0.0

    def check_prior(self, has_prior: bool) -> None:
        if self.uses_prior is None and has_prior:
            self._before_any_prior()
        if self.uses_prior not in (None, has_prior):
            raise InputError(
                "this model learned what is left over a prior torque, so it always needs that prior"
                if self.uses_prior
                else "this model learned the whole torque, so it takes no prior"
            )

    def measured(self, t: Any, q: Any, tau: Any, qd: Any, qdd: Any, prior: Any) -> None:
        given = qd is not None, qdd is not None, prior is not None
        if given != self._given:
            self.expect(*given)
        stage_time(self._time, t)
        if self._first_times is not None:
            self._check_time(self._first_times, qd is None or qdd is None)
        if not self._copy_measured(q, tau, self._qd if qd is None else qd):
            stage("q", self._q, q)
            stage("tau", self._tau, tau)
            if qd is not None:
                stage("qd", self._qd, qd)
        if qdd is not None:
            stage("qdd", self._qdd, qdd)
        if prior is not None:
            stage("prior", self._prior, prior)

    def _check_time(self, times: list[float], must_derive: bool) -> None:
        """A wrong unit is a mistake of set-up, so only the first samples can stop a loop."""
        times.append(self._time[0])
        if len(times) in (1, FEWEST_STAMPS):
            self._first_times = []  # the next try starts afresh
            # The full check takes ten steps' time, and no step is longer than the whole span.
            if epoch_unit(times[-1]) or likely_unit(max(times) - min(times)):
                check_seconds(np.array(times), must_derive)
            self._first_times = times if len(times) == 1 else None

    def desired(self, q: Any, qd: Any, qdd: Any, prior: Any) -> None:
        if (prior is not None) != self.uses_prior:
            self.check_prior(prior is not None)
        if not self._copy_wanted(q, qd, qdd):
            stage("q", self._wanted[0], q)
            stage("qd", self._wanted[1], qd)
            stage("qdd", self._wanted[2], qdd)
        if prior is not None:
            stage("prior", self._wanted[4], prior)
