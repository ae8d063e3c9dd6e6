"""Where bytes come from: a serial port or pyserial URL, UDP, or standard input."""

import os
import queue
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import serial

from edgeelm.errors import StreamError

_READ, _TERMINAL_FULL = 2**16, 4000
_UDP_BUFFER = 2**22
_CAN_SELECT = os.name == "posix"  # on any file; Windows selects only sockets
_STEADY, _SILENT = 3, 0.5  # a UDP sender is the device after so many samples, until so long silent
_MOST_UNWRITTEN = 256  # replies


class Source:
    """`read` raises EOFError at the end, and OSError if the device has gone but may come back."""

    name: str
    baud: int | None = None
    patience = float("inf")  # how long a device that has gone is waited for [s]
    can_wait = False  # for its replies to be taken
    sender: Any = None  # of what was read last, where there can be several
    asker: Any = None  # the sender of what is being answered
    ignored: Any = None  # a sender that spoke beside the device

    def read(self, timeout: float) -> bytes:
        """What has come, as soon as anything has; nothing after `timeout` seconds."""
        raise NotImplementedError

    def write(self, data: bytes) -> int:
        """Send what fits without waiting, and return how many bytes that was."""
        raise NotImplementedError

    def keep_sender(self) -> None:
        """Say that what `asker` sent has given a sample."""

    def open(self) -> None:
        """Connect, or connect again after `close`."""

    def close(self) -> None:
        """Let go of the device."""


def _ended(data: bytes) -> bytes:
    """The end of a datagram or a file also ends its last line."""
    return data if data.endswith((b"\n", b"\0")) else data + b"\n"


class Pipe(Source):
    """Standard input or a named pipe, with replies on standard output."""

    can_wait = True  # a file or a pipe should get every reply

    def __init__(self, path: str) -> None:
        self._path, self._last = path, b"\n"
        self.name = "standard input" if path == "-" else path

    def open(self) -> None:
        self._file = os.dup(0) if self._path == "-" else os.open(self._path, os.O_RDONLY)
        if not _CAN_SELECT:
            self._chunks: queue.Queue[bytes] = queue.Queue(16)
            Thread(target=self._pump, name="edgeelm input", daemon=True).start()

    def _pump(self) -> None:
        with suppress(OSError):
            while data := os.read(self._file, _READ):
                self._chunks.put(data)
        for _ in range(2):  # one ends the last line, and one the stream
            self._chunks.put(b"")

    def close(self) -> None:
        if _CAN_SELECT:  # or else closing would wait for the thread's read
            os.close(self._file)

    def read(self, timeout: float) -> bytes:
        if _CAN_SELECT and not select.select([self._file], [], [], timeout)[0]:
            return b""
        try:
            data = os.read(self._file, _READ) if _CAN_SELECT else self._chunks.get(timeout=timeout)
        except queue.Empty:
            return b""
        data = data or _ended(self._last)[1:]
        if not data:
            raise EOFError
        self._last = data[-1:]
        return data

    def write(self, data: bytes) -> int:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return len(data)


class Udp(Source):
    """Listens on loopback unless a host is named. A reply goes to the sender of its sample.

    Once one sender gives samples steadily, the others are heard only if it falls silent, as when
    the device restarts on another port.
    """

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = int(parts.netloc) if parts.netloc.isdecimal() else parts.port
            host = "127.0.0.1" if parts.netloc.isdecimal() else parts.hostname or "127.0.0.1"
        except ValueError:
            port = None
        if port is None or port > 65535:
            raise StreamError(f"{url} names no port. Write it as udp://:47269 or udp://HOST:47269.")
        self._address, self.name = (host, port), url
        self._unread: deque[tuple[bytes, Any]] = deque()
        self._aside: deque[tuple[bytes, Any]] = deque(maxlen=1024)
        self._askers: deque[Any] = deque(maxlen=2 * _STEADY)  # of the latest samples
        self._device: Any = None
        self._heard_at = 0.0

    def open(self) -> None:
        host = self._address[0]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER)
        self._socket.setblocking(False)
        self._socket.bind(self._address)
        self.name = f"udp://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def read(self, timeout: float) -> bytes:
        if not self._unread and select.select([self._socket], [], [], timeout)[0]:
            with suppress(BlockingIOError, ConnectionError):
                while len(self._unread) < 1024:
                    self._unread.append(self._socket.recvfrom(_READ))
        data = bytearray()
        while self._unread and len(data) < _READ:
            sender = self._unread[0][1]
            if self._device not in (None, sender):
                self._aside.append(self._unread.popleft())
                continue
            if data and sender != self.sender:
                break
            self.sender = sender
            data += _ended(self._unread.popleft()[0])
            self._heard_at = time.monotonic()
            if self._aside:
                self.ignored = self._aside[0][1]
                self._aside.clear()
        if self._aside and time.monotonic() - self._heard_at > _SILENT:
            self._unread.extendleft(reversed(self._aside))
            self._aside.clear()
            self._askers.clear()
            self._device = None
        return bytes(data)

    def keep_sender(self) -> None:
        if self._device is None:
            self._askers.append(self.asker)
            self._device = self.asker if self._askers.count(self.asker) >= _STEADY else None

    def write(self, data: bytes) -> int:
        return self._socket.sendto(data, self.asker)

    def close(self) -> None:
        self._socket.close()


class Port(Source):
    """Anything that pyserial opens. Devices and sockets are then read without it, in bulk."""

    def __init__(self, url: str, baud: int, reset: bool) -> None:
        self._reset = reset
        self.name, self._is_socket = url, url.lower().startswith("socket://")
        self.baud, self._baud = None if self._is_socket else baud, baud
        self._direct = _CAN_SELECT and (self._is_socket or "://" not in url)
        # A pseudo-terminal never comes back: its name goes to the next program that opens one.
        self._once = url.startswith("/dev/pts/")
        if self._is_socket:
            self.patience = 3.0
        self._port: Any = None

    def open(self) -> None:
        port = serial.serial_for_url(
            self.name, self._baud, timeout=0.01, exclusive=True, do_not_open=True
        )
        # Opening would throw away what has come already, which is often the header.
        port.reset_input_buffer = port._reset_input_buffer = lambda: None
        # An Arduino resets as DTR rises. Windows can open a port without that. POSIX always raises
        # it, but can leave it high on closing, so that only the first opening resets the board.
        if not self._reset and not _CAN_SELECT:
            port.dtr = port.rts = False
        port.open()
        self._port = port
        if not self._reset and self._direct and not self._is_socket:
            _keep_lines_high(port.fileno())
        if not self._direct:  # pyserial's writes wait, and some of its ports take no time-out
            self._replies: queue.Queue[bytes | None] = queue.Queue()
            arguments = port, self._replies
            Thread(target=_write_all, args=arguments, name="edgeelm replies", daemon=True).start()
        self._descriptors = [port.fileno()] if self._direct else []
        if self._is_socket:
            port._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with suppress(ValueError, NotImplementedError, AttributeError):  # not every driver has it
            port.set_low_latency_mode(True)

    def read(self, timeout: float) -> bytes:
        if not self._direct:
            return self._port.read(self._port.in_waiting or 1)
        try:
            if not select.select(self._descriptors, (), (), timeout)[0]:
                return b""
            if data := os.read(self._descriptors[0], _READ):
                return data if len(data) < _TERMINAL_FULL else self._with_the_rest(data)
        except BlockingIOError:
            return b""
        except OSError:
            pass
        raise EOFError if self._once else ConnectionError

    def _with_the_rest(self, data: bytes) -> bytes:
        """A terminal hands over 4 KB at a time, and larger batches are learned faster."""
        with suppress(OSError):
            while len(data) < _READ and (more := os.read(self._descriptors[0], _READ)):
                data += more
        return data

    def write(self, data: bytes) -> int:
        if self._direct:
            return os.write(self._descriptors[0], data)
        if self._replies.qsize() >= _MOST_UNWRITTEN:
            return 0
        self._replies.put(data)
        return len(data)

    def close(self) -> None:
        port, self._port = self._port, None
        if port is not None:
            if not self._direct:
                self._replies.put(None)
            with suppress(OSError):
                port.close()


def _write_all(port: Any, replies: "queue.Queue[bytes | None]") -> None:
    with suppress(Exception):  # whatever a closed port raises; reading reports a lost one
        for reply in iter(replies.get, None):
            port.write(reply)


def _keep_lines_high(descriptor: int) -> None:
    import termios

    settings = termios.tcgetattr(descriptor)
    settings[2] &= ~termios.HUPCL
    termios.tcsetattr(descriptor, termios.TCSANOW, settings)


def is_pipe(name: str) -> bool:
    return name == "-" or Path(name).is_fifo()


def is_log(name: str) -> bool:
    """Whether a source is a file to replay, and not something to listen to."""
    return name != "-" and (Path(name).is_file() or Path(name).is_dir())


def open_source(name: str, baud: int, reset: bool = True) -> Source:
    """Open `-`, `udp://[HOST]:PORT`, a serial port or a pyserial URL."""
    is_udp = name.lower().startswith("udp://")
    source = Pipe(name) if is_pipe(name) else Udp(name) if is_udp else Port(name, baud, reset)
    try:
        source.open()
    except (OSError, ValueError, OverflowError) as error:
        raise StreamError(f"Cannot open {name}: {_explain(error, name)}") from None
    return source


def _explain(error: Exception, name: str) -> str:
    from serial.tools.list_ports import comports

    code = getattr(error, "errno", None)
    cause = os.strerror(code) if code and code > 0 else str(error).rstrip(".")
    if "://" in name:
        return f"{cause}. Check the address, and that nothing else has taken it."
    if isinstance(error.__context__, PermissionError):
        return f"{cause}. On Linux, join its group (usermod -aG dialout $USER) and log in again."
    if isinstance(error.__context__, BlockingIOError) or "busy" in cause:
        return "another program has it open. Close that program, such as a serial monitor."
    ports = ", ".join(port.device for port in comports()) or "none"
    return f"{cause}. Give a log, a serial port (found: {ports}), udp://:PORT, a URL or -."
