"""Exports follow a joint that spins, through glitches and gaps, as Python does."""

import ctypes
import functools
import subprocess

import numpy as np
import pytest

from edgeelm import ArmModel
from edgeelm.streams import frames
from edgeelm_export import adopt, export
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.runtime import Learner
from edgeelm_export.board.serve import Server
from edgeelm_export.c.build import Build, Target
from edgeelm_export.vectors import board_twin

pytestmark = pytest.mark.slow

GIVEN = pytest.mark.parametrize("given", [False, True], ids=["q", "qd"])


def motor(given, count=600, flawed=True):
    """t, q, tau and qd. With qd it passes a whole turn a sample, and without, nearly half."""
    t, top = np.arange(count) / 125, 900 if given else 380
    phase = 1.5 * t[:, None] + 1
    q, qd = top * (0.2 * t[:, None] - 0.8 / 1.5 * np.cos(phase)), top * (0.2 + 0.8 * np.sin(phase))
    tau = np.cos(phase) + 2 * qd / top + 0.5 * np.sign(qd) + 0.2 * np.sin(q)
    if flawed:
        q[50::100] += 2.0
        q[80::100] = np.nan
    return t, q, tau, qd if given else None


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(given, to):
        model, folder = ArmModel(1).fit(*motor(given, 1500, False)), tmp_path_factory.mktemp(to)
        model.core.supervisor.armed = False
        export(model, folder, to)
        return model, folder

    return build


@GIVEN
@pytest.mark.parametrize("to", ["onnx", "c"])
def test_a_log_is_replayed_alike(to, given, built, write_log, replay):
    (model, folder), (t, q, _, qd) = built(given, to), motor(given)
    for angles in q % (2 * np.pi), q, q + 5e6:
        log = write_log({"t": t, "q1 [rad]": angles} | ({"qd1": qd} if given else {}))
        np.testing.assert_allclose(replay(folder, log)[1], model.predict(t, angles, qd), atol=2e-3)


def assert_learned_alike(model, learned, rows):
    twin = board_twin(Blueprint.of(model)).partial_fit(*rows)
    t, q, _, qd = motor(rows[3] is not None, flawed=False)
    found, expected, before = (m.predict(t, q, qd) for m in (adopt(model, learned), twin, model))
    assert np.abs(expected - before).mean() > 0.1
    assert np.abs(found - expected).mean() < 0.02 * np.abs(expected - before).mean()


@GIVEN
def test_c_learns_alike(given, built, tmp_path):
    (model, folder), (t, q, tau, qd) = built(given, "c"), motor(given)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", tmp_path / "m.so", folder / "model.c"], check=True
    )
    library, one = ctypes.CDLL(str(tmp_path / "m.so")), ctypes.c_float * 1
    state = ctypes.pointer(Build(Blueprint.of(model), Target()).state_type()())
    library.model_init(state)
    for k in range(len(t)):
        parts = one(*q[k]), one(*tau[k] + 1), one(*qd[k]) if given else None
        library.model_learn(state, ctypes.c_float(0.008), *parts, None)
    (tmp_path / "learned").write_bytes(state[0].learned)
    assert_learned_alike(model, tmp_path / "learned", (t, q, tau + 1, qd))


@GIVEN
def test_a_server_learns_alike(given, built, tmp_path):
    (model, folder), (t, q, tau, qd) = built(given, "onnx"), motor(given)
    learner = Learner(folder)
    server = Server(learner, True)
    server.feed(frames.encode_names(["q1", "tau1", "qd1"][: 2 + given]), len)
    for k, row in enumerate(np.hstack([q, tau + 1, qd][: 2 + given])):
        server.feed(frames.encode_values(frames.SAMPLE, k, 8000 * k, row), len)
    learner.save(tmp_path / "learned")
    assert_learned_alike(model, tmp_path / "learned", (t, q, tau + 1, qd))
