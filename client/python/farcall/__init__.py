"""Run compiled code on another machine, and measure it.

with farcall.connect("board:9470") as session:  # or farcall.local()
    conv = session.load("conv.c")["conv"]
    y = conv(x, w).numpy()
"""

from farcall import _arrays, _core
from farcall._arrays import Device, DType
from farcall._bench import BenchOptions, BenchResult, CompareResult, Conditions
from farcall._errors import (
    BadArgumentError,
    BadModuleError,
    CancelledError,
    CrashedError,
    Error,
    InternalError,
    LostError,
    NotFoundError,
    OverQuotaError,
    RaisedError,
    RefusedError,
    TimedOutError,
    UnavailableError,
    UnsupportedError,
    WrongResultError,
)
from farcall._pool import Pool, PooledSession, PoolStatus
from farcall._profile import ProfileResult, Profiles, SideProfile, profile
from farcall._program import FinishedProgram, Program, run
from farcall._results import GateResult, Record, RecordSide, Results, report
from farcall._session import DeviceInfo, ServerInfo, Session, Usage, connect, local
from farcall._steps import Step, placeholder
from farcall._suite import SuiteResult, SuiteRow, suite
from farcall._tune import TuneCandidate, TuneProgress, TuneResult, tune
from farcall._values import Function, Future, Module, Object, Tensor, compare, compare_all, move
from farcall._workload import Argument, FunctionDescription, Side, Workload, describe

__version__: str = _core.version

__all__ = [
    "Argument",
    "BadArgumentError",
    "BadModuleError",
    "BenchOptions",
    "BenchResult",
    "CancelledError",
    "CompareResult",
    "Conditions",
    "CrashedError",
    "DType",
    "Device",
    "DeviceInfo",
    "Error",
    "FinishedProgram",
    "Function",
    "FunctionDescription",
    "Future",
    "GateResult",
    "InternalError",
    "LostError",
    "Module",
    "NotFoundError",
    "Object",
    "OverQuotaError",
    "Pool",
    "PoolStatus",
    "PooledSession",
    "ProfileResult",
    "Profiles",
    "Program",
    "RaisedError",
    "Record",
    "RecordSide",
    "RefusedError",
    "Results",
    "ServerInfo",
    "Session",
    "Side",
    "SideProfile",
    "Step",
    "SuiteResult",
    "SuiteRow",
    "Tensor",
    "TimedOutError",
    "TuneCandidate",
    "TuneProgress",
    "TuneResult",
    "UnavailableError",
    "UnsupportedError",
    "Usage",
    "Workload",
    "WrongResultError",
    "compare",
    "compare_all",
    "connect",
    "describe",
    "local",
    "move",
    "placeholder",
    "profile",
    "report",
    "run",
    "suite",
    "tune",
]

_core.register(
    tensor=Tensor,
    function=Function,
    module=Module,
    future=Future,
    object=Object,
    dtype=DType,
    device=Device,
    errors={error.kind: error for error in Error.__subclasses__()},
    simplify=_arrays.simplify,
    array=_arrays.from_bytes,
)
