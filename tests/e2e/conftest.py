"""A session on the server that all tests share."""

import pytest

import farcall


@pytest.fixture
def session(server):
    with farcall.connect(server.address) as opened:
        yield opened
