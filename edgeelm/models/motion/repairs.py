"""Find rows and signals that are no measurements, and keep them from a learner."""

from dataclasses import dataclass, field

import numpy as np

from edgeelm.models.motion.stamps import burst_period, evened
from edgeelm.models.motion.velocity import contradiction, is_placeholder
from edgeelm.models.motion.view import FEWEST_PLACES, MOVED, MeasuredMotion, View, spread

WORDS = {"q": "position", "qd": "velocity", "qdd": "acceleration", "tau": "torque"}
STALE_FOR = 1.5  # a value that is repeated for longer than this many updates has really not changed
_LONGEST_HOLD = 0.25  # [s]
_LEAST_TORQUE = 1e-10
_FEW_COUNTS = 4  # a change that rounding alone can make
_LOOKED_AT = 100_000  # rows


@dataclass
class Repairs:
    """What a recording needs.

    Attributes:
        zeros: Signals that are zero on every joint where a message was empty.
        burst_period: The true time between rows that were stamped in bursts [s].
        held: For signals that repeat between updates, the time between those [s].
        unused: Derivatives that are better derived from the positions.
        notes: Each of these in words, under a key that names it.
        repeats: (rows,) True where a row only repeated the one before.
    """

    zeros: list[str] = field(default_factory=list)
    burst_period: float | None = None
    held: dict[str, float] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    repeats: np.ndarray | None = None


@np.errstate(all="ignore")
def repaired(motion: MeasuredMotion) -> tuple[MeasuredMotion, Repairs]:
    """The signals with false rows as NaN, even stamps, and None for a false derivative.

    No array is changed in place. Motion that has both derivatives and no torque is a plan and
    not a measurement, so it is taken as it is.
    """
    repairs = Repairs()
    is_plan = motion.tau is None and motion.qd is not None and motion.qdd is not None
    if is_plan or len(motion.q) < 4:
        return motion, repairs
    motion = _without_zeros(motion, repairs)
    if motion.t is not None:
        for repair in (_with_even_stamps, _without_repeats, _without_false_derivatives):
            motion = repair(motion, repairs)
    return motion, repairs


def is_unmeasured(tau: np.ndarray) -> bool:
    """Whether no torque is measurably more than zero."""
    return not any((np.abs(part) >= _LEAST_TORQUE).any() for part in (tau[:64], tau))


def _blanked(motion: MeasuredMotion, signal: str, rows: np.ndarray) -> MeasuredMotion:
    return motion._replace(**{signal: np.where(rows[:, None], np.nan, getattr(motion, signal))})


def _largest(values: np.ndarray) -> np.ndarray:
    return np.abs(values, dtype=float, order="F").max(axis=1)


def _steps(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
    """The largest change of any joint at each step, and the size of a few counts."""
    changes = np.abs(np.subtract(after, before, dtype=float, order="F"))
    return changes.max(axis=1), _FEW_COUNTS * changes.min(initial=np.inf, where=changes > 0)


def _without_zeros(motion: MeasuredMotion, repairs: Repairs) -> MeasuredMotion:
    # A motor can be switched off, and one joint's load can read zero, so only q is never zero.
    for signal in ("q", "qd", "tau") if motion.q.shape[1] > 1 else ("q",):
        values = getattr(motion, signal)
        if values is None or not (zero := values[:, 0] == 0).any():
            continue
        zero[zero] = ~values[zero].any(axis=1)
        zero &= ~np.isnan(motion.q[:, 0])
        lengths = _dropouts(values, zero) if zero.any() else np.zeros(0)
        if len(lengths) if signal == "q" else np.count_nonzero(lengths <= 2) >= 3:
            repairs.zeros.append(signal)
            note = f"Rows whose {WORDS[signal]} jumps to zero on every joint are not used."
            repairs.notes[f"zeros in {signal}"] = note
            motion = _blanked(motion, signal, zero)
            if motion.t is not None:
                motion = motion._replace(t=np.where(zero & (motion.t == 0), np.nan, motion.t))
    return motion


def _dropouts(values: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """The lengths of the runs of zeros that a signal both enters and leaves with a jump."""
    others = np.flatnonzero(~zero & np.isfinite(values[:, 0]))
    if len(others) < 3:
        return np.zeros(0)
    places, lengths = np.unique(np.searchsorted(others, np.flatnonzero(zero)), return_counts=True)
    every = len(others) // 2000 + 1
    steps, few_counts = _steps(values[others[:-1:every]], values[others[1::every]])
    jumped = np.ones(len(places), bool)
    for near, far in (places - 1, places - 2), (places, places + 1):
        edge, beyond = (values[others[i.clip(0, len(others) - 1)]] for i in (near, far))
        step = np.maximum(_largest(edge.astype(float) - beyond), np.nanmean(steps))
        is_end = (near < 0) | (near == len(others))
        jumped &= is_end | (_largest(edge) > np.maximum(10 * step, few_counts))
    return lengths[jumped]


def _with_even_stamps(motion: MeasuredMotion, repairs: Repairs) -> MeasuredMotion:
    rows = np.flatnonzero(np.isfinite(motion.q[:, 0]))
    t = np.asarray(motion.t, float)
    if not (period := burst_period(t[rows])):
        return motion
    # A blanked row took up its turn. Another topic's row did not, and has never had a position.
    turns = np.arange(len(t)) if repairs.zeros else rows
    even = t.copy()
    even[turns] = evened(t[turns])
    first = rows[:_LOOKED_AT]
    before, after = (_roughness(clock[first], motion.q[first]) for clock in (t, even))
    if after > before and (np.diff(t[first]) == 0).mean() < 0.5:
        return motion  # the samples really were taken in bursts
    repairs.burst_period = period = period * len(rows) / len(turns)
    repairs.notes["bursts"] = f"The stamps come in bursts, and are evened to {1 / period:.3g} Hz."
    return motion._replace(t=even)


def _roughness(t: np.ndarray, q: np.ndarray) -> float:
    """How far rows lie off the straight line between their neighbours."""
    share = np.nan_to_num((t[1:-1] - t[:-2]) / (t[2:] - t[:-2]), nan=0.5).clip(0, 1)[:, None]
    return float(np.nansum(np.abs(q[1:-1] - (1 - share) * q[:-2] - share * q[2:])))


def _without_repeats(motion: MeasuredMotion, repairs: Repairs) -> MeasuredMotion:
    if not (spread(motion.q[:: len(motion.q) // _LOOKED_AT + 1]) > MOVED).any():
        return motion
    t = np.asarray(motion.t, float)
    for signal in ("q", "tau"):
        values = getattr(motion, signal)
        if values is None or not (period := _update_period(t, motion.q, values)):
            continue
        rows = np.flatnonzero(np.isfinite(motion.q[:, 0] + values[:, 0] + t))
        changed = np.r_[True, (values[rows[1:]] != values[rows[:-1]]).any(axis=1)]
        since = t[rows] - t[rows[changed]][np.cumsum(changed) - 1]
        stale = np.zeros(len(t), bool)
        stale[rows] = ~changed & (np.diff(since // (STALE_FOR * period), prepend=0) == 0)
        motion, repairs.held[signal] = _blanked(motion, signal, stale), period
        repairs.repeats = stale if signal == "q" else repairs.repeats
        repairs.notes[f"held {signal}"] = (
            f"The {WORDS[signal]} is updated at {1 / period:.3g} Hz and repeated in between. "
            "The repeats are skipped."
        )
    return motion


def _update_period(t: np.ndarray, q: np.ndarray, values: np.ndarray) -> float | None:
    """The time between a signal's updates, if a third of its rows or more only repeat one.

    A joint that is at rest repeats too, but comes to rest and leaves it by a count at a time.
    """
    rows = np.flatnonzero(np.isfinite(q[:, 0]) & np.isfinite(values[:, 0]))[:_LOOKED_AT]
    if 4 * np.count_nonzero(values[rows[1:], 0] == values[rows[:-1], 0]) < len(rows):
        return None
    steps, few_counts = _steps(values[rows[:-1]], values[rows[1:]])
    changes = np.flatnonzero(steps > 0)
    if len(changes) < FEWEST_PLACES:
        return None
    sizes, lengths, waits = steps[changes], np.diff(changes), np.diff(t[rows[changes + 1]])
    brisk = np.minimum(sizes[:-1], sizes[1:]) > max(few_counts, 0.2 * sizes.mean())
    brisk &= (waits > 0) & (waits < _LONGEST_HOLD)
    if brisk.sum() < FEWEST_PLACES / 2 or lengths[brisk].mean() < 1.5:
        return None
    # A command that jumps about, as in a PRBS test, really is held between its jumps.
    is_smooth = np.median(sizes) < 0.25 * np.nanmax(spread(values[rows]))
    return float(waits[brisk].mean()) if is_smooth else None


def _without_false_derivatives(motion: MeasuredMotion, repairs: Repairs) -> MeasuredMotion:
    if motion.qd is None and motion.qdd is None:
        return motion
    view = View(motion)
    if not (spread(view.q) > MOVED).any():
        return motion
    if motion.qd is not None and (fault := _fault_of_velocity(view, motion.qd)):
        signal, repairs.unused = "qd", ["qd", "qdd"]  # a driver derives the one from the other
    elif motion.qdd is not None and is_placeholder(view, motion.qdd, view.acceleration):
        signal, repairs.unused, fault = "qdd", ["qdd"], "never changes"
    else:
        return motion
    note = f"The {WORDS[signal]} {fault}, so it is derived from the positions instead."
    repairs.notes[f"false {signal}"] = note
    return motion._replace(qd=None if signal == "qd" else motion.qd, qdd=None)


def _fault_of_velocity(view: View, qd: np.ndarray) -> str | None:
    if is_placeholder(view, qd, view.speed):
        return f"stays at {qd[view.rows[0], 0]:g} though the arm's speed changes"
    if period := _update_period(np.asarray(view.motion.t), view.motion.q, qd):
        return f"is updated at only {1 / period:.3g} Hz"
    return contradiction(view, qd)
