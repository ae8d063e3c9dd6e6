"""Averages and masks over spans of time, for rows that are not evenly spaced."""

import numpy as np

REACH = 0.15  # errors are averaged over this long each way [s]


def moving_average(values: np.ndarray, times: np.ndarray, reach: float = REACH) -> np.ndarray:
    """Over this many seconds each way, and at least five rows."""
    rows = np.arange(len(times))
    first = np.minimum(np.searchsorted(times, times - reach), rows - 2).clip(0)
    end = np.maximum(np.searchsorted(times, times + reach), rows + 3).clip(max=len(rows))
    sums = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    return ((sums[end] - sums[first]).T / (end - first)).T


def widened(marked: np.ndarray, times: np.ndarray, reach: float) -> np.ndarray:
    """The marked rows and their neighbours, since a fault is seen a little late."""
    return moving_average(marked.astype(float), times, reach) > 0


def runs(marked: np.ndarray, holding: np.ndarray) -> list[np.ndarray]:
    """A mask for each run of marked rows that has one of the rows `holding`."""
    number = np.cumsum(~marked)
    return [marked & (number == run) for run in np.unique(number[holding & marked])]
