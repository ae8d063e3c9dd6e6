"""What an export holds, and what it refuses."""

import ast
import gzip
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import ExportError
from edgeelm.kernels.arm import friction_hysteresis
from edgeelm.kernels.rls import learner
from edgeelm_export import export
from edgeelm_export.graphs import network

BACK_ENDS = pytest.mark.parametrize("to", ["onnx", "c"])
# Those of our operators that the parser of TensorRT 8.0 supports.
TENSORRT = """Abs Add And Cast Clip Concat Cos Div Exp Floor Gather Gemm Greater Less MatMul Max Min
Mul Not Or ReduceMax ReduceSum Relu Reshape Sigmoid Sin Slice Sub Tanh Transpose Where"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_graph_suits_old_runtimes_and_names_its_signals(case, exported):
    model = onnx.load(exported(case.name, "onnx") / "model.onnx")
    facts = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (7, [13])
    assert {node.op_type for node in model.graph.node} <= set(TENSORRT.split())
    doubles = any(t.data_type == onnx.TensorProto.DOUBLE for t in model.graph.initializer)
    assert doubles == (case.name == "offset")
    outputs = zip(facts["output_names"], facts["output_units"], strict=True)
    assert tuple(outputs) == case.model.outputs


def test_an_arms_graph_takes_a_batch_and_holds_its_torque_on_bad_input(zoo, exported):
    import onnxruntime

    session = onnxruntime.InferenceSession(exported("arm", "onnx") / "model.onnx")
    x = np.random.default_rng(0).normal(size=(3, 6)).astype("f4")
    y, state = session.run(["y", "next_state"], {"x": x, "state": np.zeros((3, 25), "f4")})
    expected = [zoo("arm").model.predict(None, *row.reshape(3, 1, 2))[0] for row in x]
    np.testing.assert_allclose(y, expected, atol=1e-4)
    again = session.run(["y", "next_state"], {"x": x * np.nan, "state": state})
    np.testing.assert_array_equal(np.hstack(again), np.hstack([y, state]))


def test_the_forward_graph_rolls_out_as_python_does(zoo, exported):
    import onnxruntime

    model, path = zoo("arm").model, exported("arm", "onnx") / "forward.onnx"
    assert {node.op_type for node in onnx.load(path).graph.node} <= set(TENSORRT.split())
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    q, qd = rng.uniform(-0.8, 0.8, (2, 16, 2)).astype("f4")
    qd[:4] = 0  # at rest, where friction sticks
    tau = (model.gravity(q)[:, None] + rng.normal(0, 1, (16, 100, 2))).astype("f4")
    expected = model.rollout(q, qd, tau, 0.002)
    for step in tau.swapaxes(0, 1):
        q, qd = session.run(None, {"q": q, "qd": qd, "tau": step, "dt": np.float32([[0.002]])})
    np.testing.assert_allclose([q, qd], np.array(expected)[:, :, -1], atol=2e-4)


def test_the_folder_runs_alone_on_a_gzipped_log(zoo, exported, write_log, predict, tmp_path):
    folder, log = exported("arm", "onnx"), write_log(zoo("arm").columns(50), "log.csv.gz")
    for script in folder.rglob("*.py"):
        ast.parse(script.read_text(), feature_version=(3, 6))
        assert not re.search(r"(from|import) edgeelm(?!_board)", script.read_text())
    command = [sys.executable, folder / "run.py", log, "-o"]
    subprocess.run([*command, tmp_path / "out.csv"], check=True)
    found = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, predict(zoo("arm").model, log)[1], atol=1e-3)
    refused = subprocess.run([*command, log], capture_output=True, text=True)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert gzip.decompress(log.read_bytes()).startswith(b"t,q1")


def test_the_command_replaces_an_export_and_nothing_else(zoo, tmp_path):
    out = tmp_path / "out"
    export(zoo("rls").model, out)
    (out / "notes.txt").write_text("mine")
    old = (out / "model.onnx").read_bytes()
    zoo("belm").model.save(tmp_path / "m.elm")
    result = CliRunner().invoke(app, ["export", str(tmp_path / "m.elm"), "-o", str(out), "--json"])
    assert 0 < json.loads(result.stdout)["largest_difference"] < 1e-4
    assert (out / "model.onnx").read_bytes() != old
    assert (out / "notes.txt").read_text() == "mine"

    (out / "edgeelm.service").write_text("edited")
    before = contents(out)
    with pytest.raises(ExportError, match=r"edgeelm\.service is not from an earlier export"):
        export(zoo("rls").model, out)
    with pytest.raises(ExportError, match="is a file"):
        export(zoo("rls").model, out / "notes.txt")
    assert contents(out) == before


@BACK_ENDS
def test_a_wrong_export_is_not_written(to, zoo, tmp_path, monkeypatch):
    monkeypatch.setitem(network._OPERATORS, "tanh", "Sigmoid")
    model = zoo("arm").model
    monkeypatch.setattr(friction_hysteresis, "SLIDING", 50.0)  # Numba has its own
    with pytest.raises(ExportError, match="when frozen, the export differs"):
        export(model, tmp_path / "out", to)
    assert not (tmp_path / "out").exists()


def test_an_export_that_learns_wrongly_is_not_written(zoo, tmp_path, monkeypatch):
    model = zoo("belm").model
    monkeypatch.setattr(learner, "update", learner.follow_at_standstill)  # Numba has its own
    with pytest.raises(ExportError, match="when learning"):
        export(model, tmp_path, "c")


def test_mistakes_name_their_fix(zoo, tmp_path, monkeypatch):
    with pytest.raises(ExportError, match="calibrate"):
        export(edgeelm.OSELM(2), tmp_path)
    with pytest.raises(ExportError, match="onnx, c or arduino"):
        export(zoo("rls").model, tmp_path, "tflite")
    for name in "2fast", "a b", "../x", "replay", "x\n":
        with pytest.raises(ExportError, match="cannot name"):
            export(zoo("rls").model, tmp_path, "c", name=name)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ExportError, match="CC=none"):
        export(zoo("rls").model, tmp_path, "c")
    assert not contents(tmp_path)


@pytest.mark.slow
@BACK_ENDS
def test_untrained_and_tiny_models_export(to, tmp_path):
    models = edgeelm.RLS(1), edgeelm.ArmModel(3), edgeelm.OSELM(1, 1, 1).calibrate([[0], [1]])
    assert max(export(model, tmp_path, to) for model in models) < 1e-4


@BACK_ENDS
def test_hostile_names_stay_text(to, tmp_path, write_log, replay, predict):
    inputs = ['a"); exit(7); /*', "*/ #error x ??/", "θ\\"]
    outputs = ["=1+1, {{ 7 * 7 }} %s%n", 'b\\"??)']
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = edgeelm.RLS(3, 2).partial_fit(X, X[:, :2])
    model.label([(name, "*/\n#error\\") for name in inputs], outputs)
    export(model, tmp_path / "out", to)
    log = write_log(dict(zip(inputs, X.T, strict=True)))
    found, expected = replay(tmp_path / "out", log), predict(model, log)
    assert found[0] == expected[0]
    np.testing.assert_allclose(found[1], expected[1], atol=1e-5)


def test_without_a_compiler_the_graphs_stand_in(zoo, exported, tmp_path, monkeypatch):
    expected = (exported("arm", "c") / "model.c").read_bytes()
    zoo("arm").model.save(tmp_path / "m.elm")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.warns(UserWarning, match="the C itself was not run"):
        assert 0 < export(zoo("arm").model, tmp_path / "out", "arduino") < 1e-4
    assert (tmp_path / "out/src/model.c").read_bytes() == expected
    result = CliRunner().invoke(app, f"export {tmp_path}/m.elm --to c -o {tmp_path}/c".split())
    assert "no C compiler" in result.output


def test_the_header_gives_each_signals_joint_unit_and_range(zoo, exported):
    header, rows = (exported("arm_tree", "c") / "model.h").read_text(), zoo("arm_tree").rows
    _, q, _, _, tau = rows(np.random.default_rng(1), 1500)
    assert f"q[1]     joint 2 in m, from {q[:, 1].min():.4g} to {q[:, 1].max():.4g}" in header
    assert f"tau[3]   joint 4 in Nm, from {tau[:, 3].min():.4g} to {tau[:, 3].max():.4g}" in header
