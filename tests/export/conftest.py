"""A zoo with every kind of node and model, each with a held-out log."""

import functools
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

import edgeelm
import edgeelm_export
from edgeelm.logs import write_table
from edgeelm.robot.chain import Chain

STATIC = ["rls", "tanh", "sigmoid", "sine", "relu", "rbf", "belm", "offset"]
MODELS = [*STATIC, "narx", "narx_one_lag", "narx_online", "arm", "arm_tree", "arm_one_joint"]
QUICK = ["rls", "sine", "narx_online", "arm"]


def static_rows(rng, count, name):
    Z = rng.uniform(-1, 1, (count, 3))
    Y = np.column_stack([np.sin(2 * Z[:, 0]) * Z[:, 1], 50 + 10 * Z[:, 2] ** 2 + Z[:, 0]])
    X = Z * [1, 1000, 0.01] + [0, 1.7e9 if name == "offset" else 500, 0]
    return X, Y + rng.normal(0, [0.02, 0.2], Y.shape)


def plant_rows(rng, count):
    U = np.repeat(rng.uniform(-1, 1, (count // 10, 2)), 10, axis=0)
    first = lfilter([0.2], [1, -1.2, 0.45], np.tanh(1.5 * U[:, 0]))
    Y = np.column_stack([first, 20 + lfilter([0.1], [1, -0.9], U[:, 1] + first)])
    return U * [1, 5] + [0, 12], Y + rng.normal(0, 0.005, Y.shape)


def random_chain(parent, prismatic):
    rng, n = np.random.default_rng(5), len(parent)
    placement = (
        Rotation.from_rotvec(rng.normal(size=(n, 3))).as_matrix(),
        rng.normal(0, 0.3, (n, 3)),
    )
    names, gravity = tuple(map(str, range(1, n + 1))), np.array([0, 0, -9.81])
    return Chain(
        names, np.array(parent), np.array(prismatic), *placement, gravity, n - 1, np.eye(4)
    )


def arm_rows(rng, count, chain):
    """t, q, qd, qdd and torque at 100 Hz, with jitter."""
    n, t = len(chain.names), 0.01 * np.arange(count) + rng.normal(0, 2e-4, count)
    rates = rng.uniform(0.3, 2.5, (3, 1, n))
    phases = rates * t[:, None] + rng.uniform(0, 6, (3, 1, n))
    q, qd, qdd = (
        (0.4 * rates**order * np.sin(phases + order * np.pi / 2)).sum(axis=0) for order in range(3)
    )
    inertia = np.tile([2, 0.2, -0.1, 0.3, 0.2, 0.01, 0.2, -0.02, 0.03, 0.1], n)
    friction = np.tanh(qd / 0.05) * (1 + 0.5 * np.sin(q)) + 0.5 * qd
    tau = chain.regressor(q, qd, qdd) @ inertia + friction
    return t, q, qd, qdd, tau + rng.normal(0, 0.1, tau.shape)


def _static(name, rng):
    rows = functools.partial(static_rows, name=name)
    X, Y = rows(rng, 1500)
    if name == "rls":
        model = edgeelm.RLS(3, 2).partial_fit(X, Y)
    elif name == "belm":
        model = edgeelm.BELM(3, 2, 6).fit(X, Y)
    else:
        activation, memory = name.replace("offset", "tanh"), {"sine": 500, "relu": 4000}.get(name)
        settings = {"activation": activation, "memory": memory, "direct_links": name != "rbf"}
        model = edgeelm.OSELM(3, 2, 30, **settings).partial_fit(X, Y)
    return model, rows


def _narx(name, rng):
    U, Y = plant_rows(rng, 600)
    if name == "narx_online":
        return edgeelm.NARX(2, 2, 2, memory=3000).partial_fit(U, Y), plant_rows
    return edgeelm.NARX(2, 2, 1 if name == "narx_one_lag" else 3).fit(U, Y), plant_rows


def _arm(name, rng):
    shapes = {"arm": ([-1, 0], [0, 0]), "arm_tree": ([-1, 0, 0, 2], [0, 1, 0, 0])}
    chain = random_chain(*shapes.get(name, ([-1], [0])))
    n, rows = len(chain.names), functools.partial(arm_rows, chain=chain)
    t, q, qd, qdd, tau = rows(rng, 1500)
    model = edgeelm.ArmModel(n, None if n == 1 else chain, memory=None if n == 1 else 60.0)
    model.fit(t, q, tau, qd, qdd, prior=np.sin(q) if name == "arm_tree" else None)
    if name == "arm_tree":  # a payload, and gains
        scheduler, mask = model._refit_scheduler, np.array([1.0, 0.5, -1, 2])
        scheduler._dynamics, model.core.dynamics.rigid[:] = (
            replace(scheduler._dynamics, rigid=mask),
            mask,
        )
        payload = model.core.payload
        payload.applied[:10] = [0.3, 0.02, 0, 0.03, 0.01, 0, 0.01, 0, 0.002, 0.01]
        payload.applied[10:], payload.active = 0.01, True
    model.core.supervisor.armed = False  # its exports learn every sample, as its Python twin does
    return model, rows


@functools.cache
def _case(name):
    kind = "static" if name in STATIC else name.split("_")[0]
    model, rows = {"static": _static, "narx": _narx, "arm": _arm}[kind](
        name, np.random.default_rng(1)
    )

    def columns(count, seed=2):
        """A fresh log, as columns by name."""
        parts = rows(np.random.default_rng(seed), count)
        names = [signal.name for signal in model.inputs + model.outputs]
        if kind == "arm":
            prior = [np.sin(parts[1])] * model.uses_prior
            names = ["t", *names, *(f"prior{j + 1}" for j in range(model.n_joints) if prior)]
            parts = [*parts, *prior]
        return dict(zip(names, np.column_stack(parts).T, strict=True))

    return SimpleNamespace(name=name, kind=kind, model=model, rows=rows, columns=columns)


@pytest.fixture(scope="session")
def zoo():
    return _case


@pytest.fixture(
    params=[n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in MODELS]
)
def case(request):
    return _case(request.param)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The folder of a model's export, and the command that replays a log there."""

    @functools.cache
    def export(name, to):
        folder = tmp_path_factory.mktemp(f"{name}_{to}")
        edgeelm_export.export(_case(name).model, folder, to)
        return folder

    return export


@pytest.fixture
def write_log(tmp_path):
    def write(columns, name="log.csv"):
        write_table(tmp_path / name, list(columns), np.column_stack(list(columns.values())))
        return tmp_path / name

    return write


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Run an export's own program on a log. Returns the header and the rows, or raises."""

    def run(folder, log, *options):
        out, options = tmp_path / "out.csv", list(map(str, options))
        if (folder / "replay.c").exists():
            subprocess.run(["make", "-s", "CFLAGS=-O0"], cwd=folder, check=True)
            with log.open("rb") as source, out.open("wb") as target:
                command = [folder / "replay", *options]
                done = subprocess.run(command, stdin=source, stdout=target, stderr=subprocess.PIPE)
            if done.returncode:
                raise RuntimeError(done.stderr.decode())
        else:  # in this process, which saves starting onnxruntime each time
            monkeypatch.setattr(sys, "argv", ["run.py", str(log), "-o", str(out), *options])
            try:
                runpy.run_path(str(folder / "run.py"), run_name="__main__")
            except SystemExit as error:
                raise RuntimeError(str(error)) from None
        header = out.read_text().splitlines()[0]
        return header, np.loadtxt(out, delimiter=",", skiprows=1, ndmin=2, comments=None)

    return run


@pytest.fixture
def predict(tmp_path):
    """The same for `edgeelm predict`."""

    def run(model, log, free_run=0):
        from edgeelm.cli.predict import predict

        model.save(tmp_path / "model.elm")
        predict(tmp_path / "model.elm", log, tmp_path / "expected.csv", free_run)
        lines = (tmp_path / "expected.csv").read_text().splitlines()
        return lines[0], np.loadtxt(lines[1:], delimiter=",", ndmin=2)

    return run


@pytest.fixture(scope="session")
def need():
    """Skip without these tools, except in CI, where they must be there."""

    def check(*tools):
        for tool in tools:
            if not shutil.which(tool):
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {tool}")

    return check
