"""What `learn` is asked for, and the stages by which it takes each kind of model there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeelm.models.scores import nmse, rmse
from edgeelm.workflows.verdict import Verdict

Progress = Callable[[float], None]  # is told the share done


class Request(NamedTuple):
    """The command's options."""

    logs: Sequence[Path]
    output: Path
    start: Path | None = None
    test: Path | None = None
    report: Path | None = None
    robot: str | None = None
    columns: str | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    lags: int | str | None = None
    ram_bytes: int | None = None
    instructions: int | None = None
    seed: int = 0


class Course(ABC):
    """The stages, in their order. Each keeps what it has read for the later ones."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def learn(self, old: Any, progress: Progress) -> Any:
        """A new model from all the logs; or, given an `old` one, its successor or `Transfer`."""

    @abstractmethod
    def test(self, model: Any, path: Path) -> dict[str, Any]:
        """The figures to print of the model's errors on a log."""

    @abstractmethod
    def verdict(self, model: Any, held_out: np.ndarray | None, figures: dict[str, Any]) -> Verdict:
        """By the test, if there was one, or else by the nMSE on `held_out` rows."""

    @abstractmethod
    def report(self, model: Any, page: Path, verdict: Verdict) -> None:
        """Write the HTML report."""


def errors(model: Any, predicted: np.ndarray, measured: np.ndarray) -> dict[str, Any]:
    """The nMSE, and each output's RMS error."""
    names, each = (signal.name for signal in model.outputs), rmse(predicted, measured).tolist()
    return {"nmse": nmse(predicted, measured), "rmse": dict(zip(names, each, strict=True))}
