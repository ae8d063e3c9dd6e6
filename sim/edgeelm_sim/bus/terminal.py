"""The bus itself: a pseudo-terminal, and the flaws of a real cable."""

import os
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Lock, Thread

import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.bus import packets
from edgeelm_sim.bus.control_tables import ControlTable, DynamixelTable, FeetechTable
from edgeelm_sim.servos import ServoArm

PROTOCOLS = {
    "feetech": (packets.FeetechFraming, FeetechTable),
    "dynamixel": (packets.DynamixelFraming, DynamixelTable),
}


@dataclass(kw_only=True)
class Flaws:
    """May be changed while the bus runs.

    Attributes:
        delay: Before the answers to an instruction [s].
        lost: The chance that a packet never arrives, in either direction.
        damaged: The chance that an answer has one bit wrong, and so a bad checksum.
    """

    delay: float = 0.001
    lost: float = 0.001
    damaged: float = 0.001


class ServoBus:
    """Serves an arm's servos from a thread until closed.

    Args:
        arm: Its joints have the `ids`, by default 1, 2 and so on.
        protocol: "feetech" or "dynamixel".
        real_time: If False, the arm's time passes only in `wait`, so that a test need not sleep.

    Attributes:
        path: The serial port to open.
        tables: Each servo's registers, by id.
    """

    def __init__(
        self,
        arm: ServoArm,
        protocol: str,
        flaws: Flaws | None = None,
        *,
        ids: Sequence[int] | None = None,
        real_time: bool = True,
        seed: int = 0,
    ) -> None:
        if protocol not in PROTOCOLS:
            raise InputError(f"The bus must be {' or '.join(PROTOCOLS)}; got {protocol!r}.")
        if os.name != "posix":
            raise InputError("A bus needs pseudo-terminals. Run it under WSL, or use sim:ROBOT.")
        import tty

        framing, table = PROTOCOLS[protocol]
        self.arm, self.flaws, self._framing = arm, flaws or Flaws(), framing()
        ids = ids or range(1, len(arm.goal) + 1)
        self.tables: dict[int, ControlTable] = {id: table(arm, j, id) for j, id in enumerate(ids)}
        self._rng, self._real_time = np.random.default_rng(seed), real_time
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.path = os.ttyname(self._slave)
        arm.plant.step(arm.plant.motor_torque.copy())  # loads its kernels
        self._lock, self._closing = Lock(), Event()
        self._thread = Thread(target=self._serve, name="edgeelm servo bus", daemon=True)
        self._thread.start()

    def wait(self) -> float:
        """Let one of the arm's periods pass. It stands in for a device's `Metronome`."""
        with self._lock:
            self.arm.advance(self.arm.period)
        return self.arm.t

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self) -> None:
        start = time.monotonic() - self.arm.t
        while not self._closing.is_set():
            ready = select.select([self._master], [], [], 0.004)[0]
            with self._lock:
                if self._real_time:
                    self.arm.advance(time.monotonic() - start - self.arm.t)
                arrived = self._framing.feed(os.read(self._master, 4096)) if ready else []
                answers = [a for one in arrived if self._arrives() for a in self._obey(one)]
            if answers:
                time.sleep(self.flaws.delay)
                with suppress(BlockingIOError):
                    os.write(self._master, b"".join(map(self._over_the_cable, answers)))

    def _arrives(self) -> bool:
        return self._rng.random() >= self.flaws.lost

    def _over_the_cable(self, packet: bytes) -> bytes:
        received = bytearray(packet if self._arrives() else b"")
        if received and self._rng.random() < self.flaws.damaged:
            received[self._rng.integers(len(received))] ^= 1 << self._rng.integers(8)
        return bytes(received)

    def _obey(self, instruction: packets.Instruction) -> Iterator[bytes]:
        (id, code, parameters), word = instruction, self._framing.word
        address, size = (int.from_bytes(parameters[i : i + word], "little") for i in (0, word))
        listed, everyone = parameters[2 * word :], id == packets.BROADCAST

        def status(table: ControlTable, content: bytes = b"", error: int = 0) -> bytes:
            return self._framing.status(table.id, error | table.alarm, content)

        if code == packets.SYNC_READ:
            for table in filter(None, map(self.tables.get, listed)):
                yield status(table, table.read(address, size))
        elif code == packets.SYNC_WRITE:
            for start in range(0, len(listed), size + 1):
                if listed[start] in self.tables:
                    self.tables[listed[start]].write(address, listed[start + 1 :][:size])
        for table in (table for table in self.tables.values() if everyone or table.id == id):
            if code == packets.PING:
                yield status(table, table.identity)
            elif code == packets.READ and not everyone:
                yield status(table, table.read(address, size))
            elif code == packets.WRITE:
                error = table.write(address, parameters[word:])
                yield from [] if everyone else [status(table, error=error)]
