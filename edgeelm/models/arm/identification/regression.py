"""An arm's torque as a linear function of its links' and drives' parameters, fold by fold.

The cost is the sum over the joints of the mean squared error, each over that joint's own noise.
"""

import numpy as np

from edgeelm.models.arm import drives
from edgeelm.models.arm.drives import Term
from edgeelm.models.arm.identification.log_det_newton import Prior, minimise, solve
from edgeelm.models.arm.identification.validation import independent_rows, robust_weights
from edgeelm.models.arm.nodes import magnitudes, node_values
from edgeelm.models.arm.signals import Signals

# A term's likely size, as a share of its joint's spread of torque; a profile's, of its noise.
_SIZES = {drives.OFFSET: 0.3, drives.SPRING: 0.1, drives.TREND: 1.0}
_BRISK = 2.0  # the least acceleration at which a rotor takes its share [rad/s^2]
_SHORTEST_TREND = 0.05  # spread of positions below which a slope is not believed [rad]
_USUAL_SIZE, _PROFILE_SIZE, _SPARSE = 0.03, 3.0, 0.2


class Regression:
    """The unknowns are ten for each link, and then one for each term.

    Args:
        links: (rows, n, 10 n) the rigid-body regressor.
        rows: Signals, in time order.
        torque: (rows, n) what the joints exert.
        fold: Each row's.
    """

    def __init__(
        self,
        links: np.ndarray,
        rows: np.ndarray,
        torque: np.ndarray,
        terms: list[Term],
        fold: np.ndarray,
    ) -> None:
        signals, nodes = Signals(torque.shape[1]), [term.node for term in terms]
        self.links, self.torque, self.terms, self.fold = links, torque, terms, fold
        self._shares = signals.axes[:, [term.axis for term in terms]]
        self._values, self._sizes = (
            node_values(nodes, signals, rows),
            magnitudes(nodes, signals, rows),
        )
        rotors, qdd = (
            [term.kind == drives.ROTOR for term in terms],
            np.s_[signals.acceleration(0) : 3 * signals.n_joints],
        )
        self._values[:, rotors] = rows[:, qdd] @ self._shares[:, rotors]
        self._sizes[rotors] = np.maximum(self._values[:, rotors].std(axis=0), _BRISK)
        trends = [term.kind == drives.TREND for term in terms]
        self._sizes[trends] = np.maximum(self._values[:, trends].std(axis=0), _SHORTEST_TREND)

    def weigh(self, errors: np.ndarray) -> None:
        """Form each fold's products, trusting each joint and row as far as these errors allow."""
        n_links, folds = self.links.shape[2], self.fold.max() + 1
        size, floor = n_links + len(self.terms), 1e-4 * np.abs(self.torque).mean() + 1e-12
        self.grams, self.moments = np.zeros((folds, size, size)), np.zeros((folds, size))
        self._squares, self.noise = np.zeros(folds), np.zeros(len(self._shares))
        self.independent = independent_rows(errors)
        order, edges = np.argsort(self.fold, kind="stable"), np.cumsum(np.bincount(self.fold))[:-1]
        for joint, (shares, error) in enumerate(zip(self._shares, errors.T, strict=True)):
            weights = robust_weights(error, 5.0, 1.0)  # Huber's
            self.noise[joint] = np.sqrt(np.average(error**2, weights=weights)) + floor
            own, felt = np.flatnonzero(shares), np.flatnonzero(self.links[:, joint].any(axis=0))
            parts = self.links[:, joint, felt], self._values[:, own] * shares[own]
            table = np.column_stack([*parts, self.torque[:, joint]])
            table *= np.sqrt(weights / weights.sum())[:, None] / self.noise[joint]
            place = np.append(felt, n_links + own)
            for fold, part in enumerate(np.split(table[order], edges)):
                products = part.T @ part
                self.grams[fold][np.ix_(place, place)] += products[:-1, :-1]
                self.moments[fold, place] += products[-1, :-1]
                self._squares[fold] += products[-1, -1]

    def keep(self, kept: np.ndarray) -> np.ndarray:
        """Drop the other terms. Returns which of all the unknowns stay."""
        self.terms = [term for term, stays in zip(self.terms, kept, strict=True) if stays]
        self._shares, self._values = self._shares[:, kept], self._values[:, kept]
        self._sizes, stay = self._sizes[kept], np.append(np.ones(self.links.shape[2], bool), kept)
        self.grams, self.moments = self.grams[:, stay][:, :, stay], self.moments[:, stay]
        return stay

    def errors(self, x: np.ndarray) -> np.ndarray:
        """(rows, n) errors under the unknowns x."""
        links, weights = np.split(x, [self.links.shape[2]])
        return self.torque - self.links @ links - self._values @ (self._shares * weights).T

    def prior(self, links: np.ndarray, strength: float, signed: bool = False) -> Prior:
        """Each term is expected to explain a small share of the torque of its joints."""
        spread, kinds = self.torque.std(axis=0) + self.noise, [term.kind for term in self.terms]
        reach = np.where(self._shares, spread[:, None], np.inf).min(axis=0)
        numbers = reach / self._sizes * [_SIZES.get(kind, _USUAL_SIZE) for kind in kinds]
        profile = np.array(kinds) == drives.PROFILE
        numbers[profile] = _PROFILE_SIZE * self.noise @ self._shares[:, profile]
        positive = np.array([term.positive and not signed for term in self.terms])
        # Drives vary widely, so their prior is worth one independent row, and 1/300 at most.
        # A positive term is mostly absent, so its barrier is lower and does not hold it up.
        sparse = np.where(positive, _SPARSE, 1.0)
        strengths = sparse / max(self.independent, 300)
        return Prior(links, strength, numbers * sparse, positive, strengths, signed)

    def weak_prior(self, links: np.ndarray) -> Prior:
        """Just enough to settle what the rows do not. Every unknown may have either sign."""
        return self.prior(links, 1e-4, signed=True)._replace(strength=3e-5)

    def weigh_by_least_squares(self, links: np.ndarray) -> tuple[Prior, np.ndarray]:
        """Weigh by the errors of a fit under the weak prior, and return the two."""
        errors = self.torque - self.torque.mean(axis=0)
        for _ in range(3):
            self.weigh(errors)
            prior = self.weak_prior(links)
            errors = self.errors(x := self.solved(prior, prior.centre))
        return prior, x

    def solved(self, prior: Prior, start: np.ndarray) -> np.ndarray:
        return minimise(self.grams.sum(axis=0), self.moments.sum(axis=0), prior, start)

    def without_each_fold(self, prior: Prior, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(folds, unknowns) solutions, each one Newton step from x, and their Hessians."""
        hessians = prior.derivatives(x)[1] + self.grams.sum(axis=0) - self.grams
        slopes = self.grams @ x - self.moments
        return x + np.array([*map(solve, hessians, slopes)]), hessians

    def costs(self, solutions: np.ndarray) -> np.ndarray:
        """Each fold's part of the cost, under its own solution."""
        fitted = (self.grams @ solutions[..., None])[:, :, 0] - 2 * self.moments
        return (fitted * solutions).sum(axis=1) + self._squares

    def held_out_errors(self, solutions: np.ndarray) -> np.ndarray:
        """(rows, n) each fold's errors under its own solution."""
        errors = np.array([*map(self.errors, solutions)])
        return errors[self.fold, np.arange(len(self.fold))]
