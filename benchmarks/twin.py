"""Replay error of twins on real arms: `python benchmarks/twin.py [arms] [picture] [sysid]`.

Needs EDGEELM_DATA. `mujoco.sysid` needs the extra `peers` and some minutes, and is then remembered.
"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
from arm_logs import ARMS, DATA, fit, print_table, read, remembered, robot_file
from scipy.signal import savgol_filter

from edgeelm.report.replay import replays
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm_export import export_twin
from edgeelm_sim.replay import SECONDS, STEP, as_stated, in_mujoco, stretches

SIGNALS = "t", "q", "qd", "tau"
mujoco.set_mju_user_warning(lambda _: None)  # or each divergence is written to a file here


def vendors(arm):
    return DATA / arm / "vendor.xml" if arm == "ur10e" else robot_file(arm)


def held_out(arm):
    """Stretches of the test log. Missing speeds come from 20 ms of positions."""
    log = read(arm, "test")
    if log.qd is None:
        period = np.median(np.diff(log.t))
        window = max(5, int(0.02 / period) | 1)
        log = replace(log, qd=savgol_filter(log.q, window, 2, deriv=1, delta=period, axis=0))
    return stretches(log)


def replayed(path, twin, tests, offsets=0.0):
    """A twin's paths in stock MuJoCo, in the log's coordinates."""
    model, joints = mujoco.MjModel.from_xml_path(str(path)), twin.joints
    q, qd, _ = joints.motion(tests.q, tests.qd, tests.qd)
    given = tests._replace(q=q, qd=qd, tau=joints.torque(tests.tau - offsets))
    paths = in_mujoco(model, given, twin.chain.names)
    return (paths - joints.zero) @ np.linalg.inv(joints.matrix).T


def as_shipped(arm, names, tests):
    """The paths of the robot file as it is, which says nothing unless it has masses."""
    if (path := vendors(arm)).suffix == ".xml":
        return in_mujoco(mujoco.MjModel.from_xml_path(str(path)), tests, names)
    stated = read_chain(path, len(names))
    return None if stated.inertia is None else in_mujoco(as_stated(stated), tests, names)


def figure(mrad):
    return "-" if mrad is None else f"{mrad:.3g}" if mrad < 999 else "diverges"


def arms(folder):
    rows = []
    for arm in filter(vendors, ARMS):
        tests, model = held_out(arm), fit(read(arm, "train"), vendors(arm))
        path, twin, _ = export_twin(model, folder / arm)
        paths = [
            as_shipped(arm, twin.chain.names, tests),
            (tests.q + SECONDS * tests.qd)[:, None],
            replayed(path, twin, tests),
            replayed(path, twin, tests, twin.offsets),
            model.rollout(tests.q, tests.qd, tests.tau, STEP)[0],
        ]
        errors = (None if each is None else tests.error(each) for each in paths)
        shares = (f"{np.nanmedian(each):.1%}" for each in (twin.explained, twin.model_explained))
        rows.append([ARMS[arm], *map(figure, errors), *shares])
    header = ["its file", "constant speed", "twin", "less offsets", "`rollout`"]
    print_table(["", *header, "twin explains", "model explains"], rows)


def picture(folder):
    """The README's: the UR10e's three large joints, over nine seconds of its test log."""
    log, model = read("ur10e", "test"), fit(read("ur10e", "train"), vendors("ur10e"))
    path, twin, _ = export_twin(model, folder)
    rows = np.abs(log.t - log.t[0] - 10) < 4.5
    tests = stretches(replace(log, **{x: getattr(log, x)[rows] for x in SIGNALS}), 24)
    paths = {
        "replayed in MuJoCo by the vendor's model": as_shipped("ur10e", twin.chain.names, tests),
        "by edgeelm's twin": replayed(path, twin, tests),
    }
    names = "base", "shoulder", "elbow"
    drawn = replays(names, tests.t - log.t[0], tests.path, paths)
    (Path(__file__).parents[1] / "docs/images/twin.png").write_bytes(drawn.content)


def cpu_seconds(*words):
    """Of a whole command, with its start-up."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [sys.executable, "-m", "edgeelm", *map(str, words)], check=True, capture_output=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def sysid(folder):
    from twin_sysid import sysid_history

    log, tests, path = read("ur10e", "train"), held_out("ur10e"), vendors("ur10e")
    for _ in range(2):  # the first time loads libraries and kernels, which sysid's clock leaves out
        start = time.process_time()
        written, twin, _ = export_twin(fit(log, path), folder)
        seconds = time.process_time() - start
    error, model = tests.error(replayed(written, twin, tests)), folder / "arm.elm"
    commands = cpu_seconds("learn", DATA / "ur10e/train.csv.gz", "--robot", path, "-o", model)
    commands += cpu_seconds("export", model, "--to", "mjcf", "-o", folder)
    history = remembered(sysid_history, "ur10e")
    rows = [("`fit` and `export_twin`", seconds, error), ("the two commands", commands, error)]
    best = min(history, key=lambda entry: entry[2])
    for title, entry in ("its best iteration on the test log", best), ("converged", history[-1]):
        rows.append((f"`mujoco.sysid`, {title}, {history.index(entry) + 1}", entry[0], entry[2]))
    cells = [
        [title, f"{mrad:.2f}", f"{cpu:.3g}", f"{cpu / seconds:.3g}"] for title, cpu, mrad in rows
    ]
    print_table(["", "mrad", "CPU seconds", "times ours"], cells)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["arms", "picture", "sysid"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"arms": arms, "picture": picture, "sysid": sysid}[part](Path(scratch))
