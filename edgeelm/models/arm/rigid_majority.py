"""Find the rigid body that most of a log's motion agrees on, by least trimmed squares.

Nodes can learn a push or a load by heart, from the poses at which it came, and so hide it. A rigid
body with plain friction cannot. Each half of the log in turn starts a few concentration steps
(Rousseeuw and Van Driessen 2006), and the fit that explains its own half best is the majority's.
"""

from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.residual_statistics import SLIDING
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.identification.validation import independent_rows
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.spans import moving_average, runs

_ROWS, _STARTS, _STEPS = 500, 6, 3
_MAJORITY = 0.55
# In the majority's errors. A stretch that dissents extends for as long as it is doubtful.
_DOUBTFUL, _AGREES, _DISSENTS = 2.0, 3.0, 5.0
_HARM = 1.8  # times some joint's error on the majority, once a stretch is learned
# Parts of sound real logs outvote one another where the arm is less rigid, or the log shorter.
_RIGID = 0.003  # share of a typical joint's variance that the majority's fit may leave
_FEWEST_ROWS, LEAST_SECONDS = 20, 8.0
_LOAD = 0.25  # share of a stretch's squared error that a load may leave; sound ones keep over half

_STEADY_MISFIT = 8.0  # of a learned stretch, with noise averaged out; sound real logs reach 6


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt((errors**2).mean(axis=0))


class _Fit(NamedTuple):
    errors: np.ndarray  # (rows, joints)
    usual: np.ndarray  # each joint's, on the rows that were learned
    level: np.ndarray  # each row's smoothed error, in usual ones

    def dissenting(self) -> list[np.ndarray]:
        return runs(self.level > _DOUBTFUL, self.level > _DISSENTS)

    def dissent(self, usual: np.ndarray) -> float:
        return float(((self.errors / usual) ** 2).mean(axis=1).clip(max=_AGREES**2).sum())

    def misfit(self, rows: np.ndarray, usual: np.ndarray) -> float:
        return float((_rms(self.errors[rows]) / usual).max())


class _Voters:
    """Some of a log's rows, and rigid bodies fitted to any part of them."""

    def __init__(
        self, geometry: Geometry, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
    ) -> None:
        n, self._times, self._tool = torque.shape[1], times, geometry.chain.tool
        self._problem, self._torque = RigidProblem(Signals(n), rows, torque), torque
        self._regressor = geometry.regressor(self._problem)
        self._sliding = np.clip(np.abs(rows[:, n : 2 * n]) / SLIDING, 0.1, 1.0)
        everyone = np.ones(len(rows), bool)
        rough = self.fit(everyone, 1 / self._problem.joint_weights)
        self.whole = self.fit(everyone, rough.usual)
        self.best = self._majority()
        self._sound = self.best.level < _AGREES

    def fit(self, learned: np.ndarray, usual: np.ndarray) -> _Fit:
        weights = np.where(learned, 1.0, 1e-3)[:, None]
        problem = self._problem.weighted(self._sliding * weights)
        problem.joint_weights = 1 / usual
        errors = problem.solve(problem.without_friction(self._regressor))[1].T / weights
        usual = problem.sizes(errors[learned].T)
        squares = moving_average(((errors / usual) ** 2).mean(axis=1), self._times)
        return _Fit(errors, usual, np.sqrt(squares.clip(0)))

    def _stepped(self, fit: _Fit, share: float, level: float = 0.0) -> _Fit:
        """Fit again and again to the rows within this level, and at least the best `share`."""
        for _ in range(_STEPS):
            fit = self.fit(fit.level <= max(level, np.quantile(fit.level, share)), fit.usual)
        return fit

    def _majority(self) -> _Fit:
        """The fit to the best half, and then to all rows that agree with it."""
        places = np.linspace(0, 1, len(self._times), endpoint=False)
        halves = ((places - start / _STARTS) % 1 < 0.5 for start in range(_STARTS))
        fits = (self._stepped(self.fit(half, self.whole.usual), _MAJORITY) for half in halves)
        best = self._stepped(
            min(fits, key=lambda fit: np.log(fit.usual).sum()), _MAJORITY / 2, _AGREES
        )
        if len(best.dissenting()) < 2:
            return best
        # The best half may hold the start of a drift, which makes sound stretches dissent.
        # Leaving out the right third then gets more rows to agree.
        thirds = ((places - start / 8) % 1 > 1 / 3 for start in range(8))
        others = (
            self._stepped(self.fit(rest, best.usual), _MAJORITY / 2, _AGREES) for rest in thirds
        )
        return min(best, *others, key=lambda fit: fit.dissent(best.usual))

    def minority(self) -> list[np.ndarray]:
        """The stretches that dissent, unless a fit to all rows does about as well."""
        sound, usual = self._sound, self.best.usual
        if sound.all() or not sound.any():
            return []
        # Sound motion that is unlike the rest dissents too, but is explained once it is learned.
        if self.whole.misfit(sound, usual) < _HARM or self.whole.misfit(~sound, usual) < _AGREES:
            return []
        return self.best.dissenting()

    def if_learned(self, stretch: np.ndarray) -> tuple[float, float]:
        """The majority's misfit and the stretch's own, under a fit to both."""
        usual = self.best.usual
        both = self.fit(self._sound | stretch, usual)
        return both.misfit(self._sound, usual), both.misfit(stretch, usual)

    def is_rigid(self) -> bool:
        """Whether the majority has shown that a rigid body is all there is to this arm."""
        if not self._sound.any():
            return False
        left = np.median(self.best.usual**2 / (self._torque[self._sound].var(axis=0) + 1e-30))
        enough = independent_rows(self.best.errors[self._sound]) > _FEWEST_ROWS
        return bool(left < _RIGID and enough)

    def is_load(self, stretch: np.ndarray) -> bool:
        """Whether a point mass on the tool explains the stretch's errors."""
        fit = self.best
        columns = self._regressor[:, stretch, 10 * self._tool :][:, :, :4]
        H = (columns * (self._sliding[stretch] / fit.usual).T[:, :, None]).reshape(-1, 4)
        errors = (fit.errors[stretch] / fit.usual).T.ravel()
        left = errors - H @ np.linalg.lstsq(H, errors, rcond=1e-3)[0]
        return bool(stretch.sum() > _FEWEST_ROWS and left @ left < _LOAD * errors @ errors)


def outvoted(
    dynamics: Dynamics, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Which rows of signals no rigid body with these kinematics explains along with the rest."""
    n, faulty = len(dynamics.rigid), np.zeros(len(rows), bool)
    # Votes go by distance moved: any model fits a resting arm, which would outvote all motion.
    travel = np.cumsum(np.linalg.norm(rows[:, n : 2 * n], axis=1) * np.gradient(times))
    some = np.unique(np.searchsorted(travel, np.linspace(0, travel[-1], _ROWS)))
    if dynamics.chain is None or len(some) < _ROWS / 2 or np.ptp(times) < LEAST_SECONDS:
        return faulty
    geometry = Geometry(dynamics.chain, dynamics.gains)

    def span(stretch: np.ndarray) -> np.ndarray:
        return np.interp(times, times[some], stretch) > 0

    voters = _Voters(geometry, rows[some], torque[some], times[some])
    for stretch in voters.minority():
        rough = np.diff(torque[span(stretch)] / voters.best.usual, 2, axis=0)
        rattle = (rough**2).sum() / (6 * span(stretch).sum())  # which teaches nothing false
        if rattle > (_rms(voters.best.errors[stretch] / voters.best.usual) ** 2).sum() / 4:
            continue
        if voters.is_rigid() or voters.is_load(stretch):
            harm, misfit = voters.if_learned(stretch)
            faulty |= span(stretch) & (harm > _HARM or misfit > _AGREES)
    if faulty.any() or voters.is_rigid():
        return faulty

    # Noise hides a fault of its own size, and makes an arm seem less rigid than it is.
    predicted = dynamics.torque_at(rows)
    steady = predicted + moving_average(torque - predicted, times)
    voters = _Voters(geometry, rows[some], steady[some], times[some])
    for stretch in voters.minority():
        if voters.is_rigid() and voters.if_learned(stretch)[1] > _STEADY_MISFIT:
            faulty |= span(stretch)
    return faulty
