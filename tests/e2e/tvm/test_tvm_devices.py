"""What `farcall.tvm` does with devices and host arrays. It needs no TVM."""

import numpy as np
import pytest
from support import BUILD, module_path

import farcall
from farcall import tvm as rpc


@pytest.fixture
def remote(start_server):
    server = start_server("--runtime-dir", BUILD / "tests/fake_driver")
    with farcall.connect(server.address) as session:
        yield rpc.RPCSession(session)


@pytest.mark.plain_build
def test_the_given_device_times_a_function_that_has_no_tensor_arguments(remote):
    streams = rpc.Module(remote.session.load(module_path("streams")))
    streams["set_input"](rpc.empty([1024], "float32", remote.cuda()))
    assert streams.time_evaluator("invoke_stateful", remote.cuda())(False).mean > 0
    # Only the GPU's clock can tell that work was left running.
    with pytest.raises(farcall.WrongResultError, match="leaves work on another stream"):
        streams.time_evaluator("invoke_stateful", remote.cuda(), number=4, repeat=5)(True)
    with pytest.raises(farcall.Error, match="cuda:7"):
        streams.time_evaluator("invoke_stateful", remote.cuda(7))(False)


def test_what_a_function_writes_to_a_numpy_array_comes_back(remote, tmp_path):
    source = tmp_path / "add.cc"
    source.write_text(
        "#include <farcall/module.h>\n"
        "FARCALL_EXPORT(add, [](farcall::Tensor a, farcall::Tensor b) {"
        " *b.data<float>() = *a.data<float>() + 1; });"
    )
    add = rpc.Module(remote.session.load(source))["add"]
    a, b = np.ones(1, "float32"), np.zeros(1, "float32")
    a.flags.writeable = False
    add(a, b)
    assert b[0] == 2
    with pytest.raises(farcall.BadArgumentError, match="read-only"):
        add(b, a)
