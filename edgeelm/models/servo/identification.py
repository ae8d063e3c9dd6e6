"""What lies between a setpoint and an arm model's torque: delay, stiffness and backlash.

Each is found by small regressions of a joint's setpoint error on the terms that every servo has.
"""

import itertools

import numpy as np
from scipy.ndimage import gaussian_filter1d

from edgeelm.kernels.servo.backlash import SLIDING, Backlash, sides_along
from edgeelm.models.servo.runs import Runs

_LONGEST_DELAY, _DELAY_STEP = 0.25, 0.005  # [s]
_ROWS, _STRETCH = 6000, 200  # the most that a regression takes, in stretches of this many
_SMOOTHING, _CALM = 0.04, 0.07  # standard deviations of the two low-pass filters [s]
_ALIKE = 1.5  # servos whose stiffnesses seem within this factor are taken for one type
_OFFSETS = -0.002, 0.03  # that a gear can have [rad]; beyond them, something else was fitted
_WORTH = 0.95  # the share of the error's variance that backlash must get under
_TOO_ROUGH = 0.005  # play cannot be told from a misfit that leaves this much [rad]
_RIDGE = 0.003, 0.1  # on the offset and the crossing
# Of a `Backlash`: its shares of the joint's inertia, damping and dry friction, and its impulse.
_SHARES = (0.0, 0.08, 0.3), (0.0, 0.02), (0.0, 0.1, 0.2, 0.4, 0.7), (1e-6, 1e-5, 4e-5, 1.5e-4)


class ServoSample:
    """Rows of a log to regress on, with positions and setpoints low-passed alike.

    Attributes:
        motion: (3, rows, n) q, qd and qdd.
        calm: The same with the jolts of crossing the play smoothed away.
    """

    def __init__(self, runs: Runs) -> None:
        self._runs, self._width = runs, max(_SMOOTHING / runs.period, 0.8)
        motion = np.array([self.smooth(runs.q, order) for order in range(3)])
        known = np.isfinite(self.smooth(runs.later(runs.target_q, -_LONGEST_DELAY) + runs.target_q))
        # Rows near a break are smoothed across it.
        whole = self.smooth(1.0 * ~runs.follows[:, None])[:, 0] < 1e-4
        usable = np.flatnonzero(whole & known.all(axis=1))
        self._rows = usable[np.arange(len(usable)) // _STRETCH % (1 + len(usable) // _ROWS) == 0]
        self.motion, self.period = motion[:, self._rows], runs.period
        self.calm = gaussian_filter1d(motion, _CALM / runs.period, axis=1)[:, self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def smooth(self, values: np.ndarray, order: int = 0) -> np.ndarray:
        smooth = gaussian_filter1d(values, self._width, axis=0, mode="nearest")
        for _ in range(order):
            smooth = np.gradient(smooth, self._runs.period, axis=0)
        return smooth

    def errors(self, delay: float) -> np.ndarray:
        """(rows, n) the setpoint of `delay` ago, less the position."""
        runs = self._runs
        errors = self.smooth(runs.later(runs.target_q, -delay) - runs.q)[self._rows]
        return np.nan_to_num(errors)

    def drive_terms(self, joint: int) -> np.ndarray:
        """(rows, 4) for inertia, damping, dry friction and an offset."""
        _, qd, qdd = self.motion[:, :, joint]
        return np.column_stack([qdd, qd, np.tanh(qd / SLIDING), np.ones_like(qd)])


def _robust_fit(terms: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Huber's regression, by reweighting: the weights, and each row's residual."""
    trust = np.ones(len(errors))
    for _ in range(4):
        weighted = terms.T * trust
        weights = np.linalg.lstsq(weighted @ terms, weighted @ errors, rcond=1e-12)[0]
        left = errors - terms @ weights
        trust = np.minimum(2 * np.median(np.abs(left)) / (np.abs(left) + 1e-12) + 1e-6, 1.0)
    return weights, left


def _lagged(values: np.ndarray, lag: float, period: float) -> np.ndarray:
    from scipy.signal import lfilter  # half a second, which every command would wait for

    kept = np.exp(-period / max(lag, 1e-6))
    return lfilter([1 - kept], [1, -kept], values, axis=0)


def find_delay(sample: ServoSample) -> float:
    """The delay that leaves the least error, and no servo with a negative inertia or damping.

    Too long a delay is nearly made up for by those two, so their signs bound it. What is left
    is passed through the servo's own lag, which makes it an error of position (Steiglitz and
    McBride): otherwise any jolt in q would count against damping, and for delay.
    """
    q = sample.motion[0]
    angles = np.column_stack([q, np.cumsum(q[:, 1:], axis=1)[:, 1:]])  # as a typical arm's gravity
    gravity = np.column_stack([np.sin(angles), np.cos(angles)])

    def cost(delay: float) -> float:
        total = 0.0
        for joint, errors in enumerate(sample.errors(delay).T):
            terms = np.column_stack([sample.drive_terms(joint), gravity])
            weights, left = _robust_fit(terms, errors)
            if len(negative := np.flatnonzero(weights[:2] < 0)):
                left = _robust_fit(np.delete(terms, negative, axis=1), errors)[1]
            total += np.log(np.abs(_lagged(left, weights[1], sample.period)).mean() + 1e-9)
        return total

    coarse = min(np.arange(0, _LONGEST_DELAY, 4 * _DELAY_STEP), key=cost)
    return float(min(np.unique((coarse + _DELAY_STEP * np.arange(-3, 4)).clip(0)), key=cost))


def find_stiffness(sample: ServoSample, delay: float, torque: np.ndarray) -> np.ndarray | None:
    """(n,) in Nm/rad, from the sag under the links' `torque` (rows, n); None if none shows.

    A joint that carries too little to tell is given the stiffness of the one that tells best.
    """
    compliance, evidence = np.zeros((2, torque.shape[1]))
    for joint, errors in enumerate(sample.errors(delay).T):
        own, sliding = sample.drive_terms(joint), np.tanh(sample.motion[1, :, joint] / SLIDING)
        load = torque[:, joint]
        bearing = np.tanh(10 * load / (load.std() + 1e-9))  # play outside the loop is no sag
        terms = np.column_stack([load, sliding * np.abs(load), bearing, own[:, :3]])
        weights, left = _robust_fit(terms, errors)
        unique = _robust_fit(terms[:, 1:], load)[1]
        compliance[joint], evidence[joint] = (
            weights[0],
            weights[0] * unique.std() / (left.std() + 1e-9),
        )
    if evidence.max() < 0.5:
        return None
    best = compliance[evidence.argmax()]
    own_type = (evidence > 2) & ((compliance > _ALIKE * best) | (compliance < best / _ALIKE))
    return 1 / np.where(own_type, compliance, best)


def find_backlash(
    sample: ServoSample, errors: np.ndarray, joint: int, load: np.ndarray
) -> Backlash:
    """The gear that best explains a joint's `errors`, or one with no play.

    `load` is the links' torque over the stiffness, along `sample.calm`.
    """
    own = sample.drive_terms(joint)
    terms = np.column_stack([own, load, own[:, 2] * np.abs(load)])
    weights, left = _robust_fit(terms, errors)
    fair = (np.abs(left) < 15 * np.median(np.abs(left)))[:, None]

    def as_position(columns: np.ndarray) -> np.ndarray:
        return _lagged(columns * fair, weights[1], sample.period)

    basis = np.linalg.qr(as_position(terms))[0]
    left = as_position(errors[:, None])[:, 0]
    left -= basis @ (basis.T @ left)
    sizes = np.r_[weights[:3].clip(0), 1.0]
    rows, side = np.column_stack([load, *sample.calm[1:, :, joint]]), np.empty(len(load))
    least, found = min(_WORTH * (left @ left), len(left) * _TOO_ROUGH**2), Backlash(impulse=1.0)
    for shares in itertools.product(*_SHARES):
        gear = Backlash(**dict(zip(Backlash.saved, shares * sizes, strict=False)))
        sides_along(gear, rows, sample.period, side)
        play = np.column_stack([side, np.diff(side, prepend=side[0]) / sample.period])
        play = as_position(sample.smooth(play))
        play -= basis @ (basis.T @ play)
        # The ridge keeps a side that never changes in this log from taking a large weight.
        gains = np.linalg.solve(play.T @ play + len(play) * np.diag(_RIDGE), play.T @ left)
        squares = left @ left - gains @ play.T @ left
        if squares < least and _OFFSETS[0] < gains[0] < _OFFSETS[1] and gains[1] > 0:
            least, found, (gear.offset, gear.crossing) = squares, gear, gains
    return found
