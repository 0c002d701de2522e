"""The calls that a `tvm.rpc` script makes, on a Farcall server. docs/tvm.md is the guide.

    from farcall import tvm as rpc

    remote = rpc.connect("board", 9470)  # or rpc.LocalSession()
    remote.upload("lib.tar")
    lib = remote.load_module("lib.tar")
    lib(rpc.tensor(x, remote.cpu()), y)

Names and parameters are TVM's. Only `farcall.tvm.meta_schedule` imports TVM itself.
"""

from farcall.tvm._session import LocalSession, RPCSession, connect
from farcall.tvm._tensors import Device, Tensor, empty, tensor
from farcall.tvm._timing import BenchmarkResult
from farcall.tvm._tracker import TrackerSession, connect_tracker
from farcall.tvm._values import Function, Module
from farcall.tvm._vm import VirtualMachine

__all__ = [
    "BenchmarkResult",
    "Device",
    "Function",
    "LocalSession",
    "Module",
    "RPCSession",
    "Tensor",
    "TrackerSession",
    "VirtualMachine",
    "connect",
    "connect_tracker",
    "empty",
    "tensor",
]
