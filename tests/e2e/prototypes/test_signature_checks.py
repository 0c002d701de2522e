"""A signature is checked against the prototype before anything runs."""

import re

import numpy as np
import pytest
from support import run_farcall

import farcall

SOURCE = """
#include <stddef.h>
#include <stdint.h>
typedef enum { kRows = 101, kColumns } Layout;
struct Point { float x, y; };
void saxpy(float a, const float* x, float* y, int n) { while (n--) y[n] += a * x[n]; }
size_t size_of(const void* data, size_t n) { return n; }
uint16_t first_half(const uint16_t* x) { return x[0]; }
int area(int rows, int columns) { return rows * 10 + columns; }
int layout(Layout l) { return l; }
uint64_t same(uint64_t n) { return n; }
int negative(void) { return -1; }
float norm(const struct Point* p) { return p->x + p->y; }
"""
RIGHT = "(a: f32, x: f32[n], inout y: f32[n], n: i32)"


@pytest.fixture(scope="module")
def library(server, tmp_path_factory):
    source = tmp_path_factory.mktemp("checks") / "k.c"
    source.write_text(SOURCE)
    with farcall.connect(server.address) as session:
        yield session.load(source)


@pytest.mark.parametrize(
    ("signature", "difference"),
    [
        (RIGHT.replace("a: f32", "a: f64"), "has 'a: f64' where the function has 'float a'"),
        (RIGHT.replace("i32", "i64"), "has 'n: i64' where the function has 'int n'"),
        (RIGHT.replace("x: f32", "x: f64"), "where the function has 'const float* x'"),
        (RIGHT.replace(", n: i32", ""), "has 3 parameters, but the function has 4"),
        (RIGHT.replace(")", ", m: i32 = 1)"), "has 5 parameters"),
        (RIGHT + " -> f32", "returns f32, but the function returns void"),
        ("(x: f32[n], a: f32, inout y: f32[n], n: i32)", "where the function has 'float a'"),
        ("(a: f32, inout y: f32[n], x: f32[n], n: i32)", "where the function has 'const float* x'"),
        ("(a: f32, out x: f32[n], inout y: f32[n], n: i32)", "has 'out x: f32[n]' where"),
    ],
)
def test_a_mismatch_is_refused_with_the_signature_that_fits(library, signature, difference):
    with pytest.raises(farcall.BadArgumentError, match=re.escape(difference)) as refusal:
        library.function("saxpy", signature=signature)
    assert "void saxpy(float a, const float* x, float* y, int n)" in str(refusal.value)
    assert str(refusal.value).endswith("this signature fits: " + RIGHT)


def test_the_command_line_exits_with_2(tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)
    words = ["--signature", RIGHT.replace("a: f32", "a: f64"), 2, "3xf32=1,2,3", "3xf32=1"]
    done = run_farcall("call", "k.c", "saxpy", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert RIGHT in done.stderr


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("area", "(columns: i32, rows: i32) -> i32"),
        ("area", "(rows: i32, columns: i32) -> f32"),
        ("layout", "enum L {kRows = 1}; (l: L) -> i32"),
        ("norm", "(p: {x: f64, y: f32}) -> f32"),
        ("norm", "(p: {z: f32}) -> f32"),
        ("first_half", "(x: f32[n]) -> u16"),
        ("first_half", "(x: u16) -> u16"),
    ],
)
def test_other_slips_are_refused(library, name, signature):
    with pytest.raises(farcall.BadArgumentError, match="this signature fits"):
        library.function(name, signature=signature)


def test_what_is_harmless_works(library):
    def call(name, signature, *arguments):
        return library.function(name, signature=signature)(*arguments)

    assert call("size_of", "(data: f64[n], n: i64) -> i64", np.ones(3)) == 3
    assert call("first_half", "(x: f16[n]) -> u16", np.ones(1, "f2")) == 0x3C00
    assert call("area", "(m: u32, n: i32) -> u32", 1, 2) == 12
    assert call("area", "(m: i32, n: i32)", 1, 2) is None
    assert call("layout", "enum L {kRows = 101}; (l: L = kRows) -> i32") == 101
    assert call("same", "(n: i64) -> i64", -1) == -1
    assert call("norm", "(p: {x: f32, y: f32}) -> f32", {"x": 1, "y": 2}) == 3
    assert call("norm", "(p: f32[2]) -> f32", np.ones(2, "f4")) == 2


def test_a_sign_that_would_change_a_number_fails_the_call(library):
    with pytest.raises(farcall.WrongResultError, match="-1 is out of range"):
        library.function("negative", signature="() -> u32")()
    with pytest.raises(farcall.BadArgumentError, match="out of range"):
        library.function("area", signature="(m: u32, n: i32) -> i32")(2**31, 0)


def test_an_open_dtype_is_checked_at_the_call(library):
    first = library.function("first_half", signature="(x: tensor) -> u16")
    with pytest.raises(farcall.BadArgumentError, match=r"must be const uint16_t\*, but is f64"):
        first(np.ones(1))
