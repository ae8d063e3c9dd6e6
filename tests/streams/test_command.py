"""`edgeelm stream` and `edgeelm simulate --serve`, as a user runs them."""

import json
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import EdgeELMError
from edgeelm.streams import Stream

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
PLANT = ("--inputs", "q1,qd1,qdd1", "--outputs", "tau1")


def csv(rows, head="t,q1,qd1,qdd1,tau1\n"):
    return (head + "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist())).encode()


def read_until(process, words):
    lines = []
    while not lines or words not in lines[-1]:
        lines.append(process.stderr.readline().decode())
        assert lines[-1], lines
    return lines[-1]


def result_of(process, stdin=None):
    out, err = process.communicate(stdin, timeout=300)
    assert process.returncode == 0, err.decode()
    return json.loads(out)


def test_earlier_work_is_never_overwritten(tmp_path, monkeypatch, pendulum):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_bytes(csv(pendulum[:100]))

    def stream(*arguments):
        return CliRunner().invoke(app, ["stream", "log.csv", *arguments], catch_exceptions=False)

    stream("-o", "old.elm", *PLANT)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ("-o old.elm", "--from old.elm"),
        ("-o log.csv", "not an edgeelm model"),
        ("-o new.elm --record log.csv", "another name"),
        ("-o new.elm --record new.elm", "same file"),
        ("-o log.csv/new.elm", "Cannot write"),
        ("-o new.elm --reply", "takes no replies"),
    ]:
        with pytest.raises(EdgeELMError, match=message):
            stream(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    result = json.loads(stream("-o", "old.elm", "--from", "old.elm", "--json").stdout)
    assert (result["samples"], edgeelm.load("old.elm").samples) == (100, 200)


@pytest.mark.slow
def test_a_record_replays_to_the_same_file(command, pendulum, tmp_path):
    rows = pendulum[:1500, [0, 1, 4]] * [1000, 180 / np.pi, 1000]
    wire = csv(rows, "millis,elbow_pos [deg],elbow_current [mA]\n").split(b"\n")
    wire[700], wire[900] = b"3495.0,1x,2", b"95.0,1,2"
    live = command("stream", "-", "-o", "live.elm", "--record", "log.csv.gz", "--json")
    result = result_of(live, b"\n".join(wire))
    assert (result["samples"], result["skipped"], result["lost"]) == (1498, 2, 0)
    result_of(command("stream", "log.csv.gz", "-o", "again.elm", "--json"))
    assert (tmp_path / "live.elm").read_bytes() == (tmp_path / "again.elm").read_bytes()
    model = edgeelm.load(tmp_path / "live.elm")
    t, q, qd, qdd, tau = pendulum[5000:].T
    assert (model.joint_names, model.outputs[0].unit) == (("elbow",), "A")
    assert np.std(model.predict(t, q, qd, qdd)[:, 0] - tau) < 0.05 * np.std(tau)


@pytest.mark.slow
def test_a_growth_that_came_late_replays_as_late(plug, start, command, pendulum, tmp_path):
    port, log = plug(), tmp_path / "log"
    run = start(Stream(port.path, output=tmp_path / "live", record=log), samples=2500)
    port.send(csv(pendulum[:1500]))
    time.sleep(2)
    port.send(csv(pendulum[1500:2500], ""))
    run.result(120)
    assert np.loadtxt(log, delimiter=",", skiprows=1)[:, -1].any()
    Stream(log, output=tmp_path / "replayed").run()
    result_of(command("stream", "-", "-o", "piped", "--json"), log.read_bytes())
    assert len({(tmp_path / name).read_bytes() for name in ("live", "replayed", "piped")}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_sample(command, plug, pendulum, tmp_path, number):
    port = plug()
    process = command("stream", port.path, "-o", "m.elm", "--record", "log", "--json", *PLANT)
    read_until(process, "Listening")
    port.send(csv(pendulum[:30]))
    read_until(process, "Reading CSV")
    process.send_signal(number)
    assert result_of(process)["samples"] == edgeelm.load(tmp_path / "m.elm").samples == 30
    assert_array_equal(np.loadtxt(tmp_path / "log", delimiter=",", skiprows=1), pendulum[:30])


@pytest.mark.slow
def test_the_checkpoint_loads_after_a_kill_and_no_drafts_pile_up(command, pendulum, tmp_path):
    (tmp_path / "log.csv").write_bytes(csv(pendulum))
    path, rng = tmp_path / "m.elm", random.Random(0)
    edgeelm.OSELM(3, 1).label(["q1", "qd1", "qdd1"], ["tau1"]).save(path)
    (tmp_path / ".m.elm.0123abcd.tmp").write_text("a draft")
    (tmp_path / ".m.elm.notes.tmp").write_text("the user's")
    samples = 0
    for _ in range(3):
        process = command("stream", "log.csv", "--pace", "--every", 0, "--from", path, "-o", path)
        while edgeelm.load(path).samples == samples:
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.wait()
        samples = edgeelm.load(path).samples
        assert len(list(tmp_path.glob(".m.elm.????????.tmp"))) <= 1
    assert {path.name for path in tmp_path.glob(".m.elm.[0n][1o][2t]*")} == {".m.elm.notes.tmp"}


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(command, pendulum, tmp_path, until):
    import resource

    process = command("stream", "-", "-o", "m.elm", "--record", "log", "--every", 0.1, *PLANT)
    process.stdin.write(csv(pendulum[:50]))
    process.stdin.flush()
    until((tmp_path / "m.elm").exists)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8000, 8000))
    assert "last good checkpoint is kept" in read_until(process, "Cannot save")
    error = process.communicate(csv(pendulum[50:500], ""), timeout=60)[1].decode()
    assert process.returncode == 1
    assert "Cannot write log" in error
    assert error.splitlines()[-1].startswith("Error: Cannot save m.elm")
    assert edgeelm.load(tmp_path / "m.elm").samples == 50
    kept = np.loadtxt(tmp_path / "log", delimiter=",", skiprows=1)
    assert_array_equal(kept, pendulum[: max(len(kept), 50)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "m.elm"]


@pytest.mark.slow
@pytest.mark.parametrize("wire", [[], ["--text"]])
def test_the_served_arm_is_learned_answered_and_shown(command, plug, tmp_path, wire):
    device = command("simulate", "arm2", "--serve", "--seconds", 3, *wire)
    port, screen = device.stdout.readline().decode().strip(), plug()
    terminal = os.open(screen.path, os.O_WRONLY | os.O_NOCTTY)
    arguments = "stream", port, "-o", "m.elm", "--robot", "arm2", "--reply", "--json"
    process = command(*arguments, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    shown = b""
    while not re.search(rb"[\d,]+ samples .* lost.*\n(.*\n)?\w+ .*\d+ contacts(?s:.*)RMS", shown):
        shown += screen.receive(b"\n")
    result = result_of(process)
    os.close(terminal)
    assert b"Replying with the feed-forward torque" in shown
    assert result["samples"] > 2000
    assert result["samples"] + result["lost"] + result["skipped"] <= 3000
    assert edgeelm.load(tmp_path / "m.elm").samples == result["samples"]
    assert device.wait(30) == 0
