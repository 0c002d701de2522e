"""Calls users' Python functions for Farcall: references on the client, and modules on the device.

Farcall's programs carry this text, and run it in the user's own Python. So it needs only the
standard library of Python 3.8. bridge.h gives the format of the values.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import io
import itertools
import linecache
import os
import struct
import sys
import traceback
import types
import zlib
from typing import Any, Callable, Tuple

Function = Callable[..., Any]
Shape = Tuple[int, ...]

# For a Python without NumPy, whose functions get a memoryview of one of these formats.
FORMATS = {"bool": "?", "float32": "f", "float64": "d"}
FORMATS.update({f"int{8 << i}": letter for i, letter in enumerate("bhiq")})
FORMATS.update({f"uint{8 << i}": letter for i, letter in enumerate("BHIQ")})
# A larger array among a module's globals is not watched for changes.
MOST_WATCHED_BYTES = 64 << 10
MOST_WATCHED_ITEMS = 1000

_module_numbers = itertools.count()


class Refusal(Exception):
    """A failure that is not the user's own exception. Its kind is an error's name in JSON."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def explain(error: BaseException) -> tuple[str, str]:
    """The kind and the message to fail with. The traceback has only the user's frames."""
    if isinstance(error, Refusal):
        return error.kind, str(error)
    own_file = explain.__code__.co_filename
    frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename != own_file]
    lines = traceback.format_exception_only(type(error), error) + traceback.format_list(frames)
    return "raised", "".join(lines).rstrip()


def attempt(body: Function, *arguments: object) -> bytes:
    """Encodes (None, the result), or else the error's kind and message."""
    try:
        return encode((None, body(*arguments)))
    except (Exception, SystemExit) as error:
        return encode(explain(error))


def split_lanes(dtype: str, shape: Shape) -> tuple[str, Shape]:
    """A vector's lanes become a last axis."""
    scalar, _, lanes = dtype.rpartition("x")
    if lanes.isdigit() and not scalar.endswith("comple"):
        return scalar, (*shape, int(lanes))
    return dtype, shape


def array_over(buffer: Any, dtype: str, shape: Shape, for_torch: bool) -> Any:
    """An array that shares the memory of a writable buffer."""
    dtype, shape = split_lanes(dtype, shape)
    if for_torch:
        torch = importlib.import_module("torch")

        if 0 in shape:
            return torch.empty(shape, dtype=getattr(torch, dtype))
        return torch.frombuffer(buffer, dtype=getattr(torch, dtype)).reshape(shape)
    if "numpy" not in sys.modules and importlib.util.find_spec("numpy") is None:
        if dtype not in FORMATS or 0 in shape:
            raise Refusal(
                "unsupported", f"{dtype}{list(shape)} needs NumPy; run 'pip install numpy'"
            )
        letter: Any = FORMATS[dtype]
        return memoryview(buffer).cast("B").cast(letter, shape)
    import numpy

    if dtype.startswith(("bfloat", "float8")):
        if importlib.util.find_spec("ml_dtypes") is None:
            raise Refusal("unsupported", f"NumPy has no {dtype}; run 'pip install ml_dtypes'")
        importlib.import_module("ml_dtypes")  # It teaches NumPy the names.
    return numpy.ndarray(shape, dtype, buffer)


def contents_of(value: Any) -> tuple[str, Shape, bytes]:
    """The dtype, shape and bytes of any kind of array."""
    if isinstance(value, memoryview):
        names = [name for name, letter in FORMATS.items() if letter == value.format]
        return names[0] if names else value.format, value.shape or (), value.tobytes()
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        flat = value.detach().cpu().resolve_conj().reshape(-1).contiguous()
        data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
        return str(value.dtype).rpartition(".")[2], value.shape, data
    if not hasattr(value, "__array__") and not hasattr(value, "__dlpack__"):
        raise Refusal("bad_argument", f"a {type(value).__qualname__} cannot be a result")
    import numpy

    array = numpy.asarray(value) if hasattr(value, "__array__") else numpy.from_dlpack(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.dtype.name, array.shape, array.tobytes()


def encode(value: object) -> bytes:
    parts: list[bytes | bytearray] = []

    def add_text(data: str | bytes | bytearray) -> None:
        if isinstance(data, str):
            data = data.encode(errors="surrogateescape")
        parts.extend((struct.pack("<Q", len(data)), data))

    def add(value: Any) -> None:
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(value, numpy.generic):
            value = value.item()
        if value is None or isinstance(value, bool):
            parts.append({None: b"N", True: b"T", False: b"F"}[value])
        elif isinstance(value, int):
            if not -(2**63) <= value < 2**64:
                raise Refusal("bad_argument", "an int is out of range for i64 and u64")
            parts.append(
                struct.pack("<cq", b"i", value)
                if value < 2**63
                else struct.pack("<cQ", b"u", value)
            )
        elif isinstance(value, float):
            parts.append(struct.pack("<cd", b"f", value))
        elif isinstance(value, complex):
            parts.append(struct.pack("<cdd", b"c", value.real, value.imag))
        elif isinstance(value, (str, bytes, bytearray)):
            parts.append(b"s" if isinstance(value, str) else b"b")
            add_text(value)
        elif isinstance(value, (list, tuple)):
            parts.append(struct.pack("<cQ", b"l" if isinstance(value, list) else b"t", len(value)))
            for item in value:
                add(item)
        elif isinstance(value, dict):
            parts.append(struct.pack("<cQ", b"m", len(value)))
            for key, item in value.items():
                add_text(str(key))
                add(item)
        else:
            dtype, shape, data = contents_of(value)
            parts.append(b"a")
            add_text(dtype)
            parts.append(struct.pack(f"<{1 + len(shape)}q", len(shape), *shape))
            add_text(data)

    add(value)
    return b"".join(parts)


def decode(data: bytes, make_tensor: Function) -> Any:
    """`make_tensor` gets a dtype, a shape, and the data or where that is."""
    stream = io.BytesIO(data)

    def numbers(letters: str) -> tuple[Any, ...]:
        return struct.unpack("<" + letters, stream.read(8 * len(letters)))

    def count() -> int:
        return int(numbers("Q")[0])

    def raw() -> bytes:
        return stream.read(count())

    def text() -> str:
        return raw().decode(errors="surrogateescape")

    readers: dict[bytes, Function] = {
        b"N": lambda: None,
        b"T": lambda: True,
        b"F": lambda: False,
        b"i": lambda: numbers("q")[0],
        b"u": count,
        b"f": lambda: numbers("d")[0],
        b"c": lambda: complex(*numbers("dd")),
        b"s": text,
        b"b": raw,
        b"l": lambda: [value() for _ in range(count())],
        b"t": lambda: tuple(value() for _ in range(count())),
        b"m": lambda: {text(): value() for _ in range(count())},
        b"a": lambda: make_tensor(text(), numbers("q" * count()), raw()),
        b"r": lambda: make_tensor(text(), numbers("q" * count()), numbers("qqQQ")),
    }

    def value() -> Any:
        return readers[stream.read(1)]()

    return value()


def parameters_of(function: Function) -> list[inspect.Parameter]:
    """Those that can be passed by position. Empty if Python cannot tell."""
    with contextlib.suppress(TypeError, ValueError):
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
        return [
            one for one in found if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
    return []


def required_names(function: Function) -> list[str]:
    """A name that a signature could not have is left empty."""
    required = [one.name for one in parameters_of(function) if one.default is one.empty]
    return [name if name.isascii() else "" for name in required]


def is_torchs(value: object) -> bool:
    """Whether it is PyTorch itself, a part of it, or made from one of its classes."""
    if "torch" not in sys.modules:
        return False
    value = getattr(value, "__objclass__", value)  # The class of a method that is written in C.
    own = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", None)
    homes = [own, *(base.__module__ for base in type(value).__mro__)]
    return any(str(home).partition(".")[0] == "torch" for home in homes)


def wants_torch(function: Function) -> bool:
    """Whether it gets PyTorch's tensors in place of NumPy's arrays."""
    annotations = " ".join(str(one.annotation) for one in parameters_of(function)).lower()
    if "tensor" in annotations or "ndarray" in annotations:
        return "ndarray" not in annotations
    plain = inspect.unwrap(getattr(function, "func", function))
    if is_torchs(plain) or not hasattr(plain, "__code__"):
        return is_torchs(plain)
    if {"np", "numpy", "from_numpy", "as_tensor"}.intersection(plain.__code__.co_names):
        return False
    visible = [*plain.__globals__.values(), *inspect.getclosurevars(plain).nonlocals.values()]
    return any(map(is_torchs, visible))


def load_source(name: str, source: bytes) -> types.ModuleType:
    """Runs a file's code as a new module, which shares nothing with an earlier one of that name."""
    module = types.ModuleType(f"farcall_module_{next(_module_numbers)}")
    module.__file__ = name
    try:
        text = importlib.util.decode_source(source)
        # For tracebacks and inspect.getsource, where the file itself is on another machine.
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        sys.modules[module.__name__] = module
        exec(compile(text, name, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        sys.modules.pop(module.__name__, None)
        message = f"{name} does not load in {sys.executable}: {explain(error)[1]}"
        if isinstance(error, ModuleNotFoundError):
            raise Refusal("unsupported", f"{message}\nInstall it for that Python") from None
        raise Refusal("bad_module", message) from None
    return module


def function_names(module: types.ModuleType) -> list[str]:
    """What the file defines itself. Anything else that it can call is found too, but not listed."""
    return sorted(
        name
        for name, value in vars(module).items()
        if callable(value)
        and not name.startswith("_")
        and getattr(value, "__module__", None) == module.__name__
    )


class Reference:
    """A function on the client. Both methods give what `attempt` does."""

    def __init__(self, function: Function, name: str = "") -> None:
        self.function = function
        self.name = name or getattr(function, "__name__", "")

    def describe(self) -> bytes:
        name = self.name if self.name.isascii() and self.name.isidentifier() else ""
        return attempt(lambda: (name, required_names(self.function)))

    def call(self, data: bytes) -> bytes:
        return attempt(self._call, data)

    def _call(self, data: bytes) -> object:
        for_torch = wants_torch(self.function)
        buffers: list[tuple[bytes, bytearray]] = []

        def make_tensor(dtype: str, shape: Shape, contents: bytes) -> Any:
            buffers.append((contents, bytearray(contents)))
            return array_over(buffers[-1][1], dtype, shape, for_torch)

        result = self.function(*decode(data, make_tensor))
        return result, [None if after == before else after for before, after in buffers]


def serve(path: str, name: str) -> None:
    """Runs a file's function as a Reference, for the parent process, on descriptor 3."""
    os.set_inheritable(3, False)
    requests, replies = os.fdopen(3, "rb"), os.fdopen(os.dup(3), "wb")

    def reply(data: bytes) -> None:
        sys.stdout.flush()
        replies.writelines((struct.pack("<Q", len(data)), data))
        replies.flush()

    sys.argv[:] = [path]
    sys.path[0] = os.path.dirname(os.path.abspath(path))
    try:
        with open(path, "rb") as file:
            module = load_source(path, file.read())
        if not callable(getattr(module, name, None)):
            has = ", ".join(function_names(module)) or "none"
            raise Refusal("not_found", f"{path} has no function '{name}'; it has {has}")
    except (Refusal, OSError) as error:
        return reply(encode(explain(error)))
    reference = Reference(getattr(module, name), name)
    reply(reference.describe())
    while header := requests.read(8):
        reply(reference.call(requests.read(*struct.unpack("<Q", header))))


class SharedTensor:
    """A tensor of the worker, for any library's `from_dlpack`."""

    def __init__(self, dtype: str, shape: Shape, device: tuple[int, int], export: Function) -> None:
        self.dtype, self.shape = dtype, shape
        self._device, self._export = device, export

    def __dlpack__(self, **_: object) -> object:
        return self._export()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


def start_worker() -> bytes:
    """Makes this Python the worker's, and gives its version."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        unbuffered = io.FileIO(number, "w", closefd=False)
        stream = io.TextIOWrapper(unbuffered, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)
    sys.dont_write_bytecode = True
    sys.path.append(os.getcwd())
    return encode(sys.version.split()[0])


def explain_raised(error: BaseException) -> bytes:
    return encode(explain(error))


class Module:
    """A module in the worker. Its methods raise, or give what `encode` does."""

    def __init__(self, name: bytes, source: bytes) -> None:
        importlib.invalidate_caches()  # The session's folder may have gained a file.
        self.module = load_source(os.fsdecode(name), source)
        self.state = self._state()

    def __del__(self) -> None:
        if hasattr(self, "module"):
            sys.modules.pop(self.module.__name__, None)

    def names(self) -> bytes:
        return encode(function_names(self.module))

    def describe(self, name: bytes) -> bytes:
        """The function's own signature and the names that it requires, or None if it is absent."""
        function = getattr(self.module, os.fsdecode(name), None)
        if not callable(function):
            return encode(None)
        signature = getattr(function, "signature", "")
        return encode((signature if isinstance(signature, str) else "", required_names(function)))

    def function(self, name: bytes) -> object:
        return getattr(self.module, os.fsdecode(name))

    def has_changed(self) -> bytes:
        before, self.state = self.state, self._state()
        return encode(before != self.state)

    def _state(self) -> object:
        """Tells a global that was assigned to, and a container or small array that was changed."""

        def summary(value: object) -> object:
            return repr(value) if isinstance(value, (float, complex)) else id(value)

        def contents(value: Any) -> object:
            if isinstance(value, (dict, list, set)):
                items = value.values() if isinstance(value, dict) else value
                return len(value), [*map(summary, itertools.islice(items, MOST_WATCHED_ITEMS))]
            is_array = isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))
            return is_array and value.nbytes <= MOST_WATCHED_BYTES and zlib.crc32(value.tobytes())

        variables = [item for item in vars(self.module).items() if not item[0].startswith("__")]
        return [(name, summary(value), contents(value)) for name, value in variables]


def share_arguments(function: Function, data: bytes, exports: tuple[Function, ...]) -> Any:
    """Each of `exports` keeps one of the tensors alive, and gives it as a DLPack capsule."""
    for_torch = wants_torch(function)
    remaining = iter(exports)

    def make_tensor(dtype: str, shape: Shape, place: tuple[int, int, int, int]) -> Any:
        device_type, device_id, address, length = place
        shared = SharedTensor(dtype, shape, (device_type, device_id), next(remaining))
        if for_torch and device_type in (1, 2):  # The CPU, and CUDA.
            return importlib.import_module("torch.utils.dlpack").from_dlpack(shared._export())
        if device_type != 1:
            return shared
        # Before 2.2, numpy.from_dlpack gives only arrays that cannot be written to.
        import ctypes

        buffer: Any = (ctypes.c_char * length).from_address(address)
        buffer.owner = shared
        return array_over(buffer, dtype, shape, for_torch=False)

    return decode(data, make_tensor)


if __name__ == "__main__":
    serve(*sys.argv[1:])
