"""What one module sets for the whole process is that module's alone."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import farcall

HALF = "double half(double x) { return x * 0.5; }"

# What linking with -ffast-math adds. Newer compilers leave it out of a shared library.
FLUSH = r"""
    __attribute__((constructor)) static void flush_subnormals(void) {
    #ifdef __x86_64__
      __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
    #else
      __asm__("msr fpcr, %0" : : "r"(1L << 24));
    #endif
    }
"""

# The header, a statement that changes the setting, and an expression that reads it.
SETTINGS = {
    "rounding": ("fenv.h", "fesetround(FE_UPWARD)", "fegetround()"),
    "folder": ("unistd.h", 'chdir("/")', "strlen(getcwd(text, sizeof(text)))"),
    "affinity": (
        "sched.h",
        "CPU_SET(sched_getcpu(), &cpus), sched_setaffinity(0, sizeof(cpus), &cpus)",
        "sched_getaffinity(0, sizeof(cpus), &cpus), CPU_COUNT(&cpus)",
    ),
    "openmp": ("omp.h", "omp_set_num_threads(37)", "omp_get_max_threads()"),
    "environment": ("stdlib.h", 'setenv("CHOICE", "1", 1)', 'getenv("CHOICE") != 0'),
    "locale": ("locale.h", 'setlocale(LC_ALL, "C.UTF-8")', "strlen(setlocale(LC_ALL, 0))"),
}


def source_for(setting, set_how=""):
    header, change, read = SETTINGS[setting]
    if setting == "affinity" and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two CPUs")
    return f"""
        #define _GNU_SOURCE
        #include <{header}>
        #include <sched.h>
        #include <string.h>
        {set_how} void set(void) {{ cpu_set_t cpus = {{}}; {change}; }}
        long get(void) {{ cpu_set_t cpus; char text[4096]; return {read}; }}
    """


def get(module):
    return module.function("get", signature="() -> i64")()


def test_fast_math_stays_with_its_module(load):
    plain = load(HALF).function("half", signature="(f64) -> f64")
    fast = load(HALF + FLUSH).function("half", signature="(f64) -> f64")
    later = load(HALF).function("half", signature="(f64) -> f64")
    assert [plain(1e-310), fast(1e-310), later(1e-310), fast(1e-310)] == [5e-311, 0, 5e-311, 0]


def test_an_argument_is_converted_as_its_own_module_would(load):
    same = load("float same(float x) { return x; }").function("same", signature="(f32) -> f32")
    load(HALF, cflags="-ffast-math").function("half", signature="(f64) -> f64")(1)
    assert same(1e-40) == float(np.float32(1e-40))


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("in_constructor", [False, True])
def test_a_setting_stays_with_its_module(session, build, setting, in_constructor):
    flags = ["-w", "-lm", "-fopenmp"]
    library = build("other.so", source_for(setting), *flags)
    earlier = session.load(library)
    default = get(earlier)
    how = "__attribute__((constructor))" if in_constructor else ""
    setter = session.load(build("setter.so", source_for(setting, how), *flags))
    if not in_constructor:
        setter.function("set", signature="()")()
    changed = get(setter)
    assert changed != default
    modules = [session.load(library), setter, earlier, setter]
    assert [get(module) for module in modules] == [default, changed, default, changed]


def test_each_module_has_the_random_numbers_of_a_program(session, build, tmp_path):
    source = "#include <stdlib.h>\nlong get(void) { return rand() + lrand48(); }\n"
    main = '#include <stdio.h>\nint main(void) { for (int i = 3; i--;) printf("%ld ", get()); }'
    subprocess.run(["cc", "-xc", "-"], input=source + main, text=True, cwd=tmp_path, check=True)
    expected = [int(word) for word in subprocess.check_output([tmp_path / "a.out"]).split()]
    library = build("k.so", source)
    a, b = session.load(library), session.load(library)
    assert [(get(a), get(b)) for _ in expected] == list(zip(expected, expected, strict=True))


def test_openmps_threads_do_not_carry_fast_math_over(session, build):
    source = """
        long get(void) {
          long flushed = 0;
          #pragma omp parallel num_threads(2) reduction(+ : flushed)
          { volatile double tiny = 1e-310; flushed += tiny * 0.5 == 0; }
          return flushed;
        }
    """
    fast = session.load(build("fast.so", source + FLUSH, "-fopenmp"))
    plain = session.load(build("plain.so", source, "-fopenmp"))
    assert [get(fast), get(plain), get(fast)] == [2, 0, 2]


def test_a_call_from_one_module_to_another_switches_both_ways(load):
    callee = """
        #include <farcall/abi.h>
        static int Half(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
          *result = FarcallFloat(args[0].value.v_float64 * 0.5);
          return kFarcallOk;
        }
        FARCALL_EXPORT_C(half, 0, Half);
    """
    caller = """
        #include <farcall/module.h>
        FARCALL_EXPORT(halves, [](double x) {
          const double theirs = farcall::Module::Find("fast.c")["half"](x);
          volatile double own = x;
          return std::vector<double>{theirs, own * 0.5};
        });
        FARCALL_EXPORT(closure, [] {
          return farcall::PackedFunc::FromTyped([](double x) { return x * 0.5; });
        });
    """
    fast = load(callee + FLUSH, "fast.c")
    plain = load(caller, "plain.cc", cflags="-O0")
    assert plain["halves"](1e-310) == [0, 5e-311]
    closure = plain["closure"]()
    assert (fast["half"](1e-310), closure(1e-310)) == (0, 5e-311)


def test_pinning_holds_for_a_benchmark_and_then_ends(session, build):
    source = source_for("affinity") + "void pinned(void) { if (get() != 1) __builtin_abort(); }"
    library = build("k.so", source, "-w")
    module, narrowed = session.load(library), session.load(library)
    default = get(module)
    narrowed.function("set", signature="()")()
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        for timed in (module, narrowed):
            timed.function("pinned", signature="()").bench(cpus=[cpu], number=1, repeat=3)
            assert (get(module), get(narrowed)) == (default, 1)


def test_a_setting_is_state_that_a_crash_loses(session, build, crash):
    module = session.load(build("k.so", source_for("openmp"), "-fopenmp"))
    module.function("set", signature="()")()
    crash()
    with pytest.raises(farcall.LostError, match="set had changed"):
        get(module)


def test_openblass_threads_stay_with_their_module(session, build):
    source = """
        void openblas_set_num_threads(int); int openblas_get_num_threads(void);
        void set(void) { openblas_set_num_threads(openblas_get_num_threads() + 1); }
        long get(void) { return openblas_get_num_threads(); }
    """
    library = build("k.so", source, "-l:libopenblas.so.0")
    earlier, setter = session.load(library), session.load(library)
    usual = get(earlier)
    setter.function("set", signature="()")()
    later = session.load(library)
    assert [get(module) - usual for module in (earlier, setter, later, setter)] == [0, 1, 0, 1]


def test_a_streams_format_stays_with_its_module(session, build, capfd):
    source = """
        #include <iostream>
        extern "C" void set(void) { std::cout << std::hex; std::cout.precision(2); }
        extern "C" void show(void) { std::cout << 255 << ' ' << 1.2345 << std::endl; }
    """
    library = build("k.so", source, compiler="c++")
    setter, other = session.load(library), session.load(library)
    setter.function("set", signature="()")()
    for module in (other, setter):
        module.function("show", signature="()")()
    assert capfd.readouterr().out == "255 1.2345\nff 1.2\n"


@pytest.mark.skipif(not shutil.which("clang"), reason="it needs clang")
def test_llvms_openmp_runs(session, build):
    source = """
        long get(void) {
          long threads = 0;
          #pragma omp parallel num_threads(3) reduction(+ : threads)
          ++threads;
          return threads;
        }
    """
    assert get(session.load(build("k.so", source, "-fopenmp", compiler="clang"))) == 3
