"""The byte offsets that spare most messages their decoding, against rosbags' own encoder."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

bags = pytest.importorskip("edgeelm.logs.formats.bags")
KIND = "sensor_msgs/msg/JointState"


@pytest.mark.parametrize("ros1", [True, False])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    frame=st.text(max_size=9),
    names=st.lists(st.text(max_size=9), max_size=4),
    lengths=st.tuples(*[st.integers(0, 4)] * 3),
)
def test_each_field_lies_where_the_wire_format_says(ros1, frame, names, lengths):
    store = bags.get_typestore(bags.Stores.ROS1_NOETIC if ros1 else bags.Stores.ROS2_HUMBLE)
    stamp = store.types["builtin_interfaces/msg/Time"](1, 2)
    header = store.types["std_msgs/msg/Header"](*[0] * ros1, stamp, frame)
    fields = [np.random.default_rng(seed).normal(size=n) for seed, n in enumerate(lengths)]
    state = store.types[KIND](header, names, *fields)
    data = bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(state, KIND))
    spans = bags._field_spans(state, ros1)
    assert [data[span] for span in spans] == [field.tobytes() for field in fields]
    assert spans[-1].stop == len(data)
