import os
import select
import subprocess
import sys
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest


class Terminal:
    """The device's end of a pseudo-terminal."""

    def __init__(self):
        self.master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self.master, False)
        self.path = os.ttyname(self._slave)

    def send(self, data):
        data = memoryview(data)
        while data:
            assert select.select([], [self.master], [], 120)[1], "nothing reads the port"
            with suppress(BlockingIOError):
                data = data[os.write(self.master, data) :]

    def receive(self, end):
        data = b""
        while not data.endswith(end):
            assert select.select([self.master], [], [], 120)[0], "no reply"
            data += os.read(self.master, 65536)
        return data

    def unplug(self):
        if self.master is not None:
            os.close(self.master)
            os.close(self._slave)
            self.master = None


@pytest.fixture
def plug():
    """Makes terminals, and closes them afterwards."""
    made = []
    yield lambda: made.append(Terminal()) or made[-1]
    for terminal in made:
        terminal.unplug()


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 120  # the first test to run compiles the kernels
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait


@pytest.fixture
def start(until):
    """Runs a stream in a thread. Returns the future of its status, once it listens."""
    streams = []
    with ThreadPoolExecutor() as pool:

        def run(stream, **options):
            streams.append(stream)
            future = pool.submit(stream.run, **options)
            until(lambda: stream.notes or future.done())
            return future

        yield run
        for stream in streams * 2:
            stream.stop()


@pytest.fixture
def command(tmp_path):
    """Starts `edgeelm` in the test's folder."""
    processes = []

    def launch(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        line = [sys.executable, "-m", "edgeelm", *map(str, arguments)]
        processes.append(subprocess.Popen(line, cwd=tmp_path, **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def pendulum():
    """t, q, qd, qdd and tau of one joint at 200 Hz, exact in float32 and in microseconds."""
    t = np.arange(10_000) * 5000 * 1e-6
    parts = [(0.8, 1.1), (0.4, 2.9)]
    q, qd, qdd = (sum(a * w**k * np.sin(w * t + k * np.pi / 2) for a, w in parts) for k in range(3))
    tau = 0.5 * qdd + 0.3 * qd + 4 * np.sin(q) + np.random.default_rng(0).normal(0, 0.01, len(t))
    return np.column_stack([t, np.column_stack([q, qd, qdd, tau]).astype(np.float32)])
