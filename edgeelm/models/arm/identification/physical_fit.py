"""Identify an arm's links and drives together, as parameters that a real arm could have.

Held-out regions of the workspace say how far the robot file's masses are trusted, and which of the
optional terms stay.
"""

from dataclasses import dataclass, replace

import numpy as np

from edgeelm.models.arm import drives
from edgeelm.models.arm.drives import Term
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.identification.log_det_newton import Prior, solve
from edgeelm.models.arm.identification.regression import Regression
from edgeelm.models.arm.identification.validation import folds_by_pose, is_worse
from edgeelm.models.arm.nodes import node_values
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import inertial_parameters

_STRENGTHS = 10.0 ** np.arange(1, -5.1, -0.5)
_WEAKEST = 0.3  # strength, in independent rows
# Rises in held-out cost: that a stronger prior may bring, and that a joint's optional terms must.
_TOLERATED, _NEEDED = 0.004, 0.05
_OTHER_WAY = 0.7  # share of the cost below which torques are taken as reversed, or without gravity
_COMPARED_ROWS = 600
_MIMICKED = 0.2  # share of an acceleration's variance


@dataclass(frozen=True)
class Core:
    """An identified arm, before any grown node.

    Attributes:
        gravity_share: 0 if the log's torques leave gravity out, and otherwise 1.
        inertia: (n, 10) each link's parameters.
        weights: Of each of the `terms`, before the geometry's gains.
        optimism: (rows, n) how much each error grows when its region is held out.
    """

    geometry: Geometry
    gravity_share: float
    inertia: np.ndarray
    terms: list[Term]
    weights: np.ndarray
    optimism: np.ndarray


def likely_links(chain: Chain, torque: np.ndarray) -> np.ndarray:
    """(n, 10) the file's links, or balls of about the mass that these torques could carry."""
    reach = np.clip(np.linalg.norm(chain.translation[1:], axis=1).sum(), 0.3, 5.0)
    exerted = np.sqrt((np.linalg.solve(chain.transmission.T, torque.T) ** 2).mean(axis=1))
    lifted = exerted / np.where(chain.prismatic, 9.81, 9.81 * reach / 2)
    mass = np.maximum(lifted, 1e-3 * lifted.max() + 1e-12)[:, None]
    ball = inertial_parameters(np.diag([*[(0.2 * reach) ** 2] * 3, 1.0]))
    if chain.inertia is None:
        return mass * ball
    stated = chain.inertia[:, :1]
    # The ball's small part keeps a flat or point-like link from ruling out any other shape.
    return np.where(stated > 0, chain.inertia + 0.003 * stated * ball, mass * ball)


def trusted_fit(
    regression: Regression, links: np.ndarray, signed: bool = False
) -> tuple[Prior, np.ndarray]:
    """The strongest prior that held-out rows bear out, and the fit under it."""
    path, prior = [], regression.prior(links, 1.0, signed)
    x = prior.centre
    for strength in _STRENGTHS[_STRENGTHS * regression.independent >= _WEAKEST]:
        prior = prior._replace(link_strength=strength)
        x = regression.solved(prior, x)
        path.append((regression.costs(regression.without_each_fold(prior, x)[0]), prior, x))
    least = min((costs for costs, _, _ in path), key=sum)
    return next((prior, x) for costs, prior, x in path if not is_worse(costs, least, _TOLERATED))


def _needed(
    regression: Regression,
    prior: Prior,
    x: np.ndarray,
    groups: list[list[Term]],
    share: float,
    held_out: bool = True,
) -> np.ndarray:
    """Which terms to keep: all but the groups without which held-out error hardly rises."""
    kept = np.ones(len(regression.terms), bool)
    places = {term: i for i, term in enumerate(regression.terms)}
    if not (groups := [group for group in groups if group[0] in places]):
        return kept
    if held_out:
        solutions, hessians = regression.without_each_fold(prior, x)
    else:
        solutions, hessians = (
            x[None],
            (prior.derivatives(x)[1] + regression.grams.sum(axis=0))[None],
        )
    covariances = np.array([solve(hessian, np.eye(len(x))) for hessian in hessians])
    costs = regression.costs(solutions)
    for group in groups:
        members = np.array([places[term] for term in group])
        place = prior.links.size + members
        pull = np.linalg.solve(covariances[:, place][:, :, place], solutions[:, place, None])
        without = solutions - (covariances[:, :, place] @ pull)[:, :, 0]
        kept[members] = is_worse(regression.costs(without), costs, share / len(prior.links))
    return kept


def _mimics_inertia(signals: Signals, rows: np.ndarray, profile: list[Term]) -> bool:
    """Whether its joint's acceleration is partly a function of that joint's position."""
    steps = node_values([(), *(term.node for term in profile)], signals, rows)
    qdd = rows[:, signals.acceleration(profile[0].axis)]
    return bool((steps @ np.linalg.lstsq(steps, qdd, rcond=1e-4)[0]).var() > _MIMICKED * qdd.var())


def link_regressors(chain: Chain, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rigid-body regressor of rows of signals, and its part that is gravity."""
    q, qd, qdd = np.hsplit(rows[:, : 3 * len(chain.names)], 3)
    return chain.regressor(q, qd, qdd), chain.regressor(q, 0 * qd, 0 * qdd)


def _convention(geometry: Geometry, rows: np.ndarray, torque: np.ndarray) -> tuple[Geometry, float]:
    """Some logs hold the reaction to the torque, and some leave gravity to the robot's firmware.

    An unconstrained fit cannot tell the sign, but a physical one can.
    """
    some, n = slice(None, None, 1 + len(rows) // _COMPARED_ROWS), torque.shape[1]
    rows, exerted = rows[some], torque[some] / geometry.gains
    whole, gravity = link_regressors(geometry.chain, rows)
    links, terms = likely_links(geometry.chain, exerted), drives.joint_terms(Signals(n))
    costs = {}
    for share, sign in (1.0, 1), (1.0, -1), (0.0, 1), (0.0, -1):
        regressor = whole - (1 - share) * gravity
        regression = Regression(regressor, rows, sign * exerted, terms, np.zeros(len(rows), int))
        if sign > 0:
            noise = regression.errors(regression.weigh_by_least_squares(links)[1])
        else:
            regression.weigh(noise)
        prior = regression.prior(links, 1e-3)
        errors = regression.errors(regression.solved(prior, prior.centre))
        cost = np.log(np.abs(errors).mean(axis=0) + 1e-3 * regression.noise).mean() * 2
        costs[share, sign] = cost - np.log(_OTHER_WAY) * ((sign < 0) + (share == 0))
    share, sign = min(costs, key=costs.__getitem__)
    return replace(geometry, gains=sign * geometry.gains), share


def identify(geometry: Geometry, rows: np.ndarray, torque: np.ndarray, signed: bool) -> Core:
    """Fit rows of signals in time order, and their logged torques.

    With `signed`, the torques are what another model leaves, and so are no arm's.
    """
    signals, share = Signals(n := torque.shape[1]), 1.0
    if not signed:
        geometry, share = _convention(geometry, rows, torque)
    exerted, fold = torque / geometry.gains, folds_by_pose(rows[:, :n])
    links, (regressor, gravity) = (
        likely_links(geometry.chain, exerted),
        link_regressors(geometry.chain, rows),
    )
    regressor -= (1 - share) * gravity
    profiles = drives.profile_terms(signals, rows, geometry.chain.inertia is not None)
    regression = Regression(
        regressor, rows, exerted, sum(profiles, drives.joint_terms(signals)), fold
    )
    prior, x = regression.weigh_by_least_squares(links)
    # A profile that shields the inertia need not hold in regions that it never saw. Any other must,
    # or it would take gravity's place within the data and leave nothing beyond.
    shields = [group for group in profiles if _mimics_inertia(signals, rows, group)]
    others = [group for group in profiles if group not in shields]
    kept = _needed(regression, prior, x, shields, _NEEDED, held_out=False)
    x = x[regression.keep(kept & _needed(regression, prior, x, others, _NEEDED))]

    # Friction may depend on the load, which is known now.
    rows, groups = rows.copy(), drives.optional_terms(signals, geometry.chain.arms)
    rows[:, -n:] += (
        gravity @ regression.solved(regression.weak_prior(links), x)[: links.size] * geometry.gains
    )
    rows = signals.without_idle_loads(rows, torque)
    regression = Regression(regressor, rows, exerted, sum(groups, regression.terms), fold)
    regression.weigh_by_least_squares(links)
    # Under a strong prior, a term would seem needed that only does a link's work.
    weakest = _WEAKEST / regression.independent
    prior = regression.prior(links, weakest, signed)
    x = prior.centre
    for needed in _NEEDED / 5, _NEEDED:  # in two rounds, as groups can stand in for each other
        x = regression.solved(prior, x)
        x = x[regression.keep(_needed(regression, prior, x, groups, needed))]
        prior = regression.prior(links, weakest, signed)
    regression.weigh(regression.errors(regression.solved(prior, x)))
    prior, x = trusted_fit(regression, links, signed)
    held_out = regression.held_out_errors(regression.without_each_fold(prior, x)[0])
    inertia, weights = np.split(x, [links.size])
    optimism = (held_out - regression.errors(x)) * geometry.gains
    return Core(geometry, share, inertia.reshape(-1, 10), regression.terms, weights, optimism)
