"""Base parameters: the combinations of inertial parameters on which an arm's torques depend.

Some of a link's ten never affect a torque, and some act only in a fixed sum with those of the
links before it. The regressor's columns on random motion tell which: each column that the earlier
ones cannot make up is kept, and the others are regrouped into those (Gautier 1991).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeelm.robot.chain import Chain

# Khalil's symbols, in the order of `edgeelm.robot.pseudo_inertia`. IA is a rotor's inertia.
SYMBOLS = "M", "MX", "MY", "MZ", "XX", "XY", "YY", "XZ", "YZ", "ZZ", "IA"
_KEPT_FIRST = [
    SYMBOLS.index(s) for s in ("ZZ", "XX", "XY", "XZ", "YZ", "MX", "MY", "M", "MZ", "YY")
]
_DEPENDENT = 1e-5  # squared share of a column left by the others; files round their right angles
_ROWS = 300


class BaseParameters(NamedTuple):
    """Of the standard parameters: ten for each link, and then each logged axis's rotor.

    Attributes:
        kept: Which of them each base parameter is named after.
        grouping: (base, standard) the base parameters are `grouping @ standard`.
        names: Such as "MX2", or "ZZR1" where others are regrouped into it.
    """

    kept: np.ndarray
    grouping: np.ndarray
    names: list[str]

    def formula(self, index: int) -> str:
        """One of them as a sum of standard parameters."""
        weights, n = self.grouping[index], len(self.grouping.T) // 11
        return written_sum(weights, [standard_name(i, n) for i in range(len(weights))])


def written_sum(weights: np.ndarray, names: Sequence[str]) -> str:
    """As in "a -b +0.5 c". Terms with no weight are left out."""
    terms = (f"{w:+.4g} {name}" for w, name in zip(weights, names, strict=True) if w)
    return " ".join(terms).replace("+1 ", "+").replace("-1 ", "-").removeprefix("+")


def standard_name(index: int, n: int) -> str:
    link, symbol = divmod(index, 10) if index < 10 * n else (index - 10 * n, 10)
    return f"{SYMBOLS[symbol]}{link + 1}"


def brisk_motion(chain: Chain) -> np.ndarray:
    """(3, rows, n) random q, qd and qdd in the log's coordinates: any pose, at about 1 rad/s."""
    rng, scale = np.random.default_rng(0), np.where(chain.prismatic, 0.2, 1.0)
    q = rng.uniform(-np.pi, np.pi, (1, _ROWS, len(scale)))
    rates = rng.normal(size=(2, _ROWS, len(scale))) * [[[1.0]], [[2.0]]]
    return np.concatenate([q, rates]) * scale @ np.linalg.inv(chain.transmission).T


def standard_regressor(chain: Chain, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
    """(rows, n, 11 n) the links' columns, and then the rotors'."""
    return np.concatenate([chain.regressor(q, qd, qdd), np.eye(q.shape[1]) * qdd[..., None]], 2)


def base_parameters(chain: Chain) -> BaseParameters:
    n = len(chain.names)
    columns = standard_regressor(chain, *brisk_motion(chain)).reshape(-1, 11 * n)
    gram = columns.T @ columns
    left, own, kept = gram.copy(), gram.diagonal() + 1e-4 * gram.diagonal()[10 * n :].min(), []
    for i in [*(10 * link + k for link in range(n) for k in _KEPT_FIRST), *range(10 * n, 11 * n)]:
        if left[i, i] > _DEPENDENT * own[i]:
            kept.append(i)
            left -= np.outer(left[i], left[i]) / left[i, i]
    grouping = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept])
    grouping[grouping**2 * own[kept, None] < _DEPENDENT * own] = 0.0
    grouping = grouping.round(9)
    names = [standard_name(i, n) for i in kept]
    for index in np.flatnonzero(np.count_nonzero(grouping, axis=1) > 1):
        symbol = names[index].rstrip("0123456789")
        names[index] = names[index].replace(symbol, f"{symbol}R")
    return BaseParameters(np.array(kept), grouping, names)
