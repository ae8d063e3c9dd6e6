"""Rows from lines of bare numbers, as in CSV and the Serial Plotter, with or without a header."""

import math
import re
from collections.abc import Iterator

from edgeelm.logs.columns.names import fold, read_name
from edgeelm.logs.columns.units import signal_of, split_unit
from edgeelm.logs.formats.lines.parser import LONGEST_LINE, Candidate, Events, Parser, Row

_SEPARATORS = (b";", b"\t", b",", b"|", None)  # None is any run of those and spaces
_TO_SPACES = bytes.maketrans(b",;|", b"   ")
_NO_READING = (b"", b"ovf")  # Arduino prints ovf for a number that is too large
_NUMBER = re.compile(rb"\d+(?:\.\d*)?")
_IN_NUMBERS = b"0123456789+-.eE,;|\t "
_HEADER_WITHIN = 8  # lines above the first row
_AGREEING = 3  # lines that make a table when there is no header


def _cells(line: bytes, separator: bytes | None) -> list[bytes]:
    if separator == b",":
        return line.rstrip(b", ").split(b",")
    if separator is None:
        return line.translate(_TO_SPACES).split()
    return line.replace(b",", b".").rstrip(separator + b" ").split(separator)


def number(cell: bytes) -> float | None:
    """A cell's value: NaN if the device had none, and None if it is no number."""
    cell = cell.strip(b' \t"')
    try:
        return None if b"_" in cell else float(cell)
    except ValueError:
        return math.nan if cell in _NO_READING else None


def _shape(line: bytes) -> tuple[bytes | None, tuple[bool, ...]] | None:
    """The separator and which cells are numbers, if most of them are."""
    best, best_share = None, 0.5
    for separator in _SEPARATORS if len(line) <= LONGEST_LINE and _NUMBER.search(line) else ():
        numeric = tuple(number(cell) is not None for cell in _cells(line, separator))
        if len(numeric) > 1 and sum(numeric) / len(numeric) > best_share:
            best, best_share = (separator, numeric), sum(numeric) / len(numeric)
    return best


def _is_mostly_numbers(line: bytes) -> bool:
    """Whether an unreadable line was a sample, and not a message."""
    return 3 * len(line.translate(None, _IN_NUMBERS)) < len(line) and bool(_NUMBER.search(line))


def _names(line: bytes, width: int) -> tuple[str, ...] | None:
    """The line as a header of `width` names, if it can be one."""
    text = line.decode("utf-8-sig", "replace").lstrip("#% ").rstrip(",;\t| ")
    for pattern in (";", "\t", ",", r"\|", r"(?<![,;| \t])[,;| \t]+(?![,;| \t\[(])"):
        names = tuple(name.strip(" \t\"':") for name in re.split(pattern, text))
        if len(names) == width and all(number(name.encode()) is None for name in names if name):
            return names
    return None


def _header(lines: list[bytes], width: int) -> tuple[str, ...] | None:
    """The header among the lines above a row: the one with most known names, or else the last."""
    found = [names for line in lines if (names := _names(line, width))]
    units = [name.strip("[]()") for name in found[-1]] if len(found) > 1 else []
    if units and 2 * sum(signal_of(unit) is not None for unit in units) >= width:
        pairs = zip(found[-2], units, strict=True)
        return tuple(f"{name} [{unit}]" if unit else name for name, unit in pairs)
    return max(reversed(found), key=_known, default=None)


def _known(names: tuple[str, ...]) -> int:
    return sum(read_name(name) is not None for name in names)


def _unnamed(width: int) -> tuple[str, ...]:
    return tuple(f"column{index + 1}" for index in range(width))


class ColumnParser(Parser):
    """`numeric` says which columns hold numbers; the others are read as NaN."""

    format = "CSV lines"

    def __init__(
        self, names: tuple[str, ...], separator: bytes | None, numeric: tuple[bool, ...]
    ) -> None:
        super().__init__(names)
        self._separator, self._numeric = separator, numeric
        self._started = False

    def parse(self, pieces: list[bytes], events: Events) -> int:
        used, separator, width = 0, self._separator, len(self.names)
        for index, line in enumerate(pieces):
            if not line:
                continue
            cells, row = _cells(line, separator), None
            if (
                len(cells) < width
                and cells != [b""]
                and line.count(separator or b"\n") == width - 1
            ):
                cells += [b""] * (width - len(cells))
            if len(cells) == width and len(line) <= LONGEST_LINE:
                try:
                    row = self._carefully(cells) if b"_" in line else list(map(float, cells))
                except ValueError:
                    row = self._carefully(cells)
            if row is None:
                self._pass_over(line)
                if self.outdated:
                    return index
                continue
            if self._damaged or self._text:
                self.close_gap(events)
            events.append(row)
            used, self._started = index + 1, True
        return used

    def _carefully(self, cells: list[bytes]) -> Row | None:
        values = list(map(number, cells))
        if any(value is None and due for value, due in zip(values, self._numeric, strict=True)):
            return None
        return [math.nan if value is None else value for value in values]

    def _pass_over(self, line: bytes) -> None:
        names = _names(line, len(self.names))
        if names is None or not self._started:
            if _is_mostly_numbers(line):
                self._damaged += 1
            elif line.strip(b",;| \t"):
                self._text += self._started
            return
        # One strange name is noise, and words that name nothing are a banner.
        pairs = zip(names, self.names, strict=True)
        changed = tuple(new for new, old in pairs if fold(new) != fold(old))
        related = len(changed) > 1 and not set(names).isdisjoint(self.names)
        self.outdated = related or _known(changed) > 0 or any(split_unit(n)[1] for n in changed)
        self._text = self._text + self._started if changed else 0  # so is text above a header


def _is_cut(lines: list[bytes], separator: bytes | None) -> bool:
    """Whether a first line may have lost its first characters, going by the two after it."""
    first = [number(_cells(line, separator)[0]) or 0.0 for line in lines]
    return len(first) > 2 and not abs(first[1] - first[0]) <= 3 * abs(first[2] - first[1]) + 1e-9


def candidates(
    lines: list[bytes], headers: dict[int, tuple[str, ...]], final: bool
) -> Iterator[Candidate]:
    """One for each run of like rows. `headers` remembers the last names for each width."""
    numbered = [(index, line) for index, line in enumerate(lines) if line.strip(b",;| \t")]
    above: list[bytes] = []
    offered, after_text = None, 0
    for place, (index, line) in enumerate(numbered):
        shape = _shape(line)
        if shape is None:
            above, offered = [*above, line[:LONGEST_LINE]][-_HEADER_WITHIN:], None
            is_sample = _is_mostly_numbers(line) and b"." in line
            after_text = after_text if is_sample else index + 1
        if shape is None or shape == offered:
            continue
        width = len(shape[1])
        run = [line for _, line in numbered[place : place + _AGREEING]]
        # Columns at the end may be empty, and so have no cell.
        padded = max(line.count(shape[0] or b"\n") + 1, width)
        header = _header(above, width) or _header(above, padded)
        agrees = all(_shape(other) == shape for other in run[1:])
        # A header vouches for a row of numbers at once, so that a device may wait for its reply.
        if not (header and all(shape[1])) and not (agrees and (final or len(run) == _AGREEING)):
            continue
        if header:
            headers[width], index = header, after_text
        elif index == 0 and _is_cut(run, shape[0]):
            index += 1
        offered = shape
        names = headers.get(width, _unnamed(width))[:padded]
        numeric = shape[1] + (False,) * (len(names) - width)
        yield Candidate(ColumnParser(names, shape[0], numeric), index)
