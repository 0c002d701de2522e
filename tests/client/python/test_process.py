"""The package in a whole process: signals, fork, exit, and other libraries beside it."""

import importlib.util
import itertools
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support import BUILD

import farcall

# NumPy's BLAS starts threads too, so Python 3.12 warns at any fork.
PYTHON = [sys.executable, "-W", "error", "-W", "ignore:This process:DeprecationWarning"]

OPEN = """
import farcall, os, sys
session = farcall.local(server=os.environ["SERVER"])
kernels = session.load(os.environ["KERNELS"])
"""


@pytest.fixture
def start(kernels_file, tmp_path_factory):
    """Starts a script, and checks afterwards that it left no temporary file."""
    temporary = tmp_path_factory.mktemp("t")
    environment = os.environ | {
        "SERVER": str(BUILD / "bin/farcall-server"),
        "KERNELS": str(kernels_file),
        "TMPDIR": str(temporary),
        "GRPC_VERBOSITY": "ERROR",  # Or else grpcio may remark on a server's farewell.
    }
    children = []

    def start(script, prelude=OPEN):
        child = subprocess.Popen(
            [*PYTHON, "-c", prelude + textwrap.dedent(script)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        children.append(child)
        return child

    yield start
    for child in children:
        with child:
            child.kill()
    assert list(temporary.iterdir()) == []


def finish(child):
    """The child's output. Its pipes close only when its server has ended too."""
    output, errors = child.communicate(timeout=120)
    assert (child.returncode, errors) == (0, "")
    return output


@pytest.mark.parametrize(
    "call", ["['hang']()", "['hang'].submit().result()", "['hang'].bench()", "['chatter']()"]
)
def test_ctrl_c_cancels_a_call_and_the_session_goes_on(start, call):
    child = start(f"""
        x = session.full(1, 3)
        try:
            kernels{call}
        except KeyboardInterrupt:
            print("then", kernels["twice"](x).numpy())
    """)
    assert child.stdout.readline() == "hanging\n"
    os.killpg(child.pid, signal.SIGINT)  # As a terminal does.
    assert finish(child).endswith("then [6.]\n")


def test_a_signal_that_raises_nothing_leaves_the_call_alone(start):
    child = start("""
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        try:
            kernels.function("hang", timeout=1)()
        except farcall.TimedOutError:
            print("timed out")
    """)
    assert child.stdout.readline() == "hanging\n"
    child.send_signal(signal.SIGUSR1)
    assert sorted(finish(child).splitlines()) == ["handled", "timed out"]


def test_use_after_fork_is_an_error_and_the_parent_goes_on(start):
    child = start("""
        add, x = kernels["add"], session.full(1, 3)
        future = add.submit(1, 2)
        if os.fork() == 0:
            uses = [lambda: add(1, 2), lambda: add.submit(1, 2), x.numpy, future.result,
                    session.info, session.sync, lambda: session.empty(1), lambda: kernels["add"]]
            for use in uses:
                try:
                    use()
                except farcall.UnavailableError as error:
                    print("fork" in str(error))
            del x
            session.close()
            sys.exit()
        print(os.wait()[1], future.result(), x.numpy(), add(2, 3))
    """)
    assert finish(child) == "True\n" * 8 + "0 3 [3.] 5\n"


def test_a_forked_pool_reports_the_error(start):
    child = start("""
        import multiprocessing
        def inherited(): return kernels["add"](1, 2)
        def own(): return farcall.local().info()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for task in (inherited, own):
                try:
                    pool.apply(task)
                except farcall.UnavailableError as error:
                    print("fork" in str(error))
        print(inherited())
    """)
    assert finish(child) == "True\nTrue\n3\n"


@pytest.mark.parametrize(("method", "before"), [("spawn", OPEN), ("fork", "import farcall\n")])
def test_a_spawned_or_early_child_opens_its_own_session(start, method, before):
    task = OPEN + "print(kernels['add'](1, 2), flush=True); session.close()"
    script = f"""
        import multiprocessing
        child = multiprocessing.get_context({method!r}).Process(target=exec, args=[{task!r}, {{}}])
        child.start()
        child.join()
    """
    assert finish(start(script, before)) == "3\n"


AT_EXIT = {
    "globals": "",
    "closed": "session.close()",
    "cycle": "values.append(values); del values, session, kernels",
    "never freed": "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(values))",
    "running": "pending = kernels['hang'].submit()",
    "atexit": "import atexit; atexit.register(values[1].numpy)",
    "daemon threads": """
import threading
def spin(add=kernels["add"]):
    while True: add(1, 2)
for _ in range(3): threading.Thread(target=spin, daemon=True).start()
kernels["add"](1, 2)
""",
    "waiting daemon thread": """
import threading, time
started = threading.Event()
class Slow:  # Python shuts down while the thread has given up the GIL in here.
    def write(self, text): started.set(); time.sleep(0.001)
    def flush(self): pass
sys.stdout = Slow()
threading.Thread(target=kernels["chatter"], daemon=True).start()
started.wait()
""",
}


@pytest.mark.parametrize("case", AT_EXIT)
def test_values_alive_at_exit_end_quietly(start, case):
    script = """
x = session.random(8)
values = [kernels["make_adder"](1), x, x.numpy(), x.__dlpack__(), kernels["make_counter"](),
          kernels["twice"].submit(x), farcall.move(x)]
del x
print("made", flush=True)
"""
    assert finish(start(script + AT_EXIT[case])).startswith("made\n")


# NumPy is imported by farcall and tvm, so only its coming first is a further order.
ORDERS = [*itertools.permutations(["farcall", "tvm", "grpc"]), ("numpy", "grpc", "tvm", "farcall")]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_it_works_beside_tvm_grpcio_and_numpy(start, order):
    if importlib.util.find_spec("tvm") is None:
        pytest.skip("TVM is not installed")
    script = """
        import numpy, subprocess, tempfile
        from grpc_health.v1 import health_pb2, health_pb2_grpc
        with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            [os.environ["SERVER"], "--listen", "127.0.0.1:0", "--cache-dir", folder],
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
        ) as server:
            try:
                address = server.stdout.readline().split()[-1]
                with grpc.insecure_channel(address) as channel, farcall.connect(address) as remote:
                    twice = remote.load(os.environ["KERNELS"])["twice"]
                    health = health_pb2_grpc.HealthStub(channel)
                    status = health.Check(health_pb2.HealthCheckRequest()).status
                    y = twice(tvm.runtime.tensor(numpy.ones(2, "float32")))
                    print(status, tvm.runtime.from_dlpack(y).numpy())
            finally:
                server.terminate()
    """
    assert finish(start(script, f"import {', '.join(order)}\n" + OPEN)) == "1 [2. 2.]\n"


def test_the_extension_exports_its_entry_point_alone():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", farcall._core.__file__])
    assert symbols.split() == [b"PyInit__core"]


def test_everything_public_has_a_docstring():
    public = [getattr(farcall, name) for name in farcall.__all__]
    members = [
        getattr(value, name)
        for value in public
        if isinstance(value, type)
        for name in vars(value)
        if not name.startswith("_")
    ]
    documented = [each for each in public + members if callable(each) or isinstance(each, property)]
    assert [each for each in documented if not each.__doc__] == []


def test_the_readmes_example_runs(readme_example, tmp_path):
    done = subprocess.run([*PYTHON, "-c", readme_example], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"<farcall.BenchResult ")
