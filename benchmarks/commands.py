"""Wall time and peak memory of each command, and of each long call on an arm. For Linux."""

import os
import subprocess
import sys
import tempfile
import time

SECONDS = 6, 60, 600  # of a simulated arm7 at 1 kHz
COMMANDS = {
    "`simulate`": "simulate arm7 --seed 7 --seconds {seconds} -o log.csv",
    "`info LOG`": "info log.csv",
    "`learn`": "learn log.csv -o arm.elm",
    "`learn --robot`": "learn log.csv -o robot.elm --robot arm7",
    "`learn --report`": "learn log.csv -o arm.elm --report report.html",
    "`learn --from`": "learn log.csv -o more.elm --from other.elm",
    "`predict`": "predict arm.elm log.csv -o torque.csv",
    "`convert`": "convert arm.elm log.csv -o plain.csv",
    "`stream LOG`": "stream log.csv -o streamed{seconds}.elm",
    "`info MODEL`": "info arm.elm",
    "`excite`": "excite arm7 --seconds {seconds} -o path.csv",
}
CALLS = """
import time, edgeelm
from edgeelm.logs import read_joints
log, arm = read_joints("log.csv"), edgeelm.load("arm.elm")
t, q, tau, qd = log.t, log.q, log.tau, log.qd
arm.fit(t[:2000], q[:2000], tau[:2000], qd[:2000]).predict(t[:9], q[:9], qd[:9])
for call in {calls}:
    start = time.perf_counter()
    eval(call)
    print(time.perf_counter() - start)
"""
TIMED = (
    *("arm.fit(t, q, tau, qd)", "arm.predict(t, q, qd)", "arm.partial_fit(t, q, tau, qd)"),
    *("arm.grow()", "arm.save('copy.elm')", "edgeelm.load('copy.elm')"),
)


def python(*arguments, **variables):
    """Seconds and peak megabytes of one process."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=quiet,
        stderr=quiet,
        env=os.environ | variables,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"python {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def command(*arguments, **variables):
    return python("-m", "edgeelm", *arguments, **variables)


def cell(seconds, megabytes):
    return f"{seconds:.2g} s, {megabytes:.0f} MB"


def by_size():
    rows = {}
    for seconds in SECONDS:
        for name, line in COMMANDS.items():
            rows.setdefault(name, []).append(cell(*command(*line.format(seconds=seconds).split())))
        printed = subprocess.check_output([sys.executable, "-c", CALLS.format(calls=TIMED)])
        for call, taken in zip(TIMED, printed.split(), strict=True):
            rows.setdefault(f"`{call.partition('(')[0]}`", []).append(f"{float(taken):.2g} s")
    print("| Rows | " + " | ".join(f"{1000 * seconds:,}" for seconds in SECONDS) + " |")
    print("|---" * (1 + len(SECONDS)) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def others():
    command("simulate", "arm7", "--seed", 9, "--seconds", 1000, "-o", "long.csv")
    first_step = "import edgeelm; edgeelm.OSELM(21, 7).step([0.0] * 21, [0.0] * 7)"
    python("-c", first_step)
    rows = {
        "`--help`": command("--help"),
        "From starting Python to the first `OSELM.step`": python("-c", first_step),
        "`learn`, a million rows": command("learn", "long.csv", "-o", "arm.elm"),
        "`learn`, 30,000 rows": command("learn", "other.csv", "-o", "arm.elm"),
        "The same with nothing compiled": command(
            "learn", "other.csv", "-o", "arm.elm", NUMBA_CACHE_DIR="a"
        ),
        "`demo`, with nothing compiled": command("demo", NUMBA_CACHE_DIR="b"),
    }
    print("\n| | |\n|---|---|")
    for name, result in rows.items():
        print(f"| {name} | {cell(*result)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        command("simulate", "arm7", "--seed", 8, "--seconds", 30, "-o", "other.csv")
        command("learn", "other.csv", "-o", "other.elm")
        for line in COMMANDS.values():  # fills the cache
            command(*line.format(seconds=5).split())
        by_size()
        others()
