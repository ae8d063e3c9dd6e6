"""No joint is lost, or taken for another, because of what it is called."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.logs import read_joints, write_joints

AWKWARD = [
    "joint_s",
    "joint_l",
    "joint_m",
    "tool_joint",
    "link_2",
    "wrist_deg",
    "a_mm",
    "speed_axis",
    "current_joint",
    "x",
    "y",
    "z",
    "max_reach",
    "ee_roll",
    "elbow",
    "motor",
    "load_arm",
    "pos_1",
    "base_rad",
    "torque_arm",
    "wrist_ext",
    "d",
]
HOSTILE = ["0", "3", "A", "a", "elbow_target", "finger", "a,b", 'a"b', " a", "a\nb", "a [deg]", ""]
HOSTILE += ["j2", "j10", "/ns/a", "=1+1", "é", "time", "a:1", "%41", "a/position", "q@a", "1.5"]


@pytest.mark.parametrize("seed", range(60))
def test_what_write_joints_writes_reads_back_whole(tmp_path, swinging, seed):
    random = np.random.default_rng(seed)
    pool = AWKWARD + HOSTILE * (seed % 2)
    names = [pool[i] for i in random.permutation(len(pool))[: random.integers(1, 7)]]
    t, q, qd, tau = swinging(seed, len(names), rows=30)
    qd, tau = qd if seed % 3 else None, tau if seed % 5 else None
    write_joints(tmp_path / "log.csv", t, q, qd, None, tau, joint_names=names)
    log = read_joints(tmp_path / "log.csv", need_torque=tau is not None)
    assert list(log.joint_names) == names
    np.testing.assert_equal((log.q, log.qd, log.tau), (q, qd, tau))
    again = read_joints(tmp_path / "log.csv", joints=names[::-1], need_torque=False)
    assert_array_equal(again.q, q[:, ::-1])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "style",
    [
        "q_{},tau_{}",
        "{}_position,{}_effort",
        "pos.{},torque.{}",
        "{}/position,{}/effort",
        "/joint_states/{}/position,/joint_states/{}/effort",
        "Actual Position {} [rad],Actual Torque {} [Nm]",
    ],
)
def test_columns_that_pair_up_are_a_joint_whatever_its_name(table, swinging, style, seed):
    names = ["hip", *np.random.default_rng(seed).permutation(AWKWARD)[:4]]
    t, q, _, tau = swinging(seed, 5, rows=30)
    position, effort = style.split(",")
    columns = {position.format(name): x for name, x in zip(names, q.T, strict=True)}
    columns |= {effort.format(name): x for name, x in zip(names, tau.T, strict=True)}
    log = read_joints(table(t=t, **columns, temperature=t, tcp_position_x=t, tcp_torque_x=t))
    assert list(log.joint_names) == names
    np.testing.assert_equal((log.q, log.tau), (q, tau))


def test_a_joint_that_is_left_out_is_named(table, arm):
    q, tau = arm.q[:, 0], arm.tau[:, 0]
    path = table(t=arm.t, q1=q, q2=q, tau1=tau, tau2=tau, rail_pos=q, rail_effort=tau)
    assert "rail_pos" in read_joints(path).notes[0]


def test_commands_and_errors_beside_a_joint_are_no_joints(table, arm):
    names = ["q_hip", "q_hip_target", "q_hip_error", "tau_hip", "tau_hip_target", "tau_hip_error"]
    log = read_joints(table(t=arm.t, **{name: arm.t + i for i, name in enumerate(names)}))
    assert (log.joint_names, log.q[0, 0], log.tau[0, 0]) == (("hip",), 0, 3)


def records(t, q, tau, names, seed):
    """Rows of time, names, positions and efforts, each with its joints in another order."""
    random = np.random.default_rng(seed)
    for row in range(len(t)):
        order = random.permutation(len(names)) if row % 3 == 2 else np.arange(len(names))
        yield (
            t[row].item(),
            [names[j] for j in order],
            q[row, order].tolist(),
            tau[row, order].tolist(),
        )


def joined(values, separator=","):
    return separator.join(map(str, values))


def joint_state(t, names, q, tau):
    stamp = {"sec": int(t), "nanosec": round(t % 1 * 1e9)}
    return {"header": {"stamp": stamp}, "name": names, "position": q, "velocity": [], "effort": tau}


def by_joint(t, names, q, tau):
    joints = zip(names, q, tau, strict=True)
    return {"time": t, "joints": [{"name": n, "pos": x, "torque": y} for n, x, y in joints]}


NUMBERED = "t,pos_1,pos_2,pos_3,effort_1,effort_2,effort_3"
FORMS = {
    "one cell": (f"{NUMBERED},name", lambda t, n, q, tau: f'{joined([t, *q, *tau])},"{n}"'),
    "bars": (f"{NUMBERED},joints", lambda t, n, q, tau: joined([t, *q, *tau, joined(n, "|")])),
    "a cell each": (f"{NUMBERED},name0,name1,name2", lambda t, n, q, x: joined([t, *q, *x, *n])),
    "lists": ("t,name,position,effort", lambda t, n, q, tau: f'{t},"{n}","{q}","{tau}"'),
    "two separators": (
        "t;name;position;effort",
        lambda t, *lists: joined([t, *map(joined, lists)], ";"),
    ),
    "JointState lines": ("", lambda *row: json.dumps(joint_state(*row))),
    "a record a joint": ("", lambda *row: json.dumps(by_joint(*row))),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_names_in_the_rows_are_followed_in_each(save, swinging, form, seed):
    (t, q, _, tau), names = swinging(seed, rows=40), ["knee", "hip", "ankle"]
    header, line = FORMS[form]
    path = save([header, *(line(*row) for row in records(t, q, tau, names, seed))])
    log = read_joints(path)
    assert list(log.joint_names) == names
    assert_allclose(np.column_stack([log.t, log.q, log.tau]), np.column_stack([t, q, tau]))
    assert_allclose(read_joints(path, columns="joints=hip").q[:, 0], q[:, 1])


def test_names_and_units_above_the_header_are_used(save):
    above = ["# joints: knee, hip", "# units: ms, deg, deg, mNm, mNm", "t,q1,q2,tau1,tau2"]
    log = read_joints(save([*above, "0,90,0,1000,0", "10,91,1,1000,5", "20,92,2,1000,9"]))
    assert log.joint_names == ("knee", "hip")
    assert_allclose([log.t[1], log.q[0, 0], log.tau[0, 0]], [0.01, np.pi / 2, 1])


@pytest.mark.parametrize("kind", ["npz", "mat", "columns", "records"])
@pytest.mark.parametrize("in_name", [True, False])
def test_a_matrix_has_the_unit_that_the_file_gives(tmp_path, swinging, kind, in_name, in_process):
    from scipy.io import savemat

    t, q, qd, tau = swinging(0, rows=30)
    values = t, np.degrees(q), np.degrees(qd), 1e3 * tau
    names = (
        ["time_s", "pos_deg", "vel_deg_per_s", "torque_mNm"] if in_name else ["t", "q", "qd", "tau"]
    )
    data = dict(zip(names, values, strict=True))
    units = {} if in_name else {"q_unit": "deg", "qd_unit": "deg/s", "tau_unit": "mNm"}
    path = tmp_path / f"log.{kind}"
    if kind == "npz":
        np.savez(path, **data, **units)
    elif kind == "mat":
        savemat(path, data | units)
    else:
        lists = {name: value.tolist() for name, value in data.items()}
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        path.write_text(
            json.dumps(units | (lists if kind == "columns" else {"log": rows}), indent=1)
        )
    log = read_joints(path)
    assert_allclose(np.hstack([log.q, log.qd, log.tau]), np.hstack([q, qd, tau]))


@pytest.mark.parametrize("header", [[], ["q1,tau1;q2,tau2;"], ["q1,tau1,q2,tau2"]])
@pytest.mark.parametrize("outer", [";", "|", "; ", "\t"])
def test_two_separators(save, arm, header, outer):
    pairs = np.stack([arm.q, arm.tau], axis=2).tolist()
    lines = [outer.join(map(joined, row)) + outer for row in pairs]
    lines[:0] = [line.replace(";", outer) for line in header]
    log = read_joints(save(lines), columns="rate=100" + " q=1,3 tau=2,4" * (not header))
    np.testing.assert_equal((log.q, log.tau), (arm.q, arm.tau))


def test_a_list_of_names_among_decimal_commas(save):
    rows = [f"0,{k};1,5;2,5;{k};1;knee,hip" for k in range(5)]
    log = read_joints(save(["t;q1;q2;tau1;tau2;names", *rows]))
    assert (log.joint_names, log.q[0].tolist()) == (("knee", "hip"), [1.5, 2.5])


def test_a_text_among_a_records_numbers_is_nan(save):
    rows = [json.dumps({"t": k / 10, "pos": "n/a" if k == 0 else 0.5, "tau": 1}) for k in range(3)]
    assert_array_equal(read_joints(save(rows)).q[:, 0], [np.nan, 0.5, 0.5])
