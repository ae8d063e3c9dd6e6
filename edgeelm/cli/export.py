"""`edgeelm export`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import options, terminal


def export(
    model_file: options.ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    to: Annotated[str, typer.Option(metavar="onnx|c|arduino", help="The format.")] = "onnx",
    name: Annotated[
        str, typer.Option(metavar="WORD", help="Begins the C files' and functions' names.")
    ] = "model",
    as_json: options.Json = False,
) -> None:
    """Write a model for a board, where it predicts and goes on learning."""
    import edgeelm_export
    from edgeelm.models.base import load

    with terminal.progress("Exporting"):
        difference = edgeelm_export.export(load(model_file), output, to.lower(), name=name)
    worded = f"{difference:.1e} of an output's standard deviation"
    result = {"largest_difference": difference if as_json else worded, "folder": str(output)}
    terminal.show(result, as_json)
