"""The latest samples and predictions, written by the loop and read by the recorder and the view."""

import numpy as np

_VALUES = 2**19


class History:
    """A ring of rows. `count` rises only once a row is complete."""

    def __init__(self, width: int) -> None:
        self.size, self.count = max(_VALUES // width, 4096), 0
        self._rows = np.full((self.size, width), np.nan)
        self._values, self._width = self._rows.ravel().data, width

    def add(self, row: memoryview) -> None:
        start = self.count % self.size * self._width
        self._values[start : start + self._width] = row
        self.count += 1

    def extend(self, rows: np.ndarray) -> None:
        start = self.count % self.size
        fitting = min(len(rows), self.size - start)
        self._rows[start : start + fitting] = rows[:fitting]
        self._rows[: len(rows) - fitting] = rows[fitting:]
        self.count += len(rows)

    @property
    def stored(self) -> np.ndarray:
        """The rows that the ring holds, not copied, and in order but for one seam."""
        return self._rows[: self.count]

    def between(self, start: int, stop: int) -> np.ndarray:
        """A copy of the rows with these numbers."""
        return self._rows[np.arange(start, stop) % self.size]
