"""A MetaSchedule runner that measures candidates on a Farcall server. It needs TVM.

from farcall.tvm.meta_schedule import Runner

tune_tir(mod, target, work_dir, max_trials_global=256, runner=Runner("board:9470"))
"""

from __future__ import annotations

import time
from pathlib import Path

from tvm.ir.utils import derived_object
from tvm.s_tir.meta_schedule.runner import (
    EvaluatorConfig,
    PyRunner,
    PyRunnerFuture,
    RunnerInput,
    RunnerResult,
)

import farcall
from farcall._session import StrPath
from farcall.tvm import Module, RPCSession
from farcall.tvm._timing import CACHE_FLUSH, bench_options, seconds_per_call

__all__ = ["Runner"]


@derived_object
class _Finished(PyRunnerFuture):  # type: ignore[misc]  # TVM has no types.
    def __init__(self, outcome: RunnerResult) -> None:
        super().__init__()
        self._outcome = outcome

    def done(self) -> bool:
        return True

    def result(self) -> RunnerResult:
        return self._outcome


@derived_object
class Runner(PyRunner):  # type: ignore[misc]
    """Measures each candidate in turn, on random inputs that the device fills.

    `address` and `credentials` are those of `farcall.connect`; by default a private server is
    started. The other parameters are those of TVM's `LocalRunner`. A candidate that fails, crashes
    or runs for longer than `timeout_sec` gets an error for its result, and the search goes on.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        credentials: StrPath | None = None,
        evaluator_config: EvaluatorConfig | None = None,
        timeout_sec: float = 30,
        cooldown_sec: float = 0,
        alloc_repeat: int = 1,
    ) -> None:
        super().__init__()
        if alloc_repeat < 1:
            raise farcall.BadArgumentError(f"alloc_repeat must be at least 1, not {alloc_repeat}")
        config = evaluator_config or EvaluatorConfig()
        self._options = bench_options(
            config.number,
            config.repeat,
            config.min_repeat_ms,
            f_preproc=CACHE_FLUSH if config.enable_cpu_cache_flush else "",
        )
        self._address = address
        self._credentials = credentials
        self._timeout_sec = timeout_sec
        self._cooldown_sec = cooldown_sec
        self._alloc_repeat = alloc_repeat
        self._session = self._connect()

    def _connect(self) -> farcall.Session:
        """Raises if the server or its TVM runtime is missing, which is no candidate's fault."""
        if self._address is None:
            session = farcall.local(timeout=self._timeout_sec)
        else:
            session = farcall.connect(
                self._address, credentials=self._credentials, timeout=self._timeout_sec
            )
        RPCSession(session).get_function("runtime.RuntimeEnabled")
        return session

    def run(self, runner_inputs: list[RunnerInput]) -> list[_Finished]:
        """Measures the candidates before it returns, so that no build competes with them."""
        return [_Finished(self._trial(candidate)) for candidate in runner_inputs]

    def _trial(self, candidate: RunnerInput) -> RunnerResult:
        try:
            result = RunnerResult(self._measure(candidate), None)
        except farcall.Error as error:
            result = RunnerResult(None, f"Farcall: {error.kind}: {error}")
            if isinstance(error, farcall.UnavailableError):
                self._session = self._connect()
        time.sleep(self._cooldown_sec)
        return result

    def _measure(self, candidate: RunnerInput) -> list[float]:
        session = self._session
        device = RPCSession(session).device(str(candidate.device_type))._name
        entry = session.load(Path(candidate.artifact_path), wait=False)[Module.entry_name]
        seconds = []
        for allocation in range(self._alloc_repeat):
            first_seed = allocation * len(candidate.args_info)
            args = [
                session.random(list(info.shape), str(info.dtype), seed=seed, device=device)
                for seed, info in enumerate(candidate.args_info, first_seed)
            ]
            seconds += seconds_per_call(entry, args, self._options)
        return seconds

    def close(self) -> None:
        """Ends the session, and the private server if there is one."""
        self._session.close()
