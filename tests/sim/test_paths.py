import numpy as np
import pytest
from typer.testing import CliRunner

from edgeelm.cli import app
from edgeelm.logs import read_joints
from edgeelm_sim import Limits, Motion, Scenario, excite
from edgeelm_sim.arm import Arm
from edgeelm_sim.path import Path

KINDS = ["wander", "point_to_point", "pick_and_place", "excitation", "park"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_paths_are_smooth_and_within_limits(kind, seed):
    rng = np.random.default_rng(seed)
    lower, upper = rng.uniform(-1, 0, 2), rng.uniform(0, 1.5, 2)
    lower[0] = upper[0] if seed == 3 else lower[0]
    speed, acceleration = rng.uniform(0.1, 3, 2), rng.uniform(0.2, 10, 2)
    limits = Limits(lower=lower, upper=upper, speed=speed, acceleration=acceleration)
    seconds, dt = [0.5, 2, 7, 11, 25, 45][seed], 1e-3
    path = Path(Arm(Scenario("arm2", limits=limits)), [Motion(kind, seconds, kg=1)], rng)
    t = np.arange(round(1.5 * seconds / dt)) * dt
    q, qd, qdd = np.concatenate([path.sample(part)[0] for part in np.array_split(t, 7)], axis=1)
    assert ((lower <= q) & (q <= upper)).all()
    assert (np.abs(qd) <= speed + 1e-9).all()
    assert (np.abs(qdd) <= acceleration + 1e-9).all()
    np.testing.assert_allclose(np.gradient(q, dt, axis=0)[1:-1], qd[1:-1], atol=1e-3)
    np.testing.assert_allclose(np.gradient(qd, dt, axis=0)[1:-1], qdd[1:-1], atol=0.2)
    np.testing.assert_allclose(q[[0, round(seconds / dt)]], [(lower + upper) / 2] * 2, atol=1e-9)
    if kind != "pick_and_place":  # Its first visit may not fit in the time.
        assert qd.any() == (kind != "park")


def test_a_seeded_stretch_repeats_after_parking():
    work = Motion("point_to_point", 6, seed=4)
    path = Path(Arm(Scenario("arm6")), [work, Motion("park", 3600)], np.random.default_rng(0))
    t = np.linspace(0, 6, 100)
    before, parked, after = (path.sample(start + t)[0] for start in (0, 100, 3606))
    np.testing.assert_allclose(before, after, atol=1e-8)
    assert before[1].any()
    assert not parked[1:].any()


def test_excitation_tells_more_than_any_of_ten_random_paths():
    pin = pytest.importorskip("pinocchio")
    arm = Arm(Scenario("arm6"))
    model = pin.buildModelFromUrdf(str(arm.path))
    data = model.createData()

    def information(q, qd, qdd):
        rows = [
            pin.computeJointTorqueRegressor(model, data, *sample) / arm.size[:, None]
            for sample in zip(q, qd, qdd, strict=True)
        ]
        # An arm with this geometry has 36 identifiable inertial parameters.
        return np.log(np.linalg.svd(np.vstack(rows), compute_uv=False)[:36]).mean()

    plan = excite("arm6", seconds=10)
    best = information(plan.q[::50], plan.qd[::50], plan.qdd[::50])
    for seed in range(10):
        path = Path(arm, [Motion("wander", 10)], np.random.default_rng(seed))
        assert best > information(*path.sample(plan.t[::50])[0]) + np.log(1.2)


def test_one_of_two_arms_is_chosen_by_a_pattern(tmp_path):
    joints = "".join(
        f'<link name="{side}{i}"/><joint name="{side}_{name}" type="continuous">'
        f'<parent link="{side + str(i - 1) if i else "base"}"/><child link="{side}{i}"/>'
        '<origin xyz="0.3 0 0"/><axis xyz="0 1 0"/></joint>'
        for side in ("left", "right")
        for i, name in enumerate(["lift", "bend", "finger"])
    )
    robot, log = tmp_path / "two.urdf", tmp_path / "log.csv"
    robot.write_text(f'<robot name="two"><link name="base"/>{joints}</robot>')
    command = ["simulate", str(robot), "-o", str(log), "--seconds", "1", "--joints"]
    assert CliRunner().invoke(app, [*command, "right_*"]).exit_code == 0
    assert read_joints(log).joint_names == ("right_lift", "right_bend")
    assert "has no joint middle_*" in str(CliRunner().invoke(app, [*command, "middle_*"]).exception)
