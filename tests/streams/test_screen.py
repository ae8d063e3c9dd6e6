"""A live stream is repaired as a log is, and learns afresh once it knows how."""

import json
import os
import socket
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import serial

from edgeelm import ArmModel
from edgeelm.errors import LogError
from edgeelm.logs import read_joints
from edgeelm.streams import Stream, sources
from edgeelm.streams.joint_states import JointStateLearner
from edgeelm.streams.link import Link


def csv(t, q, qd, tau):
    rows = np.column_stack([t, q, qd, tau]).tolist()
    return ["t,q1,qd1,tau1", *(",".join(map(repr, row)).replace("nan", "") for row in rows)]


def on_own_rows(t, q, qd, tau):
    motion, effort = csv(t, q, qd, tau * np.nan), csv(t + 4e-4, q * np.nan, q * np.nan, tau)
    return motion[:1] + [line for pair in zip(motion, effort, strict=True) for line in pair][2:]


def teleplot(t, q, qd, tau):
    """As the C++ client sends it: each name is flushed by itself, and a series ends in `;`."""
    lines = []
    for name, values, size in ("q1", q, 4), ("tau1", tau, 7):
        points = [f"{1e3 * x + size / 100}:{y};" for x, y in zip(t, values[:, 0], strict=True)]
        for k in range(0, len(t), size):
            lines.append((k + size, f"{name}:{''.join(points[k : k + size])}|g"))
    return [line for _, line in sorted(lines)]


EVERY = np.arange(3000)
WIRES = {
    "constant velocity": lambda t, q, qd, tau: csv(t, q, 0 * qd + 1.2, tau),
    "zeros": lambda t, *rest: csv(t, *(x * (EVERY % 10 < 9)[:, None] for x in rest)),
    "bursts": lambda t, *rest: csv(t[EVERY // 3 * 3] + EVERY % 3 * 1e-4, *rest),
    "repeats": lambda t, *rest: csv(t, *(x[EVERY // 3 * 3] for x in rest)),
    "slow torque": lambda t, q, qd, tau: csv(t, q, qd, tau[EVERY // 5 * 5]),
    "unsigned": lambda t, q, qd, tau: csv(t, q, qd, np.round(100 * tau) % 2**16),
    "own rows": on_own_rows,
    "teleplot": teleplot,
    "two separators": lambda *signals: [
        x.replace(",", ";", 2).replace(";", ",", 1) for x in csv(*signals)
    ],
    "json": lambda t, q, qd, tau: [
        json.dumps({"t": a, "pos": b[0], "torque": c[0]})
        for a, b, c in zip(t.tolist(), q.tolist(), tau.tolist(), strict=True)
    ],
}


@pytest.mark.parametrize(
    "wire", ["repeats", *(pytest.param(w, marks=pytest.mark.slow) for w in WIRES if w != "repeats")]
)
def test_a_stream_and_its_capture_give_the_clean_model(plug, start, tmp_path, swinging, wire):
    text = "\n".join([*WIRES[wire](*swinging(0, joints=1, rows=3000)), ""]).encode()
    device, columns = plug(), "tau.gain=0.01" if wire == "unsigned" else None
    stream = Stream(device.path, record=tmp_path / "record.csv", columns=columns)
    running = start(stream, wait=0.5)
    device.send(text)
    status = running.result(120)
    t, q, qd, tau = swinging(0, joints=1, rows=4000)
    assert (stream.model.predict(t, q, qd) - tau)[3000:].std() < 0.02 * tau.std()
    assert (status.samples + status.skipped, status.lost) == (3000, 0)
    (tmp_path / "capture.txt").write_bytes(text)
    for log in (
        read_joints(tmp_path / "record.csv"),
        read_joints(tmp_path / "capture.txt", columns=columns),
    ):
        used = np.isfinite(log.q + log.tau)[:, 0] & (EVERY % (5 if "slow" in wire else 1) == 0)
        assert abs(used.sum() - status.samples) <= 4  # the last torques wait for their window
        np.testing.assert_allclose(log.tau[used], tau[:3000][used], atol=0.006)


def test_replies_go_to_the_device_though_another_sender_speaks(start, swinging):
    link = Link("udp://127.0.0.1:0")
    address = "127.0.0.1", int(link.source.name.rpartition(":")[2])
    lines = csv(*swinging(0, joints=1, rows=60))
    with (
        socket.socket(type=socket.SOCK_DGRAM) as device,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        device.settimeout(60)
        running = start(Stream(link, reply=True), samples=60)
        device.sendto(lines[0].encode(), address)
        for number, line in enumerate(lines[1:]):
            device.sendto(line.encode(), address)
            other.sendto(b"99,1,2,3" if number > 10 else b"hello", address)
            assert float(device.recv(99).split(b",")[0]) == float(line.split(",")[0])
        assert running.result(120).samples == 60
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.recv(99)


def test_a_reply_never_waits_for_a_port_that_takes_nothing(monkeypatch):
    freed = threading.Event()
    kind = type(serial.serial_for_url("loop://"))
    monkeypatch.setattr(kind, "write", lambda port, data: freed.wait(60))
    link = Link("loop://")
    for _ in range(1000):
        link.write(b"1,2\n")
    assert link.unsent > 700
    freed.set()
    link.close()


def test_a_pipe_is_read_without_select_as_on_windows(monkeypatch, tmp_path, capfdbinary):
    monkeypatch.setattr(sources, "_CAN_SELECT", False)
    os.mkfifo(tmp_path / "pipe")
    device = os.open(tmp_path / "pipe", os.O_RDWR)
    link = Link(str(tmp_path / "pipe"))
    assert link.read()[1] == b""  # a read that blocked here would hold the lock that replies need
    link.write(b"reply\n")
    os.write(device, b"1,2\n")
    os.close(device)
    assert next(data for _, data in iter(link.read, None) if data) == b"1,2\n"
    link.close()
    assert capfdbinary.readouterr().out == b"reply\n"


@pytest.mark.parametrize("reset", [True, False])
def test_a_port_can_keep_its_lines_high_when_closed(plug, reset):
    import termios

    device = plug()
    settings = termios.tcgetattr(device.master)
    settings[2] |= termios.HUPCL
    termios.tcsetattr(device.master, termios.TCSANOW, settings)
    Link(device.path, reset=reset).close()
    assert bool(termios.tcgetattr(device.master)[2] & termios.HUPCL) == reset


def messages(signals, names, seed):
    random = np.random.default_rng(seed)
    for t, *fields in zip(*signals, strict=True):
        order = random.permutation(len(names))
        q, qd, tau = (field[order].tolist() for field in fields)
        yield t, SimpleNamespace(name=["finger"], position=[0.0], velocity=[], effort=[1.0])
        yield (
            t,
            SimpleNamespace(name=[names[j] for j in order], position=q, velocity=qd, effort=tau),
        )


@pytest.mark.parametrize("velocity", [np.nan, 0.0])
def test_joint_states_are_matched_by_name_and_need_no_velocity(swinging, velocity):
    t, q, qd, tau = swinging(0, joints=2, rows=1000)
    model = ArmModel(2, joint_names=["shoulder", "elbow"], grow=False)
    learner = JointStateLearner(model, ["elbow", "shoulder"])
    for sample in messages((t, q, 0 * qd + velocity, tau), ["shoulder", "elbow"], 0):
        expected = learner.step(*sample)
    learner.finish()
    direct = ArmModel(2, grow=False)
    np.testing.assert_array_equal(expected, list(map(direct.step, t, q, tau))[-1])
    assert (learner.joints, model.samples) == (["shoulder", "elbow"], 1000)


def test_joint_states_with_no_measured_effort_are_refused(swinging):
    t, q, qd, tau = swinging(0, joints=2, rows=50)
    learner = JointStateLearner(lambda names: ArmModel(len(names), joint_names=names))
    for sample in messages((t, q, qd, 0 * tau), ["elbow", "shoulder"], 0):
        learner.step(*sample)
    assert learner.joints == ["shoulder", "elbow"]
    with pytest.raises(LogError, match="zero throughout"):
        learner.finish()
