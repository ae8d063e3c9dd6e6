"""An arm's C does all that Python does: the supervisor, the compensator and forward dynamics."""

import copy
import ctypes
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edgeelm.kernels.arm.supervisor_state import STATES
from edgeelm_sim.mishaps import Mishap, Rows

pytestmark = pytest.mark.slow

LOOPS = runpy.run_path(str(Path(__file__).with_name("arm_loop.py")))
LOAD = np.array([1.5, 0.2, -0.1, 0.3, 0.15, 0.01, 0.15, -0.02, 0.02, 0.1])


@pytest.fixture(scope="module")
def model(zoo):
    model = copy.deepcopy(zoo("arm").model)
    model.core.supervisor.armed = True
    return model


@pytest.fixture(scope="module")
def double(model, tmp_path_factory):
    return LOOPS["CLoop"](model, tmp_path_factory.mktemp("double"), "-O0", double=True)


def eventful(zoo, model, seed):
    """A minute with a push, a payload that comes and goes, and then a mishap."""
    rng = np.random.default_rng(seed)
    t, q, qd, qdd, tau = zoo("arm").rows(rng, 6000)
    tau[500:560] += [6, -4]
    tau[1000:2500] += model.dynamics.chain.regressor(q, qd, qdd)[1000:2500, :, 10:] @ LOAD
    whole, desired = Rows(t, q, tau, qd), np.hstack([q, qd, qdd])
    desired[800, -1] = 1e5
    rest = Mishap.drawn(rng, 2, 1000).inject(whole.between(3500, 6000), whole, rng)
    log = [
        np.concatenate([early[:3500], late])[:6000] for early, late in zip(whole, rest, strict=True)
    ]
    return *log, desired


@pytest.mark.parametrize("seed", range(8))
def test_double_c_is_numba(seed, zoo, model, double):
    log = eventful(zoo, model, seed)
    found, expected = double.reset().run(*log), LOOPS["PythonLoop"](double.build).run(*log)
    assert {"learning", "contact"} <= {STATES[int(code)] for code in expected.state}
    assert expected.mass[2400] > 0.5
    assert np.abs(found.sent).max() <= max(double.build.board.limit)
    np.testing.assert_array_equal(found.state, expected.state)
    for c, python in zip(found, expected, strict=True):
        np.testing.assert_allclose(c, python, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("flags", ["-O2", "-Ofast"])
def test_float_c_has_the_same_events(flags, zoo, model, tmp_path):
    loop = LOOPS["CLoop"](model, tmp_path, flags)
    for seed in range(8):
        log = eventful(zoo, model, seed)
        log[2][3000:3003], log[1][3100], log[4][3200] = np.nan, np.inf, np.nan
        found, expected = loop.reset().run(*log), LOOPS["PythonLoop"](loop.build).run(*log)
        assert np.isfinite(np.column_stack(found)).all()
        assert (found.state != expected.state).mean() < 0.005
        assert found.contacts[-1] == expected.contacts[-1]
        np.testing.assert_allclose(found.residual.std(axis=0), expected.residual.std(axis=0), 0.02)


def call(loop, name, size, *arguments):
    out = np.zeros(size)
    given = [ctypes.c_double(x) if np.isscalar(x) else np.array(x).ctypes for x in arguments]
    loop.library[f"model_{name}"](ctypes.byref(loop.state), *given, out.ctypes)
    return out


def test_the_other_calls_give_what_python_gives(zoo, model, double):
    log = [part[:2400] for part in eventful(zoo, model, 0)]
    python, (q, qd, tau) = (
        LOOPS["PythonLoop"](double.build),
        np.array([[1, -1], [0.3, 0], [4, 2.0]]),
    )
    for loop in double.reset(), python:
        loop.run(*log)
    arm = python.model
    np.testing.assert_allclose(call(double, "wrench", 6), arm.wrench, atol=1e-8)
    np.testing.assert_allclose(call(double, "payload", 3), arm.payload.centre, atol=1e-8)
    np.testing.assert_allclose(call(double, "gravity", 2, q), arm.gravity(q), 1e-8)
    np.testing.assert_allclose(call(double, "friction", 2, q, qd), arm.friction(q, qd), 1e-8, 1e-12)
    np.testing.assert_allclose(call(double, "mass_matrix", (2, 2), q), arm.mass_matrix(q), 1e-8)
    np.testing.assert_allclose(
        call(double, "forward", 2, q, qd, tau), arm.forward(q, qd, tau), 1e-8
    )
    for k in range(1, 20):
        pose = q + 0.01 * k * qd
        guided = python.compensator.guide(log[0][-1] + 0.01 * k, pose, qd)
        np.testing.assert_allclose(call(double, "guide", 2, 0.01, pose, qd), guided, 1e-8)
    found = call(double.reset(), "forward", 2, q, qd, tau)
    np.testing.assert_allclose(found, model.forward(q, qd, tau), 1e-9)


ROBOT = """
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include "torque_loop.hpp"
void *operator new(std::size_t) { std::abort(); }
struct State { TorqueLoop::Joints q, dq, tau_J; };
struct Duration { double toSec() const { return 0.001; } };
static TorqueLoop loop;
int main() {
    loop.stiffness = {100, 100}, loop.q = {0.01, 0};
    State state{{0, 0}, {0, 0}, {1, 2}};
    auto command = loop(state, Duration(), {5, -3});
    state.tau_J[0] = std::strtod("nan", nullptr);
    for (int tick = 0; tick < 50; tick++) command = loop(state, Duration(), {5, -3});
    std::printf("%g %g %d", command[0], command[1], loop.model.skipped > 0);
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.10)
project(robot CXX)
add_subdirectory(export)
add_executable(robot robot.cpp)
target_compile_options(robot PRIVATE -Wall -Wextra -Werror -std=c++11)
target_link_libraries(robot edgeelm::model)
"""


def test_a_cmake_project_runs_the_torque_loop_under_ofast(double, tmp_path, need):
    need("cmake", "g++")
    (tmp_path / "export").symlink_to(double.folder)
    (tmp_path / "robot.cpp").write_text(ROBOT)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for command in "-B b -DCMAKE_C_FLAGS=-Ofast -DCMAKE_CXX_FLAGS=-Ofast", "--build b":
        subprocess.run(["cmake", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    # An untrusted model adds nothing, and the robot adds its own gravity.
    assert subprocess.check_output([tmp_path / "b/robot"]) == b"1 0 1"


def test_cmake_configures_for_a_board_without_an_operating_system(double, tmp_path, need):
    need("cmake")
    command = ["cmake", "-S", double.folder, "-B", tmp_path, "-DCMAKE_SYSTEM_NAME=Generic"]
    subprocess.run(command, check=True, capture_output=True)
