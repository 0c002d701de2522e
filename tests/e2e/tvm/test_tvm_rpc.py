"""A script for `tvm.rpc` runs on `farcall.tvm`."""

import numpy as np
import pytest
from e2e.tvm import tvm_programs as programs

import farcall
from farcall import tvm as rpc

tvm = programs.tvm


def cross_compilation_and_rpc(remote, tensor, virtual_machine, folder):
    """The CPU steps of TVM's tutorial, given the three things in which the libraries differ."""
    random = np.random.default_rng(0)
    dev = remote.cpu()

    remote.upload(str(programs.export(programs.add(), folder / "lib.tar")))
    func = remote.load_module("lib.tar")
    a = tensor(random.random(1024, "float32"), dev)
    b = tensor(np.zeros(1024, "float32"), dev)
    func(a, b)
    np.testing.assert_equal(b.numpy(), a.numpy() + 1)
    assert func.time_evaluator("add", dev, number=10)(a, b).mean > 0

    network = programs.Network()
    fused = tvm.relax.get_pipeline()(network.module())
    remote.upload(str(programs.export(fused, folder / "model.so")))
    vm = virtual_machine(remote.load_module("model.so"), dev)
    x = random.standard_normal((1, 16), "float32")
    vm.set_input("main", tensor(x, dev), tensor(network.w1, dev))
    vm.invoke_stateful("main")
    scores = vm.get_outputs("main")[0].numpy()
    np.testing.assert_allclose(scores, network.expected(x)[0], rtol=1e-4, atol=1e-5)
    assert vm.time_evaluator("invoke_stateful", dev, number=10, repeat=3)("main").mean > 0


@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # In TVM's upload.
def test_the_tutorials_steps_run_on_tvms_own_session(tmp_path):
    remote = tvm.rpc.LocalSession()
    cross_compilation_and_rpc(remote, tvm.runtime.tensor, tvm.relax.VirtualMachine, tmp_path)


def test_the_same_steps_run_on_a_local_session(tmp_path, monkeypatch):
    monkeypatch.setenv("FARCALL_RUNTIME_PATH", "")
    cross_compilation_and_rpc(rpc.LocalSession(), rpc.tensor, rpc.VirtualMachine, tmp_path)


def test_the_same_steps_run_on_a_server(tvm_server, tmp_path):
    host, port = tvm_server.address.split(":")
    remote = rpc.connect(host, int(port))
    cross_compilation_and_rpc(remote, rpc.tensor, rpc.VirtualMachine, tmp_path)


def test_files_are_uploaded_listed_downloaded_and_removed(remote, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"from a file")
    remote.upload(tmp_path / "a.bin")
    remote.upload(bytearray(b"\0bytes"), "b.bin")
    assert remote.listdir(".") == "a.bin,b.bin"
    assert (remote.download("a.bin"), remote.download("b.bin")) == (b"from a file", b"\0bytes")
    remote.remove("a.bin")
    assert remote.listdir("") == "b.bin"
    with pytest.raises(farcall.NotFoundError, match=r"a\.bin"):
        remote.download("a.bin")
    with pytest.raises(farcall.BadArgumentError, match="target"):
        remote.upload(b"no name")


@pytest.mark.parametrize("name", ["lib.so", "lib.tar", "lib.o"])
def test_load_module_gives_what_was_last_uploaded_under_a_name(remote, tmp_path, name):
    modules = []
    for amount in (1.0, 2.0):
        built = tvm.compile(programs.add(amount), target="llvm")
        write = built.mod.write_to_file if name == "lib.o" else built.export_library
        write(str(tmp_path / name))
        remote.upload(tmp_path / name)
        (tmp_path / name).unlink()
        modules.append(remote.load_module(name))
    b = rpc.empty([1024], "float32", remote.cpu())
    for amount, module in enumerate(modules, 1):
        module(np.zeros(1024, "float32"), b)
        assert (b.numpy() == amount).all()
    remote.remove(name)
    with pytest.raises(farcall.NotFoundError, match=name):
        remote.load_module(name)


def test_a_tar_of_c_source_is_compiled_with_tvms_headers(remote, tmp_path):
    remote.upload(programs.export(programs.add(), tmp_path / "c.tar", target="c"))
    b = rpc.empty([1024], "float32", remote.cpu())
    remote.load_module("c.tar").add(np.ones(1024, "float32"), b)
    assert (b.numpy() == 2).all()


def test_get_function_finds_tvms_global_functions(remote):
    assert remote.get_function("runtime.RuntimeEnabled")("cpu") is True
    assert "ffi.Array" in list(remote.session.load("tvm"))
    with pytest.raises(AttributeError, match="no global function 'absent'"):
        remote.get_function("absent")


def test_a_missing_function_is_reported_at_once(remote, ffi_module):
    remote.upload(ffi_module, "m.so")
    module = remote.load_module("m.so")
    assert module.implements_function("echo") and not module.implements_function("absent")
    with pytest.raises(AttributeError, match="no function 'absent'"):
        module["absent"]


def test_tensors_copy_as_tvms_do(remote):
    dev = remote.device("llvm")
    x = rpc.empty((2, 3), tvm.DataType("int32"), dev).copyfrom([[1.0, 2, 3], [4, 5, 6]])
    assert (x.shape, x.dtype, x.device) == ((2, 3), "int32", remote.cpu())
    here = x.copyto(tvm.runtime.empty((2, 3), "int32"))
    assert rpc.tensor(here, dev).copyto(dev).numpy().tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(ValueError, match=r"i32\[2,3\]"):
        x.copyfrom([1, 2])
    with pytest.raises(farcall.BadArgumentError, match=r"remote\.cpu\(\)"):
        rpc.tensor([1], tvm.cpu())


def test_a_device_says_whether_it_exists(remote):
    assert remote.cpu().exist and not remote.cuda(99).exist
    with pytest.raises(farcall.BadArgumentError, match="not a kind of device"):
        remote.device("abacus")


def test_time_evaluator_makes_as_many_calls_as_tvms_on_the_callers_tensor(remote, tmp_path):
    remote.upload(programs.export(programs.count, tmp_path / "count.tar"))
    module, dev = remote.load_module("count.tar"), remote.cpu()
    calls = rpc.tensor(np.zeros(1, "int32"), dev)
    result = module.time_evaluator("count", dev, number=7, repeat=3)(calls)
    assert len(result.results) == 3 and result.min <= result.median <= result.max
    assert calls.numpy()[0] == 1 + 7 * 3
    module.time_evaluator("count", dev, number=1, min_repeat_ms=20)(calls)
    assert calls.numpy()[0] > 100
    flushed = module.time_evaluator("count", dev, 1, 2, f_preproc="cache_flush_cpu_non_first_arg")
    assert len(flushed(calls).results) == 2
    with pytest.raises(farcall.UnsupportedError, match="f_preproc"):
        module.time_evaluator("count", dev, f_preproc="mine")
