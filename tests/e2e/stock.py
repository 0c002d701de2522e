"""A client made from proto/ and grpcio alone, as one in another language would be."""

import importlib
import queue
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import grpc
from support import ROOT


def _generate():
    """Runs protoc, and imports its output without disturbing the `farcall` package."""
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_farcall(name)}
    with tempfile.TemporaryDirectory() as out:
        protos = map(str, (ROOT / "proto").rglob("*.proto"))
        flags = [f"-I{ROOT / 'proto'}", f"--python_out={out}", f"--grpc_python_out={out}"]
        # Not imported: it would share globals with the protobuf that `farcall` links, and abort.
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *protos], check=True)
        package = sys.modules["farcall"] = types.ModuleType("farcall")
        package.__path__ = [str(Path(out) / "farcall")]
        names = ["session_pb2", "value_pb2", "service_pb2", "service_pb2_grpc"]
        modules = [importlib.import_module(f"farcall.v1.{name}") for name in names]
    for name in [name for name in sys.modules if _is_farcall(name)]:
        del sys.modules[name]
    sys.modules.update(hidden)
    return modules


def _is_farcall(name):
    return name.split(".")[0] == "farcall"


session_pb, value_pb, service_pb, service_grpc = _generate()
Error = value_pb.Error
HELLO = {"min_version": 1, "max_version": 1}
FLOAT32 = {"code": 2, "bits": 32}
UINT8 = {"code": 1, "bits": 8}


def ref(handle, **more):
    return {"handle": handle, **more}


def bearing(token):
    return [("authorization", f"Bearer {token}")] if token else []


class Stream:
    """One session. Messages are given as keyword arguments and dictionaries."""

    def __init__(self, address, hello=HELLO, options=(), token=None):
        self.channel = grpc.insecure_channel(address, options)
        self.stub = service_grpc.FarcallStub(self.channel)
        self._requests = queue.SimpleQueue()
        self.responses = self.stub.Session(iter(self._requests.get, None), metadata=bearing(token))
        self.last_id = 0
        self.welcome = None
        self.send(hello=hello)

    def send(self, **request):
        self._requests.put(session_pb.Request(**request))

    def half_close(self):
        self._requests.put(None)

    def replies(self, count):
        replies = []
        while len(replies) < count:
            response = next(self.responses)
            if response.HasField("welcome"):
                self.welcome = response.welcome
            replies += response.replies
        return replies

    def run(self, **operation):
        """Sends one operation under the next id, and gives its reply."""
        self.last_id += 1
        self.send(operations=[{"id": self.last_id, **operation}])
        return self.replies(1)[0]

    def function(self, module_file, name):
        module = self.run(load={"content": {}}, data=module_file.read_bytes())
        return ref(self.run(find_function={"module": ref(module.id), "name": name}).id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.half_close()
        self.channel.close()
