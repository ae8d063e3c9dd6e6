"""An arm with no supervisor is not spoiled by pushes, passing payloads, faults or parking."""

import copy

import numpy as np
import pytest

from edgeelm_export import adopt, export

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["onnx", "c"])
def folder(request, zoo, tmp_path_factory):
    model, root = copy.deepcopy(zoo("arm").model), tmp_path_factory.mktemp("cautious")
    model.core.supervisor.armed = True
    model.left_off_boards = "dynamics", "compensator", "supervisor"  # as on an Uno
    export(model, root, request.param)
    return root


@pytest.fixture
def error_after(zoo, write_log, replay, tmp_path):
    """Held-out RMS error of what an export learns from a log, over that of the exported model."""

    def measure(folder, columns, shift=0.0):
        learned, model = tmp_path / f"{folder.name}.learned", zoo("arm").model
        replay(folder, write_log(columns), "--learn", learned)
        *motion, tau = zoo("arm").rows(np.random.default_rng(3), 1000)
        errors = adopt(model, learned).predict(*motion) - tau - shift, model.predict(*motion) - tau
        return np.sqrt((errors[0] ** 2).mean() / (errors[1] ** 2).mean())

    return measure


def disturbed(zoo, start, end, seconds):
    columns = zoo("arm").columns(100 * seconds)
    columns["tau1"][100 * start : 100 * end] += (
        8 + 4 * np.sin(columns["q2"])[100 * start : 100 * end]
    )
    return columns


@pytest.mark.parametrize(("start", "end"), [(1, 3), (1, 9)], ids=["push", "payload"])
def test_what_has_passed_leaves_no_trace(start, end, zoo, folder, exported, error_after):
    columns = disturbed(zoo, start, end, end + 2)
    assert error_after(folder, columns) < 1.1
    assert error_after(exported("arm", "onnx"), columns) > 3


def test_a_lasting_change_is_learned_quickly(zoo, folder, exported, error_after):
    columns = zoo("arm").columns(3000)
    columns["tau1"] += 8
    careless = error_after(exported("arm", "onnx"), columns, [8, 0])
    assert error_after(folder, columns, [8, 0]) < 0.5 * careless


def test_a_stuck_torque_is_not_taken_for_a_change(zoo, folder, error_after):
    columns = zoo("arm").columns(1000)
    columns["tau1"][100:] = 60.0
    assert error_after(folder, columns) < 1.1


def test_a_parked_arm_keeps_what_it_knows(zoo, folder, error_after):
    columns, rng = zoo("arm").columns(2000), np.random.default_rng(0)
    for name, values in columns.items():
        if name != "t":  # the torque of the last motion stands for static friction
            values[200:] = values[199] * (not name.startswith("qd")) + rng.normal(0, 1e-3, 1800)
    assert error_after(folder, columns) < 1.1
