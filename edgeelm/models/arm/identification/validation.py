"""Which rows are held out together in cross-validation, and how far each row is trusted."""

import numpy as np

FOLDS = 5
_STRETCHES = 4  # of time, in each fold


def regions_by_pose(q: np.ndarray) -> list[np.ndarray]:
    """The rows in each of 16 regions of the workspace."""
    regions = [np.arange(len(q))]
    for _ in range(4):  # halve each region across its longest side
        ranked = [r[np.argsort(q[r, q[r].std(axis=0).argmax()], kind="stable")] for r in regions]
        regions = [half for region in ranked for half in np.array_split(region, 2)]
    return regions


def folds_by_pose(q: np.ndarray) -> np.ndarray:
    """Each row's fold, by regions of the workspace, so that a repeated path cannot test itself."""
    fold = np.empty(len(q), int)
    for index, region in enumerate(regions_by_pose(q)):
        fold[region] = index % FOLDS
    return fold


def folds_by_time(count: int) -> np.ndarray:
    """Each row's fold, for rows in time order: stretches of equal length take turns."""
    return np.arange(count) * FOLDS * _STRETCHES // count % FOLDS


def is_worse(costs: np.ndarray, than: np.ndarray, share: float) -> bool:
    """Whether the folds' costs rise by this share, and by 1.5 standard errors or five times it."""
    rise, least = costs - than, share * abs(than.mean())
    return bool(rise.mean() > np.clip(1.5 * rise.std(ddof=1) / FOLDS**0.5, least, 5 * least))


def independent_rows(errors: np.ndarray) -> float:
    """The effective sample size, were a typical joint's errors a first-order autoregression."""
    errors = errors.clip(-3 * errors.std(axis=0), 3 * errors.std(axis=0))
    lagged = (errors[1:] * errors[:-1]).mean(axis=0) / ((errors**2).mean(axis=0) + 1e-300)
    correlation = np.median(lagged).clip(0, 1)
    return max(len(errors) * (1 - correlation) / (1 + correlation), 10.0)


def robust_weights(errors: np.ndarray, ordinary: float, power: float) -> np.ndarray:
    """Weights that keep a collision from shaping a fit: 1 up to `ordinary` median errors."""
    sizes = np.abs(errors) + 1e-30
    return np.clip(ordinary * np.median(sizes) / sizes, 1e-4, 1.0) ** power
