"""What Feetech's and ROBOTIS's servo buses share: one sync write and one sync read a tick."""

import importlib
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgeelm.devices.protocol import Command, Metronome, Reading
from edgeelm.devices.wiring import COUNTS, Servo
from edgeelm.errors import DeviceError

try:
    from termios import error as _TerminalError
except ImportError:  # Windows
    _TerminalError = OSError  # type: ignore[misc, assignment]

_UNPLUGGED = (OSError, _TerminalError)
_TRIES, _PATIENCE = 5, 0.1  # for each question while the bus is set up, and the seconds for each
_USUAL_IDS = range(21)


class Register(NamedTuple):
    """A place in a control table. With a `sign_bit` it holds a sign and a size."""

    address: int
    size: int
    sign_bit: int | None = None

    def decode(self, data: Sequence[int], start: int = 0) -> int:
        """The value, from bytes that were read from the address `start` on."""
        own = bytes(data[self.address - start :][: self.size])
        value = int.from_bytes(own, "little", signed=self.size == 4)  # the SDKs never do
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value

    def encode(self, value: int) -> list[int]:
        if self.sign_bit is not None and value < 0:
            value = -value | 1 << self.sign_bit
        return list(value.to_bytes(self.size, "little", signed=self.size == 4))


class Bus:
    """A `Device` of servos on one serial port. Opening it only reads; nothing moves.

    The first command switches torque on where the arm stands. It stays on after `close`, as the
    arm would otherwise fall. No setting of a servo is ever changed.

    Args:
        port: Such as /dev/ttyACM0 or COM3.
        servos: One for each joint, from the base outwards: an id, or a `Servo`.
        baud: The servos' baud rate.
        rate: Ticks a second.

    Attributes:
        travel: (2, n) the lowest and highest angles that servos and calibration allow [rad].
        lost: How many ticks had no whole, valid reply.
    """

    SDK: ClassVar[tuple[str, str]]  # the module, and its package
    TORQUE: ClassVar[Register]
    GOAL: ClassVar[Register]
    POSITION: ClassVar[Register]
    TEMPERATURE: ClassVar[Register]
    HOMING_OFFSET: ClassVar[Register]

    def __init__(
        self, port: str, servos: Sequence[Servo | int], *, baud: int = 1_000_000, rate: float = 50.0
    ) -> None:
        self._servos = [s if isinstance(s, Servo) else Servo(int(s)) for s in servos]
        self._ids = ids = [servo.id for servo in self._servos]
        if not ids or len(set(ids)) < len(ids) or not all(0 <= i <= 252 for i in ids):
            raise DeviceError(f"Give each joint an id of its own, from 0 to 252; got {ids}.")
        if not 1 <= rate <= 1000:
            raise DeviceError(f"The rate must be from 1 to 1000 Hz; got {rate}.")
        self.name, self.period, self.lost = port, 1 / rate, 0
        self._engaged, self._timeout = False, _PATIENCE
        self._open(port, baud)
        try:
            self._inspect()
        except BaseException:
            self.close()
            raise
        self.metronome = Metronome(self.period)

    def _open(self, port: str, baud: int) -> None:
        module, package = self.SDK
        try:
            self._sdk = importlib.import_module(module)
            self._port = self._sdk.PortHandler(port)
            self._packets = self._packet_handler()
        except (ImportError, AttributeError):  # other packages install a module of the same name
            extra = type(self).__name__.lower()
            raise DeviceError(
                f"This bus needs its maker's SDK: the extra `{extra}`, or: pip install {package}."
            ) from None
        try:
            if not self._port.setBaudRate(baud):
                raise DeviceError(f"These servos do not run at {baud} baud. Check --baud.")
            self._port.ser.exclusive = True
        except (*_UNPLUGGED, ValueError) as error:
            raise DeviceError(
                f"Cannot open {port}: {error}. Check the port, that you may use it (on Linux, the "
                "group dialout), and that no other program has it open."
            ) from None
        self._port.ser.timeout = 0.001  # or the SDK spins while it waits
        # The SDKs wait 34 to 50 ms for a lost reply, which would hold up the next setpoints.
        self._port.setPacketTimeout = lambda _: self._port.setPacketTimeoutMillis(
            1e3 * self._timeout
        )
        with suppress(ValueError, NotImplementedError, AttributeError):  # not every driver has it
            self._port.ser.set_low_latency_mode(True)

    def _inspect(self) -> None:
        limits = []
        for place, servo in enumerate(self._servos):
            settings = self._ask(servo.id, 0, self.TORQUE.address + 1)
            self._servos[place], lowest, highest = self._check(servo, settings)
            limits.append([max(lowest, servo.lowest), min(highest, servo.highest)])
            if servo.homing_offset not in (None, held := self.HOMING_OFFSET.decode(settings)):
                raise DeviceError(
                    f"Servo {servo.id} has the homing offset {held}, and the calibration file "
                    f"{servo.homing_offset}. Give this arm's own file, or calibrate it again."
                )
        self._zero = np.array([servo.zero for servo in self._servos])
        self._step = np.array([servo.sign for servo in self._servos]) * 2 * math.pi / COUNTS
        self._limits = np.transpose(limits)
        self.travel = np.sort(self._angles(self._limits), axis=0)
        trips = []
        for _ in range(2 * _TRIES):
            start = time.monotonic()
            if self._measure(0.0) is not None:
                trips.append(time.monotonic() - start)
        if not trips or min(trips) > 0.9 * self.period:
            took = f"takes {1e3 * min(trips):.0f} ms" if trips else "gets no answer"
            raise DeviceError(
                f"A sync read on {self.name} {took}, and a tick is {1e3 * self.period:.0f} ms. "
                "Lower --rate, or raise the servos' baud rate and update their firmware."
            )
        self._timeout = max(0.9 * self.period, 1.5 * min(trips))

    def _ask(self, id: int, address: int, size: int) -> Sequence[int]:
        with suppress(*_UNPLUGGED):
            for _ in range(_TRIES):
                if (data := self._read(id, address, size)) is not None:
                    return data
            self._timeout = 0.03
            found = [str(i) for i in _USUAL_IDS if i != id and self._read(i, 0, 1) is not None]
            if found:
                raise DeviceError(
                    f"Servo {id} does not answer on {self.name}, but {', '.join(found)} do. Check "
                    "its cable, or give each joint's id with --ids."
                )
        raise DeviceError(f"No servo answers on {self.name}. Check the arm's power, and --baud.")

    def step(self, command: Command | None) -> Reading | None:
        """Wait for the next tick, send `command` if any, and measure. None is a lost reply."""
        if command is not None:
            counts = np.asarray(command.q, float) / self._step + self._zero
            if not np.isfinite(counts).all():
                raise DeviceError(f"A setpoint must be finite; got {command.q}.")
            if not self._engaged:
                self._engage()
        t, reading = self.metronome.wait(), None
        self._port.is_using = False  # an exception inside the SDK leaves this set
        with suppress(*_UNPLUGGED):
            if command is not None:
                self._send(self.GOAL, np.rint(counts.clip(*self._limits)).astype(int).tolist())
            reading = self._measure(t)
        self.lost += reading is None
        return reading

    def _engage(self) -> None:
        """Switch torque on. A limp servo may hold an old goal, and would leap to it."""
        usual, self._timeout = self._timeout, _PATIENCE
        for id in self._ids:
            if not self._value(id, self.TORQUE):
                self._set(id, self.GOAL, self._value(id, self.POSITION))
                self._set(id, self.TORQUE, 1)
        self._engaged, self._timeout = True, usual

    def _value(self, id: int, register: Register) -> int:
        return register.decode(self._ask(id, register.address, register.size), register.address)

    def _set(self, id: int, register: Register, value: int) -> None:
        for _ in range(_TRIES):
            with suppress(*_UNPLUGGED):
                self._send(register, [value], [id])
            if self._value(id, register) == value:
                return
        raise DeviceError(
            f"Servo {id} does not take the value {value} at address {register.address}. Move the "
            "joint inside its limits by hand, or switch the arm off and on to clear an alarm."
        )

    def _send(self, register: Register, values: list[int], ids: list[int] | None = None) -> None:
        group = self._group("GroupSyncWrite", register.address, register.size)
        for id, value in zip(ids or self._ids, values, strict=True):
            group.addParam(id, register.encode(value))
        group.txPacket()

    def _measure(self, t: float) -> Reading | None:
        first = self.GOAL.address
        group = self._group("GroupSyncRead", first, self.TEMPERATURE.address + 1 - first)
        for id in self._ids:
            group.addParam(id)
        replies = self._replies(group) if group.txPacket() == self._sdk.COMM_SUCCESS else None
        if replies is None:
            return None
        goal, position, temperature = (
            np.array([register.decode(data, first) for data, _ in replies], float)
            for register in (self.GOAL, self.POSITION, self.TEMPERATURE)
        )
        alarms = zip(self._ids, (alarm for _, alarm in replies), strict=True)
        fault = "; ".join(f"servo {id} reports {alarm}" for id, alarm in alarms if alarm)
        q, target_q = self._angles(position), self._angles(goal)
        return Reading(t, q, target_q=target_q, temperature=temperature, fault=fault)

    def _angles(self, counts: np.ndarray) -> np.ndarray:
        return (counts - self._zero) * self._step

    def close(self) -> None:
        """Close the port. The servos go on holding."""
        with suppress(*_UNPLUGGED):
            self._port.closePort()

    def _packet_handler(self) -> Any:
        raise NotImplementedError

    def _group(self, kind: str, address: int, size: int) -> Any:
        raise NotImplementedError

    def _read(self, id: int, address: int, size: int) -> Sequence[int] | None:
        raise NotImplementedError

    def _replies(self, group: Any) -> list[tuple[Sequence[int], str]] | None:
        """Each servo's bytes and alarm, after a sync read; None unless all came whole."""
        raise NotImplementedError

    def _check(self, servo: Servo, settings: Sequence[int]) -> tuple[Servo, float, float]:
        """Refuse a servo that takes no positions. Returns it, and its lowest and highest goals."""
        raise NotImplementedError
