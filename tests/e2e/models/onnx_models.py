"""ONNX models from text, and ONNX Runtime's own Python package to compare with."""

import os
from pathlib import Path

import numpy as np
import onnx
from e2e.models.builder import WEIGHTS

# Its makers' builds report on their use over the network, unless they are told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.set_default_logger_severity(4)

RUNTIME_FOLDER = Path(onnxruntime.__file__).parent / "capi"


def parse(text, **weights):
    """A graph in ONNX's text syntax, with these initializers."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> {text}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def save(model, path, **options):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **options)
    return path


def network(weights=WEIGHTS):
    """The twin of builder.py's `network`."""
    text = """net (float[batch, 4] x) => (float[batch, 3] scores, float[batch, 3] negated) {
        dense = MatMul(x, w)
        relu = Relu(dense)
        negated = Neg(dense)
        scores = Softmax(relu)
    }"""
    return parse(text, w=np.ascontiguousarray(weights.T))


def runtime_session(model, threads=1):
    """`model` is a path or a file's bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
