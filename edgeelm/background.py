"""Work in a child process, where it takes neither the GIL nor the core of a control loop."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import RLock, Thread
from typing import Any

from edgeelm.child_process import ChildProcess

_NICENESS = 10


class BackgroundCall:
    """A `Future` that survives a fork: a fork that asks for an unfinished call makes it anew."""

    def __init__(self, submit: Callable[[], Future]) -> None:
        self._submit, self._pid, self._submitted = submit, os.getpid(), submit()

    @property
    def _future(self) -> Future:
        if self._pid != os.getpid() and not self._submitted.done():
            self._pid, self._submitted = os.getpid(), self._submit()
        return self._submitted

    def done(self) -> bool:
        return self._future.done()

    def exception(self) -> BaseException | None:
        """Wait, and return what the call raised."""
        return self._future.exception()

    def result(self) -> Any:
        """Wait, and return or raise what the call did."""
        return self._future.result()


class BackgroundWorker:
    """A child process for `function` ("module:name"), and the thread that talks to it.

    Both start with the first call and end with the program. A child that has died is replaced.
    """

    def __init__(self, function: str) -> None:
        self._function = function
        self._queue: SimpleQueue | None = None
        self._child: ChildProcess | None = None
        self._starting = RLock()
        # Held while the thread has locks, such as Numba's, that a fork would inherit for ever.
        self._no_fork = RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: self._no_fork.acquire(),
                after_in_parent=lambda: self._no_fork.release(),
                after_in_child=self._forget,
            )

    def start(self) -> SimpleQueue:
        """Have the child get ready, without waiting for it."""
        with self._starting:
            if self._queue is None:
                self._queue = SimpleQueue()
                Thread(target=self._serve, args=[self._queue], name="edgeelm", daemon=True).start()
            return self._queue

    def submit(self, prepare: Callable[[], Any], finish: Callable[[Any], Any]) -> BackgroundCall:
        """Compute `finish(function(prepare()))`. Those two run here, in the worker's thread."""
        return BackgroundCall(partial(self._enqueue, prepare, finish))

    def _enqueue(self, prepare: Callable[[], Any], finish: Callable[[Any], Any]) -> Future:
        future: Future = Future()
        self.start().put((prepare, finish, future))
        return future

    def _forget(self) -> None:
        """A fork inherits no threads, and must not talk to its parent's child."""
        if self._child is not None:
            self._child.disown()
        self._queue, self._child, self._starting, self._no_fork = None, None, RLock(), RLock()

    def _living_child(self) -> ChildProcess:
        with self._no_fork:
            if self._child is None or not self._child.alive:
                self._child = ChildProcess(self._function)
                with suppress(AttributeError, OSError):  # not on every system
                    niceness = max(os.nice(0), _NICENESS)
                    os.setpriority(os.PRIO_PROCESS, self._child.pid, niceness)
            return self._child

    def _serve(self, queue: SimpleQueue) -> None:
        _step_aside()
        with suppress(OSError):  # the first call tries again, and reports it
            self._living_child()
        while True:
            prepare, finish, future = queue.get()
            try:
                result = self._living_child().call(prepare())
                with self._no_fork:
                    future.set_result(finish(result))
            except Exception as error:
                with self._no_fork:
                    future.set_exception(error)


def _step_aside() -> None:
    """Leave a pinned control loop's cores, and have children born without real-time priority.

    See sched(7). Both settings are this thread's alone. It keeps its own priority, since it holds
    the GIL at times, and the loop would wait for whatever preempted it then.
    """
    if sys.platform != "linux":
        return
    policy, cores = os.sched_getscheduler(0), os.sched_getaffinity(0)
    real_time = policy & ~os.SCHED_RESET_ON_FORK in (os.SCHED_FIFO, os.SCHED_RR)
    if real_time or len(cores) == 1:
        with suppress(OSError):  # there may be no other core
            os.sched_setaffinity(0, set(range(os.cpu_count() or 1)) - cores)
    if real_time:
        with suppress(OSError):
            os.sched_setscheduler(0, policy | os.SCHED_RESET_ON_FORK, os.sched_getparam(0))
