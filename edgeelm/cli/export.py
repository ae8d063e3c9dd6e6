"""`edgeelm export` and `edgeelm adopt`, and the budgets of `edgeelm learn`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError

Ram = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Fit the C export into this much RAM, such as 12K."),
]
Instructions = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Fit its step into about N Cortex-M4F instructions."),
]


def parse_bytes(text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*(?:([km])i?)?b?\s*", text.lower())
    if not found:
        raise InputError(f"--ram takes a number of bytes, such as 2048 or 12K, not {text!r}.")
    return int(float(found[1]) * {None: 1, "k": 2**10, "m": 2**20}[found[2]])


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

    model = load(model_file)
    with terminal.progress("Exporting"):
        difference = edgeelm_export.export(model, output, to.lower(), name=name)
    worded = f"{difference:.1e} of an output's standard deviation"
    needs = {} if to.lower() == "onnx" else edgeelm_export.cost(model)
    result = {"largest_difference": difference if as_json else worded, **needs}
    terminal.show({**result, "folder": str(output)}, as_json)


def adopt(
    model_file: options.ModelFile,
    learned: Annotated[Path, typer.Argument(metavar="LEARNED", help="The file from the board.")],
    output: options.ModelOutput,
) -> None:
    """Bring what an export has learned on a board back into its model."""
    import edgeelm_export
    from edgeelm.models.base import load

    options.check_output(output, learned, model=True)
    edgeelm_export.adopt(load(model_file), learned).save(output)
    terminal.show({"model": str(output)})
