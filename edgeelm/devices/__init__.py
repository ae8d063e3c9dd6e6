"""Arms that edgeelm can move: servo buses, and any other through the `Device` protocol."""

from edgeelm.devices.dynamixel import Dynamixel
from edgeelm.devices.feetech import Feetech
from edgeelm.devices.protocol import Command, Device, Metronome, Reading
from edgeelm.devices.wiring import Servo, read_lerobot_calibration

__all__ = [
    "Command",
    "Device",
    "Dynamixel",
    "Feetech",
    "Metronome",
    "Reading",
    "Servo",
    "read_lerobot_calibration",
]
