"""The physical terms of an arm's drives: rotor inertia, friction, springs and offsets.

Every friction term has the sign of its speed and a positive weight, so it only dissipates.
"""

from typing import NamedTuple

import numpy as np

from edgeelm.models.arm.nodes import Node, Unit, friction_units, plain, sign_of, wave
from edgeelm.models.arm.signals import Signals

ROTOR, VISCOUS, COULOMB, LOAD_DEPENDENT, SPRING, OFFSET, PROFILE, TREND = (
    *("rotor inertia", "viscous friction", "Coulomb friction"),
    *("load-dependent friction", "spring", "offset", "profile", "trend"),
)
_PROFILE_STEPS = 8


class Term(NamedTuple):
    """One weight times a sum of signed nodes, acting on an axis of `Signals`."""

    kind: str
    axis: int
    node: Node

    @property
    def positive(self) -> bool:
        return self.kind not in (SPRING, OFFSET, PROFILE, TREND)


def usual_terms(signals: Signals, axis: int) -> list[Term]:
    """What any motor has. A rotor's node is empty, since it is no part of the network."""
    coulomb = [Term(COULOMB, axis, (unit,)) for unit in friction_units(signals, axis)[:-1]]
    return [Term(ROTOR, axis, ()), Term(VISCOUS, axis, (plain(signals.speed(axis)),)), *coulomb]


def joint_terms(signals: Signals) -> list[Term]:
    """The terms that are always fitted."""
    joints = range(signals.n_joints)
    return [term for j in joints for term in (Term(OFFSET, j, ()), *usual_terms(signals, j))]


def profile_terms(signals: Signals, rows: np.ndarray, masses_known: bool) -> list[list[Term]]:
    """Smooth steps across each joint's range, for cogging, cables and a sensor's own errors.

    Without them, inertia would be bent to fit such torques: on a sine, qdd is a multiple of q.
    Within a quarter turn steps can also pass for gravity, unless known masses already give it. A
    sine then carries their trend beyond the range.
    """
    groups = []
    for joint, q in enumerate(rows[:, : signals.n_joints].T):
        slope = 4 * _PROFILE_STEPS / max(np.ptp(q), 0.3)
        places = q.min() + np.ptp(q) * (np.arange(_PROFILE_STEPS) + 0.5) / _PROFILE_STEPS
        steps = (Unit("sigmoid", joint, slope, -slope * place) for place in places.tolist())
        profile = [Term(PROFILE, joint, (step,)) for step in dict.fromkeys(steps)]
        if not masses_known and np.ptp(q) <= np.pi / 2:
            turns = np.eye(signals.n_joints, dtype=int)[joint].tolist()
            profile.insert(0, Term(TREND, joint, (wave(turns, 0)._replace(bias=-float(q.mean())),)))
        groups.append(profile)
    return groups


def optional_terms(signals: Signals, arms: np.ndarray) -> list[list[Term]]:
    """Groups that only some drives have. `arms` says which arm each joint belongs to."""
    groups = [
        usual_terms(signals, axis)
        for axis in range(signals.n_joints, signals.n_axes)
        if not np.ptp(arms[signals.axes[:, axis] != 0])
    ]
    for joint in range(signals.n_joints):
        # A gear loses a share of its load: one share when lifting, and another when lowering.
        loads = [Unit("relu", signals.load(joint), side) for side in (1.0, -1.0)]
        signs = sign_of(signals.speed(joint), 0.01), plain(signals.hysteresis(1, joint))
        products = (tuple(sorted((sign, load))) for sign in signs for load in loads)
        groups.append([Term(LOAD_DEPENDENT, joint, node) for node in products])
        groups.append([Term(SPRING, joint, (plain(signals.position(joint)),))])
    return groups


def rotor_matrix(signals: Signals, terms: list[Term], weights: np.ndarray) -> np.ndarray:
    """(n, n) the rotors' part of the mass matrix."""
    axes = signals.axes[:, [term.axis for term in terms]]
    return axes * (weights * [term.kind == ROTOR for term in terms]) @ axes.T


def nodes_of(
    signals: Signals, terms: list[Term], weights: np.ndarray, joint: int
) -> dict[Node, float]:
    """The nodes and weights with which the terms act on one joint."""
    shares = signals.axes[joint]
    return {
        term.node: shares[term.axis] * weight
        for term, weight in zip(terms, weights, strict=True)
        if shares[term.axis] and term.kind != ROTOR
    }
