"""Text tables whose cells hold lists: `"[0.1, 0.2]"`, or `q,tau;q,tau` with two separators."""

import re
from collections.abc import Callable

from edgeelm.logs.columns.names import fold
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.dialect import COMMENT, cells_of
from edgeelm.logs.formats.name_lists import NAME_LIST, split_names

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf)")
_WRAPPER = re.compile(r"array\((?:'d', )?")  # as Python prints a ROS 2 message's arrays
_SEPARATORS = ";\t|, "


def _numbers(cell: str) -> list[str]:
    """The numbers in a cell that holds nothing else."""
    parts = split_names(_WRAPPER.sub("", cell))
    return parts if all(map(_NUMBER.fullmatch, parts)) else []


def _is_list(cell: str) -> bool:
    """Unlike `1,234.5` or `(1.5)`, which are one number each."""
    if _NUMBER.fullmatch(cell):
        return False
    numbers = _numbers(cell)
    pointed = sum("." in number for number in numbers)
    is_marked = "[" in cell or (len(numbers) > 1 and ";" in cell)
    return bool(numbers) and (is_marked or pointed > 1)


def _split(line: str, separator: str) -> list[str]:
    """Cells, with what is within brackets or quotes kept together."""
    cell = rf"""((?:"[^"]*"|\[[^\]\[]*\]|\([^()]*\)|[^{separator}])*)(?:[{separator}]|$)"""
    cells = re.findall(cell, line.strip(" \r"))[:-1]
    return [text.strip(' "') for text in cells if text or separator != " "]


def spreader(lines: list[str], usual: str) -> Callable[[str], str] | None:
    """If a file that begins so has lists in cells, a function that gives each value a cell.

    `usual` is the separator that it would have as a plain table.
    """
    filled = [line for line in lines if line.strip() and not re.match(COMMENT, line)]
    rows = [cells_of(line, usual) for line in filled[-20:]]
    if 2 * sum(any(map(_is_list, cells)) for cells in rows) <= len(rows):
        return _names_kept(filled[:40], usual)
    sample = max(filled[-20:], key=lambda line: len(split_names(line)))
    header, separator = _header(filled, sample)
    widths = [max(len(_numbers(cell)), 1) for cell in _split(sample, separator)]

    def names() -> list[str]:
        spread: list[str] = []
        for name, width in zip(_split(header or "", separator), widths, strict=True):
            (bare, unit), parts = split_unit(name), re.split(r" *[,;|\t] *", name)
            numbered = [f"{bare}_{i + 1}" + f" [{unit}]" * bool(unit) for i in range(width)]
            spread += parts if len(parts) == width else numbered if width > 1 else [f'"{name}"']
        return spread

    def row(line: str) -> str:
        if line == header:
            return ",".join(names())
        if re.match(COMMENT, line):
            return line
        cells = _split(line, separator)
        numbers = list(map(_numbers, cells))
        if len(cells) != len(widths):
            return ",".join(",".join(n) or c for n, c in zip(numbers, cells, strict=True))
        return ",".join(
            ",".join(own if len(own) == width else [""] * width)
            if width > 1 or own
            else cell.replace(",", " ").replace('"', "")
            for cell, own, width in zip(cells, numbers, widths, strict=True)
        )

    return lambda text: "\n".join(map(row, text.split("\n")))


def _names_kept(lines: list[str], separator: str) -> Callable[[str], str] | None:
    """A quoted list of names loses its separators, so that it is not passed over as a remark."""
    cells = [cell for line in lines for cell in cells_of(line, separator)]
    if not any(separator in cell for cell in cells):
        return None
    if not any(NAME_LIST.fullmatch(fold(cell)) for cell in cells):
        return None
    quoted = re.compile(r'"[^"\n]*"')
    return lambda text: quoted.sub(lambda cell: cell[0].replace(separator, " "), text)


def _header(lines: list[str], sample: str) -> tuple[str | None, str]:
    """The line that has a name for each of a row's cells, and the separator between those."""
    counts = {s: count for s in _SEPARATORS if (count := len(_split(sample, s))) > 1}
    for separator, count in counts.items():
        for line in lines[:50]:
            cells = _split(line, separator)
            if len(cells) == count and not any(map(_numbers, cells)):
                return line, separator
    return None, next(iter(counts), ",")
