import random
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from edgeelm.errors import InputError
from edgeelm.streams import frames
from edgeelm.streams.frames import NAMES, REPLY, SAMPLE, Frame, FrameReader

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1] / "firmware_export/boards/arduino/EdgeELM/src"


def some_frames(seed=0):
    """Payloads of every length around COBS's block size, with no, few and many zeros."""
    rng = random.Random(seed)
    return [
        Frame(
            SAMPLE,
            rng.getrandbits(32),
            rng.getrandbits(32),
            bytes(0 if rng.random() < zeros else rng.randint(1, 255) for _ in range(size)),
        )
        for size in [*range(20), *range(235, 260), *range(490, 515), 1000]
        for zeros in (0, 0.01, 0.5, 1)
    ]


def damage(wire, rng):
    """Change, drop or add one byte."""
    at, wire = rng.randrange(2, len(wire) - 1), bytearray(wire)
    changed, added = [wire[at] ^ rng.randint(1, 255)], [rng.randrange(256), wire[at]]
    wire[at : at + 1] = rng.choice([changed, [], added])
    return bytes(wire)


def test_the_documented_example_is_what_goes_on_the_wire():
    body = b"S" + struct.pack("<IIff", 1, 1000, 1.0, -2.5)
    crc = struct.pack("<I", zlib.crc32(body))
    stuffed = bytes.fromhex("00 03 53 01 01 01 03 e8 03 01 01 01 03 80 3f 01 07 20 c0")
    assert frames.encode_values(SAMPLE, 1, 1000, [1.0, -2.5]) == stuffed + crc + b"\0"


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_frames_come_back_however_the_bytes_are_cut(size):
    sent, reader = some_frames(), FrameReader()
    wire = b"".join(frames.encode(*frame) for frame in sent)
    got = [frame for at in range(0, len(wire), size) for frame in reader.feed(wire[at : at + size])]
    assert (got, reader.rejected) == (sent, 0)


def test_a_last_full_block_needs_no_empty_block_after_it():
    wire = frames.encode(SAMPLE, 0x01010101, 0x01010101, b"x" * 241)
    assert (wire[1], wire[-2:]) == (0xFF, b"\x01\0")
    assert FrameReader().feed(wire[:-2] + b"\0")[0].payload == b"x" * 241


def test_a_frame_that_lost_its_end_does_not_take_the_next_with_it():
    first, second = (frames.encode_values(SAMPLE, k, k, [k]) for k in (1, 2))
    assert [frame.values for frame in FrameReader().feed(first[:-1] + b"?" + second)] == [(2.0,)]


def test_what_cannot_be_sent_is_refused():
    with pytest.raises(InputError, match="Commas"):
        frames.encode_names(["a,b"])
    with pytest.raises(InputError, match="8192 bytes"):
        frames.encode_values(SAMPLE, 0, 0, [0.0] * 2049)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """The Arduino library, built for this computer with its framing core as strict C99."""
    if not shutil.which("gcc") or not shutil.which("g++"):
        pytest.skip("needs gcc and g++")
    folder = tmp_path_factory.mktemp("board")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsanitize=undefined"]
    core = ["gcc", "-std=c99", "-Wconversion", "-c", LIBRARY / "edgeelm_frame.c"]
    rest = ["g++", "-std=c++11", f"-I{LIBRARY}", f"-I{HERE / 'arduino'}", "edgeelm_frame.o"]
    for command in core, [*rest, HERE / "arduino/board.cpp"]:
        subprocess.run(command + strict, cwd=folder, check=True)
    return lambda mode, wire: subprocess.run(
        [folder / "a.out", mode], input=wire, capture_output=True, check=True
    )


def test_c_and_python_agree_on_every_byte_and_on_what_is_damaged(board):
    rng, wires = random.Random(1), [frames.encode(*frame) for frame in some_frames()]
    noisy = b"".join(damage(wire, rng) + wire for wire in wires)
    reader = FrameReader()
    intact = b"".join(frames.encode(*frame) for frame in reader.feed(noisy))
    result = board("echo", noisy + frames.encode(SAMPLE, 0, 0, b"x" * 1001))
    assert result.stdout == intact == b"".join(wires)
    assert int(result.stderr) == reader.rejected + 1


def test_the_arduino_class_sends_samples_and_takes_only_fresh_replies(board):
    now = 1_500_000
    replies = [(now - 60_000, [1, 2]), (now - 10_000, [3]), (now - 10_000, [4, 5.5])]
    result = board("link", b"".join(frames.encode_values(REPLY, 0, *reply) for reply in replies))
    got = FrameReader().feed(result.stdout)
    names = [(frame.sequence, frame.names) for frame in got if frame.kind == NAMES]
    assert names == [(k, ("q1 [deg]", "tau1")) for k in (0, 100, 200)]
    assert [(f.sequence, f.micros, f.values) for f in got if f.kind == SAMPLE] == [
        (k, (10_000 * k - 10**6) % 2**32, (k / 2, -k / 4)) for k in range(250) if k != 7
    ]
    assert result.stderr == b"4 5.5 1\n0\n"
