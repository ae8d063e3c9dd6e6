"""The 8-bit Arduinos, on which a model only fits if it is made for them."""

from typing import NamedTuple

from edgeelm.errors import ExportError


class Board(NamedTuple):
    """Bytes left for a model beside the bootloader, the Arduino core and a small sketch."""

    ram: int
    flash: int


SKETCH_RAM = 300
BOARDS = {
    "uno": Board(2048 - SKETCH_RAM, 28_000),
    "nano": Board(2048 - SKETCH_RAM, 26_500),
    "leonardo": Board(2560 - SKETCH_RAM, 22_500),
    "mega": Board(8192 - SKETCH_RAM, 240_000),
}
MOST_TABLES = 60_000  # they must lie in the first 64 KB
ARM_PERIOD = 0.02  # an arm is made for a loop this slow, or slower [s]


def find(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise ExportError(
            f"There is no board {name!r}. Choose {', '.join(BOARDS)}; or for any other, give its "
            "RAM with --ram."
        )
    return BOARDS[name.lower()]
