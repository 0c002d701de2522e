"""Dtypes and devices, and the meeting of Farcall's tensors with NumPy's and DLPack's."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from farcall import _core
from farcall._errors import BadArgumentError, UnsupportedError

Array: TypeAlias = npt.NDArray[Any]

# The newest DLPack whose tensors the extension reads.
_DLPACK_VERSION = (1, 1)

# By the start of a dtype's name, because ml_dtypes' scalars have none of NumPy's abstract bases.
_SCALARS: dict[str, type] = {
    "bool": bool,
    "int": int,
    "uint": int,
    "float": float,
    "bfloat": float,
    "complex": complex,
}


class DType(str):
    """An element type, which is also its name: "float32", "bfloat16", "int8x4".

    It is made from a name, long or short ("f32"), or from a NumPy dtype or scalar type. As an
    argument it arrives as a dtype, where a plain string arrives as text.
    """

    __slots__ = ()

    def __new__(cls, dtype: npt.DTypeLike) -> DType:
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        return super().__new__(cls, _core.parse_dtype(name)[0])

    @property
    def itemsize(self) -> int:
        """The bytes in one element, all lanes included."""
        _, bits, lanes = _core.parse_dtype(self)
        return bits // 8 * lanes

    @property
    def lanes(self) -> int:
        """The numbers in one element: 4 for "int8x4"."""
        return _core.parse_dtype(self)[2]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type) and issubclass(other, np.generic):
            other = np.dtype(other)
        return super().__eq__(other.name if isinstance(other, np.dtype) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        return f"farcall.DType({str(self)!r})"


class Device(str):
    """A device of the server, which is also its name: "cpu", "cuda:0", "opencl:1".

    As an argument it arrives as a device, where a plain string arrives as text.
    """

    __slots__ = ()

    def __new__(cls, name: str) -> Device:
        return super().__new__(cls, _core.parse_device(name))

    def __repr__(self) -> str:
        return f"farcall.Device({str(self)!r})"


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """NumPy's dtype for an element. That of a vector adds an axis to the arrays made with it."""
    scalar = dtype.removesuffix(f"x{dtype.lanes}") if dtype.lanes > 1 else str(dtype)
    if scalar.startswith(("bfloat", "float8")):
        try:
            import ml_dtypes  # noqa: F401 - importing it teaches NumPy the names.
        except ImportError:
            raise UnsupportedError(
                f"NumPy has no {scalar} of its own; run 'pip install ml_dtypes'"
            ) from None
    return np.dtype((scalar, (dtype.lanes,))) if dtype.lanes > 1 else np.dtype(scalar)


def from_bytes(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The array over the bytes of a tensor that has been downloaded."""
    return np.ndarray(shape, numpy_dtype(dtype), data)


def is_exportable(array: Array) -> bool:
    """Whether DLPack can describe the array's memory as it lies."""
    whole_steps = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.dtype.isnative and whole_steps


def view(array: Array, dtype: DType | None = None) -> _core.View:
    """The array as a local tensor. With a vector `dtype`, its last axis is the lanes."""
    own = DType(array.dtype)
    if dtype is not None and dtype.lanes > 1:
        element = numpy_dtype(dtype)
        if own != element.base or array.shape[-1:] != element.shape:
            raise BadArgumentError(
                f"a tensor of {dtype} takes an array of {element.base} whose last axis is "
                f"{dtype.lanes}, not {own}{list(array.shape)}"
            )
        array, own = np.ascontiguousarray(array), dtype
    if not is_exportable(array):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.isbuiltin == 2:  # One of ml_dtypes', which NumPy will not export.
        array = array.view(f"u{array.itemsize}")
    return _core.View(array, own)


def _holds_strings(array: Array) -> bool:
    """LiteRT's and ONNX Runtime's own packages give strings in arrays of objects."""
    if array.dtype.kind == "O":
        return all(isinstance(item, str | bytes) for item in array.flat)
    return array.dtype.kind in "SUT"


def simplify(value: Any) -> object:
    """Turns an argument that the extension does not know into one that it does."""
    if isinstance(value, np.ndarray) and _holds_strings(value):
        return value.tolist()  # No tensor holds strings.
    if isinstance(value, np.ndarray):
        return view(np.asarray(value))
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return DType(value)
    if isinstance(value, np.generic):
        for prefix, plain in _SCALARS.items():
            if value.dtype.name.startswith(prefix):
                return plain(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if hasattr(type(value), "__dlpack__"):
        try:
            return _core.View(value.__dlpack__(max_version=_DLPACK_VERSION))
        except TypeError:  # The protocol's way to find a producer from before DLPack 1.
            return _core.View(value.__dlpack__())
    raise BadArgumentError(
        f"a {type(value).__qualname__} cannot be sent; pass None, a number, str or "
        "bytes, a NumPy or DLPack tensor, a value of this session, or a list, tuple or dict of them"
    )
