"""Feel a touch on a parked arm, which takes no model.

At rest the torque is constant, whatever its value, so a change shows against the sensor's noise
alone. The drives change it too when a move begins. The sign of the work tells the two apart: a
motor leads its joint, and a pushed joint gives way against the motor's torque. A change beyond
all friction is a contact even where the encoder resolves no motion.
"""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.residual_statistics import (
    BRIEF,
    EXPERIENCED,
    LEAST_CONTACT,
    THRESHOLD,
    ResidualStatistics,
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
_SMOOTHING = 0.002  # [s]
_YIELD_SIGMAS = 5.0
_DITHER = 0.05  # an encoder that flickers shows less than a count, when averaged for this long [s]
_UNKNOWN_FRICTION = 0.3  # share of the largest torque that it may be, until it has been learned
_REVERSAL = 2.5  # from resting on one side of sliding friction to breaking away on the other
_CREEP = 0.3  # share of its friction by which a parked joint's torque jumps as it settles
# An arm that is let go springs back, and then rings: shares of the push, and times [s].
_REBOUND, _REBOUND_TIME, _RINGING, _RINGING_TIME = 0.5, 0.07, 0.045, 1.0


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
    rest_pose: Doubles
    rest_torque: Doubles
    bias: Doubles  # the residual at rest
    pose_variance: Doubles
    variance: Doubles
    change: Doubles  # `torque` less `rest_torque`
    size: float  # its norm
    level: float
    excess_level: float  # of what friction does not explain
    work: float  # that the surroundings have done
    yielding: float  # the same, as a share of what the encoders' noise could fake
    mean_yielding: float
    giving_way: Doubles  # the same mean for each joint
    yielded_level: float  # of the joints that give way
    led_level: float  # and of those that their motors lead
    largest_size: float  # in the last contact
    largest_work: float
    free_for: float  # seconds since then

    saved = (
        *(
            "still_for",
            "parked",
            "anchor",
            "pose",
            "torque",
            "rest_torque",
            "earlier",
            "rest_pose",
            "bias",
        ),
        *(
            "pose_variance",
            "variance",
            "level",
            "mean_yielding",
            "giving_way",
            "largest_size",
            "largest_work",
        ),
        "free_for",
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n, stride=padded(n), earlier=zeros((2, n)), free_for=_LONGEST_AVERAGE)
        self.anchor, self.pose, self.torque, self.rest_pose, self.rest_torque = zeros((5, n))
        self.pose_variance, self.variance, self.change, self.bias, self.giving_way = zeros((5, n))


@routine
def follow_pose(rest: RestContact, q: Doubles, torque: Doubles, dt: float, afresh: bool) -> None:
    """Take the newest sample. `afresh` forgets how long the arm has stood."""
    share, moved = 1.0 if afresh else dt / (dt + _SMOOTHING), 0.0
    last, older = rest.earlier, shift(rest.earlier, rest.stride)
    for j in range(rest.n):
        value = torque[j] if abs(torque[j]) < 1e12 else last[j]
        if afresh:
            last[j] = older[j] = value
        # A median alone would cost a sample's delay. A spike gets through, but under the threshold.
        steady, most = median(value, last[j], older[j]), 8.0 * np.sqrt(rest.variance[j])
        older[j], last[j] = last[j], value
        value = median(value, steady - most, steady + most)
        rest.torque[j] += share * (value + 1e-30 - rest.torque[j])
        rest.pose[j] = wrapped(rest.pose[j] + share * wrapped(q[j] - rest.pose[j]) + 1e-30)
        moved = max(moved, abs(wrapped(rest.pose[j] - rest.anchor[j])))
    rest.still_for = min(rest.still_for + dt, 2.0 * _LONGEST_AVERAGE)
    if afresh or moved > (_MOVING_OFF if rest.parked else _STILL):
        rest.still_for = rest.level = rest.mean_yielding = 0.0
        for j in range(rest.n):
            rest.anchor[j] = rest.pose[j]
    rest.parked = rest.still_for >= SETTLING


@routine
def update_bias(rest: RestContact, residual: Doubles, dt: float) -> None:
    """Average over the later half of the rest so far. Call it while nothing touches the arm."""
    rest.free_for = min(rest.free_for + dt, _LONGEST_AVERAGE)
    # What stands out may be a touch that is not flagged yet, and must pass for neither.
    quiet, span = rest.level < 0.5, 0.5 * max(rest.still_for - 0.5 * SETTLING, 0.0)
    share = dt / (dt + (span if quiet or span < SETTLING else 4.0 * span))
    rate, growth = dt / (dt + _RINGING_TIME), 4.0
    if not rest.parked:
        rate, growth = share, 1e30
    elif not quiet or rest.free_for < _RINGING_TIME:
        rate = 0.0
    for j in range(rest.n):
        bend, change = (
            wrapped(rest.pose[j] - rest.rest_pose[j]),
            rest.torque[j] - rest.rest_torque[j],
        )
        rest.rest_pose[j] += share * bend
        rest.rest_torque[j] += share * change
        rest.bias[j] += share * (residual[j] + 1e-30 - rest.bias[j])
        bend = min(bend * bend + 1e-30, growth * (rest.pose_variance[j] + 1e-9))
        change = min(change * change + 1e-30, growth * (rest.variance[j] + 1e-12))
        rest.pose_variance[j] += rate * (bend - rest.pose_variance[j])
        rest.variance[j] += rate * (change - rest.variance[j])


@routine
def nearness(rest: RestContact) -> float:
    """How well `bias` still holds: 1 at the pose of the rest, to 0."""
    moved = 0.0
    for j in range(rest.n):
        moved = max(moved, abs(wrapped(rest.pose[j] - rest.rest_pose[j])))
    return max(1.0 - moved / _ELSEWHERE, 0.0)


@routine
def gauge_change(
    rest: RestContact, statistics: ResidualStatistics, gains: Doubles, variance: Doubles, dt: float
) -> None:
    """Fill `change` and the levels, and `variance` with what the change is measured against."""
    least = (LEAST_CONTACT * statistics.largest / THRESHOLD[BRIEF]) ** 2 + 1e-12
    experienced = statistics.experience >= EXPERIENCED
    dither = dt / (dt + _DITHER)
    size = total = yielded = led = excess = work = work_variance = 0.0
    for j in range(rest.n):
        rest.change[j] = change = rest.torque[j] - rest.rest_torque[j]
        variance[j] = spread = rest.variance[j] + least
        band = _UNKNOWN_FRICTION * statistics.largest
        if experienced:
            bias = median(rest.bias[j], statistics.least[j], statistics.most[j])
            band = statistics.most[j] - bias if change > 0.0 else bias - statistics.least[j]
            band = max(band, _REVERSAL * statistics.friction[j])
            spread += row_of(statistics, statistics.variance, BRIEF)[j]
            variance[j] += (_CREEP * statistics.friction[j] / THRESHOLD[BRIEF]) ** 2
        size, total = size + change * change, total + change * change / variance[j]
        excess += max(abs(change) - band, 0.0) ** 2 / spread
        bend = wrapped(rest.pose[j] - rest.rest_pose[j])
        against = bend if (gains[j] < 0.0) == (change > 0.0) else -bend
        work += abs(change) * against
        against /= _YIELD_SIGMAS * np.sqrt(rest.pose_variance[j] + 1e-11)
        rest.giving_way[j] += dither * (median(against, -0.6, 0.6) + 1e-30 - rest.giving_way[j])
        # As a move begins, one joint may slip backwards while the torques of all the others rise.
        if against > 0.8 or rest.giving_way[j] > 0.3:
            yielded += change * change / variance[j]
        elif against < -1.0:
            led += change * change / variance[j]
        work_variance += change * change * (rest.pose_variance[j] + 1e-11)
    rest.size, rest.level = np.sqrt(size), np.sqrt(total) / THRESHOLD[BRIEF]
    rest.work, rest.excess_level = work, np.sqrt(excess) / THRESHOLD[BRIEF]
    rest.yielded_level = np.sqrt(yielded) / THRESHOLD[BRIEF]
    rest.led_level = np.sqrt(led) / THRESHOLD[BRIEF]
    rest.yielding = work / (_YIELD_SIGMAS * np.sqrt(work_variance) + 1e-30)
    rest.mean_yielding += dither * (median(rest.yielding, -0.6, 0.6) - rest.mean_yielding)


@routine
def onset_level(rest: RestContact) -> float:
    """After `gauge_change`: the level of what can only be a new touch."""
    rebound = _REBOUND * np.exp(-rest.free_for / _REBOUND_TIME)
    ringing = rebound + _RINGING * np.exp(-rest.free_for / _RINGING_TIME)
    if rest.led_level > 0.3 * max(rest.yielded_level, 1.0):
        return 0.0
    yields = rest.yielding > 1.0 or rest.mean_yielding > 0.4
    if (
        yields
        and rest.yielded_level > 0.3 * rest.level
        and rest.work > ringing**2 * rest.largest_work
    ):
        return rest.yielded_level
    leads = rest.led_level > 0.0 or rest.mean_yielding < -0.05
    return 0.0 if leads or rest.size < rebound * rest.largest_size else rest.excess_level


@routine(forceinline=True)
def is_rebounding(rest: RestContact) -> bool:
    """Whether what is felt now is still the last contact's doing."""
    return rest.free_for < 2.0 * _REBOUND_TIME


@routine
def follow_push(rest: RestContact) -> float:
    """Call it through a contact, in place of `update_bias`. Returns the share of its peak."""
    if not is_rebounding(rest):
        rest.largest_size = rest.largest_work = 0.0
    rest.free_for = 0.0
    rest.largest_size = max(rest.largest_size, rest.size, 1e-30)
    rest.largest_work, rest.mean_yielding = max(rest.largest_work, rest.work), 0.0
    return rest.size / rest.largest_size
