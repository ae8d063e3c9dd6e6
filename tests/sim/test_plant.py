import mujoco
import numpy as np
import pytest

from edgeelm.errors import InputError
from edgeelm_sim import (
    VARIANTS,
    Brake,
    Drift,
    HardStop,
    Motion,
    Payload,
    Physics,
    Push,
    Scenario,
    Sensing,
    Simulation,
    robot_path,
)
from edgeelm_sim.regressor import Regressor

IDEAL = {"model_error": 0, "coulomb": 0, "viscous": 0, "rotor_inertia": 0, "ripple": 0}
IDEAL |= VARIANTS["gentle"]["physics"] | {"end_stops": False}
TURNTABLE = """<mujoco><worldbody><body><joint name="spin"/>
<inertial pos="0 0 0" mass="1" diaginertia="0.5 0.5 0.5"/></body></worldbody></mujoco>"""


def ideal(robot, rate=1000, events=(), **physics):
    physics = Physics(**IDEAL | {"torque_limit": 1e4} | physics)
    still = [Motion("park", 1)]
    return Simulation(Scenario(str(robot), rate=rate, physics=physics, motion=still, events=events))


def acceleration(simulation, q, qd, tau):
    simulation.plant.q[:], simulation.plant.qd[:] = q, qd
    simulation.step(tau)
    return (simulation.plant.qd - qd) / simulation.period


@pytest.fixture
def turntable(tmp_path):
    (tmp_path / "table.xml").write_text(TURNTABLE)
    return tmp_path / "table.xml"


@pytest.fixture
def tree(tmp_path):
    """Branches, slides, skew axes and a welded link, with full inertia tensors."""
    rng = np.random.default_rng(0)
    kinds = ["revolute", "prismatic", "fixed", "revolute", "revolute", "prismatic"]
    text = '<robot name="tree"><link name="l0"/>'
    for i, (kind, parent) in enumerate(zip(kinds, [0, 1, 2, 3, 4, 1], strict=True), 1):
        a, b, c, d, axis = (
            " ".join(map(str, v / np.linalg.norm(v))) for v in rng.normal(size=(5, 3))
        )
        text += f"""<link name="l{i}"><inertial><origin xyz="{a}" rpy="{b}"/><mass value="{i}"/>
        <inertia ixx="0.3" iyy="0.4" izz="0.5" ixy="0.02" ixz="-0.03" iyz="0.01"/></inertial></link>
        <joint name="j{i}" type="{kind}"><parent link="l{parent}"/><child link="l{i}"/>
        <origin xyz="{c}" rpy="{d}"/><axis xyz="{axis}"/>
        <limit lower="-1" upper="1" effort="0" velocity="2"/></joint>"""
    (tmp_path / "tree.urdf").write_text(text + "</robot>")
    return Scenario(
        str(tmp_path / "tree.urdf"),
        joints=["j1", "j2", "j4", "j5", "j6"],
        physics=Physics(**IDEAL, torque_limit=1e4),
    )


def test_two_links_follow_the_closed_form():
    m1, m2, length, c1, c2, i1, i2, g = 4.0, 2.2, 0.4, 0.18, 0.16, 0.0666, 0.0258, 9.81
    simulation = ideal("arm2")
    for q, qd, tau in np.random.default_rng(0).normal(size=(20, 3, 2)) * 2:
        cos, sin = m2 * length * c2 * np.cos(q[1]), m2 * length * c2 * np.sin(q[1])
        outer = i2 + m2 * c2**2
        inner = i1 + m1 * c1**2 + m2 * length**2
        mass = np.array([[inner + outer + 2 * cos, outer + cos], [outer + cos, outer]])
        swing = sin * np.array([-(2 * qd[0] + qd[1]) * qd[1], qd[0] ** 2])
        weight = g * (
            m2 * c2 * np.cos(q.sum()) + np.array([(m1 * c1 + m2 * length) * np.cos(q[0]), 0])
        )
        qdd = acceleration(simulation, q, qd, tau)
        np.testing.assert_allclose(mass @ qdd + swing + weight, tau, atol=1e-7)


@pytest.mark.parametrize("robot", ["arm6", "arm7", "tree"])
def test_plant_and_regressor_match_pinocchio(robot, tree):
    pin = pytest.importorskip("pinocchio")
    simulation = Simulation(tree) if robot == "tree" else ideal(robot)
    model = pin.buildModelFromUrdf(str(simulation.arm.path))
    regressor = Regressor(simulation.arm, 0.1)
    for q, qd, qdd in np.random.default_rng(1).normal(size=(10, 3, model.nv)):
        tau = pin.rnea(model, model.createData(), q, qd, qdd)
        np.testing.assert_allclose(acceleration(simulation, q, qd, tau), qdd, atol=1e-3)
        linear = regressor(np.array([[q], [qd], [qdd]]))[0] @ regressor.nominal
        np.testing.assert_allclose(linear, tau, atol=1e-5)


def test_payload_and_push_match_pinocchio():
    pin = pytest.importorskip("pinocchio")
    force, offset = np.array([3.0, -7.0, 5.0]), np.array([0.02, 0.05, -0.03])
    simulation = ideal("arm6", events=[Payload(at=0, kg=2, offset=offset), Push(at=0, force=force)])
    model = pin.buildModelFromUrdf(str(robot_path("arm6")))
    tool = model.getFrameId("tool")
    ball = pin.Inertia.FromSphere(2.0, (2 / 2700 * 3 / 4 / np.pi) ** (1 / 3))
    model.appendBodyToJoint(6, ball, model.frames[tool].placement * pin.SE3(np.eye(3), offset))
    data = model.createData()
    q, qd, qdd = np.random.default_rng(2).normal(size=(3, 6))
    jacobian = pin.computeFrameJacobian(model, data, q, tool, pin.LOCAL_WORLD_ALIGNED)[:3]
    tau = pin.rnea(model, data, q, qd, qdd) - jacobian.T @ force
    np.testing.assert_allclose(acceleration(simulation, q, qd, tau), qdd, atol=1e-5)


def test_a_free_swing_keeps_its_energy():
    pin = pytest.importorskip("pinocchio")
    simulation = ideal("arm6", rate=20_000, rotor_inertia=0.05)
    model = pin.buildModelFromUrdf(str(robot_path("arm6")))
    data, plant, energies = model.createData(), simulation.plant, []
    for _ in range(30_000):
        plant.step(np.zeros(6))
        kinetic = (
            pin.computeKineticEnergy(model, data, plant.q, plant.qd) + 0.025 * plant.qd @ plant.qd
        )
        energies.append([kinetic, kinetic + pin.computePotentialEnergy(model, data, plant.q)])
    kinetic, total = np.transpose(energies)
    assert kinetic.max() > 50
    assert np.ptp(total) < 1e-3 * kinetic.max()


def resistance(simulation, speed, ticks=1000):
    """The torque that slows a turntable held at a constant speed."""
    for _ in range(ticks):
        qdd = acceleration(simulation, simulation.plant.q.copy(), speed, np.zeros(1))
    return -0.5 * qdd[0]


@pytest.mark.parametrize("speed", [-1.0, 0.01, 0.02, 0.1, 2.0])
def test_steady_friction_is_the_stribeck_curve(speed, turntable):
    simulation = ideal(turntable, coulomb=2, viscous=0.5, stiction=1.5, warm_drop=0)
    expected = np.sign(speed) * (2 + np.exp(-((speed / 0.02) ** 2))) + 0.5 * speed
    assert resistance(simulation, speed) == pytest.approx(expected, rel=3e-3)


def test_a_small_torque_bends_without_sliding(turntable):
    simulation = ideal(turntable, coulomb=2, presliding=1e-3)
    for tick in range(3000):
        simulation.step([min(tick / 1000, 1.0)])
    # Dahl's curve reaches 1 Nm of a breakaway level of 2.6 Nm after this distance.
    assert simulation.plant.q[0] == pytest.approx(-1.3e-3 * np.log(1 - 1 / 2.6), rel=0.05)
    assert abs(simulation.plant.qd[0]) < 1e-6


def test_friction_falls_with_warmth_and_follows_drift(turntable):
    drift = Drift(at=1, seconds=2, friction=2)
    simulation = ideal(turntable, events=[drift], coulomb=2, warm_drop=0.2, warm_seconds=1)
    for second, wear in enumerate([1, 1.5, 2, 2], 1):
        expected = 2 * wear * (1 - 0.2 * (1 - np.exp(-second)))
        assert resistance(simulation, 1.0) == pytest.approx(expected, rel=2e-3)


def test_ripple_and_saturation(turntable):
    simulation = ideal(turntable, ripple=0.1, torque_limit=3)
    torques = [0.5 * acceleration(simulation, q, 0.0, [50.0])[0] for q in np.linspace(0, 0.1, 300)]
    assert (min(torques), max(torques)) == pytest.approx((2.9, 3.1), abs=1e-3)


@pytest.mark.parametrize("torque", [[1.0], [1.0, np.nan]])
def test_a_bad_command_is_refused(torque):
    with pytest.raises(InputError, match="torque must"):
        ideal("arm2").step(torque)


def test_a_joint_sticks_until_it_breaks_away(turntable):
    simulation = ideal(turntable, coulomb=2, stiction=1.5, presliding=0, warm_drop=0)
    for torque in np.linspace(-2.99, 2.99, 200):
        simulation.step([torque])
    assert simulation.plant.q[0] == 0
    for _ in range(300):
        simulation.step([3.1])
    speed = simulation.plant.qd[0]
    assert acceleration(simulation, 0.0, speed, [3.1]) == pytest.approx((3.1 - 2) / 0.5)
    for _ in range(300):
        simulation.step([0.0])
    assert simulation.plant.qd[0] == 0
    assert simulation.plant.q[0] == pytest.approx(speed**2 / (2 * 2 / 0.5), rel=0.02)


def test_coupled_joints_stick_and_slip_as_in_mujoco():
    simulation = ideal("arm2", coulomb=[9, 2], stiction=1, presliding=0, warm_drop=0)
    model = mujoco.MjModel.from_xml_path(str(robot_path("arm2")))
    model.opt.timestep, model.dof_frictionloss[:], model.jnt_limited[:] = 1e-3, [9, 2], 0
    model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2e-3
    data, plant, stuck = mujoco.MjData(model), simulation.plant, []
    data.qpos[:] = plant.q
    for t in np.arange(2000) * 1e-3:
        torque = plant.bodies.torque(plant.q) + np.sin([5 * t, 9 * t]) * [12, 2.5]
        data.qfrc_applied[:] = torque
        plant.step(torque)
        mujoco.mj_step(model, data)
        stuck.append(plant.qd == 0)
        np.testing.assert_allclose(plant.q, data.qpos, atol=2e-3)
    assert (np.abs(np.mean(stuck, axis=0) - 0.5) < 0.4).all()


def test_friction_grows_with_the_load(turntable):
    simulation = ideal(turntable, coulomb=1, load_friction=0.2, stiction=1, warm_drop=0)
    for _ in range(50):
        qdd = acceleration(simulation, 0.0, 1.0, [7.0])
    assert 0.5 * qdd == pytest.approx((7 - 1) / 1.2)


def test_the_current_loop_lags(turntable):
    plant = ideal(turntable, current_lag=0.01).plant
    for _ in range(10):
        plant.step([1.0])
    assert plant.motor_torque == pytest.approx(1 - np.exp(-1))


def test_a_braked_elastic_joint_rings_at_its_own_frequency(turntable):
    simulation = ideal(turntable, events=[Brake(at=0, seconds=9)], rotor_inertia=1, elasticity=0.01)
    simulation.plant.q[:] = 0.01
    trace = simulation.run(lambda *_: np.ones(1), 5)
    crossings = trace.t[np.flatnonzero(np.diff(np.sign(trace.q[:, 0])))]
    natural = np.sqrt(simulation.arm.size[0] / 0.01 / 0.55)
    assert np.pi / np.diff(crossings).mean() == pytest.approx(natural, rel=0.01)
    assert not trace.motor_q.any()
    assert simulation.plant.motor_torque == 0


def test_a_motor_crosses_the_backlash_before_the_link_moves(turntable):
    trace = ideal(turntable, rotor_inertia=1, backlash=0.02).run(lambda *_: np.ones(1), 3)
    play = (trace.motor_q - trace.q)[:, 0]
    assert play[np.flatnonzero(trace.q)[0]] == pytest.approx(0.01, abs=3e-4)
    momentum = np.diff(0.95 * trace.motor_q + 0.55 * trace.q, axis=0)[:, 0] * 1000
    np.testing.assert_allclose(momentum, trace.t[1:], atol=1e-6)


def test_a_falling_arm_lands_on_its_end_stops():
    plant = ideal("arm2", end_stops=True, viscous=1).plant
    for _ in range(3000):
        plant.step([0.0, 10.0])
    np.testing.assert_allclose(plant.q, [-1.6, 2.6], atol=1e-9)
    needed = plant.bodies.torque(plant.q).copy()
    np.testing.assert_allclose(np.add(plant.external_torque, [0, 10]), needed, atol=1e-5)


def test_a_hard_stop_blocks_one_way_for_a_while(turntable):
    simulation = ideal(turntable, events=[HardStop(at=0.1, seconds=0.2)])
    q = simulation.run(lambda *_: np.ones(1), 0.4).q[:, 0]
    assert q[99] < q[100] == pytest.approx(q[300], abs=1e-12)
    assert q[-1] - q[300] == pytest.approx(0.01, rel=0.02)


def test_firmware_gravity_holds_the_nominal_arm():
    simulation = ideal("arm6", adds_gravity=True)
    assert simulation.run(lambda *_: np.zeros(6), 0.5).rms_error() < 1e-9
    assert np.abs(simulation.measured.tau).max() > 10


@pytest.mark.parametrize("elasticity", [0, 0.01])
def test_a_sensor_on_the_link_feels_neither_friction_nor_the_rotor(turntable, elasticity):
    physics = Physics(
        **IDEAL | {"coulomb": 1, "rotor_inertia": 0.5, "elasticity": elasticity}, torque_limit=9
    )
    sensing = Sensing(torque_side="link", torque_noise=0)
    simulation = Simulation(Scenario(str(turntable), physics=physics, sensing=sensing))
    torque = simulation.run(lambda *_: [3.0], 4).measured[1000:, 3]
    assert torque.mean() == pytest.approx(1.05 if elasticity else 1.0, rel=0.02)
