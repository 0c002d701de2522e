"""Building a module from source, and the cache of objects."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest


def module(expression, prelude=""):
    """C or C++ for a module whose function `f` returns `expression`."""
    return f"""#include <farcall/abi.h>
{prelude}
static int F(void* self, FarcallValue* args, size_t count, FarcallValue* result) {{
  *result = FarcallInt({expression});
  return kFarcallOk;
}}
FARCALL_EXPORT_C(f, NULL, F);
"""


@pytest.fixture
def write(tmp_path):
    def write_file(name, text, mode=0o644):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        (tmp_path / name).chmod(mode)

    return write_file


@pytest.fixture
def call(cli):
    """Gives the result of `f`, and whether it came from the cache."""

    def run(words):
        document = cli.json(f"call {words} f")
        return document["results"][0], document["build"]["cached"]

    return run


@pytest.fixture
def objects(cli, tmp_path):
    """A cache that starts empty."""
    cli.environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return tmp_path / "cache/farcall/objects-v1"


def test_results_record_the_commands(cli, write):
    write("k.c", module("1"))
    compiling, linking = cli.json("call k.c f")["build"]["commands"]
    assert {"-O3", "-g", "-fPIC", "k.c"} <= set(compiling)
    assert "-shared" in linking
    for feature in cli.json("info")["cpu_features"]:
        assert feature in " ".join(compiling)


def test_the_cache_notices_a_source_a_header_and_a_flag(call, write, tmp_path):
    write("k.c", module("N", "#include <n.h>"))
    write("late/n.h", "#define N 1")
    words = "k.c --cflags '-Iearly -Ilate'"
    assert [call(words), call(words)] == [(1, False), (1, True)]

    before = (tmp_path / "late/n.h").stat()
    write("late/n.h", "#define N 2")
    os.utime(tmp_path / "late/n.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert call(words) == (2, False)
    write("early/n.h", "#define N 3")
    assert call(words) == (3, False)
    write("k.c", module("N + 1", "#include <n.h>"))
    assert call(words) == (4, False)
    assert call(f"{words} --cflags -fno-unroll-loops") == (4, False)


def test_the_cache_notices_a_compiler_and_a_file_of_flags(call, write):
    write("k.c", module("(char)200"))
    for flag, expected in [("-fsigned-char", -56), ("-funsigned-char", 200)]:
        write("mycc", f'#!/bin/sh\nexec cc {flag} "$@"\n', 0o755)
        write("flags", flag)
        assert call("k.c --cc ./mycc") == (expected, False)
        assert call("k.c --cflags @flags") == (expected, False)


def test_a_source_that_is_saved_during_its_build_is_not_cached(call, write):
    write("k.c", module("1"))
    write("next.c", module("2"))
    edit = 'case "$*" in *" -c "*) [ -f next.c ] && mv next.c k.c ;; esac'
    write("mycc", f'#!/bin/sh\n{edit}\nexec cc "$@"\n', 0o755)
    assert call("k.c --cc ./mycc") == (2, False)
    write("k.c", module("1"))
    assert call("k.c --cc ./mycc") == (1, False)


def test_a_changed_library_is_linked_again(call, write, tmp_path):
    write("k.c", module("n()", "int n(void);"))
    for value, cached in [(1, False), (2, True)]:
        write("n.c", f"int n(void) {{ return {value}; }}")
        subprocess.run("cc -fPIC -c n.c && ar rc libn.a n.o", shell=True, check=True, cwd=tmp_path)
        assert call("k.c --cflags '-L. -ln -lm'") == (value, cached)


def test_a_link_of_sources_alone_is_cached(cli, call, write, tmp_path, objects):
    write("bin/cc", f'#!/bin/sh\necho "$@" >>log\nexec {shutil.which("cc")} "$@"', mode=0o755)
    cli.environment["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    for value, flag, links in [
        (1, "-O1", 1),
        (1, "-O1", 1),
        (2, "-O1", 2),
        (2, "-lm", 3),
        (2, "-lm", 4),
    ]:
        write("k.c", module(value))
        assert call(f"k.c --cflags {flag}")[0] == value
        assert (tmp_path / "log").read_text().count("-shared") == links


def test_a_damaged_entry_is_built_again(call, write, objects):
    write("k.c", module("1"))
    call("k.c")
    for entry in objects.iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert [call("k.c"), call("k.c")] == [(1, False), (1, True)]


def test_the_cache_drops_what_was_used_longest_ago(call, write, objects):
    write("k.c", module("N"))
    call("k.c --cflags -DN=1")
    used = list(objects.iterdir())
    for entry in used:
        os.utime(entry, (1, 1))
    for age, name in [(2, "older"), (3, "newer")]:
        with (objects / name).open("wb") as file:
            file.truncate(200 << 20)
        os.utime(objects / name, (age, age))
    assert call("k.c --cflags -DN=1") == (1, True)
    call("k.c --cflags -DN=2")
    assert all(entry.exists() for entry in [*used, objects / "newer"])
    assert not (objects / "older").exists()


def test_a_cache_that_cannot_be_written_is_done_without(call, write, objects):
    write("cache", "a file, not a folder")
    write("k.c", module("1"))
    assert [call("k.c"), call("k.c")] == [(1, False), (1, False)]


def test_builds_at_once_each_get_their_own_code(call, write, objects):
    write("k.c", module("N"))
    wanted = [1, 2, 1, 2, 1, 2]
    with ThreadPoolExecutor(len(wanted)) as pool:
        assert list(pool.map(lambda n: call(f"k.c --cflags -DN={n}")[0], wanted)) == wanted
    assert len(list(objects.iterdir())) == 4  # Two objects, and their two libraries.


@pytest.mark.parametrize("compiler", ["", "--cc gcc", "--cc g++", "--cc clang"])
def test_c_and_cxx_sources_link_together(call, write, compiler):
    write("k.c", module("(int)cbrt(length() + count)", "#include <math.h>\nint length(void);"))
    write("new.c", "int new = 1001;")
    write(
        "length.cc",
        '#include <string>\nextern "C" int size asm("new");\n'
        'extern "C" int length() { return std::string(size, 1).starts_with(1) ? size : 0; }',
    )
    words = f"k.c --source length.cc --source new.c --cflags '-Werror -lm' {compiler}"
    assert call(words) == (10, False)


@pytest.mark.parametrize("name", ["k.o", "libk.a"])
def test_an_object_or_archive_is_linked(cli, call, write, tmp_path, name):
    write("k.c", module("5"))
    compiling = cli.json("functions k.c")["build"]["commands"][0]
    subprocess.run([*compiling[:-1], "k.o"], check=True, cwd=tmp_path)
    subprocess.run(["ar", "rc", "libk.a", "k.o"], check=True, cwd=tmp_path)
    assert call(name)[0] == 5


def test_names_and_flags_are_never_given_to_a_shell(cli, write, tmp_path):
    write("@a b;$(touch x).c", module("sizeof(TEXT)"))
    flags = """'-DTEXT="$(touch x) y"'"""
    assert cli("call", "@a b;$(touch x).c", "f", "--cflags", flags).stdout == "13\n"
    assert not (tmp_path / "x").exists()


def test_a_source_from_windows_gives_the_same(call, write):
    write("k.c", "\ufeff" + module("1").replace("\n", "\r\n"))
    assert call("k.c") == (1, False)


def test_the_compilers_errors_and_warnings_are_shown(cli, write):
    write("k.c", module("undeclared"))
    error = cli.json("call k.c f", status=2)["error"]
    assert error["kind"] == "bad_module"
    assert error["message"].startswith("cannot compile k.c:\n")
    assert "k.c:4:" in error["message"]
    write("k.c", module("1", "#warning mind the gap"))
    done = cli("call k.c f")
    assert done.stdout == "1\n"
    assert "mind the gap" in done.stderr
    cached = cli("call k.c f --json")
    assert '"cached":true' in cached.stdout.replace(" ", "") and cached.stderr == done.stderr
    assert "cannot link k.c" in cli("call k.c f --cflags -labsent", status=2).stderr


def test_the_sysroot_is_where_headers_are_found(cli, write, tmp_path):
    write("k.c", module("1"))
    assert "is not a folder" in cli("call k.c f --sysroot empty", status=2).stderr
    (tmp_path / "empty").mkdir()
    assert "stdint.h" in cli("call k.c f --sysroot empty", status=2).stderr


def test_a_missing_compiler_says_what_to_install(cli, write, tmp_path):
    write("k.cc", module("1"))
    assert "cannot run absent-cc" in cli("call k.cc f --cc absent-cc", status=2).stderr
    cli.environment["PATH"] = str(tmp_path)
    assert "apt install g++-" in cli("call k.cc f", status=2).stderr


def test_clang_is_the_last_resort(cli, write, tmp_path):
    write("k.c", module("1"))
    for program in ["clang", "ld"]:
        (tmp_path / program).symlink_to(shutil.which(program))
    cli.environment["PATH"] = str(tmp_path)
    document = cli.json("call k.c f")
    assert (document["results"], document["build"]["commands"][0][0]) == ([1], "clang")
