"""What the tests compile with TVM. Importing this skips a test file if TVM is absent."""

import numpy as np
import pytest

tvm = pytest.importorskip("tvm", reason="apache-tvm is not installed")

from tvm import relax, te, topi  # noqa: E402
from tvm.script import tirx as T  # noqa: E402


def module_of(name, *tensors):
    return tvm.IRModule({name: te.create_prim_func(tensors).with_attr("global_symbol", name)})


def export(module, path, target="llvm"):
    tvm.compile(module, target=target).export_library(str(path))
    return path


def add(amount=1.0, size=1024):
    """add(a, b): b = a + amount. The size may be a variable."""
    a = te.placeholder((size,), name="a")
    return module_of("add", a, te.compute((size,), lambda i: a[i] + amount, name="b"))


def matmul(size=64):
    a, b = te.placeholder((size, size), name="a"), te.placeholder((size, size), name="b")
    k = te.reduce_axis((0, size), name="k")
    c = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    return module_of("main", a, b, c)


def parallel_matmul():
    schedule = tvm.s_tir.Schedule(matmul())
    i, j, k = schedule.get_loops(schedule.get_sblock("c"))
    outer, lanes = schedule.split(j, [None, 8])
    schedule.reorder(i, outer, k, lanes)
    schedule.parallel(i)
    schedule.vectorize(lanes)
    return schedule.mod


def reversed_squares(size=65536):
    """Its temporary is too large for the stack, so it comes from the runtime's workspace."""
    a = te.placeholder((size,), name="a")
    squares = te.compute((size,), lambda i: a[i] * a[i], name="squares")
    return module_of("main", a, te.compute((size,), lambda i: squares[size - 1 - i], name="b"))


def sort(size=100):
    """It leaves the work to tvm.contrib.sort.sort, which it looks up by name."""
    a = te.placeholder((size,), name="a")
    return module_of("main", a, topi.sort(a))


@T.prim_func(s_tir=True)
def answer() -> T.int32:
    return 42


@T.prim_func(s_tir=True)
def count(calls: T.Buffer((1,), "int32")):
    calls[0] = calls[0] + 1


def calling(name, argument):
    """A kernel of one tensor that calls a function of the C library, such as raise or sleep."""

    @T.prim_func(s_tir=True)
    def main(a: T.Buffer((4,), "float32")):
        T.call_extern("int32", name, argument)

    return main


class Network:
    """Two dense layers over a batch of any size. One weight is a parameter, and one a constant."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.w1 = random.standard_normal((16, 32), "float32")
        self.w2 = random.standard_normal((32, 10), "float32")

    def module(self):
        x = relax.Var("x", relax.TensorType([tvm.tirx.Var("batch", "int64"), 16], "float32"))
        w1 = relax.Var("w1", relax.TensorType([16, 32], "float32"))
        builder = relax.BlockBuilder()
        with builder.function("main", [x, w1]):
            hidden = builder.emit(relax.op.nn.relu(relax.op.matmul(x, w1)))
            scores = builder.emit(relax.op.matmul(hidden, relax.const(self.w2)))
            builder.emit_func_output(
                relax.Tuple([builder.emit(relax.op.nn.softmax(scores)), hidden])
            )
        shape = relax.Var("shape", relax.ShapeType([tvm.tirx.Var("n", "int64"), 2]))
        with builder.function("ones", [shape]):
            builder.emit_func_output(relax.op.ones(relax.ShapeExpr(shape.ty.values), "float32"))
        return builder.get()

    def expected(self, x):
        hidden = np.maximum(x @ self.w1, 0)
        scores = hidden @ self.w2
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True), hidden
