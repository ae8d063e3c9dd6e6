"""From a name such as feetech:/dev/ttyACM0 to a `Device`."""

import os
import runpy
from collections.abc import Sequence
from pathlib import Path

from edgeelm.devices import Device, Dynamixel, Feetech, Servo, read_lerobot_calibration
from edgeelm.devices.names import kind_of
from edgeelm.errors import DeviceError
from edgeelm.logs.layout import GRIPPER

_BUSES = {"feetech": Feetech, "dynamixel": Dynamixel}


def servos_for(
    joints: Sequence[str] | None,
    calibration: str | os.PathLike[str] | None = None,
    ids: Sequence[int] | None = None,
    zeros: Sequence[float] | None = None,
    signs: Sequence[float] | None = None,
) -> dict[str, Servo]:
    """Each joint's servo: from LeRobot's `calibration`, or else ids from 1, with zero at 2048.

    The file's joints are matched by name, or else in the order of their ids. The other arguments
    overrule it. Without `joints`, they are the file's, less its gripper, or as many as `ids`.
    """
    if calibration is not None and ids is not None:
        raise DeviceError("A calibration file has the ids. Leave --ids out.")
    known = {} if calibration is None else read_lerobot_calibration(calibration)
    by_id = sorted(known, key=lambda name: known[name].id)
    if joints is None:
        joints = [name for name in by_id if not GRIPPER.search(name)]
        joints = joints or [str(number + 1) for number in range(len(ids or ()))]
    if not joints:
        raise DeviceError("Say which servos to read, with --robot, --calibration or --ids.")
    if set(joints) <= set(known):
        servos = [known[name] for name in joints]
    elif known:
        servos = [known[name] for name in by_id[: len(joints)]]
    else:
        servos = [Servo(id) for id in ids or range(1, len(joints) + 1)]
    for option, values in {
        "--ids or --calibration": servos,
        "--zeros": zeros,
        "--signs": signs,
    }.items():
        if values is not None and len(values) != len(joints):
            raise DeviceError(
                f"{option} gives {len(values)} servos, for the {len(joints)} joints "
                f"{', '.join(joints)}. Give one for each, or choose joints with --joints."
            )
    if any(abs(sign) != 1 for sign in signs or ()) or not all(abs(z) < 2**20 for z in zeros or ()):
        raise DeviceError("Each of --signs is 1 or -1, and each of --zeros a count such as 2048.")
    for j, servo in enumerate(servos):
        zero, sign = zeros[j] if zeros else servo.zero, int(signs[j]) if signs else 1
        servos[j] = servo._replace(zero=zero, sign=servo.sign * sign)
    return dict(zip(joints, servos, strict=True))


def open_device(
    name: str, servos: Sequence[Servo] = (), *, baud: int = 1_000_000, rate: float = 50.0
) -> Device:
    """Open `feetech:PORT`, `dynamixel:PORT`, `sim:ROBOT` or `python:FILE.py`. Nothing moves.

    The Python file is run, and its `open_device()` is called.
    """
    kind, address = kind_of(name), name.partition(":")[2]
    if kind is None or not address:
        raise DeviceError(
            f"{name} is no device. Give feetech:PORT, dynamixel:PORT, sim:ROBOT or python:FILE.py."
        )
    if kind in _BUSES:
        return _BUSES[kind](address, servos, baud=baud, rate=rate)
    if kind == "sim":
        from edgeelm_sim.servos import ServoArm

        return ServoArm(address, rate=rate)
    if not Path(address).is_file() or not (make := runpy.run_path(address).get("open_device")):
        raise DeviceError(f"{address} is no Python file with a function open_device(). Write one.")
    return make()
