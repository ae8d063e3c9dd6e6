"""Turn ROS JointState messages into a table."""

import math
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from edgeelm.errors import LogError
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
    if not joints:
        raise LogError("The log has no whole JointState message. Record /joint_states again.")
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
