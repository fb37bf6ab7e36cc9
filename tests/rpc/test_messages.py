"""Tensors on the wire, and batches of images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from labelsieve.errors import InputError
from labelsieve.pipeline import embedding
from labelsieve.rpc.messages import pack, unpack
from labelsieve.v1 import common_pb2

DTYPES = st.sampled_from([np.float16, np.float32, np.int32, np.uint8, np.uint64, np.bool_])


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_side=0)))
def test_any_array_comes_back_the_same(array):
    array = array.T  # Not contiguous.
    back = unpack(pack(array), array.dtype.type, array.shape, "x", finite=False)
    np.testing.assert_array_equal(back, array, strict=True)


@given(st.integers(0, 8), st.lists(st.integers(-2, 3), max_size=3), st.binary(max_size=24))
def test_any_tensor_is_read_whole_or_refused(dtype, shape, data):
    tensor = common_pb2.Tensor(dtype=dtype, shape=shape, data=data)
    try:
        array = unpack(tensor, np.float32, (None, None), "logits")
    except InputError as error:
        assert str(error).startswith("logits ")
    else:
        assert list(array.shape) == shape and np.isfinite(array).all()


def test_a_nan_is_refused():
    with pytest.raises(InputError, match="NaN"):
        unpack(pack(np.float32([1, np.nan])), np.float32, (2,), "logits")


@given(st.lists(st.integers(0, 30)), st.integers(1, 5))
def test_batches_keep_every_image_in_order_within_both_bounds(sizes, count):
    images = list(enumerate(map(bytes, sizes)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "BATCH_BYTES", 20)
        batches = list(embedding.batches(images, count))
    assert [pair for batch in batches for pair in batch] == images
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= count and sum(len(i) for _, i in batch) <= 20)
