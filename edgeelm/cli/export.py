"""`edgeelm export`, `adopt` and `convert`, and the budgets of `edgeelm learn`."""

import re
import warnings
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
    to: Annotated[
        str, typer.Option(metavar="onnx|c|arduino|mjcf|urdf", help="The format.")
    ] = "onnx",
    name: Annotated[
        str, typer.Option(metavar="WORD", help="Begins the C files' and functions' names.")
    ] = "model",
    board: Annotated[
        str | None,
        typer.Option(metavar="uno|nano|leonardo|mega", help="Fit it into this 8-bit Arduino."),
    ] = None,
    ram: Ram = None,
    instructions: Instructions = None,
    double: Annotated[bool, typer.Option("--double", help="Compute in double precision.")] = False,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Size an arm's buffers for this loop.")
    ] = None,
    adds_gravity: Annotated[
        bool, typer.Option("--adds-gravity", help="The arm's own firmware adds gravity.")
    ] = False,
    robot: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Make the twin from this copy of the robot file."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a model for a board, or an arm's twin for a simulator."""
    from edgeelm.models.servo import ServoModel
    from edgeelm_export import UNCHECKED, budget, export, twin, write_checked
    from edgeelm_export.advice import advice
    from edgeelm_export.c import folder as c_folder
    from edgeelm_export.c.build import Target

    to, ram_bytes, whole = to.lower(), parse_bytes(ram), options.open_model(model_file)
    target: Any = {"board": board, "double": double, "rate": rate, "adds_gravity": adds_gravity}
    if to in ("onnx", *twin.FILES) and (
        any(target.values()) or ram or instructions or name != "model"
    ):
        raise InputError(
            "--name, --board, --ram and --instructions need --to c or --to arduino, "
            "as do --double, --rate and --adds-gravity."
        )
    if to in twin.FILES:
        return _export_twin(whole, output, to, robot, as_json)
    if robot is not None:
        raise InputError("--robot needs --to mjcf or --to urdf.")
    if isinstance(whole, ServoModel):
        if ram or instructions:
            raise InputError("A model of position servos is exported whole. Leave the budget out.")
        difference = export(whole, output, to, name=name, **target)
        return terminal.show({"largest_difference": difference, "folder": str(output)}, as_json)
    with terminal.progress("Exporting"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is no C compiler")  # it is among the notes
        model = budget.shrink(whole, ram_bytes=ram_bytes, instructions=instructions, **target)
        shrunk = model is not whole
        difference, build = write_checked(model, output, to, Target(name, **target), shrunk)
        differences = {"largest_difference": difference}
        if shrunk:
            differences["lost_to_fit"] = budget.departure(whole, model)
    result: dict[str, object] = {
        key: value if as_json else f"{value:.1e} of an output's standard deviation"
        for key, value in differences.items()
    }
    if build is not None and to != "onnx":
        result |= {**budget.cost_of(build), "c_was_run": bool(c_folder.compiler())}
        terminal.note([] if c_folder.compiler() else [UNCHECKED])
        terminal.note(advice(model, any_arduino=to == "arduino" and not board))
    result["folder"] = str(output)
    if shrunk:
        result["model"] = str(output / f"{name}.elm")
    terminal.show(result, as_json)


def _export_twin(model: Any, output: Path, to: str, robot: str | None, as_json: bool) -> None:
    import numpy as np

    from edgeelm_export import export_twin

    if robot is not None:
        from edgeelm_sim import robot_path

        robot = str(robot_path(robot))
    with terminal.progress("Exporting"):
        path, twin, notes = export_twin(model, output, to, robot=robot)
    terminal.note(notes)

    def share(value: float) -> float | str:
        return float(value) if as_json else f"{value:.1%}"

    result = {
        "explained": share(np.ma.masked_invalid(twin.explained).mean()),
        "explained_by_joint": dict(zip(model.joint_names, map(share, twin.explained), strict=True)),
        "whole_model_explains": share(np.ma.masked_invalid(twin.model_explained).mean()),
    }
    terminal.show(result | {"file": str(path), "folder": str(output)}, as_json)


def adopt(
    model_file: options.ModelFile,
    learned: Annotated[Path, typer.Argument(metavar="LEARNED", help="The file from the board.")],
    output: options.ModelOutput,
) -> None:
    """Bring what an export has learned on a board back into its model."""
    import edgeelm_export

    options.check_output(output, learned, model=True)
    edgeelm_export.adopt(options.open_model(model_file), learned).save(output)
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
    from edgeelm_export.plain_log import write_plain_log

    options.check_output(output, log, model_file)
    with terminal.progress("Converting"):
        terminal.note(write_plain_log(options.open_model(model_file), log, output, columns))
