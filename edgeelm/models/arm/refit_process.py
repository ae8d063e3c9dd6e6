"""Run growth in a process of its own, where it cannot hold the control loop's GIL."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

import numpy as np

from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.robot.chain import Chain

# Ctrl-C is for the parent to handle. A session of its own would shield the process from that too,
# but Linux shares the CPU out among sessions, whatever their processes' priority.
_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from edgeelm.models.arm.refit_worker import main
main()
"""


@dataclass(frozen=True)
class RefitJob:
    """What growth needs. `rows` are laid out as in `edgeelm.kernels.arm.sample_buffer`."""

    rows: np.ndarray
    incumbent: Dynamics
    robot: Chain | None
    carrying: bool
    payload_changes: int
    tracking: bool
    memory: float
    dtype: str
    seed: int


@dataclass(frozen=True)
class Refit:
    """New dynamics, their brain's state, and their held-out error."""

    dynamics: Dynamics
    state: dict[str, np.ndarray]
    variance: np.ndarray
    lasting_variance: np.ndarray  # the part that is not white noise
    typical_torque: float
    same_chain: bool = True  # so that a payload's parameters keep their meaning
    payload_refuted: bool = False  # the stored rows are explained as well without any
    error_left: float = 1.0  # squared error over that of the dynamics before, in a typical joint


class _Worker:
    """One process for all models, and the thread that talks to it. Both end with the program."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.queue: SimpleQueue[tuple[RefitJob | None, Callable[..., Any], Future]] = SimpleQueue()
        Thread(target=self._serve, name="edgeelm growth", daemon=True).start()

    def _serve(self) -> None:
        process: Any = None
        while True:
            job, finish, future = self.queue.get()
            try:
                if process is None or process.poll() is not None:
                    process = _start_process()
                pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()
                result = pickle.load(process.stdout)
                if isinstance(result, Exception):
                    raise result
                future.set_result(result and finish(result))
            except Exception as error:
                future.set_exception(error)


def _start_process() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )


_worker: _Worker | None = None
_starting = Lock()


def submit(job: RefitJob | None, finish: Callable[[Refit], Any] = bool) -> Future:
    """Grow in the background, and `finish` the result there too. With no job, only get ready."""
    global _worker
    with _starting:
        if _worker is None or _worker.owner != os.getpid():  # a fork inherits no threads
            _worker = _Worker()
    future: Future = Future()
    _worker.queue.put((job, finish, future))
    return future
