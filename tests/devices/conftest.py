from contextlib import ExitStack, closing

import pytest

from edgeelm.devices import Dynamixel, Feetech
from edgeelm_sim.bus import Flaws, ServoBus
from edgeelm_sim.servos import ServoArm


@pytest.fixture(params=["feetech", "dynamixel"])
def protocol(request):
    pytest.importorskip({"feetech": "scservo_sdk", "dynamixel": "dynamixel_sdk"}[request.param])
    return request.param


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def bus(protocol, opened):
    arm = ServoArm("arm5", start=[0.3, -0.4, 0.5, -0.2, 0.1])
    return opened(ServoBus(arm, protocol, Flaws(delay=0, lost=0, damaged=0), real_time=False))


@pytest.fixture
def connect(protocol, bus, opened):
    def connect(servos=(1, 2, 3, 4, 5), rate=5):  # a slow rate waits long enough on a busy machine
        kind = Feetech if protocol == "feetech" else Dynamixel
        device = opened(kind(bus.path, servos, rate=rate))
        device.metronome = bus
        return device

    return connect
