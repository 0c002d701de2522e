"""A server that lacks part of TVM says what to install, and goes on working."""

import shutil
import subprocess

import pytest
from support import BUILD, Server

import farcall


@pytest.fixture(autouse=True)
def no_runtime_path(monkeypatch):
    monkeypatch.delenv("FARCALL_RUNTIME_PATH", raising=False)


@pytest.fixture
def library(tmp_path):
    """Builds what looks like a TVM module, without TVM."""

    def build(declarations="", body="return 0;"):
        source = f"{declarations} int __tvm_ffi_main(void) {{ {body} }}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so"]
        subprocess.run(command, input=source, text=True, check=True)
        return tmp_path / "lib.so"

    return build


def test_without_the_plug_in(library, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("farcall-server", "farcall-worker"):
        shutil.copy(BUILD / "bin" / program, tmp_path / "bin")
    with (
        Server([tmp_path / "bin/farcall-server"], tmp_path / "cache") as server,
        farcall.connect(server.address) as session,
    ):
        with pytest.raises(farcall.UnsupportedError, match=r"lib\.so is a TVM module.*apache-tvm"):
            session.load(library())
        assert session.load("builtin")["echo"](1) == 1


@pytest.mark.usefixtures("runtime_folders")
def test_without_libtvm_ffi(library, start_server):
    with farcall.connect(start_server().address) as session:
        for module in (library(), "tvm"):
            with pytest.raises(farcall.UnsupportedError, match=r"apache-tvm-ffi .*--runtime-dir"):
                session.load(module)


def test_without_libtvm_runtime(library, start_server, runtime_folders, ffi_module):
    server = start_server("--runtime-dir", runtime_folders["tvm_ffi"])
    with farcall.connect(server.address) as session:
        with pytest.raises(farcall.UnsupportedError, match=r"libtvm_runtime.*Install apache-tvm "):
            session.load(library("void* __TVMBackendParallelLaunch;"))
        assert session.load(ffi_module)["echo"](1) == 1


def test_a_missing_symbol_is_named_on_loading(library, session):
    with pytest.raises(farcall.BadModuleError, match=r"lib\.so .*undefined symbol: absent"):
        session.load(library("int absent(void);", "return absent();"))
