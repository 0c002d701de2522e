"""MetaSchedule measures its candidates on a Farcall server."""

import signal
import sys
import types

import numpy as np
import pytest
from e2e.tvm import tvm_programs as programs
from etcd import Etcd

import farcall

ms = programs.tvm.s_tir.meta_schedule
QUICK = ms.runner.EvaluatorConfig(number=2, repeat=3, min_repeat_ms=0)


@pytest.fixture
def make_runner(tvm_server):
    from farcall.tvm.meta_schedule import Runner

    return lambda address=tvm_server.address, **options: Runner(address, **options)


def candidate(module, path, *shapes):
    infos = [ms.arg_info.TensorInfo("float32", shape) for shape in shapes]
    return ms.runner.RunnerInput(str(programs.export(module, path)), "llvm", infos)


def test_a_candidate_that_crashes_or_hangs_costs_that_trial_only(make_runner, tmp_path):
    good = candidate(programs.parallel_matmul(), tmp_path / "good.tar", *[(64, 64)] * 3)
    crashes = candidate(programs.calling("raise", int(signal.SIGSEGV)), tmp_path / "c.tar", (4,))
    hangs = candidate(programs.calling("sleep", 3600), tmp_path / "h.tar", (4,))
    misfits = candidate(programs.add(), tmp_path / "m.tar", (4,), (4,))
    runner = make_runner(evaluator_config=QUICK, timeout_sec=3, alloc_repeat=2)
    trials = [good, crashes, good, hangs, good, misfits, good]
    results = [future.result() for future in runner.run(trials)]
    for result in results[::2]:
        assert result.error_msg is None and len(result.run_secs) == 2 * QUICK.repeat
    crashed, hung, misfit = (result.error_msg for result in results[1::2])
    assert "SIGSEGV" in crashed and "timed_out" in hung and "shape" in misfit


def test_an_unreachable_server_is_an_error_before_any_trial(make_runner, tmp_path):
    with pytest.raises(farcall.UnavailableError):
        make_runner(f"unix:{tmp_path}/nobody")


def test_a_pool_measures_on_one_model_of_device(
    make_runner, runtime_folders, start_server, tmp_path
):
    good = candidate(programs.parallel_matmul(), tmp_path / "good.tar", *[(64, 64)] * 3)
    crashes = candidate(programs.calling("raise", int(signal.SIGSEGV)), tmp_path / "c.tar", (4,))
    with Etcd(tmp_path / "etcd", election_ms=100) as etcd:
        flags = [f"--runtime-dir={folder}" for folder in runtime_folders.values()]
        flags += ["--etcd", etcd.endpoints, "--pool", "lab", "--insecure"]
        rare = start_server(*flags, "--label", "model=rare", log=tmp_path / "log")
        for _ in range(2):
            start_server(*flags, "--label", "model=common")
        pool = farcall.Pool("lab", etcd=etcd.endpoints, insecure=True)
        runner = make_runner(pool, evaluator_config=QUICK)
        crashed, *results = (future.result() for future in runner.run([crashes, *[good] * 4]))
        assert "SIGSEGV" in crashed.error_msg
        assert [len(result.run_secs) for result in results] == [QUICK.repeat] * 4
        assert rare.events("registered") and not rare.events("session_began")
        with pytest.raises(farcall.UnavailableError, match="no device"):
            make_runner(pool, labels={"model": "absent"})


@pytest.fixture
def builder(monkeypatch):
    """TVM's builder. No process parses the GPUs' tensor intrinsics, which takes half a minute."""
    name = "tvm.s_tir.tensor_intrin"

    def skip_intrinsics():
        sys.modules[name] = types.ModuleType(name)

    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    return ms.builder.LocalBuilder(max_workers=1, timeout_sec=120, initializer=skip_intrinsics)


def test_a_search_of_32_trials_yields_a_correct_kernel(make_runner, builder, session, tmp_path):
    target = programs.tvm.target.Target({"kind": "llvm", "num-cores": 2})
    database = ms.tir_integration.tune_tir(
        programs.matmul(),
        target,
        str(tmp_path),
        max_trials_global=32,
        num_trials_per_iter=32,
        builder=builder,
        strategy=ms.search_strategy.EvolutionarySearch(population_size=64, genetic_num_iters=1),
        runner=make_runner(evaluator_config=ms.runner.EvaluatorConfig(min_repeat_ms=10)),
        cost_model="random",  # The default needs XGBoost, and has nothing to learn from yet.
        seed=0,
    )
    seconds = [float(record.run_secs[0]) for record in database.get_all_tuning_records()]
    assert len(seconds) == 32 and max(seconds) < 1  # A failed trial is recorded as 1e10.
    best = ms.tir_integration.compile_tir(database, programs.matmul(), target)
    a, b = np.random.default_rng(0).random((2, 64, 64), "float32")
    c = session.empty((64, 64))
    session.load(programs.export(best.mod, tmp_path / "best.tar", target))["main"](a, b, c)
    np.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-5)
