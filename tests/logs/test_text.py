import gzip
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.errors import LogError
from edgeelm.logs import describe, read_joints, read_signals, table
from edgeelm.logs.formats import text


def each(change):
    return lambda lines: [change(line) for line in lines]


def insert(at, *extra):
    return lambda lines: [*lines[:at], *extra, *lines[at:]]


def with_note(note):
    return lambda lines: [f"note,{lines[0]}", *(f"{note},{line}" for line in lines[1:])]


HABITS = {
    "semicolons": each(lambda line: line.replace(",", ";")),
    "tabs": each(lambda line: line.replace(",", "\t")),
    "bars": each(lambda line: line.replace(",", " | ")),
    "aligned": each(lambda line: "".join(f"{cell:>10}" for cell in line.split(","))),
    "padded": each(lambda line: f" {line.replace(',', ' , ')} "),
    "decimal commas": each(lambda line: line.replace(",", ";").replace(".", ",")),
    "quoted": each(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted with spaces": each(lambda line: '"' + line.replace(",", '" "') + '"'),
    "trailing separator": each(lambda line: line + ","),
    "trailing separator in rows": lambda lines: [lines[0], *(x + "," for x in lines[1:])],
    "capitals": each(str.upper),
    "typographic minus": each(lambda line: line.replace("-", "\u2212")),
    "crlf": each(lambda line: line + "\r"),
    "cr": lambda lines: "\r".join(lines),
    "byte order mark": lambda lines: "\ufeff" + "\n".join(lines),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "title": insert(0, "Bench run 3,,,,,,", ",,,,,,", "rate,100"),
    "long title": insert(0, *(f"setting {i}: on" for i in range(400))),
    "sep line": insert(0, "sep=,"),
    "units row": insert(1, "s,rad,rad,rad/s,rad/s,Nm,Nm"),
    "dashes row": insert(1, "-,-,-,-,-,-,-"),
    "empty rows": insert(5, "", "  ", ",,,,,,"),
    "comments": insert(9, "# paused, 1, 2", "% resumed"),
    "numpy header": lambda lines: ["# made by rig", f"# {lines[0]}", *lines[1:]],
    "repeated header": lambda lines: insert(20, lines[0])(lines),
    "code fence": lambda lines: ["```csv", *lines, "```"],
    "quoted note": with_note('"ok, ""fine"""'),
    "note on two lines": with_note('"ok\nfine"'),
    "index column": lambda lines: [f"{i or ''},{line}" for i, line in enumerate(lines)],
}


def rows_of(log):
    return np.column_stack([log.t, log.q, log.qd, log.tau])


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(arm, save, habit):
    assert_array_equal(rows_of(read_joints(save(HABITS[habit](arm.lines)))), arm.table)


def test_chunk_borders_lose_nothing(arm, save, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK", 301)
    monkeypatch.setattr(text, "_CELLS_PER_PARSE", 20)
    for habit in ("crlf", "note on two lines", "gzip", "comments"):
        assert_array_equal(rows_of(read_joints(save(HABITS[habit](arm.lines)))), arm.table)


def test_a_units_row_converts(arm, save):
    log = read_joints(save(insert(1, "[ms],[deg],[deg],-,-,[Nm],[mNm]")(arm.lines)))
    assert_allclose(log.t, arm.t / 1000)
    assert_allclose(log.q, np.radians(arm.q))
    assert_allclose(log.tau, arm.tau * [1, 1e-3])
    assert log.torque_names == ("tau1", "tau2 [Nm]")


@pytest.mark.parametrize("seed", range(25))
def test_a_damaged_row_stays_as_nan_and_spoils_no_other(arm, save, seed):
    random = np.random.default_rng(seed)
    lines, expected = list(arm.lines), arm.table.copy()
    for row in {seed % 3, *random.choice(40, 4), 39}:
        cells, column = lines[row + 1].split(","), random.integers(7)
        damage = random.integers(4)
        if damage == 0:
            cells[column] = random.choice(["", "n/a", "#N/A", "ovf", "1.2.3", '"7', "\ufffd"])
            expected[row, column] = np.nan
        else:
            cells = [cells[: max(1, column)], cells + cells, ["rebooting"]][damage - 1]
            expected[row] = np.nan
        lines[row + 1] = ",".join(cells)
    assert_array_equal(rows_of(read_joints(save(lines))), expected)


def test_a_cut_gzip_file_gives_its_whole_rows(save):
    values = np.random.default_rng(0).uniform(1, 2, (3000, 2))
    packed = gzip.compress("\n".join(["u,y", *(f"{u},{y}" for u, y in values)]).encode())
    for cut in range(20_000, 20_010):
        log = read_signals(save(packed[:cut]), ["u", "y"])
        whole = len(log.values) - np.isnan(log.values[-1]).all()
        assert whole > 900
        assert_array_equal(log.values[:whole], values[:whole])
        assert "cut short" in log.notes[0]


@pytest.mark.parametrize(
    "clock",
    ["2025-03-01T10:00:0{:.2f}Z", "2025-03-01 10:00:0{:.2f}", "10:00:0{:.2f}", "174082320{:.2f}"],
)
def test_dates_and_times_of_day_become_seconds(arm, save, clock):
    rows = [f"{clock.format(t)},{t},1" for t in arm.t]
    t = read_joints(save(["timestamp,q1,tau1", *rows])).t
    assert_allclose(t - t[0], arm.t, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: "", "no rows of numbers"),
        (lambda lines: lines[:1], "no rows of numbers"),
        (lambda lines: lines[1:], "no header.*7 columns"),
        (lambda lines: "\n".join(lines).encode("utf-16"), "should be UTF-8"),
        (each(lambda line: line.replace(".", ",")), "7 names, but the rows have 14"),
        (each(lambda line: re.sub(r"-([\d.]+)", r"(\1)", line)), "not a plain number"),
        (each(lambda line: re.sub(r"(\.\d+)$", r"\1 Nm", line)), "'tau2' holds '.* Nm'"),
        (
            lambda lines: gzip.compress(b"1,1\n" * 9 + b"#\n" * 17_000_000),
            "unpacks to over 500 times",
        ),
        (lambda lines: "1" * 6_000_000, "line is over"),
        (lambda lines: "1," * 20_000, "over 10,000 columns"),
    ],
)
def test_what_cannot_be_read_is_named(arm, save, change, message):
    with pytest.raises(LogError, match=f"log.csv: .*{message}"):
        read_joints(save(change(arm.lines)))


def test_a_mark_that_may_group_thousands_is_not_guessed(save):
    with pytest.raises(LogError, match="'1,024'"):
        read_signals(save(["u\ty", "1\t512", "2\t1,024", "3\t2,048"]), ["y"])
    with pytest.raises(LogError, match=r"'1\.024'"):
        read_signals(save(["u;y", "1;512", "2;1.024", "3;2.048"]), ["y"])
    with pytest.raises(LogError, match=r"'1\.000'"):
        read_signals(save(["u;y", "0,5;1.000", "0,25;1.010", "0,1;1.020"]), ["y"])


def test_what_cannot_be_used_is_named(save):
    echo = "header:\n  stamp:\n    sec: 1\n    nanosec: 0\nposition:\n- 0.5\n---\n"
    with pytest.raises(LogError, match=r"YAML\. Echo the topic with --csv"):
        read_joints(save(3 * echo))
    with pytest.raises(LogError, match=r"mapping\.txt is empty"):
        read_joints(save("t,q1,tau1\n0,1,2\n"), columns=save("\n", "mapping.txt"))


@pytest.mark.parametrize(("limit", "message"), [("MAX_VALUES", "values"), ("MAX_BYTES", "GB")])
def test_size_limits_hold(arm, save, monkeypatch, limit, message):
    monkeypatch.setattr(table, limit, 200)
    with pytest.raises(LogError, match=f"over .* {message}. Split it"):
        describe(save(HABITS["gzip"](arm.lines)))


def test_a_missing_file_or_a_plain_folder_is_named(tmp_path):
    with pytest.raises(LogError, match=r"absent\.csv: No such file"):
        describe(tmp_path / "absent.csv")
    with pytest.raises(LogError, match="not a ROS 2 bag"):
        describe(tmp_path)


@pytest.mark.parametrize("joints", [("hip", "knee"), ("1", "2")])
@pytest.mark.parametrize("layout", ["by sample", "by joint", "parquet"])
def test_a_row_for_each_joint(arm, save, in_process, joints, layout):
    rows = [
        (t, name, q[j], qd[j], tau[j])
        for t, q, qd, tau in zip(arm.t, arm.q, arm.qd, arm.tau, strict=True)
        for j, name in enumerate(joints)
    ]
    rows.sort(key=lambda row: row[layout == "by joint"])
    path = save(["time,joint,position,vel,effort", *(",".join(map(str, row)) for row in rows)])
    if layout == "parquet":
        pl.read_csv(path).write_parquet(path := path.with_suffix(".parquet"))
    log = read_joints(path)
    assert [name.removeprefix("joint") for name in log.joint_names] == list(joints)
    assert_array_equal(rows_of(log), arm.table)


def test_a_garbled_joint_name_costs_one_sample(arm, save):
    rows = [f"{t},{name},{t},{j}" for t in arm.t for j, name in enumerate(["hip", "knee"])]
    rows[0], rows[21] = rows[0].replace("hip", "h?p"), rows[21].replace("knee", "kne")
    log = read_joints(save(["time,name,position,effort", *rows]), joints=["hip", "knee"])
    expected = np.column_stack([arm.t, arm.t])
    expected[[0, 10], [0, 1]] = np.nan
    assert_array_equal(log.q, expected)
