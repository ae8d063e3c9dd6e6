"""The nodes of an arm's network, as products of named units, and their assembly into one."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Block, Layer, Network


class Unit(NamedTuple):
    """activation(slope * signal + bias), or with `turns`, sin(turns . q + bias).

    A "fade" is 1 while the positions and speeds marked in `turns` lie within the data's range.
    """

    activation: str
    signal: int = 0
    slope: float = 1.0
    bias: float = 0.0
    turns: tuple[int, ...] = ()


Node = tuple[Unit, ...]  # a product, kept sorted so that equal nodes compare equal

_FADE_WIDTHS = 0.5, 0.3  # of the range of a position, and of a speed


def plain(signal: int) -> Unit:
    return Unit("linear", signal)


def sign_of(signal: int, speed: float) -> Unit:
    return Unit("tanh", signal, 1 / speed)


@cache  # proposing candidates asks thousands of times
def friction_units(signals: Signals, axis: int) -> tuple[Unit, ...]:
    """Ever smoother signs of the speed, and the hysteresis states."""
    signs = [sign_of(signals.speed(axis), speed) for speed in (0.003, 0.03, 0.3)]
    return (*signs, *(plain(signals.hysteresis(s, axis)) for s in range(len(PLAYS))))


def friction_nodes(signals: Signals, joint: int) -> list[Node]:
    """What every joint learns online: an offset, viscous friction, and Coulomb friction."""
    units = [plain(signals.speed(joint)), *friction_units(signals, joint)[:-1]]
    return [(), *((unit,) for unit in units)]


def base_nodes(signals: Signals, joint: int) -> list[Node]:
    """`friction_nodes` and the joint's own acceleration: a model that knows of no other joint."""
    nodes = friction_nodes(signals, joint)
    return [*nodes[:2], (plain(signals.acceleration(joint)),), *nodes[2:]]


def load_node(signals: Signals, joint: int) -> Node:
    """Corrects the gain of the torque of gravity."""
    return (plain(signals.load(joint)),)


def gravity_nodes(signals: Signals, joint: int) -> list[Node]:
    """Sine and cosine of a joint's angle, and of its sum and difference with the one before."""
    runs = [[1]] if joint == 0 else [[0, 1], [1, 1], [1, -1]]
    before, after = [0] * (joint - 1), [0] * (signals.n_joints - joint - 1)
    return [(wave(before + run + after, phase),) for run in runs for phase in (0, 1)]


def wave(turns: Sequence[int], quarter_turns: int) -> Unit:
    sign = 1 if next(k for k in turns if k) > 0 else -1
    return Unit("sine", 0, 1.0, quarter_turns * math.pi / 2, tuple(sign * k for k in turns))


def magnitudes(nodes: Iterable[Node], signals: Signals, rows: np.ndarray) -> np.ndarray:
    """How large each node can get, whether or not these rows show it."""
    sizes = np.maximum(np.sqrt((rows**2).mean(axis=0)), signals.least_magnitudes()).tolist()

    def of(unit: Unit) -> float:
        unbounded = unit.activation in ("linear", "relu")
        return sizes[unit.signal] if unbounded else 0.3 if unit.activation == "sine" else 1.0

    return np.array([math.prod(map(of, node)) for node in nodes])


def fade_of(signals: Signals, node: Node, joint: int) -> Unit:
    """The fade over the positions that a node reads and, if it is friction, its joint's speed."""
    marks, n = np.zeros(2 * signals.n_joints, int), signals.n_joints
    for unit in node:
        if unit.turns:
            marks[:n] |= np.not_equal(unit.turns, 0)
        else:  # a load stands for the pose
            marks[
                unit.signal if unit.signal < n else joint + n * signals.is_motion(unit.signal)
            ] = 1
    return Unit("fade", turns=tuple(marks.tolist()))


def _fade_layers(signals: Signals, fades: list[Unit], rows: np.ndarray, offset: int) -> list[Layer]:
    """How far each position and speed lies outside these rows, and then ramps from 1 down to 0."""
    n = signals.n_joints
    low, high = rows[:, : 2 * n].min(axis=0), rows[:, : 2 * n].max(axis=0)
    width = np.maximum(high - low, 10 * signals.least_magnitudes()[: 2 * n])
    spins = (np.arange(2 * n) < n) & (width > 2 * np.pi)
    slope = ~spins / (width * np.repeat(_FADE_WIDTHS, n))
    sources, bias = 1 + np.tile(np.arange(2 * n), 2), np.append(-slope * high, slope * low)
    marks = np.tile([fade.turns for fade in fades], 2).T
    return [
        Layer("relu", sources, np.append(slope, -slope), bias),
        Layer("relu", offset + np.arange(4 * n), -1.0 * marks, np.ones(len(fades))),
    ]


def assemble(
    signals: Signals,
    joints: Sequence[tuple[Sequence[Node], np.ndarray, np.ndarray]],
    rows: np.ndarray | None = None,
) -> Network:
    """A network with one block for each joint's (nodes, weights, prior), grown on `rows`."""
    units = dict.fromkeys(unit for nodes, _, _ in joints for node in nodes for unit in node)
    numbers = {unit: 1 + unit.signal for unit in units if unit.activation == "linear"}
    layers, offset = [], 1 + signals.size
    for activation in "sine", "tanh", "sigmoid", "relu":
        group = [unit for unit in units if unit.activation == activation]
        if not group:
            continue
        _, sources, slopes, biases, turns = map(np.array, zip(*group, strict=True))
        if activation == "sine":
            sources, slopes = np.arange(signals.n_joints), turns.T.astype(float)
        layers.append(Layer(activation, 1 + sources, slopes, biases))
        numbers.update((unit, offset + index) for index, unit in enumerate(group))
        offset += len(group)
    if rows is not None and (fades := [unit for unit in units if unit.activation == "fade"]):
        layers += _fade_layers(signals, fades, rows, offset)
        numbers.update((unit, offset + layers[-2].size + i) for i, unit in enumerate(fades))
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
