"""How a device is named on the command line."""

KINDS = ("feetech", "dynamixel", "sim", "python")


def kind_of(name: str) -> str | None:
    """One of `KINDS`, or None if `name` is no device's."""
    kind, colon, _ = name.partition(":")
    return kind.lower() if colon and kind.lower() in KINDS else None
