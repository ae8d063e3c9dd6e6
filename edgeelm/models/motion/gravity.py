"""Tell the unit of an angle by gravity, whose torque repeats with every turn."""

import math

import numpy as np

from edgeelm.models.motion.view import FEWEST_PLACES, View

_LEAST_DURATION = 10.0  # [s]; less can be fitted by waves of any length
_BLOCK = 8  # rows that are averaged, so that noise hides no difference


def misfit_ratio(view: View, joint: int, radians: float) -> float:
    """A joint's unexplained torque if a unit of position is this many radians, over that if 1.

    Beside inertia and friction, it is fitted by the sine and cosine of its own angle, and of the
    sum or difference with one neighbour's: the gravity of two links with parallel axes.
    """
    if view.motion.tau is None:
        return 1.0
    near = slice(max(joint - 1, 0), joint + 2)
    speed, tau = view.speed[:, joint], view.motion.tau[view.rows, joint]
    others = np.column_stack([speed**0, speed, np.sign(speed), view.acceleration[:, near]])
    usable = np.isfinite(others).all(axis=1) & np.isfinite(tau)
    if usable.sum() < FEWEST_PLACES or not np.ptp(tau[usable]):
        return 1.0
    own, tau, basis = view.q[usable, joint], tau[usable], np.linalg.qr(others[usable])[0]
    seconds = [own + sign * other for other in view.q[usable, near].T for sign in (1, -1)]
    left = tau - basis @ (basis.T @ tau)

    angles = np.array([own, *(s for s in seconds if s.any() and not np.array_equal(s, 2 * own))])
    pairs = np.array([[0, 1, 2 * k, 2 * k + 1] for k in range(len(angles))])

    def unexplained(scale: float) -> float:
        phases = (scale * angles).astype(np.float32)  # whose sines are ten times as fast
        waves = np.stack([np.sin(phases), np.cos(phases)], 1, dtype=float).reshape(-1, len(own))
        waves -= waves @ basis @ basis.T
        grams = (waves @ waves.T)[pairs[:, :, None], pairs[:, None]]
        weights = np.linalg.pinv(grams, 1e-12, hermitian=True) @ (waves @ left)[pairs, None]
        rows = np.vstack([waves, left])[:, len(own) % _BLOCK :]
        means = rows.reshape(len(rows), -1, _BLOCK) @ np.full(_BLOCK, 1 / _BLOCK)
        return float((means[-1] - (weights * means[pairs]).sum(axis=1)).var(axis=1).min())

    theirs, ours = unexplained(radians), unexplained(1.0)
    theirs, ours = (error / tau.var() + 0.002 for error in (theirs, ours))
    return float(theirs / ours) if min(theirs, ours) < 0.2 else 1.0


def could_be_turns(q: np.ndarray) -> bool:
    """Whether every joint stays within 1, but for an arm's one roll joint, which may reach 1.5."""
    reach = np.fmax.reduce(np.abs(q), initial=0)
    return bool((reach > 1).sum() <= (len(reach) > 3) and reach.max() <= 1.5)


def is_in_turns(view: View) -> bool:
    """Whether gravity shows the positions to be in turns. That takes a swing of about a radian."""
    if not view.duration >= _LEAST_DURATION or not np.abs(view.q).max() <= 2:
        return False
    swings = np.flatnonzero(np.ptp(view.q, axis=0) > 0.8 / math.tau).tolist()
    evidence = 1.0
    for joint in swings:
        if (ratio := misfit_ratio(view, joint, math.tau)) >= 1.5:
            return False
        evidence *= ratio
    return evidence < (0.6 if view.q.shape[1] >= 3 and np.abs(view.q).max() <= 1 else 0.2)
