"""What joins a stream's channels to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.streams.history import History

ASSUMED_RATE = 100.0  # for samples that have no time and need none [Hz]
Match = tuple[Channel | None, list[Channel]]  # the time, and the rest of `Learner.sample`


class Adapter:
    """`row` holds the time, the `sample`, a flag and the `prediction`, and goes into `history`.

    Attributes:
        columns: Names for the start of `row`, as a log that replays.
        measured: Where in `row` the outputs are.
        reply: What the device is sent for the last sample, if `may_reply`.
        replies_with: That, in words.
    """

    model: Any
    history: History
    columns: list[str]
    measured: slice
    needs_time, may_reply, replies_with = False, True, "the prediction"

    def _allocate(self, width: int, n_outputs: int) -> None:
        self.row = np.zeros(2 + width + n_outputs)
        self.sample, self.prediction = self.row[: 1 + width], self.row[2 + width :]
        self._values: Any = self.row.data  # quicker than the array for single values
        self.reply, self.history = self.prediction, History(len(self.row))

    def prepare(self) -> None:
        """Do what is slow before the first sample is due."""

    def match(self, names: Sequence[str], mapping: Mapping, notes: list[str]) -> Match:
        """Find the model's signals among a stream's channels, or raise a LogError."""
        raise NotImplementedError

    def check(self, samples: np.ndarray, final: bool) -> bool:
        """Raise a LogError if a live stream's samples so far are not what they were taken for.

        With `final`, no more will come. Returns whether enough have been seen to trust the rest.
        """
        return True

    def read_log(self, path: Path, mapping: Mapping, notes: list[str]) -> np.ndarray:
        """All of a log, with a `sample` in each row."""
        raise NotImplementedError

    def step(self) -> None:
        """Learn `sample`."""
        raise NotImplementedError

    def steps(self, samples: np.ndarray) -> None:
        """Learn many samples, with the same result as one at a time."""
        for sample in samples:
            self.sample[...] = sample
            self.step()

    @property
    def is_provisional(self) -> bool:
        """Whether the model holds what may yet prove to be a fault, and so is no checkpoint."""
        return False

    def settle(self) -> None:
        """Decide about that now, as the stream ends."""

    def finish(self) -> bool:
        """Use the time that there is at the end. Returns whether that changed the model."""
        return False
