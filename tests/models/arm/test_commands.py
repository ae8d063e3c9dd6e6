import json
import re
import sys

import numpy as np
import polars as pl
import pytest

import edgeelm
from edgeelm.cli import main
from edgeelm.logs import write_joints, write_table
from edgeelm.report.sections import extrapolate, learning_curve
from edgeelm.robot.joint_order import from_the_base


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, record):
    """Runs a command in a folder that holds two logs. Returns its output, or its error."""
    monkeypatch.chdir(tmp_path)
    for name, seed in ("train.csv.gz", 0), ("test.csv", 1):
        log = record(seconds=20, seed=seed)
        write_joints(name, log.t, log.q, log.qd, log.qdd, log.tau)

    def command(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["edgeelm", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        assert bool(exit.value.code) == fails, exit.value.code
        return exit.value.code if fails else capsys.readouterr().out

    return command


def test_learn_predict_and_info(run):
    result = json.loads(run("learn train.csv.gz --test test.csv -o m.elm --json"))
    log = pl.read_csv("test.csv")
    log.drop("tau1", "tau2").write_csv("motion.csv")
    run("predict m.elm motion.csv -o out.csv")
    out, measured = pl.read_csv("out.csv"), log.select("tau1", "tau2").to_numpy()
    expected = (((out.to_numpy() - measured) ** 2).mean(axis=0) / measured.var(axis=0)).mean()
    assert out.columns == ["tau1", "tau2"]
    assert (result["samples"], result["skipped"]) == (4000, 0)
    assert result["nmse"] == pytest.approx(expected)
    assert expected < 1e-3
    assert json.loads(run("info m.elm --json"))["outputs"] == ["tau1 [Nm]", "tau2 [Nm]"]
    assert json.loads(run("info test.csv --json"))["samples"] == 4000


def test_from_reports_the_added_mass(run, record, urdf):
    log = record(seconds=15, seed=2, tip=1.5)
    write_joints("laden.csv", log.t, log.q, log.qd, None, log.tau)
    run(f"learn train.csv.gz test.csv --robot {urdf} -o m.elm")
    result = json.loads(run("learn laden.csv --from m.elm -o m.elm --json"))
    assert result["payload_kg"] == pytest.approx(0.5, rel=0.05)
    assert result["samples"] == 3000


@pytest.mark.parametrize("with_robot", [False, True])
def test_named_joints_may_come_in_any_order(run, record, urdf, with_robot):
    log = record()
    names = [f"{j}/{s}" for s in ("position", "velocity", "effort") for j in ("elbow", "shoulder")]
    columns = [part[:, ::-1] for part in (log.q, log.qd, log.tau)]
    write_table("ros.csv", ["time", *names], np.column_stack([log.t, *columns]))
    run("learn ros.csv -o m.elm" + f" --robot {urdf}" * with_robot)
    run("predict m.elm ros.csv -o out.csv")
    out = pl.read_csv("out.csv").select("shoulder/effort", "elbow/effort").to_numpy()
    assert (out - log.clean).std() < 0.05


def test_only_body_parts_are_reordered():
    ur = ["shoulder_pan_joint", "shoulder_lift_joint", "elbow_joint", "wrist_1", "wrist_2"]
    assert from_the_base(sorted(ur)) == tuple(ur)
    baxter = [f"left_{part}" for part in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")]
    for names in baxter, [f"joint_{letter}" for letter in "slurbt"]:
        assert from_the_base(sorted(names)) == tuple(names)
    assert from_the_base(["wrist", "b", "a"]) == ("wrist", "b", "a")


def test_a_free_run_reads_only_its_first_outputs(run):
    u, y = np.random.default_rng(0).normal(size=1500), np.zeros(1500)
    for k in range(1, 1500):
        y[k] = 0.8 * y[k - 1] + 0.3 * u[k - 1]
    write_table("plant.csv", ["u", "y"], np.column_stack([u, y]))
    write_table("cut.csv", ["u", "y"], np.column_stack([u, np.where(np.arange(1500) < 10, y, 99)]))
    run("learn plant.csv --inputs u --outputs y --lags 2 -o p.elm --report p.html")
    run("predict p.elm cut.csv --free-run 10 -o out.csv")
    np.testing.assert_allclose(pl.read_csv("out.csv")["y"], y, atol=0.01)


@pytest.mark.parametrize("test", ["", "--test test.csv"])
def test_the_report_is_complete_and_self_contained(run, tmp_path, test):
    run(f"learn train.csv.gz {test} -o m.elm --report r.html")
    page = (tmp_path / "r.html").read_text()
    headings = ["Verdict", "Error", "Torque", "Friction", "Identified parameters", "Excitation"]
    assert re.findall("<h2>(.*)</h2>", page) == [*headings, "Learning curve"]
    assert "<h2>Verdict</h2>\n<p>The model is good" in page
    assert re.findall('(?:src|href)="(.{10})', page) == ["data:image"] * 4
    scores = {
        name: float(value) for name, value in re.findall("<tr><td>([a-z]+).*?</td><td>(.*?)<", page)
    }
    assert scores["edgeelm"] < 1e-3 < scores["linear"]
    assert {"rigid", "repeat"} < set(scores)


def test_the_report_names_a_still_joint_and_keeps_names_as_text(run, record, tmp_path):
    log, names = record(), ["<script>$a", "b"]
    header = ["time", *(f"{name}/{signal}" for signal in ("position", "effort") for name in names)]
    write_table("odd.csv", header, np.column_stack([log.t, log.q * [0, 1], log.tau]))
    run("learn odd.csv -o m.elm --report r.html")
    page = (tmp_path / "r.html").read_text()
    assert "not determine the friction of joint &lt;script&gt;$a" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("scores", "extended"),
    [([0.8, 0.4, 0.2, 0.1], True), ([0.8, 0.1, 0.3, 0.2], False), ([80, 40, 20, 10], False)],
)
def test_only_a_learning_curve_that_falls_is_extended(scores, extended):
    section, advice = learning_curve(dict(zip([100, 200, 400, 800], scores, strict=True)))
    assert ("Twice the data" in section.parts[0]) == bool(advice) == extended


def test_info_gives_parameters_with_their_margins(run, urdf):
    run(f"learn train.csv.gz --robot {urdf} -o m.elm")
    viscous = json.loads(run("info m.elm --json"))["parameters"]["FV2"]
    assert viscous["value"] == pytest.approx(0.5, rel=0.05)
    assert 0 < viscous["margin"] < 0.05
    assert re.search(r"FV2: 0\.\d+ \+/- 0\.0\d+ Nm s/rad", run("info m.elm"))


def test_the_learning_curve_extends_a_known_law():
    amounts = np.array([1.0, 2, 4, 8])
    assert extrapolate(amounts, 0.1 + amounts**-0.8, 16) == pytest.approx(0.1 + 16**-0.8)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn absent.csv -o m.elm", "no log at absent.csv"),
        ("learn train.csv.gz -o test.csv", "not an edgeelm model"),
        ("learn train.csv.gz -o m.elm --report train.csv.gz", "also an input"),
        ("learn train.csv.gz -o m.elm --inputs q1", "both --inputs and --outputs"),
        ("learn train.csv.gz -o m.elm --inputs q1 --outputs tau1 --lags few", "auto or a whole"),
        ("learn train.csv.gz -o m.elm --inputs q9 --outputs tau1", "q9"),
        ("learn train.csv.gz -o m.elm --robot arm7", "joint"),
        ("predict test.csv test.csv -o out.csv", "not an edgeelm model"),
        ("predict m.elm test.csv -o test.csv", "also an input"),
        ("info absent.elm", "No such file"),
    ],
)
def test_mistakes_give_one_message_and_lose_nothing(run, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run(line, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_mass_that_was_not_measured_is_not_printed(run, record, urdf):
    log = record(seconds=15, seed=2)
    write_joints("odd.csv", log.t, log.q, log.qd, None, log.tau + 6 * np.sin(5 * log.q))
    run(f"learn train.csv.gz --robot {urdf} -o m.elm")
    result = json.loads(run("learn odd.csv --from m.elm -o odd.elm --json"))
    assert "payload_kg" not in result
    assert "no mass" in result["payload_not_weighed"]
    result = json.loads(run("learn test.csv --from m.elm -o same.elm --json"))
    assert abs(result["payload_kg"]) < 3 * result["payload_uncertainty_kg"] < 0.05


def test_predict_and_stream_give_the_external_force(run, record, urdf):
    log = record(seconds=6, seed=2)
    lever = np.column_stack([np.sin(log.q[:, 0]), 0 * log.t])  # of a force along x at the elbow
    pushed = 8 * lever * (log.t > 2)[:, None]
    write_joints("pushed.csv", log.t, log.q, log.qd, None, log.tau + pushed)
    run(f"learn train.csv.gz --robot {urdf} -o m.elm")
    run("predict m.elm pushed.csv -o torque.csv --external torque")
    out = pl.read_csv("torque.csv")
    assert out.columns == ["tau1", "tau2", "external_tau1", "external_tau2", "contact"]
    assert np.abs(out[:, 2:4].to_numpy() + pushed)[500:].max() < 0.7
    assert (out["contact"][:390].max(), out["contact"][410]) == (0, 1)

    run("stream pushed.csv --from m.elm -o a.elm --record record.csv --external wrench")
    recorded = pl.read_csv("record.csv")
    x, z, moment = (recorded[f"external_{part}"] for part in ("force_x", "force_z", "moment_y"))
    shoulder = z * np.cos(log.q[:, 0]) - x * np.sin(log.q[:, 0]) - moment
    np.testing.assert_allclose(shoulder[500:], out["external_tau1"][500:], atol=0.1)
    run("stream record.csv --from m.elm -o b.elm")
    np.testing.assert_array_equal(*(edgeelm.load(f"{m}.elm").residual for m in "ab"))
    run("learn train.csv.gz -o bare.elm")
    assert "--robot" in run("predict bare.elm pushed.csv -o w.csv --external wrench", fails=True)
