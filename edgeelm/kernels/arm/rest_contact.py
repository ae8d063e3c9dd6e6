"""Feel a touch on a parked arm, which takes no model.

At rest the torque is constant, whatever its value, so a change shows against the sensor's noise
alone. The drives change it too when a move begins. The sign of the work tells the two apart: a
motor leads its joint, and a pushed joint gives way against the motor's torque. A change beyond
all friction is a contact even where the encoder resolves no motion. Until friction is known, that
takes a change which has stopped growing.
"""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.residual_statistics import (
    BREAKAWAY,
    BRIEF,
    EXPERIENCED,
    THRESHOLD,
    ResidualStatistics,
    beyond_friction,
    least_variance,
    median,
    row_of,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, padded, zeros

SETTLING = 0.25  # an arm is parked once it has stayed within `_STILL` for this long [s]
_STILL, _MOVING_OFF = 0.002, 0.006  # the second ends a rest, above what a light push bends [rad]
_ELSEWHERE = 0.05  # this far from the pose of a rest, its residual says nothing [rad or m]
_LONGEST_AVERAGE = 10.0  # a force that builds up more slowly passes for friction [s]
_NOISE_MEMORY = 1.0  # [s]
_RELAXING = 5.0  # for this long after a push, friction lets the torque creep back: no noise [s]
_SMOOTHING = 0.003  # [s]
_BEND_SIGMAS, _CHANGE_SIGMAS = 4.0, 3.0  # from which a joint has moved, and its torque has
_DITHER = 0.1  # an encoder that flickers shows less than a count, when averaged for this long [s]
_TREND_LAG = 0.1  # [s]
_LONGEST_ONSET = 0.25  # a torque that has grown for longer before any clear bend is a motor's [s]
_CREEP_SPEED, _MOST_CREEP = 4e-4, 4e-5  # of a joint that is still settling [rad/s] and [rad]
_SLIP_MEMORY = 0.1  # [s]
_UNKNOWN_FRICTION = 0.3  # share of the largest torque that it may be, until it has been learned
_SETTLES = 0.3  # share of its friction by which a parked joint's torque jumps as it settles
_REBOUND, _REBOUND_TIME = 0.5, 0.07  # an arm that is let go springs back: a share, and [s]
_RINGING, _RINGING_TIME = 1.35, 0.3  # then a touch has to top its crests: a factor, and [s]


class RestContact(Struct):
    """Arrays have a value for each joint. Levels are shares of the threshold."""

    n: int
    stride: int
    still_for: float
    parked: bool
    anchor: Doubles  # where the arm came to be still
    pose: Doubles  # briefly smoothed, as is the torque
    torque: Doubles
    earlier: Doubles  # the two torques before this one
    resolution: Doubles  # the least step that each encoder has made; 0 before the first
    rest_pose: Doubles
    rest_torque: Doubles
    bias: Doubles  # the residual at rest that friction does not explain
    pose_variance: Doubles
    variance: Doubles
    giving_way: Doubles  # the mean bend against the torque, as a share of what noise could fake
    slipped: float  # seconds for which it counts that a joint has moved with no change of torque
    level: float
    excess_level: float  # of what friction does not explain
    yielded_level: float  # of the joints that give way
    led_level: float  # and of those that their motors lead
    crest: float  # the highest level of the present swing
    ringing: float  # and of the earlier ones, fading
    largest_level: float  # in the last contact
    free_for: float  # seconds since then
    trend: float  # the level, lagging
    rising: float  # seconds for which it has kept growing

    saved = (
        *("still_for", "parked", "anchor", "pose", "torque", "earlier", "resolution", "rest_pose"),
        *("rest_torque", "bias", "pose_variance", "variance", "giving_way", "slipped", "level"),
        *("trend", "rising", "crest", "ringing", "largest_level", "free_for"),
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), earlier=zeros((2, n)), free_for=_LONGEST_AVERAGE)
        self.anchor, self.pose, self.torque, self.rest_pose, self.rest_torque = zeros((5, n))
        self.pose_variance, self.variance, self.bias, self.giving_way = zeros((4, n))
        self.resolution = zeros(n)


@routine
def follow_pose(
    rest: RestContact, q: Doubles, before: Doubles, torque: Doubles, dt: float, afresh: bool
) -> None:
    """Take the newest sample, and the q before it. `afresh` forgets how long the arm has stood."""
    share, moved = 1.0 if afresh else min(dt / _SMOOTHING, 1.0), 0.0
    last, older = rest.earlier, shift(rest.earlier, rest.stride)
    for j in range(rest.n):
        value, step = torque[j] if abs(torque[j]) < 1e12 else last[j], abs(q[j] - before[j])
        if afresh:
            last[j] = older[j] = value
        elif 0.0 < step < (rest.resolution[j] if rest.resolution[j] > 0.0 else _STILL):
            rest.resolution[j] = step
        # A median alone would cost a sample's delay. A spike gets through, but under the threshold.
        steady = median(value, last[j], older[j])
        most = 8.0 * np.sqrt(rest.variance[j]) + abs(steady - rest.rest_torque[j])
        older[j], last[j] = last[j], value
        value = median(value, steady - most, steady + most)
        rest.torque[j] += share * (value + 1e-30 - rest.torque[j])
        rest.pose[j] = wrapped(rest.pose[j] + share * wrapped(q[j] - rest.pose[j]) + 1e-30)
        moved = max(moved, abs(wrapped(rest.pose[j] - rest.anchor[j])))
    rest.still_for = min(rest.still_for + dt, 2.0 * _LONGEST_AVERAGE)
    if afresh or moved > (_MOVING_OFF if rest.parked else _STILL):
        rest.still_for = rest.level = rest.trend = rest.rising = rest.crest = rest.ringing = 0.0
        for j in range(rest.n):
            rest.anchor[j], rest.giving_way[j] = rest.pose[j], 0.0
    rest.parked = rest.still_for >= SETTLING


@routine
def update_bias(rest: RestContact, statistics: ResidualStatistics, dt: float) -> None:
    """Average over the rest so far. Call it while nothing touches the arm."""
    rest.free_for = min(rest.free_for + dt, _LONGEST_AVERAGE)
    if rest.still_for + 2.0 * dt < 0.5 * SETTLING:  # the averages have yet to begin
        return
    rest.ringing *= _RINGING_TIME / (_RINGING_TIME + dt) if rest.ringing > 1e-6 else 0.0
    rest.crest = max(rest.crest, rest.level)
    if rest.level < 0.7 * rest.crest:
        rest.ringing, rest.crest = max(rest.ringing, rest.crest), rest.level
    # What stands out may be a touch that is not flagged yet, and must pass for neither.
    quiet, span = rest.level < 0.5, max(rest.still_for - 0.5 * SETTLING, 0.0)
    span = min(span, 0.5 * (span + SETTLING))
    share = dt / (dt + (span if quiet or span < SETTLING else 4.0 * span))
    rate, growth = dt / (dt + _NOISE_MEMORY), 4.0
    if not rest.parked:
        rate, growth = share, 1e30
    elif not quiet or rest.free_for < _RELAXING:
        rate = 0.0
    for j in range(rest.n):
        bend, change = _bend(rest, j), rest.torque[j] - rest.rest_torque[j]
        rest.rest_pose[j] += share * bend
        rest.rest_torque[j] += share * change
        bias = beyond_friction(statistics, statistics.steady[j], j)
        rest.bias[j] += share * (bias + 1e-30 - rest.bias[j])
        bend = min(bend * bend + 1e-30, growth * (rest.pose_variance[j] + 1e-9))
        change = min(change * change + 1e-30, growth * (rest.variance[j] + 1e-12))
        rest.pose_variance[j] += rate * (bend - rest.pose_variance[j])
        rest.variance[j] += rate * (change - rest.variance[j])


@routine(forceinline=True)
def _bend(rest: RestContact, joint: int) -> float:
    return wrapped(rest.pose[joint] - rest.rest_pose[joint])


@routine
def nearness(rest: RestContact) -> float:
    """How well `bias` still holds: 1 at the pose of the rest, to 0."""
    moved = 0.0
    for j in range(rest.n):
        moved = max(moved, abs(_bend(rest, j)))
    return max(1.0 - moved / _ELSEWHERE, 0.0)


@routine
def _gauge_bend(
    rest: RestContact, j: int, change: float, gain: float, creep: float, dt: float
) -> float:
    """How far a joint has moved against its change of torque. Beyond 1, either way, is no noise."""
    noise = max(rest.pose_variance[j], 0.25 * rest.resolution[j] ** 2) + 1e-11
    bend = _bend(rest, j)
    bend = (bend - median(bend, -creep, creep)) / (_BEND_SIGMAS * np.sqrt(noise))
    if change * change < _CHANGE_SIGMAS**2 * rest.variance[j]:
        if abs(bend) > 1.0 and rest.free_for > 0.0:  # no work was done, so the rest is here now
            rest.rest_pose[j], rest.slipped = rest.pose[j], _SLIP_MEMORY
        bend = 0.0
    against = bend if (gain < 0.0) == (change > 0.0) else -bend
    mean = median(against, -0.4, 0.4) + 1e-30
    rest.giving_way[j] += (mean - rest.giving_way[j]) * dt / (dt + _DITHER)
    return (
        against if abs(against) > 1.0 or rest.rising > _LONGEST_ONSET else 5.0 * rest.giving_way[j]
    )


@routine
def gauge_change(
    rest: RestContact,
    statistics: ResidualStatistics,
    gains: Doubles,
    changes: Doubles,
    variance: Doubles,
    looseness: float,
    dt: float,
) -> None:
    """Find the levels. Fill `changes` of torque, and the `variance` that they are held against.

    `looseness` is 1, and more where links swing in their gears' play and so nudge the motors.
    """
    least = least_variance(statistics) + 1e-12
    experienced = statistics.experience >= EXPERIENCED
    rest.slipped = max(rest.slipped - dt, 0.0)
    creep = looseness * min(_CREEP_SPEED * rest.rising, _MOST_CREEP)
    total = yielded = led = excess = 0.0
    for j in range(rest.n):
        changes[j] = change = rest.torque[j] - rest.rest_torque[j]
        variance[j] = spread = rest.variance[j] + least
        beyond = abs(change) - _UNKNOWN_FRICTION * statistics.largest
        if experienced:  # from resting on one side of its friction to breaking away on the other
            beyond = abs(change) - 2.0 * BREAKAWAY * statistics.friction[j]
            unexplained = row_of(statistics, statistics.excess, BRIEF)[j] - rest.bias[j]
            beyond = min(beyond, abs(unexplained))  # the model knows what starting a move takes
            spread += row_of(statistics, statistics.variance, BRIEF)[j]
            variance[j] += (_SETTLES * statistics.friction[j] / THRESHOLD[BRIEF]) ** 2
        square = change * change / variance[j]
        total, excess = total + square, excess + max(beyond, 0.0) ** 2 / spread
        against = _gauge_bend(rest, j, change, gains[j], creep, dt)
        yielded += square if against > 1.0 else 0.0
        led += square if against < -1.0 else 0.0
    rest.level = np.sqrt(total) / THRESHOLD[BRIEF]
    rest.excess_level = np.sqrt(excess) / THRESHOLD[BRIEF]
    rest.yielded_level = np.sqrt(yielded) / THRESHOLD[BRIEF]
    rest.led_level = np.sqrt(led) / THRESHOLD[BRIEF]
    if rest.level > 1.05 * rest.trend + 0.1:
        rest.rising += dt
    elif rest.rising <= _LONGEST_ONSET or rest.level < 1.0 or not experienced:
        rest.rising = 0.0  # but a motor that has built up its torque and stalls is still the cause
    rest.trend += (rest.level + 1e-30 - rest.trend) * dt / (dt + _TREND_LAG)
    if rest.rising > 0.0 and not experienced:  # a motor may be building up to break away
        rest.excess_level = 0.0


@routine
def onset_level(rest: RestContact) -> float:
    """After `gauge_change`: the level of what can only be a new touch."""
    rebound = _REBOUND * np.exp(-rest.free_for / _REBOUND_TIME) * rest.largest_level
    if rest.level < max(rebound, _RINGING * rest.ringing):
        return 0.0
    if rest.led_level > 0.3 * max(rest.yielded_level, 1.0):
        return 0.0
    # As a move begins, one joint may slip backwards while the torques of all the others rise.
    if rest.yielded_level > 0.5 * rest.level:
        return rest.yielded_level
    return 0.0 if rest.led_level > 0.0 or rest.slipped > 0.0 else rest.excess_level


@routine(forceinline=True)
def is_rebounding(rest: RestContact) -> bool:
    """Whether what is felt now is still the last contact's doing."""
    return rest.free_for < 2.0 * _REBOUND_TIME


@routine
def follow_push(rest: RestContact) -> float:
    """Call it through a contact, in place of `update_bias`. Returns the share of its peak."""
    if not is_rebounding(rest):
        rest.largest_level = 0.0
    rest.free_for = rest.crest = rest.ringing = 0.0
    rest.largest_level = max(rest.largest_level, rest.level, 1e-30)
    return rest.level / rest.largest_level
