"""The growth process: jobs come on standard input, from the parent alone, and results go back."""

import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from edgeelm.models.arm.refit import grow


def _yield_to_the_control_loop() -> None:
    """Give up any real-time priority and core pinning that the parent passed on."""
    with suppress(AttributeError, OSError):  # not on every system
        os.nice(10)
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, range(os.cpu_count() or 1))


def main() -> None:
    _yield_to_the_control_loop()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has gone
        while True:
            job = pickle.load(sys.stdin.buffer)
            try:
                result: Any = job and grow(job)
            except Exception as error:
                result = error
            pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
    os._exit(0)
