import datetime
import struct
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints, read_signals


def assert_is_arm(log, arm):
    assert_allclose(log.t - log.t[0], arm.t, atol=1e-6)
    assert_array_equal(log.q, arm.q)
    assert_array_equal(log.tau, arm.tau)


@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize("shape", ["rows", "transposed", "vectors", "named", "matrix"])
def test_arrays_in_their_usual_shapes(arm, tmp_path, in_process, suffix, shape):
    names = arm.lines[0].split(",")
    variables = {
        "rows": {"t": arm.t, "q": arm.q, "tau": arm.tau, "gain": 3.0, "limits": np.ones(5)},
        "transposed": {"time": arm.t[None], "position": arm.q.T, "effort": arm.tau.T},
        "vectors": dict(zip(names, arm.table.T, strict=True)),
        "named": {"t": arm.t, "q": arm.q, "tau": arm.tau, "joint_names": ["hip", "knee"]},
        "matrix": {"data": arm.table, "columns": names},
    }[shape]
    path = tmp_path / f"log.{suffix}"
    if suffix == "npz":
        np.savez_compressed(path, **variables)
    else:
        savemat(path, variables, do_compression=True)
    log = read_joints(path)
    assert_is_arm(log, arm)
    assert log.joint_names == (("hip", "knee") if shape == "named" else ("1", "2"))


def test_a_matlab_struct_and_a_bare_array(arm, tmp_path):
    savemat(tmp_path / "log.mat", {"run": {"t": arm.t, "q": arm.q, "tau": arm.tau}, "kp": 2})
    assert_is_arm(read_joints(tmp_path / "log.mat"), arm)
    np.save(tmp_path / "log.npy", arm.table)
    assert_is_arm(read_joints(tmp_path / "log.npy", columns="t=1 q=2-3 tau=6-7"), arm)


def test_objects_are_never_unpickled(arm, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "log.npz", u=arm.t, extra=np.array([Marker()]))
    assert "never loaded" in read_signals(tmp_path / "log.npz", ["u"]).notes[0]
    np.save(tmp_path / "log.npy", np.array([Marker()]))
    with pytest.raises(LogError):
        describe(tmp_path / "log.npy")
    assert not (tmp_path / "ran").exists()


def test_files_that_unpack_absurdly_are_refused(tmp_path):
    zeros = np.zeros(5_000_000)
    np.savez_compressed(tmp_path / "log.npz", u=zeros)
    savemat(tmp_path / "log.mat", {"s": {"u": zeros}}, do_compression=True)
    for name in ("log.npz", "log.mat"):
        with pytest.raises(LogError, match="unpacks to over"):
            describe(tmp_path / name)


def test_a_file_that_crashes_its_library_gives_a_message(tmp_path, save):
    savemat(tmp_path / "log.mat", {"u": np.arange(9.0)})
    data = bytearray((tmp_path / "log.mat").read_bytes())
    data[176:178] = b"\xff\xff"  # the values' type code, which scipy uses as an unchecked index
    with pytest.raises(LogError, match="damaged"):
        describe(save(bytes(data), "log.mat"))


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped on Linux only")
def test_a_small_file_cannot_claim_gigabytes(tmp_path, save):
    savemat(tmp_path / "log.mat", {"c": np.array([[1.0], "a"], dtype=object)})
    data = bytearray((tmp_path / "log.mat").read_bytes())
    data[160:168] = struct.pack("<ii", 20_000, 20_000)  # the cell array's shape
    with pytest.raises(LogError, match="more memory"):
        describe(save(bytes(data), "log.mat"))


def test_matlabs_hdf5_format_names_the_way_out(save):
    with pytest.raises(LogError, match="'-v7'"):
        describe(save(b"MATLAB 7.3 MAT-file".ljust(512), "log.mat"))


@pytest.mark.parametrize("shape", ["flat", "lists", "arrays", "struct"])
def test_parquet(arm, tmp_path, shape):
    start = datetime.datetime(2025, 1, 1)
    dates = [start + datetime.timedelta(seconds=t) for t in arm.t]
    flat = pl.from_numpy(arm.table, arm.lines[0].split(","))
    frame = {
        "flat": flat.with_columns(note=pl.lit("ok"), day=start.date()),
        "lists": pl.DataFrame({"time": dates, "q": arm.q.tolist(), "tau": arm.tau.tolist()}),
        "arrays": pl.DataFrame({"t": arm.t, "q": arm.q, "tau": arm.tau}),
        "struct": flat.select("t", "tau1", "tau2", state=pl.struct("q1", "q2")),
    }[shape]
    frame.write_parquet(tmp_path / "log[1].parquet")
    assert_is_arm(read_joints(tmp_path / "log[1].parquet"), arm)
