"""Planned paths, checked by Pinocchio and Coal."""

from xml.etree import ElementTree

import numpy as np
import pinocchio as pin
import pytest
import trimesh

from edgeelm.errors import InputError
from edgeelm.robot.twin.document import twin_document
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm_sim import Limits, Scenario, Surroundings, excite, robot_path
from edgeelm_sim.arm import Arm
from edgeelm_sim.planning.shapes import read_shapes

POST = (0.12, -0.02, 0.0, 0.16, 0.02, 0.4)
FOLDED = [0.9, -1.65, 1.55, 1.2, 0.0]


def least_gap(q, obstacles=()):
    coal = pytest.importorskip("coal")  # which older Pinocchios lack
    model = pin.buildModelFromUrdf(str(robot_path("arm5")))
    shapes = pin.buildGeomFromUrdf(model, str(robot_path("arm5")), pin.COLLISION)
    links = len(shapes.geometryObjects)
    for box in ((-1, -1, -1, 1, 1, 0), *obstacles):
        low, high = np.reshape(box, (2, 3)).astype(float)
        place = pin.SE3(np.eye(3), (low + high) / 2)
        shapes.addGeometryObject(pin.GeometryObject("box", 0, place, coal.Box(*(high - low))))
    for b in range(2, len(shapes.geometryObjects)):
        for a in range(b - 1) if b < links else range(1, links):
            shapes.addCollisionPair(pin.CollisionPair(a, b))
    data, found, least = model.createData(), shapes.createData(), np.inf
    for pose in q:
        nearest = pin.computeDistances(model, data, shapes, found, pose)
        least = min(least, found.distanceResults[nearest].min_distance)
    return least


def plan(**options):
    return excite(Scenario("arm5", rate=50), seconds=6, **options).q


def test_a_path_clears_the_table_and_the_arm_and_still_moves_far():
    bounds = Arm(Scenario("arm5")).bounds
    assert least_gap(np.random.default_rng(0).uniform(bounds.lower, bounds.upper, (50, 5))) < 0
    q = plan()
    assert least_gap(q) > 0.005
    assert np.ptp(q, axis=0).min() > 0.6


def test_the_way_in_and_out_goes_round_a_post():
    start = [-1.2, 0.3, 0.0, 0.0, 0.0]
    scenario = Scenario("arm5", rate=50, limits=Limits(lower=[0.2, -1, -1, -1, -1]))
    q = excite(scenario, seconds=6, start=start, surroundings=Surroundings(avoid=[POST])).q
    assert q[[0, -1]] == pytest.approx(np.array([start, start]))
    assert least_gap(np.linspace(start, [0.9, 0, 0, 0, 0]), [POST]) < 0
    assert least_gap(q, [POST]) > 0.005


def test_a_folded_arm_comes_no_nearer_than_it_started():
    assert least_gap(plan(start=FOLDED)) > min(least_gap(np.array([FOLDED])), 0.005) - 0.002


def test_a_path_stays_within_a_box():
    q = plan(surroundings=Surroundings(within=(-0.15, -0.1, 0, 0.4, 0.4, 0.3)))
    assert least_gap(q, [(-1, -1, 0.3, 1, 1, 1), (-1, -1, 0, 1, -0.1, 1)]) > 0.005


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [0, 1.6, 0, 0, 0]}, "mounting plane overlap at the starting pose"),
        ({"start": [0, 3, 0, 0, 0]}, "joint2 is at 3"),
        ({"start": [np.nan]}, "joint1 is at nan"),
        ({"surroundings": Surroundings(avoid=[(-1, -1, 0.1, 1, 1, 1)])}, "No pose"),
    ],
)
def test_what_cannot_be_clear_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae"])
def test_meshes_are_found_and_placed_and_a_lost_one_is_estimated(tmp_path, suffix):
    (tmp_path / "meshes").mkdir()
    trimesh.creation.box([90, 40, 40]).export(tmp_path / "meshes" / f"hand.{suffix}")
    mesh = f'<mesh filename="package://arm/meshes/hand.{suffix}" scale="0.001 0.001 0.001"/>'
    text = robot_path("arm5").read_text().replace('<box size="0.09 0.04 0.04"/>', mesh)
    (file := tmp_path / "arm.urdf").write_text(text)
    shapes, estimated = read_shapes(Arm(Scenario(str(file))))
    hand = shapes[-1].points
    assert estimated == []
    assert np.r_[hand.min(0), hand.max(0)] == pytest.approx([0.215, -0.02, 0.22, 0.305, 0.02, 0.26])
    (tmp_path / "meshes" / f"hand.{suffix}").unlink()
    assert "joint5, so they were estimated" in excite(str(file), seconds=1).notes[0]


def test_an_mjcf_s_shapes_are_where_mujoco_has_them(tmp_path):
    import mujoco

    (
        file := tmp_path / "arm.xml"
    ).write_text("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
      <body pos="0 0 .5" euler="0 30 0"><joint/><geom type="box" size=".1 .2 .3" euler="10 20 30"/>
      <body pos=".3 0 0"><joint/><geom type="cylinder" size=".01" fromto="0 0 0 .2 .1 0"/>
      <frame pos=".1 0 .2" euler="0 0 40"><geom type="box" size=".01 .02 .03"/></frame>
      </body></body></worldbody></mujoco>""")
    model = mujoco.MjModel.from_xml_path(str(file))
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    for geom, shape in enumerate(read_shapes(Arm(Scenario(str(file))))[0], start=1):
        local = (shape.points - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
        assert np.abs(local).max(0) == pytest.approx(model.geom_aabb[geom, 3:], abs=2e-4)


def test_the_planner_and_the_twin_read_a_urdf_s_shapes_alike(tmp_path):
    import mujoco

    (tmp_path / "meshes").mkdir()
    trimesh.creation.box([0.09, 0.04, 0.02]).export(tmp_path / "meshes/hand.stl")
    mesh = '<mesh filename="file:///another/computer/meshes/hand.stl"/>'
    root = ElementTree.fromstring(robot_path("arm5").read_text())
    for part in root.findall("link/collision")[-1:]:
        part[:] = ElementTree.fromstring(
            f'<a><origin quat_xyzw="0 0.6 0 0.8"/><geometry>{mesh}</geometry></a>'
        )
    (file := tmp_path / "arm.urdf").write_bytes(ElementTree.tostring(root))
    (tmp_path / "twin.xml").write_bytes(twin_document(read_chain(file, 5), "mjcf", tmp_path))
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml"))
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    (geom,) = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_MESH))
    corners = model.mesh_vert @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    extent = [0.28 * 0.09 + 0.96 * 0.02, 0.04, 0.96 * 0.09 + 0.28 * 0.02]
    for points in corners, read_shapes(Arm(Scenario(str(file))))[0][-1].points:
        assert np.ptp(points, axis=0) == pytest.approx(extent, abs=1e-6)
