"""Say what is wrong with a link, once each time that it goes wrong."""

from collections.abc import Callable

from edgeelm.streams.link import Link

_PATIENCE = 3.0  # [s]
_BITS_PER_BYTE = 10
_USUAL_BAUDS = (19200, 57600, 115200, 230400, 460800, 921600, 2_000_000, 3_000_000)


def unrecognised(link: Link, held: bytes | bytearray) -> str:
    """Why bytes gave no samples."""
    if not held:
        return f"Nothing has come from {link.source.name}. Check that the device is sending."
    baud = link.source.baud
    is_text = 10 * sum(9 <= byte < 127 for byte in held[-200:]) > 9 * len(held[-200:])
    fix = "Send lines of numbers or binary frames, as in docs/wire-formats.md."
    if baud and not is_text:
        fix = f"Is the device at {baud} baud? Give its rate with --baud."
    return f"{link.source.name} sends {bytes(held[-40:])!r}, which is no known format. {fix}"


class Health:
    """Is told of the link's state about once a second."""

    def __init__(self, link: Link, note: Callable[[str], None], now: float) -> None:
        self._link, self._note = link, note
        self._before = now, 0, 0, 0
        self._sample_at, self._said, self._full = now, "", 0

    def check(self, now: float, samples: int, missing: int, held: bytearray) -> None:
        """`samples` have come so far, and `missing` more were sent. `held` bytes gave none."""
        link, state = self._link, (now, self._link.received, samples, missing)
        seconds, size, came, lacked = (a - b for a, b in zip(state, self._before, strict=True))
        self._before, trouble = state, ""
        self._sample_at = now if came else self._sample_at
        if link.gone_since is not None:
            trouble = "gone"
        elif now - self._sample_at > _PATIENCE:
            trouble = "unrecognised" if size or not samples else "silent"
        if trouble != self._said:
            self._said = trouble
            self._note(
                {
                    "gone": f"{link.source.name} has gone. Waiting for it to come back.",
                    "silent": f"{link.source.name} has stopped sending.",
                    "unrecognised": unrecognised(link, held),
                    "": "Samples are coming.",
                }[trouble]
            )
        if came and link.source.baud:
            self._check_baud(link.source.baud, size / seconds, came / seconds, lacked / seconds)

    def _check_baud(self, baud: int, bytes_per_s: float, rate: float, shortfall: float) -> None:
        # Native USB ignores the baud rate, so only a flow that sits at the limit shows one.
        if not 0.9 < bytes_per_s * _BITS_PER_BYTE / baud < 1.05:
            self._full = 0 if self._full < 2 else self._full
            return
        self._full += 1
        if self._full == 2:
            needed = baud * (rate + max(shortfall, 0)) / rate
            enough = next((usual for usual in _USUAL_BAUDS if usual > 1.1 * needed), round(needed))
            sent = f", and the device takes {rate + shortfall:.0f}" if shortfall >= 1 else ""
            self._note(
                f"The baud rate is too low for these channels: {baud} baud carries only "
                f"{rate:.0f} samples a second{sent}. Use at least {enough} on the device and in "
                "--baud, or send fewer channels."
            )
