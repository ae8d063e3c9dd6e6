import json

import numpy as np
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app

LEARN = "--inputs heat,air --outputs temp --lags 1 -o oven.elm"


def run(command):
    return CliRunner().invoke(app, command.split())


def record(name, seed, kept=slice(None), late=0.0, header="t,heat,air,temp"):
    U = np.repeat(np.random.default_rng(seed).normal(size=(60, 2)), 10, axis=0)
    rows = np.column_stack([np.arange(600) / 10 + late, U, lfilter([1], [1, -0.95], U @ [2, 1])])
    np.savetxt(name, rows[kept], delimiter=",", header=header, comments="")


def score(command):
    result = run(f"{command} --json")
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)["nmse"]


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("a.csv", 0)
    record("b.csv", 1)


def test_no_lag_spans_missing_rows():
    record("gaps.csv", 0, kept=np.arange(600) % 100 < 75)
    assert score(f"learn gaps.csv {LEARN} --test b.csv") < 1e-8


def test_the_report_holds_out_a_quarter_though_the_last_run_is_one_row():
    record("gaps.csv", 0, kept=np.r_[:500, 599])
    assert run(f"learn gaps.csv {LEARN} --report page.html").exit_code == 0


def test_late_time_stamps_are_no_gaps():
    record("late.csv", 0, late=0.09 * (np.arange(600) % 25 == 3))
    assert score(f"learn late.csv {LEARN} --test b.csv") < 1e-8
    model = edgeelm.load("oven.elm")
    assert (model.inner.samples, model.period) == (599, pytest.approx(0.1))


def test_stamps_made_in_bursts_are_no_gaps():
    record("bursts.csv", 0, late=-0.099 * (np.arange(600) % 32))
    assert run(f"learn bursts.csv {LEARN}").exit_code == 0
    assert edgeelm.load("oven.elm").inner.samples == 599


def test_a_log_at_another_rate_is_refused():
    record("slow.csv", 1, kept=slice(None, None, 2))
    assert run(f"learn a.csv {LEARN}").exit_code == 0
    for command in (
        "predict oven.elm slow.csv -o out.csv",
        "learn slow.csv --from oven.elm -o new.elm",
        f"learn a.csv slow.csv {LEARN}",
    ):
        assert "every 0.2 s" in str(run(command).exception)


def test_going_on_with_columns_in_another_order_or_under_other_names():
    record("renamed.csv", 1, header="t,u,v,y")
    assert run(f"learn a.csv {LEARN}").exit_code == 0
    go_on = "--from oven.elm -o new.elm"
    assert score(f"learn b.csv {go_on} --inputs AIR,heat --test a.csv") < 1e-8
    assert score(f"learn renamed.csv {go_on} --inputs u,v --outputs y --test renamed.csv") < 1e-8
    assert "heat, air" in str(run(f"learn b.csv {go_on} --inputs heat").exception)


def test_a_plant_with_memory_that_is_learned_without_lags_gets_a_hint():
    assert "--lags auto" in run("learn a.csv --inputs heat,air --outputs temp -o m.elm").stderr
