"""Files saved by each released format version still open, predict and learn as they did."""

import json
from pathlib import Path

import numpy as np
import pytest

import edgeelm
from edgeelm.models.file import archive
from edgeelm.streams import Stream

SAVED = Path(__file__).parent / "saved"
KINDS = "RLS", "OSELM", "BELM", "NARX", "ArmModel"


def go_on(model):
    """What `step` returns over 40 further samples."""
    t = np.arange(40) / 100
    x, y = np.sin(t[:, None] * [1.3, 2.1]), np.cos(t[:, None] * [0.7, 1.9])
    samples = (
        zip(t, x, y, strict=True) if isinstance(model, edgeelm.ArmModel) else zip(x, y, strict=True)
    )
    return [model.step(*sample).tolist() for sample in samples]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
def test_a_saved_model_goes_on_as_it_did(version, kind):
    folder = SAVED / f"v{version}"
    model, expected = (
        edgeelm.load(folder / f"{kind}.elm"),
        json.loads((folder / "steps.json").read_text()),
    )
    assert type(model).__name__ == kind
    np.testing.assert_allclose(go_on(model), expected[kind], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("version", range(3, archive.VERSION + 1))
def test_a_saved_servo_model_gives_the_setpoint_that_it_did(version):
    expected = json.loads((SAVED / f"v{version}" / "steps.json").read_text())["ServoModel"]
    model = edgeelm.load(SAVED / f"v{version}" / "ServoModel.elm")
    np.testing.assert_allclose(
        model.setpoint([0.3, -0.2], [0.5, -0.4], [1, 2]), expected, rtol=1e-6
    )


def test_a_saved_recording_replays_whole():
    status = Stream(str(SAVED / "v1" / "recording.csv")).run()
    assert (status.samples, status.skipped) == (100, 0)


def test_an_arm_saved_during_a_growth_finishes_it():
    model = edgeelm.load(SAVED / "v1" / "growing.elm")
    assert model.has_robot
    assert not model.dynamics.rigid.any()
    for _ in range(8):
        go_on(model)
    assert model.dynamics.rigid.all()
