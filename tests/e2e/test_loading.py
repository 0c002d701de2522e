"""A library that cannot be loaded is refused with the cause."""

import re
import subprocess
from pathlib import Path

import pytest
from e2e.stock import Stream, ref
from support import module_path, run_farcall

import farcall


def build(path, source, *flags, compiler="cc"):
    command = [compiler, "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def refusal(server, library):
    ended = run_farcall("functions", library, "--server", server.address)
    assert ended.returncode == 2
    return ended.stderr


def test_a_missing_symbol_is_named(server, tmp_path):
    library = build(tmp_path / "k.so", "int helper(void); int f(void) { return helper(); }")
    assert "k.so cannot be loaded: undefined symbol: helper" in refusal(server, library)


def test_a_missing_library_is_named(server, tmp_path):
    build(tmp_path / "libhelper.so", "int helper(void) { return 1; }")
    source = "int helper(void); int f(void) { return helper(); }"
    library = build(tmp_path / "k.so", source, f"-L{tmp_path}", "-lhelper")
    assert "libhelper.so: cannot open shared object" in refusal(server, library)


def test_a_newer_glibc_is_named_beside_the_servers(server, tmp_path):
    (tmp_path / "versions").write_text("GLIBC_9.99 { global: newer; };")
    flags = [f"-Wl,--version-script={tmp_path / 'versions'},-soname=libc.so.6", "-nostdlib"]
    future = build(tmp_path / "future.so", "int newer(void) { return 1; }", *flags)
    source = "int newer(void); int f(void) { return newer(); }"
    message = refusal(server, build(tmp_path / "k.so", source, "-nostdlib", future))
    assert "GLIBC_9.99" in message
    assert "the server has glibc 2." in message


@pytest.mark.parametrize("size", [0, 20, 1000, -100])
def test_a_truncated_library_is_refused(server, tmp_path, size):
    (tmp_path / "k.so").write_bytes(module_path("c_module").read_bytes()[:size])
    assert ("k.so is truncated" if size else "k.so is empty") in refusal(server, tmp_path / "k.so")


def test_a_constructor_that_crashes_is_a_crash_of_the_load(server, tmp_path):
    source = "__attribute__((constructor)) static void boom(void) { __builtin_abort(); }"
    ended = run_farcall("functions", build(tmp_path / "k.so", source), "--server", server.address)
    assert (ended.returncode, "loading k.so crashed: SIGABRT" in ended.stderr) == (1, True)


def test_a_library_stays_for_its_functions_and_then_goes(start_server, tmp_path):
    server = start_server()
    library = build(tmp_path / "k.so", "int one(void) { return 1; }")

    def mapped():
        maps = (Path(f"/proc/{pid}/maps").read_text() for pid in server.workers())
        return any(str(server.cache) in text for text in maps)

    with Stream(server.address) as stream:
        module = ref(stream.run(load={"content": {}}, data=library.read_bytes()).id)
        find = {"module": module, "name": "one", "signature": "(indptr: i32 = 0) -> i32"}
        one = ref(stream.run(find_function=find).id)
        assert stream.run(release=[module], call={"function": one}).value.int_value == 1
        assert mapped()
        stream.run(release=[one])
        assert not mapped()


def test_two_builds_of_one_source_keep_their_own_inline_variables(server, tmp_path):
    (tmp_path / "k.cc").write_text("""
        struct Config { static constexpr int tiles[] = {TILE, 2 * TILE}; };
        extern "C" int tile(int index) { return Config::tiles[index]; }
    """)
    with farcall.connect(server.address) as session:
        for size in (4, 8, 16):
            module = session.load(tmp_path / "k.cc", cc="g++", cflags=f"-DTILE={size}")
            assert module.function("tile", signature="(i32) -> i32")(1) == 2 * size
        assert not session.list_files()


def test_a_cxx_function_that_the_client_cannot_see_is_pointed_out(session, tmp_path):
    session.put_file(
        build(tmp_path / "k.so", 'int one(void) __asm__("_Z3onev"); int one(void) { return 1; }'),
        "k.so",
    )
    with pytest.raises(farcall.NotFoundError, match='declare it extern "C"'):
        session.load_from_folder("k.so")["one"]()


@pytest.mark.plain_build
def test_a_backtrace_names_the_module_and_ends_there(server, tmp_path):
    (tmp_path / "k.c").write_text("int fall(long where) { return *(volatile int*)where; }")
    call = ["call", tmp_path / "k.c", "fall", 0, "--signature", "fall(i64) -> i32"]
    ended = run_farcall(*call, "--server", server.address)
    assert re.findall(r"at (\S+) \((.*)\+0x", ended.stderr) == [("fall", "k.c")]


@pytest.mark.plain_build
def test_a_library_for_another_cpu_names_both(server, arm_server, tmp_path):
    source = "int one(void) { return 1; }"
    for_arm = build(tmp_path / "arm.so", source, compiler="aarch64-linux-gnu-gcc")
    assert "arm.so is built for aarch64, but the server runs x86-64" in refusal(server, for_arm)
    message = refusal(arm_server, build(tmp_path / "add.so", source))
    assert "add.so is built for x86-64, but the server runs aarch64" in message


@pytest.mark.plain_build
def test_a_crash_on_arm_has_its_signal_and_backtrace(arm_server, tmp_path):
    (tmp_path / "k.c").write_text("int fall(long where) { return *(volatile int*)where; }")
    call = ["call", tmp_path / "k.c", "fall", 0, "--signature", "(i64) -> i32"]
    ended = run_farcall(*call, "--server", arm_server.address)
    assert "fall crashed: SIGSEGV" in ended.stderr
    assert "at fall" in ended.stderr
