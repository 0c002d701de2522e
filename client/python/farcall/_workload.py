"""Workloads: one job, described apart from any session, and run as the command line runs it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

from _farcall_programs import offer_python
from farcall import _core
from farcall._bench import BenchOptions
from farcall._errors import BadArgumentError
from farcall._results import Record, Results, record
from farcall._session import Session, StrPath, paths, words
from farcall._steps import Steps, constants, preparation, steps
from farcall._values import nanoseconds, texts

Words: TypeAlias = str | Sequence[str]
Texts: TypeAlias = str | int | Sequence[str | int]
Dims: TypeAlias = Mapping[str, int | str | Iterable[int | str]]


class Argument(_core.Argument):
    """An input as the command line spells it: `Argument("2x3xf32=random")`, `Argument("@x.npy")`.

    A random or repeated tensor is filled on the device, so none of its data is sent.
    """

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text = text

    def __repr__(self) -> str:
        return f"farcall.Argument({self._text!r})"


def _module(
    name: StrPath,
    sources: Sequence[StrPath],
    cflags: Words,
    cc: Words,
    sysroot: StrPath,
    headers: StrPath | Sequence[StrPath],
) -> dict[str, Any]:
    if not isinstance(name, str) and "/" not in os.fspath(name) and "." not in os.fspath(name):
        name = os.path.join(os.curdir, name)  # A path is a file, and never a registered name.
    return {
        "module": os.fsencode(name),
        "sources": paths(sources),
        "cflags": words(cflags),
        "cc": words(cc),
        "sysroot": sysroot,
        "headers": paths(headers),
    }


def _dims(dims: Dims | None) -> list[str]:
    given = []
    for name, value in (dims or {}).items():
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        given.append(f"{name}={','.join(map(str, values))}")
    return given


def _session(session: object) -> Session:
    if isinstance(session, Session):
        return session
    raise BadArgumentError(f"session must be a farcall.Session, not a {type(session).__qualname__}")


@dataclasses.dataclass(frozen=True)
class Side:
    """Another function that does a workload's job. What it leaves out is the workload's.

    With a `signature` or `call_args`, it takes the workload's inputs by name, as `Module.function`
    says, and has none of the workload's set-up. An empty signature stands for the function's own.
    """

    module: StrPath | None = None
    function: str | None = None
    cflags: Words = ()  # These follow the workload's.
    device: str | None = None  # Where it gets its tensors.
    _: dataclasses.KW_ONLY
    headers: StrPath | Sequence[StrPath] = ()  # These follow the workload's too.
    signature: str | None = None
    call_args: Sequence[object] = ()
    setup: Steps | None = None
    teardown: Steps | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Workload:
    """A module, a function, its inputs, and how to check its results.

        conv = farcall.Workload("conv.c", "conv", signature=SIG, dims={"n": [1024, 4096], "k": 16})
        print(conv.bench(session, flops="2*k*(n-k+1)"))

    Any number of sessions and threads may run one, and each run loads the module afresh.
    `dataclasses.replace` makes a variant.

    module: As in `Session.load`, or "device:PATH" for a library that is already on the device.
    args: All the arguments or, with `dims` or `input_specs`, those that the signature leaves open.
    dims: Makes random tensors and their sizes from the signature. Each value is a number, a dtype,
        or an expression in the earlier ones. Every combination of several values is timed.
    input_specs: In place of `dims`, a JSON file of tensor specs to make random tensors from.
    seed: The argument at index i draws from the seed `seed + i`.
    device: Where the tensors go. By default the CPU or, for kernels, the first such device.
    expect: What a call should return, with several results as a tuple.
    reference, reference_function: For `bench` and `compare`, a module and function that give the
        right results. Each is by default the workload's own, if the other is given. The
        reference may also be a `Side`; or any callable or "ref.py:function", which runs here.
    output_specs: For `call`, a JSON file of tensor specs that picks and checks the results.

    The rest are those of `Session.load`, `Module.function` and `BenchOptions`. The options for
    building are for every module that takes part.
    """

    module: StrPath
    function: str
    args: Sequence[object] = ()
    _: dataclasses.KW_ONLY
    dims: Dims | None = None
    input_specs: StrPath = ""
    seed: int = 0
    device: str | None = None

    sources: Sequence[StrPath] = ()
    cflags: Words = ()
    cc: Words = ()
    sysroot: StrPath = ""
    headers: StrPath | Sequence[StrPath] = ()

    signature: str | None = None
    timeout: float | None = None
    grid: Texts = ()
    block: Texts = ()
    outputs: Texts = ()
    quantize: bool = False
    dequantize: bool = False
    threads: int = 0
    setup: Steps = ()
    teardown: Steps = ()
    inputs: str | None = None
    call_args: Sequence[object] = ()

    expect: object = None
    reference: StrPath | Side | Callable[..., object] | None = None
    reference_function: str | None = None
    reference_on_device: bool = False
    rtol: float | None = None
    atol: float | None = None
    output_specs: StrPath = ""
    skip: Texts = ()
    lengths: Mapping[str, str] | None = None

    def call(self, session: Session) -> Any:
        """Calls the function once, and checks its result. Tensors come back as NumPy arrays."""
        return _core.call_workload(_session(session), self._fields())

    def bench(
        self,
        session: Session,
        *,
        on_record: Callable[[Record], object] | None = None,
        **options: Unpack[BenchOptions],
    ) -> Results:
        """Times the function at each point of the sweep. See `BenchOptions` for the options.

        `on_record` gets each record at once, so that a sweep that fails later has not lost it.
        """
        return _time(session, self._fields(), [], options, on_record)

    def compare(
        self,
        session: Session,
        module: StrPath | None = None,
        function: str | None = None,
        *,
        cflags_a: Words = (),
        cflags_b: Words = (),
        on_record: Callable[[Record], object] | None = None,
        **options: Unpack[BenchOptions],
    ) -> Results:
        """As `bench`, with the workload's own function as side A, and another as side B.

        B's `module` and `function` are by default the workload's. `cflags_a` and `cflags_b` follow
        the workload's `cflags`, for one side each. `compare_all` lets B differ in more.
        """
        b = self._side(Side(module, function, cflags_b))
        return _time(session, self._fields(cflags_a), [b], options, on_record)

    def compare_all(
        self,
        session: Session,
        others: Sequence[Side],
        *,
        on_record: Callable[[Record], object] | None = None,
        **options: Unpack[BenchOptions],
    ) -> Results:
        """As `compare`, with several others that are all timed by turns.

        Each point of the sweep gives a record for each of them, in which it is side B.
        """
        if not others or not all(isinstance(other, Side) for other in others):
            raise BadArgumentError("others must be a list of one farcall.Side or more")
        sides = [self._side(other) for other in others]
        return _time(session, self._fields(), sides, options, on_record)

    def _side(self, side: Side) -> dict[str, Any]:
        cflags = words(self.cflags) + words(side.cflags)
        headers = [*paths(self.headers), *paths(side.headers)]
        module = side.module or self.module
        return {
            **_module(module, self.sources, cflags, self.cc, self.sysroot, headers),
            "function": side.function or self.function,
            "device": side.device,
            "signature": side.signature,
            "call_args": constants(side.call_args),
            "setup": None if side.setup is None else steps(side.setup),
            "teardown": None if side.teardown is None else steps(side.teardown),
        }

    def _reference(self) -> dict[str, Any] | Callable[..., object] | None:
        if isinstance(self.reference, _core.Callable):
            raise BadArgumentError("a workload belongs to no session, so name its reference's file")
        if callable(self.reference):
            return self.reference
        if not self.reference and not self.reference_function:
            return None
        offer_python()
        side = self.reference if isinstance(self.reference, Side) else Side(self.reference)
        function = self.reference_function or side.function
        return self._side(dataclasses.replace(side, function=function))

    def _fields(self, more_cflags: Words = ()) -> dict[str, Any]:
        if not isinstance(self.args, list | tuple):
            raise BadArgumentError(
                f"args must be a list or tuple of arguments, not a {type(self.args).__qualname__}"
            )
        expect = self.expect if isinstance(self.expect, tuple) else (self.expect,)
        return {
            **vars(self),
            **self._side(Side(cflags=more_cflags, device=self.device)),
            **preparation(self.setup, self.teardown, self.inputs, self.call_args),
            "skip": texts(self.skip),
            "lengths": dict(self.lengths or {}),
            "dims": _dims(self.dims),
            "seed": self.seed % 2**64,
            "signature": self.signature or "",
            "timeout": None if self.timeout is None else nanoseconds(self.timeout),
            "grid": texts(self.grid),
            "block": texts(self.block),
            "outputs": texts(self.outputs),
            "expect": () if self.expect is None else expect,
            "reference": self._reference(),
        }


def _time(
    session: Session,
    a: dict[str, Any],
    others: list[dict[str, Any]],
    options: BenchOptions,
    on_record: Callable[[Record], object] | None,
) -> Results:
    results = Results()

    def keep(fields: dict[str, Any]) -> None:
        results.append(record(fields))
        if on_record is not None:
            on_record(results[-1])

    _core.time_workload(_session(session), a, others, options, keep)
    return results


@dataclasses.dataclass(frozen=True)
class FunctionDescription:
    """What one of a module's functions takes and gives."""

    name: str
    signature: str | None
    prototype: str | None  # Of a plain C or C++ function, if it is known.
    # Each is empty unless the signature and `dims` settle all those tensors' shapes.
    input_specs: list[dict[str, Any]]
    output_specs: list[dict[str, Any]]
    graph: dict[str, Any] | None  # Of a model.


def describe(
    session: Session,
    module: StrPath,
    *sources: StrPath,
    signature: str | None = None,
    dims: Dims | None = None,
    nodes: bool = False,
    device: str | None = None,
    cflags: Words = (),
    cc: Words = (),
    sysroot: StrPath = "",
    headers: StrPath | Sequence[StrPath] = (),
) -> list[FunctionDescription]:
    """Loads a module and describes its functions, as `farcall functions` does.

    `signature` is for those that have none. With `nodes`, a model's graph lists every tensor and
    operator. The other options are those of `Workload`.
    """
    fields = _module(module, sources, cflags, cc, sysroot, headers)
    fields.update(signature=signature or "", dims=_dims(dims), nodes=nodes, device=device)
    return [
        FunctionDescription(name, text or None, prototype or None, *rest)
        for name, text, prototype, *rest in _core.describe(_session(session), fields)
    ]
