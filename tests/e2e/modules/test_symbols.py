"""A module's code uses the definitions that it would use in a program."""

import random
import re
import subprocess

import numpy as np
import pytest
from support import BUILD

import farcall

CLASHES = """
    float step = 0.5f;
    float expf(float x) { return 1 + x; }
    long random(void) { return 4; }
    unsigned long crc32(unsigned long crc) { return crc + 7; }
    double y1 = 10;
    static float early;
    __attribute__((constructor)) static void start(void) { early = step; }
"""
USES = """
    double f(float x) { return x * step + expf(x) + random() + crc32(1) + y1; }
"""
DECLARATIONS = """
    extern float step; float expf(float); long random(void); unsigned long crc32(unsigned long);
    extern double y1;
"""
RIGHT = 2 + 5 + 4 + 8 + 10


def call_f(module):
    return module.function("f", signature="(f32) -> f64")(4)


def test_compiled_source_uses_its_own_definitions(load):
    assert call_f(load(CLASHES + USES, cflags="-w -fno-builtin")) == RIGHT


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_a_prebuilt_library_uses_its_own_definitions(session, build, compiler):
    source = CLASHES + USES + "float g(void) { return early; }"
    module = session.load(build("k.so", source, "-w", "-fno-builtin", compiler=compiler))
    assert call_f(module) == RIGHT
    assert module.function("g", signature="() -> f32")() == 0.5
    assert not session.list_files()


def check_a_dependency(session, build, compiler):
    flags = ["-w", "-fno-builtin"]
    library = build("libdep.so", CLASHES, *flags, compiler=compiler)
    dependency = session.load(library)
    user = build("k.so", DECLARATIONS + USES, *flags, "-L.", "-ldep", compiler=compiler)
    assert call_f(session.load(user)) == RIGHT
    assert dependency.function("random", signature="() -> i64")() == 4


def test_a_library_uses_its_uploaded_dependencys_definitions(session, build):
    check_a_dependency(session, build, "cc")


@pytest.mark.plain_build
def test_the_same_holds_on_arm(arm_server, build, tmp_path):
    compiler = "aarch64-linux-gnu-gcc"
    (tmp_path / "k.c").write_text(CLASHES + USES)
    with farcall.connect(arm_server.address) as session:
        assert call_f(session.load(tmp_path / "k.c", cflags="-w -fno-builtin")) == RIGHT
        prebuilt = build("own.so", CLASHES + USES, "-w", "-fno-builtin", compiler=compiler)
        assert call_f(session.load(prebuilt)) == RIGHT
        check_a_dependency(session, build, compiler)


def test_a_crash_in_an_edited_library_names_its_static_function(session, build):
    source = """
        float step;
        static int inner(long where) { return *(volatile int*)where + step; }
        int outer(long where) { return inner(where); }
    """
    outer = session.load(build("k.so", source)).function("outer", signature="(i64) -> i32")
    with pytest.raises(farcall.CrashedError, match=r"at inner \(k\.so\+0x.*\n  at outer \(k\.so"):
        outer(0)


def test_the_c_and_cxx_libraries_stay_shared(session, build, capfd):
    source = """
        #include <farcall/module.h>
        #include <cstring>
        #include <iostream>
        extern "C" { float step = 3; }
        struct Own : farcall::Error { using Error::Error; };
        FARCALL_EXPORT(f, [](bool fail) {
          if (fail) throw Own(farcall::ErrorKind::kUnsupported, "as asked");
          char* text = strdup("from libc");
          std::cout << text << std::endl;
          free(text);
          return farcall::Tensor::Of<float>({1}, {step});
        });
    """
    include = f"-I{BUILD / 'share/farcall/include'}"
    library = build("k.so", source, "-std=c++20", include, compiler="c++")
    f = session.load(library)["f"]
    assert f(False).numpy() == np.float32(3)
    with pytest.raises(farcall.UnsupportedError, match="as asked"):
        f(True)
    assert capfd.readouterr().out == "from libc\n"


ALLOCATOR = """
    static char heap[64];
    static volatile int calls;
    __attribute__((noinline)) void* malloc(unsigned long size) { ++calls; return heap; }
    void free(void* block) {}
    int f(void) { void* volatile block = malloc(8); return calls; }
"""


def test_a_module_uses_its_own_malloc(session, build, load):
    for module in (load(ALLOCATOR), session.load(build("k.so", ALLOCATOR))):
        assert module.function("f", signature="() -> i32")() == 1


def test_a_malloc_that_would_get_libcs_memory_gives_way(load, capfd):
    source = ALLOCATOR + "char* strdup(const char*); char* copy(char* s) { return strdup(s); }"
    assert load(source).function("f", signature="() -> i32")() == 0
    assert "replaces malloc, but also uses strdup" in capfd.readouterr().err


# A block of this allocator that reached `free`, or the other way round, would crash.
COUNTING_NEW = """
    #include <cstdlib>
    #include <new>
    #include <vector>
    static int made;
    void* operator new(size_t size) { ++made; return (char*)malloc(size + 16) + 16; }
    void operator delete(void* block) noexcept { if (block) free((char*)block - 16); }
    void operator delete(void* block, size_t) noexcept { operator delete(block); }
    extern "C" int count(void) { return made; }
"""
STREAMS = """
    #include <sstream>
    #include <stdexcept>
    extern "C" int f(void) {
      std::ostringstream text;
      for (int i = 0; i < 1000; ++i) text << i << std::string(50, 'x');
      return text.str().size();
    }
    extern "C" int caught(void) {
      try { return std::string("short").at(9); } catch (const std::out_of_range&) { return 1; }
    }
"""


def test_a_modules_operator_new_serves_the_cxx_library_as_a_programs_does(load, tmp_path):
    module = load(COUNTING_NEW + STREAMS, name="k.cc")
    f, count = (module.function(name, signature="() -> i32") for name in ("f", "count"))
    (tmp_path / "main.cc").write_text(
        '#include <cstdio>\nextern "C" int f(), count();\n'
        'int main() { int size = f(); printf("%d %d", size, count()); }'
    )
    subprocess.run(["c++", "-O3", "k.cc", "main.cc"], cwd=tmp_path, check=True)
    assert f"{f()} {count()}" == subprocess.check_output([tmp_path / "a.out"], text=True)
    assert module.function("caught", signature="() -> i32")() == 1


def test_a_prebuilt_operator_new_serves_where_it_safely_can(session, build, capfd):
    vectors = 'extern "C" int f(void) { std::vector<int> v(9); return v.size(); }'
    for uses, results in ((vectors, (9, 1)), (STREAMS, (52890, 0))):
        module = session.load(build("k.so", COUNTING_NEW + uses, compiler="c++"))
        assert tuple(module.function(f, signature="() -> i32")() for f in ("f", "count")) == results
    assert capfd.readouterr().err.count("replaces operator new, but also uses the C++") == 1


@pytest.mark.parametrize("uploaded", [False, True])
def test_a_module_overrides_its_dependencys_definitions(start_server, build, tmp_path, uploaded):
    session = farcall.connect(start_server("--allow-read", tmp_path).address)
    source = """
        int base = 10;
        int hook(void) { return 1; }
        int (*pointer)(void) = hook;
        int run(void) { return base + hook() + 100 * pointer(); }
    """
    dependency = build("libdep.so", source)
    kept = session.load(dependency) if uploaded else None
    flags = ["-L.", "-ldep", *([] if uploaded else [f"-Wl,-rpath,{tmp_path}"])]
    user = "int run(void); int f(void) { return run(); }"
    plain, first, second = (
        session.load(build("k.so", user + own, *flags)).function("f", signature="() -> i32")
        for own in ("", "int hook(void) { return 2; }", "int base = 30;")
    )
    assert [f() for f in (first, plain, second, first)] == [212, 111, 131, 212]
    del first, second, kept
    assert plain() == 111
    session.close()


def test_a_modules_xerbla_replaces_openblass(load):
    source = """
        static int bad;
        int xerbla_(const char* name, const int* which, int length) { bad = *which; return 0; }
        void sgemv_(const char*, int*, int*, float*, float*, int*, float*, int*, float*, float*,
                    int*);
        int f(void) {
          int one = 1, negative = -1;
          float x = 0;
          sgemv_("N", &negative, &one, &x, &x, &one, &x, &one, &x, &x, &one);
          return bad;
        }
    """
    assert load(source, cflags="-l:libopenblas.so.0").function("f", signature="() -> i32")() == 2


def test_a_function_that_is_not_static_is_inlined(load):
    # Its caller then leaves no return address of its own between the two.
    source = """
        void* where(void) { return __builtin_return_address(0); }
        int inlined(void) { return where() == __builtin_return_address(0); }
    """
    assert load(source).function("inlined", signature="() -> i32")() == 1


def exports_of_the_c_library():
    """Without those that a compiler or a program's start may call by itself."""
    names = set()
    for library in ("libc.so.6", "libm.so.6"):
        path = subprocess.check_output(["cc", f"-print-file-name={library}"], text=True).strip()
        listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        names |= set(re.findall(r" ([a-z]\w*)@", listing))
    needed = re.compile(r"mem(cpy|set|move|cmp)|.*alloc.*|.*memalign|c?free|printf|std(out|err)")
    return sorted(name for name in names if not needed.fullmatch(name))


def generate(rng, names):
    """Two C files. The second has `entry`, and uses all that both define."""
    definitions, declarations, steps = ["", ""], "", ""
    for name in rng.sample(names, 40):
        number = rng.randrange(1, 1000)
        definition, declaration, use = rng.choice(
            [
                (f"long {name} = {number};", f"extern long {name};", f"({name} += x % 5)"),
                (f"long {name};", f"extern long {name};", f"++{name}"),
                (
                    f"const short {name}[] = {{{number}, 3}};",
                    f"extern const short {name}[];",
                    f"{name}[x & 1]",
                ),
                (
                    f"long {name}(long x) {{ return x ^ {number}; }}",
                    f"long {name}(long);",
                    f"{name}(x)",
                ),
                (
                    f"long {name}(long x) {{ return x + {number}; }}",
                    f"long {name}(long); static long (*volatile to_{name})(long) = {name};",
                    f"to_{name}(x)",
                ),
            ]
        )
        definitions[rng.randrange(2)] += definition + "\n"
        declarations += declaration + "\n"
        steps += f"x = (x * 31 + {use}) % 1000003;\n"
    entry = f"{declarations}{definitions[1]}long entry(long x) {{\n{steps}return x; }}\n"
    return definitions[0], entry


@pytest.mark.parametrize("seed", range(6))
def test_generated_code_gives_what_it_gives_in_a_program(session, build, tmp_path, seed):
    rng = random.Random(seed)
    helper, entry = generate(rng, exports_of_the_c_library())
    inputs = [rng.randrange(1000) for _ in range(3)]
    main = "int printf(const char*, ...); long entry(long); int main(void) {"
    main += "".join(f'printf("%ld ", entry({x}));' for x in inputs) + "}"
    for name, text in (("helper.c", helper), ("entry.c", entry), ("main.c", main)):
        (tmp_path / name).write_text(text)
    flags = ["-w", "-fno-builtin", rng.choice(["-O0", "-O2"])]
    subprocess.run(["cc", *flags, "main.c", "entry.c", "helper.c"], cwd=tmp_path, check=True)
    expected = [int(word) for word in subprocess.check_output([tmp_path / "a.out"]).split()]

    dependency = session.load(build("libhelper.so", helper, *flags))
    modules = {
        "compiled": session.load(tmp_path / "entry.c", tmp_path / "helper.c", cflags=flags),
        "prebuilt": session.load(build("whole.so", entry, "helper.c", *flags)),
        "with a dependency": session.load(build("part.so", entry, *flags, "-L.", "-lhelper")),
    }
    del dependency
    for how, module in modules.items():
        function = module.function("entry", signature="(i64) -> i64")
        assert [function(x) for x in inputs] == expected, how
