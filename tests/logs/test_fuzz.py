"""Damaged input gives a result or a LogError: no other exception, warning or crash.

EDGEELM_FUZZ_ROUNDS lengthens the run.
"""

import contextlib
import gzip
import json
import os
import random

import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints, read_signals
from edgeelm.logs.columns.mapping import parse_mapping
from edgeelm.logs.layout import match_columns

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
ROUNDS = int(os.environ.get("EDGEELM_FUZZ_ROUNDS", "120"))
PIECES = [*(bytes([b]) for b in b'\n\r,;\t "#-.\0\xff'), b"nan", b"1e308", b"\xff\xff\xff\x7f"]
CAN_CRASH = ["mat", "parquet"]
ROWS = {
    "ros2": ("", "1,{0}0000000,,a,{0}.5,0.5,2"),
    "labelled": ("", "t = {0}0 ms | angle: {0}.5 deg | pwm: 2"),
    "stamped": ("12:00:00.000 -> ms,q1,tau1\n", "12:00:{0}.000 -> {0}0,0.5,2"),
    "stacked": ("time,name,pos,effort\n", "0.{0},a,0.5,2\n0.{0},b,0.5,2"),
}
TEXT = ["csv", "spaces", "rostopic", *ROWS]


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5, 30])):
        at = rng.randrange(min(len(data), rng.choice([300, 10**9])) + 1)
        piece = rng.choice([*PIECES, rng.randbytes(3), data[at : at + 80]])
        size = rng.choice([len(piece)] * 4 + [0, 40])
        data[at : at + size] = piece
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def original(kind, arm, tmp_path, request):
    path, variables = tmp_path / f"clean.{kind}", {"t": arm.t, "q": arm.q, "tau": arm.tau}
    text = "\n".join(arm.lines).encode()
    if kind in ROWS:
        return (ROWS[kind][0] + "\n".join(map(ROWS[kind][1].format, range(10, 50)))).encode()
    if kind == "rostopic":
        rows = [f"{i + 1}0000000,a,{i},0.5,2" for i in range(30)]
        return "\n".join(
            ["%time,field.name0,field.position0,field.velocity0,field.effort0", *rows]
        ).encode()
    if kind in ("csv", "spaces", "gz"):
        return {
            "csv": text,
            "spaces": text.replace(b",", b" "),
            "gz": gzip.compress(text, mtime=0),
        }[kind]
    if kind == "npz":
        np.savez(path, **variables)
    elif kind == "mat":
        savemat(path, {"run": variables})
    elif kind == "parquet":
        pl.DataFrame(variables).write_parquet(path, compression="uncompressed")
    else:
        records = [("/js", t, ["a"], [t], [t], [t]) for t in arm.t]
        path = request.getfixturevalue("save_bag")(kind, records)
        path = next(path.glob(f"*.{kind}")) if path.is_dir() else path
    return path.read_bytes()


@pytest.mark.parametrize("kind", [*TEXT, "gz", "npz", "bag", "db3", "mcap", *CAN_CRASH])
def test_damaged_files(arm, save, tmp_path, request, kind):
    clean, rng = original(kind, arm, tmp_path, request), random.Random(kind)
    if kind not in CAN_CRASH:
        request.getfixturevalue("in_process")
    assert describe(save(clean, f"log.{kind}"))["samples"] >= 30
    for number in range(ROUNDS // 12 if kind in CAN_CRASH else ROUNDS):
        path = save(mutate(clean, rng), f"log.{kind}")
        try:
            if number % 3 == 0:
                json.dumps(describe(path), allow_nan=False)
            elif number % 3 == 1:
                assert not np.isinf(read_joints(path).q).any()
            else:
                assert read_signals(path, ["q1"], optional=["q1"]).values.shape[1] == 1
        except LogError as error:
            # Our own parsers must understand damage, not trip over it.
            assert kind not in TEXT or error.__cause__ is None, path.read_bytes()


def test_random_names_and_mappings():
    rng = random.Random(0)
    parts = ["q", "tau", "pos", "t", "current", "/", "_", "1", "2", "0", "[deg]", "a", "²", " "]
    keys = ["t", "q", "qd", "tau", "current", "prior", "joints", "sign", "rate", "topic", "q.unit"]
    values = ["1", "2", "3-4", "4-1", "q*", "*", "a", "-1", "deg", "=", '"', "q", "tau"]
    matched = 0
    for _ in range(ROUNDS * 30):
        names = ["".join(rng.choices(parts, k=rng.randint(0, 3))) for _ in range(6)]
        entries = (f"{k}={rng.choice(values)}" for k in rng.choices([*keys, "tau.gain"], k=3))
        text = " ".join(list(entries)[: rng.randint(0, 3)])
        with contextlib.suppress(LogError):
            joints = rng.choice([None, ["1"], ["a", "b"]])
            layout = match_columns(names, parse_mapping(text or None), joints=joints)
            used = [channel.index for group in layout.signals.values() for channel in group]
            assert len(set(used)) == len(used) == len(layout.signals) * len(layout.joint_names)
            matched += 1
    assert matched
