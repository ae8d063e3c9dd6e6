"""An export learns as the Python model does, for long, and its state comes back."""

import os

import numpy as np
import pytest

import edgeelm
from edgeelm.cli.export import adopt as adopt_command
from edgeelm.errors import ExportError
from edgeelm_export import adopt, export
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.vectors import board_twin

BACK_ENDS = pytest.mark.parametrize("to", ["onnx", "c"])
LONG = pytest.mark.skipif(not os.environ.get("EDGEELM_BOARDS"), reason=".ci/boards runs it")


def table(columns, signals):
    return np.column_stack([columns[signal.name] for signal in signals])


def changed(case, count, seed=2):
    """A log of a plant whose gain and offset have moved."""
    columns, usual = case.columns(count, seed), case.columns(500)
    for signal in case.model.outputs:
        mean, spread = usual[signal.name].mean(), usual[signal.name].std()
        columns[signal.name] = mean + 1.2 * (columns[signal.name] - mean) + 0.3 * spread
    return columns


def arguments(case, columns):
    """For `predict`, and for `partial_fit`."""
    plan = Blueprint.of(case.model)
    X, Y = table(columns, plan.inputs), table(columns, plan.outputs)
    if case.kind != "arm":
        return ((X, Y) if case.kind == "narx" else (X,)), (X, Y), {}
    q, qd, qdd, *prior = np.hsplit(X, X.shape[1] // Y.shape[1])
    t, options = columns["t"], {"prior": prior[0]} if prior else {}
    return (t, q, qd, qdd), (t, q, Y, qd, qdd), options


def predictions(case, model, columns):
    given, _, options = arguments(case, columns)
    return model.predict(*given, **options)


def taught_in_python(case, columns):
    model, (_, rows, options) = board_twin(Blueprint.of(case.model)), arguments(case, columns)
    if case.kind != "narx":
        return model.partial_fit(*rows, **options)
    for row in zip(*rows, strict=True):
        model.step(*row)
    return model


def rms(values):
    return np.sqrt(np.mean(values**2, axis=0))


@pytest.fixture
def taught(exported, write_log, replay, tmp_path):
    """The model after its export has learned a log."""

    def teach(case, to, columns):
        replay(exported(case.name, to), write_log(columns), "--learn", tmp_path / "learned")
        return adopt(case.model, tmp_path / "learned")

    return teach


@BACK_ENDS
def test_an_export_learns_what_python_learns(case, to, taught):
    columns, held_out = changed(case, 300), case.columns(200, seed=3)
    first, last = case.model.inputs[0].name, case.model.outputs[-1].name
    if case.kind != "arm":  # an arm's window closes over a gap, which changes the samples' weights
        columns[first][50] = np.nan
    columns[last][[100, 150, 200]] = np.inf, 1e5, 1e12
    before = predictions(case, case.model, held_out)
    expected = predictions(case, taught_in_python(case, columns), held_out)
    found = predictions(case, taught(case, to, columns), held_out)
    assert (rms(found - expected) < 0.02 * rms(expected - before)).all()


@BACK_ENDS
def test_learning_resumes_from_its_file(to, zoo, taught, exported, write_log, replay, tmp_path):
    case = zoo("belm")
    first, second, held_out = changed(case, 200), changed(case, 200, 4), case.columns(100, 3)
    taught(case, to, first)
    model = taught(case, to, second)
    both = taught_in_python(case, {name: np.r_[first[name], second[name]] for name in first})
    X = table(held_out, model.inputs)
    np.testing.assert_allclose(model.predict(X), both.predict(X), rtol=1e-4, atol=1e-4)
    factors = [m.core.factors[0] for m in (model, both)]
    np.testing.assert_allclose(*(f.upper * f.diagonal @ f.upper.T for f in factors), 1e-2, 1e-5)
    frozen = replay(exported("belm", to), write_log(held_out), "--learned", tmp_path / "learned")
    np.testing.assert_allclose(frozen[1], model.predict(X), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "to"),
    [(name, "c") for name in ("tanh", "sine", "narx_online", "arm")]
    + [pytest.param(name, "onnx", marks=LONG) for name in ("tanh", "sine", "arm")],
)
def test_100000_steps_end_within_five_percent_of_float64(name, to, zoo, taught):
    case = zoo(name)
    columns, held_out = changed(case, 100_000), changed(case, 3000, seed=3)
    truth = table(held_out, case.model.outputs)
    models = taught(case, to, columns), taught_in_python(case, columns), case.model
    found, expected, before = (rms(predictions(case, m, held_out) - truth) ** 2 for m in models)
    np.testing.assert_allclose(found, expected, rtol=0.05)
    assert expected.sum() < before.sum()


@pytest.mark.parametrize("to", [pytest.param("onnx", marks=pytest.mark.slow), "c"])
def test_parking_loses_nothing(to, zoo, taught):
    """For 40 memories, with sensor noise."""
    case, rng = zoo("sine"), np.random.default_rng(0)
    moving, held_out = case.columns(300), case.columns(1000, seed=3)
    parked = {}
    for key, values in moving.items():
        parked[key] = np.r_[values, values[-1] + rng.normal(0, 1e-3 * values.std(), 20_000)]
    model, truth = taught(case, to, parked), table(held_out, case.model.outputs)
    after, before = (rms(predictions(case, m, held_out) - truth) for m in (model, case.model))
    assert (after < 1.5 * before).all()
    for factor in Blueprint.of(model).learner.factors:
        assert (factor.upper**2 @ factor.diagonal * factor.prior < 3).all()


@BACK_ENDS
def test_a_lasting_jump_is_learned(to, tmp_path, write_log, replay):
    X = np.column_stack([np.ones(600), np.random.default_rng(0).normal(size=600)])
    export(edgeelm.RLS(2, memory=20).partial_fit(X, X[:, 1]), tmp_path / "out", to)
    log = write_log({"x1": X[:, 0], "x2": X[:, 1], "y1": X[:, 1] + 5000})
    y = replay(tmp_path / "out", log, "--learn", tmp_path / "learned")[1][:, 0]
    np.testing.assert_allclose(y[:32], X[:32, 1], atol=1e-3)
    np.testing.assert_allclose(y[-50:], X[-50:, 1] + 5000, atol=0.05)


def test_a_serial_monitors_text_is_adopted(zoo, taught, tmp_path):
    case = zoo("arm")
    expected, digits = (
        taught(case, "c", changed(case, 100)),
        (tmp_path / "learned").read_bytes().hex(),
    )
    lines = [digits[i : i + 64].upper() for i in range(0, len(digits), 64)]
    text = "\r\n".join(["0.5120 0.4980", *lines[:3], "1.0000 2.0000", *lines, "0.5120 0.4980"])
    (tmp_path / "monitor.txt").write_text(text)
    case.model.save(tmp_path / "old.elm")
    adopt_command(tmp_path / "old.elm", tmp_path / "monitor.txt", tmp_path / "new.elm")
    models, log = (edgeelm.load(tmp_path / "new.elm"), expected), case.columns(50)
    np.testing.assert_array_equal(*(predictions(case, model, log) for model in models))


@BACK_ENDS
def test_foreign_and_damaged_state_is_refused(
    to, zoo, taught, exported, write_log, replay, tmp_path
):
    case, path = zoo("belm"), tmp_path / "learned"
    taught(case, to, case.columns(20))
    whole = path.read_bytes()
    with pytest.raises(ExportError, match="not from this model"):
        adopt(zoo("tanh").model, path)
    with pytest.raises(RuntimeError, match="not learned by this export"):
        replay(exported("tanh", to), write_log(case.columns(20)), "--learn", path)
    assert path.read_bytes() == whole
    for content in b"", whole[:-8], whole[:5], b"t,q1\n0,1\n", whole[:-4] + b"\xff" * 4:
        path.write_bytes(content)
        with pytest.raises(ExportError, match="damaged"):
            adopt(case.model, path)


def test_an_export_of_release_0_2_is_still_adopted(tmp_path):
    model = edgeelm.RLS(3, 1).partial_fit(np.eye(3), np.ones(3))
    numbers = np.array([4, 5, 6, 1, 2, 3, 0.5, 0.25, 0.125], "<f4")  # weights, D, U's columns
    mark = Blueprint.of(model).fingerprint.to_bytes(4, "little")
    (tmp_path / "learned").write_bytes(mark + numbers.tobytes())
    adopted = adopt(model, tmp_path / "learned")
    assert adopted.predict(np.eye(3)).ravel().tolist() == [4, 5, 6]
    assert adopted.core.factors[0].upper[:2, 2].tolist() == [0.25, 0.125]


def test_a_fast_arm_is_learned_by_lessons_as_well_as_row_by_row(
    zoo, exported, write_log, replay, tmp_path
):
    slow, t = zoo("arm").columns(300), np.arange(2900) / 1000
    slow["tau1"] += 2.0
    fast = {name: np.interp(t, slow["t"], values) for name, values in slow.items()}
    fast["tau1"][9::20], fast["q1"][1000] = np.nan, np.nan
    folder, file = exported("arm", "onnx"), tmp_path / "lessons.npz"
    found = replay(folder, write_log(fast), "--learn", file)[1][::10, 0]
    expected = replay(folder, write_log(slow), "--learn", tmp_path / "rows.npz")[1][:290, 0]
    frozen = replay(folder, write_log(slow))[1][:290, 0]
    assert np.isnan(found).nonzero()[0].tolist() == [100]
    assert np.abs(found - expected)[200:].mean() < 0.2 * np.abs(frozen - expected)[200:].mean()
    assert np.load(file)["guards"][0, :3].tolist() == [2900 - 146, 146, 0]
