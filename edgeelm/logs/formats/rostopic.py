"""Read JointState messages as `rostopic echo -p` and `ros2 topic echo --csv` print them."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

from edgeelm.logs.formats.dialect import COMMENT
from edgeelm.logs.formats.joint_states import FIELDS, UNREADABLE, Message, packed, tabulate
from edgeelm.logs.table import Table, check_shape

ROS1_HEADER = re.compile(r'field\.name0[" ]*([,;\t])', re.IGNORECASE)
YAML_ECHO = re.compile(r"header: ?\n +(seq|stamp):")
# After any warnings: seconds, nanoseconds, a frame, the joints' names, and then numbers alone.
_ROS2_ROW = re.compile(
    r"(?m)(?:[^,\n]*\n){0,9}\d{1,10},\d{1,9},(?:[A-Za-z_/][\w/]*)?"
    r"((?:,(?!nan,)[A-Za-z_/][\w/.-]*)+)((?:,(?:[-+.\de]+|nan))+)$"
)
_ARRAYS = ("name", *FIELDS)


def is_ros2_echo(head: str) -> bool:
    found = _ROS2_ROW.match(head, 0, 20_000)
    joints, values = (found[1].count(","), found[2].count(",")) if found else (0, 0)
    return joints > 0 and values in (joints, 2 * joints, 3 * joints)


def read_ros2_echo(lines: Iterator[str]) -> Table:
    """There is no header, so of two arrays the second is taken to be the velocity."""

    def read(line: str) -> Message:
        cells = line.split(",")
        seconds, nanoseconds = _nanoseconds(cells, 0), _nanoseconds(cells, 1)
        if not (0 <= seconds < 2**32 and 0 <= nanoseconds < 10**9):
            return UNREADABLE
        stamp = seconds * 10**9 + nanoseconds
        return stamp, stamp, *_joints_and_values(cells[3:], 0, ())

    return tabulate(map(read, _rows(lines)), "ros2 topic echo --csv")


def read_rostopic(lines: Iterator[str], separator: str) -> Table:
    """Read each row by the joint names in it: the header describes the first message only."""

    def split(line: str) -> list[str]:
        cells = line.rstrip(separator + " ").split(separator)
        return [cell.strip(' "') for cell in cells] if " " in line or '"' in line else cells

    header = split(next(line for line in lines if ROS1_HEADER.search(line)).lower())
    check_shape(1, len(header))
    places = sorted(
        (_ARRAYS.index(found[1]), int(found[2]), index)
        for index, name in enumerate(header)
        if (found := re.fullmatch(rf"field\.({'|'.join(_ARRAYS)})(\d{{1,5}})", name))
    )
    order = [index for _, _, index in places]
    first, count = min(order, default=0), sum(1 for kind, _, _ in places if kind == 0)
    shuffled = order != list(range(first, len(header)))
    present = [field for field in FIELDS if f"field.{field}0" in header]
    received = header.index("%time") if "%time" in header else len(header)
    stamp = header.index("field.header.stamp") if "field.header.stamp" in header else received

    def read(line: str) -> Message:
        cells = split(line if separator == "," else line.replace(",", "."))
        reorder = shuffled and len(cells) == len(header)
        rest = [cells[index] for index in order] if reorder else cells[first:]
        names, values = _joints_and_values(rest, count, present)
        return _nanoseconds(cells, received), _nanoseconds(cells, stamp), names, values

    return tabulate(map(read, _rows(lines)), "rostopic echo -p")


def _rows(lines: Iterable[str]) -> Iterator[str]:
    comment = re.compile(COMMENT)
    return (line for line in lines if line.strip(',;" \t') and not comment.match(line))


def _joints_and_values(
    cells: list[str], usual: int, present: Sequence[str]
) -> tuple[tuple[str, ...], bytes]:
    """Split names from numbers. The header, if any, has `usual` joints and the fields `present`."""
    as_usual = 0 < usual < len(cells) and cells[usual - 1][:1].isalpha()
    if as_usual and cells[usual][-1:].isdecimal() and _number(cells[usual]) is not None:
        joints = usual
    else:
        joints = next((i for i, cell in enumerate(cells) if _number(cell) is not None), 0) or usual
    if not cells or not joints or len(cells) % joints:
        return (), b""
    arrays = len(cells) // joints - 1
    held = FIELDS[:arrays] if arrays == len(FIELDS) or not present else present
    if arrays != len(held) or not held:
        return (), b""
    try:
        numbers = list(map(float, cells[joints:]))
    except ValueError:
        numbers = [math.nan if (x := _number(cell)) is None else x for cell in cells[joints:]]
    names = tuple(cells[:joints])
    if held == FIELDS:
        return names, array("d", numbers).tobytes()
    values = {field: numbers[i * joints : (i + 1) * joints] for i, field in enumerate(held)}
    return names, packed(names, [values.get(field, ()) for field in FIELDS])


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _nanoseconds(cells: list[str], index: int) -> int:
    cell = cells[index] if index < len(cells) else ""
    value = int(cell) if cell.isdecimal() and len(cell) < 20 else _number(cell)
    return int(value) if value is not None and 0 <= value < 2**63 else -1
