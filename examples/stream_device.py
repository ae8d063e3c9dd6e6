"""Both ends of a link: a pendulum that sends binary frames over UDP, and a model that learns it.

`send_pendulum` is all that a device with Python needs. From a shell, the other end would be
`edgeelm stream udp://:47269 -o pendulum.elm`.
"""

import math
import socket
import threading
import time

from edgeelm.streams import Stream, frames
from edgeelm.streams.link import Link

RATE, SAMPLES = 1000, 5000


def true_torque(q, qd, qdd):
    return 0.5 * qdd + 0.3 * qd + 4.0 * math.sin(q)


def send_pendulum(port):
    with socket.socket(type=socket.SOCK_DGRAM) as wire:
        start, host = time.monotonic(), ("127.0.0.1", port)
        for k in range(SAMPLES):
            t, micros = k / RATE, k * 1_000_000 // RATE
            time.sleep(max(start + t - time.monotonic(), 0))
            if k % RATE == 0:
                wire.sendto(frames.encode_names(["q1", "tau1"], k, micros), host)
            q = 0.8 * math.sin(2 * t) + 0.3 * math.sin(5 * t)
            qd = 1.6 * math.cos(2 * t) + 1.5 * math.cos(5 * t)
            qdd = -3.2 * math.sin(2 * t) - 7.5 * math.sin(5 * t)
            sample = [q, true_torque(q, qd, qdd)]
            wire.sendto(frames.encode_values(frames.SAMPLE, k, micros, sample), host)


link = Link("udp://:0")  # port 0 is any free one
threading.Thread(target=send_pendulum, args=[int(link.source.name.rpartition(":")[2])]).start()
stream = Stream(link)
status = stream.run(samples=SAMPLES, wait=3)

motion = 0.5, 1.0, -2.0
learned = stream.model.torque(*([value] for value in motion))[0]
print(f"{status.samples} samples, {status.lost} lost")
print(f"torque at q, qd, qdd = {motion}: {learned:.2f} Nm learned, {true_torque(*motion):.2f} true")
