"""Find joints by how the columns pair up, where a name's own words would mislead.

`q_joint_s` alone reads as seconds, and `tool_joint_position` as a tool's pose. But columns that
differ only in the signal's word are about one joint, whatever the rest says.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edgeelm.logs.columns.names import (
    SIGNAL_WORDS,
    WORD,
    Meaning,
    fold,
    is_qualifier,
    names_no_joint,
    read_name,
)
from edgeelm.logs.columns.units import scale_of, split_unit

_OWN = re.compile(r"(q|qd|qdd|tau|prior)_(.+)")
_EDGES = "_. -:/"
_EFFORTS = {"tau", "current"}


class _Cut(NamedTuple):
    """A column's name, cut at a signal's word."""

    column: int
    signal: str
    rank: int
    unit: str
    before: str
    after: str


def read_names(names: Sequence[str], units: Sequence[str]) -> dict[int, Meaning]:
    """What each column stands for, with the others in view."""
    meanings = {i: m for i, name in enumerate(names) if (m := read_name(name, units[i]))}
    meanings |= _own_log(names, units, meanings) or _family(names, units, meanings)
    return dict(sorted(meanings.items()))


def _own_log(
    names: Sequence[str], units: Sequence[str], meanings: dict[int, Meaning]
) -> dict[int, Meaning]:
    """Columns just as `write_joints` gives them: time, and `q_NAME` and the like for each NAME."""
    own = {i: found for i, name in enumerate(names) if (found := _OWN.fullmatch(name))}
    joints = defaultdict(list)
    for found in own.values():
        joints[found[1]].append(found[2])
    arm = joints["q"]
    others = [meanings.get(i) for i in range(len(names)) if i not in own]
    is_ours = (
        all(meaning and meaning.signal == "t" for meaning in others)
        and all(sorted(same) == sorted(set(arm)) for same in joints.values())
        and not all(joint.isdecimal() or split_unit(f"q_{joint}")[1] for joint in arm)
        and not any(joint.endswith(("]", ")")) for joint in arm)
        and len(_without_variants(arm)) == len(arm)
    )
    return {
        i: Meaning(found[1], found[2], 0, units[i], exact=True)
        for i, found in own.items()
        if is_ours
    }


def _cuts(column: int, name: str, stated: str) -> list[_Cut]:
    """Each way to take one signal's word out of a name, with a last word as its unit or not."""
    bare, unit = split_unit(name)
    cuts = []
    for text, own_unit in dict.fromkeys([(name.strip(), ""), (bare, unit)]):
        for word in WORD.finditer(text[:300]):
            signal, rank = SIGNAL_WORDS.get(word[0].lower(), ("", 2))
            in_brackets = unit and name.rstrip().endswith(("]", ")", "}"))
            suits = rank < 2 and (in_brackets or (own_unit and scale_of(own_unit, signal)))
            if rank < 2 and bool(own_unit) == bool(suits):
                parts = text[: word.start()], text[word.end() :]
                cuts.append(_Cut(column, signal, rank, own_unit or stated, *parts))
    return cuts


def _family(
    names: Sequence[str], units: Sequence[str], meanings: dict[int, Meaning]
) -> dict[int, Meaning]:
    """All joints that are spelled like those found so far, if that is more than were found."""
    twins: dict[str, list[_Cut]] = defaultdict(list)
    for column, name in enumerate(names):
        for cut in _cuts(column, name, units[column]):
            twins[fold(cut.before + cut.after)].append(cut)
    has_effort = any(cut.signal in _EFFORTS for cuts in twins.values() for cut in cuts)
    families: dict[tuple[str, ...], dict[str, list[_Cut]]] = defaultdict(dict)
    for cuts in twins.values():
        signals = {cut.signal for cut in cuts}
        if signals & _EFFORTS if has_effort else len(signals) > 1:
            for q in (cut for cut in cuts if cut.signal == "q"):
                word = names[q.column].strip()[len(q.before) :][:3].lower()
                for shared, joint in (q.before, q.after), (q.after, q.before):
                    if joint := joint.strip(_EDGES):
                        families[word[0], shared][joint] = cuts
    found = {i: m for i, m in meanings.items() if m.signal == "q" and not m.commanded}
    best: dict[str, list[_Cut]] = {}
    for (_, shared), family in families.items():
        family = {joint: family[joint] for joint in _without_variants(list(family))}
        usual = [[found.get(cut.column) for cut in cuts] for cuts in family.values()]
        read = [next(filter(None, readings), None) for readings in usual]
        styles = {type(meaning.joint) for meaning in read if meaning}
        different = {(meaning.topic, meaning.joint) for meaning in read if meaning}
        is_arm = any(read) or not (found or names_no_joint(shared) or "/" in "".join(family))
        if is_arm and (len(different) < len(family) or len(styles) > 1) and len(family) > len(best):
            best = family
    return _meanings_of(best, meanings)


def _meanings_of(family: dict[str, list[_Cut]], meanings: dict[int, Meaning]) -> dict[int, Meaning]:
    usual = (meanings.get(cut.column) for cuts in family.values() for cut in cuts)
    topic = next((m.topic for m in usual if m and m.signal == "q"), "")
    like = Meaning("", topic=topic)
    return {
        cut.column: replace(
            like,
            signal=cut.signal,
            joint=joint.removeprefix(topic.strip("/") + "/") if topic else joint,
            rank=cut.rank,
            unit=cut.unit,
        )
        for joint, cuts in family.items()
        for cut in cuts
    }


def _without_variants(joints: list[str]) -> list[str]:
    """Leave out `elbow_target` or `elbow_error` beside `elbow`, and a family of commands."""

    def split(joint: str) -> tuple[str, bool]:
        words = [word.lower() for word in WORD.findall(joint)]
        rest = [word for word in words if not is_qualifier(word)]
        return " ".join(rest), any(is_qualifier(word, measured=False) for word in words)

    parts = list(map(split, joints))
    plain = {base for base, is_variant in parts if not is_variant}
    return [
        joint
        for joint, (base, is_variant) in zip(joints, parts, strict=True)
        if not is_variant or (plain and base not in plain)
    ]
