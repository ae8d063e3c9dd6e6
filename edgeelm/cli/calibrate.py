"""`edgeelm calibrate`."""

from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import devices, motion, options, terminal
from edgeelm.errors import DeviceError, InputError


def _unused(output: Path, ending: str) -> Path:
    """A new name beside the model, so that no earlier file is lost."""
    names = (output.with_name(f"{output.stem}{f'-{k}' * (k > 1)}{ending}") for k in count(1))
    return next(name for name in names if not name.exists() and name != output)


def _agrees() -> bool:
    try:
        question = "Does the picture show the arm as it stands, and is its way clear? Move it"
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False


def _summary(outcome: Any, as_json: bool) -> dict[str, Any]:
    model, names = outcome.model, outcome.model.joint_names
    before, after = (1e3 * float((e**2).mean()) ** 0.5 for e in (outcome.before, outcome.after))
    pairs = zip(names, 1e3 * outcome.before, 1e3 * outcome.after, strict=True)
    result = {
        "samples": model.samples,
        "skipped": model.skipped,
        "seconds": outcome.seconds,
        "before_mrad": before,
        "after_mrad": after,
        "times_better": before / max(after, 1e-9),
    }
    if not as_json:
        return result | {"joints": {name: f"{b:.1f} to {a:.1f} mrad" for name, b, a in pairs}}
    joints = {name: {"before_mrad": b, "after_mrad": a} for name, b, a in pairs}
    rmse = dict(zip(names, outcome.after.tolist(), strict=True))
    return result | {"rmse": rmse, "joints": joints, "proved": outcome.proved}


def calibrate(
    device: Annotated[
        str,
        typer.Argument(
            metavar="DEVICE", help="feetech:PORT, dynamixel:PORT, sim:ROBOT or python:FILE.py."
        ),
    ],
    output: options.ModelOutput,
    robot: Annotated[
        str | None, typer.Option(metavar="FILE", help="The arm's URDF or MJCF, or a built-in arm.")
    ] = None,
    calibration: devices.Calibration = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Move without asking.")] = False,
    record: Annotated[
        Path | None, typer.Option(metavar="LOG", help="The new CSV log; by default beside MODEL.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="Of motion to learn from.")] = 50.0,
    joints: motion.Joints = None,
    lower: motion.PerJoint = None,
    upper: motion.PerJoint = None,
    speed: motion.PerJoint = None,
    acceleration: motion.PerJoint = None,
    floor: motion.Floor = "0",
    avoid: motion.Avoid = None,
    within: motion.Within = None,
    margin: motion.Margin = None,
    max_error: Annotated[
        float, typer.Option(metavar="RAD", help="Stop when a joint is this far off its path.")
    ] = 0.15,
    ids: devices.Ids = None,
    zeros: devices.Zeros = None,
    signs: devices.Signs = None,
    baud: Annotated[int, typer.Option(min=1, metavar="N", help="Of the bus.")] = devices.BUS_BAUD,
    rate: devices.Rate = 50.0,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Move an arm along a safe path, learn its model, and show how much better it tracks."""
    from edgeelm.devices.names import kind_of
    from edgeelm.streams.storage import make_room
    from edgeelm.workflows import calibration as workflow
    from edgeelm_sim.arm import Arm

    is_simulated = kind_of(device) == "sim"
    if not (robot := robot or (device.partition(":")[2] if is_simulated else None)):
        raise InputError("A path is planned on the arm's URDF or MJCF. Give it with --robot FILE.")
    options.check_output(output, robot, calibration, model=True)
    make_room(output)
    record = record or _unused(output, ".csv")
    if record.exists() or record.resolve() == output.resolve():
        raise InputError(f"{record} is taken. Record under another name, or remove it first.")
    limits = {"lower": lower, "upper": upper, "speed": speed, "acceleration": acceleration}
    scenario = motion.scenario(robot, joints, **limits)
    around = motion.surroundings(floor, avoid, within, margin)
    servos = devices.servos(Arm(scenario).names, calibration, ids, zeros, signs)
    with closing(workflow.open_device(device, [*servos.values()], baud=baud, rate=rate)) as arm:
        with terminal.progress("Planning"):
            plan = workflow.Plan(arm, scenario, around, seconds=seconds, seed=seed)
            plan.draw(picture := _unused(output, ".png"))
        terminal.note([*plan.describe(), f"A picture of the path is in {picture}."])
        if not (yes or is_simulated or _agrees()):
            raise DeviceError("Nothing was moved. Answer y, or give --yes, to go ahead.")
        try:
            with terminal.progress("Moving; Ctrl-C stops and holds") as advance:
                outcome = workflow.calibrate(
                    arm, plan, output=output, record=record, max_error=max_error, progress=advance
                )
        except DeviceError as error:
            kept = f" The arm holds still, and what was recorded is in {record}."
            raise DeviceError(f"{error}{kept * record.exists()}") from None
    result = _summary(outcome, as_json)
    terminal.show({**result, "record": str(record), "model": str(output)}, as_json)
    if unproved := [name for name in plan.arm.names if name not in outcome.proved]:
        terminal.note([f"Gravity could not prove the direction and zero of {', '.join(unproved)}."])
    if result["times_better"] < 1.1:
        raise DeviceError(f"Do not use {output}: the arm tracks no better with it. See {record}.")
