"""The options that say how an arm's servos are wired, for `calibrate` and `stream`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import motion
from edgeelm.errors import InputError

Calibration = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.json", help="LeRobot's calibration of this arm: ids, zeros, ranges."
    ),
]
Ids = Annotated[
    str | None, typer.Option(metavar="N,N..", help="Each joint's servo; by default 1, 2 and so on.")
]
Zeros = Annotated[
    str | None,
    typer.Option(metavar="N,N..", help="Each servo's count at the file's zero; by default 2048."),
]
Signs = Annotated[
    str | None, typer.Option(metavar="1,-1..", help="-1 for a servo that counts against the file.")
]
Rate = Annotated[float, typer.Option(min=10, max=1000, metavar="HZ", help="Of a servo bus.")]
BUS_BAUD = 1_000_000


def servos(
    joints: Sequence[str] | None,
    calibration: Path | None,
    ids: str | None,
    zeros: str | None,
    signs: str | None,
) -> dict[str, Any]:
    """Each joint's `Servo`."""
    from edgeelm.workflows.calibration.opening import servos_for

    given = {"ids": ids, "zeros": zeros, "signs": signs}
    lists: dict[str, Any] = {k: motion.numbers(k, text) for k, text in given.items() if text}
    if "ids" in lists:
        if not all(number.is_integer() for number in lists["ids"]):
            raise InputError(f"--ids takes whole numbers, not {ids!r}.")
        lists["ids"] = list(map(int, lists["ids"]))
    return servos_for(joints, calibration, **lists)


def source(
    name: str, robot: str | None, start: Path | None, wiring: Any, baud: int | None, rate: float
) -> Any:
    """A device as a stream's source. Its joints are the model's, the robot's or the wiring's."""
    from edgeelm.devices.names import kind_of
    from edgeelm.models.base import load
    from edgeelm.streams.servo import DeviceSource
    from edgeelm.workflows.calibration import open_device
    from edgeelm_sim.arm import Arm

    if kind_of(name) == "sim":
        raise InputError("Nothing would move a simulated arm. Use `edgeelm calibrate` on it.")
    joints = None if start is None else getattr(load(start), "joint_names", None)
    if joints is None and robot is not None:
        joints = Arm(motion.scenario(robot, None)).names
    found = servos(joints, *wiring)
    device = open_device(name, [*found.values()], baud=baud or BUS_BAUD, rate=rate)
    return DeviceSource(name, device, list(found))
