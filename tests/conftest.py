import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    folder = os.environ.get("EDGEELM_DATA")
    if not folder:
        pytest.skip("set EDGEELM_DATA to the folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def swinging():
    """Makes t, q, qd and tau of joints that swing under gravity, with a little noise."""

    def make(seed, joints=3, rows=2000, rate=100.0):
        random = np.random.default_rng(seed)
        t = np.arange(rows) / rate
        size, pace, phase = random.uniform([0.5, 0.8, 0], [0.9, 2.6, 6], (2, joints, 3)).T
        angles = pace.T * t[:, None, None] + phase.T
        q, qd, qdd = (
            (size.T * pace.T**k * np.sin(angles + k * np.pi / 2)).sum(axis=1) for k in range(3)
        )
        tau = 0.2 * qdd + 0.3 * qd + 4 * np.sin(q) + random.normal(0, 0.01, q.shape)
        return t, q, qd, tau

    return make
