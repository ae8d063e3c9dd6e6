"""Settle how each of an arm's channels is encoded, for logs and streams."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.encodings import Encoding, find_encodings
from edgeelm.logs.columns.names import listed
from edgeelm.models.motion.stamps import restarts

Signals = dict[str, tuple[Channel, ...]]
_TURNS = {360.0: "deg", 1.0: "rev"}


def runs_of(t: np.ndarray | None, rows: int) -> np.ndarray:
    """For each row, how often the clock has restarted before it."""
    if t is None or not len(starts := restarts(t)):
        return np.zeros(rows, np.int8)
    return np.cumsum(np.bincount(starts, minlength=rows))


def with_encodings(
    signals: Signals, columns: Sequence[np.ndarray], runs: np.ndarray, notes: list[str]
) -> Signals:
    """The channels, with the encodings that their columns prove where none is stated."""
    settled = {}
    for signal, channels in signals.items():
        unknown = [channel for channel in channels if channel.encoding is None]
        values = [columns[channel.index] for channel in unknown]
        found = find_encodings(signal, [channel.name for channel in unknown], values, runs)
        proved = {c: e for c, e in zip(unknown, found, strict=True) if _needs(signal, c, e)}
        settled[signal] = tuple(replace(c, encoding=proved.get(c, c.encoding)) for c in channels)
        for encoding in dict.fromkeys(proved.values()):
            names = listed([c.name for c, e in proved.items() if e == encoding], 3)
            notes.append(f"Decoded {names}, whose jumps show {signal}.encoding={encoding}.")
    return settled


def _needs(signal: str, channel: Channel, encoding: Encoding) -> bool:
    """An angle that wraps at a turn is left so: the model knows that a turn changes nothing."""
    if signal != "q" or encoding.kind in ("plain", "sign"):
        return encoding.kind != "plain"
    if not channel.stated and (unit := _TURNS.get(encoding.modulus)):
        raise LogError(
            f"The position ({channel.name}) has no unit, and wraps at {encoding.modulus:g}. "
            f'State what is true, as in --columns "q.unit={unit}".'
        )
    return not math.isclose(abs(encoding.modulus * channel.scale), math.tau, rel_tol=0.01)
