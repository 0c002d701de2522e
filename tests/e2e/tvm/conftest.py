"""A server that has TVM's runtime, and sessions on it."""

import importlib.util
from pathlib import Path

import pytest
from support import BUILD, Server, module_path

import farcall
from farcall import tvm as rpc


@pytest.fixture(scope="session")
def runtime_folders():
    """The folder of libraries in each of TVM's packages."""
    specs = {name: importlib.util.find_spec(name) for name in ("tvm_ffi", "tvm")}
    if not all(spec and spec.origin for spec in specs.values()):
        pytest.skip("apache-tvm is not installed")
    if not (BUILD / "lib/farcall/tvm.so").exists():
        pytest.skip("the TVM loader was not built")
    return {name: Path(spec.origin).parent / "lib" for name, spec in specs.items()}


@pytest.fixture(scope="session")
def tvm_server(runtime_folders, tmp_path_factory):
    flags = [f"--runtime-dir={folder}" for folder in runtime_folders.values()]
    with Server([BUILD / "bin/farcall-server", *flags], tmp_path_factory.mktemp("tvm")) as running:
        yield running


@pytest.fixture
def session(tvm_server):
    with farcall.connect(tvm_server.address) as opened:
        yield opened


@pytest.fixture
def remote(session):
    return rpc.RPCSession(session)


@pytest.fixture
def ffi_module(runtime_folders):
    return module_path("tvm_ffi_only")
