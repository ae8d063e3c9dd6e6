"""What every format is read into, and how large a log may be."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from edgeelm.errors import LogError

MAX_BYTES = 4_000_000_000
MAX_VALUES = 200_000_000
MAX_COLUMNS = 10_000
MAX_EXPANSION = 500
_SMALL_BYTES = 32_000_000


@dataclass
class Table:
    """Named float64 columns of one length, NaN where a cell is empty or unreadable.

    `units` are those stated apart from the names. `unreadable` holds an example cell from each
    column that is text, or numbers in a form that we will not guess at. With `of_messages`, a
    row that says nothing of the chosen joints is another device's message, not a bad row.
    A column of text that may name joints holds places in its `labels`. `joint_names` are
    those that the file gives to its numbered joints.
    """

    format: str
    names: list[str]
    columns: list[np.ndarray]
    units: list[str] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    of_messages: bool = False
    labels: dict[int, list[str]] = field(default_factory=dict)
    joint_names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.columns or not len(self.columns[0]):
            raise LogError("The log has no rows of numbers. Check that the recording worked.")
        self.units = self.units or [""] * len(self.names)
        self.rows = len(self.columns[0])

    def has_numbers(self, index: int) -> bool:
        column = self.columns[index]
        return bool(np.isfinite(column[:64]).any() or np.isfinite(column).any())

    def numbers(self, index: int) -> np.ndarray:
        """The column, or a LogError when it holds no usable numbers."""
        name = self.names[index]
        if index in self.unreadable:
            raise LogError(
                f"Column {name!r} holds {self.unreadable[index][:40]!r}, which is not a plain "
                "number. Save it as numbers such as -1234.5, or use another column."
            )
        if not self.has_numbers(index):
            raise LogError(f"Column {name!r} holds no numbers. Record it, or use another column.")
        return self.columns[index]


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table that is over the limit, before it is allocated."""
    if columns > MAX_COLUMNS:
        raise LogError(f"The log has over {MAX_COLUMNS:,} columns. Save only those needed.")
    if rows * columns > MAX_VALUES:
        raise LogError(f"The log has over {MAX_VALUES:,} values. Split it into several files.")


def check_size(unpacked: int, packed: int = 0) -> None:
    """Refuse too many bytes, or more than a real log of `packed` bytes unpacks to."""
    if unpacked > MAX_BYTES:
        raise LogError(f"The log is over {MAX_BYTES / 1e9:g} GB. Split it into several files.")
    check_expansion(unpacked, packed)


def check_expansion(unpacked: int, packed: int) -> None:
    if packed and unpacked > max(_SMALL_BYTES, MAX_EXPANSION * packed):
        raise LogError(
            f"The log unpacks to over {MAX_EXPANSION} times its size, which no recording does. "
            "If you trust it, save it uncompressed."
        )


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn what a format's library raises, which is nearly anything, into a LogError."""
    try:
        yield
    except LogError:
        raise
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise LogError(f"{error.strerror or error}. Check the path.") from error
    except MemoryError as error:
        raise LogError("The log unpacks to more memory than it may use. Split it.") from error
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise LogError(
            f"The log is damaged or unfinished ({reason}). Copy or save it again."
        ) from error
