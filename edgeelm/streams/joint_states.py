"""Learn an arm from ROS JointState messages, with no ROS in sight."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgeelm.logs.columns.grouping import pick, select
from edgeelm.logs.columns.names import listed
from edgeelm.logs.formats.joint_states import FIELDS, column_names, packed
from edgeelm.logs.layout import GRIPPER, match_columns
from edgeelm.logs.unit_checks import check_measured
from edgeelm.models.arm import ArmModel
from edgeelm.models.base import rebuild
from edgeelm.robot.joint_order import from_the_base
from edgeelm.streams.screen import Screen

_LOGGER = logging.getLogger("edgeelm")
_TRIAL = 60.0  # the signals are checked each second for this long after the arm first moves [s]
_MOVED = 0.1  # [rad]


class JointStateLearner:
    """Matches joints by name in every message, as the bag reader does, and repairs as streams do.

    Args:
        model: One to go on from, or a function that makes one from the joints' names.
        joints: The arm's joints, in any order. By default the model's, or for a new model those
            with an effort in the first message that has any, less a gripper's. For a model
            that only numbers its joints, they are taken from the base outwards.
        note: Is told what the user should know.

    Attributes:
        model: None until a message has named the joints of a new one.
        joints: The messages' names for the model's joints, in the model's order.
    """

    def __init__(
        self,
        model: ArmModel | Callable[[Sequence[str]], ArmModel],
        joints: Sequence[str] = (),
        note: Callable[[str], None] = _LOGGER.info,
    ) -> None:
        self.model: Any = model if isinstance(model, ArmModel) else None
        self._make: Any = model
        self._note, self._wanted = note, list(joints)
        self.joints: list[str] = []
        self._order: dict[tuple[str, ...], list[int]] = {}
        self._reviewed_at, self._moved_at = math.inf, math.inf
        self._passed_over: set[frozenset[str]] = set()
        self._largest_effort = np.zeros(1)

    def step(self, t: float, message: Any) -> np.ndarray | None:
        """Learn a message that was sampled at `t` [s]. Returns the expected effort of `joints`.

        Returns None for a message about other joints.
        """
        names = tuple(message.name)
        fields = [getattr(message, field) for field in FIELDS]
        values = np.frombuffer(packed(names, fields)).reshape(len(FIELDS), len(names))
        if not self.joints and not self._begin(names, values):
            return None
        if names not in self._order:
            if not set(self.joints) <= set(names):
                return None
            self._order = {names: [names.index(joint) for joint in self.joints]}
        values = values[:, self._order[names]]
        self._watch(t, values)
        rows = self._screen.take([[*values.ravel().tolist(), t]])
        return self._learn(rows[0]) if rows else None

    def _begin(self, names: tuple[str, ...], values: np.ndarray) -> bool:
        whole = np.isfinite(values[0] + values[2])
        driven = [name for name, is_whole in zip(names, whole, strict=True) if is_whole]
        own = self.model and [name for name in self.model.joint_names if not name.isdecimal()]
        joints = self._wanted or (own and pick(driven, own)) or own or driven
        if not self._wanted and not own and all(map(GRIPPER.search, driven)):
            driven = joints = []  # it may publish before the arm does
        if not driven or not set(joints) <= set(driven):
            if frozenset(names) not in self._passed_over:
                self._passed_over.add(frozenset(names))
                self._note(
                    f"Waiting for the position and effort of {listed(joints) or 'an arm'}. A "
                    f"message has both for: {listed(driven) or 'none'}."
                )
            return False
        if not self._wanted and not own:
            layout = match_columns(column_names(joints))
            joints = [next(j for j in joints if j.lstrip("/") == x) for x in layout.joint_names]
            joints = list(from_the_base(joints))
            for text in layout.notes:
                self._note(text)
        self.model = self.model or self._make(joints)
        self.joints = select(joints, self.model.joint_names)[0]
        self._start = self.model.snapshot()
        numbers = [f"joint{j + 1}" for j in range(len(self.joints))]
        layout = match_columns(column_names(numbers))
        self._signals = layout.signals
        self._screen = Screen(layout.signals, True, self._note)
        order = [names.index(joint) for joint in self.joints]
        self._home = values[0, order]
        if np.isnan(values[1, order]).any():  # ros2_control's mark for an interface that it lacks
            self._screen.unused.append("qd")
        self._note(f"Learning {listed(self.joints)}.")
        return True

    def _learn(self, row: list[float]) -> np.ndarray:
        q, qd, tau = np.reshape(row[:-1], (len(FIELDS), -1))
        return self.model.step(row[-1], q, tau, None if "qd" in self._screen.unused else qd)

    def _watch(self, t: float, values: np.ndarray) -> None:
        self._largest_effort = np.fmax(self._largest_effort, np.abs(values[2]))
        if (np.abs(values[0] - self._home) > _MOVED).any():
            self._moved_at = min(self._moved_at, t)
        if not 0 <= t - self._reviewed_at < 1.0:
            self._reviewed_at = t
            self._review()
            if t - self._moved_at > _TRIAL:
                self.finish()

    def _review(self) -> None:
        if self._screen.review():
            vars(self.model).update(vars(rebuild(self._start)))
            for row in self._screen.again():
                self._learn(row)

    def finish(self) -> None:
        """Make the last checks. Raises a LogError if what was learned is worthless."""
        if self.joints:
            self._review()
            self._screen.close()
            check_measured(self._signals["tau"], [self._largest_effort])
