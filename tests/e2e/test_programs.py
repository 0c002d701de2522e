"""`farcall run`: a whole program behaves on the device as it would here."""

import os
import re
import signal
import subprocess
import sys

import pytest
from e2e.test_manual import blocks
from support import ARM_BUILD, BUILD, Server, run_farcall

import farcall

RUN = [BUILD / "bin/farcall", "run"]

PROGRAM = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static void Leave(int number) { _exit(40 + number); }
int main(int argc, char** argv) {
  if (!strcmp(argv[1], "crash")) *(volatile int*)0 = 0;
  if (!strcmp(argv[1], "wait")) {
    signal(SIGINT, Leave);
    puts("waiting");
    fflush(stdout);
    pause();
  }
  for (int i = 2; i < argc; ++i) printf("<%s>", argv[i]);
  fputs(getenv("WORD") ? getenv("WORD") : "none", stderr);
  return atoi(argv[1]);
}
"""

ON_BOTH = ["server", pytest.param("arm_server", marks=pytest.mark.plain_build)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, server):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/p.c").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("FARCALL_SERVER", server.address)
    return tmp_path / "work"


def script(text, name="script"):
    with open(name, "w") as file:
        file.write("#!/bin/sh\n" + text)
    return name


@pytest.mark.parametrize("where", ON_BOTH)
def test_arguments_variables_and_the_status_arrive(request, monkeypatch, where):
    monkeypatch.setenv("FARCALL_SERVER", request.getfixturevalue(where).address)
    monkeypatch.setenv("WORD", "a b")
    words = ["--json", "", "--", "[a:1,b]", "-.5", "$HOME", "--help"]
    done = run_farcall("run", "--env", "WORD", "p.c", 42, *words)
    assert (done.returncode, done.stdout, done.stderr) == (
        42,
        "".join(f"<{w}>" for w in words),
        "a b",
    )
    assert run_farcall("run", "--", "p.c", 0).stderr == "none"
    assert run_farcall("run", "p.c", "crash").returncode == -signal.SIGSEGV


@pytest.mark.parametrize("where", ON_BOTH)
def test_a_crash_has_a_backtrace_with_lines(request, folder, where):
    (folder / "c.cc").write_text("""#include <cstdlib>
        namespace tree { [[gnu::noinline]] static int walk(int* node) {
          return *(volatile int*)node; } }
        int main(int count, char**) { if (count > 1) abort();
          return tree::walk(count > 5 ? &count : nullptr) + 1; }""")
    words = ["run", "--server", request.getfixturevalue(where).address, "c.cc"]
    said = run_farcall(*words).stderr
    assert re.search(r"at tree::walk\(int\*\).* c\.cc:3\n  at main .* c\.cc:5\n$", said), said
    said = run_farcall(*words, "abort").stderr
    assert re.search(r"at abort \(libc.*\n  at main.* c\.cc:4\n", said), said


def test_the_program_does_not_see_what_writes_the_backtrace(session, folder):
    (folder / "s.c").write_text("""#include <signal.h>
        #include <stdlib.h>
        int main(void) { struct sigaction now; sigaction(SIGSEGV, 0, &now);
          return now.sa_handler != SIG_DFL || getenv("LD_PRELOAD"); }""")
    assert farcall.run(session, "s.c").returncode == 0
    assert "at main (p.c.out+" in farcall.run(session, "p.c", "crash").backtrace


def test_a_path_that_is_compiled_in_leads_to_what_was_sent(folder):
    (folder / "data").write_text("text")
    assert run_farcall("run", "--send", "data", script(f"cat {folder}/data")).stdout == "text"


def test_each_run_of_a_session_finds_its_own_files_at_such_a_path(session, folder):
    name = script(f"cat {folder}/data")
    for text in (b"first", b"second", b"third"):
        (folder / "data").write_bytes(text)
        assert farcall.run(session, name, send="data", capture_output=True).stdout == text


def test_the_files_of_earlier_runs_do_not_use_up_the_disk(start_server, folder):
    (folder / "data").write_bytes(bytes(1 << 20))
    with farcall.connect(start_server("--max-disk", "4MiB").address) as session:
        for _ in range(6):
            assert farcall.run(session, "/bin/true", send="data").returncode == 0


def test_output_waits_for_a_pipe_that_does_not_block():
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    command = [*RUN, "/bin/head", "-c4M", "/dev/zero"]
    with open(read_end, "rb") as output, subprocess.Popen(command, stdout=write_end) as child:
        os.close(write_end)
        assert (len(output.read()), child.wait()) == (4 << 20, 0)


def test_streams_flow_while_the_program_runs():
    command = [*RUN, script('while read line; do echo "got $line"; done; echo end')]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for word in (b"one", b"two"):
            child.stdin.write(word + b"\n")
            assert child.stdout.readline() == b"got " + word + b"\n"
        assert child.communicate()[0] == b"end\n"


def test_bulk_data_passes_whole_and_merged_streams_keep_their_order():
    data = os.urandom(5 << 20)
    assert subprocess.run([*RUN, "/bin/cat"], input=data, capture_output=True).stdout == data
    assert subprocess.run([*RUN, "/bin/true"], input=data).returncode == 0
    command = [*RUN, script("for i in 1 2 3; do echo out; echo err >&2; done")]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b"out\nerr\n" * 3


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 42), (signal.SIGTERM, -15)])
def test_a_signal_reaches_the_program(sent, status):
    with subprocess.Popen([*RUN, "p.c", "wait"], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"waiting\n"
        child.send_signal(sent)
        assert child.wait() == status


def test_it_does_so_too_if_the_server_ignores_that_signal(tmp_path):
    command = ["nohup", BUILD / "bin/farcall-server"]
    with Server(command, tmp_path / "cache", tmp_path / "log") as server:
        command = [*RUN, "--server", server.address, "p.c", "wait"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            assert child.stdout.readline() == b"waiting\n"
            child.send_signal(signal.SIGHUP)
            assert child.wait() == -signal.SIGHUP


def test_what_a_program_has_started_ends_with_its_run(session):
    with pytest.raises(farcall.TimedOutError):
        farcall.run(session, script("sleep 60 & sleep 61"), timeout=0.2)
    commands = script("cat /proc/[0-9]*/cmdline", "list")
    assert b"sleep" not in farcall.run(session, commands, capture_output=True).stdout


def test_a_timeout_stops_the_program(session):
    with pytest.raises(farcall.TimedOutError, match=r"p\.c timed out after 200ms"):
        farcall.run(session, "p.c", "wait", timeout=0.2, capture_output=True)
    assert farcall.run(session, "p.c", "3", capture_output=True).returncode == 3


def test_files_go_there_and_results_come_back(folder):
    data = folder.parent / "data"
    (data / "deep").mkdir(parents=True)
    (data / "deep/in").write_text("text")
    (data / "loop").symlink_to(data)
    (folder / "secret").write_text("")
    name = script(
        'test ! -e secret && mkdir -p out/empty && cat ../data/deep/in "$1" >out/both'
        " && ln -s /bin out/link; exit 5"
    )
    done = run_farcall("run", "--send", "../data", "--fetch", "out", name, data / "deep/in")
    assert done.returncode == 5, done.stderr
    assert (folder / "out/both").read_text() == "texttext"
    assert sorted(os.listdir(folder / "out")) == ["both", "empty"]
    absent = run_farcall("run", "--fetch", "absent", "/bin/true")
    assert (absent.returncode, absent.stderr) == (
        2,
        "farcall: cannot fetch absent: the program left no such file or folder\n",
    )


def test_the_working_folder_comes_back_without_the_program(folder):
    assert run_farcall("run", "--fetch", ".", "p.c", 0).returncode == 0
    assert os.listdir(folder) == ["p.c"]


def test_a_fetched_file_never_lands_outside_the_named_folder(folder):
    (folder / "out").mkdir()
    (folder / "elsewhere").mkdir()
    (folder / "out/way").symlink_to(folder / "elsewhere")
    done = run_farcall("run", "--fetch", "out", script("mkdir out/way && echo x >out/way/file"))
    assert "it would land outside" in done.stderr
    (folder / "out/last").symlink_to(folder / "elsewhere/file")
    assert run_farcall("run", "--fetch", "out", script("echo x >out/last")).returncode == 0
    assert (folder / "out/last").read_text() == "x\n"
    assert not os.listdir(folder / "elsewhere")


def test_a_second_run_sends_only_what_has_changed(session, folder):
    for name in ("same", "changed"):
        (folder / name).write_bytes(os.urandom(100_000))

    def bytes_sent():
        before = session.usage().data_bytes
        assert farcall.run(session, "/bin/true", send=["same", "changed"]).returncode == 0
        return session.usage().data_bytes - before

    assert bytes_sent() >= 200_000
    (folder / "changed").write_bytes(os.urandom(500))
    assert bytes_sent() == 500
    assert not session.list_files()


def test_the_programs_own_libraries_go_with_it(build, folder):
    library = build("libinner.so", "int inner(void) { return 7; }", "-Wl,-soname,libinner.so")
    (folder / "main.c").write_text("int inner(void); int main(void) { return inner(); }")
    link = ["cc", "main.c", library]
    subprocess.run([*link, "-Wl,-rpath,$ORIGIN/..", "-o", "with_path"], check=True)
    subprocess.run([*link, "-o", "without"], check=True)
    assert run_farcall("run", "./with_path").returncode == 7
    assert "needs libinner.so, which the device lacks" in run_farcall("run", "./without").stderr


@pytest.mark.plain_build
def test_a_system_library_that_the_device_lacks_goes_too(arm_server, folder):
    assert not list((ARM_BUILD / "sysroot").rglob("libgomp.so*"))
    (folder / "main.c").write_text(
        "#include <omp.h>\nint main(void) { return omp_get_max_threads(); }"
    )
    words = ["--server", arm_server.address, "--cflags=-fopenmp", "--env=OMP_NUM_THREADS=9"]
    assert run_farcall("run", *words, "main.c").returncode == 9
    refused = run_farcall("run", "--server", arm_server.address, "/bin/true")
    assert "true is built for x86_64, but the server runs aarch64" in refused.stderr


def test_the_program_is_in_the_sandbox_and_a_tool_can_wrap_it(folder):
    (folder / "secret").write_text("text")
    hidden = run_farcall("run", "/bin/cat", folder / "secret").stderr
    assert "No such file" in hidden
    assert "name more with --send" in hidden
    assert run_farcall("run", "--wrap", "env WORD=wrapped", "p.c", 0).stderr == "wrapped"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "run needs a PROGRAM"),
        (["absent"], "absent: No such file"),
        (["--send", "absent", "p.c"], "absent: No such file"),
        (["--nonsense", "p.c"], "'--nonsense' was not expected"),
        (["--wrap", "no-such-tool", "p.c"], "cannot run no-such-tool"),
        ([os.devnull], "not a regular file"),
    ],
)
def test_bad_input_is_named(words, message):
    done = run_farcall("run", *words)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"#!/bin/sh\r\ntrue\r\n", "script has Windows's line endings"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "script has a byte order mark"),
        (b"#!/bin/absent\n", "lacks the interpreter"),
        (b"", "script is not a program for Linux"),
    ],
)
def test_a_script_that_linux_cannot_run_is_told_why(folder, text, message):
    (folder / "script").write_bytes(text)
    done = run_farcall("run", "script")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.plain_build
def test_a_script_needs_no_emulator(arm_server):
    assert run_farcall("run", "--server", arm_server.address, script("echo x")).stdout == "x\n"


@pytest.mark.parametrize("where", ON_BOTH)
def test_ctest_runs_its_tests_through_it(request, monkeypatch, folder, where):
    monkeypatch.setenv("FARCALL_SERVER", request.getfixturevalue(where).address)
    (folder / "data").mkdir()
    (folder / "data/code").write_text("0")
    (folder / "read.c").write_text(
        '#include <stdio.h>\nint code(const char* name) { return getc(fopen(name, "r")) - 48; }'
    )
    (folder / "main.c").write_text(
        "int code(char*); int main(int n, char** w) { return code(w[1]); }"
    )
    (folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(Tests C)
        enable_testing()
        add_library(read SHARED read.c)
        add_executable(main main.c)
        target_link_libraries(main read)
        add_test(NAME passes COMMAND main ${PROJECT_SOURCE_DIR}/data/code)
        add_test(NAME fails COMMAND main absent)
    """)
    compiler = "cc" if where == "server" else "aarch64-linux-gnu-gcc"
    runner = ";".join(map(str, [*RUN, "--send", folder / "data"]))
    settings = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_C_COMPILER={compiler}",
        f"-DCMAKE_CROSSCOMPILING_EMULATOR={runner}",
    ]
    subprocess.run(["cmake", "-B", "b", "-GNinja", *settings], check=True)
    subprocess.run(["ninja", "-C", "b"], check=True)
    report = subprocess.run(
        ["ctest", "--test-dir", "b", "-j2"], capture_output=True, text=True
    ).stdout
    assert "1 tests failed out of 2" in report
    assert "fails (SEGFAULT)" in report


def test_a_rust_test_binary_runs_through_it(folder):
    (folder / "data").write_text("text")
    (folder / "t.rs").write_text("""
        #[test] fn reads() { assert_eq!(std::fs::read_to_string("data").unwrap(), "text"); }
        #[test] fn fails() { panic!(); }
    """)
    subprocess.run(["rustc", "--test", "t.rs"], check=True)
    done = run_farcall("run", "--send", "data", "./t")
    assert (done.returncode, "1 passed; 1 failed" in done.stdout) == (101, True)


def test_the_manual_gives_what_is_shown(folder):
    page = "docs/programs.md"
    (folder / "count.c").write_text(*blocks(page, "c"))
    command, output = blocks(page, "console")[0].split("\n", 1)
    assert run_farcall(*command.split()[2:]).stdout == output
    subprocess.run([sys.executable, "-c", *blocks(page, "python")], check=True)
