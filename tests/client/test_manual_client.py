"""The examples in the client's pages of the manual run, and print what the pages show."""

import re
import shlex
import subprocess
import sys

import pytest
from e2e.test_manual import blocks
from support import BUILD, ROOT, run_farcall


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def test_the_commands_print_what_is_shown(server, checkout):
    shown = re.findall(r"\$ farcall (.*)\n(.*)", "".join(blocks("docs/cli.md", "console")))
    silent = re.findall(r"farcall (.*)", "".join(blocks("docs/cli.md", "sh")))
    assert shown and silent
    for command, output in [*shown, *((command, None) for command in silent)]:
        ran = run_farcall(*shlex.split(command), "--server", server.address, cwd=checkout)
        assert ran.returncode == 0, ran.stderr
        assert output in (None, ran.stdout.strip())


def test_the_python_scripts_run(checkout):
    command = [sys.executable, "-c", "\n".join(blocks("docs/python.md", "python"))]
    ran = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, text=True, check=True)
    assert "[1. 3. 5. 7. 9.]" in ran.stdout
    assert "n=4096" in run_farcall("report", checkout / "conv.json", "--format=table").stdout


@pytest.mark.plain_build
def test_the_c_and_cpp_programs_compile_with_the_public_headers_alone():
    folders = [f"-I{ROOT / folder}" for folder in ("client/include", "common/include")]
    folders.append(f"-I{BUILD / 'share/farcall/include'}")
    for fence, compiler in (("c", "cc -xc -std=c11"), ("cpp", "c++ -xc++ -std=c++20")):
        programs = [text for text in blocks("docs/cpp.md", fence) if "int main" in text]
        assert programs
        for text in programs:
            command = [*compiler.split(), "-fsyntax-only", *folders, "-"]
            subprocess.run(command, input=text, text=True, check=True)
