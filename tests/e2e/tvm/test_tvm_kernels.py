"""What the real TVM compiles runs on a Farcall server, and equals NumPy."""

import numpy as np
import pytest
from e2e.tvm import tvm_programs as programs
from support import run_farcall

import farcall
from farcall import tvm as rpc

RANDOM = np.random.default_rng(0)


@pytest.fixture
def load(session, tmp_path):
    return lambda module, name="lib.tar": session.load(programs.export(module, tmp_path / name))


@pytest.mark.parametrize("name", ["lib.so", "lib.tar"])
def test_an_elementwise_kernel_equals_numpy(session, load, name):
    module = load(programs.add(), name)
    a, b = RANDOM.random(1024, "float32"), session.empty(1024)
    module["add"](a, b)
    np.testing.assert_array_equal(b.numpy(), a + 1)
    assert list(module) == ["add", "main"]


def test_a_parallel_vectorised_matrix_product_equals_numpy(session, load):
    a, b = RANDOM.random((2, 64, 64), "float32")
    c = session.empty((64, 64))
    load(programs.parallel_matmul())["main"](a, b, c)
    np.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-5)


def test_one_kernel_takes_any_length_of_a_dynamic_shape(session, load):
    add = load(programs.add(size=programs.te.var("n")))["add"]
    for size in (0, 1, 7, 100_000):
        a, b = RANDOM.random(size, "float32"), session.empty(size)
        add(a, b)
        np.testing.assert_array_equal(b.numpy(), a + 1)


def test_a_kernel_with_no_arguments_returns_its_value(load):
    assert load(programs.answer)["answer"]() == 42


def test_a_kernel_gets_workspace_from_the_runtime(session, load):
    a, b = RANDOM.random(65536, "float32"), session.empty(65536)
    load(programs.reversed_squares())["main"](a, b)
    np.testing.assert_array_equal(b.numpy(), (a * a)[::-1])


def test_a_kernel_calls_a_global_function_of_the_runtime(session, load):
    a, b = RANDOM.random(100, "float32"), session.empty(100)
    load(programs.sort())["main"](a, b)
    np.testing.assert_array_equal(b.numpy(), np.sort(a))


def test_a_signature_has_the_server_allocate_a_kernels_output(load):
    add = load(programs.add()).function("add", signature="(a: f32[n], out b: f32[n])")
    a = RANDOM.random(1024, "float32")
    np.testing.assert_array_equal(add(a).numpy(), a + 1)


def test_the_cli_calls_a_kernel_in_a_tar(tvm_server, tmp_path):
    path = programs.export(programs.add(size=3), tmp_path / "lib.tar")
    options = ["--server", tvm_server.address, "--signature", "(a: f32[n], out b: f32[n])"]
    done = run_farcall("call", path, "add", "3xf32=1,2,3", *options)
    assert (done.returncode, done.stdout) == (0, "3xf32=2,3,4\n")


def test_a_kernels_own_check_of_its_arguments_arrives(session, load):
    with pytest.raises(farcall.RaisedError, match=r"TypeError: .*dtype"):
        load(programs.add())["add"](np.zeros(1024), session.empty(1024))


def test_a_kernel_is_unloaded_with_its_last_function(session, load, ffi_module):
    libraries = session.load(ffi_module)["libraries"]
    load(programs.answer)["answer"]()
    before = libraries()
    for amount in range(4):
        load(programs.add(float(amount)))
    assert libraries() == before


def test_a_function_of_an_imported_module_is_found(session, tmp_path):
    outer = programs.tvm.compile(programs.add(), target="llvm").mod
    outer.import_module(programs.tvm.compile(programs.answer, target="llvm").mod)
    outer.export_library(str(tmp_path / "both.tar"))
    module = session.load(tmp_path / "both.tar")
    assert module["answer"]() == 42
    assert {"add", "answer"} <= set(module)


class TestRelax:
    NETWORK = programs.Network()

    @pytest.fixture(scope="class")
    @classmethod
    def exported(cls, tmp_path_factory):
        return programs.export(cls.NETWORK.module(), tmp_path_factory.mktemp("relax") / "net.tar")

    @pytest.fixture
    def vm(self, remote, exported):
        remote.upload(exported)
        return rpc.VirtualMachine(remote.load_module("net.tar"), remote.cpu())

    def check(self, outputs, x):
        for actual, expected in zip(outputs, self.NETWORK.expected(x), strict=True):
            np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=1e-5)

    def test_a_network_called_directly_equals_numpy(self, vm, remote):
        w1 = rpc.tensor(self.NETWORK.w1, remote.cpu())
        inputs = [RANDOM.standard_normal((batch, 16), "float32") for batch in (5, 5, 1)]
        outputs = [vm["main"](x, w1) for x in inputs]
        for x, output in zip(inputs, outputs, strict=True):
            self.check(output, x)

    def test_stored_inputs_outlive_the_clients_tensors(self, vm, remote):
        x = RANDOM.standard_normal((3, 16), "float32")
        vm.set_input("main", rpc.tensor(self.NETWORK.w1, remote.cpu()), x=x)
        remote.session.full((3, 16), 7.0), remote.session.full((16, 32), 7.0)
        vm.invoke_stateful("main")
        self.check(vm.get_outputs("main"), x)
        timed = vm.time_evaluator("invoke_stateful", remote.cpu(), number=10, repeat=3)("main")
        assert len(timed.results) == 3 and timed.mean > 0

    def test_a_saved_function_runs_with_no_arguments(self, vm):
        x = RANDOM.standard_normal((2, 16), "float32")
        vm.save_function("main", "saved", x, self.NETWORK.w1)
        self.check(vm["saved"](), x)

    def test_a_shape_is_an_argument(self, vm):
        import tvm_ffi

        np.testing.assert_array_equal(vm["ones"](tvm_ffi.Shape([3, 2])).numpy(), np.ones((3, 2)))

    def test_a_wrong_input_is_refused_with_tvms_reason(self, vm):
        with pytest.raises(ValueError, match="ndim"):
            vm["main"](np.zeros(16, "float32"), self.NETWORK.w1)
        with pytest.raises(farcall.BadArgumentError, match=r"main takes \(x, w1\)"):
            vm.set_input("main", w=self.NETWORK.w1)

    def test_the_executable_lists_its_entry_and_kernels(self, session, exported):
        assert {"vm_load_executable", "relu"} <= set(session.load(exported))
