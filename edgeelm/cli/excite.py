"""`edgeelm excite`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import motion, options, terminal


def excite(
    robot: motion.Robot,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="LOG", help="The CSV to write.")
    ],
    seconds: Annotated[float, typer.Option(metavar="S", help="How long the path lasts.")] = 20.0,
    joints: motion.Joints = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="Q1,Q2..", help="Add a clear way from this pose and back to it."),
    ] = None,
    lower: motion.PerJoint = None,
    upper: motion.PerJoint = None,
    speed: motion.PerJoint = None,
    acceleration: motion.PerJoint = None,
    floor: motion.Floor = "0",
    avoid: motion.Avoid = None,
    within: motion.Within = None,
    margin: motion.Margin = None,
    seed: options.Seed = 0,
) -> None:
    """Plan a path that shows an arm's dynamics well, clear of the table and of the arm itself."""
    import edgeelm_sim

    options.check_output(output, robot)
    limits = {"lower": lower, "upper": upper, "speed": speed, "acceleration": acceleration}
    scenario = motion.scenario(robot, joints, **limits)
    around = motion.surroundings(floor, avoid, within, margin)
    pose = None if start is None else motion.numbers("start", start)
    with terminal.progress("Planning"):
        path = edgeelm_sim.excite(
            scenario, seconds=seconds, seed=seed, surroundings=around, start=pose
        )
    first = ", ".join(f"{angle:.3g}" for angle in path.q[0].round(3))
    advice = f"It starts and ends at {first}. It knows of no tool or cable, so try it slowly first."
    motion.write(output, path, bool(joints), advice)
