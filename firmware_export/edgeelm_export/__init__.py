"""Export a model to ONNX or C that predicts, and goes on learning, on a board."""

import os
import tempfile
from pathlib import Path
from typing import Any

from edgeelm.errors import ExportError
from edgeelm_export import c_folder, onnx_folder
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.run import TOLERANCES
from edgeelm_export.budget import cost, shrink
from edgeelm_export.folder import write
from edgeelm_export.learned import adopt
from edgeelm_export.vectors import Vectors

__all__ = ["adopt", "cost", "export", "shrink"]


def export(
    model: Any, folder: str | os.PathLike[str], to: str = "onnx", *, name: str = "model"
) -> float:
    """Write an export, once it has been run and found to match the model.

    Args:
        model: Any edgeelm model.
        folder: Made if need be. An earlier export there is replaced; no other file is.
        to: "onnx", "c" or "arduino". The last two need a C compiler for the check.
        name: Begins the C files' and functions' names, so that one program can hold two models.

    Returns:
        The largest difference between the export's predictions and the model's: RMS, as a share
        of that output's standard deviation.

    Raises:
        ExportError: The export would be wrong, or a file is in the way. Nothing was written.
    """
    if to not in ("onnx", "c", "arduino"):
        raise ExportError(f"Cannot export to {to!r}. Choose onnx, c or arduino.")
    if to == "onnx" and name != "model":
        raise ExportError("Only a C or Arduino export takes a name. Leave it out.")
    plan = Blueprint.of(model)
    vectors = Vectors.of(plan)
    files = (
        onnx_folder.files(plan, vectors) if to == "onnx" else c_folder.files(plan, vectors, name)
    )
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch)
        write(trial, files)
        found = (
            onnx_folder.differences(trial) if to == "onnx" else c_folder.differences(trial, name)
        )
    for (mode, tolerance), difference in zip(TOLERANCES.items(), found, strict=True):
        if not difference <= tolerance:
            raise ExportError(
                f"Nothing was written: when {mode}, the export differs from the model by "
                f"{difference:.2g} of an output's standard deviation, and {tolerance:g} is "
                "allowed. Float32 is too coarse for this model. Take large offsets out of its "
                "signals, or raise its ridge, and learn it again."
            )
    write(Path(folder), c_folder.as_library(plan, files, name) if to == "arduino" else files)
    return found[0]
