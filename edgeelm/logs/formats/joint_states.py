"""Turn ROS JointState messages into a table."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.table import Table, check_shape

FIELDS = ("position", "velocity", "effort")
# Recorder's time [ns], header stamp [ns], joint names, and the values of FIELDS, `packed`.
Message = tuple[int, int, tuple[str, ...], bytes]
UNREADABLE: Message = (-1, -1, (), b"")


def packed(names: Sequence[str], fields: Iterable[Sequence[float]]) -> bytes:
    """The fields as float64, with NaN for one that does not hold a value for each name."""
    wholes = [field if len(field) == len(names) else [math.nan] * len(names) for field in fields]
    return np.array(wholes, dtype=np.float64).tobytes()


def column_names(joints: Iterable[str]) -> list[str]:
    """For the values of a `packed` message."""
    return [f"{joint.lstrip('/')}/{field}" for field in FIELDS for joint in joints]


def tabulate(messages: Iterable[Message], format_name: str) -> Table:
    """One row a message. Joints are matched by name in each, since ROS promises no order."""
    clocks = array("q")
    groups: dict[tuple[str, ...], tuple[array[int], bytearray]] = defaultdict(
        lambda: (array("q"), bytearray())
    )
    size = 0
    for row, (received, stamp, names, fields) in enumerate(messages):
        clocks.append(received)
        clocks.append(stamp)
        rows, values = groups[names]
        rows.append(row)
        values += fields
        size += 8 + len(fields)
        if not row % 256:
            check_shape(size // 8, 1)
    groups = {names: group for names, group in groups.items() if 0 < len(set(names)) == len(names)}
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
    labels = column_names(joints)
    units = ["s"] + [""] * len(labels)
    series = [time, *columns.values()]
    return Table(format_name, ["time", *labels], series, units, notes=[note])


def _seconds(received: np.ndarray, stamps: np.ndarray) -> tuple[np.ndarray, str]:
    """Seconds since the first message, subtracted as integers to keep the nanoseconds."""
    stamped = 2 * np.count_nonzero(np.diff(stamps[stamps >= 0])) >= (stamps >= 0).sum() - 1
    clock = stamps if stamped else received
    known = clock >= 0
    time = np.where(known, (clock - clock[known][:1].sum()) / 1e9, np.nan)
    if stamped:
        return time, "Time is each message's header stamp, counted from the first."
    return time, "The header stamps stand still, so time is the recorder's."
