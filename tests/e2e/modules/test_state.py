"""A module whose variables have changed is never restarted unannounced."""

import subprocess

import numpy as np
import pytest
from support import BUILD

import farcall

QUICK = {"number": 1, "repeat": 8}

# Each keeps its value in `VALUE`.
VARIABLES = {
    "small": "static int value;\n#define VALUE value",
    "thread-local": "static __thread int value;\n#define VALUE value",
    "large": "static int values[1 << 26];\n#define VALUE values[12345678]",
    "initialised": "static int values[1 << 18] = {1};\n#define VALUE values[123456]",
    "constructed": """
        static int values[1 << 20];
        __attribute__((constructor)) static void fill(void) {
          for (int i = 0; i < 1 << 20; ++i) values[i] = i - 123456;
        }
        #define VALUE values[123456]
    """,
}
FUNCTIONS = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    void init(int x) { VALUE = x; }
    int get(void) { return VALUE; }
    int use_libc(void) {
      char* block = (char*)memset(malloc(1 << 20), 1, 1 << 20);
      const int length = snprintf(block, 9, "%d", VALUE);
      free(block);
      return length;
    }
    int read_in(void) {
      int ends[2], five = 5;
      return pipe(ends) == 0 && write(ends[1], &five, 4) == 4 && read(ends[0], &VALUE, 4) == 4;
    }
"""
SCRATCH = """
    static float scratch[SIZE];
    static float scale = 1;
    int tile(void) { return 8; }
    void set_scale(float x) { scale = x; }
    #define VARIANT(name, offset) void name(const float* x, float* y, long n) { \\
      for (long i = 0; i < SIZE; ++i) scratch[i] = x[i % n] + offset; \\
      for (long i = 0; i < n; ++i) y[i] = scale * (scratch[i] - offset); \\
    }
    VARIANT(a, 1) VARIANT(b, 2) VARIANT(c, 3)
"""
KERNEL = "(x: f32[n], out y: f32[n], n: i64)"
X = np.arange(16, dtype=np.float32)


def call(module, name):
    return module.function(name, signature="() -> i32")()


def init(module, value):
    module.function("init", signature="(i32)")(value)


@pytest.mark.parametrize("kind", VARIABLES)
def test_a_crash_loses_only_the_modules_whose_variables_changed(session, build, crash, kind):
    library = build("k.so", VARIABLES[kind] + FUNCTIONS)
    changed, read_into, untouched, rewritten = (session.load(library) for _ in range(4))
    get = changed.function("get", signature="() -> i32")
    assert get() == 0
    init(changed, 3)
    assert (get(), call(read_into, "read_in"), call(untouched, "use_libc")) == (3, 1, 1)
    init(rewritten, 0)
    crash()
    did = "may have changed" if kind == "thread-local" else "had changed"
    for _ in range(2):
        with pytest.raises(farcall.LostError, match=rf"k\.so lost .*fall crashed.* init {did}"):
            get()
    with pytest.raises(farcall.LostError, match=f"read_in {did}"):
        call(read_into, "get")
    assert [call(module, "get") for module in (untouched, rewritten, session.load(library))] == [
        0
    ] * 3


def test_a_cxx_module_with_no_state_goes_on(session, build, crash):
    source = """
        #include <farcall/module.h>
        #include <iostream>
        #include <sstream>
        static const std::vector<int> table = {1, 2, 3};
        FARCALL_EXPORT(f, [](int i) {
          std::ostringstream text;
          try { text << table.at(i); } catch (const std::exception&) { text << "none"; }
          return farcall::List::Of({text.str(), farcall::Tensor::Of<int>({1}, {i})});
        });
    """
    include = f"-I{BUILD / 'share/farcall/include'}"
    f = session.load(build("k.so", source, "-std=c++20", include, compiler="c++"))["f"]
    for _ in range(2):
        assert (f(1)[0], f(9)[0]) == ("2", "none")
        crash()


def test_a_dependencys_variables_count(session, build, crash):
    dependency = session.load(build("libdep.so", VARIABLES["small"] + FUNCTIONS))
    source = "void init(int); int set_up(void) { init(3); return 0; }"
    user = session.load(build("k.so", source, "-L.", "-ldep"))
    call(user, "set_up")
    crash()
    for module, name in ((user, "set_up"), (dependency, "get")):
        with pytest.raises(farcall.LostError, match=r"libdep\.so lost its state"):
            call(module, name)


def test_a_registered_module_can_be_found_again(start_server, build):
    library = build("k.so", VARIABLES["small"] + FUNCTIONS + "int fall(void) { abort(); }")
    with farcall.connect(start_server("--module", f"m={library}").address) as session:
        module = session.load("m")
        init(module, 3)
        with pytest.raises(farcall.CrashedError):
            call(module, "fall")
        with pytest.raises(farcall.LostError):
            call(module, "get")
        assert call(session.load("m"), "get") == 0


# Each keeps its value in `VALUE`, which is in memory that a constructor has allocated.
HEAPS = {
    "vector": "static std::vector<int> values(4);\n#define VALUE values[2]",
    "map": "static std::map<int, std::vector<int>> m = {{1, {1}}, {2, {0}}, {3, {1}}, {4, {0}}};"
    "\n#define VALUE m.at(2)[0]",
    "string": "static std::string text(100, 0);\n#define VALUE text[50]",
    "aligned": "static int* p = (int*)memset(aligned_alloc(64, 256), 0, 256);\n#define VALUE p[9]",
    "inside": "static int* p = (int*)calloc(100, 4) + 50;\n#define VALUE p[-9]",
    "large": "static std::vector<int> values(1 << 20);\n#define VALUE values[123456]",
    "mapped": "static int* p = (int*)mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);"
    "\n#define VALUE p[9]",
}


@pytest.mark.parametrize("kind", HEAPS)
def test_memory_that_a_constructor_allocated_counts(session, build, crash, kind):
    headers = ("map", "string", "vector", "cstdlib", "cstring", "cstdio", "unistd.h", "sys/mman.h")
    source = "".join(f"#include <{header}>\n" for header in headers)
    library = build("k.so", f'{source}{HEAPS[kind]}\nextern "C" {{ {FUNCTIONS} }}', compiler="c++")
    if "san.so" in subprocess.check_output(["ldd", BUILD / "bin/farcall-worker"], text=True):
        pytest.skip("a sanitizer has the worker's allocator")
    changed, untouched = session.load(library), session.load(library)
    init(changed, 3)
    assert (call(changed, "get"), call(untouched, "use_libc"), call(untouched, "get")) == (3, 1, 0)
    get = changed.function("get", signature="() -> i32")
    is_watched = kind not in ("large", "mapped")
    if is_watched:
        with pytest.raises(farcall.LostError, match="would lose its state: init has"):
            farcall.compare(get, get, **QUICK)
    else:
        assert farcall.compare(get, get, expect=3, **QUICK).a.checks > 0
    crash()
    with pytest.raises(farcall.LostError, match="init had" if is_watched else "init may have"):
        get()
    if is_watched:
        assert call(untouched, "get") == 0


def warns(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize("size", [16, 1 << 16])
def test_new_workers_take_scratch_data_but_not_a_set_up(session, build, size):
    library = build("k.so", SCRATCH, f"-DSIZE={size}")
    module = session.load(library)
    a, b, c = (module.function(name, signature=KERNEL) for name in "abc")
    assert not warns(farcall.compare(a, b, X, reference=c, **QUICK).a, "left state")
    for kernel in (a, b, c):
        np.testing.assert_array_equal(kernel(X).numpy(), X)
    c.bench(X, **QUICK)
    assert call(module, "tile") == 8
    result = farcall.compare(a, b, X, reference=c, **QUICK).a
    assert warns(result, "a may have left state in k.so, so the functions ran in the session's own")
    assert warns(result, "but the reference needs a new process")
    assert warns(a.bench(X, threads=1, **QUICK), "but a thread count needs a new process")

    module.function("set_scale", signature="(f32)")(2)
    clean = session.load(library).function("a", signature=KERNEL)
    for start in (
        lambda: farcall.compare(clean, b, X, **QUICK),
        lambda: clean.bench(X, reference=a, **QUICK),
        lambda: a.bench(X, threads=1, **QUICK),
    ):
        with pytest.raises(farcall.LostError, match=r"k\.so would lose its state: set_scale has"):
            start()
    assert a.bench(X, expect=2 * X, **QUICK).checks > 0
    assert a.bench(X, expect=X, fresh_worker=True, **QUICK).checks > 0


@pytest.mark.parametrize("how", ["itself", "variant", "benchmark"])
def test_a_comparison_keeps_state_that_looks_like_scratch_data(session, build, how):
    source = """
        static float kept;
        void run(const float* x, float* y, long n) {
          if (x[0] != 0) kept = x[0];
          for (long i = 0; i < n; ++i) y[i] = kept;
        }
        void prepare(const float* x, float* y, long n) { run(x, y, n); }
    """
    module = session.load(build("k.so", source))
    run, prepare = (module.function(name, signature=KERNEL) for name in ("run", "prepare"))
    sevens = np.full_like(X, 7)
    if how == "benchmark":
        prepare.bench(sevens, **QUICK)
    else:
        (run if how == "itself" else prepare)(sevens)
    result = farcall.compare(run, run, X, expect=sevens, **QUICK).b
    assert result.checks > 0
    assert warns(result, "ran in the session's own worker")


@pytest.mark.parametrize("change", ["srand(x)", "srandom(x)", "srand48(x)", "rand()", "drand48()"])
def test_the_random_generators_count(session, build, crash, change):
    source = f"#include <stdlib.h>\nvoid init(int x) {{ {change}; }} int get(void) {{ return 1; }}"
    source += "__attribute__((constructor)) static void seed(void) { srand(7); srand48(7); }"
    library = build("k.so", source)
    changed, untouched = session.load(library), session.load(library)
    for _ in range(2):
        call(untouched, "get")
        init(changed, 42)
    crash()
    with pytest.raises(farcall.LostError, match="init had changed"):
        call(changed, "get")
    assert call(untouched, "get") == 1


@pytest.mark.parametrize("storage", ["static const", "thread_local"])
def test_a_table_that_is_made_on_first_use_is_no_set_up(session, build, storage):
    source = f"""
        #include <vector>
        extern "C" int get(void) {{ {storage} std::vector<int> table(5, 3); return table[4]; }}
        extern "C" int twice(void) {{ return 2 * get(); }}
    """
    module = session.load(build("k.so", source, compiler="c++"))
    assert call(module, "get") == 3
    twice = module.function("twice", signature="() -> i32")
    assert farcall.compare(twice, twice, reference=twice, **QUICK).a.checks > 0
    assert twice.bench(threads=1, expect=6, **QUICK).checks > 0


def test_an_uploaded_openblas_is_not_lost(session, build, crash):
    path = subprocess.check_output(["cc", "-print-file-name=libopenblas.so.0"], text=True).strip()
    blas = session.load(path)
    source = """
        void cblas_sgemm(int, int, int, int, int, int, float, float*, int, float*, int, float,
                         float*, int);
        int get(void) {
          float a[200 * 200] = {3}, c[200 * 200];
          cblas_sgemm(101, 111, 111, 200, 200, 200, 1, a, 200, a, 200, 0, c, 200);
          return c[0];
        }
    """
    user = session.load(build("k.so", source, "-l:libopenblas.so.0"))
    assert call(user, "get") == 9
    crash()
    assert call(user, "get") == 9
    blas.function("openblas_set_num_threads", signature="(i32)")(7)
    crash()
    with pytest.raises(farcall.LostError, match="openblas_set_num_threads had changed"):
        call(blas, "openblas_get_num_threads")
