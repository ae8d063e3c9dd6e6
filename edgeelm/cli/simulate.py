"""`edgeelm simulate`."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import motion, options, terminal
from edgeelm.errors import InputError

_OUTPUT = typer.Option("--output", "-o", metavar="LOG", help="The CSV to write.")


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


def _serve_bus(scenario: Any, protocol: str, seconds: float | None, seed: int) -> None:
    from edgeelm_sim.bus import ServoBus
    from edgeelm_sim.servos import ServoArm

    scenario.ticks(seconds)
    arm = ServoArm(scenario)
    with closing(ServoBus(arm, protocol, seed=seed)) as bus, suppress(KeyboardInterrupt):
        typer.echo(bus.path)
        terminal.note([*arm.arm.notes, f"The servos answer as {protocol}:{bus.path} until Ctrl-C."])
        while seconds is None or arm.t < seconds:
            time.sleep(0.1)


def simulate(
    robot: motion.Robot,
    output: Annotated[Path | None, _OUTPUT] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="By default 60, or the scenario's own.")
    ] = None,
    joints: motion.Joints = None,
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
    bus: Annotated[
        str | None,
        typer.Option(metavar="feetech|dynamixel", help="Play the arm as a bus of position servos."),
    ] = None,
) -> None:
    """Drive a simulated arm, and log or send what its sensors measure."""
    import edgeelm_sim

    if serve + (output is not None) + (bus is not None) != 1 or (text and not serve):
        raise InputError("Give either -o LOG, or --serve with or without --text, or --bus.")
    scenario = motion.scenario(robot, joints)
    if variant is not None:
        scenario = edgeelm_sim.variant(scenario, variant)
    if bus is not None:
        return _serve_bus(scenario, bus, seconds, seed)
    if output is None:
        return _serve(scenario, seconds, seed, text)
    options.check_output(output, robot)
    with terminal.progress("Simulating") as advance:
        log = edgeelm_sim.simulate(scenario, seconds=seconds, seed=seed, progress=advance)
    motion.write(output, log, bool(joints))
