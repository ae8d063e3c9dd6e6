"""Decide which joints of a robot file are the ones in a log."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from edgeelm.errors import RobotError

_FINGER_NAME = re.compile(r"finger|grip|jaw|knuckle|thumb|claw", re.IGNORECASE)
_LONGEST_FINGER = 4


@dataclass(frozen=True)
class JointTree:
    """A file's moving joints, parents before children.

    Attributes:
        path: The file, for messages.
        names: Each joint's name.
        parent: The joint that carries each joint, or -1.
        one_axis: False for ball and floating joints.
        leader: For each mimic joint, the joint that it follows.
    """

    path: str
    names: list[str]
    parent: list[int]
    one_axis: list[bool]
    leader: dict[int, int]

    def ancestors(self, joint: int) -> Iterator[int]:
        """The joints that carry `joint`, nearest first."""
        while (joint := self.parent[joint]) >= 0:
            yield joint

    def select(self, joints: int | Sequence[str] | None) -> dict[int, str]:
        """Map each joint meant to its name. `None` means the arm, whatever its length."""
        if not self._driven:
            raise RobotError(f"{self.path} has no revolute or prismatic joint. Give an arm's file.")
        if joints is None:
            chosen = self._named(self._arm())
        elif not isinstance(joints, Sequence):
            chosen = self._named(self._by_count(int(joints)))
        else:
            chosen = self._by_name(joints)
        for joint in chosen:
            self._check_support(joint, chosen)
        return chosen

    def numbers(self, names: Sequence[str]) -> list[int]:
        """The joints that a chain's names stand for, in that order."""
        found = {name: joint for joint, name in self.select(names).items()}
        return [found[name] for name in names]

    def matching(self, pattern: str) -> list[str]:
        """The joint of this name, or those that a pattern such as `left_*` fits, less fingers."""
        if pattern in self.names:
            return [pattern]
        arm = [self.names[joint] for joint in self._driven if not self._is_finger(joint)]
        if found := fnmatch.filter(arm, pattern):
            return found
        raise self._unclear(f"has no joint {pattern}", "Choose among these")

    def tool_joint(self, chosen: Sequence[int]) -> int:
        """The last joint before the fingers, whose link carries a payload."""
        end = self._arm_end()
        if end is not None and end in chosen:
            return end
        arm = [joint for joint in chosen if not self._is_finger(joint)] or chosen
        return max(arm, key=lambda joint: (len(self._paths[joint]), joint))

    @cached_property
    def _driven(self) -> list[int]:
        return [j for j, plain in enumerate(self.one_axis) if plain and j not in self.leader]

    @cached_property
    def _paths(self) -> list[list[int]]:
        """The driven joints from the base up to each joint."""
        paths: list[list[int]] = []
        for joint, parent in enumerate(self.parent):
            own = [joint] if joint in self._driven else []
            paths.append((paths[parent] if parent >= 0 else []) + own)
        return paths

    def _named(self, joints: Sequence[int]) -> dict[int, str]:
        return {joint: self.names[joint] for joint in joints}

    def _beyond(self, joint: int) -> list[int]:
        return [j for j in self._driven if j != joint and joint in self._paths[j]]

    def _is_finger(self, joint: int) -> bool:
        """Named like a finger, or one of two sibling joints that move as a pair."""
        if any(_FINGER_NAME.search(self.names[root]) for root in self._paths[joint][:1]):
            return False  # The whole robot is a finger.
        siblings = (f for f, leader in self.leader.items() if leader == joint)
        return bool(_FINGER_NAME.search(self.names[joint])) or (
            not self._beyond(joint) and any(self.parent[f] == self.parent[joint] for f in siblings)
        )

    def _carries_only_fingers(self, joint: int) -> bool:
        depth = len(self._paths[joint])
        tails = [self._paths[j][depth:] for j in self._beyond(joint)]
        roots = {tail[0] for tail in tails}
        is_short = all(len(tail) <= min(_LONGEST_FINGER, depth) for tail in tails)
        return is_short and (len(roots) > 1 or all(map(self._is_finger, roots)))

    def _end_at(self, depth: int) -> int | None:
        """The joint that ends a serial chain of this length, if just one can."""
        ends = [joint for joint in self._driven if len(self._paths[joint]) == depth]
        return ends[0] if len(ends) == 1 and self._carries_only_fingers(ends[0]) else None

    def _arm_end(self) -> int | None:
        longest = max(map(len, self._paths))
        ends = map(self._end_at, range(max(1, longest - _LONGEST_FINGER), longest + 1))
        return next((end for end in ends if end is not None), None)

    def _arm(self) -> list[int]:
        end = self._arm_end()
        if end is None:
            raise self._unclear(
                "has no single main chain", "Name the joints that you mean (--joints)"
            )
        return self._paths[end]

    def _by_count(self, count: int) -> list[int]:
        if (end := self._end_at(count)) is not None:
            return self._paths[end]
        if (end := self._arm_end()) is not None:
            # A log of the arm and all its fingers, with or without those that mimic another.
            hand = [j for j, plain in enumerate(self.one_axis) if plain and end in self._paths[j]]
            for fingers in (hand, self._beyond(end)):
                if len(joints := sorted({*self._paths[end], *fingers})) == count:
                    return joints
        raise self._unclear(
            f"has no single chain of {count} joints",
            "Use this arm's own file, or give the log's joints the file's names",
        )

    def _by_name(self, names: Sequence[str]) -> dict[int, str]:
        found = [self._find(name) for name in names]
        chosen = {j: name for j, name in zip(found, names, strict=True) if j is not None}
        if names and len(chosen) == len(names):
            return chosen
        joints = self._by_count(len(names))
        if list(chosen) != sorted(chosen) or not set(chosen) <= set(joints):
            # The names that match show that going by position would mix joints up.
            missing = ", ".join(name for name in names if name not in chosen.values())
            raise self._unclear(f"has no joint {missing}", "Give the log's joints the file's names")
        return self._named(joints)

    def _find(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        wanted = _words(name)
        known = dict(enumerate(map(_words, self.names)))
        same = [j for j, words in known.items() if words == wanted] or [
            j for j, words in known.items() if words.endswith(wanted) or wanted.endswith(words)
        ]
        return same[0] if len(same) == 1 else None

    def _check_support(self, joint: int, chosen: dict[int, str]) -> None:
        for carrier in (joint, *self.ancestors(joint)):
            name = self.names[carrier]
            if not self.one_axis[carrier]:
                raise RobotError(
                    f"{self.path} has a floating or ball joint, {name}, under the arm. Make it a "
                    "fixed joint, or replace it with revolute and prismatic ones."
                )
            if carrier not in chosen and self.leader.get(carrier) in chosen:
                raise RobotError(
                    f"In {self.path}, {self.names[joint]} rides on the mimic joint {name}, as in "
                    f"a parallel linkage. Include {name} among the joints, or use no robot file."
                )

    def _unclear(self, problem: str, fix: str) -> RobotError:
        return RobotError(f"{self.path} {problem}. {fix}: {', '.join(self.names)}.")


def _words(name: str) -> str:
    """A name's words and numbers, so that `arm/Joint_1` ends with `joint1` and not `joint11`."""
    return "".join(f" {word}" for word in re.findall(r"[^\W\d_]+|\d+", name.lower())) or name
