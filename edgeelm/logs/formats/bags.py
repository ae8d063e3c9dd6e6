"""Read the JointState messages of ROS 1 and ROS 2 bags, through rosbags."""

import heapq
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from edgeelm.errors import LogError
from edgeelm.logs.columns.names import choose_topic, listed, names_no_joint
from edgeelm.logs.formats.bag_files import readable, storage_files, unpacked
from edgeelm.logs.formats.joint_states import UNREADABLE, Message, packed, tabulate
from edgeelm.logs.formats.ros1_mcap import Ros1Mcap, holds_ros1
from edgeelm.logs.table import Table

_JOINT_STATE = "sensor_msgs/msg/JointState"
_SAMPLED = 200  # messages that show what a topic holds
_STAMP, _STAMP_END = struct.Struct("<4xiI"), 12  # after ROS 1's sequence, or CDR's byte order


def read_bag(path: Path, ros1: bool, topic: str | None) -> Table:
    """Read one topic of a .bag, .db3 or .mcap file, or of a rosbag2 folder."""
    notes: list[str] = []
    with ExitStack() as stack:
        readers: list[Any] = [stack.enter_context(rosbag1.Reader(path))] if ros1 else []
        for part in () if ros1 else storage_files(path):
            if holds_ros1(part):
                readers.append(Ros1Mcap(part))
                continue
            mended = stack.enter_context(readable(part, notes))
            readers.append(stack.enter_context(rosbag2.Reader(mended)))
        every = [connection for reader in readers for connection in reader.connections]
        topics = sorted({c.topic for c in every if c.msgtype == _JOINT_STATE and c.msgcount})
        if not topics:
            raise LogError(
                "The bag has no JointState messages; its topics are "
                f"{listed(sorted({c.topic for c in every})) or 'none'}. Record /joint_states too."
            )
        topic = choose_topic(topics, topic)
        ros1 = ros1 or isinstance(readers[0], Ros1Mcap)
        kind, rest = "ROS 1 bag" if ros1 else "ROS 2 bag", [t for t in topics if t != topic]
        messages: Iterable[Message] = _messages(readers, topic, ros1)
        if source := _source_of_effort(readers, topic, rest, ros1):
            efforts = map(_only_effort, _messages(readers, source, ros1))
            motion = [(*m[:3], m[3][: 16 * len(m[2])] + packed(m[2], [()])) for m in messages]
            messages = heapq.merge(motion, efforts, key=lambda message: message[0])
            notes.append(f"The effort comes from the topic {listed([source])}.")
            rest.remove(source)
        table = tabulate(messages, kind)
    others = f", not {listed(rest)}" if rest else ""
    table.notes[:0] = [*notes, f"Joint states come from the topic {listed([topic])}{others}."]
    table.of_messages = True
    return table


def _source_of_effort(readers: list[Any], topic: str, rest: list[str], ros1: bool) -> str | None:
    """The one other topic that has the efforts of this one's joints, if this one has none."""

    def joints(name: str, field: int) -> set[str]:
        return {
            joint
            for *_, names, values in islice(_messages(readers, name, ros1), _SAMPLED)
            for joint, value in zip(
                names, np.frombuffer(values)[field * len(names) :], strict=False
            )
            if np.isfinite(value) and (value or field == 0)
        }

    if not rest or joints(topic, 2):
        return None
    arm = joints(topic, 0)
    found = [other for other in rest if not names_no_joint(other) and arm & joints(other, 2)]
    return found[0] if len(found) == 1 else None


def _only_effort(message: Message) -> Message:
    received, stamp, names, values = message
    return received, stamp, names, packed(names, [(), ()]) + values[16 * len(names) :]


def _messages(readers: list[Any], topic: str, ros1: bool) -> Iterator[Message]:
    # The stock definition is used: rosbags would generate code from the one in the file.
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    decode: Any = store.deserialize_ros1 if ros1 else store.deserialize_cdr
    forms: dict[int, _Form] = {}
    for reader in readers:
        ours = [c for c in reader.connections if (c.topic, c.msgtype) == (topic, _JOINT_STATE)]
        for _, received, data in reader.messages(ours) if ours else ():
            data = data if ros1 else unpacked(data)
            form = forms.get(len(data))
            if form and (message := form.read(received, data)):
                yield message
                continue
            try:
                state: Any = decode(memoryview(data), _JOINT_STATE)
            except (SerdeError, ValueError):
                yield UNREADABLE
                continue
            stamp = state.header.stamp.sec * 10**9 + state.header.stamp.nanosec
            names, fields = tuple(state.name), (state.position, state.velocity, state.effort)
            message = received, stamp, names, packed(names, fields)
            if form is None:
                new = _Form(data, names, _field_spans(state, ros1))
                if new.read(received, data) == message:  # it is not, if big-endian
                    forms[len(data)] = new
            yield message


def _field_spans(state: Any, ros1: bool) -> list[slice]:
    """Where a serialised JointState holds its position, velocity and effort.

    Both wire formats put a uint32 length before each string and sequence. ROS 1 packs them. CDR
    ends a string with a zero, and aligns each number to its size, counted from the fifth byte.
    """

    def aligned(offset: int, size: int) -> int:
        return offset if ros1 else offset + (4 - offset) % size

    def after_string(offset: int, text: str) -> int:
        return aligned(offset, 4) + 4 + len(text.encode()) + (not ros1)

    end = aligned(after_string(_STAMP_END, state.header.frame_id), 4) + 4
    for name in state.name:
        end = after_string(end, name)
    spans = []
    for field in state.position, state.velocity, state.effort:
        start = aligned(end, 4) + 4
        start = aligned(start, 8) if len(field) else start
        end = start + 8 * len(field)
        spans.append(slice(start, end))
    return spans


class _Form:
    """The bytes of one decoded message, less its numbers. Others like it need no decoding."""

    def __init__(self, data: bytes, names: tuple[str, ...], spans: list[slice]) -> None:
        self._names, self._missing = names, packed(names, [()])
        self._places = [
            span if span.stop - span.start == 8 * len(names) else None for span in spans
        ]
        self._fixed: list[tuple[bytes, int]] = []
        end = _STAMP_END
        for place in filter(None, self._places):
            self._fixed.append((data[end : place.start], end))
            end = place.stop
        self._fixed += [(data[end:], end)] if data[end:] else []

    def read(self, received: int, data: bytes) -> Message | None:
        for fixed, start in self._fixed:
            if not data.startswith(fixed, start):
                return None
        seconds, nanoseconds = _STAMP.unpack_from(data)
        values = b"".join([data[place] if place else self._missing for place in self._places])
        return received, seconds * 10**9 + nanoseconds, self._names, values
