"""Replay error of twins on real arms: `python benchmarks/twin.py [arms] [sysid]`.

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
from replay import SECONDS, STEP, in_mujoco, stretches

from edgeelm.robot.twin.document import twin_document
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm_export import export_twin


def vendors(arm):
    return DATA / arm / "vendor.xml" if arm == "ur10e" else robot_file(arm)


def replayed(text, names, tests, joints=None, offsets=0.0):
    """The error of an MJCF in stock MuJoCo. `joints` maps the log's columns to the file's."""
    model = mujoco.MjModel.from_xml_string(text)
    places = [model.joint(name).id for name in names]
    if joints is None:
        return tests.error(in_mujoco(model, tests, places))
    q, qd, _ = joints.motion(tests.q, tests.qd, tests.qd)
    ends = in_mujoco(
        model, tests._replace(q=q, qd=qd, tau=joints.torque(tests.tau - offsets)), places
    )
    return tests.error((ends - joints.zero) @ np.linalg.inv(joints.matrix).T)


def figure(mrad):
    return "-" if mrad is None else f"{mrad:.3g}" if mrad < 999 else "diverges"


def arms(folder):
    rows = []
    for arm in filter(vendors, ARMS):
        tests, model = stretches(read(arm, "test")), fit(read(arm, "train"), vendors(arm))
        path, twin, _ = export_twin(model, folder / arm)
        stated, names = read_chain(vendors(arm), model.n_joints), twin.chain.names
        own = None  # the file as it is, which says nothing unless it has masses
        if vendors(arm).suffix == ".xml":
            own = replayed(vendors(arm).read_text(), names, tests)
        elif stated.inertia is not None:
            own = replayed(as_stated(stated), names, tests)
        errors = [
            own,
            tests.error(tests.q + SECONDS * tests.qd),
            replayed(path.read_text(), names, tests, twin.joints),
            replayed(path.read_text(), names, tests, twin.joints, twin.offsets),
            tests.error(model.rollout(tests.q, tests.qd, tests.tau, STEP)[0][:, -1]),
        ]
        shares = (f"{np.nanmedian(each):.1%}" for each in (twin.explained, twin.model_explained))
        rows.append(
            [
                ARMS[arm],
                *map(figure, errors),
                *shares,
            ]
        )
    header = ["its file", "constant speed", "twin", "less offsets", "`rollout`"]
    print_table(["", *header, "twin explains", "model explains"], rows)


def as_stated(chain):
    """A URDF's own values as MJCF. A link that it leaves without mass gets a milligram."""
    speck = np.array([1e-6, 0, 0, 0, 1e-10, 0, 1e-10, 0, 0, 1e-10])
    return twin_document(replace(chain, inertia=chain.inertia + speck), "mjcf", Path()).decode()


def cpu_seconds(*words):
    """Of a whole command, with its start-up."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [sys.executable, "-m", "edgeelm", *map(str, words)], check=True, capture_output=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def sysid(folder):
    from twin_sysid import sysid_history

    log, tests, path = read("ur10e", "train"), stretches(read("ur10e", "test")), vendors("ur10e")
    for _ in range(2):  # the first time loads libraries and kernels, which sysid's clock leaves out
        start = time.process_time()
        written, twin, _ = export_twin(fit(log, path), folder)
        seconds = time.process_time() - start
    error, model = replayed(written.read_text(), twin.chain.names, tests), folder / "arm.elm"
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
    for part in sys.argv[1:] or ["arms", "sysid"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"arms": arms, "sysid": sysid}[part](Path(scratch))
