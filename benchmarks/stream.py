"""Measure `edgeelm stream` on a 7-joint arm, through a pseudo-terminal. Linux only.

python benchmarks/stream.py [throughput] [pace] [memory] [kills]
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
READLINE = """
import serial, sys, time
port = serial.Serial(sys.argv[1])
print(flush=True)
port.readline()
start = time.perf_counter()
for _ in range(3000):
    [float(cell) for cell in port.readline().split(b",")]
print(3000 / (time.perf_counter() - start))
"""


class Wire:
    """A minute of simulated motion at 1 kHz, repeated with the clock running on."""

    def __init__(self, binary, motion):
        self.binary = binary
        self.payloads = [
            row.astype("<f4").tobytes() if binary else b",".join(b"%.6f" % x for x in row)
            for row in motion
        ]
        text = ",".join(["micros", *NAMES]).encode() + b"\n"
        self.header = frames.encode_names(NAMES) if binary else text

    def sample(self, k):
        payload = self.payloads[k % len(self.payloads)]
        if self.binary:
            return frames.encode(frames.SAMPLE, k, 1000 * k, payload)
        return b"%d,%s\n" % (1000 * k % 2**32, payload)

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
        time.sleep(3)  # for the growth process to start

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
        port.write(wire.header + wire.samples(0, 3000))
        port.flush()
        return float(reader.communicate()[0])


def throughput(wires):
    """From the first byte until the last sample is learned and saved."""
    print(f"readline() and float(), nothing learned: {readline_rate(wires['text']):,.0f} samples/s")
    for total in 200_000, 1_000_000:
        for name, wire in wires.items():
            data, run = wire.header + wire.samples(0, total), Run("--samples", total)
            start, before = time.perf_counter(), run.cpu()
            run.send(data)
            now, cpu = run.wait_for_save(total)
            (loop, growth), result = cpu - before, run.end()
            print(
                f"{name}, {total:,} samples: {total / (now - start):,.0f} samples/s; "
                f"{1e6 * loop / total:.1f} us of CPU each, and {growth:.1f} s for growth in all; "
                f"{result['lost']} lost, {result['skipped']} skipped"
            )


def pace(wires, total=15_000):
    """At 1 kHz with replies. The delay is the device's: from its write until the reply is read."""
    priority = ["--priority", 50] if os.geteuid() == 0 else None
    for name, options in [("text", []), ("binary", []), ("binary", priority)]:
        if options is None:
            continue
        wire, run = wires[name], Run("--reply", "--samples", total + 1, *options)
        run.send(wire.header + wire.sample(0))
        os.read(run.master, 4096)
        samples, delays = [wire.sample(k + 1) for k in range(total)], []
        if options:  # the stand-in for the device must be punctual too
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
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
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        result, seen = run.end(), np.percentile(delays, [50, 99, 99.9, 100]).round()
        print(
            f"{name} {options}: {loop:.1%} of a core, and {growth:.1%} for growth; at the device "
            f"{seen.tolist()} us; in the command {result['latency_us']}, {result['missed']} missed"
        )


def memory(wires, total=10_000_000):
    wire, run, sizes = wires["binary"], Run("--samples", total), []
    run.send(wire.header)
    for start in range(0, total, 10_000):
        if start % (total // 10) == total // 20:
            sizes.append(round(run.megabytes()))
        run.send(wire.samples(start, start + 10_000))
    result = run.end()
    print(f"MB in the middle of each tenth: {sizes}")
    print({key: result[key] for key in ("samples", "skipped", "lost")})


def kills(wires, times=100):
    """Checkpoints follow one another without a pause, so that most kills land in one."""
    rng, data = random.Random(0), wires["binary"].header + wires["binary"].samples(0, 400)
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
    print(f"Loaded after each of {times} kills, {in_a_write} in a write. Most drafts: {most}.")


if __name__ == "__main__":
    log = edgeelm_sim.simulate("arm7", seconds=60)
    motion = np.hstack([log.q, log.qd, log.tau])
    wires = {"text": Wire(False, motion), "binary": Wire(True, motion)}
    parts = {part.__name__: part for part in (throughput, pace, memory, kills)}
    for name in sys.argv[1:] or parts:
        parts[name](wires)
