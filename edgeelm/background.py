"""Work in a child process, where it takes neither the GIL nor the core of a control loop."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, RLock, Thread
from typing import Any

from edgeelm.child_process import ChildProcess

_NICENESS = 10


class BackgroundCall:
    """Like a `Future`, which would take a control loop several steps' time to make.

    It survives a fork: a fork that asks for an unfinished call makes it anew.
    """

    def __init__(
        self, worker: "BackgroundWorker", prepare: Callable[[], Any], finish: Callable[[Any], Any]
    ) -> None:
        self._worker, self.prepare, self.finish = worker, prepare, finish
        self._queue: SimpleQueue | None = None
        self._outcome: tuple[Any, Exception | None] | None = None
        self._running = Lock()
        self._running.acquire()

    def start(self) -> "BackgroundCall":
        """Wake the worker, unless this process has done so already."""
        if self._outcome is None and self._queue is not (queue := self._worker.start()):
            self._queue = queue
            queue.put(self)
        return self

    def end(self, result: Any, error: Exception | None) -> None:
        self._outcome = result, error
        self._running.release()

    def done(self) -> bool:
        return self.start()._outcome is not None

    def _wait(self) -> tuple[Any, Exception | None]:
        if not self.done():
            with self._running:
                pass
        assert self._outcome is not None
        return self._outcome

    def exception(self) -> Exception | None:
        """Wait, and return what the call raised."""
        return self._wait()[1]

    def result(self) -> Any:
        """Wait, and return or raise what the call did."""
        result, error = self._wait()
        if error is not None:
            raise error
        return result


class BackgroundWorker:
    """A child process for `function` ("module:name"), and the thread that talks to it.

    Both start with the first call and end with the program. A child that has died is replaced.
    One that is `polite` keeps off a control loop's core and priority.
    """

    def __init__(self, function: str, polite: bool = True) -> None:
        self._function, self._polite = function, polite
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
        if self._queue is not None:
            return self._queue
        with self._starting:
            if self._queue is None:
                self._queue = SimpleQueue()
                Thread(target=self._serve, args=[self._queue], name="edgeelm", daemon=True).start()
            return self._queue

    def submit(self, prepare: Callable[[], Any], finish: Callable[[Any], Any]) -> BackgroundCall:
        """Compute `finish(function(prepare()))`. Those two run here, in the worker's thread."""
        return BackgroundCall(self, prepare, finish).start()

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
                    niceness = max(os.nice(0), _NICENESS) if self._polite else os.nice(0)
                    os.setpriority(os.PRIO_PROCESS, self._child.pid, niceness)
            return self._child

    def _serve(self, queue: SimpleQueue) -> None:
        if self._polite:
            _step_aside()
        with suppress(OSError):  # the first call tries again, and reports it
            self._living_child()
        while True:
            call = queue.get()
            try:
                result = self._living_child().call(call.prepare())
                with self._no_fork:
                    call.end(call.finish(result), None)
            except Exception as error:
                with self._no_fork:
                    call.end(None, error)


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
