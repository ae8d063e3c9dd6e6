"""The kinds of node that an arm's torque is made of, and random draws of them."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Block, Layer, Network


class Unit(NamedTuple):
    """activation(slope * signal + bias), or with `turns`, sin(turns . q + bias)."""

    activation: str
    signal: int = 0
    slope: float = 1.0
    bias: float = 0.0
    turns: tuple[int, ...] = ()


Node = tuple[Unit, ...]  # a product, kept sorted so that equal nodes compare equal


def _plain(signal: int) -> Unit:
    return Unit("linear", signal)


def _sign(signal: int, speed: float) -> Unit:
    return Unit("tanh", signal, 1 / speed)


def friction_units(signals: Signals, axis: int) -> list[Unit]:
    """Ever smoother signs of the speed, and the hysteresis states."""
    signs = [_sign(signals.speed(axis), speed) for speed in (0.003, 0.03, 0.3)]
    return signs + [_plain(signals.hysteresis(s, axis)) for s in range(len(PLAYS))]


def base_nodes(signals: Signals, joint: int) -> list[Node]:
    """What every joint has: an offset, viscous friction, inertia, and dry friction."""
    own = [_plain(signals.speed(joint)), _plain(signals.acceleration(joint))]
    return [(), *((unit,) for unit in own + friction_units(signals, joint)[:-1])]


def gravity_nodes(signals: Signals, joint: int) -> list[Node]:
    """Sine and cosine of a joint's angle, and of its sum and difference with the one before."""
    runs = [[1]] if joint == 0 else [[0, 1], [1, 1], [1, -1]]
    before, after = [0] * (joint - 1), [0] * (signals.n_joints - joint - 1)
    return [(_wave(before + run + after, phase),) for run in runs for phase in (0, 1)]


def load_node(signals: Signals, joint: int) -> Node:
    """Corrects the gain of the torque that is known without the network."""
    return (_plain(signals.load(joint)),)


def preference(node: Node) -> float:
    """Weighs a node's gain in selection: of two that fit alike, the simpler generalises."""
    return 0.9 ** sum(sum(map(abs, unit.turns)) or 1 for unit in node)


class Proposer:
    """Draws candidate nodes for one joint, given rows of signals."""

    def __init__(self, signals: Signals, rows: np.ndarray, joint: int, rng: random.Random) -> None:
        self._signals, self._rows, self._joint, self._rng = signals, rows, joint, rng
        self._n = signals.n_joints
        self._spread = np.maximum(rows.std(axis=0), signals.least_magnitudes()).tolist()
        self._loaded = bool(rows[:, signals.load(joint)].any())

    def simple(self) -> list[Node]:
        """Candidates that are always worth a look."""
        signals, joint = self._signals, self._joint
        units = [_plain(i) for i in range(3 * self._n)]
        for axis in joint, *signals.coupled_axes(joint):
            units += friction_units(signals, axis)
        units += [_sign(signals.speed(joint), speed) for speed in (0.01, 0.1, 1.0)]
        waves = [node for first in range(self._n) for node in gravity_nodes(signals, first)]
        return [(unit,) for unit in units] + waves

    def fresh(self) -> Node:
        """A term of rigid-body dynamics, a gate on one or two signals, or gated friction."""
        kind = self._rng.random()
        if kind < 0.2:
            units = [self._wave()]
        elif kind < 0.45:
            units = [self._wave(), *self._motion()]
        elif kind < 0.65:
            units = [self._gate()]
        elif kind < 0.85:
            units = [self._gate(), self._gate()]
        else:
            units = [self._friction(), self._factor()]
        return tuple(sorted(units))

    def near(self, node: Node) -> Node:
        """A small change to a node that has proved useful."""
        rng, units = self._rng, list(node)
        movable = [u for u in units if u.turns or u.activation == "sigmoid"]
        if movable and (len(units) == 3 or rng.random() < 0.6):
            unit = rng.choice(movable)
            units.remove(unit)
            if unit.turns:
                turns, joint = list(unit.turns), rng.randrange(self._n)
                most = 2 if units else 1  # gravity is of first order in every angle
                turns[joint] = min(max(turns[joint] + rng.choice((-1, 1)), -most), most)
                units += [_wave(turns, rng.randrange(2))] if any(turns) else []
            else:
                stretch = math.exp(rng.gauss(0, 0.5))
                bias = stretch * (unit.bias + rng.gauss(0, 2))
                units.append(unit._replace(slope=stretch * unit.slope, bias=bias))
        elif len(units) < 3:
            units.append(self._factor() if not movable else self._gate())
        return tuple(sorted(units))

    def _some_joint(self) -> int:
        return self._joint if self._rng.random() < 0.55 else self._rng.randrange(self._n)

    def _wave(self) -> Unit:
        rng, count = self._rng, 1
        while count < self._n and rng.random() > 0.35:
            count += 1
        first = rng.randrange(self._n - count + 1)
        run = range(first, first + count)
        turns = [0] * self._n
        for joint in run if rng.random() < 0.5 else rng.sample(range(self._n), count):
            turns[joint] = rng.choice((-1, 1))
        return _wave(turns, rng.randrange(2))

    def _motion(self) -> list[Unit]:
        signals, rng = self._signals, self._rng
        if rng.random() < 0.6:
            return [_plain(signals.acceleration(self._some_joint()))]
        return [_plain(signals.speed(rng.randrange(self._n))) for _ in range(2)]

    def _friction(self) -> Unit:
        axes = [self._joint] * 6 + self._signals.coupled_axes(self._joint)
        return self._rng.choice(friction_units(self._signals, self._rng.choice(axes)))

    def _factor(self) -> Unit:
        kind = self._rng.random()
        if kind < 0.1:  # a sliding joint's lever
            return _plain(self._signals.position(self._rng.randrange(self._n)))
        return self._wave() if kind < 0.55 else self._gate()

    def _gate(self) -> Unit:
        signals, rng, joint = self._signals, self._rng, self._some_joint()
        axis = rng.choice([joint] * 10 + signals.coupled_axes(joint))
        state = signals.hysteresis(rng.randrange(len(PLAYS)), axis)
        choices = [signals.position(joint), signals.speed(axis)] * 2
        choices += [signals.acceleration(joint), state] + [signals.load(joint)] * self._loaded
        signal = rng.choice(choices)
        slope = 3 * 10 ** rng.random() * rng.choice((-1, 1)) / self._spread[signal]
        threshold = float(self._rows[rng.randrange(len(self._rows)), signal])
        return Unit("sigmoid", signal, slope, -slope * threshold)


def _wave(turns: Sequence[int], quarter_turns: int) -> Unit:
    sign = 1 if next(k for k in turns if k) > 0 else -1
    return Unit("sine", 0, 1.0, quarter_turns * math.pi / 2, tuple(sign * k for k in turns))


def magnitudes(nodes: Iterable[Node], signals: Signals, rows: np.ndarray) -> np.ndarray:
    """How large each node can get, whether or not these rows show it."""
    sizes = np.maximum(np.sqrt((rows**2).mean(axis=0)), signals.least_magnitudes()).tolist()

    def of(unit: Unit) -> float:
        return sizes[unit.signal] if unit.activation == "linear" else 0.3 if unit.turns else 1.0

    return np.array([math.prod(map(of, node)) for node in nodes])


def assemble(
    signals: Signals, joints: Sequence[tuple[Sequence[Node], np.ndarray, np.ndarray]]
) -> Network:
    """A network with one block for each joint's (nodes, weights, prior)."""
    units = dict.fromkeys(unit for nodes, _, _ in joints for node in nodes for unit in node)
    numbers = {unit: 1 + unit.signal for unit in units if unit.activation == "linear"}
    layers, offset = [], 1 + signals.size
    for activation in "sine", "tanh", "sigmoid":
        group = [unit for unit in units if unit.activation == activation]
        if not group:
            continue
        _, sources, slopes, biases, turns = map(np.array, zip(*group, strict=True))
        if activation == "sine":
            sources, slopes = np.arange(signals.n_joints), turns.T.astype(float)
        layers.append(Layer(activation, 1 + sources, slopes, biases))
        numbers.update((unit, offset + index) for index, unit in enumerate(group))
        offset += len(group)
    blocks = []
    for nodes, weights, prior in joints:
        table = [[numbers[unit] for unit in node] + [0] * (3 - len(node)) for node in nodes]
        blocks.append(Block(np.array(table, np.int32), weights[None], prior))
    ones = np.ones(signals.size)
    return Network(0 * ones, ones, LARGEST, tuple(layers), tuple(blocks))


def node_values(
    nodes: Sequence[Node], signals: Signals, rows: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """(rows, nodes) values."""
    return assemble(signals, [(nodes, np.zeros(len(nodes)), np.ones(1))]).nodes_at(rows, dtype)
