import numpy as np
import pytest

from edgeelm.logs import read_joints, write_joints


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_our_own_log_round_trips_exactly(tmp_path, name):
    q, qd, tau = np.random.default_rng(0).normal(size=(3, 50, 2))
    t = np.arange(50) / 100
    write_joints(tmp_path / name, t, q, qd, None, tau)
    log = read_joints(tmp_path / name)
    assert log.qdd is None
    for got, expected in [(log.t, t), (log.q, q), (log.qd, qd), (log.tau, tau)]:
        np.testing.assert_array_equal(got, expected)
