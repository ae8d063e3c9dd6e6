"""A two-link arm in closed form, which shares nothing with the learner or the simulator."""

from types import SimpleNamespace

import numpy as np
import pytest

import edgeelm

URDF = """<robot name="planar">
<link name="base"/><link name="upper"/><link name="fore"/>
<joint name="shoulder" type="continuous"><parent link="base"/><child link="upper"/>
  <axis xyz="0 -1 0"/></joint>
<joint name="elbow" type="continuous"><parent link="upper"/><child link="fore"/>
  <origin xyz="1 0 0"/><axis xyz="0 -1 0"/></joint>
</robot>"""


def _torque(q, qd, qdd, tip):
    """Unit links, a unit mass at the elbow, and `tip` kilograms at the end."""
    (q1, q2), (v1, v2), (a1, a2) = q.T, qd.T, qdd.T
    c, s, lift = np.cos(q2), np.sin(q2), 9.81 * np.cos(q1 + q2)
    first = (2 + 2 * c) * a1 + (1 + c) * a2 - s * (2 * v1 * v2 + v2**2) + 9.81 * np.cos(q1) + lift
    second = (1 + c) * a1 + a2 + s * v1**2 + lift
    rigid = np.column_stack([a1 + 9.81 * np.cos(q1) + tip * first, tip * second])
    return rigid + 0.5 * qd + 0.8 * np.tanh(qd / 0.03)


def _record(seconds=30.0, seed=0, rate=200, tip=1.0, noise=0.05, rest=0.0, jitter=0.0):
    rng = np.random.default_rng(seed)
    t = (np.arange(int(seconds * rate)) + jitter * rng.uniform(-1, 1, int(seconds * rate))) / rate
    w, size = rng.uniform(0.4, 2.2, (3, 2)), rng.uniform(0.3, 0.6, (3, 2)) * [[1], [-1], [1]]
    angle = np.maximum(t - rest, 0)[:, None, None] * w
    q = (size * (1 - np.cos(angle))).sum(axis=1) - 0.5
    qd, qdd = (size * w * np.sin(angle)).sum(axis=1), (size * w**2 * np.cos(angle)).sum(axis=1)
    qdd *= (t >= rest)[:, None]
    clean = _torque(q, qd, qdd, tip(t) if callable(tip) else tip)
    tau = clean + rng.normal(0, noise, q.shape)
    return SimpleNamespace(t=t, q=q, qd=qd, qdd=qdd, tau=tau, clean=clean)


@pytest.fixture(scope="session")
def record():
    return _record


@pytest.fixture(scope="session")
def urdf(tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "planar.urdf"
    path.write_text(URDF)
    return path


@pytest.fixture(scope="session")
def score():
    """nMSE against the noise-free torque of a path that no test learns."""
    log = _record(seed=77)

    def of(model):
        errors = model.predict(log.t, log.q, log.qd, log.qdd) - log.clean
        return ((errors**2).mean(axis=0) / log.clean.var(axis=0)).mean()

    return of


@pytest.fixture(scope="session")
def fitted(urdf):
    """Shared: copy it before learning more."""
    log = _record()
    return edgeelm.ArmModel(2, urdf).fit(log.t, log.q, log.tau, log.qd, log.qdd)
