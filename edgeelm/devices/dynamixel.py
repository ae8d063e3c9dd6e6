"""Dynamixel X and MX servos on Protocol 2.0, as in the Koch arm and the OpenManipulator-X."""

from collections.abc import Sequence
from typing import Any

from edgeelm.devices.bus import Bus, Register
from edgeelm.devices.wiring import Servo
from edgeelm.errors import DeviceError

_MODEL, _DRIVE_MODE, _MODE = Register(0, 2), Register(10, 1), Register(11, 1)
_HIGHEST, _LOWEST, _FARTHEST = Register(48, 4), Register(52, 4), 1_048_575
_MX_MODELS, _X_MODELS = (30, 311, 321), range(1000, 2000)  # the others have other control tables
_POSITION_MODE, _MULTI_TURN_MODES = 3, (4, 5)
_ALERT = 0x80


class Dynamixel(Bus):
    """A bus of Dynamixels, through ROBOTIS's SDK. See `Bus` for the arguments."""

    SDK = "dynamixel_sdk", "dynamixel-sdk"
    HOMING_OFFSET = Register(20, 4)
    TORQUE = Register(64, 1)
    GOAL = Register(116, 4)
    POSITION = Register(132, 4)
    TEMPERATURE = Register(146, 1)

    def _packet_handler(self) -> Any:
        return self._sdk.PacketHandler(2.0)

    def _group(self, kind: str, address: int, size: int) -> Any:
        return getattr(self._sdk, kind)(self._port, self._packets, address, size)

    def _read(self, id: int, address: int, size: int) -> Sequence[int] | None:
        data, result, error = self._packets.readTxRx(self._port, id, address, size)
        return data if self._is_whole(data, size, result, error) else None

    def _replies(self, group: Any) -> list[tuple[Sequence[int], str]] | None:
        replies: list[tuple[Sequence[int], str]] = []
        for id in self._ids:  # the group's own `rxPacket` drops the alert bit
            data, result, error = self._packets.readRx(self._port, id, group.data_length)
            if not self._is_whole(data, group.data_length, result, error):
                return None
            replies.append((data, "a hardware error" if error & _ALERT else ""))
        return replies

    def _is_whole(self, data: Sequence[int], size: int, result: int, error: int) -> bool:
        return result == self._sdk.COMM_SUCCESS and len(data) == size and not error & ~_ALERT

    def _check(self, servo: Servo, settings: Sequence[int]) -> tuple[Servo, float, float]:
        model, mode = _MODEL.decode(settings), _MODE.decode(settings)
        if model not in _MX_MODELS and model not in _X_MODELS:
            raise DeviceError(
                f"Servo {servo.id} is model {model}. Only the X and MX series are driven, less the "
                "XL-320; plug any other in through the Device protocol."
            )
        if servo.homing_offset is not None and _DRIVE_MODE.decode(settings) & 1:
            servo = servo._replace(sign=-servo.sign)  # LeRobot has the servo itself count backwards
        if mode == _POSITION_MODE:
            return servo, _LOWEST.decode(settings), _HIGHEST.decode(settings)
        if mode not in _MULTI_TURN_MODES:
            raise DeviceError(f"Servo {servo.id} is in mode {mode}. Set it to 3, position mode.")
        return servo, -_FARTHEST, _FARTHEST
