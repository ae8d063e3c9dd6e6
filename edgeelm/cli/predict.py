"""`edgeelm predict`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError


def predict(
    model_file: options.ModelFile,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="The motion or inputs.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.csv", help="Where to write the result.")
    ],
    free_run: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="True outputs that start a NARX model's free run."),
    ] = 0,
    external: options.External = None,
    columns: options.Columns = None,
) -> None:
    """Write the frozen model's outputs, one row for each row of the log."""
    import numpy as np

    from edgeelm.logs import write_table
    from edgeelm.models.arm import ArmModel
    from edgeelm.models.narx.model import NARX
    from edgeelm.models.servo import ServoModel
    from edgeelm.workflows import arm, plant, servo

    options.check_output(output, log, model_file)
    model = options.open_model(model_file)
    if free_run and not isinstance(model, NARX):
        raise InputError("--free-run is for models learned with --lags. Leave it out.")
    if external and not isinstance(model, ArmModel):
        raise InputError("Only an arm feels external forces. Leave --external out.")
    names = [signal.name for signal in model.outputs]
    with terminal.progress("Predicting"):
        if external:
            more, predicted = arm.predict_external(model, log, columns, external)
            names += more
        elif isinstance(model, ArmModel):
            predicted = arm.predict(model, log, columns)
        elif isinstance(model, ServoModel):
            predicted = servo.predict(model, log, columns)
        else:
            predicted = plant.predict(model, log, columns, free_run)
        write_table(output, names, predicted)
    unreadable = int(np.isnan(predicted).any(axis=1).sum())
    gaps = f" {unreadable} of them had unreadable inputs, and hold nan." if unreadable else ""
    terminal.note([f"Wrote {len(predicted)} rows to {output}.{gaps}"])
