"""Refuse an arm's signals whose values show that they are not in the units they were read in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.names import listed
from edgeelm.logs.columns.units import scale_of
from edgeelm.logs.layout import WORDS, Layout
from edgeelm.models.motion.gravity import is_in_turns, misfit_ratio
from edgeelm.models.motion.repairs import is_unmeasured
from edgeelm.models.motion.stamps import likely_unit, usual_step
from edgeelm.models.motion.velocity import off_scale
from edgeelm.models.motion.view import MeasuredMotion, View, factors

_FEWEST_ROWS = 12
_DEGREE = math.pi / 180
_TWO_TURNS, _TWO_TURNS_IN_DEGREES = 13.0, 720.0
_FAST = 30.0  # for a joint in rad/s, but not in deg/s


class _Suspicion(NamedTuple):
    """`fix` is an entry for --columns, and `factor` is what that would multiply the signal by."""

    problem: str = ""
    fix: str = ""
    factor: float = 1.0


@np.errstate(all="ignore")
def check_units(layout: Layout, motion: MeasuredMotion, reach: np.ndarray | None = None) -> None:
    """Raise one LogError for all that is suspect.

    `reach` is (joints,): the largest size of each position that the model for them has learned.
    """
    if np.isfinite(motion.q[:, 0]).sum() < _FEWEST_ROWS:
        return
    clock = _check_clock(layout.t, motion.t)
    view = View(motion, clock.factor)
    position = _check_positions(layout.signals["q"], view, reach)
    derives = motion.qd is None or motion.qdd is None
    suspicions = [
        clock if derives else _Suspicion(),
        position,
        *_check_rates(layout, view, position),
    ]
    if suspicions := [suspicion for suspicion in suspicions if suspicion.problem]:
        problems = " ".join(suspicion.problem for suspicion in suspicions)
        fixes = " ".join(suspicion.fix for suspicion in suspicions)
        raise LogError(f'{problems} State what is true, as in --columns "{fixes}".')


def check_measured(torques: Sequence[Channel], columns: Sequence[np.ndarray]) -> None:
    """Refuse a torque that is zero throughout, or as good as."""
    if all(map(is_unmeasured, columns)):
        raise LogError(
            f"The torque ({listed([channel.name for channel in torques], 2)}) is zero throughout, "
            "or all but zero, so it was not measured. Record effort, or name other columns: "
            '--columns "tau=COLUMNS".'
        )


def _check_clock(channel: Channel | None, t: np.ndarray | None) -> _Suspicion:
    step = None if t is None or channel is None or channel.stated else usual_step(t[:100_000])
    if channel is None or not (unit := likely_unit(step or 0.0)):
        return _Suspicion()
    problem = f"Time ({channel.name}) has no unit, and steps by {step:g}: slow for seconds."
    return _Suspicion(problem, f"t.unit={unit}", scale_of(unit, "t") or 1.0)


def _check_positions(
    channels: tuple[Channel, ...], view: View, learned: np.ndarray | None
) -> _Suspicion:
    bare = [joint for joint, channel in enumerate(channels) if not channel.stated]
    if whole := [channels[joint].name for joint in bare if _are_counts(view.q[:, joint])]:
        return _Suspicion(
            f"The position ({listed(whole, 2)}) has no unit, and is in whole numbers: degrees "
            "(deg), or an encoder's counts (4096cpr for 4096 a revolution).",
            "q.unit=4096cpr",
            2 * math.pi / 4096,
        )
    size = np.abs(view.q)
    if learned is not None:
        bare = [joint for joint in bare if learned[joint] <= _TWO_TURNS]
    # A joint by itself has no others to show its unit, so it is suspected sooner.
    limit = _TWO_TURNS if len(channels) > 1 else math.pi
    if len(channels) == 1 and learned is not None:
        limit = np.clip(15 * learned[0], limit, _TWO_TURNS)
    far = [joint for joint in bare if (size[:, joint] > limit).mean() > 0.05]
    most = (
        len(far) >= max(2, len(channels) / 2) if learned is None else 2 * len(far) > len(channels)
    )
    in_degrees = [joint for joint in far if _looks_like_degrees(view, joint, most)]
    in_turns = len(bare) == len(channels) and is_in_turns(view)
    if view.motion.qd is not None:
        ratios = factors(view.motion.qd[view.rows], view.speed)
        in_degrees += [joint for joint in bare if _near(ratios[joint], _DEGREE)]
        in_turns |= any(_near(ratios[joint], math.tau) for joint in bare)
    if not in_degrees and not in_turns:
        return _Suspicion()
    names = listed([channels[joint].name for joint in sorted(set(in_degrees)) or bare], 2)
    words, unit = ("degrees", "deg") if in_degrees else ("turns", "rev")
    problem = f"The position ({names}) has no unit, and looks like {words} ({unit}), not rad."
    return _Suspicion(problem, f"q.unit={unit}", scale_of(unit, "q") or 1.0)


def _are_counts(q: np.ndarray) -> bool:
    q = q[np.isfinite(q)]
    return bool(len(q) and (q == q.round()).all() and np.abs(q).max() > _TWO_TURNS and np.ptp(q))


def _looks_like_degrees(view: View, joint: int, most: bool) -> bool:
    """Tell a joint in degrees from a wheel, for one that makes whole turns if read as radians."""
    q = view.q[:, joint]
    change = view.change_of(view.motion.q[:, joint])
    if (np.abs(change) > 2 * view.gap * math.pi).mean() > 0.1:
        return True  # half a turn between samples
    q = q[np.isfinite(q)]
    spins = np.abs(np.diff(q)).sum() < 1.8 * np.ptp(q) and np.ptp(q) > 2 * math.pi
    if spins or (np.abs(q) > _TWO_TURNS_IN_DEGREES).mean() > 0.01:
        return np.ptp(q) > _TWO_TURNS_IN_DEGREES and misfit_ratio(view, joint, _DEGREE) < 0.5
    fast = (np.abs(view.speed[:, joint]) > _FAST).mean() > 0.05 and np.ptp(q) > _TWO_TURNS
    return bool(most or fast or misfit_ratio(view, joint, _DEGREE) < 0.5)


def _check_rates(layout: Layout, view: View, position: _Suspicion) -> list[_Suspicion]:
    """Compare the velocity with how the position changes, and the acceleration likewise."""
    signals, qd, qdd = layout.signals, view.motion.qd, view.motion.qdd
    travel = position.fix.partition("=")[2] or signals["q"][0].unit or "rad"
    speed = _Suspicion()
    if qd is not None:
        ratios = off_scale(view, qd, position.factor)
        units = [f"{travel}/s", "deg/s", "rev/s", "rpm"]
        # With both derivatives given, the clock is not used, and may be what is off.
        speed = _check_rate("qd", signals["qd"], ratios, units, any_factor=qdd is None)
    if qdd is None:
        return [speed]
    units = [f"{travel}/s^2", "deg/s^2", "rpm/s"]
    if qd is None:
        ratios = factors(qdd[view.rows], view.acceleration * position.factor)
    else:
        ratios = factors(qdd[view.rows], view.rate_of(qd) * speed.factor)
    in_degrees = qd is not None and _near(abs(signals["qd"][0].scale) * speed.factor, _DEGREE)
    if in_degrees and not any(0.5 < r < 2 for r in ratios) and not signals["qdd"][0].stated:
        problem = f"The acceleration ({signals['qdd'][0].name}) has no unit."
        return [speed, _Suspicion(problem, "qdd.unit=deg/s^2")]
    # Smoothing shrinks an acceleration, so only the factor of a known unit counts.
    return [speed, _check_rate("qdd", signals["qdd"], ratios, units, any_factor=False)]


def _check_rate(
    signal: str,
    channels: Sequence[Channel],
    ratios: np.ndarray,
    units: Sequence[str],
    any_factor: bool,
) -> _Suspicion:
    for channel, ratio in zip(channels, ratios, strict=True):
        unit = next((u for u in units if _near(ratio * (scale_of(u, signal) or 0), 1)), None)
        if (ratio < 0.5 or ratio > 2) and (any_factor or (unit and not channel.stated)):
            lack = "" if channel.stated else "has no unit, and "
            problem = (
                f"The {WORDS[signal]} ({channel.name}) {lack}is {ratio:.3g} times what position "
                "and time give." + ("" if unit else " Or the time is wrong: see t.unit= and rate=.")
            )
            fix = f"{signal}.unit={unit}" if unit else f"{signal}.gain={1 / ratio:.3g}"
            fix = f"{signal}=none" if channel.stated else fix
            return _Suspicion(problem, fix, 1 / ratio)
    return _Suspicion()


def _near(value: float, other: float) -> bool:
    return math.isclose(value, other, rel_tol=0.3)
