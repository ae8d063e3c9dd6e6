import numpy as np
import pytest
from numpy.testing import assert_allclose

from edgeelm.errors import StreamError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.formats.lines.parser import Gap
from edgeelm.streams.clocks import ColumnClock, CountingClock, FrameClock, Tally

DAMAGED = Gap(1, 0)


def column(times, unit="", scale=1.0):
    tally = Tally()
    clock = ColumnClock(tally, [], Channel(0, "t", unit, scale))
    rows = clock.stamp([t if isinstance(t, Gap) else [float(t)] for t in times], 0.0)
    return [row[-1] for row in rows + clock.release(True)], tally


def numbered(sequence, first=0):
    tally = Tally()
    events = [
        k if isinstance(k, Gap) else [k % 2**32, (first + 1000 * k) % 2**32] for k in sequence
    ]
    return [row[-1] for row in FrameClock(tally, []).stamp(events, 0.0)], tally


@pytest.mark.parametrize(
    "unit, scale, step, low, wrap",
    [
        ("us", 1e-6, 1000, 0, 2**32),
        ("us", 1e-6, 1000, -(2**31), 2**32),
        ("ms", 1e-3, 1, 0, 2**32),
        ("ms", 1e-3, 1, 0, 2**16),
    ],
)
def test_a_counter_that_wraps_goes_on(unit, scale, step, low, wrap):
    t, tally = column([(k * step) % wrap + low for k in range(-50, 50)], unit, scale)
    assert_allclose(np.diff(t), 1e-3, atol=1e-8)
    assert (len(t), tally) == (100, Tally())


def test_unix_milliseconds_are_known_by_their_size():
    assert_allclose(np.diff(column(1.7e12 + 10 * np.arange(20))[0]), 0.01, atol=1e-6)


def test_gaps_are_lost_unless_they_came_garbled():
    times = [*range(50), *range(51, 70), DAMAGED, *range(73, 90), *range(590, 600)]
    t, tally = column(times)
    assert t == [k for k in times if k != DAMAGED]
    assert tally == Tally(garbled=1, lost=1 + 2 + 500)


def test_jitter_and_a_late_stamp_are_no_loss():
    times = np.arange(5000) + np.random.default_rng(0).uniform(-0.1, 0.1, 5000)
    times[3000] += 0.8
    assert column(times)[1] == Tally()


def test_a_device_that_slows_down_loses_nothing():
    assert column([*range(100), *range(100, 1000, 3)])[1] == Tally()


@pytest.mark.parametrize("wrong", [3, 7000, np.nan, 1e300])
def test_one_wrong_time_is_a_garbled_line(wrong):
    t, tally = column([*range(100, 150), wrong, *range(151, 200)])
    assert (len(t), wrong in t, tally) == (99, False, Tally(garbled=1))


def test_a_restart_keeps_every_row():
    assert column([*range(50), *range(50)]) == ([*range(50)] * 2, Tally(restarts=1))


def test_frames_account_for_every_sample():
    sequence = [Gap(3, 0), 0, 1, Gap(2, 0), 3, Gap(1, 0), 4, 4, 3, Gap(1, 0), 10, 0, 1]
    t, tally = numbered(sequence)
    assert_allclose(t, np.array([0, 1, 3, 4, 10, 0, 1]) / 1000)
    assert tally == Tally(garbled=2, lost=4, restarts=1)


def test_frames_wrap_both_counters_even_in_a_gap():
    t, tally = numbered([-3, -2, 5, 6])
    assert_allclose(np.diff(t), [0.001, 0.007, 0.001], atol=1e-9)
    assert tally == Tally(lost=6)


def test_a_rate_is_measured_through_bursts():
    notes = []
    clock, rows = CountingClock(Tally(), notes, None), []
    for burst in range(200):
        rows += clock.stamp([[0.0] for _ in range(8)], 0.016 * burst)
    assert_allclose([row[-1] for row in rows], np.arange(1600) / 500)
    assert "500 Hz" in notes[0]


def test_a_measured_rate_follows_a_loop_that_slows_and_pauses():
    arrivals = np.cumsum([0.01] * 500 + [0.02] * 500 + [3.0] + [0.02] * 99)
    clock = CountingClock(Tally(), [], None)
    steps = np.diff([row[-1] for at in arrivals for row in clock.stamp([[0.0]], at)])
    assert_allclose(steps[[100, 900, 999, 1050]], [0.01, 0.02, 3, 0.02], rtol=0.01)
    assert steps.min() > 0.009


def test_a_file_poured_in_has_no_rate_to_measure():
    clock = CountingClock(Tally(), [], None)
    assert clock.stamp([[0.0] for _ in range(500)], 0.0) == []
    with pytest.raises(StreamError, match="rate=500"):
        clock.release(True)
