"""The Relax virtual machine, which runs on the device in TVM's own runtime."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import farcall
from farcall.tvm._tensors import Device, remote_device
from farcall.tvm._timing import BenchmarkResult
from farcall.tvm._values import Function, Module

# The numbers by which the virtual machine knows its allocators.
_ALLOCATORS = {"naive": 1, "pooled": 2}


def _allocator(choice: str | int) -> int:
    for name, number in _ALLOCATORS.items():
        if choice in (name, number):
            return number
    raise farcall.BadArgumentError(f"memory_cfg must be 'naive' or 'pooled', not {choice!r}")


def _as_input(value: Any) -> Any:
    """As in TVM, a number that is stored as an input becomes a 32-bit scalar tensor."""
    if type(value) in (list, tuple):
        return [_as_input(item) for item in value]
    if isinstance(value, np.float16):
        return np.array(value)
    if isinstance(value, numbers.Real):
        return np.array(value, "int32" if isinstance(value, numbers.Integral) else "float32")
    return value


class VirtualMachine:
    """Runs a Relax executable that `load_module` loaded, as `tvm.relax.VirtualMachine` does."""

    def __init__(
        self,
        rt_mod: Module,
        device: Device | Sequence[Device],
        memory_cfg: str | Mapping[Device, str | int] | None = None,
    ) -> None:
        if not isinstance(rt_mod, Module):
            raise farcall.BadArgumentError(
                "rt_mod must come from load_module: export the executable and upload it first"
            )
        given = device if isinstance(device, Sequence) else [device]
        devices = [remote_device(each) for each in given]
        if not devices or devices[-1].type != "cpu":  # Shapes are computed on the last one.
            devices.append(Device(rt_mod.remote.session, "cpu", 0))
        settings = []
        for each in devices:
            choice = memory_cfg.get(each) if isinstance(memory_cfg, Mapping) else memory_cfg
            settings += [each.dlpack_device_type(), each.index, _allocator(choice or "pooled")]
        self.module: Module = rt_mod["vm_load_executable"]()
        self._call("vm_initialization", *settings)

    def _call(self, name: str, *args: Any) -> Any:
        """One round trip, where `self.module[name](...)` would take two."""
        return Function(self.module.remote[name])(*args)

    def _inputs(self, func_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The arguments in order: each named one in its place, and the others in the gaps."""
        if not kwargs:
            return _as_input(args)
        count = self._call("get_function_arity", func_name)
        names = [self._call("get_function_param_name", func_name, i) for i in range(count)]
        unnamed = [name for name in names if name not in kwargs]
        if len(unnamed) != len(args):
            raise farcall.BadArgumentError(
                f"{func_name} takes ({', '.join(names)}), but was given {len(args)} by position "
                f"and ({', '.join(kwargs)}) by name"
            )
        values = {**kwargs, **dict(zip(unnamed, args, strict=True))}
        return [_as_input(values[name]) for name in names]

    def __getitem__(self, key: str) -> Function:
        """A function of the executable, or a saved one. It can be called directly."""
        return self.module[key]

    def invoke_closure(self, closure: farcall.Object, *args: Any) -> Any:
        """Calls a closure that a function of the executable returned."""
        return self._call("invoke_closure", closure, *args)

    def save_function(
        self,
        func_name: str,
        saved_name: str,
        *args: Any,
        include_return: bool = True,
        **kwargs: Any,
    ) -> None:
        """Makes `saved_name` a function of no arguments that calls `func_name` with these."""
        inputs = self._inputs(func_name, args, kwargs)
        self._call("save_function", func_name, saved_name, int(include_return), *inputs)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Stores the arguments for `invoke_stateful`."""
        self._call("set_input", func_name, *self._inputs(func_name, args, kwargs))

    def invoke_stateful(self, func_name: str) -> None:
        """Calls a function with the arguments from `set_input`, and stores its result."""
        self._call("invoke_stateful", func_name)

    def get_outputs(self, func_name: str) -> Any:
        """The result that `invoke_stateful` stored: a tensor, or tuples of them."""

        def part(*path: int) -> Any:
            length = self._call("get_output_arity", func_name, *path)
            if length < 0:
                return self._call("get_output", func_name, *path)
            return tuple(part(*path, index) for index in range(length))

        return part()

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: int = 0,
        cooldown_interval_ms: int = 0,
        repeats_to_cooldown: int = 1,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """As `Module.time_evaluator`, for any function that `vm[...]` gives."""
        return self.module.time_evaluator(
            func_name,
            dev,
            number,
            repeat,
            min_repeat_ms,
            cooldown_interval_ms=cooldown_interval_ms,
            repeats_to_cooldown=repeats_to_cooldown,
            f_preproc=f_preproc,
        )
