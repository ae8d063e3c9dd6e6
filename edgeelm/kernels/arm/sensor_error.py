"""The rival of every physical cause of a residual: the torque sensors are off, or are drifting.

A mass arrives at once, and its torque then follows the pose. A sensor's error follows only the
clock. Three straight lines in time are fitted to each joint's residual, by alpha-beta filters:

    level' = rate + e / T,    rate' = e / (T H),    e = residual - level

| Line | Is | T | H |
|---|---|---|---|
| Offset | the mean since an alarm began | its memory | infinite |
| Trend | a drift that is some seconds old, followed at all times | 0.65 s | 4 T |
| Ramp | a new one: least squares, from the residual as the alarm began | H / 3 | its age |

Neither of the last two can follow a step. Like a `Hypothesis`, each line is scored by an earlier
estimate on the samples since.
"""

from edgeelm.kernels.arm.residual_statistics import LONG, SMOOTHING
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, padded, zeros

_OFFSET, _TREND, _RAMP = range(3)
_TREND_TIME = 0.65  # critically damped: quick enough for a drift, and too slow for a load [s]


class SensorError(Struct):
    """Errors are as `Hypothesis.error`."""

    n: int
    stride: int
    estimate: Doubles  # the lines' levels in three rows, and then their rates
    candidate: Doubles
    left: Doubles  # the smoothed residuals that they leave
    errors: Doubles
    age: float  # of the ramp [s]

    saved = ("estimate", "candidate", "left", "errors", "age")

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), left=zeros((3, n)), errors=zeros(3))
        self.estimate, self.candidate = zeros((2, 6, n))


@routine(forceinline=True)
def offset_error(sensor: SensorError) -> float:
    return sensor.errors[_OFFSET]


@routine(forceinline=True)
def drift_error(sensor: SensorError) -> float:
    return min(sensor.errors[_TREND], sensor.errors[_RAMP])


@routine
def _follow(
    sensor: SensorError, line: int, residual: Doubles, time: float, per_horizon: float, dt: float
) -> None:
    """With T and 1 / H. A line without a horizon is level."""
    level = shift(sensor.estimate, line * sensor.stride)
    rate, share = shift(level, 3 * sensor.stride), dt / (dt + time)
    for j in range(sensor.n):
        change = share * (residual[j] + 1e-30 - level[j])
        rate[j] = rate[j] + change * per_horizon if per_horizon > 0.0 else 0.0
        level[j] += change + rate[j] * dt


@routine
def follow_drift(sensor: SensorError, residual: Doubles, alarmed: bool, dt: float) -> None:
    """Take every sound sample."""
    _follow(sensor, _TREND, residual, _TREND_TIME, 0.25 / _TREND_TIME, dt)
    if alarmed:
        sensor.age = min(sensor.age + dt, 1e3)
        _follow(sensor, _RAMP, residual, sensor.age / 3.0, 1.0 / sensor.age, dt)
    else:  # a smoothed residual is as old as its smoothing
        sensor.age = SMOOTHING[LONG]
        _follow(sensor, _RAMP, residual, sensor.age, 0.0, dt)


@routine
def forget_drift(sensor: SensorError) -> None:
    """The residual had another cause."""
    for i in range(6 * sensor.stride):
        sensor.estimate[i] = 0.0


@routine
def restart_scores(sensor: SensorError) -> None:
    """Nominate the estimates, and forget how earlier ones did."""
    copy(sensor.candidate, sensor.estimate, 6 * sensor.stride)
    for line in range(3):
        sensor.errors[line] = 0.0
    for i in range(3 * sensor.stride):
        sensor.left[i] = 0.0


@routine
def try_sensor(
    sensor: SensorError, residual: Doubles, variance: Doubles, memory: float, dt: float, due: bool
) -> None:
    """Score an alarm's sample. The offset learns it, with a `memory` in seconds."""
    stride, share = sensor.stride, dt / (dt + SMOOTHING[LONG])
    for line in range(3):
        level, left = shift(sensor.candidate, line * stride), shift(sensor.left, line * stride)
        error = 0.0
        for j in range(sensor.n):
            level[j] += level[3 * stride + j] * dt
            left[j] += share * (residual[j] - level[j] - left[j])
            error += left[j] ** 2 / variance[j]
        sensor.errors[line] += share * (error - sensor.errors[line])
    _follow(sensor, _OFFSET, residual, memory, 0.0, dt)
    if due:
        copy(sensor.candidate, sensor.estimate, 6 * stride)
