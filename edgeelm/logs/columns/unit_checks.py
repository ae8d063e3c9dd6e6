"""Refuse an arm's signals whose values show that they are not in the units they were read in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.clock import usual_step
from edgeelm.logs.columns.names import listed
from edgeelm.logs.columns.units import scale_of
from edgeelm.logs.layout import WORDS, Layout

_FEWEST_ROWS = 12
_PLACES = 2000  # rows that are looked at
_HALF_SPAN = 0.02  # on each side of a row, for its derivatives [s]
_DEGREE = math.pi / 180
_TWO_TURNS, _TWO_TURNS_IN_DEGREES = 13.0, 720.0
_FAST = 30.0  # for a joint in rad/s, but not in deg/s


class Motion(NamedTuple):
    """`t` is (rows,) and the others are (rows, joints), as they were read.

    `reach` is (joints,): the largest size of each position that the model for them has learned.
    """

    t: np.ndarray | None
    q: np.ndarray
    qd: np.ndarray | None = None
    qdd: np.ndarray | None = None
    tau: np.ndarray | None = None
    reach: np.ndarray | None = None


class _Doubt(NamedTuple):
    """`fix` is an entry for --columns, and `factor` is what that would multiply the signal by."""

    problem: str = ""
    fix: str = ""
    factor: float = 1.0


@np.errstate(all="ignore")
def check_units(layout: Layout, motion: Motion) -> None:
    """Raise one LogError for all that is in doubt. A unit that is stated is believed."""
    if np.isfinite(motion.q[:, 0]).sum() < _FEWEST_ROWS:
        return
    clock = _doubt_clock(layout.t, motion.t)
    view = _View(motion, clock.factor)
    position = _doubt_positions(layout.signals["q"], view)
    derives = motion.qd is None or motion.qdd is None
    doubts = [clock if derives else _Doubt(), position, *_doubt_rates(layout, view, position)]
    if doubts := [doubt for doubt in doubts if doubt.problem]:
        problems = " ".join(doubt.problem for doubt in doubts)
        fixes = " ".join(doubt.fix for doubt in doubts)
        raise LogError(f'{problems} State what is true, as in --columns "{fixes}".')


def _doubt_clock(channel: Channel | None, t: np.ndarray | None) -> _Doubt:
    step = None if t is None or channel is None or channel.stated else usual_step(t[:100_000])
    if channel is None or step is None or step < 1:
        return _Doubt()
    unit = "ms" if step < 200 else "us" if step < 200_000 else "ns"
    problem = f"Time ({channel.name}) has no unit, and steps by {step:g}: slow for seconds."
    return _Doubt(problem, f"t.unit={unit}", scale_of(unit, "t") or 1.0)


class _View:
    """A bounded number of rows, spread over the log, each with a row before and a row after."""

    def __init__(self, motion: Motion, per_tick: float) -> None:
        self.motion, count = motion, len(motion.q)
        t = np.full(count, np.nan) if motion.t is None else motion.t
        # Rows of other topics may lie between the arm's.
        rows = np.flatnonzero(np.isfinite(motion.q[:, 0]))
        period = (usual_step(t[rows[:_PLACES]]) or np.nan) * per_tick
        self.gap = gap = int(np.fmax(1, min(_HALF_SPAN / period, len(rows) // 4)))
        places = np.arange(gap, len(rows) - gap, len(rows) // _PLACES + 1)
        self._before, self.rows, self._after = (rows[places + k] for k in (-gap, 0, gap))
        span = (t[self._after] - t[self._before]) * per_tick
        self._span = np.where((span > 0) & (span < 8 * gap * period), span, np.nan)[:, None]
        self.q, self.speed = motion.q[self.rows], self.rate_of(motion.q)

    def change_of(self, values: np.ndarray) -> np.ndarray:
        return values[self._after] - values[self._before]

    def rate_of(self, values: np.ndarray) -> np.ndarray:
        return self.change_of(values) / self._span

    def acceleration(self) -> np.ndarray:
        q = self.motion.q
        return 4 * (q[self._after] + q[self._before] - 2 * self.q) / self._span**2


def _doubt_positions(channels: tuple[Channel, ...], view: _View) -> _Doubt:
    bare = [joint for joint, channel in enumerate(channels) if not channel.stated]
    if whole := [channels[joint].name for joint in bare if _are_counts(view.q[:, joint])]:
        return _Doubt(
            f"The position ({listed(whole, 2)}) has no unit, and is in whole numbers: degrees "
            "(deg), or an encoder's counts (4096cpr for 4096 a revolution).",
            "q.unit=4096cpr",
            2 * math.pi / 4096,
        )
    size, learned = np.abs(view.q), view.motion.reach
    if learned is not None:
        bare = [joint for joint in bare if learned[joint] <= _TWO_TURNS]
    # A joint by itself has no others to show its unit, so it is doubted sooner.
    limit = _TWO_TURNS if len(channels) > 1 else math.pi
    if len(channels) == 1 and learned is not None:
        limit = np.clip(15 * learned[0], limit, _TWO_TURNS)
    far = [joint for joint in bare if (size[:, joint] > limit).mean() > 0.05]
    in_degrees = [joint for joint in far if _looks_like_degrees(view, joint, len(far))]
    if view.motion.qd is not None:
        ratios = _ratios(view.motion.qd[view.rows], view.speed)
        in_degrees += [joint for joint in bare if _near(ratios[joint], _DEGREE)]
    if not in_degrees:
        return _Doubt()
    names = listed([channels[joint].name for joint in sorted(set(in_degrees))], 2)
    problem = f"The position ({names}) has no unit, and looks like degrees (deg), not rad."
    return _Doubt(problem, "q.unit=deg", _DEGREE)


def _are_counts(q: np.ndarray) -> bool:
    q = q[np.isfinite(q)]
    return bool(len(q) and (q == q.round()).all() and np.abs(q).max() > _TWO_TURNS and np.ptp(q))


def _looks_like_degrees(view: _View, joint: int, n_far: int) -> bool:
    """Tell a joint in degrees from a wheel, for one that makes whole turns if read as radians."""
    q, n = view.q[:, joint], view.q.shape[1]
    change = view.change_of(view.motion.q[:, joint])
    if (np.abs(change) > 2 * view.gap * math.pi).mean() > 0.1:
        return True  # half a turn between samples
    q = q[np.isfinite(q)]
    spins = np.abs(np.diff(q)).sum() < 1.8 * np.ptp(q) and np.ptp(q) > 2 * math.pi
    if spins or (np.abs(q) > _TWO_TURNS_IN_DEGREES).mean() > 0.01:
        return np.ptp(q) > _TWO_TURNS_IN_DEGREES and _sags_in_degrees(view, joint)
    fast = (np.abs(view.speed[:, joint]) > _FAST).mean() > 0.05 and np.ptp(q) > _TWO_TURNS
    most = n_far >= max(2, n / 2) if view.motion.reach is None else 2 * n_far > n
    return bool(most or fast or _sags_in_degrees(view, joint))


def _sags_in_degrees(view: _View, joint: int) -> bool:
    """Whether gravity repeats every 360, and not every 2 pi."""
    if view.motion.tau is None:
        return False
    q, speed, tau = view.q[:, joint], view.speed[:, joint], view.motion.tau[view.rows]
    others = [np.ones_like(q), speed, np.sign(speed), view.acceleration()[:, joint]]

    def unexplained(angle: np.ndarray) -> float:
        table = np.column_stack([*others, np.sin(angle), np.cos(angle), tau[:, joint]])
        table = table[np.isfinite(table).all(axis=1)]
        weights = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=None)[0]
        error, torque = table[:, :-1] @ weights - table[:, -1], table[:, -1]
        return float(error.var() + 0.01 * torque.var()) if len(table) else 0.0

    return unexplained(q * _DEGREE) < 0.5 * unexplained(q)


def _doubt_rates(layout: Layout, view: _View, position: _Doubt) -> list[_Doubt]:
    """Compare the velocity with how the position changes, and the acceleration likewise."""
    signals, qd, qdd = layout.signals, view.motion.qd, view.motion.qdd
    travel = position.fix.partition("=")[2] or signals["q"][0].unit or "rad"
    speed = _Doubt()
    if qd is not None:
        ratios = _ratios(qd[view.rows], view.speed * position.factor)
        units = [f"{travel}/s", "deg/s", "rev/s", "rpm"]
        # With both derivatives given, the clock is not used, and may be what is off.
        speed = _doubt_rate("qd", signals["qd"], ratios, units, any_factor=qdd is None)
    if qdd is None:
        return [speed]
    units = [f"{travel}/s^2", "deg/s^2", "rpm/s"]
    if qd is None:
        ratios = _ratios(qdd[view.rows], view.acceleration() * position.factor)
    else:
        ratios = _ratios(qdd[view.rows], view.rate_of(qd) * speed.factor)
    in_degrees = qd is not None and _near(abs(signals["qd"][0].scale) * speed.factor, _DEGREE)
    if in_degrees and not any(0.5 < r < 2 for r in ratios) and not signals["qdd"][0].stated:
        problem = f"The acceleration ({signals['qdd'][0].name}) has no unit."
        return [speed, _Doubt(problem, "qdd.unit=deg/s^2")]
    # Smoothing shrinks an acceleration, so only the factor of a known unit counts.
    return [speed, _doubt_rate("qdd", signals["qdd"], ratios, units, any_factor=False)]


def _doubt_rate(
    signal: str,
    channels: Sequence[Channel],
    ratios: list[float],
    units: Sequence[str],
    any_factor: bool,
) -> _Doubt:
    for channel, ratio in zip(channels, ratios, strict=True):
        unit = next((u for u in units if _near(ratio * (scale_of(u, signal) or 0), 1)), None)
        if (ratio < 0.5 or ratio > 2) and not channel.stated and (unit or any_factor):
            problem = (
                f"The {WORDS[signal]} ({channel.name}) has no unit, and is {ratio:.3g} times what "
                "position and time give."
            )
            fix = f"{signal}.unit={unit}" if unit else f"{signal}.gain={1 / ratio:.3g}"
            return _Doubt(problem, fix, 1 / ratio)
    return _Doubt()


def _ratios(values: np.ndarray, expected: np.ndarray) -> list[float]:
    """For each joint, the factor between the two; NaN unless they clearly move together."""
    both = np.isfinite(values) & np.isfinite(expected)
    values, expected = (np.where(both, x, 0.0) for x in (values, expected))
    cross, ours, theirs = (x.sum(axis=0) for x in (values * expected, expected**2, values**2))
    # A few spikes, or noise on a parked joint, prove nothing.
    moving = (expected**2 > 0.1 * ours / len(expected)).sum(axis=0) > 4 * _FEWEST_ROWS
    ratios = np.sign(cross) * np.sqrt(theirs / ours)
    return np.where(moving & (cross**2 > 0.5 * ours * theirs), ratios, np.nan).tolist()


def _near(value: float, other: float) -> bool:
    return math.isclose(value, other, rel_tol=0.3)
