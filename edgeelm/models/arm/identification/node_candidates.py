"""Random candidates for the nodes that add what an arm's physical model leaves.

A node is a function of the pose, or a friction unit times some factor. None reads an acceleration,
so none can change the mass matrix, and each is either there at rest or vanishes there.
"""

import math
import random

import numpy as np

from edgeelm.models.arm.nodes import Node, Unit, friction_units, gravity_nodes, plain, sign_of, wave
from edgeelm.models.arm.signals import Signals


def preference(node: Node) -> float:
    """Weighs a node's gain in selection: of two that fit alike, the simpler generalises."""
    return 0.9 ** sum(sum(map(abs, unit.turns)) or 1 for unit in node)


class Proposer:
    """Draws nodes of one or two units for a joint, from the signals of its arm's `joints`."""

    def __init__(
        self, signals: Signals, rows: np.ndarray, joint: int, joints: list[int], rng: random.Random
    ) -> None:
        self._signals, self._rows, self._joint, self._rng = signals, rows, joint, rng
        self._joints = joints
        self._spread = np.maximum(rows.std(axis=0), signals.least_magnitudes()).tolist()
        self._bears_load = [bool(load.any()) for load in rows.T[signals.load(0) :]]
        others = np.count_nonzero(np.delete(signals.axes, joints, axis=0), axis=0)
        self._coupled = [axis for axis in signals.coupled_axes(joint) if not others[axis]]

    def simple(self) -> list[Node]:
        """Candidates that are always worth a look."""
        signals, joint = self._signals, self._joint
        units = [*map(plain, self._joints), plain(signals.load(joint))]
        for axis in joint, *self._coupled:
            units += [plain(signals.speed(axis)), *friction_units(signals, axis)]
        units += [sign_of(signals.speed(joint), speed) for speed in (0.01, 0.1, 1.0)]
        waves = [node for first in self._joints for node in gravity_nodes(signals, first)]
        return [(unit,) for unit in units] + waves

    def fresh(self) -> Node:
        kind = self._rng.random()
        if kind < 0.2:
            units = [self._wave()]
        elif kind < 0.35:
            units = [self._gate(moving=False)]
        elif kind < 0.55:
            units = [self._gate(moving=False), self._factor(moving=False)]
        else:
            units = [self._friction(), self._factor(moving=True)]
        return tuple(sorted(units))

    def near(self, node: Node) -> Node:
        """A small change to a node that has proved useful."""
        rng, units = self._rng, list(node)
        movable = [u for u in units if u.turns or u.activation == "sigmoid"]
        if movable and (len(units) == 2 or rng.random() < 0.6):
            unit = rng.choice(movable)
            units.remove(unit)
            if unit.turns:
                turns, joint = list(unit.turns), rng.choice(self._joints)
                turns[joint] = min(max(turns[joint] + rng.choice((-1, 1)), -2), 2)
                units += [wave(turns, rng.randrange(2))] if any(turns) else []
            else:
                stretch = math.exp(rng.gauss(0, 0.5))
                bias = stretch * (unit.bias + rng.gauss(0, 2))
                units.append(unit._replace(slope=stretch * unit.slope, bias=bias))
        elif len(units) < 2:
            units.append(
                self._factor(
                    moving=bool(units) and not movable and self._signals.is_motion(units[0].signal)
                )
            )
        return tuple(sorted(units))

    def _some_joint(self) -> int:
        return self._joint if self._rng.random() < 0.55 else self._rng.choice(self._joints)

    def _wave(self) -> Unit:
        rng, count, joints = self._rng, 1, self._joints
        while count < len(joints) and rng.random() > 0.35:
            count += 1
        first = rng.randrange(len(joints) - count + 1)
        turns = [0] * self._signals.n_joints
        for joint in (
            joints[first : first + count] if rng.random() < 0.5 else rng.sample(joints, count)
        ):
            turns[joint] = rng.choice((-1, 1))
        return wave(turns, rng.randrange(2))

    def _friction(self) -> Unit:
        axis = self._rng.choice([self._joint] * 6 + self._coupled)
        return self._rng.choice(
            [plain(self._signals.speed(axis)), *friction_units(self._signals, axis)]
        )

    def _factor(self, moving: bool) -> Unit:
        kind = self._rng.random()
        if kind < 0.1:  # a sliding joint's lever
            return plain(self._signals.position(self._rng.choice(self._joints)))
        return self._wave() if kind < 0.4 else self._gate(moving)

    def _gate(self, moving: bool) -> Unit:
        signals, rng, joint = self._signals, self._rng, self._some_joint()
        load = signals.load(joint)
        choices = [signals.position(joint)] * 2 + [load] * self._bears_load[joint]
        if moving:
            axis = rng.choice([joint] * 10 + self._coupled)
            state = rng.choice(friction_units(signals, axis)[3:]).signal
            choices += [signals.speed(axis)] * 2 + [state]
        signal = rng.choice(choices)
        slope = 3 * 10 ** rng.random() * rng.choice((-1, 1)) / self._spread[signal]
        threshold = float(self._rows[rng.randrange(len(self._rows)), signal])
        return Unit("sigmoid", signal, slope, -slope * threshold)
