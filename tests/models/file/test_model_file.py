import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import edgeelm
from edgeelm.errors import ModelFileError
from edgeelm.models.file import archive


def stream(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3)) * np.linspace(0.1, 10, rows)[:, None]
    X[rows // 2 : rows // 2 + 300] = 1.0
    return X, np.sin(X[:, :2])


@pytest.fixture
def saved(tmp_path):
    edgeelm.OSELM(3, 2, 10).partial_fit(*stream(50)).save(tmp_path / "m.elm")
    return tmp_path / "m.elm"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(entries["edgeelm.json"])
    change(document, entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**entries, "edgeelm.json": json.dumps(document)}.items():
            archive.writestr(name, content)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("memory", [None, 200])
def test_resuming_is_bit_for_bit_wherever_it_happens(tmp_path, dtype, memory):
    steady, resumed = (edgeelm.OSELM(3, 2, 300, memory=memory, dtype=dtype) for _ in range(2))
    backlogs = 0
    for i, (x, y) in enumerate(zip(*stream(1500), strict=True)):
        pending = resumed.core.autoscale.pending > 0
        if i % 310 == 0 or (pending and backlogs < 3):
            backlogs += pending
            resumed.save(tmp_path / "m.elm")
            resumed = edgeelm.load(tmp_path / "m.elm")
        np.testing.assert_array_equal(resumed.step(x, y), steady.step(x, y))
    assert backlogs >= 3


def test_names_and_units_are_kept(tmp_path):
    edgeelm.RLS(2).label([("angle", "rad"), "one"], [("force", "N")]).save(tmp_path / "m.elm")
    model = edgeelm.load(tmp_path / "m.elm")
    assert (model.inputs, model.outputs) == ((("angle", "rad"), ("one", "")), (("force", "N"),))


def test_every_cut_and_flip_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), edgeelm.load(saved).predict(np.ones(3))
    for length in np.linspace(0, len(whole) - 1, 40).astype(int):
        saved.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"not an edgeelm model|cut short"):
            edgeelm.load(saved)
    for place in np.random.default_rng(0).integers(0, len(whole), 150):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            model = edgeelm.load(saved)
        except ModelFileError:
            continue
        np.testing.assert_array_equal(model.predict(np.ones(3)), expected)


def test_foreign_missing_and_newer_files_say_so(saved, tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones(3))
    with pytest.raises(ModelFileError, match="not an edgeelm model"):
        edgeelm.load(tmp_path / "other.npz")
    with pytest.raises(ModelFileError, match="No such file"):
        edgeelm.load(tmp_path / "absent.elm")
    rewrite(saved, lambda document, _: document.update(version=99))
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        edgeelm.load(saved)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_array_is_not_run(saved, tmp_path):
    payload = npy(np.array([Trap(tmp_path / "ran")], object))
    rewrite(saved, lambda _, entries: entries.update({"0.npy": payload}))
    with pytest.raises(ModelFileError):
        edgeelm.load(saved)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["factors/0/next_axis", "outlier_gate/n_held", "autoscale/pending"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_an_index_out_of_range_never_reaches_a_kernel(saved, key, value):
    rewrite(saved, lambda d, entries: entries.update({d["state"][key]["npy"]: npy(value)}))
    with pytest.raises(ModelFileError, match="out of range"):
        edgeelm.load(saved)


def test_a_failed_save_keeps_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="pickle"):
        archive.write(saved, {"fine": np.ones(9), "unsaveable": np.array([object()])})
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
