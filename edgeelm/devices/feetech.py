"""Feetech STS servos, as in the SO-100 and SO-101. Addresses are from the STS memory table."""

from collections.abc import Sequence
from typing import Any

from edgeelm.devices.bus import Bus, Register
from edgeelm.devices.wiring import Servo
from edgeelm.errors import DeviceError

_BIG_ENDIAN, _MODE = Register(2, 1), Register(33, 1)
_LOWEST, _HIGHEST, _FARTHEST = Register(9, 2), Register(11, 2), 32767
_ALARMS = {1: "a bad voltage", 2: "a bad encoder", 4: "heat", 8: "overcurrent", 32: "overload"}


class Feetech(Bus):
    """A bus of STS servos, through Feetech's SDK. See `Bus` for the arguments."""

    SDK = "scservo_sdk", "ftservo-python-sdk"
    HOMING_OFFSET = Register(31, 2, sign_bit=11)
    TORQUE = Register(40, 1)
    GOAL = Register(42, 2, sign_bit=15)
    POSITION = Register(56, 2, sign_bit=15)
    TEMPERATURE = Register(63, 1)

    def _packet_handler(self) -> Any:
        return self._sdk.sms_sts(self._port)

    def _group(self, kind: str, address: int, size: int) -> Any:
        return getattr(self._sdk, kind)(self._packets, address, size)

    def _read(self, id: int, address: int, size: int) -> Sequence[int] | None:
        data, result, _ = self._packets.readTxRx(id, address, size)
        return data if result == self._sdk.COMM_SUCCESS and len(data) == size else None

    def _replies(self, group: Any) -> list[tuple[Sequence[int], str]] | None:
        group.rxPacket()  # its result is only the last servo's
        if not group.last_result:
            return None
        return [
            (data, " and ".join(text for bit, text in _ALARMS.items() if status & bit))
            for status, *data in group.data_dict.values()
        ]

    def _check(self, servo: Servo, settings: Sequence[int]) -> tuple[Servo, float, float]:
        if _BIG_ENDIAN.decode(settings):
            raise DeviceError(f"Servo {servo.id} is of the SCS series. Only STS servos are driven.")
        if mode := _MODE.decode(settings):
            raise DeviceError(f"Servo {servo.id} is in mode {mode}. Set it to 0, position mode.")
        lowest, highest = _LOWEST.decode(settings), _HIGHEST.decode(settings)
        return (servo, lowest, highest) if highest else (servo, -_FARTHEST, _FARTHEST)  # multi-turn
