"""Turn least-squares class scores into probabilities."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Calibration:
    """Logits are `gain` times the scores, plus a bias for each class."""

    gain: float
    bias: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.gain * scores + self.bias


def calibrate(scores: np.ndarray, T: np.ndarray, weights: np.ndarray) -> Calibration:
    """Maximise the likelihood of one-hot rows T given held-out scores, by Newton's method."""
    mass, n_classes = weights.sum(), T.shape[1]
    S = np.ascontiguousarray(scores.T - scores.mean(axis=1))
    # As in Platt's method, one imagined mistake keeps a perfect record from meaning certainty.
    wanted = (mass * T.T + 1 / n_classes) / (mass + 1) * weights
    observed = np.append(np.vdot(wanted, S), wanted.sum(axis=1))
    # Without evidence the gain is one that suits scores of 0 and 1, and no class is favoured.
    start, stiffness = np.append(6.0, np.zeros(n_classes)), np.append(0.02, np.ones(n_classes))

    def assess(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[0] * S + point[1:, None]
        top = logits.max(axis=0)
        P = np.exp(logits - top)
        total = P.sum(axis=0)
        cost = weights @ (top + np.log(total)) - observed @ point
        return cost + stiffness @ (point - start) ** 2 / 2, P / total

    point, (cost, P) = start, assess(start)
    for _ in range(50):
        expected = np.vstack([(P * S).sum(axis=0), P])
        totals, shares = expected @ weights, (P * S) @ weights
        curvature = np.diag(np.append((P * S * S).sum(axis=0) @ weights, totals[1:]) + stiffness)
        curvature[0, 1:] = curvature[1:, 0] = shares
        slope = observed - totals - stiffness * (point - start)
        step = np.linalg.solve(curvature - (expected * weights) @ expected.T, slope)
        if step @ slope < 1e-4:
            break
        # A gain below zero would turn the scores' own verdict upside down.
        while point[0] + step[0] <= 0 or (trial := assess(point + step))[0] > cost:
            step /= 2
        point, (cost, P) = point + step, trial
    return Calibration(float(point[0]), point[1:])
