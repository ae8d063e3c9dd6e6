import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import edgeelm
from edgeelm.cli import app
from edgeelm.errors import LogError
from edgeelm.logs import read_setpoints, write_table


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in arguments else result


def dataset(folder, version, t, q, target_q):
    """Two episodes of two joints and a gripper, as LeRobot saves them."""
    names = ["pan.pos", "lift.pos", "gripper.pos"]
    feature = {"shape": [3], "names": names if version == 3 else {"motors": names}}
    features = {"action": feature, "observation.state": feature}
    (folder / "meta").mkdir(parents=True)
    info = {"codebase_version": f"v{version}.0", "fps": 50, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    episode = np.arange(len(t)) * 2 // len(t)
    columns = {
        "action": target_q,
        "observation.state": q,
        "timestamp": t - t[episode.argmax()] * episode,
    }
    frame = pl.DataFrame(
        {key: x.astype("f4") for key, x in columns.items()} | {"episode_index": episode}
    )
    (chunk := folder / "data/chunk-000").mkdir(parents=True)
    if version == 3:
        frame.write_parquet(chunk / "file-000.parquet")
    else:
        for k, part in enumerate(
            frame.cast({"action": pl.List(pl.Float32)}).partition_by("episode_index")
        ):
            part.write_parquet(chunk / f"episode_{k:06}.parquet")
    return folder


@pytest.mark.parametrize("version", [2, 3])
def test_a_lerobot_dataset_is_read_by_episodes(tmp_path, log, version):
    read = read_setpoints(dataset(tmp_path / "set", version, *log))
    assert read.joint_names == ("pan", "lift")
    assert (np.diff(read.t) < 0).sum() == 1
    assert read.target_q == pytest.approx(log[2][:, :2], abs=1e-6)


def test_actions_that_are_no_joint_setpoints_are_refused(tmp_path, log):
    file = dataset(tmp_path / "set", 3, *log) / "meta/info.json"
    file.write_text(file.read_text().replace("pan.pos", "ee.x"))
    with pytest.raises(LogError, match="not setpoints for the joints"):
        read_setpoints(tmp_path / "set")


def test_setpoints_come_back_in_a_dataset_s_own_units(tmp_path, log):
    t, q, target_q = log[0], 55 * log[1], 55 * log[2]
    folder, model = dataset(tmp_path / "set", 3, t, q, target_q), tmp_path / "servo.elm"
    result = run("learn", folder, "-o", model, "--test", folder, "--json")
    assert result["unexplained"] < 0.12
    assert edgeelm.load(model).unit == "normalised"
    run("predict", model, folder, "-o", tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["target_q1", "target_q2"]
    assert (written.to_numpy() - target_q[:, :2]).std() < 0.15 * (q - target_q).std()


@pytest.mark.slow
def test_a_log_with_setpoints_and_no_effort_teaches_servos(tmp_path, log):
    t, q, target_q = (column[:800] for column in log)
    train, bare, model = tmp_path / "log.csv", tmp_path / "bare.csv", tmp_path / "servo.elm"
    write_table(train, ["t", "target_q1", "q1"], np.column_stack([t, target_q[:, 1], q[:, 1]]))
    write_table(bare, ["t", "q1 [deg]"], np.column_stack([t, np.degrees(q[:, 1])]))
    assert run("info", train, "--json")["missing"] == []
    run("learn", train, "-o", model, "--report", tmp_path / "page.html")
    assert "Tracking error" in (tmp_path / "page.html").read_text()
    assert run("info", model, "--json")["kind"] == "ServoModel"
    run("predict", model, bare, "-o", tmp_path / "out.csv")
    assert (pl.read_csv(tmp_path / "out.csv")["target_q1"] - np.degrees(target_q[:, 1])).std() < 0.4
    record = tmp_path / "record.csv"
    streamed = run("stream", train, "-o", tmp_path / "streamed.elm", "--record", record, "--json")
    assert streamed["samples"] == 800
    assert (edgeelm.load(tmp_path / "streamed.elm").trust == 1).all()
    assert (read_setpoints(record).target_q[:, 0] == target_q[:, 1]).all()


def test_columns_can_be_named_and_a_setpoint_may_have_its_own_unit(tmp_path):
    (file := tmp_path / "log.csv").write_text("time;a;b [deg]\n0;1;90\n0.02;2;180\n")
    read = read_setpoints(file, columns="q=a target_q=b")
    assert read.target_q[:, 0] == pytest.approx([np.pi / 2, np.pi])
    with pytest.raises(LogError, match="no setpoints for a"):
        read_setpoints(file, columns="q=a")
