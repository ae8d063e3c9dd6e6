"""Carry a derived acceleration forward, from the middle of its window to the newest sample.

Its trend helps on a fast arm, and on a slow one only adds noise. So the share of the trend to add
is learned: half a window later the middle has reached that sample, and shows what was right. All
joints have one share, since each alone is too noisy a teacher.
"""

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

_FEWEST, _REMEMBERED = 20, 1000  # lessons, one each half window
_LOUDEST = 30.0  # a lesson's energy over the usual; a spike counts no more than this
_BY_CHANCE = 0.1  # the gain on pure noise, which the two windows share where they overlap
_QUIET = 0.01  # energy that is always ordinary [rad^2/s^4]


class Lead(Struct):
    """A least-squares gain from the trend of the acceleration to its change."""

    gain: float
    moment: float
    energy: float
    lessons: int
    waited: int  # samples since the guess; 0 if there is none
    trend: Doubles
    mean: Doubles  # of the acceleration, over the last half window
    guessed_from: Doubles
    guessed_trend: Doubles

    saved = (
        *("gain", "moment", "energy", "lessons", "waited"),
        *("mean", "guessed_from", "guessed_trend"),
    )

    def __init__(self, n: int) -> None:
        super().__init__()
        self.trend, self.mean, self.guessed_from, self.guessed_trend = zeros((4, n))


@routine(forceinline=True)
def _learn_gain(lead: Lead, qdd: Doubles, n: int) -> None:
    moment = energy = changed = 0.0
    for j in range(n):
        change, trend = qdd[j] - lead.guessed_from[j], lead.guessed_trend[j]
        moment, energy = moment + trend * change, energy + trend * trend
        changed += change * change
    weight = 1.0 / max(1.0, (energy + changed) / (_LOUDEST * (lead.energy + _QUIET)))
    lead.lessons = min(lead.lessons + 1, _REMEMBERED)
    lead.moment += (weight * moment - lead.moment) / lead.lessons
    lead.energy += (weight * energy - lead.energy) / lead.lessons
    gain = min(max(lead.moment / (lead.energy + 1e-12), -1.0), 1.0)
    if lead.lessons >= _FEWEST:
        lead.gain = (gain - min(max(gain, 0.0), _BY_CHANCE)) / (1.0 - _BY_CHANCE)


@routine
def add_lead(lead: Lead, qdd: Doubles, jerk: Doubles, ahead: float, reach: int, n: int) -> None:
    """Advance the `qdd` of `reach` samples ago, by its `jerk` over `ahead` seconds.

    With `ahead` zero there is no jerk, and the trend is how far qdd has left its recent mean.
    """
    pace = 1.0 / reach if lead.waited else 1.0
    for j in range(n):
        lead.mean[j] += pace * (qdd[j] - lead.mean[j])
        lead.trend[j] = ahead * jerk[j] if ahead != 0.0 else qdd[j] - lead.mean[j]
    if lead.waited >= reach:
        _learn_gain(lead, qdd, n)
        lead.waited = 0
    for j in range(n):
        if lead.waited == 0:
            lead.guessed_from[j], lead.guessed_trend[j] = qdd[j], lead.trend[j]
        qdd[j] += lead.gain * lead.trend[j]
    lead.waited += 1
