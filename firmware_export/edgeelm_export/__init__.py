"""Export a model to ONNX or C that predicts, and goes on learning, on a board."""

import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

from edgeelm.errors import ExportError
from edgeelm.models.servo import ServoModel
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.runtime import TOLERANCES, differences
from edgeelm_export.budget import cost, shrink
from edgeelm_export.c import avr
from edgeelm_export.c import folder as c_folder
from edgeelm_export.c.build import Build, Target
from edgeelm_export.c.footprint import Footprint
from edgeelm_export.folder import write
from edgeelm_export.learned import adopt
from edgeelm_export.twin import export_twin
from edgeelm_export.vectors import Vectors

__all__ = ["adopt", "cost", "export", "export_twin", "shrink"]

UNCHECKED = (
    "There is no C compiler here, so the C itself was not run. Its ONNX graphs only showed that "
    "float32 suits the model. Run `make test` in a C export wherever there is a compiler."
)


def export(
    model: Any,
    folder: str | os.PathLike[str],
    to: str = "onnx",
    *,
    name: str = "model",
    board: str | None = None,
    double: bool = False,
    rate: float | None = None,
    adds_gravity: bool = False,
    with_model: bool = False,
) -> float:
    """Write an export, once it has been run and found to match the model.

    Without a C compiler it warns that the C itself was not run, and checks the model's graphs.

    Args:
        model: Any edgeelm model.
        folder: Made if need be. An earlier export there is replaced; no other file is.
        to: "onnx", "c" or "arduino".
        name: Begins the C files' and functions' names, so that one program can hold two models.
        board: An 8-bit Arduino, to which `shrink` has fitted the model.
        double: Makes the C compute in double precision, and take doubles.
        rate: An arm's fastest loop [Hz], which sizes its buffers. By default 1 kHz, or the log's.
        adds_gravity: As for `Compensator`: the arm's own firmware adds gravity to each command.
        with_model: Also save the model in the folder, as NAME.elm.

    Returns:
        The largest difference between the export's predictions and the model's: RMS, as a share
        of that output's standard deviation.

    Raises:
        ExportError: The export would be wrong, or a file is in the way. Nothing was written.
    """
    target = Target(name, board, double, rate, adds_gravity)
    return write_checked(model, folder, to, target, with_model)[0]


def write_checked(
    model: Any, folder: str | os.PathLike[str], to: str, target: Target, with_model: bool
) -> tuple[float, Build | None]:
    """`export`. Also returns the build, whose cost then needs no second translation."""
    if to not in ("onnx", "c", "arduino"):
        raise ExportError(
            f"Cannot export to {to!r}. Choose onnx, c or arduino, or for a twin mjcf or urdf."
        )
    name, board, build = target.name, target.board, None
    if to == "onnx" and target != Target():
        raise ExportError(
            "Only a C or Arduino export takes a name, a board, double, a rate or adds_gravity. "
            "Leave it out."
        )
    compiled = to != "onnx" and c_folder.compiler()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch)
        if isinstance(model, ServoModel):
            from edgeelm_export.servo import folder as servo_folder

            files, found = servo_folder.files(model, to, target)
        else:
            plan = Blueprint.of(model)
            build, vectors = Build(plan, target), Vectors.of(plan)
            if board is not None and not Footprint(build).fits(avr.find(board)):
                raise ExportError(
                    f"This model is too large for the {board}. Pass it through shrink()."
                )
            if not compiled:
                from edgeelm_export import onnx_folder  # ONNX is slow to load

                write(trial, files := onnx_folder.files(plan, vectors))
                found = differences(trial, "cpu")
            files = files if to == "onnx" else c_folder.files(build, vectors)
        if compiled:
            write(trial, files)
            found = c_folder.differences(trial, name)
        files = c_folder.as_library(build, files) if build and to == "arduino" else files
        if with_model:
            model.save(trial / "saved")
            files[f"{name}.elm"] = (trial / "saved").read_bytes()
    for (mode, tolerance), difference in zip(TOLERANCES.items(), found, strict=True):
        if not difference <= tolerance:
            raise ExportError(
                f"Nothing was written: when {mode}, the export differs from the model by "
                f"{difference:.2g} of an output's standard deviation, and {tolerance:g} is "
                "allowed. Float32 is too coarse for this model. Export it to C with --double; or "
                "take large offsets out of its signals, or raise its ridge, and learn it again."
            )
    write(Path(folder), files)
    if to != "onnx" and not compiled:
        warnings.warn(UNCHECKED, stacklevel=3)
    return found[0], build
