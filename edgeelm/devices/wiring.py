"""Which servo drives each joint, and how its counts become the robot file's angles."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from edgeelm.errors import DeviceError

COUNTS = 4096  # in a turn
MAX_FILE_BYTES = 1_000_000


class Servo(NamedTuple):
    """angle = `sign` * (count - `zero`) * 2 pi / 4096.

    Attributes:
        lowest, highest: The counts between which the joint is known to be free.
        homing_offset: What the servo's own register must hold for the rest to be true.
    """

    id: int
    zero: float = COUNTS / 2
    sign: int = 1
    lowest: float = -float("inf")
    highest: float = float("inf")
    homing_offset: int | None = None


def read_lerobot_calibration(path: str | os.PathLike[str]) -> dict[str, Servo]:
    """Each joint of a file from `lerobot-calibrate`. Zero is the middle of its range, as there."""
    fix = "Give the JSON file that lerobot-calibrate wrote for this arm."
    try:
        with Path(path).open("rb") as file:
            joints = json.loads(file.read(MAX_FILE_BYTES))
        servos = {name: _servo(**entry) for name, entry in joints.items()}
    except OSError as error:
        raise DeviceError(f"Cannot open {path}: {error.strerror}. {fix}") from None
    except json.JSONDecodeError as error:
        raise DeviceError(f"{path} is not valid JSON ({error}). {fix}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise DeviceError(
            f"{path} does not give each joint an id, drive_mode, homing_offset, and a range_min "
            f"below its range_max. {fix}"
        ) from None
    if not servos:
        raise DeviceError(f"{path} has no joints. {fix}")
    return servos


def _servo(
    id: int, drive_mode: int, homing_offset: int, range_min: int, range_max: int, **_: object
) -> Servo:
    lowest, highest = int(range_min), int(range_max)
    if lowest >= highest:
        raise ValueError
    sign = -1 if int(drive_mode) else 1
    return Servo(int(id), (lowest + highest) / 2, sign, lowest, highest, int(homing_offset))
