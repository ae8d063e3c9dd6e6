"""Checkpoints and the record of samples, each written by a thread so that the loop never waits."""

import glob
import gzip
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from typing import Any

from edgeelm.atomic import replacing
from edgeelm.errors import StreamError
from edgeelm.logs.write import header_line
from edgeelm.models.file import archive
from edgeelm.streams.history import History

_RECORD_EVERY = 0.25  # [s]


def make_room(path: Path) -> None:
    """Find out now, and not an hour into the stream, whether the folder takes a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise StreamError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


class Checkpoints:
    """Saves after a second, and then after twice as long each time, up to `every` seconds."""

    def __init__(self, path: Path, every: float, note: Callable[[str], None]) -> None:
        self._path, self._every, self._note = path, every, note
        if path.is_file() or not path.exists():
            target = path.resolve()
            make_room(target)
            drafts = f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"
            for draft in target.parent.glob(drafts):  # left by a process that was killed
                draft.unlink(missing_ok=True)
        self._before = path.read_bytes() if path.is_file() else None
        self._pause, self._failing = min(1.0, every), False
        self._due: float | None = None
        self._writer = ThreadPoolExecutor(1, "edgeelm checkpoint")
        self._writing: Future = self._writer.submit(int)  # starts the thread

    def offer(self, model: Any, now: float) -> None:
        """Take a snapshot if one is due. Call it between steps."""
        if self._due is None:
            self._due = now + self._pause
        elif now >= self._due and self._writing.done():
            self._pause = min(2 * self._pause, self._every)
            self._due = now + self._pause
            self._writing = self._writer.submit(self._write_or_say, model.snapshot())

    def save(self, model: Any) -> None:
        """Write now, or raise a StreamError."""
        self._writing.result()
        self._write(model.snapshot())

    def undo(self) -> None:
        """Put back what was there before the first checkpoint."""
        self._writing.result()
        if self._before is not None:
            with replacing(self._path) as restored:
                restored.write(self._before)
        elif self._path.is_file():
            self._path.resolve().unlink()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, snapshot: dict[str, Any]) -> None:
        try:
            archive.write(self._path, snapshot)
        except OSError as error:
            kept = " The last good checkpoint is kept." if self._path.is_file() else ""
            raise StreamError(
                f"Cannot save {self._path}: {error.strerror}.{kept} Free some space on the disk."
            ) from None

    def _write_or_say(self, snapshot: dict[str, Any]) -> None:
        try:
            self._write(snapshot)
        except StreamError as error:
            if not self._failing:
                self._note(f"{error} Learning goes on.")
            self._failing = True
        else:
            if self._failing:
                self._note(f"Saved {self._path} again.")
            self._failing = False


class Recorder:
    """Appends the samples to a CSV log, so that a crash costs only the last moment of it.

    Attributes:
        failure: Why the record stopped early, if it did.
    """

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        if path.is_dir() or (path.is_file() and path.stat().st_size):
            raise StreamError(f"{path} exists. Record under another name, or remove it first.")
        make_room(path)
        self._path, self._note = path, note
        self._written, self._closing, self._wake = 0, False, Event()
        self._history: History | None = None
        self._thread = Thread(target=self._serve, name="edgeelm record", daemon=True)
        self.failure: str | None = None

    def start(self, columns: Sequence[str], history: History) -> None:
        if self._history is None:
            self._columns, self._history = columns, history
            self._thread.start()

    def make_room(self, rows: int) -> None:
        """Wait, if the disk is so far behind that `rows` more would overwrite unrecorded ones."""
        history = self._history
        while history and history.count + rows - self._written > history.size:
            if not self._thread.is_alive():
                return
            self._wake.set()
            time.sleep(0.001)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def _serve(self) -> None:
        try:
            with self._path.open("ab", buffering=0) as log:
                self._append(log, header_line(self._columns))
                while not self._closing:
                    self._wake.wait(_RECORD_EVERY)
                    self._wake.clear()
                    self._catch_up(log)
                self._catch_up(log)
        except OSError as error:
            self.failure = (
                f"Cannot write {self._path}: {error.strerror}. It ends after {self._written} "
                "samples. Free some space on the disk."
            )
            self._note(f"{self.failure} Learning goes on.")

    def _catch_up(self, log: io.FileIO) -> None:
        history: Any = self._history
        stop = history.count
        while self._written < stop:
            rows = history.between(self._written, min(stop, self._written + 1024))
            lines = [",".join(map(repr, row.tolist())) for row in rows[:, : len(self._columns)]]
            self._append(log, "\n".join([*lines, ""]).encode())
            self._written += len(rows)

    def _append(self, log: io.FileIO, text: bytes) -> None:
        """Add whole lines or nothing. Each piece of a gzipped log is a gzip file of its own."""
        data = gzip.compress(text, 1) if self._path.suffix.lower() == ".gz" else text
        size = self._path.stat().st_size
        try:
            while data:
                data = data[log.write(data) :]
        except OSError:
            if self._path.is_file():
                log.truncate(size)
            raise
