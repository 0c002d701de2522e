"""Other projects' test suites through `farcall run`, with the same outcomes as without it.

Run by `./dev test runners`, which installs the sources and the tools.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ARM_BUILD, BUILD, ROOT, run_farcall

pytestmark = pytest.mark.timeout(1800)

# Of GoogleTest's own tests, those that use files, /tmp, /proc, threads, signals and children.
GOOGLETEST = [
    "googletest-death-test-test",
    "googletest-filepath-test",
    "googletest-options-test",
    "googletest-port-test",
    "gtest_premature_exit_test",
    "gtest_stress_test",
    "gtest_unittest",
]
# CMake uses an emulator only for a COMMAND that is a target's name, and GoogleTest gives its file.
BY_TARGET = r"""
function(add_test)
  list(TRANSFORM ARGV REPLACE "^\\$<TARGET_FILE:(.*)>$" "\\1")
  _add_test(${ARGV})
endfunction()
"""
REGISTRY = Path("/usr/share/cargo/registry")
WORK = ROOT / "build-runners"
QEMU = ["qemu-aarch64", "-L", str(ARM_BUILD / "sysroot")]
RUN = [str(BUILD / "bin/farcall"), "run"]


@pytest.fixture(params=["x86_64", "aarch64"])
def target(request, monkeypatch):
    """The CPU, and the command that runs its programs without Farcall."""
    is_native = request.param == "x86_64"
    server = request.getfixturevalue("server" if is_native else "arm_server")
    monkeypatch.setenv("FARCALL_SERVER", server.address)
    return request.param, ["env"] if is_native else QEMU


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options).stdout


def test_googletests_own_tests_through_ctest(target, tmp_path):
    cpu, direct = target
    folder = WORK / f"googletest-{cpu}"
    (tmp_path / "by_target.cmake").write_text(BY_TARGET)

    def outcomes(runner):
        settings = {
            "CMAKE_SYSTEM_NAME": "Linux",
            "CMAKE_C_COMPILER": f"{cpu}-linux-gnu-gcc",
            "CMAKE_CXX_COMPILER": f"{cpu}-linux-gnu-g++",
            "CMAKE_CROSSCOMPILING_EMULATOR": ";".join(runner),
            "CMAKE_PROJECT_gtest_INCLUDE": tmp_path / "by_target.cmake",
            "BUILD_GMOCK": "OFF",
            "gtest_build_tests": "ON",
        }
        flags = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run(
            ["cmake", "/usr/src/googletest", "-GNinja", "-B", folder, *flags], check=True
        )
        subprocess.run(["ninja", "-C", folder, f"-j{os.cpu_count()}", *GOOGLETEST], check=True)
        shown = json.loads(output_of("ctest", "--test-dir", folder, "--show-only=json-v1"))
        commands = [
            test.get("command", [""]) for test in shown["tests"] if test["name"] in GOOGLETEST
        ]
        assert {Path(command[0]).name for command in commands} == {Path(runner[0]).name}
        report = output_of("ctest", "--test-dir", folder, "-V", "-R", f"^({'|'.join(GOOGLETEST)})$")
        cases = set(re.findall(r"\[ +(OK|FAILED|SKIPPED) +\] (\w+[/.][\w/.]+)", report))
        return cases, set(re.findall(r"Test +#\d+: (\S+) \.+ +Passed", report))

    # The stress test fails its cases on purpose. qemu cannot exec a program, and adds a thread.
    cases, passed = outcomes(direct)
    failed = sum(outcome != "OK" for outcome, _ in cases)
    print(f"{cpu}: {len(passed)} programs pass; {failed} of {len(cases)} cases are not OK")
    assert len(cases) > 500
    assert len(passed) >= (len(GOOGLETEST) if cpu == "x86_64" else 5)
    assert outcomes(RUN) == (cases, passed)


@pytest.mark.parametrize("crate", ["semver", "same-file"])
def test_a_crates_tests_through_cargo(target, crate):
    cpu, direct = target
    triple = f"{cpu}-unknown-linux-gnu"
    folder = WORK / crate
    (source,) = REGISTRY.glob(f"{crate}-[0-9]*")
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / ".cargo").mkdir(exist_ok=True)
    (folder / ".cargo/config.toml").write_text(
        f"source.crates-io.replace-with = 'debian'\nsource.debian.directory = '{REGISTRY}'\n"
    )

    def outcomes(runner):
        prefix = "CARGO_TARGET_" + triple.upper().replace("-", "_")
        variables = {
            f"{prefix}_RUNNER": " ".join(runner),
            f"{prefix}_LINKER": f"{cpu}-linux-gnu-gcc",
        }
        words = ["cargo", "test", "--offline", "--tests", "--no-fail-fast", "--target", triple]
        report = output_of(*words, cwd=folder, env={**os.environ, **variables})
        return sorted(re.findall(r"(?m)^test (\S+) \.\.\. (\w+)", report))

    expected = outcomes(direct)
    print(cpu, crate, len(expected), "tests;", sum(each != "ok" for _, each in expected), "not ok")
    assert len(expected) > 5
    assert outcomes(RUN) == expected


def test_meson(target, tmp_path):
    cpu, _ = target
    (tmp_path / "data").write_text("0")
    (tmp_path / "t.c").write_text(
        '#include <stdio.h>\nint main(int n, char** w) { return getc(fopen(w[1], "r")) - 48; }'
    )
    (tmp_path / "meson.build").write_text(
        "project('t', 'c')\nt = executable('t', 't.c')\n"
        "test('finds', t, args: files('data'))\ntest('misses', t, args: 'absent')\n"
    )
    (tmp_path / "cross").write_text(
        f"[binaries]\nc = '{cpu}-linux-gnu-gcc'\n"
        f"exe_wrapper = {[*RUN, '--send', str(tmp_path / 'data')]}\n"
        "[properties]\nneeds_exe_wrapper = true\n"
        "[host_machine]\nsystem = 'linux'\nendian = 'little'\n"
        f"cpu_family = '{cpu}'\ncpu = '{cpu}'\n"
    )
    subprocess.run(["meson", "setup", "--cross-file=cross", "b"], cwd=tmp_path, check=True)
    report = output_of("meson", "test", "-C", "b", cwd=tmp_path)
    assert re.search(r"finds +OK", report), report
    assert re.search(r"misses +FAIL.*SIGSEGV", report), report


def test_go(target, tmp_path):
    (tmp_path / "testdata").mkdir()
    (tmp_path / "testdata/in").write_text("text")
    (tmp_path / "go.mod").write_text("module t\n")
    (tmp_path / "t_test.go").write_text("""package t
        import ("os"; "testing")
        func TestFinds(t *testing.T) {
            if _, err := os.ReadFile("testdata/in"); err != nil { t.Fatal(err) } }
        func TestFails(t *testing.T) { t.Fatal("as it should") }""")
    variables = {
        "GOARCH": {"x86_64": "amd64", "aarch64": "arm64"}[target[0]],
        "GOCACHE": str(WORK / "go"),
    }
    words = ["go", "test", "-v", "-vet=off", "-exec", " ".join([*RUN, "--send", "testdata"])]
    report = output_of(*words, cwd=tmp_path, env={**os.environ, **variables})
    assert re.findall(r"--- (\w+): (\w+)", report) == [("PASS", "TestFinds"), ("FAIL", "TestFails")]


def test_valgrind_wraps_a_program_in_the_full_sandbox(start_server, tmp_path):
    (tmp_path / "t.c").write_text(
        "#include <stdlib.h>\nint main(void) { ((volatile char*)malloc(1))[1] = 0; }"
    )
    words = ["--server", start_server("--sandbox=required").address, "--cflags=-O0 -w"]
    done = run_farcall("run", *words, "--wrap=valgrind -q --error-exitcode=9", "t.c", cwd=tmp_path)
    assert done.returncode == 9, done.stderr
    assert re.search(r"Invalid write of size 1\n.* main \(t\.c:2\)", done.stderr), done.stderr
