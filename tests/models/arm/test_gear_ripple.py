import numpy as np
import pytest

import edgeelm
from edgeelm.models.arm.identification.gear_ripple import ripple_nodes
from edgeelm.models.arm.signals import Signals


def test_ripple_is_learned_and_predicted_on_another_path(record, urdf):
    def ripple(q):
        return np.sin([202, 160] * q + [1, 2]) * [0.15, 0.08]

    log, test = record(), record(seed=5)
    model = edgeelm.ArmModel(2, urdf).fit(log.t, log.q, log.tau + ripple(log.q), log.qd, log.qdd)
    error = model.predict(test.t, test.q, test.qd, test.qdd) - test.clean - ripple(test.q)
    assert (error.std(axis=0) < 0.4 * ripple(test.q).std(axis=0)).all()


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_smooth_errors_are_no_ripple(record, seed):
    log, signals = record(seed=seed), Signals(2)
    rows = np.hstack([log.q, log.qd, np.zeros((len(log.t), signals.size - 4))])
    error = log.tau[:, 0] - log.clean[:, 0] + 0.05 * seed * np.sin(3 * log.q.sum(axis=1))
    assert ripple_nodes(signals, rows, error, 0)[0] == {}
