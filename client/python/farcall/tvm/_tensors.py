"""Devices and tensors, as `tvm.runtime` has them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import farcall
from farcall._arrays import Array, numpy_dtype

# DLPack's number for each kind of device that TVM's sessions name.
DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "rocm": 10}


@dataclasses.dataclass(frozen=True)
class Device:
    """A device of one session, from `RPCSession.cpu` and its like."""

    session: farcall.Session
    type: str
    index: int

    @classmethod
    def _named(cls, session: farcall.Session, name: farcall.Device) -> Device:
        kind, _, index = name.partition(":")
        return cls(session, kind, int(index or 0))

    @property
    def _name(self) -> farcall.Device:
        return farcall.Device(f"{self.type}:{self.index}")

    @property
    def exist(self) -> bool:
        """Whether the server has the device."""
        return any(each.device == self._name for each in self.session.devices())

    def dlpack_device_type(self) -> int:
        """DLPack's number for the kind of device."""
        return DEVICE_TYPES[self.type]

    def sync(self) -> None:
        """Waits until all the session's work has run."""
        self.session.sync()

    def __repr__(self) -> str:
        return f"{self.type}:{self.index}"


def remote_device(device: object) -> Device:
    """Refuses what is not a session's device, such as `tvm.cpu()`."""
    if isinstance(device, Device):
        return device
    raise farcall.BadArgumentError(
        f"the device must come from a Farcall session, as remote.cpu() does, but is {device!r}"
    )


class Tensor:
    """A tensor on the device. `remote` is the `farcall.Tensor`."""

    def __init__(self, remote: farcall.Tensor) -> None:
        self.remote = remote

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self.remote.shape

    @property
    def dtype(self) -> farcall.DType:
        """The type of the elements, which is also its name."""
        return self.remote.dtype

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return Device._named(self.remote.session, self.remote.device)

    def numpy(self) -> Array:
        """Downloads the tensor."""
        return self.remote.numpy()

    def copyfrom(self, source_array: Any) -> Tensor:
        """Overwrites the tensor with one of its shape, cast to its dtype, and returns it."""
        self.remote.copy_from(np.asarray(_readable(source_array), numpy_dtype(self.dtype).base))
        return self

    def copyto(self, target: Any) -> Any:
        """Copies into a tensor, ours or TVM's, or to a new one on a device. Returns the copy."""
        if hasattr(target, "copyfrom"):
            return target.copyfrom(self.numpy())
        return empty(self.shape, self.dtype, target).copyfrom(self)

    def __repr__(self) -> str:
        return f"<farcall.tvm.Tensor {self.dtype}{list(self.shape)} on {self.device}>"


def _readable(source: Any) -> Any:
    """Downloads one of our tensors, and reads one of TVM's."""
    return source.numpy() if hasattr(source, "numpy") else source


def tensor(arr: Any, device: Device) -> Tensor:
    """Uploads an array, as `tvm.runtime.tensor` does."""
    device = remote_device(device)
    return Tensor(device.session.tensor(_readable(arr), device=device._name))


def empty(shape: Sequence[int], dtype: Any = "float32", device: Device | None = None) -> Tensor:
    """An uninitialised tensor, as from `tvm.runtime.empty`. `device` must be given."""
    device = remote_device(device)
    # TVM's dtypes print as their names, and NumPy's scalar types do not.
    name = dtype if isinstance(dtype, type) else str(dtype)
    return Tensor(device.session.empty([int(size) for size in shape], name, device=device._name))
