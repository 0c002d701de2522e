"""Sessions, as `tvm.rpc` has them."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
import weakref
from pathlib import Path

import farcall
from _farcall_programs import tvm_folders
from farcall._session import StrPath
from farcall.tvm._tensors import DEVICE_TYPES, Device
from farcall.tvm._values import REGISTRY, Function, Module

# TVM links these on the device. Farcall links them here, so that the device needs no compiler.
_UNLINKED = (".tar", ".o")


def _remove_folder(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's folder alone.
        shutil.rmtree(folder, ignore_errors=True)


class RPCSession:
    """TVM's calls on `session`, a `farcall.Session`. `connect` and `LocalSession` make one."""

    def __init__(self, session: farcall.Session) -> None:
        self.session = session
        # A copy of each uploaded file that needs linking, as it was when it was sent.
        self._unlinked: dict[str, Path] = {}

    @functools.cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="farcall-tvm-")
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        return folder

    def upload(self, data: StrPath | bytes | bytearray, target: str | None = None) -> None:
        """Sends a file, or bytes, to the session's folder. By default a file keeps its name."""
        if isinstance(data, bytes | bytearray):
            if not target:
                raise farcall.BadArgumentError("to upload bytes, give a name for them as target")
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "data").write_bytes(data)
                self.upload(Path(folder, "data"), target)
            return
        name = target or Path(data).name
        self.session.put_file(data, name)
        self._forget(name)
        if name.lower().endswith(_UNLINKED):
            copy = Path(tempfile.mkdtemp(dir=self._scratch), Path(name).name)
            self._unlinked[name] = shutil.copyfile(data, copy)

    def download(self, path: str) -> bytearray:
        """The contents of a file in the session's folder."""
        with tempfile.TemporaryDirectory() as folder:
            self.session.get_file(path, Path(folder, "data"))
            return bytearray(Path(folder, "data").read_bytes())

    def remove(self, path: str) -> None:
        """Removes a file from the session's folder."""
        self.session.remove_file(path)
        self._forget(path)

    def _forget(self, name: str) -> None:
        if copy := self._unlinked.pop(name, None):
            shutil.rmtree(copy.parent)

    def listdir(self, path: str = "") -> str:
        """The names in the session's folder, joined by commas. It has no folders within it."""
        if Path(path) != Path():
            raise farcall.NotFoundError(f"the session has no folder {path!r}; list '.' instead")
        return ",".join(sorted(self.session.list_files()))

    def load_module(self, path: str) -> Module:
        """Loads a file that was uploaded. A .tar or .o is linked here, for the server's target."""
        if path in self._unlinked:
            headers = [f"-I{folder}" for folder in tvm_folders("include")]  # For generated C.
            return Module(self.session.load(self._unlinked[path], cflags=headers))
        return Module(self.session.load_from_folder(path))

    def get_function(self, name: str) -> Function:
        """A global function of TVM's runtime on the device."""
        return Module(self.session.load(REGISTRY)).get_function(name)

    def device(self, dev_type: str | int, dev_id: int = 0) -> Device:
        """A device, by the name or DLPack number of its kind. "llvm" and "c" mean the CPU."""
        name = {"llvm": "cpu", "c": "cpu", "cl": "opencl"}.get(str(dev_type), dev_type)
        for kind, number in DEVICE_TYPES.items():
            if name in (kind, number):
                return Device(self.session, kind, dev_id)
        raise farcall.BadArgumentError(
            f"{dev_type!r} is not a kind of device; use one of {', '.join(DEVICE_TYPES)}"
        )

    def cpu(self, dev_id: int = 0) -> Device:
        """The CPU."""
        return self.device("cpu", dev_id)

    def cuda(self, dev_id: int = 0) -> Device:
        """A CUDA device, if the server has it: see `Device.exist`."""
        return self.device("cuda", dev_id)

    def cl(self, dev_id: int = 0) -> Device:
        """An OpenCL device, if the server has it: see `Device.exist`."""
        return self.device("opencl", dev_id)

    def __repr__(self) -> str:
        return f"farcall.tvm.RPCSession({self.session!r})"


class LocalSession(RPCSession):
    """A session on a private server, which uses the TVM that is installed beside this package."""

    def __init__(self) -> None:
        super().__init__(farcall.local())


def host_and_port(host: str, port: int) -> str:
    is_ipv6 = ":" in host and not host.startswith("[")
    return f"[{host}]:{port}" if is_ipv6 else f"{host}:{port}"


def connect(
    url: str,
    port: int,
    key: str = "",
    session_timeout: float = 0,
    *,
    credentials: StrPath | None = None,
) -> RPCSession:
    """Connects to a Farcall server, and waits for its answer.

    `session_timeout`, in seconds, limits each operation rather than the session; 0 means no limit.
    Servers have no keys, so `key` is not used. `credentials` is that of `farcall.connect`.
    """
    session = farcall.connect(
        host_and_port(url, port), credentials=credentials, timeout=session_timeout or None
    )
    session.sync()
    return RPCSession(session)
