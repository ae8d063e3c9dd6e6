"""Turn ROS JointState messages, from a bag or from `rostopic echo -p`, into a table."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edgeelm.logs.table import Table, check_shape

FIELDS = ("position", "velocity", "effort")
# Recorder's time [ns], header stamp [ns], joint names, and the values of each of FIELDS.
Message = tuple[int, int, Sequence[str], Sequence[Sequence[float]]]
UNREADABLE: Message = (-1, -1, (), ())


def tabulate(messages: Iterable[Message], format_name: str) -> Table:
    """One row a message. Joints are matched by name in each, since ROS promises no order."""
    clocks = array("q")
    groups: dict[tuple[str, ...], tuple[array[int], bytearray]] = {}
    cells = 0
    for row, (received, stamp, names, fields) in enumerate(messages):
        clocks.extend((received, stamp))
        cells += 1 + len(FIELDS) * len(names)
        check_shape(cells, 1)
        if names and len(set(names)) == len(names):
            rows, values = groups.setdefault(tuple(names), (array("q"), bytearray()))
            rows.append(row)
            for field in fields:
                whole = field if len(field) == len(names) else [math.nan] * len(names)
                values += np.asarray(whole, dtype=np.float64).tobytes()
    count = len(clocks) // 2
    # A garbled name would otherwise become a joint.
    commonest = max((len(rows) for rows, _ in groups.values()), default=0)
    joints = dict.fromkeys(
        joint
        for names, (rows, _) in groups.items()
        if 200 * len(rows) >= commonest
        for joint in names
    )
    check_shape(count, 1 + len(FIELDS) * len(joints))
    columns = {(joint, field): np.full(count, np.nan) for field in FIELDS for joint in joints}
    while groups:
        group, (rows, values) = groups.popitem()
        block = np.frombuffer(values).reshape(len(rows), len(FIELDS), len(group))
        for place, joint in enumerate(group):
            for number, field_name in enumerate(FIELDS if joint in joints else ()):
                columns[joint, field_name][np.asarray(rows)] = block[:, number, place]
    time, note = _seconds(*np.asarray(clocks).reshape(-1, 2).T)
    labels = [f"{joint.lstrip('/')}/{field}" for joint, field in columns]
    units = ["s"] + [""] * len(labels)
    return Table(format_name, ["time", *labels], [time, *columns.values()], units, notes=[note])


def _seconds(received: np.ndarray, stamps: np.ndarray) -> tuple[np.ndarray, str]:
    """Seconds since the first message, subtracted as integers to keep the nanoseconds."""
    stamped = 2 * np.count_nonzero(np.diff(stamps[stamps >= 0])) >= (stamps >= 0).sum() - 1
    clock = stamps if stamped else received
    known = clock >= 0
    time = np.where(known, (clock - clock[known][:1].sum()) / 1e9, np.nan)
    if stamped:
        return time, "Time is each message's header stamp, counted from the first."
    return time, "The header stamps stand still, so time is the recorder's."


def read_rostopic(lines: Iterator[str]) -> Table:
    """Read `rostopic echo -p`, whose header describes the first message only."""
    header = next(line for line in lines if line.strip()).strip().split(",")
    first = next((i for i, name in enumerate(header) if name == "field.name0"), len(header))
    stamp = header.index("field.header.stamp") if "field.header.stamp" in header[:first] else 0
    count = sum(1 for name in header if name.startswith("field.name"))
    present = [field for field in FIELDS if f"field.{field}0" in header]

    def read(line: str) -> Message:
        cells = line.strip().rstrip(",").split(",")
        rest = cells[first:]
        joints = next((i for i, cell in enumerate(rest) if _NUMERIC.match(cell)), 0) or count
        if not rest or not joints or len(rest) % joints:
            return UNREADABLE
        arrays = len(rest) // joints - 1
        held = FIELDS if arrays == len(FIELDS) else present if arrays == len(present) else ()
        numbers = list(map(_number, rest[joints:]))
        values = {field: numbers[i * joints : (i + 1) * joints] for i, field in enumerate(held)}
        fields = [values.get(field, ()) for field in FIELDS]
        return _clock(cells[0]), _clock(cells[stamp]), rest[:joints] if held else (), fields

    rows = (line for line in lines if line.strip(", \t") and not line.startswith(("%", "#")))
    return tabulate(map(read, rows), "rostopic echo -p")


_NUMERIC = re.compile(r"-?(\d+(\.\d*)?(e[-+]?\d+)?|nan|inf)$")


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _clock(cell: str) -> int:
    return int(cell) if cell.isdecimal() and len(cell) < 20 and int(cell) < 2**63 else -1
