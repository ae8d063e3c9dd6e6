import csv

import numpy as np
import pytest

from edgeelm.errors import InputError
from edgeelm.logs import read_joints, read_signals, write_joints, write_table


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_our_own_log_round_trips_exactly(tmp_path, name):
    q, qd, tau = np.random.default_rng(0).normal(size=(3, 50, 2))
    t = np.arange(50) / 100
    write_joints(tmp_path / name, t, q, qd, None, tau)
    log = read_joints(tmp_path / name)
    assert log.qdd is None
    for got, expected in [(log.t, t), (log.q, q), (log.qd, qd), (log.tau, tau)]:
        np.testing.assert_array_equal(got, expected)


def test_any_float_reads_back_in_numpy(tmp_path):
    values = np.random.default_rng(1).integers(0, 2**64, (500, 3), dtype=np.uint64).view(float)
    values[:2] = [[np.nan] * 3, [np.inf, -np.inf, 5e-324]]
    write_table(tmp_path / "out.csv.gz", "abc", values)
    read = np.loadtxt(tmp_path / "out.csv.gz", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(read, values)


def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path):
    names = ["=SUM(A1)", "-x", "a, b", 'say "hi"', "@home"]
    write_table(tmp_path / "out.csv", names, np.eye(5))
    header = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert header == ["'=SUM(A1)", "'-x", "a, b", 'say "hi"', "'@home"]
    np.testing.assert_array_equal(read_signals(tmp_path / "out.csv", names).values, np.eye(5))


def test_a_wrong_shape_keeps_the_old_file(save):
    path = save("old")
    with pytest.raises(InputError, match="one column for each"):
        write_table(path, ["a"], np.zeros((3, 2)))
    with pytest.raises(InputError, match="tau must have the shape of q"):
        write_joints(path, np.zeros(3), np.zeros((3, 2)), None, None, np.zeros((3, 1)))
    assert path.read_text() == "old"
