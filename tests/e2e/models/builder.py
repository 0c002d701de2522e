"""Small models, written with the two formats' own generated schemas, and LiteRT's interpreter."""

import warnings

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter
from circle_schema.v0_10 import circle


class Model:
    """Tensors and operators go into the latest subgraph. Other fields are keywords."""

    def __init__(self, format="tflite"):
        self.format = format
        self.root = self.new("Model", version=3 if format == "tflite" else 0)
        self.root.buffers = [self.new("Buffer")]
        self.root.operatorCodes, self.root.subgraphs, self.root.signatureDefs = [], [], []
        self.subgraph()

    def new(self, table, **fields):
        made = getattr(tflite if self.format == "tflite" else getattr(circle, table), table + "T")()
        for name, value in fields.items():
            assert hasattr(made, name), name
            setattr(made, name, value)
        return made

    def code(self, enumeration, case):
        if self.format == "tflite":
            return getattr(getattr(tflite, enumeration), case)
        return getattr(getattr(getattr(circle, enumeration), enumeration), case)

    def subgraph(self):
        self.graph = self.new("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.root.subgraphs.append(self.graph)

    def tensor(self, name, shape, dtype="float32", scale=None, zero=0, **fields):
        """-1 in `shape` is dynamic, and None is an unknown rank."""
        made = self.new("Tensor", name=name, type=self.code("TensorType", dtype.upper()), **fields)
        if shape is not None:
            made.shape, made.hasRank = [abs(size) for size in shape], True
            made.shapeSignature = list(shape) if -1 in shape else None
        if scale is not None:
            made.quantization = self.new("QuantizationParameters", scale=[scale], zeroPoint=[zero])
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def input(self, *args, **options):
        self.graph.inputs.append(self.tensor(*args, **options))
        return self.graph.inputs[-1]

    def constant(self, name, array, **options):
        self.root.buffers.append(self.new("Buffer", data=np.frombuffer(array.tobytes(), "uint8")))
        buffer = len(self.root.buffers) - 1
        return self.tensor(name, array.shape, array.dtype.name, buffer=buffer, **options)

    def op(self, name, inputs, *outputs, options=None, version=1, custom=None):
        code = self.code("BuiltinOperator", name)
        self.root.operatorCodes.append(
            self.new(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                version=version,
                customCode=custom,
            )
        )
        index = len(self.root.operatorCodes) - 1
        made = self.new("Operator", opcodeIndex=index, inputs=inputs, outputs=list(outputs))
        if options is not None:
            made.builtinOptions = options
            made.builtinOptionsType = self.code("BuiltinOptions", type(options).__name__[:-1])
        self.graph.operators.append(made)
        return outputs[0] if outputs else None

    def returns(self, *outputs):
        self.graph.outputs = list(outputs)
        return self

    def signature(self, key, inputs, outputs):
        def maps(names):
            return [self.new("TensorMap", name=name, tensorIndex=i) for name, i in names.items()]

        made = self.new("SignatureDef", inputs=maps(inputs), outputs=maps(outputs))
        made.signatureKey, made.subgraphIndex = key, len(self.root.subgraphs) - 1
        self.root.signatureDefs.append(made)

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"TFL3" if self.format == "tflite" else b"CIR0")
        return bytes(builder.Output())

    def save(self, folder, stem="model"):
        path = folder / f"{stem}.{self.format}"
        path.write_bytes(self.bytes())
        return path


WEIGHTS = np.random.default_rng(0).standard_normal((3, 4), "float32")


def network(format="tflite", batch=-1):
    """x -> dense -> relu -> softmax. It returns the softmax, then the dense layer's negation."""
    m = Model(format)
    x = m.input("serving_default_x:0", [batch, 4])
    dense = m.op(
        "FULLY_CONNECTED",
        [x, m.constant("w", WEIGHTS), -1],
        m.tensor("net/dense", [batch, 3]),
        options=m.new("FullyConnectedOptions"),
    )
    relu = m.op("RELU", [dense], m.tensor("net/relu", [batch, 3]))
    negated = m.op("NEG", [dense], m.tensor("Call:0", [batch, 3]))
    softmax = m.new("SoftmaxOptions", beta=1.0)
    scores = m.op("SOFTMAX", [relu], m.tensor("Call:1", [batch, 3]), options=softmax)
    m.signature("serving_default", {"x": x}, {"negated": negated, "scores": scores})
    return m.returns(scores, negated)


def network_values(x):
    """What `network` computes, by NumPy."""
    dense = x @ WEIGHTS.T
    relu = np.maximum(dense, 0)
    scores = np.exp(relu) / np.exp(relu).sum(1, keepdims=True)
    return {"dense": dense, "relu": relu, "negated": -dense, "scores": scores}


def quantized():
    """In int8: twice = x + x, and y = twice + x."""
    m = Model()
    x = m.input("x", [-1, 4], "int8", scale=0.5, zero=-3)
    twice = m.op("ADD", [x, x], m.tensor("twice", [-1, 4], "int8", scale=1.0, zero=5))
    return m.returns(m.op("ADD", [twice, x], m.tensor("y", [-1, 4], "int8", scale=1.5, zero=10)))


def interpret(path, *inputs, keep_all=False):
    """LiteRT's Python interpreter, after a run."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
        interpreter = Interpreter(str(path), experimental_preserve_all_tensors=keep_all)
    ports = interpreter.get_input_details()
    for port, array in zip(ports, inputs, strict=True):
        interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in zip(ports, inputs, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return interpreter


def assert_agrees(actual, expected):
    """Integers within 1, and floats within 1e-5 of the largest."""
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    allowed = 1 if expected.dtype.kind in "iu" else 1e-5 * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=allowed)
