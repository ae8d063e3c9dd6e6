"""Keep the loop punctual, and measure how punctual it is."""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from edgeelm.errors import StreamError

_BINS_PER_OCTAVE, _OCTAVES = 16, 32
_SWITCH_INTERVAL = 5e-5  # how long another thread may keep the loop from the interpreter [s]


@contextmanager
def punctual(priority: int | None, core: int | None) -> Iterator[None]:
    """Favour this thread. Threads that are running already keep their priority and cores."""
    with ExitStack() as undo:
        undo.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL)
        undo.callback(gc.unfreeze)
        gc.freeze()  # a full collection of Numba's objects takes tens of milliseconds
        if priority is not None or core is not None:
            _schedule(priority, core, undo)
        yield


def _schedule(priority: int | None, core: int | None, undo: ExitStack) -> None:
    if sys.platform != "linux":
        raise StreamError("--priority and --core work on Linux only. Leave them out.")
    if core is not None:
        cores = os.sched_getaffinity(0)
        try:
            os.sched_setaffinity(0, [core])
        except (OSError, ValueError, OverflowError):
            raise StreamError(f"There is no core {core}. Choose from {sorted(cores)}.") from None
        undo.callback(os.sched_setaffinity, 0, cores)
    if priority is not None:
        before = os.sched_getscheduler(0), os.sched_getparam(0)
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
        except OSError as error:
            raise StreamError(
                f"Cannot take real-time priority {priority}: {error.strerror}. Allow it with an "
                "rtprio line in /etc/security/limits.conf, or leave --priority out."
            ) from None
        undo.callback(os.sched_setscheduler, 0, *before)


class Latencies:
    """A histogram of fixed size, good to 4%. `missed` samples took longer than their period."""

    def __init__(self) -> None:
        self._bins = [0] * (_BINS_PER_OCTAVE * _OCTAVES)
        self.missed, self._longest = 0, 0.0

    def add(self, seconds: float, period: float, samples: int = 1) -> None:
        place = int(_BINS_PER_OCTAVE * math.log2(1 + seconds * 1e6))
        self._bins[min(place, len(self._bins) - 1)] += samples
        if seconds > self._longest:
            self._longest = seconds
        if seconds > period:
            self.missed += samples

    def percentiles(self) -> dict[str, int]:
        """In microseconds, rounded up."""
        below = np.cumsum(self._bins)
        if not below[-1]:
            return {}
        places = np.searchsorted(below, np.multiply([0.5, 0.99, 0.999, 1.0], below[-1]))
        values = np.minimum(2 ** ((places + 1) / _BINS_PER_OCTAVE) - 1, self._longest * 1e6)
        return dict(zip(("p50", "p99", "p99.9", "max"), map(math.ceil, values), strict=True))
