"""Fit a model into a microcontroller's RAM and time.

Fewer weights go on learning, which shrinks the covariance and changes no prediction. An arm's
joints take turns to learn, and it loses nodes, whose part the others take over. As a last resort,
its C goes without whole parts.
"""

import bisect
import functools
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.models.arm import ArmModel
from edgeelm.models.base import rebuild
from edgeelm.network.description import Block, Layer, Network
from edgeelm.network.orthogonal_least_squares import imitation
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c import avr
from edgeelm_export.c.build import Build, Target
from edgeelm_export.c.footprint import Footprint
from edgeelm_export.vectors import Vectors

_WORTH_LEARNING = 6  # a joint's offset, inertia and friction matter more than its grown nodes
_ENOUGH_NODES = 64  # for a joint: more buy little accuracy
_FEW_NODES = 16  # are not given up for speed alone
# The parts that an arm's C may go without, and the fewest nodes that are given up to keep them.
_LEFT_OFF = {
    (): _ENOUGH_NODES // 2,
    ("dynamics",): _WORTH_LEARNING,
    ("dynamics", "compensator"): _WORTH_LEARNING,
    ("dynamics", "compensator", "supervisor"): 0,
}


def cost(model: Any, *, board: str | None = None, **options: Any) -> dict[str, int]:
    """What the model's C export needs: state and stack, and an estimate of its longest step.

    That is in Cortex-M4F instructions, or for an Arduino `board` in microseconds. The
    `options` are `export`'s double, rate and adds_gravity.
    """
    return cost_of(Build(Blueprint.of(model), Target(board=board, **options)))


def cost_of(build: Build) -> dict[str, int]:
    size = Footprint(build)
    if build.target.board is None:
        return {"ram_bytes": size.ram, "instructions": size.instructions}
    return {"ram_bytes": size.ram, "step_us": round(1e6 * size.avr_seconds)}


def shrink(
    model: Any,
    *,
    ram_bytes: int | None = None,
    instructions: int | None = None,
    board: str | None = None,
    **options: Any,
) -> Any:
    """The model if its `cost` is within the budget, and otherwise the largest part of it that is.

    A `board` is uno, nano, leonardo or mega. It limits RAM and flash, and unless `instructions`
    are given, an arm's step is brought towards 20 ms. An arm that is still too large goes without
    its forward dynamics, then its compensator, then its supervisor: see `left_off_boards`.

    Raises:
        ExportError: No part of it is that small.
    """
    target, room = Target(board=board, **options), None if board is None else avr.find(board)
    firsts: dict[Any, Build] = {}

    def footprint(candidate: Any) -> Footprint:
        plan, parts = Blueprint.of(candidate), getattr(candidate, "left_off_boards", ())
        build = Build(plan, target, firsts.get(parts))
        if plan.kind == "arm":
            firsts.setdefault(parts, build)
        return Footprint(build)

    def too_large(size: Footprint) -> bool:
        over = instructions is not None and size.instructions > instructions
        over = over or (ram_bytes is not None and size.ram > ram_bytes)
        return over or (room is not None and (size.ram > room.ram or not size.fits(room)))

    def too_slow(size: Footprint) -> bool:
        paced = room is not None and instructions is None and isinstance(model, ArmModel)
        return paced and size.avr_seconds > avr.ARM_PERIOD

    if not too_slow(whole := footprint(model)) and not too_large(whole):
        return model
    plan = Blueprint.of(model).copy()
    if plan.kind == "arm" and instructions is not None:  # this costs a frozen model nothing
        plan.model.core.most_turns = plan.model.n_joints
    most, fewest = max(plan.n_learned), min(_WORTH_LEARNING, *plan.n_learned)
    largest = max(len(block.nodes) for block in plan.network.blocks)
    prunable = plan.kind == "arm" and plan.model.core.sample_buffer.count > 0
    least_nodes, enough = (fewest, min(_ENOUGH_NODES, largest)) if prunable else (largest, largest)
    # Pairs of a block's nodes and the learned ones among them, from the smallest model up.
    sizes = [(least_nodes, learned) for learned in range(1, fewest)]
    sizes += [(nodes, fewest) for nodes in range(least_nodes, enough)]
    sizes += [(enough, learned) for learned in range(fewest, most)]
    sizes += [(nodes, most) for nodes in range(enough, largest + 1)]
    pruning = functools.cache(functools.partial(_pruning, plan))

    def sized(size: tuple[int, int], left_off: tuple[str, ...]) -> Any:
        nodes, learned = size
        network = plan.network if nodes == largest else pruning(max(learned, fewest))(nodes)
        return _with_network(plan, network, learned, left_off)

    def unwanted(size: tuple[int, int], left_off: tuple[str, ...]) -> bool:
        needs, spare = (
            footprint(sized(size, left_off)),
            size > (max(least_nodes, _FEW_NODES), fewest),
        )
        return (spare and too_slow(needs)) or too_large(needs)

    already = len(getattr(model, "left_off_boards", ()))
    choices = [off for off in _LEFT_OFF if len(off) >= already] if plan.kind == "arm" else [()]
    for left_off in choices:
        needed = (max(_LEFT_OFF[left_off], least_nodes), fewest) if left_off != choices[-1] else ()
        first = min(bisect.bisect_left(sizes, needed), len(sizes) - 1)
        if not unwanted(sizes[first], left_off):
            key = functools.partial(unwanted, left_off=left_off)
            return sized(sizes[bisect.bisect(sizes, False, first + 1, key=key) - 1], left_off)
    least = footprint(sized(sizes[0], choices[-1]))
    if room is not None and not least.fits(room):
        raise ExportError(
            f"This model needs at least {least.ram} bytes of RAM and "
            f"{least.tables + least.code} of flash, and the {board} has {room.ram} and "
            f"{room.flash} to spare. Use a larger board, or `edgeelm stream --reply`."
        )
    raise ExportError(
        f"This model needs at least {least.ram} bytes of RAM and {least.instructions} "
        "instructions a step. Raise the budget; or for an 8-bit Arduino, leave it out and "
        "give `edgeelm export` a --board."
    )


def departure(model: Any, shrunk: Any) -> float:
    """The worst output's RMS difference between the two, over its standard deviation."""
    whole, part = (Vectors.of(Blueprint.of(either)) for either in (model, shrunk))
    return float((np.sqrt(((part.frozen - whole.frozen) ** 2).mean(axis=0)) / whole.spread).max())


def _pruning(plan: Blueprint, learned: int) -> Callable[[int], Network]:
    """For any count, the nodes of each joint that best imitate all of them on the stored rows."""
    network, dynamics, store = plan.network, plan.model.dynamics, plan.model.core.sample_buffer
    rows = store.rows[: store.count, : network.n_inputs].astype(float)
    rows = dynamics.with_load(rows)[0]
    values = (replace(network, blocks=(block,)).nodes_at(rows) for block in network.blocks)
    grams = [H.T @ H for H in values]

    def pruned(count: int) -> Network:
        blocks = []
        for block, gram in zip(network.blocks, grams, strict=True):
            known = min(learned, len(block.prior))
            kept, weights = imitation(gram, block.weights[0], count - known, known, len(rows))
            blocks.append(Block(block.nodes[kept], weights[None], block.prior[:learned]))
        return _without_unused_units(replace(network, blocks=tuple(blocks)))

    return pruned


def _without_unused_units(network: Network) -> Network:
    first = 1 + network.n_inputs
    used = np.union1d(np.arange(first), np.concatenate([block.nodes for block in network.blocks]))
    ends = first + np.cumsum([layer.size for layer in network.layers])
    kept_layers = []
    for layer, end in reversed(list(zip(network.layers, ends, strict=True))):
        if (kept := np.isin(np.arange(end - layer.size, end), used)).any():
            sources = layer.sources if layer.dense else layer.sources[kept]
            used = np.union1d(used, sources)
            kept_layers.append(
                Layer(layer.activation, sources, layer.weights[..., kept], layer.bias[kept])
            )
    layers = [replace(k, sources=np.searchsorted(used, k.sources)) for k in reversed(kept_layers)]
    renumbered = (np.searchsorted(used, block.nodes).astype(np.int32) for block in network.blocks)
    blocks = map(lambda b, nodes: replace(b, nodes=nodes), network.blocks, renumbered)
    return replace(network, layers=tuple(layers), blocks=tuple(blocks))


def _with_network(plan: Blueprint, network: Network, learned: int, left_off: Any) -> Any:
    """The model on a network that begins with the same nodes, of which so many learn."""
    content = plan.model.snapshot() | {"left_off_boards": left_off}
    blocks = tuple(replace(block, prior=block.prior[:learned]) for block in network.blocks)
    inner = content["inner"] if plan.kind == "narx" else content
    inner.get("dynamics", inner)["network"] = asdict(replace(network, blocks=blocks))
    state, prefix = inner["state"], "dynamics/learner/" * (plan.kind == "arm")
    for index, block in enumerate(blocks):
        # The corner of U D U' is the first weights' covariance once the others are fixed.
        factor, size = f"{prefix}factors/{index}/", len(block.prior)
        for name, length in (
            ("triangle", size * (size + 1) // 2),
            ("diagonal", size),
            ("gain", size),
        ):
            state[factor + name] = state[factor + name][:length]
        state[factor + "next_axis"] = np.array(0)
        state[f"{prefix}network/blocks/{index}/weights"] = block.weights
    state[f"{prefix}standstill/still"] = np.array(0)
    if plan.kind == "arm":  # its snapshots are of the other weights, and are taken anew
        content["state"] = {k: v for k, v in state.items() if not k.startswith("undo/")}
        content["new_state"] = ("undo/",)
    if plan.kind == "narx":
        content["curvature"] = None  # it is of all the weights
    return rebuild(content)
