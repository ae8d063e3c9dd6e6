"""`edgeelm simulate` and `edgeelm excite`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError

_Robot = Annotated[
    str, typer.Argument(metavar="ROBOT", help="arm2, arm6, arm7, or a URDF, MJCF or scenario file.")
]
_Output = Annotated[Path, typer.Option("--output", "-o", metavar="LOG", help="The CSV to write.")]
_PerJoint = Annotated[
    str | None, typer.Option(metavar="X[,X..]", help="One SI value, or one for each joint.")
]


def _write(output: Path, log: Any, *notes: str) -> None:
    from edgeelm.logs import write_joints

    write_joints(output, log.t, log.q, log.qd, log.qdd, log.tau)
    terminal.note([*log.notes, f"Wrote {len(log.t)} rows to {output}.", *notes])


def simulate(
    robot: _Robot,
    output: _Output,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="By default 60, or the scenario's own.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Drive a simulated arm, and log what its sensors measure."""
    import edgeelm_sim

    options.check_output(output, robot)
    with terminal.progress("Simulating") as advance:
        log = edgeelm_sim.simulate(robot, seconds=seconds, seed=seed, progress=advance)
    _write(output, log)


def excite(
    robot: _Robot,
    output: _Output,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long the path lasts.")] = 20.0,
    lower: _PerJoint = None,
    upper: _PerJoint = None,
    speed: _PerJoint = None,
    acceleration: _PerJoint = None,
    seed: options.Seed = 0,
) -> None:
    """Plan a path that shows an arm's dynamics well, within limits. It checks no collisions."""
    from dataclasses import replace

    import edgeelm_sim

    options.check_output(output, robot)
    given = {"lower": lower, "upper": upper, "speed": speed, "acceleration": acceleration}
    limits: dict[str, Any] = {}
    for name, text in given.items():
        if text is not None:
            try:
                numbers = [float(number) for number in text.split(",")]
            except ValueError:
                raise InputError(f"--{name} takes numbers and commas, not {text!r}.") from None
            limits[name] = numbers if len(numbers) > 1 else numbers[0]
    scenario = edgeelm_sim.load_scenario(robot)
    scenario = replace(scenario, limits=replace(scenario.limits, **limits))
    with terminal.progress("Planning"):
        path = edgeelm_sim.excite(scenario, seconds=seconds, seed=seed)
    _write(output, path, "The path is not checked for collisions. Try it slowly first.")
