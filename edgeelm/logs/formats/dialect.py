"""Work out a text table's separator, header and decimal mark from its first lines."""

import csv
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from itertools import filterfalse

from edgeelm.errors import LogError
from edgeelm.logs.columns.units import is_unit
from edgeelm.logs.formats.name_lists import split_names
from edgeelm.logs.table import check_shape

DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?"
TIME_OF_DAY = r"\d\d?:\d\d:\d\d(\.\d+)?"
# A spreadsheet's #N/A or #DIV/0! opens a data row, not a comment.
COMMENT = r"^\s*(#|%|//|```)"
ERROR_CELL = r"^#(N/A|[A-Z/0]+[!?])"
_PLAIN = r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:nan|inf(inity)?))"
_NUMBER = re.compile(_PLAIN)
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_BOOKKEEPING = r"\(\d[\d.,]*\)|\d[\d.,]*-"
_VALUE = re.compile(f"{_PLAIN}|{_COMMA_NUMBER.pattern}|{DATE}|{TIME_OF_DAY}|{_BOOKKEEPING}")
_may_group = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+").fullmatch  # thousands
_ODD_NUMBER = re.compile(rf"{_BOOKKEEPING}|-?\d[\d.]*([,'\s]\d+)+(\.\d+)?")
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_ANY_UNIT = re.compile(r"[\[(].{0,27}[\])]|-+")


@dataclass(frozen=True)
class Dialect:
    """How to read the lines from `start` on. A space as `separator` is any run of blanks."""

    separator: str
    names: list[str]
    units: list[str]
    header: str | None
    start: int
    fewest_cells: int
    decimal_comma: bool
    clocks: dict[int, str]
    unreadable: dict[int, str]
    joint_names: list[str]


def sniff(lines: list[str], separator: str) -> Dialect:
    """Read the dialect off a file's first `lines`."""
    rows = {number: cells_of(line, separator) for number, line in enumerate(lines)}
    rows = {number: cells for number, cells in rows.items() if any(cells)}
    comments = {
        number
        for number in rows
        if re.match(COMMENT, lines[number]) and not re.match(ERROR_CELL, lines[number])
    }
    counts = {n: _count_values(cells) for n, cells in rows.items() if n not in comments}
    if not any(counts.values()):
        raise LogError(
            "The log has no rows of numbers. It should be UTF-8 text with a row for each sample, "
            "split by commas, semicolons, tabs or spaces."
        )
    usual = statistics.median_high(count for count in counts.values() if count)
    data = [number for number, count in counts.items() if 2 * count > usual]
    width = Counter(len(rows[number]) for number in reversed(data)).most_common(1)[0][0]
    check_shape(1, width)
    first = _first_steady_row(list(counts), set(data))
    above = {number: rows[number] for number in counts if number < first and number not in data}
    header, below = _header(above, width)
    if header is None:
        for number in sorted(number for number in comments if number < data[0]):
            cells = cells_of(lines[number].strip().lstrip("#%/ "), separator)
            if len(cells) == width and not _count_values(cells) and not _are_units(cells):
                header, rows[number] = number, cells
    if header is None and width > 4 and rows[data[0]][-4:] == _counting(width, rows[data[0]]):
        header, rows[data[0]] = data[0], [""] * width
    start = data[0] if header is None else (below or header) + 1
    body = [rows[number] for number in counts if number >= start and len(rows[number]) == width]
    names = [""] * width if header is None else rows[header]
    lengths = Counter(map(_filled, body))
    filled = lengths.most_common(1)
    if filled and filled[0][0] > len(names):
        raise LogError(
            f"The header on line {(header or 0) + 1} has {len(names)} names, but the rows have "
            f"{filled[0][0]} values. Name every column; with decimal commas, split by semicolons."
        )
    names = names[: max([_filled(names), *lengths])]
    check_shape(1, len(names))
    columns = [*map(list, zip(*body, strict=True)), *[[]] * len(names)][: len(names)]
    decimal_comma = separator != "," and _has_decimal_commas([c for row in body for c in row])
    units = rows[below] if below else cells_of(_remark(lines[:start], "units?"), separator)
    units = [cell.strip("[]()- ") for cell in units] if below or len(units) == len(names) else []
    return Dialect(
        separator=separator,
        names=[re.sub(r"^'(?=\s*[-=+@])", "", n) or f"column{i + 1}" for i, n in enumerate(names)],
        units=(units + [""] * len(names))[: len(names)],
        header=None if header is None else lines[header],
        start=start,
        fewest_cells=min(width, len(names)),
        decimal_comma=decimal_comma,
        clocks={i: form for i, cells in enumerate(columns) if (form := _clock_form(cells))},
        unreadable={
            i: cell
            for i, cells in enumerate(columns)
            if (cell := _unreadable(cells, separator, decimal_comma))
        },
        joint_names=split_names(_remark(lines[:start], "joints|joint.?(?:names?|order)|names")),
    )


def _remark(lines: list[str], label: str) -> str:
    """What follows the label in a line above the data, such as `# units: s, deg, Nm`."""
    remarks = (re.match(rf'(?i)[#%/" ]*(?:{label}) *[:=] *(.*)', line) for line in lines)
    return next((found[1] for found in remarks if found), "")


def cells_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        # A unit in brackets belongs to the name before it.
        cells = re.findall(r'"[^"]*"|[^\s\[(]+ [\[(][^\s\d][^\s]*[\])]|\S+', line)
        return [cell.strip('"') for cell in cells]
    if '"' not in line:
        return list(map(str.strip, line.split(separator)))
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return list(map(str.strip, row))


def _are_plain(cells: list[str]) -> bool:
    """Whether all are plain numbers, as most are. That is quicker than asking of each."""
    try:
        sum(map(float, cells))
    except ValueError:
        return False
    return "_" not in "".join(cells)


def _count_values(cells: list[str]) -> int:
    return len(cells if _are_plain(cells) else list(filter(_VALUE.fullmatch, cells)))


def _filled(cells: list[str]) -> int:
    """How many there are, less the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return count


def _counting(width: int, cells: list[str]) -> list[str]:
    """The end of the header 0, 1, 2.. that pandas gives to unnamed columns."""
    numbers = [str(number) for number in range(width - (not cells[0]))]
    return numbers[-4:] if [cell for cell in cells if cell] == numbers else []


def separator_of(lines: list[str]) -> str:
    """The separator that leaves the most characters inside numbers."""
    filled = [line for line in lines if line.strip()]
    sample = filled[-300:][:: -max(1, min(len(filled), 300) // 30)]

    def score(separator: str) -> float:
        lines = sample if separator == " " else [line for line in sample if separator in line]
        rows = [cells for line in lines if len(cells := cells_of(line, separator)) > 1]
        total = sum(len(cell) for cells in rows for cell in cells if _VALUE.fullmatch(cell))
        # Spaces also split text cells, so they must win clearly.
        return total / 1.5 if separator == " " else total

    return max(",;\t| ", key=score)


def _first_steady_row(numbers: list[int], data: set[int]) -> int:
    """The first of three data rows in a row: a lone `rate,500` above the header is not one."""
    runs = (n for at, n in enumerate(numbers) if data.issuperset(numbers[at : at + 3]))
    return next(runs, min(data))


def _header(above: dict[int, list[str]], width: int) -> tuple[int | None, int | None]:
    """The lines of names and of units, among the text lines above the data."""

    def fullness(number: int) -> int:
        return min(width, sum(1 for cell in above[number] if cell.lower() not in _BLANKS))

    def variety(number: int) -> tuple[bool, int, int]:
        cells = above[number]
        return not _are_units(cells), min(width, len(set(cells) - {""})), -abs(len(cells) - width)

    candidates = [
        number
        for number, cells in above.items()
        if 2 * fullness(number) >= width
        and 2 * _count_values(cells) < len(cells)
        and (len(cells) > 1 or width == 1)
    ]
    if not candidates:
        return None, None
    header = max(reversed(candidates), key=variety)
    below = next((number for number in above if number > header), None)
    return header, below if below and _are_units(above[below]) else None


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    known = sum(1 for cell in filled if _ANY_UNIT.fullmatch(cell) or is_unit(cell))
    return 2 * known > len(filled) or cells[0] in ("s", "ms")


def _has_decimal_commas(cells: list[str]) -> bool:
    """True unless points are in use, or every comma could as well mark thousands."""
    commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and _NUMBER.fullmatch(cell)]
    if not commas:
        return not points
    return sum(not _may_group(cell) for cell in points) < len(commas) and not all(
        map(_may_group, commas)
    )


def _clock_form(cells: list[str]) -> str | None:
    for form in (DATE, TIME_OF_DAY) if ":" in "".join(cells[:20]) else ():
        if 2 * sum(1 for cell in cells[:20] if re.fullmatch(form, cell)) > len(cells[:20]):
            return form
    return None


def _unreadable(cells: list[str], separator: str, decimal_comma: bool) -> str | None:
    """An example from a column of text, or of numbers such as (1.5) or 1,234."""
    # Where semicolons are the custom, 1.020 may follow 960, or stand beside 0,5.
    pointed = [cell for cell in cells if "." in cell] if decimal_comma or separator == ";" else []
    if (
        pointed
        and all(map(_may_group, pointed))
        and (decimal_comma or any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells))
    ):
        return pointed[0]
    if _are_plain(cells):
        return None
    number = _COMMA_NUMBER if decimal_comma else _NUMBER
    others = list(filterfalse(number.fullmatch, filterfalse(_NUMBER.fullmatch, cells)))
    odd = [cell for cell in others if len(cell) < 40 and _ODD_NUMBER.fullmatch(cell)]
    if len(odd) > 1 + len(cells) // 100:
        return odd[0]
    text = [cell for cell in others if cell.lower() not in _BLANKS]
    return text[0] if text and len(others) == len(cells) and not _clock_form(cells) else None
