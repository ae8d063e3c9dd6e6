"""The options of the commands that plan motion: which joints, how far, and what is in the way."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError

_CORNERS = "X,Y,Z,X,Y,Z"

Robot = Annotated[
    str,
    typer.Argument(
        metavar="ROBOT", help="A built-in arm such as arm6, or a URDF, MJCF or scenario."
    ),
]
Joints = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="The joints to move, or a pattern: 'left_*'. They name the columns."
    ),
]
PerJoint = Annotated[
    str | None, typer.Option(metavar="X[,X..]", help="One SI value, or one for each joint.")
]
Floor = Annotated[
    str, typer.Option(metavar="Z|none", help="The mounting plane's height in the base's frame [m].")
]
Avoid = Annotated[
    list[str] | None,
    typer.Option(
        metavar=_CORNERS, help="Two corners of a box to keep out of [m]. May be repeated."
    ),
]
Within = Annotated[
    str | None, typer.Option(metavar=_CORNERS, help="Two corners of a box to stay inside [m].")
]
Margin = Annotated[
    float | None,
    typer.Option(metavar="M", help="The room to leave; by default 4% of the arm's length."),
]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"--{option} takes numbers and commas, not {text!r}.") from None


def scenario(robot: str, joints: str | None, **limits: str | None) -> Any:
    """The robot's scenario, with the joints and limits that were given."""
    from edgeelm_sim import load_scenario

    found = load_scenario(robot)
    given: Any = {name: numbers(name, text) for name, text in limits.items() if text is not None}
    found = replace(found, limits=replace(found.limits, **given))
    return found if joints is None else replace(found, joints=options.names(joints))


def surroundings(floor: str, avoid: Avoid, within: str | None, margin: float | None) -> Any:
    from edgeelm_sim import Surroundings

    try:
        height = None if floor.lower() == "none" else float(floor)
    except ValueError:
        raise InputError(f"--floor takes a height in metres, or none; not {floor!r}.") from None
    return Surroundings(
        floor=height,
        avoid=[numbers("avoid", box) for box in avoid or ()],
        within=None if within is None else numbers("within", within),
        margin=margin,
    )


def write(output: Path, log: Any, named: bool, *notes: str) -> None:
    from edgeelm.logs import write_joints

    names = log.joint_names if named else None
    write_joints(output, log.t, log.q, log.qd, log.qdd, log.tau, joint_names=names)
    wrote = f"Wrote {len(log.t)} rows of {', '.join(log.joint_names)} to {output}."
    terminal.note([*log.notes, wrote, *notes])
