"""Call a function in a child process: the one way that edgeelm does so.

`multiprocessing` would either fork a process that has threads, or run the user's script again.
Here a fresh interpreter imports one function, and arguments and results are pickled over pipes.
"""

import os
import pickle
import pkgutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"
_FEW_THREADS = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "2"}
_PROTOCOL = 5  # passes a contiguous array through without a copy on either side


class ChildProcess:
    """A process that answers calls to `function`, named as "module:name", one at a time.

    It ends with `close`, or with this process. `quiet` discards what it prints on standard error.
    """

    def __init__(self, function: str, *, quiet: bool = False) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, function, *_import_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env=os.environ | _FEW_THREADS,
        )
        self.pid = self._process.pid
        self._requests: Any = self._process.stdin
        self._replies: Any = self._process.stdout

    @property
    def alive(self) -> bool:
        return not self._replies.closed and self._process.poll() is None

    def call(self, *arguments: Any) -> Any:
        """Return or raise what the function does. Raises ChildProcessError if the child dies."""
        try:
            _send(arguments, self._requests)
            result, error = pickle.load(self._replies)
        except BaseException as cause:
            self.close()  # half a message is left in a pipe
            if isinstance(cause, EOFError | OSError | pickle.UnpicklingError):
                status = self._process.returncode
                raise ChildProcessError(f"the child process ended with status {status}") from None
            raise
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """End the child, and wait until it has cleaned up."""
        self._process.terminate()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()
        self._process.wait()

    def disown(self) -> None:
        """In a fork, let go of the pipes. Their buffers may be locked by a thread that is gone."""
        self._requests.raw.close()
        self._replies.raw.close()


def _import_path() -> list[str]:
    """This process's, with the working folder last, so that a `signal.py` there hides nothing."""
    package_root = Path(__file__).resolve().parents[1]

    def is_working_folder(entry: str) -> bool:
        with suppress(OSError):
            return Path(entry).samefile(".") and not package_root.samefile(".")
        return False

    return sorted(map(str, sys.path), key=is_working_folder)


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, _PROTOCOL)
    pipe.flush()


def _serve() -> None:
    """The child's side."""
    # Ctrl-C is for the parent to handle. A session of its own would shield the child from that too,
    # but Linux shares the CPU out among sessions, whatever their processes' priority.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that temporary files are removed
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # a library's prints would garble the replies
    function = pkgutil.resolve_name(sys.argv[1])
    reply: tuple[Any, Exception | None]
    with suppress(EOFError, OSError, pickle.UnpicklingError, SystemExit):  # the parent has gone
        while True:
            arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = function(*arguments), None
            except Exception as error:
                reply = None, error
            _send(reply, replies)
    os._exit(0)
