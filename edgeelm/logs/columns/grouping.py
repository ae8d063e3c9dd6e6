"""Group a log's columns by joint, and pick the joints that a model or robot asks for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from edgeelm.errors import LogError
from edgeelm.logs.columns.mapping import Mapping, resolve
from edgeelm.logs.columns.names import (
    Meaning,
    by_number,
    choose_topic,
    fold,
    joint_key,
    joint_number,
    listed,
)

Value = TypeVar("Value")
# Signal, then joint, to the columns that fit it equally well.
Found = dict[str, dict[str, list[int]]]
_TORQUES = ("tau", "current")


@dataclass(frozen=True)
class Joints:
    """A log's joints, those that the mapping keeps, and the columns of each signal."""

    every: list[str]
    kept: list[str]
    found: Found
    others: Sequence[str] = ()  # positions and efforts that are named in another style

    def spread(self, key: str, values: Sequence[Value]) -> dict[str, Value]:
        """Pair the mapping's `values` with the joints that they are meant for."""
        for joints in (self.kept, self.every):
            if len(values) == len(joints):
                return dict(zip(joints, values, strict=True))
        raise LogError(
            f"--columns: {key} has {len(values)} values for {len(self.kept)} joints "
            f"({listed(self.kept)}). Give one for each joint."
        )


def group_joints(names: Sequence[str], meanings: dict[int, Meaning], mapping: Mapping) -> Joints:
    """Sort columns into signals and joints. The mapping overrules the names."""
    given = {key: resolve(tokens, names) for key, tokens in mapping.sources.items() if key != "t"}
    placed = {m.joint for m in meanings.values() if m.signal == "q"}  # unlike `torque_enable`
    measured = {i: m for i, m in meanings.items() if not m.commanded and m.joint in placed}
    settled = {m.signal for m in measured.values() if not m.is_last_resort}
    settled |= set(given)
    if any(m.signal == "current" for m in measured.values()):
        settled.add("tau")  # a servo's load is only a share of its PWM
    meanings = {i: m for i, m in meanings.items() if not (m.is_last_resort and m.signal in settled)}
    taken = [index for indices in given.values() for index in indices]
    if len(set(taken)) < len(taken):
        twice = next(names[index] for index in taken if taken.count(index) > 1)
        raise LogError(f"--columns uses column {twice!r} for two signals. Give each its own.")
    # A column that the user gave another role no longer plays the one its name suggests.
    moved = {
        index
        for key, indices in given.items()
        for index in indices
        if index in meanings and meanings[index].signal != key
    }
    usable = {i: m for i, m in meanings.items() if i not in moved and m.signal != "t"}
    anchor = [usable[index] for index in given.get("q", ()) if index in usable]
    measured = {i: m for i, m in usable.items() if not m.commanded}
    found, *styles = _by_name(measured, mapping.topic, anchor)
    if any(key in given for key in _TORQUES):
        found = {signal: columns for signal, columns in found.items() if signal not in _TORQUES}
    positions = given.pop("q", None)
    every = _place_positions(found, positions, meanings) if positions else _joints_of(found)
    every = every if positions or any(m.exact for m in measured.values()) else by_number(every)
    if not every:
        return Joints([], [], found)
    others = [names[one["q"][j][0]] for one in styles for j in _driven(one) if not positions]
    joints = Joints(every, pick(every, mapping.joints) or every, found, others)
    for signal, indices in given.items():
        in_order = len(mapping.sources[signal]) > 1 or mapping.sources[signal][0][:1].isdecimal()
        paired = None if in_order else _place_by_name(every, indices, names)
        found[signal] = {j: [i] for j, i in (paired or joints.spread(signal, indices)).items()}
    return joints


def _by_name(meanings: dict[int, Meaning], topic: str | None, anchor: list[Meaning]) -> list[Found]:
    """One topic's columns in each style of naming (numbered, named, a single axis), best first."""
    topics = sorted({m.topic for m in anchor or meanings.values() if m.signal == "q"})
    if any(topics):
        topic = choose_topic(topics, topic)
        own = {index: m for index, m in meanings.items() if m.topic == topic}
        joints = {m.joint for m in own.values()}
        efforts = {i: m for i, m in meanings.items() if m.signal in _TORQUES and m.joint in joints}
        meanings = own if own.keys() & efforts.keys() else own | efforts  # on a topic of their own
    styles = [
        _collect({index: m for index, m in meanings.items() if isinstance(m.joint, style)})
        for style in (int, str, type(None))
        if not anchor or isinstance(anchor[0].joint, style)
    ]

    def completeness(found: Found) -> tuple[int, bool]:
        has_effort = any(signal in found for signal in _TORQUES)
        return len(found.get("q", ())) * 2 + len(_driven(found)), has_effort

    return sorted(styles, key=completeness, reverse=True)


def _driven(found: Found) -> list[str]:
    """The joints that have both a position and an effort."""
    return [j for j in found.get("q", ()) if any(j in found.get(s, ()) for s in _TORQUES)]


def _collect(meanings: dict[int, Meaning]) -> Found:
    from_zero = {m.signal for m in meanings.values() if m.joint == 0}
    spelling: dict[str, str] = {}
    ranked: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, meaning in meanings.items():
        if isinstance(meaning.joint, str):
            key = meaning.joint if meaning.exact else meaning.joint.casefold().replace(" ", "_")
            joint = spelling.setdefault(key, meaning.joint)
        else:
            joint = str(
                1 if meaning.joint is None else meaning.joint + (meaning.signal in from_zero)
            )
        ranked[meaning.signal, joint].append(index)
    found: Found = {}
    for (signal, joint), indices in ranked.items():
        best = min(meanings[index].rank for index in indices)
        found.setdefault(signal, {})[joint] = [i for i in indices if meanings[i].rank == best]
    return found


def _joints_of(found: Found) -> list[str]:
    joints = list(found.get("q", ()))
    if joints and all(joint.isdecimal() for joint in joints):
        # A numbered torque with no position is a lost column, not a smaller arm.
        joints = list(dict.fromkeys([*joints, *found.get("tau", ())]))
    return joints


def _place_positions(found: Found, indices: list[int], meanings: dict[int, Meaning]) -> list[str]:
    """Put the user's position columns in `found`, under the joints' own names where known."""
    known = {index: joint for joint, columns in found.get("q", {}).items() for index in columns}
    said = [meanings[index].joint if index in meanings else None for index in indices]
    joints = [
        known.get(index) or (joint if isinstance(joint, str) else "")
        for index, joint in zip(indices, said, strict=True)
    ]
    if not all(joints) or len(set(joints)) < len(joints):
        joints = [str(number + 1) for number in range(len(indices))]
        for signal in [signal for signal in found if set(found[signal]) != set(joints)]:
            del found[signal]
    found["q"] = {joint: [index] for joint, index in zip(joints, indices, strict=True)}
    return joints


def _place_by_name(joints: list[str], indices: list[int], names: Sequence[str]) -> dict[str, int]:
    """Pair columns with the joints that they mention, or return nothing."""
    placed = {}
    for joint in joints:
        mentions = [index for index in indices if joint_key(joint) in joint_key(names[index])]
        if joint_number(joint) is not None or len(mentions) != 1:
            return {}
        placed[joint] = mentions[0]
    return placed if len(set(placed.values())) == len(joints) else {}


def pick(have: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The joints in `have` that `wanted` names, in its order; nothing unless all are there."""
    for key in (str, fold, joint_key):
        known = {key(joint): joint for joint in have}
        picked = [known.get(key(joint)) for joint in wanted]
        if len(known) == len(have) and None not in picked and len(set(picked)) == len(picked):
            return [str(joint) for joint in picked]
    return []


def select(have: Sequence[str], wanted: Sequence[str]) -> tuple[list[str], list[str]]:
    """Order the log's joints as `wanted`, by name or else by position. Also returns notes."""
    numbered = [all(joint_number(name) is not None for name in side) for side in (have, wanted)]
    # Joint 1 of a six-joint arm is not joint 1 of a seven-joint arm.
    plain = any(all(name.isdecimal() for name in side) for side in (have, wanted))
    from_one = [min(joint_number(name) or 0 for name in side) for side in (have, wanted)]
    comparable = not plain or (len(have) == len(wanted) and from_one[0] == from_one[1])
    if comparable and (picked := pick(have, wanted)):
        rest = [joint for joint in have if joint not in picked]
        return picked, [f"Joints left out: {listed(rest)}."] if rest else []
    if any(numbered) and len(have) == len(wanted):
        pairs = [f"{ours} as {theirs}" for ours, theirs in zip(have, wanted, strict=True)]
        return list(have), [] if all(numbered) else [f"Joints matched by order: {listed(pairs)}."]
    raise LogError(
        f"The log has {len(have)} joints ({listed(have)}), but these {len(wanted)} are needed: "
        f"{listed(wanted)}. Use a log of the same arm, or list its joints in the order needed "
        'with --columns "joints=A,B,..".'
    )
