"""An export's programs read a log as `edgeelm predict` does, or say why not."""

import copy

import numpy as np
import pytest
from typer.testing import CliRunner

from edgeelm.cli import app
from edgeelm_export import export

BACK_ENDS = pytest.mark.parametrize("to", ["onnx", "c"])


@BACK_ENDS
def test_logs_as_people_save_them(to, zoo, exported, write_log, replay):
    folder, log = exported("arm", to), write_log(zoo("arm").columns(20))
    text, expected = log.read_text(), replay(folder, log)[1]
    header, first, *rest = text.splitlines()
    variants = [
        "\ufeff" + text.upper().replace("\n", "\r\n"),
        "Run 7, left arm\n\n" + text.replace("\n", "\n\n") + ",,,\n",
        text.replace(",", ";").replace(".", ","),
        text.replace(",", "\t"),
        text.replace(",", ", ").replace("\n", ",\n"),
        '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
        "\n".join([header, first, "# paused", header, *rest]),
        "\n".join([header, "// " + first, first, " % x", "#" + first, *rest, "```"]),
    ]
    for variant in variants:
        log.write_bytes(variant.encode())
        np.testing.assert_array_equal(replay(folder, log)[1], expected)

    broken = "#N/A," + rest[2].partition(",")[2]
    log.write_text("\n".join([header, first, rest[0][:60], rest[1] + ",1", broken, *rest[3:]]))
    assert np.isnan(replay(folder, log)[1][:, 0]).nonzero()[0].tolist() == [1, 2, 3]
    mistakes = {
        "no column q1": "",
        "no rows": header,
        "are unreadable": text.replace(",-", ",\u2212"),
        "column qd2": text.replace("qd2", "other"),
        "two columns called q2": text.replace("tau1", "q2"),
        "joints q1 to q2": text.replace("tau1", "q3"),
        "qdd under another name": text.replace("qdd", "acc"),
        "text under its header": "\n".join([header, ",".join(["deg"] * 9), first]),
    }
    for message, variant in mistakes.items():
        log.write_text(variant)
        with pytest.raises(RuntimeError, match=message):
            replay(folder, log)


@BACK_ENDS
def test_other_units_are_refused_unless_si_is_stated(to, zoo, exported, write_log, replay, predict):
    folder, columns = exported("arm", to), zoo("arm").columns(100)
    with pytest.raises(RuntimeError, match="steps too far"):
        replay(folder, write_log(columns | {"t": 1.7e18 + 1e9 * columns["t"]}))
    columns = {name: values for name, values in columns.items() if "qdd" not in name}
    for name, factor, message in ("q2", 57.3, "q2 is too large"), ("t", 1e3, "steps too far"):
        with pytest.raises(RuntimeError, match=f"{message}.*edgeelm convert"):
            replay(folder, write_log(columns | {name: columns[name] * factor}))
    columns["Q2 (rad)"] = columns.pop("q2") + 20 * np.pi
    log = write_log(columns)
    np.testing.assert_allclose(replay(folder, log)[1], predict(zoo("arm").model, log)[1], atol=0.05)


@BACK_ENDS
def test_stray_times_are_dropped_alike(to, zoo, exported, write_log, replay, predict):
    for seed in range(4):
        rng, columns = np.random.default_rng(seed), zoo("arm").columns(200)
        columns["t"][150:] -= 1.2  # a restart
        columns["t"][rng.integers(0, 200, 12)] = rng.choice([0, 1e9, -7, 1.1, np.nan, 1e17], 12)
        columns["t"][:2], columns["q1"][0] = (500, 70), 1e15
        log = write_log({name: values for name, values in columns.items() if "qdd" not in name})
        found, expected = replay(exported("arm", to), log)[1], predict(zoo("arm").model, log)[1]
        assert 6 < np.isnan(expected[:, 0]).sum() < 20
        np.testing.assert_allclose(found, expected, atol=0.01)


def _with(columns, kind, change):
    return columns | {f"{kind}{j}": change(columns[f"{kind}{j}"]) for j in (1, 2)}


def _every(rows, step):
    return np.arange(len(rows)) % step == 3


DIRTY = {
    "q1 drops to zero": lambda log: _with(log, "q", lambda x: x * ~_every(x, 250)),
    "tau1 drops to zero": lambda log: _with(log, "tau", lambda x: x * ~_every(x, 40)),
    "q1 repeats": lambda log: _with(log, "q", lambda x: np.repeat(x[::3], 3)),
    "come in bursts": lambda log: log | {"t": np.repeat(log["t"][::4], 4) + 1e-6 * log["t"]},
    "q1 leaps": lambda log: log | {"q1": (log["q1"] + 0.7) % 1.4},
    "tau1 leaps": lambda log: _with(log, "tau", lambda x: (100 * x).round() % 65536),
    "qd1 does not": lambda log: _with(log, "qd", lambda x: 0 * x + 1.2),
    "qd2 does not": lambda log: log | {"qd2": np.abs(log["qd2"])},
    "qd. does not": lambda log: _with(log, "qd", lambda x: np.pad(x, (8, 0), "edge")[:-8]),
    "qd1 is on other rows": lambda log: _with(
        log, "qd", lambda x: np.where(np.arange(600) % 2, x, np.nan)
    ),
}


def edgeelm(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output


@pytest.mark.slow
@BACK_ENDS
def test_named_joints_come_from_a_record_or_through_convert(
    to, zoo, write_log, replay, predict, tmp_path
):
    model, own = copy.deepcopy(zoo("arm").model), zoo("arm").columns(100)
    model.joint_names = ("shoulder", "elbow")
    export(model, tmp_path / to, to)
    columns = {"time [ms]": 1000 * own["t"]}
    for name, j in ("elbow", 2), ("shoulder", 1):
        columns[f"{name}_pos [deg]"] = np.degrees(own[f"q{j}"])
        columns[f"{name}_vel [rad/s]"], columns[f"{name}_torque"] = own[f"qd{j}"], own[f"tau{j}"]
    log, file = write_log(columns), tmp_path / "model.elm"
    expected = predict(model, log)[1]
    with pytest.raises(RuntimeError, match="edgeelm convert"):
        replay(tmp_path / to, log)
    edgeelm("convert", file, log, "-o", tmp_path / "plain.csv")
    edgeelm("stream", log, "--from", file, "-o", file, "--record", tmp_path / "record.csv")
    for name in "plain.csv", "record.csv":
        np.testing.assert_allclose(replay(tmp_path / to, tmp_path / name)[1], expected, atol=1e-3)
        replay(tmp_path / to, tmp_path / name, "--learn", tmp_path / "learned")


@pytest.mark.slow
@pytest.mark.parametrize("flaw", DIRTY)
def test_what_predict_repairs_is_refused_until_it_is_converted(
    flaw, zoo, exported, write_log, replay, predict, tmp_path
):
    clean = {name: x for name, x in zoo("arm").columns(600).items() if "qdd" not in name}
    log, plain = write_log(DIRTY[flaw](clean)), tmp_path / "plain.csv"
    expected = predict(zoo("arm").model, log)[1]
    edgeelm("convert", tmp_path / "model.elm", log, "-o", plain)
    for to in "onnx", "c":
        options = ["--learn", tmp_path / to] * ("tau" in flaw)
        with pytest.raises(RuntimeError, match=f"{flaw}.*edgeelm convert"):
            replay(exported("arm", to), log, *options)
        found = replay(exported("arm", to), plain)[1]
        used = np.isfinite(found[:, 0])
        assert used.mean() > 0.3
        np.testing.assert_allclose(found[used], expected[used], atol=0.01)


@BACK_ENDS
def test_convert_vouches_for_a_log_that_only_looks_flawed(
    to, zoo, exported, write_log, replay, predict, tmp_path
):
    columns = zoo("narx_online").columns(100)
    columns["u1"] = np.arange(100) // 10 % 2 * 900.0 + np.arange(100) % 3  # a square wave
    log, plain = write_log({"t": np.arange(100.0), **columns}), tmp_path / "plain.csv"
    expected = predict(zoo("narx_online").model, log)[1]
    with pytest.raises(RuntimeError, match="u1 leaps"):
        replay(exported("narx_online", to), log)
    edgeelm("convert", tmp_path / "model.elm", log, "-o", plain)
    np.testing.assert_allclose(replay(exported("narx_online", to), plain)[1], expected, 1e-3)


@BACK_ENDS
def test_a_plants_log_is_converted(to, zoo, exported, write_log, replay, predict, tmp_path):
    model, own = zoo("narx_online").model, zoo("narx_online").columns(100)
    own = {"millis": np.arange(100) % 60 * 10, **own}
    expected = predict(model, write_log(own), 3)[1]
    folder = exported("narx_online", to)
    np.testing.assert_allclose(
        replay(folder, write_log(own), "--free-run", 3)[1], expected, 0, 1e-3
    )
    own["mV"] = 1000 * own.pop("u2")
    mapping, plain = "u2=mV u2.gain=0.001", tmp_path / "plain.csv"
    edgeelm("convert", tmp_path / "model.elm", write_log(own), "-o", plain, "--columns", mapping)
    np.testing.assert_allclose(replay(folder, plain, "--free-run", 3)[1], expected, 0, 1e-3)
