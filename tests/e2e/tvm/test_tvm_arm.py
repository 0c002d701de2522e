"""What TVM compiles for aarch64 runs on the aarch64 server, under qemu."""

import numpy as np
import pytest
from e2e.tvm import tvm_programs as programs
from support import ARM_BUILD, Server, arm_server_command

import farcall
from farcall import tvm as rpc

pytestmark = pytest.mark.plain_build

TARGET = programs.tvm.target.Target({"kind": "llvm", "mtriple": "aarch64-linux-gnu"})


@pytest.fixture(scope="module")
def board(runtime_folders, tmp_path_factory):
    command = [*arm_server_command(), "--runtime-dir", ARM_BUILD / "tvm"]
    with (
        Server(command, tmp_path_factory.mktemp("arm-tvm")) as server,
        farcall.connect(server.address) as session,
    ):
        yield rpc.RPCSession(session)


def test_a_parallel_matrix_product_equals_numpy(board, tmp_path):
    board.upload(programs.export(programs.parallel_matmul(), tmp_path / "lib.tar", TARGET))
    a, b = np.random.default_rng(0).random((2, 64, 64), "float32")
    c = rpc.empty((64, 64), "float32", board.cpu())
    board.load_module("lib.tar")(a, b, c)
    np.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-5)


def test_a_relax_network_equals_numpy(board, tmp_path):
    network = programs.Network()
    board.upload(programs.export(network.module(), tmp_path / "net.tar", TARGET))
    x = np.random.default_rng(1).standard_normal((3, 16), "float32")
    scores, _ = rpc.VirtualMachine(board.load_module("net.tar"), board.cpu())["main"](x, network.w1)
    np.testing.assert_allclose(scores.numpy(), network.expected(x)[0], rtol=1e-4, atol=1e-5)


def test_a_tar_for_another_machine_is_refused_with_both_named(session, tmp_path):
    with pytest.raises(
        farcall.BadModuleError, match=r"built for aarch64, but the server runs x86_64"
    ):
        session.load(programs.export(programs.add(), tmp_path / "lib.tar", TARGET))
