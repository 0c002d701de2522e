"""C functions are called as they are declared, with no signature."""

import json

import numpy as np
import pytest
from support import run_farcall

import farcall

SAXPY = """
void saxpy(float a, const float* x, float* y, int n) { while (n--) y[n] += a * x[n]; }
"""

SOURCE = """
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { float x, y; } Point;
struct Matrix { float* data; int rows, columns; const char* name; };
struct Flags { unsigned low : 3; int middle : 5; bool on; char tag[6]; short pair[2]; };
struct __attribute__((packed)) Packed { char c; int i; };
union Bits { float f; uint32_t u; };
struct Node { int value; struct Node* next; };
typedef enum { kLeft = -1, kRight = 200 } Side;
typedef const double* restrict Readings;
typedef struct Counter Counter;

float dot(Point a, Point b) { return a.x * b.x + a.y * b.y; }
Point flip(Point p) { return (Point){p.y, p.x}; }
void shift(Point* p, float by) { p->x += by; }
float sum_x(const Point* p, int n) { float s = 0; while (n--) s += p[n].x; return s; }
void twice(const struct Matrix* m) { for (int i = m->rows * m->columns; i--;) m->data[i] *= 2; }
struct Flags raise_flags(struct Flags f) { f.low += 1; f.middle -= 1; f.tag[0] = 'T'; return f; }
int unpack(const struct Packed* p) { return p->i; }
int unpack_value(struct Packed p) { return p.i; }
uint32_t bits(union Bits b) { return b.u; }
int head(const struct Node* node) { return node->value; }
int side(Side s) { return s; }
int code(char c) { return c; }
double first(Readings r) { return r[0]; }
uint64_t next(uint64_t n) { return n + 1; }
float complex turn(float complex z) { return z * I; }
double complex square(double complex z) { return z * z; }
_Float16 halve(int unused, _Float16 h) { return h / 2; }
long double wide(long double x) { return x; }
size_t length(const char* s) { return strlen(s); }
const char* greet(bool yes) { return yes ? "hello" : NULL; }
void upper(char* s) { *s -= 32; }
struct Mixed { float x; int id; };
int id_of(const struct Mixed* m) { return m->id; }
double first_wide(const long double* x) { return *x; }
int count_words(char** words) { int n = 0; while (words[n]) ++n; return n; }
void fill_rows(float** rows, int m, int n) {
  for (int i = 0; i < m; ++i) for (int j = 0; j < n; ++j) rows[i][j] = 10 * i + j;
}
double trace(int n, const double a[n][n]) { double s = 0; while (n--) s += a[n][n]; return s; }
double corner(double a[][3]) { return a[1][2]; }
int divide(int a, int b, int* rest) { if (rest) *rest = a % b; return a / b; }
void fill(float* y, int n) { while (n--) y[n] = 1; }
int make(Counter** made) { *made = calloc(1, 4); return 0; }
int bump(Counter* c) { return ++*(int*)c; }
int format(char* text, const char* form, ...) {
  __builtin_va_list more;
  __builtin_va_start(more, form);
  return vsprintf(text, form, more);
}
"""


@pytest.fixture(scope="module", params=["gcc", "clang"])
def library(request, server, tmp_path_factory):
    source = tmp_path_factory.mktemp("calls") / "k.c"
    # Clang 14 has no halves for x86-64.
    lines = [
        line for line in SOURCE.splitlines() if request.param == "gcc" or "_Float16" not in line
    ]
    source.write_text("\n".join(lines))
    with farcall.connect(server.address) as session:
        yield session.load(source, cc=request.param)


def test_the_command_line_needs_no_signature(tmp_path):
    (tmp_path / "k.c").write_text(SAXPY)
    done = run_farcall("call", "k.c", "saxpy", 2, "3xf32=1,2,3", "3xf32=1", 3, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("3xf32=3,5,7\n", "")
    listed = run_farcall("functions", "k.c", cwd=tmp_path)
    assert listed.stdout == "void saxpy(float a, const float* x, float* y, int n)\n"


def test_the_command_line_spells_structs_and_wide_numbers(tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)

    def call(*words):
        done = run_farcall("call", "k.c", *words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    assert call("flip", "{x: 1, y: 0.1}", "--expect", '{"x": 0.1, "y": 1}').startswith('{"x": 0.1')
    assert "4xf32=2,4,6,8" in call(
        "twice", '{data: 4xf32=1,2,3,4, rows: 2, columns: 2, name: "a,b"}'
    )
    assert call("sum_x", "[{x: 1}, {x: 2}]", 2) == "3.0"
    assert call("next", 2**64 - 2, "--expect", 2**64 - 1) == str(2**64 - 1)
    assert call("turn", "0.1+2j", "--expect=-2+0.1j").startswith("-2+0.1")
    assert json.loads(call("square", "1+2j", "--json"))["results"] == [[-3, 4]]


@pytest.mark.parametrize(
    "text", ["{x 1}", "{x: 1", "[1,, 2]", "{x: 1, x: 2}", "[1] 2", '["a]', "[" * 99]
)
def test_a_bad_struct_or_list_is_refused(text):
    with pytest.raises(farcall.BadArgumentError, match="bad ARG"):
        farcall.Argument(text)


def test_structs_go_as_maps(library):
    assert library["dot"]({"x": 1, "y": 2}, {"x": 3, "y": 4}) == 11
    assert library["flip"]({"x": 1}) == {"x": 0, "y": 1}
    assert library["shift"]({"x": 1, "y": 2}, 0.5) == {"x": 1.5, "y": 2}
    assert library["sum_x"]([{"x": 1}, {"x": 2}], 2) == 3
    assert library["sum_x"](np.array([[1, 9], [2, 9]], "f4"), 2) == 3
    assert library["unpack"]({"c": 1, "i": -5}) == -5
    assert library["bits"]({"f": 1.0}) == 0x3F800000
    assert library["head"]({"value": 4, "next": None}) == 4
    flags = {"low": 6, "middle": -15, "on": True, "tag": "tag", "pair": [1, -2]}
    assert library["raise_flags"](flags) == {**flags, "low": 7, "middle": -16, "tag": "Tag"}


def test_a_tensor_in_a_struct_comes_back(library):
    matrix = library["twice"]({"data": np.ones(4, "f4"), "rows": 2, "columns": 2, "name": "m"})
    assert matrix["data"].numpy().tolist() == [2] * 4
    assert matrix["name"] == "m"


def test_numbers_take_their_declared_types(library):
    assert [library["side"](side) for side in ("kLeft", "kRight", 7)] == [-1, 200, 7]
    assert library["code"]("A") == library["code"](65) == 65
    assert library["next"](2**64 - 2) == 2**64 - 1
    assert library["turn"](1 + 2j) == -2 + 1j
    assert library["square"](np.complex128(1 + 2j)) == -3 + 4j
    if "halve" in library:
        assert library["halve"](0, 3) == 1.5


def test_strings_and_pointers_to_pointers(library):
    assert library["length"]("four") == 4
    assert (library["greet"](True), library["greet"](False)) == ("hello", None)
    assert (library["upper"]("abc"), library["upper"](b"abc")) == ("Abc", b"Abc")
    assert library["count_words"](["a", "b"]) == (2, ["a", "b"])
    assert library["fill_rows"](np.zeros((2, 2), "f4"), 2, 2).numpy().tolist() == [[0, 1], [10, 11]]
    rows = library["fill_rows"]([np.zeros(2, "f4"), np.zeros(3, "f4")], 2, 2)
    assert [row.numpy().tolist() for row in rows] == [[0, 1], [10, 11, 0]]


def test_array_parameters(library):
    assert library["first"]([2.5]) == 2.5
    assert library["trace"](3, np.eye(3)) == 3
    assert library["corner"](np.arange(6.0).reshape(2, 3))[0] == 5


def test_a_result_comes_through_a_pointer(library):
    assert library["divide"](7, 2, 0) == (3, 1)
    assert library["divide"](7, 2, None) == 3
    assert library.function("divide", signature="(i32, i32, out rest: i32) -> i32")(7, 2) == (3, 1)
    status, counter = library.function("make", signature="(out made: ptr) -> i32")()
    assert [status, library["bump"](counter), library["bump"](counter)] == [0, 1, 2]


def test_a_signature_names_what_follows_the_dots(library):
    signature = "(out text: u8[8], form: str, i32, f64) -> i32"
    size, text = library.function("format", signature=signature)("%d %.1f", 4, 0.5)
    assert text.numpy().tobytes()[:size] == b"4 0.5"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("first", [np.ones(1, "f4")], r"argument 0 \(r\) must be Readings, but is f32\[1\]"),
        ("id_of", [np.ones(2, "f4")], r"must be const Mixed\*, but is f32"),
        ("first_wide", [np.ones(2)], r"must be const long double\*, but is f64"),
        ("first", [2.5], "pass a tensor or a list"),
        ("corner", [np.ones((2, 4))], "its rows have another length"),
        ("fill_rows", [np.ones(4, "f4"), 1, 1], "an axis for each star"),
        ("flip", [{"x": 1, "z": 2}], "has the key 'z', but the fields of Point are x, y"),
        ("raise_flags", [{"low": 8}], "low must be unsigned int, but is i64: 8 is out of range"),
        ("raise_flags", [{"tag": "too long"}], "it is too long"),
        ("side", ["kUp"], "its cases are kLeft, kRight"),
        ("next", [-1], "-1 is out of range"),
        ("divide", [2**31, 1, None], "out of range"),
        ("divide", [1.5, 1, None], "must be i32, but is f64"),
        ("divide", [1, 1], "takes 3 arguments"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(library, name, arguments, message):
    with pytest.raises(farcall.BadArgumentError, match=message):
        library[name](*arguments)


@pytest.mark.parametrize("name", ["wide", "unpack_value"])
def test_what_cannot_be_passed_is_named(library, name):
    with pytest.raises(
        farcall.UnsupportedError, match=r"cannot pass (long double|Packed) by value"
    ):
        library[name](0)


def test_a_number_in_place_of_an_array_is_an_overrun(library):
    with pytest.raises(farcall.Error, match="wrote past the end of y"):
        library["fill"](0, 4)


def test_each_timed_call_finds_the_value_behind_a_pointer_anew(load):
    module = load("""
        #include <stdlib.h>
        struct Big { long a, b, c; };
        void spend(unsigned long* room, int n) { if (*room != 2 * n) abort(); *room = 1; }
        void spend_copy(struct Big big) { if (big.c != 3) abort(); *(volatile long*)&big.c = 0; }
    """)
    spend = module.function("spend", signature="(inout room: u64 = 2*n, n: i32)")
    assert spend.bench(5, number=100, repeat=3, expect=1).checks > 0
    assert len(module["spend_copy"].bench({"c": 3}, number=100, repeat=3).samples_ns) == 3


def test_a_benchmark_checks_a_function_with_no_signature(load):
    module = load(
        """
        float up(const float* x, float* top, int n) {
          float s = 0; *top = x[0]; for (int i = 0; i < n; ++i) s += x[i]; return s;
        }
        float down(const float* x, float* top, int n) {
          float s = 0; *top = x[0]; while (n--) s += x[n]; return s;
        }
        float wrong(const float* x, float* top, int n) {
          float s = up(x, top, n); *top = x[1]; return s;
        }
        """
    )
    x = np.random.default_rng(0).random(1000, "f4")
    assert module["down"].bench(x, 0, 1000, reference=module["up"], repeat=3).checks > 0
    with pytest.raises(farcall.WrongResultError):
        module["wrong"].bench(x, 0, 1000, reference=module["up"], repeat=3)


def test_a_backtrace_has_source_lines(load):
    module = load("static int peek(const int* p) {\n  return *p;\n}\n")
    with pytest.raises(farcall.CrashedError, match=r"at peek \(k\.c\+0x[0-9a-f]+\) k\.c:2"):
        module["peek"](None)
