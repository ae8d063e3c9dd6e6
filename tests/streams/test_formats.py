import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgeelm.logs.formats.lines.parser import Gap
from edgeelm.streams import frames
from edgeelm.streams.decoder import Decoder

NAMES = ("t", "q1", "tau1")
ROWS = [[100.0 + k, k / 4 - 3, k / 8] for k in range(40)]
BANNER = b"\xff\x00\xfeets Jun  8 2016 00:22:57\r\nrst:0x1 (POWERON),boot:0x13\r\nArm is ready\r\n"


def lines(form, head="", rows=ROWS):
    return (head + "".join(form.format(*row) for row in rows)).encode()


def framed(rows=ROWS, names=NAMES):
    samples = [frames.encode_values(frames.SAMPLE, k, k, row) for k, row in enumerate(rows)]
    return frames.encode_names(names) + b"".join(samples)


WIRES = {
    "csv": lines("{},{},{}\n", "t,q1,tau1\n"),
    "csv with spaces": lines("{}, {}, {},\r\n\r\n", "t, q1, tau1,\r\n"),
    "carriage returns": lines("{},{},{}\r", "# t,q1,tau1\r"),
    "quotes": lines('"{}","{}","{}"\n', '\ufeff"t","q1","tau1"\n'),
    "decimal commas": lines("{};{};{}\n", "t;q1;tau1\n").replace(b".", b","),
    "tabs": lines("{}\t{}\t{}\n", "t\tq1\ttau1\n"),
    "banner below the header": lines("{},{},{}\n", "t,q1,tau1\nMotor is on\n"),
    "plotter 1": lines("{} {},{}\r\n", "t: q1: tau1:\r\n"),
    "plotter 2": lines("t:{},q1:{},tau1:{}\r\n"),
    "plotter 2 with spaces": lines("t: {}\tq1: {} tau1: {}\r\n"),
    "equals signs": lines("t = {} | q1 = {} | tau1={}\n"),
    "monitor's stamps": lines("12:34:56.789 -> {},{},{}\r\n", "12:34:56.789 -> t,q1,tau1\r\n"),
    "plotter, a line each": lines("t:{}\nq1:{}\ntau1:{}\n"),
    "teleplot": lines(">t:{}\n>q1,plot:{}\nlog: all is well\n>tau1:{}|np\n>mode:idle|t\n"),
    "frames": framed(),
}


def decode(wire, size=10**9, fits=lambda parser: True):
    """The names, the rows and how many pieces were passed over between them."""
    decoder = Decoder(fits)
    batches = [b for at in range(0, len(wire), size) for b in decoder.feed(wire[at : at + size])]
    batches += decoder.finish()
    events = [(parser, event) for parser, events in batches for event in events]
    rows = [row[: len(parser.names)] for parser, row in events if not isinstance(row, Gap)]
    passed = sum(sum(gap) for _, gap in events if isinstance(gap, Gap))
    return batches and batches[-1][0].names, rows, passed


@pytest.mark.parametrize("size", [1, 13, 10**9])
@pytest.mark.parametrize("banner", [b"", BANNER])
@pytest.mark.parametrize("wire", WIRES)
def test_each_format_is_recognised_by_itself(wire, banner, size):
    names, rows, passed = decode(banner + WIRES[wire], size)
    assert (names, rows) == (NAMES, ROWS)
    assert passed == 0 or wire == "frames"


@pytest.mark.parametrize("wire", ["plotter 2", "plotter, a line each", "teleplot"])
def test_named_values_can_be_joined_at_any_byte(wire):
    for cut in range(1, 60, 2):
        names, rows, _ = decode(WIRES[wire][cut:], 50)
        order = [names.index(name) for name in NAMES]
        found = np.array(rows)[:, order].tolist()
        # A clock that comes last may end its own sample or begin the next; nothing tells which.
        if names[-1] == "t":
            found = [[t - 1, q, tau] for t, q, tau in found] + ROWS[-1:]
        assert found == ROWS[-len(found) :]
        assert len(found) >= 36


def test_a_cut_first_line_of_bare_numbers_is_not_read():
    wire = lines("{},{},{}\n")
    assert decode(wire)[:2] == (("column1", "column2", "column3"), ROWS)
    for cut in range(1, 12):
        assert decode(wire[cut:])[1] == ROWS[1:]


def test_a_cut_last_line_is_no_table_of_its_own():
    assert decode(WIRES["csv"] + b"140,7\n")[1:] == (ROWS, 1)


@pytest.mark.parametrize("junk", [b"n/a", b"1\xff0"])
def test_a_garbled_first_row_is_counted(junk):
    assert decode(WIRES["csv"].replace(b"100.0", junk))[1:] == (ROWS[1:], 1)


def test_an_empty_last_column_is_nan():
    names, rows, damaged = decode(lines("{},{},{},\n", "t,q1,tau1,remark\n"))
    assert (names, [row[:3] for row in rows], damaged) == ((*NAMES, "remark"), ROWS, 0)
    assert all(row[3] != row[3] for row in rows)


def test_teleplot_times_and_units():
    wire = lines(">q1:{0}:{1}§deg\n>tau1:{0}:{2}\n")
    names, rows, _ = decode(wire[wire.index(b">tau1") :])
    assert names == ("q1 [deg]", "tau1", "time [ms]")
    assert rows == [[q, tau, t] for t, q, tau in ROWS[1:]]


def test_teleplot_over_udp_with_several_points_a_line():
    wire = "".join(
        f"{name}:" + ";".join(f"{row[0]}:{row[i]}" for row in ROWS[k : k + 4]) + "\n"
        for k in range(0, 40, 4)
        for i, name in ((1, "q1"), (2, "tau1"))
    )
    assert decode(wire.encode())[1] == [[q, tau, t] for t, q, tau in ROWS]


def test_a_slow_channel_belongs_to_no_sample():
    wire = WIRES["teleplot"].replace(b">q1", b">heat:40\n>q1", 1)
    assert decode(wire, 5) == (NAMES, ROWS, 0)


@pytest.mark.parametrize("lost", [b">t:120.0\n", b">q1,plot:2.0\n", b">tau1:2.5|np\n"])
def test_a_lost_teleplot_line_costs_one_sample(lost):
    assert decode(WIRES["teleplot"].replace(lost, b""))[1:] == (ROWS[:20] + ROWS[21:], 1)


@pytest.mark.parametrize("wire", ["csv", "tabs", "plotter 1", "plotter 2"])
@pytest.mark.parametrize("junk", [b"2.\xf35", b"2_5", b"2.5 7", b"2..5", b"2.5,1,2", b"9" * 20000])
def test_a_garbled_line_is_skipped_and_counted(wire, junk):
    garbled = WIRES[wire].replace(b"120.0", junk)
    assert decode(garbled, 4096)[1:] == (ROWS[:20] + ROWS[21:], 1)


def test_a_row_of_units_and_a_column_of_words():
    wire = lines("{},ok,{},{}\n", "time,state,q1,tau1\nms,,deg,Nm\n")
    names, rows, _ = decode(wire)
    assert names == ("time [ms]", "state", "q1 [deg]", "tau1 [Nm]")
    assert_array_equal(rows, [[t, math.nan, q, tau] for t, q, tau in ROWS])


def test_what_arduino_prints_for_no_number_is_nan():
    rows = decode(b"t,q1,tau1\n1,2,3\n2,ovf,3\n3,nan,inf\n")[1]
    assert_array_equal(rows, [[1, 2, 3], [2, math.nan, 3], [3, math.nan, math.inf]])


def test_the_first_row_under_a_header_comes_at_once():
    for wire in b"t,q1,tau1\n1,2,3\n", framed([[1, 2, 3]]):
        [(_, [row])] = Decoder().feed(wire)
        assert row[:3] == [1, 2, 3]


def test_frames_that_come_before_their_names_are_kept():
    wire, names = framed(), frames.encode_names(NAMES)
    assert decode(wire[len(names) + 5 :] + names, 9)[1] == ROWS[1:]


def test_a_reset_with_a_banner_costs_nothing():
    assert decode(WIRES["csv"] + BANNER + WIRES["csv"], 11) == (NAMES, ROWS * 2, 0)


@pytest.mark.parametrize("size", [3, 500])
@pytest.mark.parametrize("before", ["csv", "plotter 2", "frames"])
@pytest.mark.parametrize(
    "after",
    [
        lines("{2},{1},{0}\n", "\ntau1,q1,t\n"),
        lines("{2},{1},{0},5\n", "\ntau1,q1,t,volts\n"),
        framed([row[::-1] for row in ROWS], NAMES[::-1]),
    ],
    ids=["reordered", "wider", "frames"],
)
def test_new_firmware_is_followed(before, after, size):
    names, rows, _ = decode(WIRES[before] + after, size)
    assert names[:3] == NAMES[::-1]
    assert [row[:3] for row in rows] == ROWS + [row[::-1] for row in ROWS]


def test_a_new_unit_for_one_column_is_followed():
    wire = WIRES["csv"] + WIRES["csv"].replace(b"q1", b"q1 [deg]")
    assert decode(wire)[0] == ("t", "q1 [deg]", "tau1")


def test_a_banner_that_looks_like_data_is_passed_over():
    wire = b"1 2 3 4\n" * 5 + b"step:1 of:9\n" * 5 + WIRES["csv"]
    assert decode(wire, 8, lambda parser: "q1" in parser.names)[1] == ROWS


def test_half_a_line_from_each_side_of_a_break_is_no_row():
    decoder = Decoder()
    list(decoder.feed(b"t,q1,tau1\n1,2,3\n2,2.1"))
    decoder.interrupt()
    assert [events for _, events in decoder.feed(b"7,3\n9,2,3\n")] == [[Gap(1, 0), [9, 2, 3]]]


@pytest.mark.parametrize("start", [b"", WIRES["csv"], WIRES["teleplot"], WIRES["frames"]])
@pytest.mark.parametrize("filler", [b"1", b"a:", b"1,", b" "])
def test_endless_bytes_without_an_end_take_bounded_memory(start, filler):
    decoder = Decoder()
    for data in [start] + [filler * 2**16] * 24:
        list(decoder.feed(data))
    assert len(decoder.held) + len(decoder._splitter.rest) < 1.1 * 2**20
    batches = [*decoder.feed(b"\n" + WIRES["frames"]), *decoder.feed(b"")]
    assert batches[-1][1][-1][:3] == ROWS[-1]


def mutate(wire, rng):
    wire = bytearray(wire)
    for _ in range(rng.choice([1, 5, 50])):
        at, size = rng.randrange(len(wire) + 1), rng.choice([0, 1, 1, 30])
        other = rng.choice(list(WIRES.values()))[rng.randrange(300) :][: rng.randrange(300)]
        marks = bytes(rng.choices(b":;,|>\n\0 \t-.e[]\xc2\xa7", k=rng.randint(1, 3)))
        wire[at : at + size] = rng.choice([b"", rng.randbytes(size), marks, other, b"1e999"])
    return bytes(wire)


def fuzz(seed):
    rng = random.Random(seed)
    name = rng.choice(list(WIRES))
    clean = lines("{},{},{},7\n", "\nt,q1,tau1,end\n")
    names, rows, _ = decode(mutate(WIRES[name], rng) + b"\n" + clean, rng.choice([17, 200, 10**9]))
    assert all(isinstance(value, float) for row in rows for value in row)
    assert (names, rows[-1]) == ((*NAMES, "end"), [*ROWS[-1], 7])


def test_the_parsers_survive_damage_and_recover():
    for seed in range(300):
        fuzz(seed)
