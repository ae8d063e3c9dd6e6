"""What people save from a serial monitor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgeelm.errors import LogError
from edgeelm.logs import read_joints

ROWS = [(10 * k, round(50 * np.sin(k / 30), 2), k % 200 - 99) for k in range(600)]
FORMS = {
    "csv": ("millis,angle_deg,pwm", "{},{},{}"),
    "plotter": ("", "millis:{},angle_deg:{},pwm:{}"),
    "prose": ("", "Time: {} ms  Angle: {}°  PWM: {}"),
    "equals": ("", "t={} ms | angle (deg) = {} | pwm = {}"),
    "bars": ("", "ms:{}|deg:{}|pwm:{}"),
    "a line each": ("", "Time: {} ms\nAngle: {} deg\nPWM: {}\n-----"),
    "teleplot": ("", ">angle:{0}:{1}§deg\n>pwm:{0}:{2}"),
}


def capture(head, form, stamp):
    """The monitor's clock ticks in bursts, and passes midnight."""
    lines = []
    for ms, text in [(0, f"Motor test v2\n{head}"), *((r[0], form.format(*r)) for r in ROWS)]:
        minutes, seconds = divmod((86_397 + ms // 33 * 0.033) % 86_400, 60)
        clock = "{:02.0f}:{:02.0f}:{:06.3f}".format(*divmod(minutes, 60), seconds)
        lines += [stamp.format(clock) + line + "\r" for line in text.split("\n")]
    return lines


def assert_is_the_rig(log, atol=1e-9):
    found = np.column_stack([log.t - log.t[0], np.degrees(log.q), log.tau])
    assert_allclose(found, np.multiply(ROWS, [1e-3, 1, 1]), atol=atol)


@pytest.mark.parametrize("stamp", ["", "{} -> ", "[2025-03-01 {}] "])
@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_printing_gives_the_same_log(save, form, stamp):
    assert_is_the_rig(read_joints(save(capture(*FORMS[form], stamp))))


def test_the_monitors_stamps_stand_in_for_a_clock(save):
    log = read_joints(save(capture("", "{1} {2}", "{} -> ")), columns="q=1 q.unit=deg tau=2")
    assert_is_the_rig(log, atol=0.002)


def test_the_monitors_stamps_show_the_unit_of_the_devices_clock(save):
    assert_is_the_rig(read_joints(save(capture("time,deg,pwm", "{},{},{}", "{} -> "))))


def test_a_garbled_line_stays_as_nan(save):
    lines = capture(*FORMS["plotter"], "")
    lines[50] = lines[50].replace(".", "?")
    assert_array_equal(np.flatnonzero(np.isnan(read_joints(save(lines)).q)), [48])


def test_other_columns_halfway_are_refused(save):
    lines = capture(*FORMS["csv"], "{} -> ")
    lines[400] = "00:00:01.000 -> millis,pwm,angle_deg"
    with pytest.raises(LogError, match="Line 401 names other columns"):
        read_joints(save(lines))
