"""Options that several commands share, and the checks that go with them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.errors import InputError

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
]
Start = Annotated[
    Path | None, typer.Option("--from", metavar="MODEL", help="Go on from this model.")
]
Robot = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="URDF or MJCF (kinematics are enough), or a built-in arm."),
]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="MAPPING",
        help='Names the log\'s columns, units and gains, as in "t=1 q=2-7 tau=14-19"; or a file.',
    ),
]
Inputs = Annotated[
    str | None, typer.Option(metavar="A,B", help="Input columns of a plant that is no arm.")
]
Outputs = Annotated[str | None, typer.Option(metavar="C,D", help="Its output columns.")]
Lags = Annotated[
    str | None,
    typer.Option(metavar="auto|N", help="Also read this many past inputs and outputs (NARX)."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
External = Annotated[
    str | None,
    typer.Option(metavar="torque|wrench", help="Also give what an arm's surroundings apply to it."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the random choices.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def lags(text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"--lags takes auto or a whole number from 1 up, not {text!r}.")
    return int(text)


def open_model(path: Path) -> Any:
    """For a command that runs no control loop, and so need not wait for `step` to compile."""
    from edgeelm.kernels.runtime.compiler import compiled_on_use
    from edgeelm.models.base import load

    with compiled_on_use():
        return load(path)


def check_output(output: Path, *inputs: Path | str | None, model: bool = False) -> None:
    """Refuse, before any work, an output that would destroy something else of the user's."""
    from edgeelm.models.file.archive import is_model

    if output.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    if not output.is_file():
        return
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
    if output.stat().st_size and is_model(output) != model:
        what = "is not an edgeelm model" if model else "is a model"
        raise InputError(f"{output} exists and {what}. Choose another name, or remove it first.")
