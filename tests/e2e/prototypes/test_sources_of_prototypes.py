"""Prototypes come from debug information in all its forms, of any language, or from headers."""

import random
import subprocess

import numpy as np
import pytest
from support import run_farcall

import farcall

SOURCE = """
struct Bits { unsigned a : 3, b : 7; };
double mix(float a, const int* x, struct Bits bits) { return a + x[0] + bits.b; }
"""
HEADER = "struct Bits { unsigned a : 3, b : 7; };\ndouble mix(float, const int*, struct Bits);\n"
ARGUMENTS = (0.5, [2], {"a": 7, "b": 100})


def run(*command, cwd):
    subprocess.run(command, check=True, cwd=cwd)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-g -O2"),
        ("gcc", "-gdwarf-4"),
        ("gcc", "-g -gz"),
        ("gcc", "-g -O2 -flto"),
        ("gcc", "-g -gsplit-dwarf"),
        ("clang", "-g -O2"),
        ("clang", "-gdwarf-4"),
    ],
)
def test_each_form_of_debug_information(session, build, compiler, flags):
    assert (
        session.load(build("k.so", SOURCE, *flags.split(), compiler=compiler))["mix"](*ARGUMENTS)
        == 102.5
    )


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_separate_debug_file_counts_only_for_its_own_build(session, build, tmp_path, build_id):
    def split(source):
        library = build("k.so", source, "-g", f"-Wl,--build-id={build_id}")
        run(
            "objcopy",
            "--only-keep-debug",
            "--compress-debug-sections",
            "k.so",
            "k.debug",
            cwd=tmp_path,
        )
        run("objcopy", "--strip-all", "--add-gnu-debuglink=k.debug", "k.so", cwd=tmp_path)
        return library

    split(SOURCE.replace("float a", "double a"))
    stale = (tmp_path / "k.debug").read_bytes()
    library = split(SOURCE)
    assert session.load(library)["mix"](*ARGUMENTS) == 102.5
    (tmp_path / "k.debug").write_bytes(stale)
    with pytest.raises(farcall.BadArgumentError, match="needs a signature"):
        session.load(library)["mix"](*ARGUMENTS)


def test_a_file_may_be_overwritten_after_it_is_loaded(session, build):
    library = build("k.so", SOURCE, "-g")
    module = session.load(library)
    library.write_bytes(build("other.so", "void mix(void) {}", "-g").read_bytes())
    assert module["mix"](*ARGUMENTS) == 102.5


def test_functions_with_the_same_code_keep_their_own_types(session, build):
    source = """
        void copy_ints(int* to, const int* from) { __builtin_memcpy(to, from, 4); }
        void copy_floats(float* to, const float* from) { __builtin_memcpy(to, from, 4); }
        __attribute__((target_clones("avx2", "default"))) float cloned(float x) { return x + 1; }
        extern __typeof__(copy_ints) alias __attribute__((alias("copy_ints")));
    """
    module = session.load(build("k.so", source, "-g", "-O2"))
    assert module["copy_ints"](0, [3]) == module["alias"](0, [3]) == 3
    assert module["copy_floats"](0, [0.5]) == 0.5
    assert module["cloned"](1) == 2


@pytest.mark.parametrize("flags", [[], ["-g1"]])
def test_with_no_prototype_the_signature_is_said_to_be_unchecked_once(
    session, build, capsys, flags
):
    module = session.load(build("k.so", "int f(int x) { return x; }", *flags))
    for _ in range(2):
        assert module.function("f", signature="(x: i32) -> i32")(3) == 3
    assert capsys.readouterr().err.count("the signature of f is unchecked") == 1
    with pytest.raises(farcall.BadArgumentError, match=r"needs a signature.*--header"):
        module["f"](3)


def test_a_signature_alone_can_describe_a_struct(session, build):
    source = """
        struct P { char c; double d; };
        struct P f(struct P p, int* n) { *n = p.c; p.d *= 2; return p; }
    """
    signature = "(p: {c: i8, d: f64}, out n: i32) -> {c: i8, d: f64}"
    f = session.load(build("k.so", source)).function("f", signature=signature)
    assert f({"c": 3, "d": 1.5}) == ({"c": 3, "d": 3}, 3)


def test_damaged_debug_information_is_an_error_and_never_a_crash(session, build, tmp_path):
    library = build("k.so", SOURCE, "-g")
    run("objcopy", "--dump-section", ".debug_info=info", "k.so", cwd=tmp_path)
    whole, info = library.read_bytes(), (tmp_path / "info").read_bytes()
    library.write_bytes(whole.replace(info, b"\xff" * len(info)))
    with pytest.raises(farcall.BadModuleError, match=r"debug information of k\.so is damaged"):
        session.load(library)["mix"]

    draw = random.Random(0)
    damaged = 0
    for _ in range(100):
        changed = bytearray(info)
        for _ in range(3):
            changed[draw.randrange(len(info))] = draw.randrange(256)
        library.write_bytes(whole.replace(info, changed))
        try:
            session.load(library)["mix"]
        except farcall.BadModuleError:
            damaged += 1
    assert damaged > 10


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_header_stands_in_for_debug_information(session, build, tmp_path, capsys, compiler):
    header = tmp_path / "k.h"
    header.write_text("#ifdef NEEDED\n" + HEADER + "#endif\nvoid takes(int other);")
    library = build("k.so", SOURCE + "void other(void) {}", "-s")
    options = {"headers": header, "cc": compiler, "cflags": "-DNEEDED"}
    module = session.load(library, **options)
    assert module["mix"](*ARGUMENTS) == 102.5
    with pytest.raises(farcall.BadArgumentError, match="where the function has 'float'"):
        module.function("mix", signature="(f64, i32[1], any) -> f64")
    with pytest.raises(farcall.BadArgumentError, match=r"other is not declared in .*k\.h"):
        module["other"]
    listed = {each.name: each.prototype for each in farcall.describe(session, library, **options)}
    assert listed == {"mix": "double mix(float, const int*, Bits)", "other": None}
    assert capsys.readouterr().err == ""


def test_a_header_may_send_a_name_to_another_symbol(session, build, tmp_path):
    (tmp_path / "k.h").write_text('double scale(double) __asm__("scale_v2");')
    source = "int scale(int x) { return 0; } double scale_v2(double x) { return 2 * x; }"
    assert session.load(build("k.so", source), headers=tmp_path / "k.h")["scale"](3) == 6


def test_a_header_serves_cxx_and_a_library_on_the_device(start_server, build, tmp_path):
    (tmp_path / "k.h").write_text(
        'namespace n { int f(int); double f(double); }extern "C" int g(int);'
    )
    source = """
        namespace n { int f(int x) { return 1; } double f(double x) { return 2; } }
        extern "C" int g(int x) { return x; }
    """
    library = build("k.so", source, "-s", compiler="c++")
    assert run_farcall("call", library, "n::f", 1.5, "--header", tmp_path / "k.h").stdout == "2.0\n"
    with farcall.connect(start_server("--allow-library", library).address) as session:
        assert session.load_from_device(library, headers=tmp_path / "k.h")["g"](4) == 4


@pytest.mark.parametrize(
    ("text", "message"), [(None, r"k\.h: No such file"), ("int mix(oops x);", "oops")]
)
def test_a_header_that_cannot_be_read_is_named(session, build, tmp_path, text, message):
    if text:
        (tmp_path / "k.h").write_text(text)
    with pytest.raises(farcall.BadModuleError, match=message):
        session.load(build("k.so", SOURCE), headers=tmp_path / "k.h")["mix"]


def test_rust_needs_no_signature(session, tmp_path):
    (tmp_path / "k.rs").write_text("""
        #[repr(C)] pub struct Span { start: u32, scale: f64 }
        #[no_mangle] pub unsafe extern "C" fn axpy(
            s: Span, x: *const f32, y: *mut f32, n: usize, calls: &mut u8) -> bool {
            for i in s.start as usize..n { *y.add(i) += s.scale as f32 * *x.add(i); }
            *calls += 1;
            true
        }
    """)
    run("rustc", "-g", "-O", "--crate-type=cdylib", "k.rs", cwd=tmp_path)
    x = np.ones(3, "f4")
    done, y, calls = session.load(tmp_path / "libk.so")["axpy"](
        {"start": 1, "scale": 2}, x, x, 3, 7
    )
    assert (done, y.numpy().tolist(), calls) == (True, [1, 3, 3], 8)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_fortran_needs_no_signature(session, tmp_path, level):
    (tmp_path / "k.f90").write_text("""
        subroutine axpy(n, a, x, y, total) bind(c)
          use iso_c_binding
          integer(c_int), value :: n
          real(c_float), intent(in) :: a, x(n)
          real(c_float), intent(inout) :: y(n)
          real(c_double), intent(out) :: total
          y = y + a * x
          total = sum(y)
        end subroutine
    """)
    run("gfortran", "-g", level, "-shared", "-fPIC", "k.f90", "-o", "k.so", cwd=tmp_path)
    module = session.load(tmp_path / "k.so")
    x = np.ones(3, "f4")
    *_, y, total = module["axpy"](3, 2, x, x, 0)
    assert (y.numpy().tolist(), total) == ([3, 3, 3], 9)
    signature = "(n: i32, a: f32, x: f32[n], inout y: f32[n], out total: f64)"
    assert module.function("axpy", signature=signature)(2, x, x)[1] == 9
