"""A session on the server that all tests share, and small modules built from source."""

import subprocess

import pytest

import farcall


@pytest.fixture
def session(server):
    with farcall.connect(server.address) as opened:
        yield opened


@pytest.fixture
def build(tmp_path):
    """Builds a library with a plain `cc -shared -fPIC`, and gives its path."""

    def built(name, source, *flags, compiler="cc"):
        path = tmp_path / name
        language = "c++" if compiler.endswith("++") else "c"
        command = [compiler, "-shared", "-fPIC", "-o", path, "-x", language, "-", "-xnone", *flags]
        subprocess.run(command, input=source, text=True, check=True, cwd=tmp_path)
        return path

    return built


@pytest.fixture
def load(session, tmp_path):
    """Has Farcall compile `source`, and gives the module."""

    def loaded(source, name="k.c", **options):
        (tmp_path / name).write_text(source)
        return session.load(tmp_path / name, **options)

    return loaded
