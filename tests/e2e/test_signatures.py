"""Signatures from the command line: plain C, generated inputs and spec files."""

import json
import platform

import numpy as np
import pytest
from e2e.stock import Stream, ref
from support import ROOT, module_path, run_farcall

CONV_SIGNATURE = "(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64) where n >= k"
CONV = [ROOT / "examples/conv.c", "conv", "--signature", CONV_SIGNATURE]
SGEMM = ["cblas_sgemm", "--signature", f"@{ROOT / 'examples/sgemm.sig'}"]
OPENBLAS = f"/usr/lib/{platform.machine()}-linux-gnu/libopenblas.so.0"

KERNELS = r"""
#include <stdbool.h>
#include <farcall/abi.h>

void never(void* a, void* b, ...) { abort(); }

double mix(int8_t a, uint16_t b, float c, int32_t d, double e, bool f, int64_t g, uint32_t h,
           int8_t i, int16_t j, int op, const char* text) {
  return a + b + c + d + e + f + g + h + i + j + op + strlen(text);
}

void scale(const float* x, float by, int32_t repeat, float* y, int64_t n) {
  for (int64_t i = 0; i < n; ++i) y[i] = x[i] * by * repeat;
}

int split(const float* x, float* head, float* tail, int64_t n) {
  *head = x[0];
  memcpy(tail, x + 1, (n - 1) * sizeof(float));
  return n;
}

static int First(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  *result = FarcallRetain(args[0]);
  return kFarcallOk;
}
FARCALL_EXPORT_C(first, "<T: f32|i64>(a: T[m, 2], b: T[2]) -> T[m, 2] # caf\xe9", First);
FARCALL_EXPORT_C(fixed, "(a: float64[3]) -> float64[3]", First);
FARCALL_EXPORT_C(broken, "(caf\xe9", First);
"""
SPLIT = [
    "k.c",
    "split",
    "--signature",
    "(x: f32[n], out head: f32[], out tail: f32[n-1], n: i64) -> i32",
]


@pytest.fixture
def farcall(tmp_path, server):
    """Runs a command in a folder that has k.c, and gives its JSON, or else its error."""
    (tmp_path / "k.c").write_text(KERNELS)

    def run(*words, status=0, on=server):
        done = run_farcall(*words, "--json", "--server", on.address, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        output = json.loads(done.stdout)
        return output["error"]["message"] if status else output

    return run


@pytest.fixture(params=["server", pytest.param("arm_server", marks=pytest.mark.plain_build)])
def each_server(request):
    return request.getfixturevalue(request.param)


def save_random(folder, **shapes):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes.values()]
    for name, array in zip(shapes, arrays, strict=True):
        np.save(folder / f"{name}.npy", array)
    return arrays


def spec(name, shape, port=0, type="float"):
    return {"name": name, "port": port, "type": type, "shape": shape}


def test_a_plain_convolution_equals_numpy(farcall, each_server, tmp_path):
    x, w = save_random(tmp_path, x=1000, w=9)
    farcall("call", *CONV, "@x.npy", "@w.npy", "--save", "y.npy", on=each_server)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.convolve(x, w, "valid"), atol=1e-5)


def test_a_broken_relation_is_refused_before_the_call(farcall, each_server):
    words = ["k.c", "never", "--signature", CONV_SIGNATURE, "3xf32=1", "5xf32=1"]
    error = farcall("call", *words, status=2, on=each_server)
    assert error == "never: the signature requires n >= k, but n is 3 and k is 5"


def test_scalars_of_every_width_reach_plain_c(farcall, each_server):
    signature = (
        "enum Op {A = 1000, B}; (i8, u16, f32, i32, f64, bool, i64, u32, i8, i16, Op, str) -> f64"
    )
    numbers = [-1, 65535, 0.5, -7, 0.25, 1, -9, 20, -128, -300]
    words = ["k.c", "mix", "--signature", signature, *numbers, "str:B", "str:abc"]
    assert farcall("call", *words, on=each_server)["results"] == [sum(numbers) + 1001 + 3]


@pytest.mark.parametrize("module", [OPENBLAS, f"device:{OPENBLAS}"], ids=["sent", "on_device"])
def test_openblas_sgemm_equals_numpy(farcall, start_server, tmp_path, module):
    a, b = save_random(tmp_path, a=(37, 53), b=(53, 29))
    allowing = start_server("--allow-library", OPENBLAS)
    farcall("call", module, *SGEMM, "@a.npy", "@b.npy", "--save", "c.npy", on=allowing)
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), a @ b, atol=1e-4)


def test_a_library_on_the_device_needs_its_owners_leave(farcall):
    assert "--allow-library" in farcall("call", f"device:{OPENBLAS}", *SGEMM, status=3)


def test_the_docs_show_the_signature_that_is_tested():
    assert (ROOT / "examples/sgemm.sig").read_text() in (ROOT / "docs/signatures.md").read_text()


def test_a_mismatch_names_the_argument_the_types_and_the_first_binding(farcall):
    words = ["call", "k.c", "never", "--signature", "(a: f32[m,k], b: f32[k,n])", "2x3xf32=0"]
    assert farcall(*words, "4x5xf32=0", status=2) == (
        "never: argument 1 (b) must be f32[k,n], but is f32[4,5]: "
        "k is 3, from axis 1 of argument 0 (a)"
    )
    assert farcall(*words, "3x5xf64=0", status=2) == (
        "never: argument 1 (b) must be f32[k,n], but is f64[3,5]"
    )


def test_a_signature_file_may_have_a_mark_comments_and_crlf(farcall, tmp_path):
    text = "# größe\r\n" + CONV_SIGNATURE.replace(", ", ",\r\n\t").replace("f32", "float32")
    words = ["call", *CONV[:3], "@conv.sig", "3xf32=1,2,3", "2xf32=1,10"]
    (tmp_path / "conv.sig").write_bytes(text.encode("utf-8-sig"))
    farcall(*words, "--expect", "2xf32=12,23")
    (tmp_path / "conv.sig").write_bytes(text.encode("utf-16"))
    assert "save the text as UTF-8" in farcall(*words, status=2)


def test_dims_make_the_tensors_that_random_would(farcall):
    made = farcall("call", *CONV, "--dim", "n=4*4", "--dim", "k=n/4", "--seed", 7)["results"]
    assert made == farcall("call", *CONV, "16xf32=random", "4xf32=random", "--seed", 7)["results"]
    assert made != farcall("call", *CONV, "--dim", "n=16", "--dim", "k=4")["results"]


def test_dims_or_args_give_the_numbers(farcall):
    signature = "(x: f32[n], by: f32, repeat: i32, out y: f32[n], n: i64)"
    words = ["call", "k.c", "scale", "--signature", signature]
    expected = farcall(*words, "5xf32=random", 1, 4)["results"]
    assert farcall(*words, "--dim", "n=5", "--dim", "repeat=4")["results"] == expected
    assert farcall(*words, "--dim", "n=5", 2.0, 2)["results"] == expected
    assert "give --dim repeat=N" in farcall(*words, "--dim", "n=5", status=2)
    assert "takes 2 ARGs, but was given 1" in farcall(*words, "--dim", "n=5", 2, status=2)


def test_dims_pick_a_dtype_and_fixed_shapes_need_none(farcall):
    farcall("call", "k.c", "first", "--dim", "m=3", "--expect", "3x2xf32=random")
    farcall("call", "k.c", "first", "--dim", "m=3", "--dim", "T=i64", "--expect", "3x2xi64=random")
    farcall("call", "k.c", "fixed", "--expect", "3xf64=random")
    assert "T: f32|i64, but T is u8" in farcall("call", "k.c", "first", "--dim", "T=u8", status=2)


@pytest.mark.parametrize(
    ("dims", "words"),
    [
        (["n=4"], "argument 1 (w): the dimension k has no value"),
        (["n=4", "k=2", "m=1"], "conv has no dimension m; it has k, n"),
        (["n=4", "k=5"], "requires n >= k, but n is 4 and k is 5"),
        (["n=4", "k=-1"], "the size k is -1"),
        (["n=4", "n=5"], "n is given twice"),
        (["n"], "'n' is not like n=4096"),
        (["n=4k"], "expected a decimal integer, but found '4k'"),
        (["n=4611686018427387904", "k=1"], "too large"),
    ],
)
def test_bad_dims_are_named(farcall, dims, words):
    assert words in farcall("call", *CONV, *(f"--dim={dim}" for dim in dims), status=2)


def test_spec_files_as_people_save_them_give_the_same_result(farcall, tmp_path):
    specs = [spec("x", [8]), spec("w", [3])]
    pretty = json.dumps(specs, indent=2)
    files = [
        pretty.encode(),
        pretty.encode("utf-8-sig"),
        pretty.replace("\n", "\r\n").encode(),
        json.dumps(specs, sort_keys=True).encode(),
        json.dumps([{"note": {"by": ["me"]}, **one} for one in specs]).encode(),
        json.dumps(specs[::-1]).encode(),
        json.dumps([spec("in0", [8], type="float32"), spec("in1", [3])]).encode(),
        json.dumps([{"logging_name": "l", "tensor_spec": one} for one in specs]).encode(),
    ]
    expected = farcall("call", *CONV, "8xf32=random", "3xf32=random")["results"]
    for contents in files:
        (tmp_path / "in.json").write_bytes(contents)
        assert farcall("call", *CONV, "--input-specs", "in.json")["results"] == expected, contents


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"name": "w", "port": 0, "type": "float"}, "in.json: spec 1: the key 'shape' is missing"),
        ({"name": "w", "type": "float", "shape": []}, "spec 1: the key 'port' is missing"),
        ({"logging_name": "w"}, "spec 1: the key 'tensor_spec' is missing"),
        (spec("w", [1], type="quad"), "spec 1: unknown type 'quad'"),
        (spec("w", [2**40, 2**40]), "f32[1099511627776,1099511627776] is too large"),
        (spec("w", [2**63]), "'shape' has 9223372036854775808, which overflows"),
        (spec("w", [-1]), "f32[-1] has a negative dimension"),
        (spec("w", [1.5]), "'shape' needs a whole number"),
        (spec("w", 3), "'shape' must be a list"),
        (spec("weights", [1]), "conv has no argument named 'weights'"),
        (spec("w", [1], type="int64"), "must be f32[k], but is i64[1]"),
        ("w", "spec 1: expected an object, but found string"),
    ],
)
def test_a_fault_in_a_spec_is_named(farcall, tmp_path, second, words):
    (tmp_path / "in.json").write_text(json.dumps([spec("x", [8]), second]))
    assert words in farcall("call", *CONV, "--input-specs", "in.json", status=2)


def test_a_file_that_is_not_specs_is_refused(farcall, tmp_path):
    for contents, words in [
        (b'[{"name": "x",}]', "line 1, column 15"),
        ("[]".encode("utf-16"), "save it as UTF-8"),
        (b"[" * 100_000 + b"]" * 100_000, "expected an object"),
        (b" " * (5 << 20), "more than 4194304 bytes"),
    ]:
        (tmp_path / "in.json").write_bytes(contents)
        assert words in farcall("call", *CONV, "--input-specs", "in.json", status=2)


def test_output_specs_pick_and_check_results(farcall, tmp_path):
    def call(*specs, status=0):
        (tmp_path / "out.json").write_text(json.dumps(specs))
        return farcall("call", *SPLIT, "3xf32=1,2,3", "--output-specs", "out.json", status=status)

    _, head, tail = farcall("call", *SPLIT, "3xf32=1,2,3")["results"]
    picked = call({"logging_name": "rest", "tensor_spec": spec("tail", [2])}, spec("head", []))
    assert picked["results"] == [tail, head]
    assert picked["result_names"] == ["rest", "head"]
    assert "result 2 (tail) must be f32[3], but is f32[2]" in call(spec("tail", [3]), status=1)
    assert "the results are port 0, head, tail" in call(spec("tale", [2], port=2), status=2)


def test_functions_writes_specs_that_call_reads(farcall, tmp_path):
    def listed(*flags):
        return {one["name"]: one for one in farcall("functions", "k.c", *flags)["functions"]}

    functions = listed()
    assert functions["fixed"]["input_specs"] == [spec("a", [3], type="double")]
    assert functions["first"] == {
        "name": "first",
        "signature": "<T: f32|i64>(a: T[m,2], b: T[2]) -> T[m,2]",
    }
    first = listed("--dim", "m=4", "--dim", "T=i64")["first"]
    assert first["output_specs"] == [spec("", [4, 2], type="int64_t")]
    for key in ["input_specs", "output_specs"]:
        (tmp_path / key).write_text(json.dumps(first[key]))
    flags = ["--input-specs", "input_specs", "--output-specs", "output_specs"]
    farcall("call", "k.c", "first", *flags, "--expect", "4x2xi64=random")


def test_a_modules_bad_signature_fails_that_function_alone(farcall):
    assert "broken: bad signature: column 2" in farcall("call", "k.c", "broken", 1, status=2)


def test_a_stock_client_gets_signatures_as_trees(server):
    with Stream(server.address) as stream:
        module = stream.run(load={"content": {}}, data=module_path("c_module").read_bytes())
        listed = stream.run(list_functions={"module": ref(module.id)}).functions.functions
    add = next(function.type for function in listed if function.name == "add")
    seen = [(one.name, one.type.primitive.bits, one.passed) for one in add.parameters]
    assert seen == [("a", 64, True), ("b", 64, True)]
    assert add.result.primitive.bits == 64
