"""An overrun fails its call and harms no other tensor, and no tensor shows old bytes."""

import resource

import numpy as np
import pytest
from support import BUILD, Server

import farcall

SIG = "(x: f32[n], out y: f32[n], n: i64)"
AT = "(inout y: f32[n], n: i64, at: i64)"
SOURCE = """
void twice(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = 2 * x[i]; }
void nothing(const float* x, float* y, long n) {}
void tiled(const float* x, float* y, long n) { twice(x, y, (n + 63) / 64 * 64); }
void copies_one_more(const float* x, float* y, long n) { for (; n >= 0; --n) y[n] = x[n]; }
void adds_one_more(const float* x, float* y, long n) { twice(x, y, n); y[n] += x[n]; }
void far(const float* x, float* y, long n) { twice(x, y, n); y[n + 100] = 1; }
void very_far(const float* x, float* y, long n) { twice(x, y, n); y[n + 5000] = 1; }
void reads_far(const float* x, float* y, long n) { twice(x, y, n); y[0] = x[-5000]; }
void poke(float* y, long n, long at) { y[at] = 7; }
void run_on(float* y, long n, long at) { for (long i = 0; i < at; ++i) y[i] = 7; }
void run_on_and_trap(float* y, long n, long at) { run_on(y, n, at); __builtin_trap(); }
"""
X = np.arange(16, dtype=np.float32)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("guards") / "overruns.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def session(server):
    with farcall.connect(server.address) as opened:
        yield opened


@pytest.fixture
def function(session, source):
    module = session.load(source)
    return lambda name, signature=SIG: module.function(name, signature=signature)


def neighbours(session, count=20):
    return [session.full(16, i, "float32") for i in range(count)]


@pytest.mark.parametrize("name", ["tiled", "far", "copies_one_more", "adds_one_more"])
def test_an_overrun_of_an_output_fails_the_call_and_harms_nothing(session, function, name):
    others = neighbours(session)
    del others[::2]  # So that the output lies between two of them.
    with pytest.raises(farcall.WrongResultError, match=f"{name} wrote past the end of y;"):
        function(name)(X)
    assert [other.numpy()[0] for other in others] == list(range(1, 20, 2))
    np.testing.assert_array_equal(function("twice")(X).numpy(), 2 * X)


@pytest.mark.parametrize("at", [-240, -1, 15, 254])
def test_a_tensor_whose_overrun_was_contained_can_still_be_used(session, function, at):
    y = session.full(15, 1, "float32")
    side = "before the start" if at < 0 else "past the end"
    with pytest.raises(farcall.WrongResultError, match=f"poke wrote {side} of y;"):
        function("poke", AT)(y, at)
    assert function("poke", AT)(y, 0).numpy().tolist() == [7] + [1] * 14


@pytest.mark.parametrize("at", [-256, 15 + 255])
def test_the_canaries_reach_1_kib_from_either_end(session, function, at):
    with pytest.raises(farcall.WrongResultError, match="of y;"):
        function("poke", AT)(session.full(15, 1, "float32"), at)


@pytest.mark.parametrize(
    ("name", "error"),
    [("run_on", farcall.WrongResultError), ("run_on_and_trap", farcall.CrashedError)],
)
def test_a_tensor_that_a_long_overrun_reached_is_never_served(session, function, name, error):
    twice, overrun = function("twice"), function(name, AT)
    y, *others = neighbours(session)
    failed = overrun.submit(y, 3000)
    pipelined = [twice.submit(other) for other in others]
    with pytest.raises(error, match=name):
        failed.result()
    lost = 0
    for value, (other, doubled) in enumerate(zip(others, pipelined, strict=True), 1):
        try:
            assert (other.numpy() == value).all()
            assert (doubled.numpy() == 2 * value).all()
        except farcall.LostError as lost_error:
            lost += 1
            assert "may have been overwritten" in str(lost_error)
            for use in (other.numpy, doubled.numpy, lambda x=other: twice.bench(x)):
                with pytest.raises(farcall.LostError, match="may have been overwritten"):
                    use()
    assert 0 < lost < len(others)
    del y, others, pipelined, other, doubled
    assert all((twice(fresh).numpy() == 2 * i).all() for i, fresh in enumerate(neighbours(session)))


@pytest.mark.parametrize("options", [{}, {"in_place": True}])
def test_a_benchmark_gives_an_overrun_no_time(session, function, options):
    with pytest.raises(farcall.WrongResultError, match="far wrote past the end of y;"):
        function("far").bench(session.tensor(X), **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [("very_far", "past the end of y;"), ("reads_far", "before the start of x;")],
)
def test_a_benchmark_has_guard_pages(function, name, message):
    with pytest.raises(farcall.CrashedError, match=f"SIGSEGV .it went {message}"):
        function(name).bench(X)


def test_guard_pages_end_with_their_benchmark(session, function):
    function("twice").bench(X, number=1, repeat=3)
    for size in range(16, 80_000, 2048):
        x = np.ones(size, np.float32)
        assert (function("twice")(x).numpy() == 2).all()
    x = np.ones(16 + (2 * (64 << 10) + 2 * resource.getpagesize()) // 4, np.float32)
    assert (function("twice")(x).numpy() == 2).all()  # It takes the very extent that x had.


def test_an_output_starts_poisoned(function):
    twice, nothing = function("twice"), function("nothing")
    for _ in range(3):
        twice(X).numpy()
        assert np.isnan(nothing(X).numpy()).all()


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_an_empty_tensor_shows_no_earlier_bytes(session, device):
    for size in (16, 100_000):
        session.full(size, 5, "int32", device=device).numpy()
        assert (session.empty(size, "int32", device=device).numpy() == -1).all()


@pytest.mark.plain_build
def test_an_output_on_an_accelerator_starts_poisoned(session, tmp_path):
    path = tmp_path / "half.cl"
    path.write_text(
        "__kernel void ones(__global float* x, __global float* y) { *(y + get_global_id(0)) = 1; }"
    )
    module, signature = session.load(path), "(x: f32[n], out y: f32[n])"
    x = session.tensor(X, device="opencl:0")
    assert (module.function("ones", signature=signature, grid="n")(x).numpy() == 1).all()
    y = module.function("ones", signature=signature, grid="n/2")(x).numpy()
    assert np.isnan(y).tolist() == [False] * 8 + [True] * 8


@pytest.mark.plain_build
def test_sessions_take_address_space_only_for_their_tensors(tmp_path):
    """A kernel with 39 address bits gives a process 512 GiB, and this board has 32 GiB of RAM."""
    command = [
        "prlimit",
        f"--as={512 << 30}",
        BUILD / "bin/farcall-server",
        "--max-memory",
        "24GiB",
    ]
    with Server(command, tmp_path) as board:
        sessions = [farcall.connect(board.address) for _ in range(50)]
        tensors = [session.full(1000, i, "int32") for i, session in enumerate(sessions)]
        assert [tensor.numpy()[-1] for tensor in tensors] == list(range(50))
        for session in sessions:
            session.close()
