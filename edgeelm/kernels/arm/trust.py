"""How much of a model's correction one joint gets.

There are two tests. Model and prior are scored against the torque that the joint turns out to
need: credit grows while the model is clearly the better, falls while it is clearly the worse, and
otherwise stays, as it must at rest. But a model can predict every torque and still do harm, as when
something else supplies part of it. So the tracking error has the last word.
"""

import numpy as np

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Struct

_SCORING = 0.1  # time over which errors are averaged [s]
_BETTER, _WORSE = 0.5, 1.5  # a squared error with the model, over that without
_PROBATION, _FADE_IN, _FADE_OUT = 0.5, 1.0, 0.1  # [s]
_HABIT = 10.0  # excitation over which the usual errors are averaged
_RINGING = 2.0  # a loop with an integrator rings for this long after a load, through no fault [s]
_FIRST_BAN, _LONGEST_BAN = 2.0, 120.0  # after doing harm; it doubles each time [s]


class Trust(Struct):
    """Errors are mean squares: recent ones, or the usual ones without the model."""

    model_error: float  # in torque
    prior_error: float
    usual_prior_error: float
    scored: float  # the excitation over which that was averaged
    tracking_error: float
    overshoot: float  # the mean of tracking error times correction, negated
    effort: float  # and of the correction's square
    usual_tracking_error: float
    untrusted: float  # the excitation over which that was averaged
    upset: float  # the largest tracking error of a recent contact, fading
    credit: float  # seconds of having been the better, up to probation and fade-in
    banned: float  # seconds left
    ban: float  # the length of the last
    paused: bool
    earned: float  # the share of the correction that is applied, unless it is paused
    share: float

    saved = (
        *("model_error", "prior_error", "usual_prior_error", "scored", "tracking_error"),
        *("overshoot", "effort", "usual_tracking_error", "untrusted", "upset", "credit"),
        *("banned", "ban", "paused", "earned", "share"),
    )


@routine
def score_torque(trust: Trust, needed: float, offered: float, dt: float, excitation: float) -> None:
    """Compare the correction `offered` with the one that was `needed`."""
    recent = dt / (dt + _SCORING)
    trust.model_error += recent * ((needed - offered) ** 2 + 1e-30 - trust.model_error)
    trust.prior_error += recent * (needed**2 + 1e-30 - trust.prior_error)
    trust.scored = min(trust.scored + excitation + 1e-20, _HABIT)
    usual = min(excitation / trust.scored, 1.0)
    trust.usual_prior_error += usual * (needed**2 - trust.usual_prior_error)
    if trust.model_error < _BETTER * trust.prior_error:
        trust.credit = min(trust.credit + dt, _PROBATION + _FADE_IN)
    # Being worse by a trifle, as at rest, costs nothing.
    elif trust.model_error > _WORSE * trust.prior_error + 0.25 * trust.usual_prior_error:
        trust.credit = max(trust.credit - dt * _FADE_IN / _FADE_OUT, 0.0)


@routine
def does_harm(trust: Trust, error: float, correction: float, dt: float) -> bool:
    """Take a tracking `error`, desired less measured.

    Harm is an error larger than it was without the correction, on the side that it pushes to.
    """
    recent = dt / (dt + _SCORING)
    trust.tracking_error += recent * (error**2 + 1e-30 - trust.tracking_error)
    trust.overshoot += recent * (1e-30 - error * correction - trust.overshoot)
    trust.effort += recent * (correction**2 + 1e-30 - trust.effort)
    larger = trust.tracking_error > _WORSE * trust.usual_tracking_error + 1e-12
    return larger and trust.overshoot > 0.5 * np.sqrt(trust.tracking_error * trust.effort)


@routine
def score_tracking(
    trust: Trust, error: float, correction: float, dt: float, excitation: float
) -> bool:
    """Learn the usual error while there is no correction. Returns whether one was just banned."""
    # A real load upsets an integrator again when it is taken over, and more, if friction held the
    # joint as it came. A false one upset nothing.
    trust.upset += (1e-30 - trust.upset) * dt / (dt + _RINGING)
    harm = does_harm(trust, error, correction, dt) and trust.tracking_error > 16.0 * trust.upset
    trust.paused = False
    if trust.share == 0.0:
        trust.untrusted = min(trust.untrusted + excitation + 1e-20, _HABIT)
        usual = min(excitation / trust.untrusted, 1.0)
        trust.usual_tracking_error += usual * (error**2 - trust.usual_tracking_error)
    elif harm and trust.banned == 0.0:
        trust.banned = trust.ban = min(max(2.0 * trust.ban, _FIRST_BAN), _LONGEST_BAN)
        return True
    elif trust.share == 1.0:
        trust.ban = max(trust.ban - dt, 0.0)
    return False


@routine
def yield_to_contact(
    trust: Trust, error: float, correction: float, offered: float, loaded: bool, dt: float
) -> None:
    """A contact is not the model's fault, and an integrator would ring if the correction went.

    Only one that is in doubt pauses, until it would help: it has lately been banned, or is `loaded`
    with a payload that may be gone.
    """
    harm = does_harm(trust, error, correction, dt) and (loaded or trust.ban > 0.0)
    trust.upset = max(trust.upset, trust.tracking_error)
    trust.paused = (harm or trust.paused != 0) and error * offered < 0.0


@routine
def fade(trust: Trust, deviation: float, usable: bool, checked: bool, dt: float) -> None:
    """Move `share` towards what has been earned. `deviation` is the model's predictive one.

    A correction that merely cannot be `checked` goes as it came, for an integrator to follow.
    """
    # Sure while the model expects under half of the prior's usual error; unsure from all of it.
    sure, goal = 2.0 - 2.0 * deviation / np.sqrt(trust.usual_prior_error), 0.0
    if usable and sure > 0 and trust.banned == 0.0:
        goal = min((trust.credit - _PROBATION) / _FADE_IN, sure)
    earned, quickest, trust.banned = trust.earned, dt / _FADE_OUT, max(trust.banned - dt, 0.0)
    if not checked:
        goal = min(goal, earned - dt / _FADE_IN)
    trust.earned = min(max(goal, earned - quickest, 0.0), earned + dt / _FADE_IN, 1.0)
    goal = 0.0 if trust.paused else trust.earned
    trust.share = min(max(goal, trust.share - quickest), trust.share + quickest)
