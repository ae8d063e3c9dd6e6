"""Find the stretches of a log that its own model cannot explain: faults, contacts and loads.

A fit to faulty rows is wrong everywhere, so its errors alone do not show them. The model's linear
parameters are fitted again by iteratively reweighted least squares, with one weight for each
stretch. That recovers the arm which most of the log agrees on, and the rest then stands out.

So does sound motion that is unlike the rest, since that fit has to extrapolate to it. A suspect is
therefore faulty only if it cannot be learned together with the rest: if its own error stays
hopeless, or if it harms theirs. What the nodes have learned by heart is left to `rigid_majority`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.residual_statistics import SLIDING
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.validation import independent_rows
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.spans import REACH, moving_average, runs, widened
from edgeelm.models.arm.time_shift import advanced
from edgeelm.models.motion.stamps import restarts

_FITTED_ROWS, _ROUNDS = 1200, 6
# In usual errors, under the robust fit. The first makes a stretch suspect, and it then extends for
# as long as the second is passed.
_SUSPECT, _DOUBTFUL = 8.0, 2.0
# A mean error, in usual ones, under a fit that has learned the stretch. Sound real logs reach 10.
_HOPELESS = 16.0
_HARM = 2.5  # times some joint's squared error on the other rows; sound real logs reach 2
_MOST = 0.75  # share of the rows that faults and their margins may take
_LEAST_ERROR = 0.02, 0.003  # shares of a joint's spread, and of the largest joint's


class Stretch(NamedTuple):
    """Which of the logs, from 0, and when on its clock [s]."""

    log: int
    start: float
    end: float


def _columns(dynamics: Dynamics, rows: np.ndarray) -> list[np.ndarray]:
    """For each joint, orthonormal columns that span its nodes and its rigid-body torque."""
    n, network = len(dynamics.rigid), dynamics.network
    loaded, motion = dynamics.with_load(rows)[0], np.hsplit(rows[:, : 3 * n], 3)
    rigid = np.zeros((len(rows), n, 0))
    if dynamics.chain is not None:
        rigid = dynamics.chain.regressor(*motion)
    columns = []
    for joint, block in enumerate(network.blocks):
        nodes = replace(network, blocks=(block,)).nodes_at(loaded)
        H = np.column_stack([nodes, motion[2][:, joint], rigid[:, joint]])
        sizes = np.linalg.norm(H, axis=0)
        H = H / np.maximum(sizes, 1e-9 * sizes.max())
        strengths, directions = np.linalg.eigh(H.T @ H)
        seen = strengths > 1e-6 * strengths[-1]
        columns.append(H @ (directions[:, seen] / np.sqrt(strengths[seen])))
    return columns


def _dry_friction(dynamics: Dynamics, rows: np.ndarray) -> np.ndarray:
    """Half of what reversing all speeds and friction states changes, on slowly sliding joints."""
    n = len(dynamics.rigid)
    signals, friction = Signals(n), np.zeros(n)
    for joint in range(n):
        pair = np.zeros((2, rows.shape[1]))
        pair[:, :n] = rows[len(rows) // 2, :n]
        pair[:, signals.speed(joint)] = SLIDING, -SLIDING
        states = slice(signals.hysteresis(0, joint), signals.load(0), signals.n_axes)
        pair[:, states] = [[1], [-1]]
        friction[joint] = abs(np.subtract(*dynamics.torque_at(pair)[:, joint])) / 2
    return friction


def _refitted(columns: list[np.ndarray], residual: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What least squares, with (rows, n) weights, leaves of the residual."""
    error, some = residual.copy(), slice(None, None, 1 + len(weights) // _FITTED_ROWS)
    for joint, H in enumerate(columns):
        weighted = H[some].T * weights[some, joint]
        gram = weighted @ H[some]
        # The ridge keeps what only the stretches left out could teach.
        gram += (1e-3 * np.trace(gram) / len(gram) + 1e-30) * np.eye(len(gram))
        error[:, joint] -= H @ np.linalg.solve(gram, weighted @ residual[some, joint])
    return error


def _suspects(level: np.ndarray, times: np.ndarray, least: float) -> list[np.ndarray]:
    """A mask for each stretch in which the level stays over `least`, and at times is suspect."""
    return runs(widened(level > min(least, _SUSPECT), times, 2 * REACH), level > _SUSPECT)


def find_faulty(dynamics: Dynamics, table: np.ndarray) -> np.ndarray:
    """Which of the sample buffer's rows to leave out, given dynamics fitted to most of them."""
    from edgeelm.models.arm.rigid_majority import outvoted  # which loads SciPy

    signals = Signals(len(dynamics.rigid))
    rows, torque, _, times = signals.split_stored(table)
    paired = advanced(signals, rows, times[:, 0], dynamics.delay), torque, times[:, 0]
    faulty = outvoted(dynamics, *paired) | _unlearnable(dynamics, *paired)
    return faulty & (faulty.mean() < _MOST)


def _unlearnable(
    dynamics: Dynamics, rows: np.ndarray, torque: np.ndarray, times: np.ndarray
) -> np.ndarray:
    n = len(dynamics.rigid)
    residual = torque - dynamics.torque_at(rows)
    spread = np.subtract(*np.quantile(torque, [0.84, 0.16], axis=0)) / 2
    least = np.maximum(_LEAST_ERROR[0] * spread, _LEAST_ERROR[1] * spread.max()) + 1e-30
    # A joint that does not slide may rest on any torque within its friction.
    friction = np.minimum(_dry_friction(dynamics, rows), spread)
    resting = (np.abs(rows[:, n : 2 * n]) < SLIDING) * friction / 2

    def sizes_of(error: np.ndarray) -> np.ndarray:
        return np.sqrt(moving_average(error**2, times).clip(0))

    def usual_for(error: np.ndarray) -> np.ndarray:
        return np.maximum(np.median(sizes_of(error), axis=0), least) + resting

    usual, faulty = usual_for(residual), np.zeros(len(rows), bool)
    levels = sizes_of(residual / usual)
    if levels.max() < _DOUBTFUL:
        return faulty
    stuck = moving_average(np.diff(torque, axis=0, prepend=np.nan) == 0, times) > 0.7
    stuck &= stuck.mean(axis=0) < 0.5  # or else the sensor is coarse
    bias = np.abs(moving_average(residual / usual, times))  # noise and rattles teach nothing false
    columns = _columns(dynamics, rows)
    for _ in range(_ROUNDS):
        trust = (1 + (levels.max(axis=1) / _DOUBTFUL) ** 2) ** -3 * ~stuck.any(axis=1)
        error = _refitted(columns, residual, trust[:, None] / usual**2)
        levels = sizes_of(error / (usual := usual_for(error)))

    level = levels.max(axis=1)
    suspects = _suspects(level, times, _DOUBTFUL)
    if not suspects or not (sound := ~np.any(suspects, axis=0)).any():
        return faulty

    def error_if_learned(learned: np.ndarray) -> np.ndarray:
        """Each joint's squared error on the sound rows."""
        error = _refitted(columns, residual, learned[:, None] / usual**2) / usual
        return (error[sound] ** 2).mean(axis=0) + 0.01

    hopeless = bias > np.where(stuck & (levels > _SUSPECT), _DOUBTFUL, _HOPELESS)
    # A few rows are fitted too well, so that any others would seem to harm them.
    enough = independent_rows((error / usual)[sound]) > 2 * max(H.shape[1] for H in columns)
    harmed = _HARM * error_if_learned(sound) if enough else np.inf
    for stretch in suspects:
        if hopeless[stretch].any() or (error_if_learned(sound | stretch) > harmed).any():
            faulty |= stretch
    # In a log that is often doubtful, a fault ends where its error is no longer unusual.
    ordinary = max(np.quantile(level[~faulty], 0.9), _DOUBTFUL)
    return faulty & np.any(_suspects(level, times, ordinary), axis=0)


class Timeline:
    """Tells from the time that a stored row carries where in which log it was."""

    def __init__(self) -> None:
        self._elapsed: list[float] = []
        self._places: list[tuple[int, float]] = []
        self.log = 0

    def mark(self, elapsed: float, t: np.ndarray) -> int:
        """Note the rows that come next, with these times. Returns how many the note covers."""
        t = t[: min([256, *restarts(t[:256])])]
        if np.isfinite(t[0]):
            self._elapsed.append(elapsed)
            self._places.append((self.log, float(t[0])))
        return len(t)

    def _place(self, elapsed: float) -> tuple[int, float]:
        index = max(int(np.searchsorted(self._elapsed, elapsed, "right")) - 1, 0)
        log, t = self._places[index]
        return log, t + elapsed - self._elapsed[index]

    def stretches(self, times: np.ndarray, left_out: np.ndarray) -> list[Stretch]:
        """The runs of rows that are left out. One that spans two logs counts for the first."""
        edges = np.flatnonzero(np.diff(left_out, prepend=False, append=False)).reshape(-1, 2)
        found = []
        for first, end in edges:
            log, start = self._place(float(times[first]))
            found.append(Stretch(log, start, start + float(times[end - 1] - times[first])))
        return found


def describe(stretches: list[Stretch], several_logs: bool) -> str:
    """What to tell the user."""
    longest = sorted(sorted(stretches, key=lambda one: one.start - one.end)[:5])
    places = [
        f"{one.start:.1f} to {one.end:.1f} s" + f" of log {one.log + 1}" * several_logs
        for one in longest
    ]
    more = f", and {len(stretches) - 5} shorter ones" if len(stretches) > 5 else ""
    return (
        f"Left out {sum(one.end - one.start for one in stretches):.1f} s that the rest of the log "
        f"contradicts, as a fault, a contact or another load would: t = {', '.join(places)}{more}."
    )
