"""`edgeelm export` and `edgeelm adopt`, and the budgets of `edgeelm learn`."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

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
    board: Annotated[
        str | None,
        typer.Option(metavar="uno|nano|leonardo|mega", help="Fit it into this 8-bit Arduino."),
    ] = None,
    ram: Ram = None,
    instructions: Instructions = None,
    as_json: options.Json = False,
) -> None:
    """Write a model for a board, where it predicts and goes on learning."""
    from edgeelm.models.base import load
    from edgeelm_export import budget, c_folder, export

    to, ram_bytes, whole = to.lower(), parse_bytes(ram), load(model_file)
    if to == "onnx" and (board or ram or instructions):
        raise InputError("--board, --ram and --instructions need --to c or --to arduino.")
    with terminal.progress("Exporting"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is no C compiler")  # it is among the notes
        model = budget.shrink(whole, ram_bytes=ram_bytes, instructions=instructions, board=board)
        shrunk = model is not whole
        differences = {
            "largest_difference": export(
                model, output, to, name=name, board=board, with_model=shrunk
            )
        }
        if shrunk:
            differences["lost_to_fit"] = budget.departure(whole, model)
    result: dict[str, object] = {
        key: value if as_json else f"{value:.1e} of an output's standard deviation"
        for key, value in differences.items()
    }
    if to != "onnx":
        result |= {**budget.cost(model, board=board), "c_was_run": bool(c_folder.compiler())}
        terminal.note(_advice(model, to == "arduino" and not board, bool(c_folder.compiler())))
    result["folder"] = str(output)
    if shrunk:
        result["model"] = str(output / f"{name}.elm")
    terminal.show(result, as_json)


def _advice(model: Any, any_arduino: bool, compiled: bool) -> Iterator[str]:
    from edgeelm_export import UNCHECKED
    from edgeelm_export.avr import BOARDS
    from edgeelm_export.blueprint import Blueprint
    from edgeelm_export.footprint import Footprint

    plan = Blueprint.of(model)
    if not compiled:
        yield UNCHECKED
    if plan.kind == "arm":
        parts = plan.inputs[: len(plan.outputs)], plan.outputs
        q, tau = (" or ".join(dict.fromkeys(signal.unit for signal in part)) for part in parts)
        yield f"The C takes positions in {q} and torques in {tau}, whatever the log held."
    if any_arduino and (small := [k for k, v in BOARDS.items() if not Footprint(plan).fits(v)]):
        yield f"It is too large for: {', '.join(small)}. To make it fit, add --board {small[0]}."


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


def convert(
    model_file: options.ModelFile,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A log in any format.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.csv", help="Where to write it.")
    ],
    columns: options.Columns = None,
) -> None:
    """Write a log as the plain CSV that the model's exports read, in its order and units."""
    from edgeelm.models.base import load
    from edgeelm_export.plain_log import write_plain_log

    options.check_output(output, log, model_file)
    with terminal.progress("Converting"):
        terminal.note(write_plain_log(load(model_file), log, output, columns))
