"""Run the firmware under QEMU, and let it control a simulated arm over its UART.

python emulator.py MODEL [--robot arm6] [--seconds 3]
"""

import argparse
import select
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import edgeelm
import edgeelm_export
import edgeelm_sim
from edgeelm.streams import frames

GAINS, STACK = b"GK"
# With this -icount an instruction lasts 2^7 ns of the guest's time, and a tick lasts 40 ns.
_QEMU = "qemu-system-arm -M mps2-an386 -display none -monitor none -nic none -no-reboot"
_QEMU += " -serial stdio -icount shift=7,sleep=off -kernel"
_INSTRUCTIONS_PER_TICK = 40 / 2**7


class Firmware:
    """The emulated board, with a model in it. It is a controller for `Simulation.run`.

    Attributes:
        instructions: What each step has taken.
        status: After each step: the supervisor's state, its count of contacts, and the payload.
        flash, static_ram: Bytes of the whole firmware, less its stack.
    """

    def __init__(self, model: edgeelm.ArmModel, folder: Path, nominal: Any = np.zeros_like) -> None:
        self._nominal = nominal  # the feed-forward without a model, for a pose
        edgeelm_export.export(model, folder, "c")
        make = ["make", "-s", "-C", str(Path(__file__).parent), f"EXPORT={folder.resolve()}"]
        subprocess.run(make, check=True)
        image = folder / "firmware.elf"
        sizes = subprocess.check_output(["arm-none-eabi-size", image]).splitlines()[1].split()
        code, data, zeros = map(int, sizes[:3])
        self.flash, self.static_ram = code + data, data + zeros - 6 * 1024
        self.instructions: list[float] = []
        self.status: list[list[float]] = []
        self._reader = frames.FrameReader()
        pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._qemu: Any = subprocess.Popen([*_QEMU.split(), image], bufsize=0, **pipes)

    def __enter__(self) -> "Firmware":
        try:
            self._receive()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._qemu.kill()
        self._qemu.communicate()

    def _receive(self) -> tuple[float, ...]:
        while select.select([self._qemu.stdout], [], [], 60)[0]:
            data = self._qemu.stdout.read(4096)
            for frame in self._reader.feed(data):
                return frame.values
            if not data:
                break
        self._qemu.kill()
        raise RuntimeError(f"The firmware has stopped. QEMU said: {self._qemu.stderr.read()}")

    def ask(self, kind: int, values: Any = (), t: float = 0.0) -> tuple[float, ...]:
        self._qemu.stdin.write(
            frames.encode_values(kind, len(self.instructions), round(t * 1e6), values)
        )
        return self._receive()

    def step(self, t: float, measured: np.ndarray, age: float, target: np.ndarray) -> np.ndarray:
        """The torque for measured q, qd and tau, and a target's q, qd and qdd."""
        nominal = self._nominal(target[: len(target) // 3])
        *torque, state, contacts, kg, ticks = self.ask(
            frames.SAMPLE, [*measured, age, *target, *nominal], t
        )
        self.status.append([state, contacts, kg])
        self.instructions.append(ticks * _INSTRUCTIONS_PER_TICK)
        return np.array(torque)

    def __call__(self, measured: Any, desired: Any) -> np.ndarray:
        row = measured.row[1:] * (1.0 if measured.fresh else np.nan)
        return self.step(measured.t, row, desired.t - measured.t, np.concatenate(desired[1:]))

    @property
    def stack(self) -> int:
        """The most that has been in use, in bytes."""
        return int(self.ask(STACK)[0])


def closed_loop(model: edgeelm.ArmModel, scenario: Any, seconds: float) -> dict[str, float]:
    """The last second's RMS tracking error, beside PD's at the same gains; events; and the cost."""
    simulation, twin = (edgeelm_sim.Simulation(scenario, seed=1) for _ in range(2))
    pd = edgeelm_sim.GravityPD(twin)
    with (
        tempfile.TemporaryDirectory() as folder,
        Firmware(model, Path(folder), pd.nominal.torque) as firmware,
    ):
        firmware.ask(GAINS, [*pd.feedback.kp, *pd.feedback.kd])
        simulation.run(firmware, seconds - 1), twin.run(pd, seconds - 1)
        error = simulation.run(firmware, 1).rms_error()
        return {
            "firmware error [mrad]": 1e3 * error,
            "PD error [mrad]": 1e3 * twin.run(pd, 1).rms_error(),
            "contacts": firmware.status[-1][1],
            "payload [kg]": firmware.status[-1][2],
            "median instructions": float(np.median(firmware.instructions)),
            "most instructions": max(firmware.instructions),
            "RAM [bytes]": firmware.static_ram + firmware.stack,
            "flash [bytes]": firmware.flash,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="learned from a log of the same robot")
    parser.add_argument("--robot", default="arm6", help="a built-in arm, robot file or scenario")
    parser.add_argument("--seconds", type=float, default=4.0)
    args = parser.parse_args()
    for name, value in closed_loop(edgeelm.load(args.model), args.robot, args.seconds).items():
        print(f"{name:24}{value:.6g}")
