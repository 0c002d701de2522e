"""Static and inline functions, and C++ functions by their written names."""

import numpy as np
import pytest
from support import run_farcall

import farcall

STATIC = """
static int unused(int a, int ignored, int b) { return a - b; }
static inline float inlined(float x) { return x + 1; }
inline int c99(int x) { return x * 2; }
static void kernel(int n, double a[n][n]) { for (int i = 0; i < n; ++i) a[i][i] = i; }
int main(void) { double a[2][2]; kernel(2, a); return a[1][1]; }
"""

COUNTER = """
static int count;
void set(int n) { count = n; }
static void add(int n) { count += n; }
static int get(void) { return count; }
"""

CXX = """
#include <complex>
#include <stdexcept>
#include <vector>
namespace blas {
float scale(float* x, int n) { for (int i = 0; i < n; ++i) x[i] *= 2; return 32; }
double scale(double* x, int n) { for (int i = 0; i < n; ++i) x[i] *= 3; return 64; }
template <typename T> T sum(const T* x, std::size_t n) { T s = 0; while (n--) s += x[n]; return s; }
template float sum<float>(const float*, std::size_t);
}
namespace a { int same() { return 1; } }
namespace b { int same() { return 2; } }
namespace { int hidden(int x) { return x + 1; } double hidden(double x) { return x / 2; } }
int kind(int) { return 0; }
int kind(long) { return 1; }
int kind(double) { return 2; }
int narrow(short) { return 0; }
int narrow(signed char) { return 1; }
struct Base { int id; };
struct Box : Base { double width = 1; Box() = default; };
void grow(Box& box, const double& by, int& calls) { box.width += by + box.id; ++calls; }
std::complex<double> conjugate(std::complex<double> z) { return std::conj(z); }
enum class Mode : unsigned char { kFast = 3 };
int mode(Mode m) { return int(m); }
int count(std::vector<int> v) { return v.size(); }
int size(const std::vector<float>& v) { return v.size(); }
float twice(float x) { return 1; }
inline int twice(int x) { return 2; }
static int top() { return 10; }
namespace detail { int top() { return 20; } }
template <typename T, int kPower = 2> T square(T x) { return x * x; }
template float square<float>(float);
int apply_operator(int x) { return x; }
struct Pair { Pair(int a) : a(a) {} int a, b; };
int add(Pair p) { return p.a + p.b; }
int check(int n) { if (n < 0) throw std::invalid_argument("n is negative"); return n; }
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_static_and_inline_functions_can_be_called(load, compiler):
    module = load(STATIC, cc=compiler, cflags="-Wno-unused")
    assert module["unused"](5, 0, 3) == 2
    assert module["inlined"](1) == 2
    assert module["c99"](4) == 8
    assert module["kernel"](2, np.zeros((2, 2))).numpy().tolist() == [[0, 0], [0, 1]]
    assert list(module) == ["c99", "inlined", "kernel", "main", "unused"]
    with pytest.raises(farcall.NotFoundError, match="no function 'absent'"):
        module["absent"]()


def test_functions_that_cannot_be_listed_are_found_by_name(load):
    module = load("""
        #include <math.h>
        #ifndef __OPTIMIZE__
        #error "as with an intrinsic that needs a constant"
        #endif
        static inline __attribute__((always_inline)) int forced(int x) { return x + 1; }
        static int __reserved(int x) { return x + 2; }
    """)
    assert [module["forced"](1), module["__reserved"](1)] == [2, 3]
    with pytest.raises(farcall.NotFoundError):
        module["expf"](1)


def test_a_static_function_is_timed_and_checked_from_the_command_line(tmp_path):
    (tmp_path / "k.c").write_text(STATIC)
    words = ["k.c", "kernel", "--signature", "(n: i32, inout a: f64[n,n])", "--dim", "n=8"]
    done = run_farcall("bench", *words, "--repeat=3", "--fresh-worker", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "kernel" in done.stdout


def test_static_functions_share_the_variables_of_their_file(load):
    module = load(COUNTER)
    module["add"](2)
    module["set"](5)
    module["add"](2)
    assert module["get"]() == 7


def test_variables_are_never_split_between_two_builds(load):
    module = load(COUNTER)
    module["set"](5)
    with pytest.raises(farcall.BadArgumentError, match="name it in the `functions` option"):
        module["get"]
    module = load(COUNTER, functions=["get"])
    module["set"](5)
    assert module["get"]() == 5


def test_source_that_has_changed_is_not_mixed_in(load, tmp_path):
    module = load(STATIC)
    (tmp_path / "k.c").write_text(STATIC.replace("x + 1", "x + 2"))
    with pytest.raises(farcall.BadArgumentError, match="has changed since it was loaded"):
        module["inlined"]


@pytest.fixture(scope="module", params=["g++", "clang++"])
def cxx(request, server, tmp_path_factory):
    source = tmp_path_factory.mktemp("cxx") / "k.cc"
    source.write_text(CXX)
    with farcall.connect(server.address) as session:
        yield session.load(source, cc=request.param, cflags="-O1")


def test_the_arguments_pick_an_overload(cxx):
    assert cxx["blas::scale"](np.ones(1, "f4"), 1)[0] == 32
    assert cxx["scale"](np.ones(1, "f8"), 1)[0] == 64
    assert [cxx["kind"](value) for value in (1, 2**40, 1.0)] == [0, 1, 2]
    assert [cxx["hidden"](value) for value in (4, 4.0)] == [5, 2]
    with pytest.raises(farcall.BadArgumentError, match="no overload takes these arguments"):
        cxx["scale"](np.ones(1, "i4"), 1)


def test_a_signature_or_the_name_picks_one_too(cxx):
    assert cxx.function("scale", signature="(x: f64[n], n: i32) -> f64")(np.ones(1)) == 64
    assert cxx["kind(long)"](1) == 1
    assert cxx["narrow(signed char)"](1) == 1
    assert cxx["blas::sum<float>(const float*, size_t)"](np.ones(3, "f4"), 3) == 3
    assert cxx["b::same"]() == 2
    with pytest.raises(farcall.BadArgumentError, match=r"ambiguous.*b::same"):
        cxx["same"]


def test_a_template_is_instantiated_on_demand(cxx):
    assert cxx["blas::sum<double>"](np.ones(3), 3) == 3
    assert cxx["square<size_t>"](4097) == 4097**2
    with pytest.raises(farcall.BadArgumentError, match="square is a template; name the instance"):
        cxx["square"]
    with pytest.raises(farcall.NotFoundError, match="flaot"):
        cxx["square<flaot>"]


def test_an_exported_function_does_not_hide_others_of_its_name(cxx):
    assert [cxx["twice"](3), cxx["twice"](3.0)] == [2, 1]
    assert [cxx["top"](), cxx["detail::top"](), cxx["apply_operator"](1)] == [10, 20, 1]


def test_references_classes_and_enumerations(cxx):
    assert cxx["grow"]({"id": 1, "width": 2}, 0.5, 4) == ({"id": 1, "width": 3.5}, 5)
    assert cxx["conjugate"](1 + 2j) == 1 - 2j
    assert cxx["add"]({"a": 1, "b": 2}) == 3
    with pytest.raises(farcall.BadArgumentError, match="must be const vector<float"):
        cxx["size"](np.ones(8, "f4"))
    assert cxx["mode"]("kFast") == 3
    with pytest.raises(farcall.UnsupportedError, match="cannot pass vector<int"):
        cxx["count"]([1])


def test_an_exception_is_an_error_and_no_crash(cxx):
    with pytest.raises(farcall.RaisedError, match="check: n is negative"):
        cxx["check"](-1)
    with pytest.raises(farcall.RaisedError, match="n is negative"):
        cxx["check"].bench(-1, repeat=2)
