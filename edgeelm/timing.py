"""Time the learning step beside the best that a user would write by hand."""

import gc
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.linalg.blas import dger, dsymv, dsyr

from edgeelm.models.online.oselm import OSELM

N_INPUTS, N_OUTPUTS = 21, 7  # a 7-joint arm
Step = Callable[[np.ndarray, np.ndarray], Any]


def samples(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Seeded inputs, and noisy outputs of a smooth function of them."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, N_INPUTS))
    Y = np.sin(X @ rng.normal(0, 0.3, (N_INPUTS, N_OUTPUTS)))
    return X, Y + rng.normal(0, 0.01, Y.shape)


def numpy_features(features: int) -> Callable[[np.ndarray], np.ndarray]:
    """A random tanh layer in NumPy."""
    rng = np.random.default_rng(0)
    weights, bias = rng.normal(0, 0.3, (features, N_INPUTS)), rng.normal(size=features)
    return lambda x: np.tanh(weights @ x + bias)


def blas_step(features: int) -> Step:
    """Covariance RLS with in-place BLAS calls, and no checks of any kind."""
    hidden = numpy_features(features)
    covariance = 100 * np.eye(features, order="F")
    weights = np.zeros((features, N_OUTPUTS), order="F")

    def step(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        h = hidden(x)
        prediction = h @ weights
        gain = dsymv(1.0, covariance, h)
        share = 1.0 / (1.0 + h @ gain)
        dsyr(-share, gain, a=covariance, overwrite_a=1)
        dger(share, gain, y - prediction, a=weights, overwrite_a=1)
        return prediction

    return step


def our_step(features: int, **options: Any) -> Step:
    """The public `OSELM.step`, with `features` counting the direct links and the constant."""
    return OSELM(N_INPUTS, N_OUTPUTS, features - N_INPUTS - 1, **options).step


def time_steps(steps: Mapping[str, Step], seconds: float) -> dict[str, np.ndarray]:
    """Microseconds for every call, from each learner's first sample on, timer included.

    The learners take turns, so that a change in the machine's speed touches all alike.
    """
    pairs = list(zip(*samples(4096), strict=True))
    timings: dict[str, list[int]] = {name: [] for name in steps}
    clock, rounds = time.perf_counter_ns, 10
    gc.disable()
    try:
        for _ in range(rounds):
            for name, step in steps.items():
                taken, end = timings[name], 0
                deadline = clock() + seconds / rounds * 1e9
                while end < deadline:
                    x, y = pairs[len(taken) % len(pairs)]
                    start = clock()
                    step(x, y)
                    end = clock()
                    taken.append(end - start)
    finally:
        gc.enable()
    return {name: np.array(taken) / 1e3 for name, taken in timings.items()}
