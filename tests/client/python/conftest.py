"""Sessions and modules for the Python package's tests."""

import functools
import re

import pytest
from support import BUILD, ROOT, module_path

import farcall


@pytest.fixture(scope="session")
def open_session():
    """`farcall.local`, with the server of the build under test."""
    return functools.partial(farcall.local, server=BUILD / "bin/farcall-server")


@pytest.fixture(scope="module")
def session(open_session):
    with open_session() as opened:
        yield opened


@pytest.fixture(scope="session")
def kernels_file():
    return module_path("python_kernels")


@pytest.fixture(scope="module")
def kernels(session, kernels_file):
    return session.load(kernels_file)


@pytest.fixture(scope="module")
def echo(session):
    return session.load("builtin")["echo"]


@pytest.fixture
def readme_example():
    """The README's first block of Python."""
    return re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
