"""Samples that come one at a time: through the C calls, and over a serial port."""

import ctypes
import os
import pty
import re
import signal
import subprocess
import sys
import tty

import numpy as np
import pytest

from edgeelm import ArmModel
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.streams import frames
from edgeelm_export import adopt, export
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.runtime import Learner, Model
from edgeelm_export.board.serve import Server
from edgeelm_export.c.arm_trial import twin_of
from edgeelm_export.c.build import Build, Target
from edgeelm_export.vectors import board_twin

GIVEN = pytest.mark.parametrize("given", [0, 1, 2], ids=["q", "qd", "qdd"])


def live_rows(zoo, count=400):
    t, q, qd, qdd, tau = zoo("arm").rows(np.random.default_rng(7), count)
    t[250:] += 0.5
    q[100, 0] = np.nan
    return t.round(6), q, qd, qdd, 1.2 * tau + 1


def assert_learned_alike(zoo, learned, twin, tolerance=0.02):
    model, held_out = zoo("arm").model, zoo("arm").rows(np.random.default_rng(8), 200)[:4]
    found, expected, before = (m.predict(*held_out) for m in (adopt(model, learned), twin, model))
    assert np.abs(found - expected).mean() < tolerance * np.abs(expected - before).mean()


@GIVEN
def test_c_derives_motion_as_python_does(given, zoo, exported, tmp_path):
    source, plan = exported("arm", "c") / "model.c", Blueprint.of(zoo("arm").model)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "model.so", source], check=True)
    library, twin = ctypes.CDLL(str(tmp_path / "model.so")), twin_of(Build(plan, Target()))
    state = ctypes.pointer(Build(plan, Target()).state_type()())
    t, q, *derivatives, tau = live_rows(zoo)
    library.model_init(state)
    for k, dt in enumerate(np.diff(t, prepend=0)):
        parts = [q[k], tau[k], *(d[k] for d in derivatives[:given])]
        twin.step(t[k], *parts)
        arrays = [(ctypes.c_float * 2)(*part) for part in parts] + [None] * (2 - given)
        library.model_learn(state, ctypes.c_float(dt), *arrays)
    (tmp_path / "learned").write_bytes(state[0].learned)
    assert_learned_alike(zoo, tmp_path / "learned", twin)
    assert state[0].skipped == 1


def converse(folder, columns, t, *options):
    """Play a device on a pseudo-terminal. Returns the replies."""
    device, port = pty.openpty()
    tty.setraw(port)
    command = [sys.executable, folder / "run.py", "--serial", os.ttyname(port), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        assert server.stderr.readline().startswith(b"Serving")
        os.close(port)  # so that reading fails, and does not hang, if the server ends
        os.write(device, b"noise" + frames.encode_names(list(columns)))
        reader, replies = frames.FrameReader(), []
        try:
            for k, row in enumerate(np.column_stack(list(columns.values()))):
                micros = 2**32 - 10**6 + round(t[k] * 1e6)  # the clock wraps on the way
                os.write(device, frames.encode_values(frames.SAMPLE, k, micros, row))
                while len(replies) <= k:
                    replies += reader.feed(os.read(device, 4096))
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(20) == 0
    os.close(device)
    assert [reply.sequence for reply in replies] == list(range(len(t)))
    return np.array([reply.values for reply in replies])


def named(**parts):
    return {f"{k}{j + 1}": part[:, j] for k, part in parts.items() for j in range(part.shape[1])}


@pytest.mark.slow
@GIVEN
def test_a_served_arm_learns_as_python_does(given, zoo, exported, tmp_path):
    t, q, qd, qdd, tau = live_rows(zoo)
    derivatives = dict([("qd", qd), ("qdd", qdd)][:given])
    columns, learned = named(tau=tau, q=q, **derivatives), tmp_path / "learned.npz"
    replies = converse(exported("arm", "onnx"), columns, t, "--learn", learned)
    twin, expected = board_twin(Blueprint.of(zoo("arm").model)), np.empty_like(tau)
    twin.partial_fit(t, q, tau, **derivatives, out=expected)
    assert np.abs(replies - expected).mean() < 0.01 * expected.std()
    assert_learned_alike(zoo, learned, twin)


def test_a_target_gets_its_feed_forward(zoo, exported):
    t, q, qd, qdd, _ = zoo("arm").rows(np.random.default_rng(7), 50)
    columns = named(q=0 * q, target_q=q, target_qd=qd, target_qdd=qdd)
    replies = converse(exported("arm", "onnx"), columns, t)
    np.testing.assert_allclose(replies, zoo("arm").model.predict(t, q, qd, qdd), atol=1e-3)


@pytest.mark.slow
def test_a_served_plant_is_predicted_one_step_ahead(zoo, exported):
    U, Y = zoo("narx").rows(np.random.default_rng(7), 50)
    replies = converse(exported("narx", "onnx"), named(y=Y, u=U), np.arange(50))
    np.testing.assert_allclose(replies, zoo("narx").model.predict(U, Y), atol=1e-4)


def served(folder, data, learning=False, limit=None):
    """The model after a server has been fed these bytes in small pieces, and its replies."""
    model, replies = (Learner if learning else Model)(folder), []
    server = Server(model, learning, limit)
    for start in range(0, len(data), 50):
        server.feed(data[start : start + 50], replies.append)
    return model, replies


@pytest.mark.parametrize("mark", [",", "\t", " ", "; ", "labels"])
def test_lines_of_text_are_answered(mark, zoo, exported):
    t, q, qd, qdd, _ = zoo("arm").rows(np.random.default_rng(7), 30)
    columns = {"Micros": (2**32 - 10**5 + (t * 1e6).round()) % 2**32, **named(q=q, qd=qd, qdd=qdd)}
    rows = [[f"{x:.10g}" for x in row] for row in zip(*columns.values(), strict=True)]
    if mark == "labels":
        lines = [
            ",".join(map(":".join, zip(columns, row, strict=True))) for row in [rows[0], *rows]
        ]
    else:
        lines = [mark.join(row) for row in [columns, *rows]]
    lines.insert(9, "Warning: hot")
    text = "\r\n".join(["\xff boot, v2", "1.5,2", *lines, ""])
    replies = np.loadtxt(served(exported("arm", "onnx"), text.encode("latin1"))[1], delimiter=",")
    np.testing.assert_array_equal(replies[:, 0], columns["Micros"])
    np.testing.assert_allclose(replies[:, 1:], zoo("arm").model.predict(t, q, qd, qdd), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("given", [False, True], ids=["q", "qd"])
def test_a_fast_arm_is_answered_with_its_acceleration_carried_forward(given, tmp_path):
    t = np.arange(600) / 100
    pace = np.array([9.0, 17.0])
    q, qd, qdd = (
        (0.3 * pace**k * np.sin(t[:, None] * pace + k * np.pi / 2)).sum(axis=1, keepdims=True)
        for k in range(3)
    )
    speeds = {"qd": qd} if given else {}
    model = ArmModel(1).fit(t, q, 0.1 * qdd + 0.2 * qd, **speeds).freeze()
    export(model, tmp_path, "onnx")
    columns = named(q=q, **speeds)
    data = frames.encode_names(list(columns))
    for k, row in enumerate(np.column_stack(list(columns.values()))):
        data += frames.encode_values(frames.SAMPLE, k, 10_000 * k, row)
    replies = frames.FrameReader().feed(b"".join(served(tmp_path, data)[1]))
    expected = model.predict_run(CheckedLog(1, t, q, None, **speeds), live=True)
    assert np.abs([reply.values for reply in replies] - expected)[10:].max() < 0.03 * expected.std()


def test_replies_are_limited(zoo, exported):
    data = frames.encode_names(["q1", "q2", "qd1", "qd2", "qdd1", "qdd2"])
    data += frames.encode_values(frames.SAMPLE, 0, 0, [0, 0, 0, 0, 1e5, -3e5])
    peak = np.abs(zoo("arm").rows(np.random.default_rng(1), 1500)[4]).max(axis=0)
    for limit, expected in (None, 1.5 * peak), ([2.0], [2, 2]), ([2.0, 3.0], [2, 3]):
        reply = frames.FrameReader().feed(served(exported("arm", "onnx"), data, False, limit)[1][0])
        np.testing.assert_allclose(np.abs(reply[0].values), expected, rtol=0.02)


def test_a_server_outlasts_a_device_that_does_not_read_and_keeps_its_port(exported):
    device, port = pty.openpty()
    tty.setraw(port)
    command = [sys.executable, exported("rls", "onnx") / "run.py", "--serial", os.ttyname(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr.readline().startswith(b"Serving")
            assert b"Another program" in subprocess.run(command, capture_output=True).stderr
            os.write(device, b"x1,x2,x3\n" + b"1,2,3\n" * 5000)
            assert b"does not read" in server.stderr.readline()
            replies = b""
            while not re.search(rb"\n5\d\d\d,", replies):
                os.write(device, b"1,2,3\n")
                replies += os.read(device, 65536)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(20) == 0
    assert len({line.partition(b",")[2] for line in replies.split(b"\n")[:-1]}) == 1  # all whole


def test_a_fast_arm_learns_every_tenth_sample_for_all_ten(zoo, exported, tmp_path):
    slow, *signals = zoo("arm").rows(np.random.default_rng(7), 100)
    t = np.arange(1000) / 1000
    q, qd, _, tau = (np.column_stack([np.interp(t, slow, x) for x in part.T]) for part in signals)
    columns = named(q=q, qd=qd, tau=tau + 3)
    data = frames.encode_names(list(columns))
    for k, row in enumerate(np.column_stack(list(columns.values()))):
        data += frames.encode_values(frames.SAMPLE, k, 1000 * k, row)
    learner, replies = served(exported("arm", "onnx"), data, learning=True)
    assert (len(replies), learner.counts[0]) == (1000, 97)
    learner.save(tmp_path / "learned")
    twin = board_twin(Blueprint.of(zoo("arm").model)).partial_fit(t, q, tau + 3, qd)
    assert_learned_alike(zoo, tmp_path / "learned", twin, 0.1)
