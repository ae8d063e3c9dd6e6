"""Streams through real pseudo-terminals and loopback sockets, from Python."""

import os
import random
import socket
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import edgeelm
from edgeelm.errors import StreamError
from edgeelm.streams import Stream, frames, link
from edgeelm.streams.frames import SAMPLE, FrameReader, encode_names, encode_values
from edgeelm.streams.health import Health
from edgeelm.streams.realtime import Latencies, punctual

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")


def plant():
    return edgeelm.OSELM(1, 1, 8).label(["u"], ["y"])


def text(ticks, head="t,u,y\n"):
    return (head + "".join(f"{k / 100},{k % 7},{k % 7 * 2}\n" for k in ticks)).encode()


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def said(stream, words):
    return any(words in note for note in list(stream.notes))


def test_no_corrupt_frame_is_learned_and_every_intact_one_is(plug, start, tmp_path):
    rng, port = random.Random(0), plug()
    values = np.random.default_rng(0).normal(size=(20_000, 2)).astype(np.float32)
    corrupt = set(rng.sample(range(1, len(values) - 1), len(values) // 100))
    wire = bytearray(encode_names(["u", "y"]))
    for k, row in enumerate(values):
        frame = bytearray(encode_values(SAMPLE, k, 1000 * k, row))
        if k in corrupt:  # any byte but the first zero, which only guards against the frame before
            frame[rng.randrange(1, len(frame))] ^= rng.randint(1, 255)
        wire += frame
    run = start(Stream(port.path, plant(), record=tmp_path / "log.csv"), samples=19_800)
    port.send(wire)
    status = run.result(60)
    assert (status.samples, status.skipped, status.lost) == (19_800, 200, 0)
    assert_array_equal(table(tmp_path / "log.csv")[:, 1:], np.delete(values, list(corrupt), axis=0))


def test_unplugging_and_a_reset_are_survived_and_counted(plug, start, until, tmp_path):
    name, first = tmp_path / "ttyUSB0", plug()
    name.symlink_to(first.path)
    stream = Stream(name, plant(), record=tmp_path / "log.csv")
    run = start(stream, samples=300)
    first.send(b"\xf0boot\r\n" + text(range(100)) + b"1.0,2")
    until(lambda: stream.status().samples == 100)
    second = plug()
    name.unlink()
    first.unplug()
    until(lambda: said(stream, "has gone"))
    name.symlink_to(second.path)
    second.send(b"5,6\n" + text(range(150, 250), "") + b"boot\n" + text(range(100)))
    status = run.result(60)
    assert (status.samples, status.skipped + status.lost) == (300, 50)
    assert (status.reconnects, status.restarts) == (1, 1)
    ticks = [*range(100), *range(150, 250), *range(100)]
    assert_array_equal(table(tmp_path / "log.csv")[:, 0], np.divide(ticks, 100))


def test_udp_listens_on_loopback_and_answers_the_sender(start):
    stream = Stream("udp://:0", plant(), reply=True)
    run = start(stream, samples=50)
    host, port = stream.notes[0].removeprefix("Listening to udp://").rstrip(".").split(":")
    assert host == "127.0.0.1"
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.settimeout(30)
        device.connect((host, int(port)))
        for k in range(50):
            device.send(f"u:{10 * k}:{k % 7}\ny:{10 * k}:{k % 7 * 2}".encode())
        replies = np.loadtxt([device.recv(100) for _ in range(50)], delimiter=",")
    assert_array_equal(replies[:, 0], 10 * np.arange(50))
    assert_allclose(replies[-7:, 1], np.arange(43, 50) % 7 * 2, atol=0.1)
    assert run.result(60).samples == 50


def test_a_tcp_device_may_speak_first_and_call_again(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        run = start(Stream(f"socket://127.0.0.1:{server.getsockname()[1]}", plant()), samples=60)
        for _ in range(2):
            with server.accept()[0] as device:
                device.sendall(text(range(30)))
        status = run.result(60)
    assert (status.samples, status.skipped, status.reconnects) == (60, 0, 1)


def test_other_pyserial_urls_are_read_through_pyserial(plug, start):
    port = plug()
    run = start(Stream(f"alt://{port.path}?class=Serial", plant()), samples=30)
    port.send(text(range(30)))
    assert run.result(60).samples == 30


def test_replies_are_feed_forward_when_the_stream_holds_a_target(plug, start, pendulum):
    port, reader = plug(), FrameReader()
    model = edgeelm.ArmModel(1).fit(*pendulum[:, [0, 1, 4, 2, 3]].T).freeze()
    run = start(Stream(port.path, model, reply=True), samples=100)
    port.send(encode_names(["q1", "tau1", "target_q1 [deg]", "qd_des1", "target_qdd1"]))
    for k in range(100):
        _, q, qd, qdd, tau = pendulum[500 + k]
        port.send(encode_values(SAMPLE, k, 5000 * k, [0.1, 0.4, np.degrees(q), qd, qdd]))
        [reply] = reader.feed(port.receive(b"\0"))
        assert (reply.kind, reply.sequence, reply.micros) == (frames.REPLY, k, 5000 * k)
        assert reply.values[0] == pytest.approx(tau, abs=0.1)
    assert set(run.result(60).latency_us) == {"p50", "p99", "p99.9", "max"}


def test_a_target_in_the_unit_of_the_position_gets_its_gain(plug, start, pendulum):
    port, reader = plug(), FrameReader()
    model = edgeelm.ArmModel(1).fit(*pendulum[:, [0, 1, 4, 2, 3]].T).freeze()
    run = start(Stream(port.path, model, reply=True, columns="q.gain=0.5"), samples=20)
    targets = ["target_q1 [deg]", "target_qd1 [deg/s]", "target_qdd1"]
    port.send(encode_names(["q1 [deg]", "tau1", *targets]))
    for k in range(20):
        motion, tau = 2 * np.degrees(pendulum[500 + k, 1:4]), pendulum[500 + k, 4]
        port.send(encode_values(SAMPLE, k, 5000 * k, [motion[0], tau, *motion]))
        [reply] = reader.feed(port.receive(b"\0"))
        assert reply.values[0] == pytest.approx(tau, abs=0.1)
    run.result(60)


def test_a_reply_stays_within_what_the_arm_has_needed(plug, start, pendulum):
    port, reader = plug(), FrameReader()
    model = edgeelm.ArmModel(1).fit(*pendulum[:, [0, 1, 4, 2, 3]].T).freeze()
    run = start(Stream(port.path, model, reply=True), samples=20)
    port.send(encode_names(["q1", "tau1", "target_q1", "target_qd1", "target_qdd1"]))
    for k in range(20):
        _, q, qd, _, tau = pendulum[500 + k]
        port.send(encode_values(SAMPLE, k, 5000 * k, [q, tau, q, qd, 1e4 * (-1) ** k]))
        [reply] = reader.feed(port.receive(b"\0"))
        assert 0.9 < reply.values[0] * (-1) ** k / np.abs(pendulum[:, 4]).max() <= 1
    run.result(60)


def test_a_device_that_reads_no_replies_holds_nothing_up(plug, start):
    port = plug()
    run = start(Stream(port.path, plant(), reply=True), samples=15_000)
    port.send(text(range(15_000)))
    status = run.result(60)
    assert (status.samples, status.unsent > 0) == (15_000, True)


def test_the_backlog_is_drained_while_the_reader_is_busy_up_to_a_bound(plug, until, monkeypatch):
    monkeypatch.setattr(link, "MOST_BACKLOG", 300_000)
    port, wire = plug(), random.Random(0).randbytes(250_000)
    opened = link.Link(port.path)
    port.send(wire)
    while opened.backlog < 300_000:
        port.send(b"x" * 1000)
        wire += b"x" * 1000
        until(lambda: opened.received == len(wire) or opened.backlog >= 300_000)  # noqa: B023
    port.send(b"end")
    time.sleep(0.1)
    assert opened.received <= len(wire)
    got = b""
    while len(got) < len(wire) + 3:
        got += opened.read()[1]
    opened.close()
    assert (got, opened.backlog) == (wire + b"end", 0)


@pytest.mark.slow
def test_a_low_baud_rate_is_named(plug, start):
    port = plug()
    stream = Stream(port.path, plant(), baud=9600)
    start(stream)
    port.send(encode_names(["u", "y"]))
    began, k = time.monotonic(), 0
    while not said(stream, "baud rate is too low"):  # 24 bytes a frame, so one in 25 gets through
        time.sleep(max(began + k / 1000 - time.monotonic(), 0))
        port.send(encode_values(SAMPLE, k, 1000 * k, [k, k]))
        k += 25
        assert k < 30_000
    assert said(stream, "Use at least 460800")


def test_a_link_that_is_not_at_its_baud_rate_is_not_blamed(plug):
    opened, notes = link.Link(plug().path, 9600), []
    health = Health(opened, notes.append, 0.0)
    for second, size in enumerate([500] * 3 + [90_000] * 3, 1):
        opened.received += size
        health.check(second, 40 * second, 10 * second, bytearray())
    opened.close()
    assert notes == []


def test_bytes_at_the_wrong_baud_rate_are_named(plug, start):
    port = plug()
    run = start(Stream(port.path, plant()), wait=0.3)
    port.send(b"\xf8\x80\x00\x78\xfe" * 50)
    with pytest.raises(StreamError, match="Is the device at 115200 baud"):
        run.result(60)


@pytest.mark.parametrize(
    "wire, message",
    [
        (text(range(50), "t,q1,volts\n"), "no joint torques"),
        (text(range(50), ""), "no header"),
        (text(range(0, 5000, 100), "t,q1,tau1\n"), "t.unit=ms"),
        (text(range(50), "heat,q1,tau1\n"), "rate=500"),
    ],
)
def test_a_stream_of_no_use_names_the_fix_and_leaves_no_file(plug, start, tmp_path, wire, message):
    port = plug()
    port.send(wire)
    stream = Stream(port.path, output=tmp_path / "arm.elm", record=tmp_path / "log.csv")
    with pytest.raises(StreamError, match=message):
        start(stream, wait=0.2).result(60)
    assert list(tmp_path.iterdir()) == []


def test_a_torque_that_stays_zero_is_refused(plug, start):
    port = plug()
    run = start(Stream(port.path), samples=20)
    port.send("".join(f"millis:{10 * k},q1:{k / 40},tau1:0\n" for k in range(20)).encode())
    with pytest.raises(StreamError, match="zero throughout"):
        run.result(60)


@pytest.mark.parametrize("resumed", [False, True])
def test_degrees_that_show_late_undo_the_checkpoints(plug, start, until, tmp_path, resumed):
    port, path = plug(), tmp_path / "arm.elm"
    if resumed:
        edgeelm.ArmModel(1).save(path)

    def saved():
        return path.read_bytes() if path.exists() else None

    before, run = saved(), start(Stream(port.path, output=path, every=0.01), samples=500)
    angles = 60 * np.sin(np.arange(-100, 400).clip(0) / 30)
    lines = [f"{10 * k},{angle:.2f},{angle:.0f}\n".encode() for k, angle in enumerate(angles)]
    port.send(b"".join([b"millis,angle,pwm\n", *lines[:100]]))
    until(lambda: saved() != before)
    port.send(b"".join(lines[100:]))
    with pytest.raises(StreamError, match=r"q\.unit=deg"):
        run.result(60)
    assert saved() == before


def test_a_new_model_sends_no_feed_forward(plug, start, pendulum):
    port = plug()
    run = start(Stream(port.path, reply=True), samples=100)
    port.send(encode_names(["q1", "target_q1", "target_qd1", "target_qdd1", "tau1"]))
    for k, (_, q, *others) in enumerate(pendulum[:100]):
        port.send(encode_values(SAMPLE, k, 5000 * k, [q, q, *others]))
    assert run.result(60).samples == 100
    with pytest.raises(BlockingIOError):
        os.read(port.master, 1)


def test_a_port_that_is_missing_or_taken_is_named(plug, tmp_path):
    with pytest.raises(StreamError, match="No such file"):
        link.Link(str(tmp_path / "ttyUSB9"))
    with pytest.raises(StreamError, match="names no port"):
        link.Link("udp://localhost")
    port = plug()
    first = link.Link(port.path)
    with pytest.raises(StreamError, match="another program has it open"):
        link.Link(port.path)
    first.close()


def test_columns_convert_a_plant_and_no_lag_spans_a_gap(plug, start, tmp_path):
    u, y = np.random.default_rng(0).uniform(-1, 1, 600), np.zeros(600)
    for k in range(1, 600):
        y[k] = 0.8 * y[k - 1] + u[k]
    kept = [k for k in range(600) if k % 50 != 30]
    port, model = plug(), edgeelm.NARX(1, 1, 1).label(["u"], ["y"])
    columns = "t=1 t.unit=ms u=2 y=3 y.gain=0.5 y.offset=-1"
    run = start(Stream(port.path, model, columns=columns, record=tmp_path / "log"), samples=588)
    port.send("".join(f"{k},{u[k]},{2 * y[k] + 2}\n" for k in kept).encode())
    assert run.result(60).lost == 12
    assert_allclose(model.free_run(u[:, None], y[:1, None])[:, 0], y, atol=0.01)
    again = Stream(tmp_path / "log", edgeelm.NARX(1, 1, 1).label(["u"], ["y"]))
    again.run()
    assert_array_equal(again.model.predict(u, y), model.predict(u, y))


def test_a_paced_replay_takes_the_logs_own_time(tmp_path):
    (tmp_path / "log.csv").write_bytes(text([*range(20), *range(20)]))
    began = time.monotonic()
    assert Stream(tmp_path / "log.csv", plant()).run(pace=True).samples == 40
    assert time.monotonic() - began > 0.38


def test_percentiles_are_within_five_percent():
    seconds, latencies = np.random.default_rng(0).lognormal(-8, 1, 50_000), Latencies()
    for one in seconds:
        latencies.add(one, 1e-3)
    expected = 1e6 * np.percentile(seconds, [50, 99, 99.9, 100])
    assert_allclose(list(latencies.percentiles().values()), expected, rtol=0.05)
    assert latencies.missed == (seconds > 1e-3).sum()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_pinning_lasts_for_the_loop_only():
    cores = os.sched_getaffinity(0)
    with punctual(None, min(cores)):
        assert os.sched_getaffinity(0) == {min(cores)}
    assert os.sched_getaffinity(0) == cores
    with pytest.raises(StreamError, match="no core 999"), punctual(None, 999):
        pass
