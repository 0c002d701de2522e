"""Sessions that share a device with a benchmark."""

import concurrent.futures
import contextlib
import subprocess

import pytest
from e2e.stock import UINT8, Stream, service_pb
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import BUILD, module_path, run_farcall

SUSPECTS = module_path("suspects")
MICROSECONDS = ["--signature", "(us: i64)"]
TWO_CALLS = ["--number=1", "--repeat=1"]  # One to warm up, and one to time.


@pytest.fixture(autouse=True)
def use_shared_server(server, monkeypatch):
    monkeypatch.setenv("FARCALL_SERVER", server.address)


@contextlib.contextmanager
def started(command, function, microseconds, *flags):
    words = [BUILD / "bin/farcall", command, SUSPECTS, function, microseconds, *MICROSECONDS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*map(str, words), *flags], **pipes) as cli:
        try:
            yield cli
        finally:
            cli.kill()


@contextlib.contextmanager
def running(*words):
    with started(*words) as cli:
        assert "running\n" in iter(cli.stderr.readline, "")
        yield cli


def endless_sample():
    return running("bench", "announces_and_naps", 10**9)


def succeeds(cli):
    _, stderr = cli.communicate()
    assert cli.returncode == 0, stderr


def test_ten_queued_jobs_of_one_second_pass_a_limit_of_two():
    with contextlib.ExitStack() as stack:
        job = ["bench", "nap", 500_000, *TWO_CALLS, "--timeout=2s"]
        for cli in [stack.enter_context(started(*job)) for _ in range(10)]:
            succeeds(cli)


def test_other_sessions_threads_and_deadlines_stop_during_a_turn():
    with (
        running("call", "runs_until_stopped", 3_000_000, "--timeout=3s") as bystander,
        started("bench", "nap", 1_600_000, *TWO_CALLS) as holder,
    ):
        succeeds(holder)
        succeeds(bystander)


def test_a_long_benchmark_lets_calls_and_benchmarks_in_between_samples():
    with running("bench", "announces_and_naps", 100_000, "--number=1", "--repeat=10000") as long:
        assert run_farcall("call", "builtin", "echo", 7).stdout == "7\n"
        with started("bench", "nap", 0, *TWO_CALLS) as short:
            succeeds(short)
        assert long.poll() is None


def test_an_endless_call_does_not_keep_a_benchmark_from_its_turn():
    with running("call", "announces_and_naps", 10**9) as endless:
        with started("bench", "nap", 0, *TWO_CALLS) as short:
            succeeds(short)
        assert endless.poll() is None


def test_transfers_wait_but_health_and_info_answer_until_the_holder_dies(server):
    tensor = {"layout": {"shape": [4], "dtype": UINT8}}
    assert run_farcall("info").returncode == 0  # The first listing of devices needs a worker.
    with (
        concurrent.futures.ThreadPoolExecutor() as threads,
        endless_sample() as holder,
        Stream(server.address) as stream,
    ):
        assert next(stream.responses).welcome.info.modules
        upload = threads.submit(stream.run, new_tensor=tensor, data=b"1234")
        health = health_pb2_grpc.HealthStub(stream.channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        assert stream.stub.GetInfo(service_pb.GetInfoRequest()).modules
        assert run_farcall("info").returncode == 0
        assert not concurrent.futures.wait([upload], timeout=0.3).done
        holder.kill()
        # Sooner than the 10 s after which the turn would be taken anyway.
        assert upload.result(timeout=5).HasField("value")


def test_the_next_in_line_proceeds_when_the_holder_dies():
    with endless_sample() as holder, started("bench", "nap", 0, *TWO_CALLS) as waiting:
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(timeout=0.5)
        holder.kill()
        assert waiting.wait(timeout=6) == 0


def test_a_hung_sample_loses_its_turn():
    with endless_sample() as holder:
        assert run_farcall("call", "builtin", "echo", 7, "--timeout=2s").stdout == "7\n"
        assert holder.poll() is None
