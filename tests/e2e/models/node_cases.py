"""Runs one of ONNX's own tests of an operator, through Farcall or on ONNX Runtime directly."""

import ctypes
import warnings

import numpy as np
import onnx
from e2e.models.onnx_models import onnxruntime, runtime_session
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import farcall

# Farcall passes each of these in a byte.
NARROW = {"int4": "int8", "int2": "int8", "uint4": "uint8", "uint2": "uint8"}


def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return list(load_model_tests(kind="node"))


def as_arrays(value):
    if isinstance(value, list):
        return [as_arrays(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value if value is None else np.asarray(value)


def check(case, run):
    """Raises unless `run(inputs, expected)` passes by ONNX's own rule."""
    for inputs, outputs in case.data_sets:
        expected = as_arrays(list(outputs))
        with np.errstate(all="ignore"):
            actual = run(as_arrays(list(inputs)), expected)
            Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)


def to_farcall(value):
    if isinstance(value, list):
        return [to_farcall(item) for item in value]
    if value is not None and value.dtype.name == "float4_e2m1fn":
        return value.view("uint8")
    return value if value is None else value.astype(NARROW.get(value.dtype.name, value.dtype))


def from_farcall(value, like):
    if isinstance(like, list):
        return [from_farcall(*pair) for pair in zip(value, like, strict=True)]
    if like is None:
        return value
    if not isinstance(value, farcall.Tensor):
        strings = np.array(value, object)
        return strings if strings.size else strings.reshape(like.shape)  # A list hides those axes.
    array = value.numpy()
    if like.dtype.name == "float4_e2m1fn":
        return array.view(like.dtype)
    return array.astype(like.dtype) if NARROW.get(like.dtype.name) == array.dtype.name else array


def check_through_farcall(session, case, folder):
    path = folder / "case.onnx"
    path.write_bytes(case.model.SerializeToString())
    main = session.load(path)["main"]

    def run(inputs, expected):
        results = main(*to_farcall(inputs))
        return from_farcall(results if isinstance(results, tuple) else [results], expected)

    check(case, run)


def is_foreign(value):
    """Whether it has one of ml_dtypes' types, which the runtime's `run` cannot pass."""
    return isinstance(value, np.ndarray) and value.dtype.isbuiltin == 2


def to_runtime(array):
    if not is_foreign(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(array.copy())
    packed = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(array.shape), packed.data_type)
    ctypes.memmove(value.data_ptr(), packed.raw_data, len(packed.raw_data))
    return value


def from_runtime(value, like):
    if not is_foreign(like):
        return value.numpy()
    packed = onnx.TensorProto(data_type=value.element_type(), dims=value.shape())
    packed.raw_data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return onnx.numpy_helper.to_array(packed)


def check_directly(case):
    runtime = runtime_session(case.model.SerializeToString())
    names = [value.name for value in case.model.graph.input]

    def run(inputs, expected):
        if not any(map(is_foreign, inputs + expected)):
            return runtime.run(None, dict(zip(names, inputs, strict=True)))
        feeds = dict(zip(names, map(to_runtime, inputs), strict=True))
        results = runtime.run_with_ort_values(None, feeds)
        return [from_runtime(*pair) for pair in zip(results, expected, strict=True)]

    check(case, run)
