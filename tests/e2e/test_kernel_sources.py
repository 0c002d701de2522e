"""OpenCL and CUDA source as people have it: with headers, build options and templates."""

import json
import shutil

import numpy as np
import pytest
from support import BUILD, ROOT, run_farcall

import farcall

pytestmark = pytest.mark.plain_build

KERNELS = ROOT / "examples/kernels.cl"
SUMS = "(x: f32[n], out sums: f32[(n+63)/64], local t: f32[64], n: i32)"
ONE = np.ones(1, np.float32)
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")


def write(folder, files, **how):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, **how)


def answer(session, source, cflags=()):
    module = session.load(source, cflags=cflags)
    return module.function("f", signature="(out x: i32[1])", grid=1)().numpy()[0]


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_headers_are_found_as_a_compiler_would(session, tmp_path, saved):
    files = {
        "src/k.cl": """
            /* #include "comment.h"
            #include "comment.h" */
            #ifndef __OPENCL_VERSION__
            #include <stdio.h>
            #include "../once.h"
            #endif
              #  include "../once.h" /* It is
              needed here. */
            #include <sub/guarded.h> // From -I.
            #include CHOSEN
            kernel void f(global int* x) { x[0] = once() + guarded() + CHOICE + FIRST + __LINE__; }
            """,
        "src/comment.h": "*/ #error",
        "once.h": '#pragma once\n#include "once.h"\nint once() { return 100; }',
        "my inc/sub/guarded.h": '#ifndef G\n#define G\n#include "../../once.h"\n'
        '#include "guarded.h"\nint guarded() { return 2000; }\n#endif',
        "src/chosen.h": "#define CHOICE 30000",
        "first.h": "#define FIRST 400000",
    }
    write(tmp_path, files, **saved)
    flags = ["-I", str(tmp_path / "my inc"), '-DCHOSEN="chosen.h"']
    flags += ["-include", str(tmp_path / "first.h")]
    assert answer(session, tmp_path / "src/k.cl", flags) == 432112


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('#include "bad.h"', r"bad\.h:2:.*oops"),
        ('#if 0\n#include "bad.h"\n#endif\nint x = oops;', r"k\.cl:4:.*oops"),
        ('\n#include "absent.h"', r"k\.cl:2:.*absent\.h"),
    ],
)
def test_an_error_names_its_own_file_and_line(session, tmp_path, source, words):
    write(tmp_path, {"k.cl": source, "bad.h": "\nconstant int y = oops;\n\n\n\n"})
    with pytest.raises(farcall.BadModuleError, match=words):
        session.load(tmp_path / "k.cl")


def test_build_options_reach_the_driver(session, tmp_path):
    source = """
    #ifndef GONE
    kernel void f(global int* x) { x[0] = K + ON + 10 * __FAST_RELAXED_MATH__; }
    #endif"""
    write(tmp_path, {"k.cl": source})
    flags = "-D 'K=2 + 3' -DON -DGONE -U GONE -cl-fast-relaxed-math -cl-std=CL1.2 -w"
    assert answer(session, tmp_path / "k.cl", flags) == 16
    with pytest.raises(farcall.BadModuleError, match="refuses the options '-cl-nonsense'"):
        session.load(tmp_path / "k.cl", cflags="-cl-nonsense")
    with pytest.raises(farcall.BadArgumentError, match="-I needs a value"):
        session.load(tmp_path / "k.cl", cflags="-I")


def test_code_for_the_cpu_shares_a_signature_that_has_local_memory(session, tmp_path):
    source = """
    void block_sums(const float* x, float* sums, int n) {
      for (int i = 0; i < n; ++i) sums[i / 64] = x[i] + (i % 64 ? sums[i / 64] : 0);
    }"""
    write(tmp_path, {"sums.c": source})
    kernel = session.load(KERNELS).function("block_sums", signature=SUMS, grid="n", block=64)
    plain = session.load(tmp_path / "sums.c").function("block_sums", signature=SUMS)
    x = np.arange(200, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x).numpy(), np.add.reduceat(x, range(0, 200, 64)))
    result = farcall.compare(kernel, plain, x, reference=plain, repeat=8)
    assert result.a.conditions.accelerator and not result.b.conditions.accelerator
    assert result.a.checks > 3


@pytest.mark.parametrize(
    ("local", "words"),
    [
        ("t: f32[64]", r"\(local float\* t\) is local memory, which a signature writes like local"),
        ("local t: f32[?]", "local needs a dtype and every size"),
        ("local t: f32[q]", "has no size: the dimension q has no value"),
    ],
)
def test_local_memory_that_is_declared_wrongly_is_explained(session, local, words):
    signature = SUMS.replace("local t: f32[64]", local)
    with pytest.raises(farcall.BadArgumentError, match=words):
        session.load(KERNELS).function("block_sums", signature=signature, grid="n")(ONE)


def test_the_size_of_a_struct_or_typedef_is_checked(load):
    source = """
    typedef int int32;
    struct pair { float a; long b; };
    kernel void f(global int32* y, struct pair p, int32 n) { *y = p.b + n; }"""
    module = load(source, "k.cl")

    def find(b, n):
        signature = f"(out y: i32[1], p: {{a: f32, b: {b}}}, n: {n})"
        return module.function("f", signature=signature, grid=1)

    assert find("i64", "i32")({"b": 40}, 2).numpy()[0] == 42
    with pytest.raises(farcall.BadArgumentError, match=r"pair p\) takes 16 bytes, but 8 in the"):
        find("i32", "i32")({}, 2)
    with pytest.raises(farcall.BadArgumentError, match=r"int32 n\) takes 4 bytes, but 8 in the"):
        find("i64", "i64")({}, 2)


def test_a_pointer_may_be_null(session, tmp_path):
    write(tmp_path, {"k.cl": "kernel void f(global int* b, global int* x) { *x = b ? *b : 7; }"})
    signature = "(b: Optional[i32[1]], out x: i32[1])"
    f = session.load(tmp_path / "k.cl").function("f", signature=signature, grid=1)
    assert (f(None).numpy()[0], f(np.int32([3])).numpy()[0]) == (7, 3)


@needs_nvcc
def test_a_template_that_nothing_launches_is_instantiated(start_server):
    server = start_server("--runtime-dir", BUILD / "tests/fake_driver")
    words = ["bench", ROOT / "tests/devices/more.cu", "demo::scale<float, 5>"]
    words += ["{data: 2xf32=1, size: 2}", "--signature", "(x: {data: f32[n], size: i32})"]
    words += ["--grid", "n", "--block", 32, "--repeat", 3, "--json"]
    ran = run_farcall(*words, "--server", server.address)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["conditions"]["accelerator"] == "Stand-in"
    with farcall.connect(server.address) as session:
        module = session.load(words[1], functions=[words[2]])
        assert words[2] in list(module)
