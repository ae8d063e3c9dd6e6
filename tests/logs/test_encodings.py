"""Registers and wrapping positions are decoded, refused with their fix, or left as they are."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.errors import LogError
from edgeelm.logs import read_joints, read_signals, write_joints

ENCODERS = {
    "int12": lambda x: x % 2**12,
    "int16": lambda x: x % 2**16,
    "int32": lambda x: x % 2**32,
    "sign10": lambda x: np.where(x < 0, 1024 - x, x),
    "sign15": lambda x: np.where(x < 0, 2**15 - x, x),
}


@pytest.fixture
def read(tmp_path):
    def read(t, q, qd, tau, columns=None):
        write_joints(tmp_path / "log.csv", t, q, qd, None, tau)
        return read_joints(tmp_path / "log.csv", columns=columns)

    return read


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signal", ["q", "qd", "tau"])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_register_is_decoded_in_any_signal(read, swinging, encoding, signal, seed):
    t, *values = swinging(seed)
    signals = dict(zip(("q", "qd", "tau"), values, strict=True))
    counts = np.round(signals[signal] * 150)
    if signal == "tau":
        counts[:, 2] = -np.abs(counts[:, 2]) - 1  # this joint alone would prove nothing
    log = read(
        t, **signals | {signal: ENCODERS[encoding](counts)}, columns=f"{signal}.gain={1 / 150}"
    )
    assert_allclose(getattr(log, signal), counts / 150, atol=1e-9)
    assert f"{signal}.encoding={encoding}" in log.notes[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("low", "size", "count"),
    [(0, 1024, 0.002), (-500, 1000, 0.002), (0, 65536, 5e-5), (-1.25, 2.5, 0)],
)
def test_a_position_that_wraps_short_of_a_turn_is_made_continuous(
    read, swinging, low, size, count, seed
):
    t, q, _, tau = swinging(seed, joints=1)
    q = q + 0.5 * t[:, None]
    true = np.round(q / count) if count else q
    log = read(t, (true - low) % size + low, None, tau, f"q.gain={count or 1}")
    assert_allclose(log.q - log.q[0], (true - true[0]) * (count or 1), atol=1e-9)


def test_a_position_that_wraps_at_a_turn_is_left_and_shows_its_unit(read, swinging):
    t, q, _, tau = swinging(0, joints=1)
    assert_array_equal(read(t, q % (2 * np.pi), None, tau).q, q % (2 * np.pi))
    for turn, unit in (360, "deg"), (1, "rev"):
        with pytest.raises(LogError, match=f"q.unit={unit}"):
            read(t, (q / 2 / np.pi * turn) % turn, None, tau)


@pytest.mark.parametrize("kind", ["never positive", "bang-bang", "scaled"])
def test_what_the_jumps_do_not_prove_is_refused_with_an_entry_that_works(read, swinging, kind):
    t, q, qd, tau = swinging(0, joints=1)
    counts = {"never positive": -np.abs(tau) * 50 - 5, "bang-bang": 500 * np.sign(tau)}
    counts, gain = np.round(counts.get(kind, 20 * tau)), 0.00269 if kind == "scaled" else 1
    with pytest.raises(LogError, match="logged as unsigned") as refusal:
        read(t, q, qd, counts % 2**16 * gain)
    entry = re.search('--columns "(.*)"', str(refusal.value))[1]
    assert_allclose(read(t, q, qd, counts % 2**16 * gain, entry).tau, counts * gain, atol=1e-6)
    assert read(t, q, qd, counts % 2**16 * gain, "tau.encoding=plain").tau.min() >= 0


@pytest.mark.parametrize("seed", range(5))
def test_plain_whole_numbers_are_left_alone(read, swinging, seed):
    t, q, qd, tau = swinging(seed, joints=1)
    random, smooth = np.random.default_rng(seed), np.round(120 * tau + 1000)
    steps = random.integers(0, 256, (40, 1)).repeat(50, axis=0)
    error_codes = np.where(random.random(tau.shape) < 0.01, 65535, smooth)
    for effort in smooth, smooth // 8, 255.0 * (tau > 0), 1024.0 * (tau > 0), steps, error_codes:
        assert_array_equal(read(t, q, qd, effort).tau, effort)
    sweeps = np.tile(1 - np.cos(np.linspace(0, 3, 200)), 10)[:, None]  # each begins at rest
    for position in sweeps, np.round(q), q + 3 * (t[:, None] > 10):
        assert_array_equal(read(t, position, None, tau, "q.unit=rad").q, position)


def test_a_plants_register_is_decoded_too(table, swinging):
    t, q, _, tau = swinging(0, joints=1)
    counts = np.round(50 * tau)
    path = table(t=t, u=q, load=counts % 2**16)
    assert_array_equal(read_signals(path, ["load"]).values, counts)
    assert read_signals(path, ["load"], columns="load.encoding=plain").values.min() >= 0


def test_a_wrapping_position_starts_afresh_after_a_restart_beside_a_row_with_no_time(tmp_path):
    t, q = np.tile(np.arange(300) / 100, 2), np.tile(np.linspace(0.1, 2.9, 300), 2)
    t[299] = np.nan
    table = np.column_stack([t, q % 1, np.sin(q)])
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header="t,q1,tau1", comments="")
    log = read_joints(tmp_path / "log.csv", columns="q.unit=rad q.encoding=wrap1")
    np.testing.assert_allclose(log.q[300:, 0], q[300:])
