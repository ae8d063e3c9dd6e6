"""Learn from a serial port, a socket, a pipe or a replayed log."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgeelm.streams.stream import Status, Stream

__all__ = ["Status", "Stream"]


def __getattr__(name: str) -> Any:
    # A program that only sends frames should not wait for Numba to load.
    if name not in __all__:
        raise AttributeError(f"module 'edgeelm.streams' has no attribute {name!r}")
    from edgeelm.streams import stream

    return getattr(stream, name)
