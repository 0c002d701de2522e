"""A MetaSchedule runner that measures candidates on a Farcall server, or a pool. It needs TVM.

from farcall.tvm.meta_schedule import Runner

tune_tir(mod, target, work_dir, max_trials_global=256, runner=Runner("board:9470"))
"""

from __future__ import annotations

import collections
import time
from collections.abc import Mapping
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


def _failed(error: farcall.Error) -> RunnerResult:
    return RunnerResult(None, f"Farcall: {error.kind}: {error}")


def _check_runtime(session: farcall.Session) -> None:
    """Raises if the server or its TVM runtime is missing, which is no candidate's fault."""
    RPCSession(session).get_function("runtime.RuntimeEnabled")


def _commonest_model(pool: farcall.Pool, labels: Mapping[str, str]) -> dict[str, str]:
    """`labels`, narrowed to one model of device."""
    models = collections.Counter(
        tuple((key, device.labels[key]) for key in ("arch", "model") if key in device.labels)
        for device in pool.status().devices
        if labels.items() <= device.labels.items()
    )
    if not models:
        raise farcall.UnavailableError(f"{pool!r} has no device with the labels {dict(labels)}")
    return {**labels, **dict(models.most_common(1)[0][0])}


@derived_object
class Runner(PyRunner):  # type: ignore[misc]
    """Measures each candidate on random inputs that the device fills.

    `address` and `credentials` are those of `farcall.connect`; by default a private server is
    started. The other parameters are those of TVM's `LocalRunner`. A candidate that fails, crashes
    or runs for longer than `timeout_sec` gets an error for its result, and the search goes on.

    `address` may be a `farcall.Pool`, with `labels` and `priority`. The candidates are then spread
    over the model of device that most of the matching devices are, so that their times compare.
    """

    def __init__(
        self,
        address: str | farcall.Pool | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        priority: int = 0,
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
        self._credentials = credentials
        self._priority = priority
        self._timeout_sec = timeout_sec
        self._cooldown_sec = cooldown_sec
        self._alloc_repeat = alloc_repeat
        self._place: farcall.Pool | farcall.Session
        if isinstance(address, farcall.Pool):
            if credentials:
                raise farcall.BadArgumentError("give credentials to the Pool, not to the Runner")
            self._place = address
            self._labels = _commonest_model(address, labels or {})
            with address.acquire(self._labels, priority=priority, timeout=timeout_sec) as session:
                _check_runtime(session)
        elif labels or priority:
            raise farcall.BadArgumentError("labels and priority are for a farcall.Pool")
        else:
            self._address = address
            self._place = self._connect()

    def _connect(self) -> farcall.Session:
        if self._address is None:
            session = farcall.local(timeout=self._timeout_sec)
        else:
            session = farcall.connect(
                self._address, credentials=self._credentials, timeout=self._timeout_sec
            )
        _check_runtime(session)
        return session

    def run(self, runner_inputs: list[RunnerInput]) -> list[_Finished]:
        """Measures the candidates before it returns, so that no build competes with them."""
        if isinstance(self._place, farcall.Pool):
            return [_Finished(result) for result in self._spread(self._place, runner_inputs)]
        results = []
        for candidate in runner_inputs:
            try:
                results.append(self._trial(self._place, candidate))
            except farcall.Error as error:
                results.append(_failed(error))
                if isinstance(error, farcall.UnavailableError):
                    self._place = self._connect()
        return [_Finished(result) for result in results]

    def _spread(self, pool: farcall.Pool, candidates: list[RunnerInput]) -> list[RunnerResult]:
        started = set()

        def trial(session: farcall.Session, index: int) -> RunnerResult:
            started.add(index)
            return self._trial(session, candidates[index])

        futures = pool.map(
            trial,
            range(len(candidates)),
            self._labels,
            priority=self._priority,
            timeout=self._timeout_sec,
        )
        results = []
        for index, future in enumerate(futures):
            try:
                results.append(future.result())
            except farcall.Error as error:
                if index not in started:  # The pool's fault must not be recorded as a candidate's.
                    raise
                results.append(_failed(error))
        return results

    def _trial(self, session: farcall.Session, candidate: RunnerInput) -> RunnerResult:
        try:
            return RunnerResult(self._measure(session, candidate), None)
        finally:
            time.sleep(self._cooldown_sec)

    def _measure(self, session: farcall.Session, candidate: RunnerInput) -> list[float]:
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
        if isinstance(self._place, farcall.Session):
            self._place.close()
