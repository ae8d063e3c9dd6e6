"""Read JointState messages as `rostopic echo -p` prints them."""

import math
import re
from collections.abc import Iterator

from edgeelm.logs.dialect import COMMENT
from edgeelm.logs.joint_states import FIELDS, UNREADABLE, Message, tabulate
from edgeelm.logs.table import Table, check_shape

HEADER = re.compile(r'field\.name0[" ]*([,;\t])', re.IGNORECASE)
_ARRAYS = ("name", *FIELDS)


def read_rostopic(lines: Iterator[str], separator: str) -> Table:
    """Read each row by the joint names in it: the header describes the first message only."""

    def split(line: str) -> list[str]:
        return [cell.strip(' "') for cell in line.rstrip(separator + " ").split(separator)]

    header = split(next(line for line in lines if HEADER.search(line)).lower())
    check_shape(1, len(header))
    places = sorted(
        (_ARRAYS.index(found[1]), int(found[2]), index)
        for index, name in enumerate(header)
        if (found := re.fullmatch(rf"field\.({'|'.join(_ARRAYS)})(\d{{1,5}})", name))
    )
    order = [index for _, _, index in places]
    count = sum(1 for array, _, _ in places if array == 0)
    present = [field for field in FIELDS if f"field.{field}0" in header]
    received = header.index("%time") if "%time" in header else len(header)
    stamp = header.index("field.header.stamp") if "field.header.stamp" in header else received

    def read(line: str) -> Message:
        cells = split(line if separator == "," else line.replace(",", "."))
        as_header = len(cells) == len(header)
        rest = [cells[index] for index in order] if as_header else cells[min(order, default=0) :]
        joints = next((i for i, cell in enumerate(rest) if _number(cell) is not None), 0) or count
        if not rest or not joints or len(rest) % joints:
            return UNREADABLE
        arrays = len(rest) // joints - 1
        held = FIELDS if arrays == len(FIELDS) else present if arrays == len(present) else ()
        numbers = [math.nan if (x := _number(cell)) is None else x for cell in rest[joints:]]
        values = {field: numbers[i * joints : (i + 1) * joints] for i, field in enumerate(held)}
        fields = [values.get(field, ()) for field in FIELDS]
        names = rest[:joints] if held else ()
        return _nanoseconds(cells, received), _nanoseconds(cells, stamp), names, fields

    comment = re.compile(COMMENT)
    rows = (line for line in lines if line.strip(',;" \t') and not comment.match(line))
    return tabulate(map(read, rows), "rostopic echo -p")


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _nanoseconds(cells: list[str], index: int) -> int:
    cell = cells[index] if index < len(cells) else ""
    value = int(cell) if cell.isdecimal() and len(cell) < 20 else _number(cell)
    return int(value) if value is not None and 0 <= value < 2**63 else -1
