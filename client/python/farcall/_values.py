"""The values that stay on the device: tensors, functions, modules, objects and futures.

Each class adds to the extension's `Handle`, which holds the reference. The extension makes the
instances, so no Python code runs in a call.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np
import numpy.typing as npt

from farcall import _arrays, _core
from farcall._arrays import Array, Device, DType
from farcall._bench import BenchOptions, BenchResult, CompareResult, bench_result, compare_result
from farcall._errors import BadArgumentError
from farcall._steps import Steps, preparation

_DLPACK_CPU = (1, 0)


def nanoseconds(timeout: float) -> int:
    """A timeout in seconds as the client library takes it, where 0 means no limit."""
    if not timeout > 0:
        raise BadArgumentError(f"a timeout must be a positive number of seconds, not {timeout!r}")
    # Past 64 bits of nanoseconds, which is centuries, there is no limit to speak of.
    return math.ceil(timeout * 1e9) if timeout * 1e9 < 2**62 else 0


def texts(given: str | int | Sequence[str | int]) -> list[str]:
    """One name, number or expression, or several, as a list of text."""
    return [str(each) for each in ([given] if isinstance(given, str | int) else given)]


class _Readable(_core.Handle):
    """A tensor, or a future that gives one."""

    __slots__ = ()

    def numpy(self, out: Array | None = None) -> Array:
        """Waits, and downloads the tensor into a new array or into `out`, which it returns.

        `out` must have the tensor's dtype and shape. The lanes of a vector dtype are a last axis.
        """
        if out is None:
            return self._download()
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise BadArgumentError("out must be a writable NumPy array")
        if _arrays.is_exportable(out) and not (isinstance(self, Tensor) and self.dtype.lanes > 1):
            self._copy_to(out)
            return out
        data = self.numpy()
        if (data.dtype.name, data.shape) != (out.dtype.name, out.shape):
            raise BadArgumentError(
                f"out must be {data.dtype}{list(data.shape)}, but is {out.dtype}{list(out.shape)}"
            )
        out[...] = data
        return out

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the tensor is on the device, so reading it makes a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Downloads the tensor, for `from_dlpack` in any library."""
        if copy is False:
            raise BufferError("the tensor is on the device, so reading it makes a copy")
        return self._export().__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        """Where `__dlpack__` puts the data: in this process's memory."""
        return _DLPACK_CPU


class Tensor(_Readable):
    """A tensor on the device. It is freed there when its last reference here dies."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Which of the server's devices holds it."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the data."""
        return self.size * self.dtype.itemsize

    def copy_from(self, data: Any) -> None:
        """Overwrites the tensor with a local one of its dtype and shape.

        It does not wait, so a failure on the device is raised by the next operation that does.
        """
        self._copy_from(_arrays.view(data, self.dtype) if isinstance(data, np.ndarray) else data)


class Future(_Readable):
    """The result of a call that may not have run yet. It can be an argument of the next call.

    If the result is a tensor, `numpy()` reads it without a round trip for `result()`.
    """

    __slots__ = ()

    def result(self) -> Any:
        """Waits. Raises the call's error, or the one that it inherited from an argument."""
        return self._result()


class Function(_core.Callable):
    """A function on the device. Calling it waits for the result, and `submit` does not."""

    __slots__ = ()

    @property
    def signature(self) -> str | None:
        """What the function takes and returns, if it says. Waits."""
        return self._signature() or None

    def bench(self, *args: object, **options: Unpack[BenchOptions]) -> BenchResult:
        """Times the function on the device, which is held for this session alone meanwhile.

        See `BenchOptions` for the options.
        """
        return bench_result(_core.bench(self, args, options))


class Module(_core.Handle):
    """A set of functions on the device. Iterating over it gives their names."""

    __slots__ = ()

    def function(
        self,
        name: str,
        *,
        signature: str | None = None,
        timeout: float | None = None,
        grid: str | int | Sequence[str | int] = (),
        block: str | int | Sequence[str | int] = (),
        outputs: str | int | Sequence[str | int] = (),
        quantize: bool = False,
        dequantize: bool = False,
        threads: int = 0,
        setup: Steps = (),
        teardown: Steps = (),
        inputs: str | None = None,
        call_args: Sequence[object] = (),
    ) -> Function:
        """Looks a function up without waiting, so a missing one fails when it is used.

        `signature` takes the place of the function's own. That of a plain C function is checked
        against its prototype, and can be left out if the prototype is known.
        `timeout`, in seconds, takes the place of the session's; `math.inf` means no limit.

        An OpenCL or CUDA kernel needs `grid`: its threads in all, on 1 to 3 axes, each a number or
        an expression in the signature's dimensions. It is rounded up to whole `block`s.

        `setup` and `teardown` run before and after each call, and once in each worker of a
        benchmark, outside the timed span. `inputs` is the signature by which you call the function,
        if that is not its own. Each of its arguments is then the input of the same name, or else
        the next of `call_args`. These may also be all of them.

        The rest are for a model. `outputs` is what to return, in order: each an
        output's name or index, or an inner tensor's name. `quantize` takes quantised inputs as
        float32, and `dequantize` returns quantised outputs so. `threads` is the runtime's.
        """
        limit = None if timeout is None else nanoseconds(timeout)
        names = [text.encode(errors="surrogateescape") for text in texts(outputs)]
        model = (names, quantize, dequantize, threads)
        prepared = preparation(setup, teardown, inputs, call_args)
        sizes = (texts(grid), texts(block))
        return self._function(name, signature or "", limit, *model, *sizes, prepared)

    def functions(self) -> dict[str, str | None]:
        """Each function's name, and its signature if it has one. Waits."""
        return {name: signature or None for name, signature in self._functions()}

    def __getitem__(self, name: str) -> Function:
        """The same as `function(name)`."""
        return self.function(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions())


class Object(_core.Handle):
    """An object of a module's own type, or a pointer. All it can do is be passed back."""

    __slots__ = ()

    @property
    def type_key(self) -> str:
        """The name that its module gives its type."""
        return self._type_key


def compare(
    a: Function, b: Function, *args: object, **options: Unpack[BenchOptions]
) -> CompareResult:
    """Times two functions of one session by turns, on the same arguments.

    The verdict says whether `b` is faster than `a`. See `BenchOptions` for the options.
    """
    return _compare({"a": a, "b": b}, [None, None], args, options)[0]


def compare_all(
    functions: Sequence[Function],
    *args: object,
    devices: Sequence[str | None] | None = None,
    **options: Unpack[BenchOptions],
) -> list[CompareResult]:
    """As `compare`, for 2 to 64 functions. Each after the first gets a result, in which it is `b`.

    `devices` says for each function where it gets its tensors. None is where yours are.
    """
    if len(functions) < 2:
        raise BadArgumentError("a comparison needs two sides or more")
    places = [None] * len(functions) if devices is None else list(devices)
    if len(places) != len(functions):
        raise BadArgumentError("devices must have one entry for each of the functions")
    named = {f"functions[{i}]": function for i, function in enumerate(functions)}
    return _compare(named, places, args, options)


def _compare(
    functions: dict[str, Function],
    devices: Sequence[str | None],
    args: tuple[object, ...],
    options: BenchOptions,
) -> list[CompareResult]:
    for name, function in functions.items():
        if not isinstance(function, _core.Callable):
            raise BadArgumentError(
                f"{name} must be a farcall.Function, not a {type(function).__qualname__}"
            )
    reports = _core.compare(list(functions.values()), devices, args, options)
    return [compare_result(fields) for fields in reports]


def move(value: Tensor | Future | Function | Module | Object) -> _core.Moved:
    """Marks an argument whose reference the call takes: `y = f(farcall.move(x))`.

    If nothing else shares the object, the function may reuse its memory for the result. Once the
    call is made, whether or not it succeeds, using `value` is an error.
    """
    if not isinstance(value, _core.Handle):
        raise BadArgumentError(
            f"only a value on the device can be moved, not a {type(value).__qualname__}"
        )
    return _core.Moved(value)
