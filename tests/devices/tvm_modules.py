"""Writes add_one(a, b) for CUDA, in both of the forms that TVM exports.

    tvm_modules.py FOLDER

tvm_source.so holds CUDA source, as from a machine with no driver. tvm_compiled.so holds what nvcc
made of that. TVM compiles only where it can open a driver, for which the stand-in will do.
"""

import os
import sys
from pathlib import Path

import tvm
from tvm import te
from tvm.support import nvcc


def compile_for_any_gpu(code):
    """TVM's own callback leaves out the PTX, so only one generation of GPU could load its code."""
    arch = ["-gencode", "arch=compute_75,code=[sm_75,compute_75]"]
    return nvcc.compile_cuda(code, target_format="fatbin", arch=arch, compiler="nvcc")


def export(path, dtype="float32"):
    a = te.placeholder((1024,), dtype, name="a")
    b = te.compute((1024,), lambda i: a[i] + tvm.tirx.const(1, dtype), name="b")
    function = te.create_prim_func([a, b]).with_attr("global_symbol", "add_one")
    schedule = tvm.s_tir.Schedule(tvm.IRModule({"add_one": function}))
    (loop,) = schedule.get_loops(schedule.get_sblock("b", func_name="add_one"))
    for part, axis in zip(
        schedule.split(loop, [None, 64]), ["blockIdx.x", "threadIdx.x"], strict=True
    ):
        schedule.bind(part, axis)
    with tvm.target.Target({"kind": "cuda", "arch": "sm_80"}, host="llvm") as target:
        tvm.compile(schedule.mod, target=target).export_library(str(path))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    tvm.register_global_func("tvm_callback_cuda_compile", compile_for_any_gpu, override=True)
    export(folder / "tvm_compiled.so")
    os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
    export(folder / "tvm_source.so")
    export(folder / "tvm_source_f16.so", "float16")
