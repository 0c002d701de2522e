"""Fixtures for the tests of what is shipped. Each file here has its own `./dev test` command."""

import pytest
from shipped.tools import Client, unpack


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    return Client(unpack("x86_64", tmp_path_factory.mktemp("client")))
