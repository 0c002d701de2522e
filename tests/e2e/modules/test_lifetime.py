"""Which copy of a library a session runs, and how long that stays loaded."""

import shutil
import subprocess
import time

import pytest
from support import BUILD, ROOT, run_farcall

import farcall

COUNTER = "static int count; int next(void) { return ++count; }"
USER = "int version(void); int f(void) { return version(); }"
MAPPINGS = """
    #include <stdio.h>
    int mappings(void) {
      FILE* maps = fopen("/proc/self/maps", "r");
      int lines = 0;
      for (int c; (c = getc(maps)) != EOF;) lines += c == '\\n';
      fclose(maps);
      return lines;
    }
"""


def call(module, name):
    return module.function(name, signature="() -> i32")()


def build_dependency(build, version, *flags):
    return build("libdep.so", f"int version(void) {{ return {version}; }}", *flags)


def test_the_same_file_loaded_twice_has_two_sets_of_variables(session, build, load):
    library = build("k.so", COUNTER)
    for first, second in [(session.load(library), session.load(library)), map(load, [COUNTER] * 2)]:
        assert [call(module, "next") for module in (first, first, second, first)] == [1, 2, 1, 3]


def test_a_registered_module_keeps_its_variables_for_the_session(start_server, build):
    server = start_server("--module", f"counter={build('k.so', COUNTER)}")
    for _ in range(2):
        with farcall.connect(server.address) as session:
            assert [call(session.load("counter"), "next") for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("flags", [[], ["-Wl,-soname,libdep.so.1"]], ids=["name", "soname"])
def test_a_rebuilt_dependency_is_used_and_each_user_keeps_its_own(session, build, crash, flags):
    users, dependencies = [], []
    for version in (1, 2, 3):
        dependencies.append(session.load(build_dependency(build, version, *flags)))
        users.append(session.load(build("k.so", USER, "-L.", "-ldep")))
    assert [call(user, "f") for user in users] == [1, 2, 3]
    dependencies.clear()
    crash()
    assert [call(user, "f") for user in reversed(users)] == [3, 2, 1]
    a, b = (user.function("f", signature="() -> i32") for user in users[:2])
    a.bench(fresh_worker=True, expect=1, number=1, repeat=3)
    b.bench(fresh_worker=True, expect=2, number=1, repeat=3)


def test_a_dependency_with_symbol_versions_can_be_rebuilt(session, build, tmp_path):
    (tmp_path / "versions").write_text("V1 { global: version; local: *; };")
    kept = []
    for version in (1, 2):
        flags = ["-Wl,--version-script=versions,-soname,libdep.so"]
        kept.append(session.load(build_dependency(build, version, *flags)))
        assert call(session.load(build("k.so", USER, "-L.", "-ldep")), "f") == version


def test_an_older_dependency_does_not_stand_in_for_a_released_one(session, build):
    old = session.load(build_dependency(build, 1, "-Wl,-soname,libdep.so"))
    session.load(build_dependency(build, 2, "-Wl,-soname,libdep.so"))
    with pytest.raises(farcall.BadModuleError, match=r"needs libdep\.so.*released"):
        session.load(build("k.so", USER, "-L.", "-ldep"))
    assert call(old, "version") == 1


def test_a_dependency_shares_its_variables_with_its_user(session, build):
    dependency = session.load(build("libdep.so", COUNTER))
    user = build("k.so", "int next(void); int f(void) { return next(); }", "-L.", "-ldep")
    assert [call(dependency, "next"), call(session.load(user), "f")] == [1, 2]


@pytest.mark.parametrize("flags", [[], ["-Wl,-soname,libdep.so"]], ids=["name", "soname"])
def test_a_library_that_is_rebuilt_on_the_device_is_used(start_server, build, tmp_path, flags):
    server = start_server("--allow-library", tmp_path)
    with farcall.connect(server.address) as session:
        users = []
        for version in (1, 2, 3):
            build_dependency(build, version, *flags)
            user = build("k.so", USER, "-L.", "-ldep", "-Wl,-rpath,$ORIGIN")
            users.append(session.load_from_device(str(user)))
        assert [call(user, "f") for user in users] == [1, 2, 3]


@pytest.mark.plain_build
def test_modules_that_return_objects_unload_when_those_have_gone(session, build):
    source = """
        #include <farcall/module.h>
        struct Seven { static constexpr const char* kTypeKey = "Seven"; int value = 7; };
        inline int made = 0;  // A unique symbol, which would keep the library loaded.
        FARCALL_EXPORT(list, [] {
          return farcall::List::Of({++made, "two", farcall::Map::Of({{"three", 3}})});
        });
        FARCALL_EXPORT(objects, [] {
          auto read =
              farcall::PackedFunc::FromTyped([](farcall::Ref<Seven> x) { return x->value; });
          return farcall::List::Of({farcall::Ref<Seven>::Make(), read});
        });
    """
    include = f"-I{BUILD / 'share/farcall/include'}"
    library = build("k.so", source, "-std=c++20", include, compiler="c++")
    counter = session.load(build("maps.so", MAPPINGS))
    counts = []
    for _ in range(40):
        module = session.load(library)
        assert module["list"]() == [1, "two", {"three": 3}]
        seven, read = module["objects"]()
        del module
        assert read(seven) == 7
        del seven, read
        counts.append(call(counter, "mappings"))
    # Each library that stayed would add at least four.
    assert counts[-1] < counts[1] + 4


def test_releasing_a_module_that_left_a_thread_harms_no_call(session, build):
    source = """
        #include <pthread.h>
        #include <unistd.h>
        static void* spin(void* unused) { for (;;) usleep(100); }
        int start(void) { pthread_t thread; return pthread_create(&thread, 0, spin, 0); }
    """
    counter = session.load(build("counter.so", COUNTER))
    assert call(session.load(build("k.so", source)), "start") == 0
    for count in range(1, 6):
        assert call(counter, "next") == count
        time.sleep(0.01)


def test_a_library_that_ends_its_own_threads_is_unloaded(session, build):
    source = """
        #include <pthread.h>
        #include <sys/stat.h>
        #include <unistd.h>
        static pthread_t thread;
        static volatile int done;
        static void* idle(void* unused) { while (!done) usleep(100); return 0; }
        __attribute__((constructor)) static void go(void) { pthread_create(&thread, 0, idle, 0); }
        __attribute__((destructor)) static void stop(void) { done = 1; pthread_join(thread, 0); }
        int threads(void) { struct stat all; stat("/proc/self/task", &all); return all.st_nlink; }
    """
    library = build("k.so", source)
    counts = [call(session.load(library), "threads") for _ in range(8)]
    assert counts[-1] < counts[0] + 3


def test_a_failed_load_does_not_hide_a_good_module_of_that_name(session, build, tmp_path):
    good = session.load(build_dependency(build, 1))
    user = build("k.so", USER, "-L.", "-ldep")
    (tmp_path / "libdep.so").write_text("damaged")
    with pytest.raises(farcall.BadModuleError):
        session.load(tmp_path / "libdep.so")
    assert call(session.load(user), "f") == call(good, "version") == 1


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("net.pt", "is a PyTorch model.*convert it"),
        ("NET.ONNX", "model is truncated or damaged"),
        ("k.rs", "is Rust source.*cdylib"),
        ("result.json", "is JSON data.*farcall report"),
        ("k.txt", "is not a shared library.*pass C or C"),
        ("NET.TFLITE", "model"),
    ],
)
def test_a_file_of_another_kind_is_named(session, tmp_path, name, says):
    (tmp_path / name).write_text("some text that is long enough")
    with pytest.raises(farcall.BadModuleError, match=f"{name}.*{says}"):
        session.load(tmp_path / name)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_an_executable_is_named(session, tmp_path, flag):
    command = ["cc", "-fPIE", flag, "-xc", "-"]
    subprocess.run(command, input="int main(void) {}", text=True, cwd=tmp_path, check=True)
    with pytest.raises(farcall.BadModuleError, match=r"a\.out is an executable.*-shared"):
        session.load(tmp_path / "a.out")


def test_the_case_of_an_extension_does_not_matter(session, load, tmp_path):
    source = 'extern "C" int f() { return 3; }'
    assert call(load(source, "K.CC"), "f") == 3
    subprocess.run(["c++", "-c", "-xc++", "K.CC", "-o", "K.O"], cwd=tmp_path, check=True)
    assert call(session.load(tmp_path / "K.O"), "f") == 3


def test_kernels_are_known_in_upper_case(server, tmp_path):
    kernels = shutil.copy(ROOT / "examples/kernels.cl", tmp_path / "k.CL")
    upper = run_farcall("functions", kernels, "--server", server.address)
    lower = run_farcall("functions", ROOT / "examples/kernels.cl", "--server", server.address)
    assert (upper.returncode, upper.stdout) == (0, lower.stdout)


def test_a_module_with_thread_local_objects_unloads(session, build, capfd):
    source = """
        #include <cstdio>
        #include <vector>
        struct Noisy { ~Noisy() { puts("destroyed"); fflush(stdout); } };
        extern "C" int f(void) {
          thread_local std::vector<int> scratch(7);
          thread_local Noisy noisy;
          return scratch.size();
        }
    """
    library = build("k.so", source, compiler="c++")
    counter = session.load(build("maps.so", MAPPINGS))
    counts = []
    for _ in range(20):
        assert call(session.load(library), "f") == 7
        counts.append(call(counter, "mappings"))
    assert counts[-1] < counts[2] + 10
    assert capfd.readouterr().out.count("destroyed") >= 19
