"""Sessions: connecting, loading modules, making tensors and moving files."""

from __future__ import annotations

import codecs
import dataclasses
import operator
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from _farcall_programs import offer_runtimes
from farcall import _arrays, _core
from farcall._arrays import Device, DType
from farcall._errors import BadArgumentError
from farcall._values import Module, Tensor, nanoseconds, texts

StrPath: TypeAlias = str | os.PathLike[str]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Progress: TypeAlias = Callable[[int, int], object]

# The package holds bin/, lib/ and share/, as an installation of Farcall does.
_PREFIX = Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    """One of a server's devices."""

    device: Device
    name: str
    memory_bytes: int
    cores: int
    architecture: str  # Of a CUDA device: "sm_90".


@dataclasses.dataclass(frozen=True)
class ServerInfo:
    """What a server says about itself and its machine."""

    version: str
    triple: str  # "aarch64-linux-gnu"
    libc: str  # "glibc 2.36"
    cpu_features: list[str]  # As GCC names them.
    emulated: bool  # The CPU is simulated, so times mean nothing.
    modules: list[str]  # The registered ones.
    sandbox: str  # What confines the code: "full", "seccomp" or "off".
    sandbox_detail: str  # For people: what it is made of, or why it is less than full.


@dataclasses.dataclass(frozen=True)
class Usage:
    """What the server holds for a session, and what it has received from it."""

    handles: int
    tensor_bytes: int
    messages: int
    releases: int
    data_bytes: int  # Of tensors, files and long strings.


def _dimensions(shape: ShapeLike) -> list[int]:
    sizes = [operator.index(size) for size in np.atleast_1d(np.array(shape, object))]
    if any(abs(size) >= 2**63 for size in sizes):
        raise BadArgumentError(f"the shape {sizes} is too large: it overflows 64 bits")
    return sizes


def words(command: str | Sequence[str]) -> list[str]:
    """A string, split as a shell would split it, or words that are split already."""
    return shlex.split(command) if isinstance(command, str) else list(command)


def paths(given: StrPath | Sequence[StrPath]) -> list[StrPath]:
    """One path or several, as a list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


class Session(_core.Session):
    """One session on one server, from `connect` or `local`.

    It is thread-safe, and operations run in the order that they were made. A method that does not
    wait raises only for what the client can see; a failure on the device is raised by the first
    waiting use of its result or, if that was dropped unused, by the thread's next wait.

    The session ends at `close`, at the end of a `with` block, or when it and all its values have
    died.
    """

    __slots__ = ("__weakref__", "_address", "_decoders", "_progress")

    def __init__(self, address: str, progress: Progress | None) -> None:
        super().__init__()
        self._address = address
        self._progress = progress
        # A character may be split between two pieces of output.
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {name: decoder("backslashreplace") for name in ("stdout", "stderr")}

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<farcall.Session {self._address}{' (closed)' if self._closed else ''}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be pickled or copied; connect again in each process")

    def close(self) -> None:
        """Ends the session at once: operations that have not finished are abandoned."""
        self._close()

    def sync(self) -> None:
        """Waits until every operation made so far has run.

        Raises the errors of those, of any thread, whose results were dropped unused.
        """
        self._sync()

    def cancel(self) -> None:
        """Fails every unfinished operation with `CancelledError`. The session goes on."""
        self._cancel()

    def info(self) -> ServerInfo:
        """The server's version, target, registered modules and sandbox. Waits."""
        return ServerInfo(**self._info())

    def devices(self) -> list[DeviceInfo]:
        """The CPU, and then the accelerators. Waits."""
        return [DeviceInfo(*device) for device in self._devices()]

    def usage(self) -> Usage:
        """What the server holds for this session. Waits."""
        return Usage(*self._usage())

    def load(
        self,
        module: StrPath,
        *more: StrPath,
        cc: str | Sequence[str] = (),
        cflags: str | Sequence[str] = (),
        sysroot: StrPath = "",
        headers: StrPath | Sequence[StrPath] = (),
        functions: str | Sequence[str] = (),
        wait: bool = True,
    ) -> Module:
        """Loads a module on the device.

        A string with no "/" or "." names a module that the server has registered. Anything else is
        a file here: one that a loader takes, or source or objects. Those, with `more` of them, are
        compiled and linked for the server's target. `cc`, `cflags` and `sysroot` adjust that as
        they do in the CLI; a string is split into words as a shell would split it.

        `headers` declare the functions of a library that has no debug information. `functions` are
        those that will be looked up, which matters only for static and inline ones in source that
        has variables.

        With `wait=False` a file's load is pipelined, and a failure is raised by its first use.
        """
        is_name = isinstance(module, str) and "/" not in module and "." not in module
        if is_name and not (more or cc or cflags or sysroot):
            return self._find(os.fspath(module))
        build = (words(cflags), words(cc), sysroot, paths(headers))
        return self._load(module, more, *build, texts(functions), wait)

    def load_from_folder(self, name: str) -> Module:
        """Loads a file of the session's folder; see `put_file`. Waits."""
        return self._load_from_folder(name)

    def load_from_device(
        self,
        path: StrPath,
        *,
        headers: StrPath | Sequence[StrPath] = (),
        cc: str | Sequence[str] = (),
        cflags: str | Sequence[str] = (),
        sysroot: StrPath = "",
    ) -> Module:
        """Loads a library that is already on the device, if the server's owner allows it. Waits.

        `headers` are files here that declare its functions. The rest say how to compile them.
        """
        return self._load_from_device(path, words(cflags), words(cc), sysroot, paths(headers))

    def tensor(self, data: Any, *, device: str = "cpu") -> Tensor:
        """Uploads a NumPy array, a DLPack tensor, or anything that `numpy.asarray` takes.

        Does not wait, and `data` may be changed as soon as this returns.
        """
        return self._upload(data if hasattr(data, "__dlpack__") else np.asarray(data), device)

    def empty(
        self, shape: ShapeLike, dtype: npt.DTypeLike = "float32", *, device: str = "cpu"
    ) -> Tensor:
        """An uninitialised tensor. Does not wait."""
        return self._empty(_dimensions(shape), DType(dtype), device)

    def full(
        self,
        shape: ShapeLike,
        value: complex,
        dtype: npt.DTypeLike = "float32",
        *,
        device: str = "cpu",
    ) -> Tensor:
        """A tensor that the device fills with `value`. Does not wait."""
        dtype = DType(dtype)
        element = np.empty(1, _arrays.numpy_dtype(dtype))
        try:
            element[...] = value
            if element.dtype.kind in "iu" and element.flat[0] != value:
                raise ValueError("it would be changed")
        except (OverflowError, TypeError, ValueError) as error:
            raise BadArgumentError(f"{value!r} is not a value of {dtype}: {error}") from None
        return self._full(_dimensions(shape), _arrays.view(element, dtype), device)

    def random(
        self,
        shape: ShapeLike,
        dtype: npt.DTypeLike = "float32",
        *,
        seed: int = 0,
        device: str = "cpu",
    ) -> Tensor:
        """A tensor that the device fills with floats in [-1, 1) or integers in [0, 100).

        A seed gives the same numbers on every device. Does not wait.
        """
        return self._random(_dimensions(shape), DType(dtype), seed % 2**64, device)

    def uniform(
        self,
        shape: ShapeLike,
        low: float,
        high: float,
        dtype: npt.DTypeLike = "float32",
        *,
        seed: int = 0,
        device: str = "cpu",
    ) -> Tensor:
        """Like `random`, with numbers from `low` to `high`. Both ends are included."""
        return self._uniform(_dimensions(shape), DType(dtype), low, high, seed % 2**64, device)

    def put_file(self, path: StrPath, name: str | None = None) -> None:
        """Sends a file to the session's folder, which is its code's working directory. Waits.

        By default the file keeps its name.
        """
        self._put_file(path, Path(path).name if name is None else name)

    def get_file(self, name: str, path: StrPath) -> None:
        """Fetches a file of the session's folder to `path`. Waits."""
        self._get_file(name, path)

    def list_files(self) -> dict[str, int]:
        """The name and size of each file in the session's folder. Waits."""
        return self._list_files()

    def remove_file(self, name: str) -> None:
        """Removes a file from the session's folder. Waits."""
        self._remove_file(name)

    # The extension calls these two, on a thread that is using the session.

    def _on_output(self, stream_name: str, data: bytes) -> None:
        text = self._decoders[stream_name].decode(data)
        if (stream := getattr(sys, stream_name)) is not None:
            stream.write(text)
            stream.flush()

    def _on_progress(self, done: int, total: int) -> None:
        if self._progress is not None:
            self._progress(done, total)


def connect(
    address: str,
    *,
    credentials: StrPath | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Session:
    """Opens a session on the server at HOST:PORT, HOST (port 9470) or unix:PATH.

    It does not wait, so an unreachable server is an `UnavailableError` from the first use that
    does. `timeout` limits each operation, in seconds from when it starts on the device.
    `progress(done, total)` is told of long transfers, in bytes.

    `credentials` is a client's folder, as `farcall keygen` makes them; by default it is
    $FARCALL_CREDENTIALS. $FARCALL_TOKEN takes the place of its token.

    With ssh://[USER@]HOST[:PORT], it starts a private server there, and waits for that.
    """
    session = Session(address, progress)
    session._connect(address, credentials or "", 0 if timeout is None else nanoseconds(timeout))
    return session


def local(
    *,
    timeout: float | None = None,
    progress: Progress | None = None,
    server: StrPath | None = None,
) -> Session:
    """Starts a private server on this machine, which ends with the session.

    `server` is the farcall-server program; by default, the one that comes with this package. The
    other options are those of `connect`.
    """
    session = Session("local", progress)
    program = _PREFIX / "bin/farcall-server" if server is None else server
    offer_runtimes()
    session._start(program, 0 if timeout is None else nanoseconds(timeout))
    return session
