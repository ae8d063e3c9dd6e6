"""Export a model to ONNX or C that predicts, and goes on learning, on a board."""

import os
import tempfile
from pathlib import Path
from typing import Any

from edgeelm.errors import ExportError
from edgeelm_export import folder as folders
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.run import TOLERANCES, difference
from edgeelm_export.vectors import Vectors

__all__ = ["export"]


def export(model: Any, folder: str | os.PathLike[str], to: str = "onnx") -> float:
    """Write an export, once it has been run and found to match the model.

    Args:
        model: Any edgeelm model.
        folder: Made if need be. An earlier export there is replaced; no other file is.
        to: "onnx".

    Returns:
        The largest difference between the export's predictions and the model's: RMS, as a share
        of that output's standard deviation.

    Raises:
        ExportError: The export would be wrong, or a file is in the way. Nothing was written.
    """
    if to != "onnx":
        raise ExportError(f"Cannot export to {to!r}. Choose onnx.")
    from edgeelm_export import onnx_folder as back_end

    plan = Blueprint.of(model)
    vectors = Vectors.of(plan)
    files = back_end.files(plan, vectors)
    with tempfile.TemporaryDirectory() as trial:
        folders.write(Path(trial), files)
        answers = back_end.answers(Path(trial), vectors)
    found = []
    for (mode, tolerance), answer in zip(TOLERANCES.items(), answers, strict=True):
        found.append(difference(answer, getattr(vectors, mode), vectors.spread))
        if not found[-1] <= tolerance:
            raise ExportError(
                f"Nothing was written: when {mode}, the export differs from the model by "
                f"{found[-1]:.2g} of an output's standard deviation, and {tolerance:g} is allowed. "
                "Float32 is too coarse for this model. Take large offsets out of its signals, or "
                "raise its ridge, and learn it again."
            )
    folders.write(Path(folder), files)
    return found[0]
