"""A module whose variables have changed is never restarted unannounced."""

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
      char* block = memset(malloc(1 << 20), 1, 1 << 20);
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
    for _ in range(2):
        with pytest.raises(farcall.LostError, match=r"k\.so lost .*fall crashed.* init had chang"):
            get()
    with pytest.raises(farcall.LostError, match="read_in had changed"):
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


@pytest.mark.parametrize("size", [16, 1 << 16])
def test_new_workers_take_scratch_data_but_not_a_set_up(session, build, size):
    library = build("k.so", SCRATCH, f"-DSIZE={size}")
    module = session.load(library)
    a, b, c = (module.function(name, signature=KERNEL) for name in "abc")
    for kernel in (a, b, c):
        np.testing.assert_array_equal(kernel(X).numpy(), X)
    c.bench(X, **QUICK)
    farcall.compare(a, b, X, reference=c, **QUICK)

    module.function("set_scale", signature="(f32)")(2)
    clean = session.load(library).function("a", signature=KERNEL)
    for start in (
        lambda: farcall.compare(clean, b, X, **QUICK),
        lambda: clean.bench(X, reference=a, **QUICK),
        lambda: a.bench(X, fresh_worker=True, **QUICK),
        lambda: a.bench(X, threads=1, **QUICK),
    ):
        with pytest.raises(farcall.LostError, match=r"k\.so would lose its state: set_scale has"):
            start()
    assert a.bench(X, expect=2 * X, **QUICK).checks > 0
