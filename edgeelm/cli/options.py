"""Options that several commands share, and the checks that go with them."""

from pathlib import Path
from typing import Annotated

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
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the random choices.")]


def check_output(output: Path, *inputs: Path | str | None, model: bool = False) -> None:
    """Refuse, before any work, an output that would destroy something else of the user's."""
    from edgeelm.models.file import is_model

    if output.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    if not output.is_file():
        return
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
    if output.stat().st_size and is_model(output) != model:
        what = "is not an edgeelm model" if model else "is a model"
        raise InputError(f"{output} exists and {what}. Choose another name, or remove it first.")
