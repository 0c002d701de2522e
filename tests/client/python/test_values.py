"""Arguments and results: what each Python value becomes, and what is refused."""

import copy
import gc
import pickle

import ml_dtypes
import numpy as np
import pytest

import farcall


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        False,
        -(2**63),
        2**63 - 1,
        -0.0,
        float("inf"),
        "",
        "naïve \0 text",
        "not UTF-8: \udcff",
        b"\xff\0",
        farcall.DType("int8x4"),
        farcall.Device("cuda:1"),
        [],
        (),
        {},
        [1, (2.5, None), {"a": [True], "b": {"c": b"d"}}],
    ],
    ids=ascii,
)
def test_a_value_comes_back_equal_and_of_its_type(echo, value):
    assert repr(echo(value)) == repr(value)


def test_a_string_longer_than_a_message_comes_back(echo):
    text = "é" * 3_000_000
    assert echo([text, 1]) == [text, 1]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.bool_(True), True),
        (np.uint8(200), 200),
        (np.int64(-3), -3),
        (np.float16(1.5), 1.5),
        (np.float64(0.1), 0.1),
        (np.longdouble(0.25), 0.25),
        (ml_dtypes.bfloat16(2.5), 2.5),
        (np.str_("x"), "x"),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"ab"), b"ab"),
        (np.float32, farcall.DType("float32")),
        (np.dtype(ml_dtypes.bfloat16), farcall.DType("bfloat16")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_numpy_scalars_and_dtypes_arrive_as_plain_values(echo, value, plain):
    assert repr(echo(value)) == repr(plain)


def test_a_dtype_or_device_is_not_sent_as_text(kernels):
    values = ["float32", farcall.DType("f32"), "cpu", farcall.Device("cpu")]
    assert [kernels["type_name"](value) for value in values] == ["str", "dtype", "str", "device"]


def test_a_dtype_equals_its_name_and_numpys():
    dtype = farcall.DType("f32")
    assert dtype == "float32" and dtype == np.float32 and dtype == np.dtype("float32")
    assert dtype != np.float64 and dtype != 3
    assert {dtype: 1}["float32"] == 1
    assert np.zeros(1, dtype).dtype == np.float32
    assert (farcall.DType("bf16x4").itemsize, farcall.DType("bf16x4").lanes) == (8, 4)
    assert repr(pickle.loads(pickle.dumps(dtype))) == "farcall.DType('float32')"


def cycle():
    items = []
    items.append(items)
    return items


def repeated(width, depth):
    items = None
    for _ in range(depth):
        items = [items] * width
    return items


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: 2**64, "out of range for i64 and u64"),
        (lambda: -(2**63) - 1, "out of range for i64 and u64"),
        (lambda: {1: 2}, "keys must be str, not int"),
        (lambda: {1}, "set cannot be sent"),
        (lambda: print, "cannot be sent"),
        (lambda: np.timedelta64(1, "ns"), "timedelta64 cannot be sent"),
        (lambda: np.array([None]), "'object' is not a dtype"),
        (lambda: np.zeros(2, "V0"), "is not a dtype"),
        (cycle, "nest at most 24 deep"),
        (lambda: repeated(1, 25), "nest at most 24 deep"),
        (lambda: repeated(100, 20), "too many values"),
    ],
)
def test_a_refused_argument_is_named_with_the_cause(echo, make, cause):
    with pytest.raises(farcall.BadArgumentError, match=f"^echo: argument 1: .*{cause}"):
        echo(0, make())
    assert echo(repeated(1, 24)) == repeated(1, 24)


def test_closures_modules_and_objects_stay_on_the_device(kernels, echo):
    assert kernels["make_adder"](40)(2) == 42
    assert kernels["make_module"]()["plus"](1, 2) == 3
    counter = kernels["make_counter"]()
    assert [kernels["bump"](same) for same in (counter, echo({"c": [counter]})["c"][0])] == [1, 2]
    assert counter.type_key == kernels["type_key"](counter) == "test.Counter"


def test_a_value_is_released_when_python_drops_it(session):
    before = session.usage()
    tensors = [session.empty(256) for _ in range(3)]
    assert session.usage().handles == before.handles + 3
    del tensors
    assert session.usage().handles == before.handles


def test_a_moved_tensor_is_the_callees_alone(session, kernels):
    is_unique = kernels["is_unique"]
    x = session.random(4)
    before = session.usage()
    assert not is_unique(x)
    assert is_unique(farcall.move(x))
    after = session.usage()
    assert (after.handles, after.releases) == (before.handles - 1, before.releases)
    assert repr(x) == "<farcall.Tensor (moved)>"
    for use in (x.numpy, lambda: x.shape, lambda: is_unique(x)):
        with pytest.raises(farcall.BadArgumentError, match=r"farcall\.move"):
            use()


def test_a_future_can_be_moved(kernels):
    future = kernels["twice"].submit(np.ones(3, np.float32))
    assert kernels["is_unique"](farcall.move(future))


def test_a_refused_call_moves_nothing(session, echo, open_session):
    x = session.full(2, 7)
    with pytest.raises(farcall.BadArgumentError, match="set cannot be sent"):
        echo(farcall.move(x), set())
    with pytest.raises(farcall.BadArgumentError, match="inside a list"):
        echo([farcall.move(x)])
    with pytest.raises(farcall.BadArgumentError, match="another session"):
        open_session().load("builtin")["echo"](farcall.move(x))
    with pytest.raises(farcall.BadArgumentError, match="not a ndarray"):
        farcall.move(np.zeros(1))
    assert x.numpy().tolist() == [7, 7]


def test_a_value_may_be_both_moved_and_passed(session, echo):
    x = session.full(2, 7)
    assert echo(x, farcall.move(x), farcall.move(x)).numpy().tolist() == [7, 7]


def test_reprs_say_what_a_value_is(session, kernels):
    values = [
        session,
        kernels,
        kernels["add"],
        kernels["add"].submit(1, 2),
        kernels["make_counter"](),
        session.empty((2, 3), "bf16"),
    ]
    assert [repr(value) for value in values] == [
        "<farcall.Session local>",
        "<farcall.Module python_kernels.so>",
        "<farcall.Function add>",
        "<farcall.Future add>",
        "<farcall.Object test.Counter>",
        "<farcall.Tensor bfloat16[2, 3] on cpu>",
    ]


def test_values_cannot_be_made_copied_or_pickled(session):
    for value in (session, session.empty(1)):
        for duplicate in (copy.copy, pickle.dumps):
            with pytest.raises(TypeError, match="cannot be pickled or copied"):
                duplicate(value)
    with pytest.raises(TypeError):
        farcall.Tensor()
    gc.collect()  # It visits the instance that was never initialised.
