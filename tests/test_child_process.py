"""Child processes, in the foreground and behind a control loop."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from edgeelm.background import BackgroundWorker
from edgeelm.child_process import ChildProcess

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and sched(7)")


def run(program, **options):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_results_and_errors_come_back_whatever_the_child_prints():
    with closing(ChildProcess("builtins:eval")) as child:
        assert child.call("print('noise', flush=True) or 7", {}) == 7
        with pytest.raises(ZeroDivisionError):
            child.call("1 / 0", {})
        doubled = child.call("2 * x", {"x": np.arange(100_000.0)})
    np.testing.assert_array_equal(doubled, np.arange(0, 200_000, 2))
    assert doubled.flags.writeable
    assert not child.alive


def test_a_child_that_dies_is_reported_and_replaced():
    worker = BackgroundWorker("builtins:eval")
    error = worker.submit(lambda: "__import__('os')._exit(3)", str).exception()
    assert isinstance(error, ChildProcessError)
    assert worker.submit(lambda: "6 * 7", str).result() == "42"


def test_modules_in_the_working_folder_hide_nothing(tmp_path, monkeypatch):
    for name in "signal", "random", "pickle":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this is the wrong module')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])  # a notebook; `python -m`
    with closing(ChildProcess("random:randrange")) as child:
        assert child.call(1) == 0


@linux_only
def test_the_child_of_a_real_time_loop_is_born_ordinary_and_on_another_core():
    printed = run("""
import os, subprocess
from edgeelm.background import BackgroundWorker

core = min(os.sched_getaffinity(0))
others = os.sched_getaffinity(0) - {core}
os.sched_setaffinity(0, [core])
try:
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
except PermissionError:
    raise SystemExit(print("forbidden"))

class Watched(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(os.sched_getscheduler(self.pid) == os.SCHED_OTHER)
        print(not others or core not in os.sched_getaffinity(self.pid))

subprocess.Popen = Watched
print(BackgroundWorker("os:nice").submit(lambda: 0, int).result() >= 10)
print(os.sched_getscheduler(0) == os.SCHED_FIFO, os.sched_getaffinity(0) == {core})
""")
    if printed == ["forbidden"]:
        pytest.skip("this user may not take real-time priority")
    assert printed == ["True"] * 5


@linux_only
@pytest.mark.parametrize("delay", [0, 0.3, 0.6], ids=["starting", "calling", "finishing"])
def test_a_fork_during_a_call_gets_its_own_answer(delay):
    assert run(f"""
import os, signal, threading, time
from edgeelm.background import BackgroundWorker

lock = threading.Lock()  # as Numba's compiler has

def finish(result):
    with lock:
        time.sleep(0.3)
        return "finished"

worker = BackgroundWorker("time:sleep")
call = worker.submit(lambda: 0.4, finish)
time.sleep({delay})
if not os.fork():
    signal.alarm(60)
    raise SystemExit(print(call.result(), worker.submit(lambda: 0, str).result()))
print(os.wait()[1], call.result())
""") == ["finished", "None", "0", "finished"]


@linux_only
@pytest.mark.slow
def test_an_arm_forked_during_a_refit_learns_as_its_parent_does():
    child, status, parent = run("""
import os, signal, numpy as np, edgeelm

t = np.arange(4000) / 200
q = np.sin(np.outer(t, [1.3, 2.1])) + np.sin(np.outer(t, [0.7, 2.9]))
arm, forked = edgeelm.ArmModel(2), None
for row in zip(t, q, 3 * np.cos(q)):
    arm.step(*row)
    if forked is None and arm.core.poll_at_time < np.inf:
        forked = os.fork()
        signal.alarm(200)
if forked:
    print(os.waitpid(forked, 0)[1])
print(arm.torque([1, 1], [0, 0], [0, 0]).tobytes().hex())
""")
    assert (status, child) == ("0", parent)
