"""Functions and modules, as `tvm.runtime` has them, and the values that pass through them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import farcall
from farcall._arrays import Array
from farcall.tvm._errors import typed_errors
from farcall.tvm._tensors import Device, Tensor, remote_device
from farcall.tvm._timing import BenchmarkResult, bench_options, seconds_per_call

# The name under which a server offers TVM's global functions.
REGISTRY = "tvm"


def _to_farcall(value: Any, session: farcall.Session) -> Any:
    if isinstance(value, Tensor | Function | Module):
        return value.remote
    if isinstance(value, Device):
        return value._name
    # A caller that has TVM's own values has imported it.
    if ffi := sys.modules.get("tvm_ffi"):
        if isinstance(value, ffi.Shape):
            return session.load(REGISTRY)["ffi.Shape"].submit(*value)
        if isinstance(value, ffi.Tensor):  # What a kernel wrote to an uploaded copy would be lost.
            raise farcall.BadArgumentError(
                "a tensor of this process's TVM cannot be used on the device; "
                "make it with farcall.tvm.tensor or farcall.tvm.empty"
            )
        if isinstance(value, ffi.dtype):
            return farcall.DType(str(value))
    if isinstance(value, Mapping):
        return {key: _to_farcall(item, session) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview):
        return [_to_farcall(item, session) for item in value]
    return value


def _from_farcall(value: Any, session: farcall.Session) -> Any:
    match value:
        case farcall.Tensor():
            return Tensor(value)
        case farcall.Function():
            return Function(value)
        case farcall.Module():
            return Module(value)
        case farcall.Device():
            return Device._named(session, value)
        case dict():
            return {key: _from_farcall(item, session) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_from_farcall(item, session) for item in value)
    return value


def _write_back(uploaded: farcall.Tensor, array: Array) -> None:
    written = uploaded.numpy().astype(array.dtype, copy=False)
    if written.tobytes() == array.tobytes():
        return
    if not array.flags.writeable:
        raise farcall.BadArgumentError(
            "the function wrote to an argument that is a read-only NumPy array; pass a copy"
        )
    array[...] = written


class Function:
    """A function on the device. `remote` is the `farcall.Function`."""

    def __init__(self, remote: farcall.Function) -> None:
        self.remote = remote

    def __call__(self, *args: Any) -> Any:
        """Calls the function and waits.

        A function that returns nothing has its outputs among its arguments, so NumPy arrays then
        get what it wrote to them.
        """
        session = self.remote.session
        arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
        with typed_errors():
            uploaded = {key: session.tensor(array) for key, array in arrays.items()}
            result = self.remote(*_to_farcall([uploaded.get(id(a), a) for a in args], session))
            if result is None:
                for key, array in arrays.items():
                    _write_back(uploaded[key], array)
            return _from_farcall(result, session)

    def __repr__(self) -> str:
        return f"farcall.tvm.Function({self.remote!r})"


class _NoSuchFunctionError(farcall.NotFoundError, AttributeError):
    """TVM raises an AttributeError."""


class Module:
    """A module on the device. `remote` is the `farcall.Module`."""

    entry_name = "main"

    def __init__(self, remote: farcall.Module) -> None:
        self.remote = remote

    def get_function(self, name: str, query_imports: bool = False) -> Function:
        """A function of the module or, whatever `query_imports` says, of its imports."""
        function = self.remote[name]
        try:
            _ = function.signature  # Waits, so that a missing function is reported here.
        except farcall.NotFoundError as error:
            raise _NoSuchFunctionError(*error.args) from None
        return Function(function)

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        """Whether `get_function` finds it."""
        try:
            self.get_function(name)
        except _NoSuchFunctionError:
            return False
        return True

    def __getitem__(self, name: str) -> Function:
        return self.get_function(name)

    def __getattr__(self, name: str) -> Function:
        if name.startswith("__") or name == "remote":  # Python's protocols, such as copying, ask.
            raise AttributeError(name)
        function = self.get_function(name)
        setattr(self, name, function)
        return function

    def __call__(self, *args: Any) -> Any:
        """Calls the module's entry function."""
        return getattr(self, self.entry_name)(*args)

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: int = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: int = 0,
        repeats_to_cooldown: int = 1,
        cache_flush_bytes: int = 0,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """A function that takes the arguments of `func_name`, and times it on the device.

        After one call to warm up, it takes `repeat` samples of `number` calls, and raises `number`
        until a sample lasts `min_repeat_ms`. Timing always ends, so `limit_zero_time_iterations`
        is not needed. If `dev` is an accelerator, the times are by its clock.
        """
        device = remote_device(dev)._name
        function = self.get_function(func_name).remote
        options = bench_options(
            number,
            repeat,
            min_repeat_ms,
            cooldown_interval_ms,
            repeats_to_cooldown,
            cache_flush_bytes,
            f_preproc,
        )
        options["device"] = device

        def evaluate(*args: Any) -> BenchmarkResult:
            with typed_errors():
                sent = _to_farcall(args, function.session)
                return BenchmarkResult(seconds_per_call(function, sent, options))

        return evaluate

    def __repr__(self) -> str:
        return f"farcall.tvm.Module({self.remote!r})"
