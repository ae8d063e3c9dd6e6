"""Measure `edgeelm stream` on a 7-joint arm, through a pseudo-terminal. Linux only.

python benchmarks/stream.py [throughput] [pace] [memory] [kills]

The first two run by default. The others take a few minutes each.
"""

import json
import os
import random
import select
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_sim
from edgeelm.streams import frames

NAMES = [f"{signal}{joint + 1}" for signal in ("q", "qd", "tau") for joint in range(7)]
CSV, TELEPLOT, BINARY = "CSV lines", "Teleplot", "Binary frames"
READLINE = """
import serial, sys, time
port = serial.Serial(sys.argv[1])
print(flush=True)
port.readline()
start = time.perf_counter()
for _ in range(1000):
    [float(cell) for cell in port.readline().split(b",")]
print(1000 / (time.perf_counter() - start))
"""


class Wire:
    """Simulated motion at 1 kHz, repeated with the clock running on."""

    def __init__(self, kind, motion):
        self.binary = kind == BINARY
        if self.binary:
            self.header = frames.encode_names(NAMES)
            self.payloads = [row.astype("<f4").tobytes() for row in motion]
            return
        if kind == CSV:
            self.header = ",".join(["micros", *NAMES]).encode() + b"\n"
            form = "@000" + ",%.6f" * len(NAMES) + "\n"
        else:
            self.header, form = b"", "".join(f">{name}:@:%.6f\n" for name in NAMES)
        self.payloads = [(form % tuple(row)).encode() for row in motion]

    def sample(self, k):
        payload = self.payloads[k % len(self.payloads)]
        if self.binary:
            return frames.encode(frames.SAMPLE, k, 1000 * k, payload)
        return payload.replace(b"@", b"%d" % k)

    def samples(self, start, stop):
        return b"".join(map(self.sample, range(start, stop)))


class Run:
    """The command, listening to a new pseudo-terminal."""

    def __init__(self, *options):
        self.folder = tempfile.TemporaryDirectory()
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        command = ["stream", os.ttyname(self.slave), "-o", "arm.elm", "--json", *map(str, options)]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "edgeelm", *command],
            cwd=self.folder.name,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        next(line for line in self.process.stderr if line.startswith(b"Listening"))
        time.sleep(2)  # for the growth process to start

    def send(self, data):
        view = memoryview(data)
        while view:
            view = view[os.write(self.master, view) :]

    def cpu(self):
        """Seconds used by the command with all its threads, and by its growth process."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        pids = [self.process.pid, *(pid for task in tasks for pid in task.read_text().split())]
        fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
        return np.array([int(f[11]) + int(f[12]) for f in fields]) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def wait_for_save(self, total):
        """The time and the CPU used when the model that holds `total` samples was saved."""
        path, seen = Path(self.folder.name, "arm.elm"), None
        while True:
            if path.exists() and seen != (seen := path.stat().st_mtime_ns):
                now, cpu, model = time.perf_counter(), self.cpu(), edgeelm.load(path)
                if model.samples + model.skipped == total:
                    return now, cpu
            time.sleep(0.005)

    def end(self):
        result = json.loads(self.process.communicate()[0])
        os.close(self.master)
        os.close(self.slave)
        self.folder.cleanup()
        return result


def readline_rate(wire):
    master, slave = os.openpty()
    reader = subprocess.Popen(
        [sys.executable, "-c", READLINE, os.ttyname(slave)], stdout=subprocess.PIPE
    )
    reader.stdout.readline()
    with os.fdopen(master, "wb") as port:
        port.write(wire.header + wire.samples(0, 1000))
        port.flush()
        return float(reader.communicate()[0])


def throughput(wires, total=400_000):
    """From the first byte until the last sample is learned and saved."""
    columns = []
    for kind, wire in wires.items():
        data, run = wire.header + wire.samples(0, total), Run("--samples", total)
        start, before = time.perf_counter(), run.cpu()
        run.send(data)
        now, cpu = run.wait_for_save(total)
        result = run.end()
        columns.append(
            {
                f"{total:,} samples flat out": f"{round(total / (now - start), -3):,.0f}/s",
                "Lost or skipped": str(result["lost"] + result["skipped"]),
                "CPU for each, growth aside": f"{1e6 * (cpu - before)[0] / total:.0f} µs",
                "pyserial's `readline()` and `float()`, learning nothing": (
                    f"{readline_rate(wire):,.0f}/s" if kind == CSV else ""
                ),
            }
        )
    return columns


def pace(wires, total=15_000, first=3):
    """At 1 kHz with replies. The round trip is from the device's write until it has the reply."""
    columns = []
    for wire in wires.values():
        run, delays = Run("--reply", "--samples", total + first), []
        run.send(wire.header + wire.samples(0, first))
        time.sleep(0.5)
        os.read(run.master, 4096)
        samples = [wire.sample(k + first) for k in range(total)]
        start, before = time.perf_counter(), run.cpu()
        for k, sample in enumerate(samples):
            time.sleep(max(start + k / 1000 - time.perf_counter(), 0))
            if k == total - 1:
                loop, growth = (run.cpu() - before) / (time.perf_counter() - start)
            sent = time.perf_counter()
            run.send(sample)
            select.select([run.master], [], [])
            delays.append(1e6 * (time.perf_counter() - sent))
            os.read(run.master, 4096)
        inside, outside = run.end()["latency_us"], np.percentile(delays, [50, 99.9])
        columns.append(
            {
                f"Share of a core in the first {total // 1000} s at 1 kHz": f"{loop:.1%}",
                "The same for growth, which runs less and less often": f"{growth:.0%}",
                "Sample read to reply written: median, p99.9": (
                    f"{inside['p50']} µs, {inside['p99.9']} µs"
                ),
                "The device's round trip: median, p99.9": "{:.0f} µs, {:.0f} µs".format(*outside),
            }
        )
    return columns


def memory(wires, total=10_000_000):
    wire, run, sizes = wires[BINARY], Run("--samples", total), []
    run.send(wire.header)
    for start in range(0, total, 10_000):
        if start % (total // 10) == total // 20:
            sizes.append(round(run.megabytes()))
        run.send(wire.samples(start, start + 10_000))
    result = run.end()
    memory = f"{min(sizes)} to {max(sizes)} MB"
    return [{}, {}, {f"Memory over {result['samples']:,} samples": memory}]


def kills(wires, times=100):
    """Checkpoints follow one another without a pause, so that most kills land in one."""
    rng, data = random.Random(0), wires[BINARY].header + wires[BINARY].samples(0, 400)
    with tempfile.TemporaryDirectory() as folder:
        path, in_a_write, most = Path(folder, "arm.elm"), 0, 0
        edgeelm.ArmModel(7).save(path)
        command = [sys.executable, "-m", "edgeelm", "stream", "-", "--every", "0"]
        for _ in range(times):
            seen = path.stat().st_mtime_ns
            pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([*command, "--from", path, "-o", path], **pipes) as process:
                process.stdin.write(data)
                process.stdin.flush()
                while path.stat().st_mtime_ns == seen:
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 0.2))
                process.kill()
            drafts = len(list(Path(folder).glob(".*.tmp")))
            in_a_write, most = in_a_write + (drafts > 0), max(most, drafts)
            edgeelm.load(path)
    loaded = f"{times}, {in_a_write} of them in a write; at most {most} draft left"
    return [{}, {}, {"Kills after which the checkpoint loaded": loaded}]


if __name__ == "__main__":
    log = edgeelm_sim.simulate("arm7", seconds=30)
    motion = np.hstack([log.q, log.qd, log.tau])
    wires = {kind: Wire(kind, motion) for kind in (CSV, TELEPLOT, BINARY)}
    parts = {part.__name__: part for part in (throughput, pace, memory, kills)}
    print("| |", " | ".join(wires), "|\n|---|---|---|---|")
    for name in sys.argv[1:] or ["throughput", "pace"]:
        columns = parts[name](wires)
        for label in columns[-1]:
            print("|", label, "|", " | ".join(c.get(label, "") for c in columns), "|", flush=True)
