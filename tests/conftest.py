"""Fixtures for the tests that drive real programs. support.py has what they are made of."""

import contextlib
import re
import signal
import sys

import pytest
from support import BUILD, PYTHON_BUILD, Server, arm_server_command

sys.path.insert(0, str(PYTHON_BUILD))
# A shell's background job ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These files judge verdicts or fill the machine, and other tests would be competing load. The
# rest run side by side.
ALONE = re.compile(
    r"test_(accelerators|bench.*|client_references|demo|libraries|limits|manual.*|meta_schedule"
    r"|model_commands|one_job|private_servers|python_modules|sampling|saved_results|setup"
    r"|shortages|suite|timed_programs|tune|tuning)"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if ALONE.fullmatch(item.path.stem):
            item.add_marker("alone")


@pytest.fixture(autouse=True, scope="session")
def private_environment(tmp_path_factory):
    """Keeps the tests out of the user's cache, and away from the user's server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(PYTHON_BUILD))
        # Or ssh:// would send what ./dev package once left in dist/.
        patch.setenv("FARCALL_ARCHIVES", str(tmp_path_factory.mktemp("no-archives")))
        for name in (
            "FARCALL_SERVER",
            "FARCALL_CREDENTIALS",
            "FARCALL_TOKEN",
            "FARCALL_ETCD",
            "FARCALL_ETCD_CREDENTIALS",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def start_server(tmp_path):
    """Starts servers with the given flags. Those of one test share a cache."""
    with contextlib.ExitStack() as servers:

        def start(*flags, log=None):
            command = [BUILD / "bin/farcall-server", *flags]
            return servers.enter_context(Server(command, tmp_path / "server-cache", log))

        yield start


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with default settings, which all tests share."""
    with Server([BUILD / "bin/farcall-server"], tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def arm_server(tmp_path_factory):
    """The aarch64 server, under qemu. Mark a test that uses it `plain_build`."""
    with Server(arm_server_command(), tmp_path_factory.mktemp("arm-server")) as running:
        yield running
