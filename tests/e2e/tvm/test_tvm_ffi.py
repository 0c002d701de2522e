"""Values cross between Farcall and a C++ module that is built with TVM-FFI alone."""

import numpy as np
import pytest

import farcall
from farcall import tvm as rpc


@pytest.fixture
def module(session, ffi_module):
    return session.load(ffi_module)


def test_it_returns_a_tensor(module):
    np.testing.assert_array_equal(module["arange"](5).numpy(), np.arange(5, dtype="float32"))


def test_it_returns_a_closure_that_outlives_the_module(session, ffi_module):
    add_three = session.load(ffi_module)["adder"](3)
    assert add_three(4) == 7


def test_it_returns_a_nested_container(module):
    nested = module["nested"]()
    *plain, (flag, tensor) = nested["layers"]
    assert plain == [1, 2.5, "a string of some length", None] and flag is True
    assert tensor.numpy().tolist() == [0, 1, 2]
    assert nested["shape"] == (2, 3)
    assert nested["add"](1) == 11


def test_its_exception_arrives_with_its_type_and_message(module):
    with pytest.raises(farcall.RaisedError, match="ValueError: n must be even"):
        module["throw_error"]("ValueError", "n must be even")


@pytest.mark.parametrize(
    ("name", "python_class"),
    [("ValueError", ValueError), ("IndexError", IndexError), ("MyOwnError", RuntimeError)],
)
def test_farcall_tvm_raises_the_class_that_tvm_would(module, name, python_class):
    with pytest.raises(python_class, match="KeyError: within") as raised:
        rpc.Module(module).throw_error(name, "KeyError: within")
    assert type(raised.value).__name__ == name and isinstance(raised.value, farcall.RaisedError)


@pytest.mark.parametrize(
    ("value", "tvm_type"),
    [
        (None, "None"),
        (True, "bool"),
        (-(2**63), "int"),
        (2.5, "float"),
        (farcall.DType("bfloat16"), "DataType"),
        (farcall.Device("cuda:1"), "Device"),
        ("", "ffi.SmallStr"),
        ("long, with a \0 and an é", "ffi.String"),
        (b"\0\xff", "ffi.SmallBytes"),
        (bytes(range(256)), "ffi.Bytes"),
        ([], "ffi.Array"),
        ({}, "ffi.Map"),
        ({"a": [1, {"b": [None, "c"]}], "a much longer key": 0.5}, "ffi.Map"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_becomes_tvms_own_and_comes_back(module, value, tvm_type):
    assert module["type_of"](value) == tvm_type
    echoed = module["echo"](value)
    assert echoed == value and type(echoed) is type(value)


def test_a_tensor_goes_in_and_comes_back_without_a_copy(session, module):
    x = session.tensor(np.arange(100_000.0))
    held = session.usage().tensor_bytes
    bare, (listed,), kept = module["echo"](x), module["echo"]([x]), module["keep"](x)()
    assert {module["address"](each) for each in (bare, listed, kept)} == {module["address"](x)}
    assert session.usage().tensor_bytes == held


def test_a_tensor_from_the_hosts_allocator_is_returned_without_a_copy(module):
    tensor, made_at = module["arange_in_host_memory"](1000)
    assert module["address"](tensor) == made_at
    np.testing.assert_array_equal(tensor.numpy(), np.arange(1000))


def test_a_tensor_lives_as_long_as_tvm_keeps_it(session, module):
    session.sync()
    idle = session.usage().tensor_bytes
    kept = module["keep"](np.arange(100_000.0))
    session.full(100_000, -1, "float64")
    np.testing.assert_array_equal(kept().numpy(), np.arange(100_000.0))
    del kept
    session.sync()
    assert session.usage().tensor_bytes == idle


def test_tvm_calls_a_farcall_function_and_its_own(session, module):
    echo = session.load("builtin")["echo"]
    assert module["apply"](echo, {"k": [1, "two"]}) == {"k": [1, "two"]}
    assert module["apply"](echo, np.arange(3)).numpy().tolist() == [0, 1, 2]
    assert module["apply"](module["adder"](1), 2) == 3


def test_a_farcall_error_keeps_its_kind_through_tvm(session, module, tmp_path):
    source = tmp_path / "refuse.c"
    source.write_text("""
        #include <farcall/abi.h>
        static int Refuse(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
          FarcallRaise(result, "not today");
          return kFarcallUnsupported;
        }
        FARCALL_EXPORT_C(refuse, NULL, Refuse);
    """)
    with pytest.raises(farcall.UnsupportedError, match="not today"):
        module["apply"](session.load(source)["refuse"], 1)


def test_modules_and_opaque_objects_are_themselves_when_they_come_back(session, module):
    assert module["type_of"](module) == "ffi.Module"
    assert module["echo"](module)["adder"](1)(1) == 2
    builtin = session.load("builtin")
    assert module["type_of"](builtin) == "farcall.Object"
    assert module["echo"](builtin)["echo"](5) == 5
    squares = module["squares"]()  # Its keys are not strings.
    assert squares.type_key == "ffi.Map"
    assert session.load("tvm")["ffi.MapGetItem"](squares, 3) == 9


def test_a_list_that_holds_itself_is_refused(module):
    with pytest.raises(farcall.BadArgumentError, match="holds itself"):
        module["cycle"]()


def test_a_crash_gets_farcalls_report_and_costs_one_call(module):
    with pytest.raises(farcall.CrashedError, match="SIGSEGV") as raised:
        module["crash"]()
    assert "__tvm_ffi_crash" in str(raised.value) and "Segfault enc" not in str(raised.value)
    assert module["echo"](1) == 1


def test_functions_are_listed_and_a_missing_one_is_named(module):
    assert {"adder", "echo", "nested"} <= set(module)
    with pytest.raises(farcall.NotFoundError, match="no function 'absent'"):
        module["absent"]()
