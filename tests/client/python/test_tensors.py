"""Tensors between NumPy, DLPack and the device."""

import sys
import tracemalloc

import ml_dtypes  # noqa: F401 - it teaches NumPy the names.
import numpy as np
import pytest

import farcall

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float16", "float32", "float64", "complex64", "complex128", "bfloat16"],
    *(f"float8_{name}" for name in ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz"]),
    *(f"float8_{name}" for name in ["e5m2", "e5m2fnuz", "e8m0fnu"]),
]


def read_only(array):
    array.flags.writeable = False
    return array


def field(array):
    """A view whose steps are not a whole number of elements."""
    records = np.zeros(array.shape, [("pad", "u1"), ("x", array.dtype)])
    records["x"] = array
    return records["x"]


LAYOUTS = {
    "contiguous": lambda x: x,
    "fortran": np.asfortranarray,
    "sliced": lambda x: x[1:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "field": field,
    "rank 0": lambda x: x[1, 1, ...],
    "empty": lambda x: x[:0],
    "subclass": lambda x: x.view(np.recarray),
}
READ_ONLY_LAYOUTS = {"read-only": read_only, "broadcast": lambda x: np.broadcast_to(x, (2, 3, 4))}


def grid(dtype="float32"):
    return np.arange(1, 13).reshape(3, 4).astype(dtype)


class Foreign:
    """A tensor that offers DLPack and nothing else."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_round_trips(echo, dtype):
    x = grid(dtype).T
    y = echo(x)
    assert (y.dtype, y.shape, y.ndim, y.size, y.nbytes) == (dtype, (4, 3), 2, 12, x.nbytes)
    assert y.device == "cpu"
    for back in (y.numpy(), y.numpy(np.zeros_like(x)), echo.submit(x).numpy()):
        assert (back.dtype, back.shape, back.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize("layout", LAYOUTS | READ_ONLY_LAYOUTS)
def test_every_layout_uploads(session, echo, layout):
    x = (LAYOUTS | READ_ONLY_LAYOUTS)[layout](grid())
    existing = session.empty(x.shape)
    existing.copy_from(x)
    for remote in (echo(x), session.tensor(x), existing):
        np.testing.assert_array_equal(remote.numpy(), np.array(x, np.float32), strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_download_fills_an_array_of_any_layout(session, layout):
    x, out = LAYOUTS[layout](grid()), LAYOUTS[layout](np.zeros((3, 4), np.float32))
    assert session.tensor(x).numpy(out) is out
    np.testing.assert_array_equal(out, x)


def test_an_unfit_array_is_refused_and_left_alone(session):
    x = session.tensor(grid())
    for out in (np.zeros((4, 3), "f4"), np.zeros((3, 4), "i4"), read_only(np.zeros((3, 4), "f4"))):
        with pytest.raises(farcall.BadArgumentError):
            x.numpy(out)
        assert not out.any()
    with pytest.raises(farcall.BadArgumentError, match="NumPy array or a local DLPack tensor"):
        x.copy_from(x)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_numpy_makes_no_copy_of_an_argument(echo, dtype):
    x = read_only(np.ones((2048, 1024), dtype))[:, ::2]
    references = sys.getrefcount(x)
    tracemalloc.start()
    try:
        echo(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert sys.getrefcount(x) == references


def test_a_buffer_may_change_once_submit_returns(echo):
    x = np.zeros(3 << 20, np.uint8)
    futures = []
    for value in range(4):
        x[:] = value
        futures.append(echo.submit(x))
    assert [np.unique(future.numpy()).tolist() for future in futures] == [[0], [1], [2], [3]]


@pytest.mark.parametrize("producer", [Foreign, OldForeign])
def test_any_dlpack_tensor_goes_in(session, echo, producer):
    x = grid().T
    for remote in (echo(producer(x)), session.tensor(producer(x))):
        np.testing.assert_array_equal(remote.numpy(), x)


def test_a_producers_own_error_is_kept(echo):
    with pytest.raises(BufferError, match="native byte order"):
        echo(Foreign(grid(">f4")))


def test_dlpack_and_asarray_download(session, echo):
    x = session.tensor(grid())
    for back in (np.from_dlpack(x), np.from_dlpack(echo.submit(x)), np.asarray(x)):
        np.testing.assert_array_equal(back, grid(), strict=True)
    assert np.from_dlpack(x, copy=True).flags.writeable
    with pytest.raises(BufferError, match="makes a copy"):
        np.from_dlpack(x, copy=False)


def test_dlpack_carries_bfloat16_both_ways(session, echo):
    back = echo(Foreign(session.tensor(grid("bfloat16")))).numpy()
    np.testing.assert_array_equal(back, grid("bfloat16"), strict=True)


def test_a_vectors_lanes_are_the_last_axis(session):
    x = session.full(3, 5, "int8x4")
    assert (x.shape, x.nbytes, x.numpy().tolist()) == ((3,), 12, [[5] * 4] * 3)
    x.copy_from(grid("int8"))
    np.testing.assert_array_equal(x.numpy(np.zeros((3, 4), "int8")), grid())
    with pytest.raises(farcall.BadArgumentError, match="last axis is 4"):
        x.copy_from(grid("int8").T)
    with pytest.raises(farcall.BadArgumentError):
        x.numpy(np.zeros((2, 3, 4), "int8"))


def test_the_device_fills_tensors_without_an_upload(session):
    before = session.usage().data_bytes
    assert session.full((500, 2), 2**62 + 1, np.int64).numpy().tolist() == [[2**62 + 1] * 2] * 500
    assert session.full((), 1.5, "bf16").numpy() == 1.5
    first, again, other = (session.random(1000, seed=seed).numpy() for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any() and (abs(first) <= 1).all()
    assert session.usage().data_bytes - before < 100


def test_lists_and_numbers_upload_as_numpy_reads_them(session):
    assert session.tensor([[1, 2]]).numpy().tolist() == [[1, 2]]
    assert repr(session.tensor(np.float32(3))) == "<farcall.Tensor float32[] on cpu>"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda s: s.empty(-1), "negative"),
        (lambda s: s.empty((2**40, 2**40)), "too large"),
        (lambda s: s.empty(2**70), "too large"),
        (lambda s: s.empty(1, "float33"), "'float33' is not a dtype"),
        (lambda s: s.empty(1, device="tpu"), "'tpu' is not a device"),
        (lambda s: s.full(1, 300, "uint8"), "300 is not a value of uint8"),
        (lambda s: s.full(1, 1.5, "int32"), "1.5 is not a value of int32"),
    ],
)
def test_a_tensor_that_cannot_exist_is_refused(session, make, cause):
    with pytest.raises(farcall.BadArgumentError, match=cause):
        make(session)
