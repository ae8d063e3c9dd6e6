import json

import numpy as np
import pytest

from edgeelm.devices import Command, Feetech, Servo, read_lerobot_calibration
from edgeelm.errors import DeviceError
from edgeelm_sim.bus import packets
from edgeelm_sim.servos import COUNT


def go(device, q, ticks=40):
    return [device.step(Command(np.array(q), np.zeros(len(q)))) for _ in range(ticks)][-1]


@pytest.mark.parametrize(
    ("framing", "asked", "instruction", "parameters", "answer"),
    [  # the read examples of the makers' protocol pages
        (packets.FeetechFraming, "ffff0104023802be", "3802", "1805", "ffff0104001805dd"),
        (
            packets.DynamixelFraming,
            "fffffd0001070002840004001d15",
            "84000400",
            "a6000000",
            "fffffd000108005500a60000008cc0",
        ),
    ],
)
def test_framing_matches_the_makers_examples(framing, asked, instruction, parameters, answer):
    reader, packet = framing(), bytes.fromhex(asked)
    damaged = packet[:-1] + b"\0"
    found = [one for byte in b"\xff\0" + damaged + packet for one in reader.feed(bytes([byte]))]
    assert found == [(1, packets.READ, bytes.fromhex(instruction))]
    assert reader.status(1, 0, bytes.fromhex(parameters)).hex() == answer


def test_the_makers_sdk_drives_the_simulated_servos(protocol, bus):
    sdk = pytest.importorskip("scservo_sdk" if protocol == "feetech" else "dynamixel_sdk")
    port = sdk.PortHandler(bus.path)
    port.openPort()
    port.setPacketTimeout = lambda _: port.setPacketTimeoutMillis(2000)
    if protocol == "feetech":
        servo = sdk.sms_sts(port)
        assert servo.ping(2) == (777, 0, 0)
        assert servo.WritePosEx(1, 1800, 0, 0) == servo.write1ByteTxRx(1, 40, 1) == (0, 0)
        for _ in range(4):
            bus.wait()
        position, speed, *_ = servo.ReadPosSpeed(1)
        speed *= COUNT
    else:
        servo = sdk.PacketHandler(2.0)
        assert servo.ping(port, 2) == (1200, 0, 0)
        assert servo.write4ByteTxRx(port, 1, 116, 5000) == (0, 6)  # past its limit
        assert servo.write4ByteTxRx(port, 1, 116, 1800) == (0, 0)
        assert servo.write1ByteTxRx(port, 1, 64, 1) == (0, 0)
        for _ in range(4):
            bus.wait()
        position = servo.read4ByteTxRx(port, 1, 132)[0]
        speed = (servo.read4ByteTxRx(port, 1, 128)[0] - 2**32) * 0.0239691
        bus.tables[2]["homing_offset"] = 0x00FDFFFF  # needs byte stuffing
        assert servo.read4ByteTxRx(port, 2, 20) == (0x00FDFFFF, 0, 0)
    port.closePort()
    assert position == 2048 + round(bus.arm.plant.q[0] / COUNT) < 2200
    assert speed == pytest.approx(bus.arm.plant.qd[0], abs=0.02)
    assert speed < -1


def test_opening_moves_nothing_and_the_first_command_does_not_leap(bus, connect):
    start, device = bus.arm.plant.q.copy(), connect()
    assert device.step(None).q == pytest.approx(start, abs=COUNT)
    assert not bus.arm.enabled.any()
    path = np.array([go(device, start, 1).q for _ in range(20)])  # the old goals were count 0
    assert np.abs(path - start).max() < 0.06
    device.close()
    assert bus.arm.enabled.all()


def test_negative_counts_zeros_and_directions(protocol, bus, connect):
    table = bus.tables[1]
    table.zero, table.sign = 100, -1
    table["highest"], table["mode"] = (0, 0) if protocol == "feetech" else (4095, 4)  # multi-turn
    reading = go(connect([Servo(1, zero=100, sign=-1), 2, 3, 4, 5]), [0.8, -0.4, 0.5, -0.2, 0.1])
    assert table["position"] < -400
    assert reading.q == pytest.approx(bus.arm.plant.q, abs=COUNT)
    assert reading.q[0] == pytest.approx(0.8, abs=0.02)
    assert reading.target_q[0] == pytest.approx(0.8, abs=COUNT)


def test_a_bad_cable_loses_readings_but_never_falsifies_one(bus, connect):
    device = connect(rate=50)
    go(device, bus.arm.plant.q.copy(), 1)
    bus.flaws.lost = bus.flaws.damaged = 0.03
    good = 0
    for _ in range(60):
        if reading := go(device, [0.3, -0.4, 0.5, -0.2, 0.1], 1):
            good += 1
            assert reading.q == pytest.approx(bus.arm.plant.q, abs=0.03)
            assert reading.temperature.max() < 30
    assert 10 < good < 55
    assert device.lost >= 60 - good


def test_an_alarm_is_reported(bus, connect):
    device = connect()
    bus.arm.temperature[2] = 75
    reading = device.step(None)
    assert reading.temperature[2] == 75
    assert reading.fault.startswith("servo 3 reports")


def test_wrong_ids_and_modes_are_named(bus, connect):
    with pytest.raises(DeviceError, match=r"Servo 11 does not answer .* but .*--ids"):
        connect([11])
    bus.tables[2]["mode"] = 1
    with pytest.raises(DeviceError, match="Servo 2 is in mode 1"):
        connect()


def test_lerobot_calibration(tmp_path, bus, connect):
    entry = {"id": 1, "drive_mode": 0, "homing_offset": -900, "range_min": 800, "range_max": 3000}
    (file := tmp_path / "arm.json").write_text(json.dumps({"pan": entry}), encoding="utf-8-sig")
    servos = list(read_lerobot_calibration(file).values())
    with pytest.raises(DeviceError, match="homing offset 0, and the calibration file -900"):
        connect(servos)
    bus.tables[1]["homing_offset"], bus.tables[1].zero = -900, 1900
    device = connect(servos)
    assert device.step(None).q[0] == pytest.approx(0.3, abs=COUNT)
    assert device.travel[:, 0] == pytest.approx([-1100 * COUNT, 1100 * COUNT])
    assert go(device, [3.0], 1).target_q[0] == pytest.approx(1100 * COUNT)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"a": 1}', '{"a": {"id": 1}}', "[" * 2000])
def test_a_bad_calibration_file_is_refused(tmp_path, text):
    (file := tmp_path / "arm.json").write_text(text)
    with pytest.raises(DeviceError, match="lerobot-calibrate"):
        read_lerobot_calibration(file)


def test_a_missing_port_is_named(tmp_path):
    pytest.importorskip("scservo_sdk")
    with pytest.raises(DeviceError, match="Cannot open"):
        Feetech(str(tmp_path / "ttyACM0"), [1])
