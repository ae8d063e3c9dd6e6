"""The ten real arms that the benchmarks use. EDGEELM_DATA names their folder."""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import edgeelm
from edgeelm.logs import read_joints

DATA = Path(os.environ["EDGEELM_DATA"])
ARMS = {
    "ur10e": "UR10e",
    "wam": "WAM",
    "baxter": "Baxter",
    "panda": "Panda",
    "lwr4": "LWR4+",
    "tiago": "TIAGo",
    "tx40": "TX40",
    "dvrk_mtm": "da Vinci MTM",
    "double_pendulum": "double pendulum",
    "xl330": "XL330",
}


def read(arm, part):
    return read_joints(DATA / arm / f"{part}.csv.gz")


def robot_file(arm):
    path = DATA / arm / "robot.urdf"
    return path if path.exists() else None


def fit(log, robot=None, **options):
    model = edgeelm.ArmModel(log.q.shape[1], robot, **options)
    return model.fit(log.t, log.q, log.tau, log.qd, log.qdd)


def remembered(function, arm):
    """`function(arm)`, kept in the temporary folder until its file or the arm's data changes."""
    sources = [Path(function.__code__.co_filename), *sorted((DATA / arm).iterdir())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), "edgeelm-benchmarks", f"{function.__name__}-{digest}.json")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(function(arm)))
    return json.loads(path.read_text())


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(row) + " |")
    print()
