"""Includes point one way between the source's folders. docs/architecture.md has the picture."""

import re
import subprocess
from pathlib import PurePath

from support import ROOT

# For each folder, what lies in it, from the top down. A part may include only the parts to its
# right, and parts that are not separated by ">" may not include each other. "." stands for the
# folder's own files, and "*" for any folder that is not named.
LAYERS = {
    ".": "client server > common",
    "client": "cli python c > tune suite profile run > workload > results > pool prototypes"
    " > compile launch > session > include transport",
    "common": "pool > credentials onnx python stats types > wire > posix > value > include",
    "server": "gateway worker > loaders > linker > call > devices > plugin ipc",
    "server/gateway": "main > transport > auth > session > bench > executor > state > limits"
    " > base",
    "server/worker": ". > profile sandbox",
    "server/loaders": "* > models > .",
    "server/devices": "* > .",
}

# The gateway never loads or parses user code, so it shares nothing with the worker but `ipc`.
GATEWAY_MAY_INCLUDE = ("server/gateway/", "server/ipc/", "common/")


def includes():
    """Each source file, with each of the headers that it names."""
    listing = ["git", "ls-files", "-co", "--exclude-standard", "client", "common", "server"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if name.endswith((".h", ".cc", ".c")) and (ROOT / name).exists():
            for header in re.findall(r'^#include ["<](.*)[">]', (ROOT / name).read_text(), re.M):
                yield name, header


def own_header(header):
    """Its path from the top of the repository, or None if it is another project's."""
    if header.startswith(("client/", "common/", "server/")):
        return header
    for public in ("client/include/", "common/include/"):
        if (ROOT / public / header).exists():
            return public + header
    return None


def depth_of(part, layers):
    for wanted in (part, "*"):
        for depth, layer in enumerate(layers.split(">")):
            if wanted in layer.split():
                return depth
    raise AssertionError(f"LAYERS must say where {part} lies in '{layers}'")


def is_allowed(source, header):
    if source.startswith("server/gateway/") and not header.startswith(GATEWAY_MAY_INCLUDE):
        return False
    folder = PurePath(".")
    paths = [[*PurePath(path).parent.parts, "."] for path in (source, header)]
    for above, below in zip(*paths, strict=False):
        if above != below:
            layers = LAYERS.get(str(folder))
            return layers is None or depth_of(above, layers) < depth_of(below, layers)
        folder /= above
    return True


def test_includes_point_downwards():
    edges = [(source, own) for source, header in includes() if (own := own_header(header))]
    assert len(edges) > 500
    assert [edge for edge in edges if not is_allowed(*edge)] == []


def test_the_check_refuses_what_it_should():
    assert is_allowed("server/gateway/session/a.cc", "server/gateway/state/b.h")
    assert is_allowed("server/loaders/toy/loader.cc", "server/loaders/loader.h")
    assert not is_allowed("server/gateway/state/a.cc", "server/gateway/session/b.h")
    assert not is_allowed("server/gateway/bench/a.cc", "server/call/callable.h")
    assert not is_allowed("server/loaders/toy/loader.cc", "server/loaders/tvm/plugin.h")
    assert not is_allowed("client/session/a.cc", "server/ipc/channel.h")
    assert not is_allowed("common/wire/a.cc", "client/include/farcall/session.h")


def test_only_the_grpc_files_include_grpc():
    users = {name for name, header in includes() if re.match(r"grpc(pp)?/|.*\.grpc\.pb\.h", header)}
    assert users
    assert [name for name in users if not PurePath(name).name.startswith("grpc_")] == []
