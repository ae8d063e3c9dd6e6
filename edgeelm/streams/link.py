"""A source that is drained even while its reader is busy, and reopened when it has gone."""

import time
from collections import deque
from threading import Event, Lock, Thread

from edgeelm.streams.sources import Source, open_source

MOST_BACKLOG = 2**22  # bytes; past it the sender waits, or the system drops data and loss shows
_STALLED, _RETRY_EVERY, _QUIET = 0.02, 0.2, 0.05  # [s]
_CHUNK_COST = 200  # bytes that a waiting chunk takes beyond its own


class Link:
    """The reader takes bytes straight from the source. Only while it stalls does a thread step in.

    Args:
        name: `-`, `udp://[HOST]:PORT`, a serial port or a pyserial URL; or a source that is open.
        baud: Of a serial port.
        reset: Let opening a serial port reset an Arduino.

    Attributes:
        received: Bytes so far.
        backlog: Bytes that wait to be read.
        unsent: Replies that were dropped because the device took none.
        reconnects: How often the device came back.
        gone_since: When the device went, on `time.monotonic`; None while it is there.
    """

    def __init__(self, name: str | Source, baud: int = 115200, reset: bool = True) -> None:
        self.source = name if isinstance(name, Source) else open_source(name, baud, reset)
        self.name = name if isinstance(name, str) else name.name
        self.received = self.backlog = self.unsent = self.reconnects = 0
        self.gone_since: float | None = None
        self._waiting: deque[tuple[float, bytes | None, object]] = deque()
        self._connected, self._ended, self._reading = True, False, False
        self._read_at = self._tried_at = 0.0
        self._unwritten = b""
        self._lock, self._closing = Lock(), Event()
        self._thread = Thread(target=self._stand_in, name="edgeelm backlog", daemon=True)
        self._thread.start()

    def read(self) -> tuple[float, bytes | None]:
        """When the next bytes came, and those bytes: none after 50 ms, or None at a break.

        Raises:
            EOFError: The stream is over.
        """
        if not self._waiting:
            self._reading = True
            with self._lock:
                data = b"" if self._waiting or self._ended else self._poll(_QUIET)
                self.source.asker = self.source.sender
            self._read_at, self._reading = time.monotonic(), False
            if data != b"":
                return self._read_at, data
        if self._waiting:
            with self._lock:
                arrival, data, self.source.asker = self._waiting.popleft()
                self.backlog -= len(data or b"") + _CHUNK_COST
            return arrival, data
        if self._ended:
            raise EOFError
        return self._read_at, b""

    def write(self, reply: bytes) -> None:
        """Send a reply whole, or not at all. Never waits for a device."""
        if self.source.can_wait:  # meanwhile the input is drained, or its writer may never read
            self.unsent += not self._send(reply)
            return
        with self._lock:
            if self._unwritten:
                self._unwritten = self._unwritten[self._send(self._unwritten) :]
            sent = 0 if self._unwritten else self._send(reply)
            if sent:
                self._unwritten = reply[sent:]
            else:
                self.unsent += 1

    def end(self) -> None:
        """Take what has come already, and no more."""
        with self._lock:
            if not self._ended:
                self._queue(self._poll(0.0))
            self._ended = True

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1.0)
        self.source.close()

    def _send(self, data: bytes) -> int:
        try:
            return self.source.write(data) if self._connected else 0
        except OSError:
            return 0

    def _poll(self, timeout: float) -> bytes | None:
        if self.gone_since and time.monotonic() - self.gone_since > self.source.patience:
            self._ended = True
        elif not self._connected:
            self._reconnect(timeout)
        else:
            try:
                if data := self.source.read(timeout):
                    self.reconnects += self.gone_since is not None
                    self.received, self.gone_since = self.received + len(data), None
                return data
            except EOFError:
                self._ended = True
            except OSError:
                # Closing comes first, or the device may return under another name.
                self.source.close()
                self._connected, self._unwritten = False, b""
                self.gone_since = self.gone_since or time.monotonic()
                return None
        return b""

    def _queue(self, data: bytes | None) -> None:
        if data != b"":
            self._waiting.append((time.monotonic(), data, self.source.sender))
            self.backlog += len(data or b"") + _CHUNK_COST

    def _reconnect(self, timeout: float) -> None:
        if time.monotonic() - self._tried_at < _RETRY_EVERY:
            return time.sleep(timeout)
        self._tried_at = time.monotonic()
        try:
            self.source.open()
        except (OSError, ValueError):
            return None
        self._connected = True

    def _stand_in(self) -> None:
        while not self._closing.wait(_STALLED):
            while self._is_needed():
                before = self.received
                with self._lock:
                    self._queue(self._poll(0.0))
                if self.received - before < 2048:
                    time.sleep(0.002)

    def _is_needed(self) -> bool:
        stalled = not self._reading and time.monotonic() - self._read_at > _STALLED
        over = self._ended or self._closing.is_set()
        return stalled and not over and self.backlog < MOST_BACKLOG
