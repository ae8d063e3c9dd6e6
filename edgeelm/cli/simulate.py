"""`edgeelm simulate` and `edgeelm excite`."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError

_Robot = Annotated[
    str, typer.Argument(metavar="ROBOT", help="arm2, arm6, arm7, or a URDF, MJCF or scenario file.")
]
_OUTPUT = typer.Option("--output", "-o", metavar="LOG", help="The CSV to write.")
_Output = Annotated[Path, _OUTPUT]
_PerJoint = Annotated[
    str | None, typer.Option(metavar="X[,X..]", help="One SI value, or one for each joint.")
]


_Joints = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="The joints to move, or a pattern: 'left_*'. They name the columns."
    ),
]


def _scenario(robot: str, joints: str | None) -> Any:
    from edgeelm_sim import load_scenario

    scenario = load_scenario(robot)
    return scenario if joints is None else replace(scenario, joints=options.names(joints))


def _write(output: Path, log: Any, named: bool, *notes: str) -> None:
    from edgeelm.logs import write_joints

    names = log.joint_names if named else None
    write_joints(output, log.t, log.q, log.qd, log.qdd, log.tau, joint_names=names)
    wrote = f"Wrote {len(log.t)} rows of {', '.join(log.joint_names)} to {output}."
    terminal.note([*log.notes, wrote, *notes])


def _serve(scenario: Any, seconds: float | None, seed: int, text: bool) -> None:
    from edgeelm_sim import Simulation
    from edgeelm_sim.device import Device

    simulation = Simulation(scenario, seed=seed)
    simulation.scenario.ticks(seconds)
    with closing(Device(simulation, text=text)) as device, suppress(KeyboardInterrupt):
        typer.echo(device.path)
        command = f"edgeelm stream {device.path} -o arm.elm --reply"
        terminal.note([*simulation.arm.notes, f"The arm moves while the port is open: {command}"])
        for trace in simulation.chunks(device, seconds):
            source = "replies" if device.uses_replies else "its nominal model"
            error = f"tracking error {1e3 * trace.rms_error():.2f} mrad"
            terminal.note([f"{trace.t[-1]:.0f} s: {error}, with feed-forward from {source}"])


def simulate(
    robot: _Robot,
    output: Annotated[Path | None, _OUTPUT] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="By default 60, or the scenario's own.")
    ] = None,
    joints: _Joints = None,
    variant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A named plant, such as gentle, backlash or worn."),
    ] = None,
    seed: options.Seed = 0,
    serve: Annotated[
        bool, typer.Option("--serve", help="Play the arm as a serial device, and write no log.")
    ] = False,
    text: Annotated[
        bool, typer.Option("--text", help="With --serve, send CSV lines and not binary frames.")
    ] = False,
) -> None:
    """Drive a simulated arm, and log or send what its sensors measure."""
    import edgeelm_sim

    if serve == (output is not None) or (text and not serve):
        raise InputError("Give either -o LOG, or --serve with or without --text.")
    scenario = _scenario(robot, joints)
    if variant is not None:
        scenario = edgeelm_sim.variant(scenario, variant)
    if output is None:
        return _serve(scenario, seconds, seed, text)
    options.check_output(output, robot)
    with terminal.progress("Simulating") as advance:
        log = edgeelm_sim.simulate(scenario, seconds=seconds, seed=seed, progress=advance)
    _write(output, log, bool(joints))


def excite(
    robot: _Robot,
    output: _Output,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long the path lasts.")] = 20.0,
    joints: _Joints = None,
    lower: _PerJoint = None,
    upper: _PerJoint = None,
    speed: _PerJoint = None,
    acceleration: _PerJoint = None,
    seed: options.Seed = 0,
) -> None:
    """Plan a path that shows an arm's dynamics well, within limits. It checks no collisions."""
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
    scenario = _scenario(robot, joints)
    scenario = replace(scenario, limits=replace(scenario.limits, **limits))
    with terminal.progress("Planning"):
        path = edgeelm_sim.excite(scenario, seconds=seconds, seed=seed)
    _write(
        output, path, bool(joints), "The path is not checked for collisions. Try it slowly first."
    )
