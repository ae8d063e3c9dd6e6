"""Measure a moving arm's residual, measured less predicted torque, against its usual size.

    level = sqrt(sum over joints of (smoothed residual beyond friction)^2 / variance) / threshold

The residual is taken as it is, to skip spikes; briefly smoothed, to feel contacts; and smoothed
for longer, to find small loads. A joint that does not slide may rest on any torque within its
friction cone, so that much is taken off. Where the network is unsure, the variance is larger.
"""

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import GEAR_NODES, PackedDynamics
from edgeelm.kernels.arm.rows import tau_of
from edgeelm.kernels.arm.savitzky_golay import Window, row_ago
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.rls.ud_factor import prediction_variance
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

RAW, BRIEF, LONG = range(3)
SMOOTHING = (0.0, 0.005, 0.1)  # [s]
# In standard deviations. Real arms' residuals have far heavier tails than noise.
THRESHOLD = (16.0, 15.0, 9.0)
CORRELATION = 1.0  # how long a model's error lasts [s]
EXPERIENCED = 25.0  # the excitation from which a model knows its arm: some ten seconds of motion
WARM_UP = 1.0  # and that which it takes to know a new model's usual error
MOST_EXPERIENCE = 1000.0  # more changes nothing
SLIDING, _STICKING = 0.08, 0.02  # speeds between which friction turns uncertain [rad/s or m/s]
_STANDING, _STOP = 0.01, 0.5  # [rad/s or m/s] and [s]
_BREAKING_AWAY = 0.03  # how long it stays so, as measured speeds lag [s]
BREAKAWAY = 1.5  # the most that static friction is, over sliding friction
_DRY_NODES = 7  # in each block, after the constant, the speed and any acceleration
_HABIT = 30.0  # excitation over which the variance is averaged
_LEAST_CONTACT = 0.01  # share of the largest torque on any joint that a contact has to reach
_RESOLUTION = 1e-4  # no torque sensor resolves a smaller share of its range


class ResidualStatistics(Struct):
    """Arrays have a value for each joint, in three rows where they differ by smoothing."""

    n: int
    stride: int
    experience: float  # excitation learned
    age: float  # and that behind the variances, which a changed arm starts afresh
    peak_torque: Doubles  # in the samples that were fit to learn
    largest: float  # of those
    earlier: Doubles  # the two residuals before this one
    steady: Doubles  # the median of the three, which no single spike moves
    lag_error: Doubles  # how much of it may come from smoothing the acceleration
    friction: Doubles  # dry and sliding, as the network has it
    sticking: Doubles  # 0 for a joint that slides, to 1
    stood: Doubles  # 1 once it has stood for longer than a stop takes
    least: Doubles  # the residuals that friction explains
    most: Doubles
    smoothed: Doubles
    excess: Doubles  # the same, of what friction does not explain
    variance: Doubles

    saved = (
        *(
            "experience",
            "age",
            "peak_torque",
            "largest",
            "earlier",
            "friction",
            "sticking",
            "stood",
            "smoothed",
        ),
        *("excess", "variance"),
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), earlier=zeros((2, n)))
        self.steady, self.lag_error, self.friction, self.sticking = zeros((4, n))
        self.least, self.most, self.peak_torque, self.stood = zeros((4, n))
        self.smoothed, self.excess, self.variance = zeros((3, 3, n))
        self.variance[...] = 1.0

    def expect(self, variance: np.ndarray, lasting_variance: np.ndarray, excitation: float) -> None:
        """Start from the held-out errors of a fit to a log with this much excitation."""
        self.variance[...] = variance, variance, lasting_variance
        self.experience = min(excitation, MOST_EXPERIENCE)
        self.age = min(excitation, 2.0 * EXPERIENCED)  # smoothing will prove to take much off

    def expect_torques(self, peak: np.ndarray) -> None:
        self.peak_torque[...], self.largest = peak, peak.max()


@routine(forceinline=True)
def median(a: float, b: float, c: float) -> float:
    return min(max(a, min(b, c)), max(b, c))


@routine(forceinline=True)
def row_of(statistics: ResidualStatistics, values: Doubles, smoothing: int) -> Doubles:
    """The row RAW, BRIEF or LONG."""
    return shift(values, smoothing * statistics.stride)


@routine
def allow_for_lag(statistics: ResidualStatistics, window: Window) -> None:
    """A derived acceleration answers to the torque of its whole window, not of the middle alone."""
    n, reach, lag_error = statistics.n, window.reach, statistics.lag_error
    middle = tau_of(row_ago(window, reach), n)
    for j in range(n):
        lag_error[j] = 0.0
    if window.has_acceleration:
        return
    scale = 3.0 / ((reach + 1) * (4 * (reach + 1) ** 2 - 1))
    for i in range(-reach, reach + 1):
        torque, weight = tau_of(row_ago(window, reach - i), n), scale * ((reach + 1) ** 2 - i * i)
        for j in range(n):
            lag_error[j] += weight * (torque[j] - middle[j])


@routine
def bound_friction(
    statistics: ResidualStatistics,
    dynamics: PackedDynamics,
    trusted: Reals,
    stride: int,
    speeds: Doubles,
    dt: float,
) -> None:
    """For the sample whose nodes are in `learner.work`.

    Friction is read from `trusted` weights, or a jammed joint would widen its own bounds.
    """
    learner, experienced = dynamics.learner, statistics.experience >= 2.0 * EXPERIENCED
    for j in range(statistics.n):
        block = learner.network.blocks[j]
        sliding = predicted = 0.0
        first = 3 if block.nodes[6] == 1 + 2 * statistics.n + j else 2
        for i in range(first, min(first + _DRY_NODES, learner.factors[j].size)):
            sliding += trusted[j * stride + i] if experienced else block.weights[i]
            predicted += block.weights[i] * learner.work[block.offset + i]
        sticking = min((SLIDING - abs(speeds[j])) / (SLIDING - _STICKING), 1.0)
        sticking = max(sticking, statistics.sticking[j] - dt / _BREAKING_AWAY, 0.0)
        statistics.sticking[j], statistics.friction[j] = sticking, abs(sliding)
        geared = 0.0  # a loaded gear holds more
        for k in range(GEAR_NODES if sticking > 0.0 else 0):
            place = dynamics.gear_loads[j * GEAR_NODES + k]
            i = place // 3
            if place > 0:
                is_trusted = experienced and i < learner.factors[j].size
                weight = trusted[j * stride + i] if is_trusted else block.weights[i]
                geared += weight * learner.work[block.nodes[place]]
                predicted += block.weights[i] * learner.work[block.offset + i]
        held = BREAKAWAY * (abs(sliding) + abs(geared))
        statistics.least[j] = sticking * min(-held - predicted, 0.0)
        statistics.most[j] = sticking * max(held - predicted, 0.0)
        standing = abs(speeds[j]) < _STANDING and statistics.experience >= EXPERIENCED
        statistics.stood[j] = min(statistics.stood[j] + dt / _STOP, 1.0) if standing else 0.0


@routine(forceinline=True)
def beyond_friction(statistics: ResidualStatistics, residual: float, joint: int) -> float:
    """The part of a joint's residual that its friction cannot explain, after `bound_friction`."""
    return residual - median(residual, statistics.least[joint], statistics.most[joint])


@routine
def temper_standing(statistics: ResidualStatistics, residual: Doubles, target: Doubles) -> None:
    """A joint that stands for long, as against a stop, teaches no more than its usual error."""
    for j in range(statistics.n):
        if statistics.stood[j] == 1.0:
            most = 0.5 * np.sqrt(statistics.variance[j])
            target[j] += median(residual[j], -most, most) - residual[j]


@routine
def take_residual(statistics: ResidualStatistics, residual: Doubles, dt: float) -> None:
    """Smooth a sample's residual, after `bound_friction`."""
    last, older = statistics.earlier, shift(statistics.earlier, statistics.stride)
    for j in range(statistics.n):
        statistics.steady[j] = steady = median(residual[j], last[j], older[j])
        older[j], last[j] = last[j], residual[j]
        lag_error = statistics.lag_error[j] if abs(statistics.lag_error[j]) < 1e12 else 0.0
        aligned = residual[j] + lag_error
        # A spike anywhere in the window spoils this, and the residual then cannot be judged.
        spike = max(abs(aligned) - 2.0 * abs(steady), 0.0) * (1.0 / THRESHOLD[BRIEF])
        spoiled = spike * spike > row_of(statistics, statistics.variance, BRIEF)[j]
        inputs = residual[j], 0.0 if spoiled else median(steady, aligned, 0.0), steady
        for smoothing in range(3):
            i, share = smoothing * statistics.stride + j, dt / (dt + SMOOTHING[smoothing])
            value = inputs[smoothing]
            excess = beyond_friction(statistics, value, j)
            statistics.smoothed[i] += share * (value + 1e-30 - statistics.smoothed[i])
            statistics.excess[i] += share * (excess + 1e-30 - statistics.excess[i])


@routine(forceinline=True)
def least_variance(statistics: ResidualStatistics) -> float:
    """What is added to a BRIEF variance, so that a contact has to reach `_LEAST_CONTACT`."""
    return (statistics.largest * (_LEAST_CONTACT / THRESHOLD[BRIEF])) ** 2


@routine(forceinline=True)
def level_of(
    statistics: ResidualStatistics, learner: Learner, values: Doubles, smoothing: int
) -> float:
    """A row of `smoothed` or `excess` as a share of its threshold."""
    return level_of_row(statistics, learner, row_of(statistics, values, smoothing), smoothing)


@routine
def level_of_row(
    statistics: ResidualStatistics, learner: Learner, values: Doubles, smoothing: int
) -> float:
    """The same for any residual that has been smoothed so."""
    variance, limit = row_of(statistics, statistics.variance, smoothing), THRESHOLD[smoothing] ** 2
    least = least_variance(statistics) if smoothing == BRIEF else 0.0
    total = 0.0
    for j in range(statistics.n):
        total += values[j] ** 2 / (variance[j] + least)
    if total > limit:  # h' P h is dear, and can only lower the level
        total = 0.0
        for j in range(statistics.n):
            nodes = shift(learner.work, learner.network.blocks[j].offset)
            novelty = CORRELATION * prediction_variance(learner.factors[j], nodes)
            total += values[j] ** 2 / (variance[j] * max(novelty, 1.0) + least)
    return np.sqrt(total / limit)


@routine
def update_variance(statistics: ResidualStatistics, excitation: float) -> None:
    """Average the last residual in. A young model improves quickly, and this has to keep up."""
    statistics.age = min(statistics.age + excitation, MOST_EXPERIENCE)
    rate = min(excitation / min(0.2 + statistics.age / 8, _HABIT), 0.5)
    least = max((_RESOLUTION * statistics.largest) ** 2, 1e-12)
    for smoothing in range(3):
        for j in range(statistics.n):
            i = smoothing * statistics.stride + j
            # Growth is bounded, most of all where a drifting sensor could outrun it unseen.
            ratio = min(statistics.smoothed[i] ** 2 / statistics.variance[i], 9.0 - 2.0 * smoothing)
            change = (
                rate
                * max(1.0 - statistics.sticking[j], 0.1 * (1.0 - statistics.stood[j]))
                * (ratio - 1.0)
            )
            statistics.variance[i] = max(statistics.variance[i] * (1.0 + change), least)


@routine
def forget_residuals(statistics: ResidualStatistics) -> None:
    """After the model has changed, or a fault has ended, the earlier residuals say nothing."""
    for i in range(3 * statistics.stride):
        statistics.smoothed[i] = statistics.excess[i] = 0.0
    for i in range(2 * statistics.stride):
        statistics.earlier[i] = 0.0


@routine
def expect_change(statistics: ResidualStatistics, mean_square: Doubles) -> None:
    """Take the errors of a changed arm as usual, until it has been learned."""
    statistics.age = 0.0
    for smoothing in range(3):
        variance = row_of(statistics, statistics.variance, smoothing)
        for j in range(statistics.n):
            variance[j] += mean_square[j]
