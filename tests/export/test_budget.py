import json

import numpy as np
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.cli.export import parse_bytes
from edgeelm.errors import ExportError, InputError
from edgeelm_export import cost, export, shrink
from edgeelm_export.blueprint import Blueprint

pytestmark = pytest.mark.slow


def ram_bytes(model):
    return cost(model)["ram_bytes"]


def fit_ram(model, budget):
    return shrink(model, ram_bytes=budget)


def test_a_step_can_be_made_shorter(zoo):
    budget = cost(zoo("arm").model)["instructions"] // 2
    assert (
        0.8 * budget < cost(shrink(zoo("arm").model, instructions=budget))["instructions"] <= budget
    )


def test_a_model_that_fits_is_kept(zoo):
    model = zoo("arm").model
    assert fit_ram(model, ram_bytes(model)) is model


@pytest.mark.parametrize("name", ["tanh", "belm", "narx"])
def test_fewer_learned_weights_change_no_prediction(name, zoo, tmp_path):
    case = zoo(name)
    budget, (X, Y) = int(0.8 * ram_bytes(case.model)), case.rows(np.random.default_rng(4), 200)
    small, given = fit_ram(case.model, budget), (X, Y) if name == "narx" else (X,)
    assert 0.85 * budget < ram_bytes(small) <= budget
    np.testing.assert_allclose(small.predict(*given), case.model.predict(*given), rtol=1e-12)
    assert max(export(small, tmp_path / to, to) for to in ("onnx", "c")) < 1e-4
    size, before = Blueprint.of(small).n_learned[0], Blueprint.of(small).network.blocks[0].weights
    after = Blueprint.of(small.partial_fit(X, Y)).network.blocks[0].weights
    assert (after != before).any(axis=0).tolist() == [i < size for i in range(before.shape[1])]


def test_the_weights_that_still_learn_follow_batch_ridge():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 12)), rng.normal(size=(400, 1))
    model = edgeelm.RLS(12, ridge=1.0).partial_fit(X[:100], Y[:100])
    small = fit_ram(model, ram_bytes(model) - 200).partial_fit(X[100:], Y[100:])
    size = small.core.factors[0].size
    H, left = X[:, :size], Y - X[:, size:] @ model.weights[size:]
    assert size < 12
    np.testing.assert_allclose(
        small.weights[:size], np.linalg.solve(H.T @ H + np.eye(size), H.T @ left)
    )


def test_an_arm_loses_nodes_gracefully_down_to_the_stated_least(zoo, tmp_path):
    case = zoo("arm")
    with pytest.raises(ExportError, match=r"at least \d+ bytes") as refusal:
        fit_ram(case.model, 100)
    least, (t, q, qd, qdd, tau) = (
        int(str(refusal.value).split()[5]),
        case.rows(np.random.default_rng(4), 500),
    )
    budgets = np.linspace(least, ram_bytes(case.model), 3).astype(int)
    models, counts = [fit_ram(case.model, budget) for budget in budgets], []
    for budget, small in zip(budgets, models, strict=True):
        assert ram_bytes(small) <= budget
        assert ((small.predict(t, q, qd, qdd) - tau).var(axis=0) < 0.05 * tau.var(axis=0)).all()
        counts.append(sum(len(block.nodes) for block in small.dynamics.network.blocks))
    assert counts[0] < counts[-1]
    assert "supervisor" in models[0].left_off_boards
    assert export(models[0], tmp_path, "c") < 1e-4


def test_learn_takes_a_budget(zoo, write_log, tmp_path):
    log, path = write_log(zoo("belm").columns(300)), tmp_path / "m.elm"
    command = f"learn {log} -o {path} --inputs x1,x2,x3 --outputs y1,y2 --ram 0.7k --json"
    result = json.loads(CliRunner().invoke(app, command.split()).stdout)
    assert result["ram_bytes"] == ram_bytes(edgeelm.load(path)) <= 716


def test_export_takes_a_board_and_keeps_the_model_that_it_made(zoo, tmp_path):
    path, out = tmp_path / "m.elm", tmp_path / "out"
    zoo("arm_one_joint").model.save(path)
    command = f"export {path} --to arduino -o {out}".split()
    assert "add --board uno" in CliRunner().invoke(app, command).output
    result = CliRunner().invoke(app, [*command, "--board", "Uno", "--json"]).output
    result = json.loads(result.splitlines()[-1])
    small = edgeelm.load(result["model"])
    assert result["ram_bytes"] == cost(small, board="uno")["ram_bytes"] < 1800
    assert result["lost_to_fit"] < 0.05
    assert f"0x{Blueprint.of(small).fingerprint + 1:08X}" in (out / "src/model.h").read_text()
    with pytest.raises(ExportError, match="the uno has 1748"):
        shrink(zoo("arm").model, board="uno")
    with pytest.raises(ExportError, match="too large for the uno"):
        export(zoo("arm").model, out, "arduino", board="uno")


def test_sizes_are_read_as_people_write_them():
    assert [parse_bytes(s) for s in ("2048", "2K", "2 kB", "2KiB", "0.5m")] == [2048] * 4 + [2**19]
    with pytest.raises(InputError, match="12K"):
        parse_bytes("-3")
