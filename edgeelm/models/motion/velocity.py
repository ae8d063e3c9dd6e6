"""Compare a measured velocity with how the position changes."""

import numpy as np

from edgeelm.models.motion.view import FEWEST_PLACES, MOVED, View, factors, spread

_LONG_ENOUGH = 2.0  # [s]; over less, a velocity that merely lags can seem to be scaled
_LEAST_WRONG = 0.5  # [s] in all; a brief chatter is too fast for the positions to judge
_MOST_LAG = 0.06  # [s]; drives' own filters delay it by up to 35 ms in the logs that we have


def off_scale(view: View, qd: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """For each joint, the factor by which qd follows q and t if that is far from 1, or else NaN.

    `unit` is what the positions are still to be multiplied by.
    """
    is_long = view.duration >= _LONG_ENOUGH
    found = factors(qd[view.rows], view.speed * unit, 0.5 if is_long else 0.9)
    size, bound = (found, 2) if is_long else (np.abs(found), 5)
    return np.where((size < 1 / bound) | (size > bound), found, np.nan)


def contradiction(view: View, qd: np.ndarray) -> str | None:
    """How a velocity fails to follow the position, other than by its scale."""
    if np.isfinite(off_scale(view, qd)).any():
        return None
    sizes = np.sqrt(np.nansum(view.speed**2, axis=0) / len(view.speed))
    # A slow joint's velocity may be mostly rounding.
    for joint in np.flatnonzero((spread(view.q) > MOVED) & (sizes > 0.05 * sizes.max())):
        speed, bend = view.speed[:, joint], view.acceleration[:, joint]
        given = qd[view.rows, joint]
        fast = (np.abs(speed) > 0.5 * sizes[joint]) & np.isfinite(given)
        # The position is the judge only where it is smooth, and it must mostly be.
        sure = fast & (np.abs(bend) * view.span[:, 0] < np.abs(speed))
        if sure.sum() < max(FEWEST_PLACES, 0.6 * fast.sum()):
            continue
        share, error = given[sure] / speed[sure], (given - speed)[sure]
        stopped = np.count_nonzero(share < 0.25)
        is_false = stopped > 0.05 * len(share) or (np.abs(share - 1) > 0.75).mean() > 0.3
        wrong = np.count_nonzero(np.abs(share - 1) > 0.75)
        if is_false and wrong * view.duration / len(speed) > _LEAST_WRONG:
            if np.nanmin(given) >= 0 > speed[sure].min():
                return "has no sign"
            return f"does not follow joint {joint + 1}'s position"
        cross, curvature = error @ bend[sure], bend[sure] @ bend[sure]
        if -cross > _MOST_LAG * curvature and cross**2 > 0.5 * curvature * (error @ error):
            return f"comes {-1e3 * cross / curvature:.0f} ms late"
    return None


def is_placeholder(view: View, given: np.ndarray, expected: np.ndarray) -> bool:
    """Whether a derivative is one value throughout, which the arm's motion belies."""
    if spread(given[view.rows]).any():
        return False
    travel = spread(view.q)
    # A list of poses, each at rest, is no motion.
    is_path = np.nanmedian(np.abs(view.change_of(view.motion.q)), axis=0) < 0.25 * travel
    error, size = (np.nansum(x**2, axis=0) for x in (expected - given[view.rows], expected))
    return bool(((travel > MOVED) & is_path & (error > 0.1 * size + 1e-9)).any())
