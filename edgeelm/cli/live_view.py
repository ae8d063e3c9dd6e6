"""Show a running stream on standard error: redrawn in place on a terminal, else in plain lines."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from edgeelm.cli import terminal
from edgeelm.streams import Status, Stream

_REDRAW_EVERY, _LINE_EVERY = 0.5, 5.0  # [s]


def _facts(status: Status, rate: float) -> list[str]:
    """What there is to say, in up to three lines."""
    link = [f"{status.samples:,} samples", f"{rate:,.0f}/s"]
    link += [f"{status.lost:,} lost", f"{status.skipped:,} skipped"]
    rare = {"restarts": status.restarts, "reconnects": status.reconnects, "unsent": status.unsent}
    link += [f"{count:,} {name}" for name, count in rare.items() if count]
    timing = [f"{name} {value / 1000:.3g} ms" for name, value in status.latency_us.items()]
    timing += [f"{status.missed:,} missed"] if timing else []
    arm = [] if status.state is None else [status.state]
    if status.payload_kg is not None:
        arm += [f"payload {status.payload_kg:+.2f} +- {status.payload_uncertainty_kg:.2f} kg"]
    arm += [] if status.contacts is None else [f"{status.contacts} contacts"]
    return ["  ".join(part) for part in (link, timing, arm) if part]


def panel(status: Status, rate: float) -> list[str]:
    """The lines of the live view."""
    if not status.error:
        return _facts(status, rate)
    width = min(max(map(len, status.error)), 40)
    errors = [
        f"{name[:width]:{width}}  {error:10.3g}  {status.naive_error[name]:14.3g}"
        for name, error in status.error.items()
    ]
    return [*_facts(status, rate), "", f"{'':{width}}   RMS error  repeating last", *errors]


def plain_line(status: Status, rate: float) -> str:
    parts = _facts(status, rate)
    for label, errors in ("error", status.error), ("repeating last", status.naive_error):
        parts += [" ".join([label, *(f"{e:.3g}" for e in errors.values())])] if errors else []
    return " | ".join(parts)


class _View:
    """Drawn by hand: a layout library would keep the interpreter from the loop for milliseconds."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.done = stream, Event()
        self._in_place = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._height, self._samples, self._shown_at = 0, 0, time.monotonic()

    def run(self) -> None:
        with suppress(OSError):  # a terminal that has gone is no reason to stop learning
            while not self.done.wait(0.1):
                every = _REDRAW_EVERY if self._in_place else _LINE_EVERY
                self._show_notes()
                if time.monotonic() - self._shown_at >= every:
                    self._show_status()
            self._show_notes()
            self._erase()

    def _erase(self) -> None:
        if self._height:
            sys.stderr.write(f"\r\x1b[{self._height}A\x1b[J")
            sys.stderr.flush()
            self._height = 0

    def _show_notes(self) -> None:
        while self._stream.notes:
            self._erase()
            terminal.note([self._stream.notes.popleft()])

    def _show_status(self) -> None:
        status, now = self._stream.status(), time.monotonic()
        rate = max(status.samples - self._samples, 0) / (now - self._shown_at)
        self._samples, self._shown_at = status.samples, now
        if not self._in_place:
            return terminal.note([plain_line(status, rate)])
        columns, rows = os.get_terminal_size(sys.stderr.fileno())
        lines = [line[: (columns or 80) - 1] for line in panel(status, rate)[: (rows or 24) - 1]]
        self._erase()
        terminal.note(lines)
        self._height = len(lines)
        return None


@contextmanager
def watching(stream: Stream) -> Iterator[None]:
    """Show the stream from a thread, so that a slow terminal never holds up the loop."""
    view = _View(stream)
    thread = Thread(target=view.run, name="edgeelm view", daemon=True)
    thread.start()
    try:
        yield
    finally:
        view.done.set()
        thread.join()
