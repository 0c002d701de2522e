# The extension module. It is private: the classes of _session.py and _values.py build on it.

from collections.abc import Callable as _Callable
from collections.abc import Sequence
from typing import Any, Never, type_check_only

from typing_extensions import disjoint_base

import farcall
from farcall._arrays import Array
from farcall._session import StrPath

version: str

# nanobind's functions are callable objects, and its classes have a metaclass.
register: _Callable[..., None]
parse_dtype: _Callable[[str], tuple[str, int, int]]  # The full name, the bits and the lanes.
parse_device: _Callable[[str], str]
bench: _Callable[[Callable, tuple[object, ...], farcall.BenchOptions], dict[str, Any]]
compare: _Callable[
    [list[Callable], Sequence[str | None], tuple[object, ...], farcall.BenchOptions],
    list[dict[str, Any]],
]

# A record goes in as its JSON, and comes out as a dict of its fields.
format_results: _Callable[[list[str], str], str]
save_results: _Callable[[list[str], StrPath], None]
read_results: _Callable[[StrPath], list[dict[str, Any]]]
warnings_of: _Callable[[list[str]], list[str]]
gate: _Callable[[list[str], float], tuple[Any, list[str]]]
report: _Callable[[Sequence[StrPath], str], str]

call_workload: _Callable[[Session, dict[str, Any]], Any]
time_workload: _Callable[
    [
        Session,
        dict[str, Any],
        list[dict[str, Any]],
        farcall.BenchOptions,
        _Callable[[dict[str, Any]], None],
    ],
    None,
]
describe: _Callable[[Session, dict[str, Any]], list[tuple[Any, ...]]]

@type_check_only
class _Type(type): ...

@disjoint_base
class View(metaclass=_Type):
    def __init__(self, source: object, dtype: str | None = None) -> None: ...

@disjoint_base
class Argument(metaclass=_Type):
    def __init__(self, text: str) -> None: ...

@disjoint_base
class Moved(metaclass=_Type):
    def __init__(self, value: Handle) -> None: ...

@disjoint_base
class Handle(metaclass=_Type):
    def __init__(self, *args: Never, **options: Never) -> None:
        """Always fails: values come from a session."""

    @property
    def session(self) -> farcall.Session:
        """The session that the value belongs to."""

    @property
    def _type_key(self) -> str: ...
    @property
    def _shape(self) -> tuple[int, ...]: ...
    @property
    def _dtype(self) -> farcall.DType: ...
    @property
    def _device(self) -> farcall.Device: ...
    def _download(self) -> Array: ...
    def _export(self) -> Any: ...
    def _copy_to(self, local: object) -> None: ...
    def _copy_from(self, local: object) -> None: ...
    def _result(self) -> Any: ...
    def _signature(self) -> str: ...
    def _function(
        self,
        name: str,
        signature: str,
        timeout_ns: int | None,
        outputs: list[bytes],
        quantize: bool,
        dequantize: bool,
        threads: int,
        grid: list[str],
        block: list[str],
        preparation: dict[str, Any],
    ) -> farcall.Function: ...
    def _functions(self) -> list[tuple[str, str]]: ...

class Callable(Handle):
    def __call__(self, *args: object) -> Any:
        """Calls the function and waits. A local tensor among the arguments is uploaded."""

    def submit(self, *args: object) -> farcall.Future:
        """Calls the function without waiting. Local tensors may be changed once this returns."""

@disjoint_base
class Session(metaclass=_Type):
    def __init__(self) -> None: ...
    @property
    def _closed(self) -> bool: ...
    def _connect(self, address: str, credentials: StrPath, timeout_ns: int) -> None: ...
    def _start(self, server: StrPath, timeout_ns: int) -> None: ...
    def _close(self) -> None: ...
    def _sync(self) -> None: ...
    def _cancel(self) -> None: ...
    def _info(self) -> dict[str, Any]: ...
    def _devices(self) -> list[tuple[farcall.Device, str, int, int, str]]: ...
    def _usage(self) -> tuple[int, int, int, int, int]: ...
    def _find(self, name: str) -> farcall.Module: ...
    def _load(
        self,
        file: StrPath,
        sources: Sequence[StrPath],
        flags: Sequence[str],
        compiler: Sequence[str],
        sysroot: StrPath,
        headers: Sequence[StrPath],
        functions: Sequence[str],
        wait: bool,
    ) -> farcall.Module: ...
    def _load_from_folder(self, name: str) -> farcall.Module: ...
    def _load_from_device(
        self,
        path: StrPath,
        flags: Sequence[str],
        compiler: Sequence[str],
        sysroot: StrPath,
        headers: Sequence[StrPath],
    ) -> farcall.Module: ...
    def _upload(self, local: object, device: str) -> farcall.Tensor: ...
    def _empty(self, shape: list[int], dtype: str, device: str) -> farcall.Tensor: ...
    def _full(self, shape: list[int], element: View, device: str) -> farcall.Tensor: ...
    def _random(self, shape: list[int], dtype: str, seed: int, device: str) -> farcall.Tensor: ...
    def _uniform(
        self, shape: list[int], dtype: str, low: float, high: float, seed: int, device: str
    ) -> farcall.Tensor: ...
    def _put_file(self, path: StrPath, name: str) -> None: ...
    def _get_file(self, name: str, path: StrPath) -> None: ...
    def _list_files(self) -> dict[str, int]: ...
    def _remove_file(self, name: str) -> None: ...

@disjoint_base
class PoolRequest(metaclass=_Type):
    def __init__(self, labels: dict[str, str], priority: int, wait_ns: int) -> None: ...

@disjoint_base
class Pool(metaclass=_Type):
    def __init__(self, name: str, etcd: str, etcd_credentials: StrPath, insecure: bool) -> None: ...
    def status(
        self,
    ) -> tuple[
        list[tuple[str, dict[str, str], str, int]], list[tuple[str, int, dict[str, str]]]
    ]: ...
    def acquire(
        self, session: Session, request: PoolRequest, credentials: StrPath, timeout_ns: int
    ) -> dict[str, str]: ...

@disjoint_base
class Batch(metaclass=_Type):
    def __init__(self, pool: Pool, count: int, request: PoolRequest) -> None: ...
    def recruit(
        self, session: Session, credentials: StrPath, timeout_ns: int
    ) -> tuple[dict[str, str], int] | None: ...
    def finish(self, session: Session, job: int, failure: str) -> int | None: ...
    def stop(self) -> None: ...

def profile(
    session: Session,
    workload: dict[str, Any],
    others: list[dict[str, Any]],
    fields: dict[str, Any],
    /,
) -> tuple[dict[str, bytes], list[dict[str, Any]]]: ...
def write_bytes(file: StrPath, contents: bytes, /) -> None: ...
def tune(
    session: Session, workload: dict[str, Any], fields: dict[str, Any], /
) -> dict[str, str]: ...
def tune_on_pool(
    name: str,
    etcd: str,
    etcd_credentials: StrPath,
    insecure: bool,
    credentials: StrPath,
    request: PoolRequest,
    workload: dict[str, Any],
    fields: dict[str, Any],
    /,
) -> dict[str, str]: ...
def run_suite(
    session: Session, file: StrPath, fields: dict[str, Any], /
) -> tuple[dict[str, str], list[dict[str, Any] | None]]: ...
def result_format_of(file: StrPath, /) -> str: ...
def suite_format_of(file: StrPath, /) -> str: ...
def write_text(file: StrPath, text: str, /) -> None: ...
def run_program(
    session: Session, fields: dict[str, Any], input: int, output: int, errors: int
) -> tuple[int, int, str]: ...
def time_programs(
    session: Session, programs: list[dict[str, Any]], options: farcall.BenchOptions
) -> list[dict[str, Any]]: ...
