"""One servo's registers, laid over a joint of a `ServoArm`: an STS3215's, or an XL330-M288's."""

import math
from typing import ClassVar

from edgeelm_sim.servos import COUNT, ServoArm

_MIDDLE = 2048


class ControlTable:
    """Registers by name. A servo counts `sign` * angle from `zero`, the count at q = 0."""

    # For each name: the address, the size, the value at power-on, and any sign bit.
    layout: ClassVar[dict[str, tuple[int, ...]]]
    read_only: ClassVar[range]

    def __init__(self, arm: ServoArm, joint: int, id: int) -> None:
        self._arm, self._joint, self.id = arm, joint, id
        self.zero, self.sign = _MIDDLE, 1
        self._memory = bytearray(256)
        for name, (_, _, value, *_) in self.layout.items():
            self[name] = value
        self["id"] = id

    def __getitem__(self, name: str) -> int:
        address, size, _, *sign_bit = self.layout[name]
        value = int.from_bytes(self._memory[address : address + size], "little")
        if sign_bit:
            negative, size = divmod(value, 1 << sign_bit[0])
            return -size if negative else size
        return value - (value >> 31 << 32)

    def __setitem__(self, name: str, value: float) -> None:
        address, size, _, *sign_bit = self.layout[name]
        whole = round(value)
        if sign_bit:
            whole = abs(whole) + ((whole < 0) << sign_bit[0])
        self._memory[address : address + size] = (whole % 256**size).to_bytes(size, "little")

    def read(self, address: int, size: int) -> bytes:
        arm, j = self._arm, self._joint
        self["position"] = self.zero + self.sign * arm.counts[j]
        self["temperature"] = arm.temperature[j]
        self._measure(self.sign * arm.plant.qd[j], self.sign * arm.load[j])
        return bytes(self._memory[address : address + size])

    def write(self, address: int, data: bytes) -> int:
        """Returns the protocol's error number, or 0."""
        before = self._memory.copy()
        if address + len(data) > len(before) or address in self.read_only:
            return self.access_error
        self._memory[address : address + len(data)] = data
        if error := self._refusal(address):
            self._memory = before
            return error
        self._arm.goal[self._joint] = self.sign * (self._goal() - self.zero)
        self._arm.enabled[self._joint] = self["torque"] == 1
        return 0

    access_error = 0

    @property
    def alarm(self) -> int:
        """The bits that every answer carries."""
        raise NotImplementedError

    @property
    def identity(self) -> bytes:
        """What the answer to a ping holds."""
        return b""

    def _measure(self, speed: float, load: float) -> None:
        raise NotImplementedError

    def _refusal(self, address: int) -> int:
        return 0

    def _goal(self) -> int:
        return self["goal"]


class FeetechTable(ControlTable):
    layout: ClassVar = {
        "firmware": (0, 2, 0x0A03),
        "model": (3, 2, 777),
        "id": (5, 1, 1),
        "lowest": (9, 2, 0),
        "highest": (11, 2, 4095),
        "hottest": (13, 1, 70),
        "phase": (18, 1, 12),  # speeds are in counts a second
        "homing_offset": (31, 2, 0, 11),
        "mode": (33, 1, 0),
        "torque": (40, 1, 0),
        "goal": (42, 2, 0, 15),
        "position": (56, 2, 0, 15),
        "speed": (58, 2, 0, 15),
        "load": (60, 2, 0, 10),
        "voltage": (62, 1, 74),
        "temperature": (63, 1, 0),
        "status": (65, 1, 0),
    }
    read_only = range(56, 87)

    @property
    def alarm(self) -> int:
        return self["status"] | 4 * (self["temperature"] > self["hottest"])

    def _measure(self, speed: float, load: float) -> None:
        self["speed"], self["load"] = speed / COUNT, 1000 * load

    def _goal(self) -> int:
        goal, highest = self["goal"], self["highest"]
        return min(max(goal, self["lowest"]), highest) if highest else goal


class DynamixelTable(ControlTable):
    layout: ClassVar = {
        "model": (0, 2, 1200),
        "firmware": (6, 1, 52),
        "id": (7, 1, 1),
        "drive_mode": (10, 1, 0),
        "mode": (11, 1, 3),
        "homing_offset": (20, 4, 0),
        "hottest": (31, 1, 70),
        "highest": (48, 4, 4095),
        "lowest": (52, 4, 0),
        "torque": (64, 1, 0),
        "status": (70, 1, 0),
        "goal": (116, 4, 0),
        "load": (124, 2, 0),
        "speed": (128, 4, 0),
        "position": (132, 4, 0),
        "voltage": (144, 2, 50),
        "temperature": (146, 1, 0),
    }
    read_only = range(120, 148)
    access_error, _limit_error = 7, 6

    @property
    def alarm(self) -> int:
        return 0x80 * bool(self["status"] or self["temperature"] > self["hottest"])

    @property
    def identity(self) -> bytes:
        return self.read(0, 2) + self.read(6, 1)

    def _measure(self, speed: float, load: float) -> None:
        self["speed"], self["load"] = speed * 30 / math.pi / 0.229, 885 * load

    def _refusal(self, address: int) -> int:
        if address < 64 and self["torque"]:  # the EEPROM is locked
            return self.access_error
        outside = self["mode"] == 3 and not self["lowest"] <= self["goal"] <= self["highest"]
        return self._limit_error * (address == 116 and outside)
