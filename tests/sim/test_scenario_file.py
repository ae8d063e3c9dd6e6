import shutil

import pytest

import edgeelm_sim as sim
from edgeelm.errors import EdgeELMError


@pytest.mark.parametrize("name", ["demo", "payload", "shift", "faults"])
def test_built_in_scenarios_run(name):
    log = sim.simulate(name, seconds=1)
    assert log.t[-1] == pytest.approx(1, abs=0.02)
    assert not log.notes


def test_a_file_equals_the_same_scenario_in_python(tmp_path):
    shutil.copy(sim.robot_path("arm2"), tmp_path / "mine.urdf")
    text = """robot = "mine.urdf"
    [limits]
    speed = [1, 0.5]
    [[motion]]
    kind = "park"
    seconds = 2
    [push]
    at = 1
    force = 10"""
    (tmp_path / "s.TOML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert sim.load_scenario(tmp_path / "s.TOML") == sim.Scenario(
        str(tmp_path / "mine.urdf"),
        limits=sim.Limits(speed=[1, 0.5]),
        motion=[sim.Motion("park", 2)],
        events=[sim.Push(at=1, force=10)],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("secnds = 3", "secnds is unknown. Did you mean seconds"),
        ("[[paylod]]", "Did you mean payload"),
        ("[sensing]\nDelay = 0", r"\[sensing\]: Delay is unknown. Did you mean delay"),
        ("[[payload]]\nat = 1", r"\[\[payload\]\] 1: kg is missing"),
        ("[[payload]]\nat = 1\nkg = '2'", "kg must be a number"),
        ("[[payload]]\nat = nan\nkg = 2", "at must be a number"),
        ("[[push]]\nat = 1\nforce = [1, 2]", "force must be 1 or 3 numbers"),
        ("[[motion]]\nkind = 'wonder'\nseconds = 1", "kind must be one of wander"),
        ("motion = 'park'", "expected a heading"),
        ("motion = []", "motion is empty"),
        ("rate = true", "rate must be a number"),
        ("rate = ", "Cannot read .*line 2"),
        ("joints = ['joint2', 'joint1']", "in its order"),
        ("[limits]\nspeed = [1, 1, 1]", "3 values, but the arm has 2 joints"),
        ("[limits]\nupper = 90", "in radians"),
        ("[limits]\nspeed = 30", "cannot reach speed 30"),
        ("[[fault]]\nat = 99\nkind = 'nan'\njoint = 3", "from 1 to 2"),
        ("seconds = 1e8", "5000 seconds or fewer"),
    ],
)
def test_mistakes_name_their_cause(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(f"robot = 'arm2'\n{text}\n")
    with pytest.raises(EdgeELMError, match=message):
        sim.simulate(tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("robot", "options", "message"),
    [
        ("arm9", {}, "one of arm2, arm5, arm6, arm7"),
        ("arm2", {"seconds": 0}, "seconds must be"),
        ("arm2", {"seconds": float("nan")}, "seconds must be"),
        ("arm2", {"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_refused(robot, options, message):
    with pytest.raises(EdgeELMError, match=message):
        sim.simulate(robot, **options)


def test_a_file_names_a_variant_and_overrides_part_of_it(tmp_path):
    path = tmp_path / "worn.toml"
    path.write_text('robot = "arm2"\nvariant = "worn"\n[physics]\nbacklash = 0.01\n')
    physics = sim.load_scenario(path).physics
    assert (physics.backlash, physics.load_friction) == (0.01, 0.1)
    path.write_text('robot = "arm2"\nvariant = "rusty"\n')
    with pytest.raises(EdgeELMError, match="variant must be one of gentle, sticking"):
        sim.load_scenario(path)
