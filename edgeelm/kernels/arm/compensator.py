"""Turn an arm's feed-forward into a bounded correction to the user's prior.

Both are scored against the torque that the arm turns out to need. Trust grows while the model is
clearly the better, falls while it is clearly the worse, and otherwise stays, as it must at rest.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.rows import tau_of
from edgeelm.kernels.arm.savitzky_golay import is_plausible
from edgeelm.kernels.arm.step import torque
from edgeelm.kernels.rls.learner import deviations
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros

_SCORING = 0.1  # time over which errors are averaged [s]
_BETTER, _WORSE = 0.5, 1.5  # the model's squared error over the prior's
_PROBATION, _FADE_IN, _FADE_OUT = 0.5, 1.0, 0.1  # [s]
_HABIT = 10.0  # progress over which the prior's usual error is averaged
_RELAXING, _FRICTION_PLAYS = 5.0, 3  # [s], and the hysteresis scales that stand for friction
_LONGEST_TICK = 0.05  # a caller that stalled gets no larger a step than this allows [s]


class Blend(Struct):
    """Arrays have a value for each joint."""

    limit: Doubles
    rate: Doubles
    timeout: float
    given: Doubles  # the caller's prior, then their time
    prior: Doubles  # the last usable one
    time: float
    age: float  # of the model's last good sample
    samples: int
    travelled: float  # the monitor's progress when last seen, and how much has been scored
    scored: float
    model_error: Doubles  # recent mean squares
    prior_error: Doubles
    usual_prior_error: Doubles
    deviation: Doubles
    credit: Doubles  # seconds of having been the better, up to probation and fade-in
    share: Doubles  # of the model in the output
    correction: Doubles
    torque: Doubles

    def __init__(self, arm: ArmCore, limit: np.ndarray, rate: np.ndarray, timeout: float) -> None:
        super().__init__(limit=aligned(limit), rate=aligned(rate), timeout=timeout, time=np.nan)
        self.given, self.age, self.scored = zeros(arm.n + 1), np.inf, 1e-9
        self.samples = arm.rows_seen - arm.unreadable - arm.outlier_gate.skipped
        self.travelled = arm.supervisor.excitation
        self.model_error, self.prior_error, self.usual_prior_error = zeros((3, arm.n))
        self.prior, self.deviation, self.credit, self.share = zeros((4, arm.n))
        self.correction, self.torque = zeros((2, arm.n))


@routine
def _score(blend: Blend, arm: ArmCore, dt: float) -> None:
    moved = min(max(arm.supervisor.excitation - blend.travelled, 0.0), _HABIT)
    blend.travelled, blend.scored = arm.supervisor.excitation, min(blend.scored + moved, _HABIT)
    if arm.supervisor.contact.touching:  # says nothing about either
        return
    recent = dt / (dt + _SCORING)
    for j in range(arm.n):
        needed, largest = tau_of(arm.measured.row, arm.n)[j], 3.0 * blend.limit[j]
        needed = min(max(needed - blend.prior[j], -largest), largest)
        offered = arm.desired.torque[j] - arm.desired.offset[j] - blend.prior[j]
        offered = min(max(offered, -largest), largest)
        if np.isnan(needed - offered):
            continue
        blend.model_error[j] += recent * ((needed - offered) ** 2 + 1e-30 - blend.model_error[j])
        blend.prior_error[j] += recent * (needed**2 + 1e-30 - blend.prior_error[j])
        usual = blend.usual_prior_error[j]
        blend.usual_prior_error[j] += (needed**2 - usual) * moved / blend.scored
        if blend.model_error[j] < _BETTER * blend.prior_error[j]:
            blend.credit[j] = min(blend.credit[j] + dt, _PROBATION + _FADE_IN)
        # Being worse by a trifle, as at rest, costs nothing.
        elif blend.model_error[j] > _WORSE * blend.prior_error[j] + 0.25 * usual:
            blend.credit[j] = max(blend.credit[j] - dt * _FADE_IN / _FADE_OUT, 0.0)


@routine
def _relax(arm: ArmCore, dt: float) -> None:
    """Stop pushing against the friction of axes that should stand still, or they would creep."""
    n, signals = arm.n, arm.desired.signals
    n_axes = 3 * n - 2
    for axis in range(n_axes):
        if abs(signals[axis + (n if axis < n else 2 * n)]) < 1e-4:
            for scale in range(_FRICTION_PLAYS):
                state = shift(signals, 2 * n + (1 + scale) * n_axes + axis)
                state[0] = state[0] * (1.0 - dt / _RELAXING) if abs(state[0]) > 1e-6 else 0.0


@kernel(_nrt=False)
def compensate(blend: Blend, arm: ArmCore) -> None:
    """Leave in `blend.torque` what to apply for the desired motion in `arm.wanted`."""
    n, now = arm.n, blend.given[arm.n]
    dt = now - blend.time if now >= blend.time else arm.window.period  # also for NaN
    blend.time, blend.age = now, blend.age + dt
    usable = is_plausible(arm.wanted, n)
    for j in range(n):
        if abs(blend.given[j]) < 1e9:
            blend.prior[j] = blend.given[j]
    torque(arm)
    deviations(arm.dynamics.learner, arm.dynamics.learner.work, blend.deviation)
    samples = arm.rows_seen - arm.unreadable - arm.outlier_gate.skipped
    if samples > blend.samples:
        if usable and blend.age < np.inf:
            _score(blend, arm, min(blend.age, _LONGEST_TICK))
        blend.age = 0.0
    blend.samples = samples
    usable &= blend.age <= max(blend.timeout, 3.0 * min(arm.window.period, 1.0))
    dt = min(dt, _LONGEST_TICK)
    _relax(arm, dt)
    for j in range(n):
        # Sure while the model expects under half of the prior's usual error; unsure from all of it.
        sure = 2.0 - 2.0 * blend.deviation[j] / np.sqrt(blend.usual_prior_error[j])
        goal = min((blend.credit[j] - _PROBATION) / _FADE_IN, sure) if usable and sure > 0 else 0.0
        share = blend.share[j]
        share = min(max(goal, share - dt / _FADE_OUT, 0.0), share + dt / _FADE_IN, 1.0)
        wanted = arm.desired.torque[j] - blend.prior[j]
        wanted = share * min(max(wanted, -blend.limit[j]), blend.limit[j])
        most = blend.rate[j] * dt
        if not np.isnan(wanted):
            blend.correction[j] += min(max(wanted - blend.correction[j], -most), most)
        blend.share[j], blend.torque[j] = share, blend.prior[j] + blend.correction[j]
