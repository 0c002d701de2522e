"""Small modules, built from source as Farcall builds them or as a user would."""

import subprocess

import pytest

import farcall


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


@pytest.fixture
def crash(session, build):
    """Kills the session's worker, from a module of its own."""
    module = session.load(build("crash.so", "void fall(void) { __builtin_abort(); }"))

    def crashed():
        with pytest.raises(farcall.CrashedError):
            module.function("fall", signature="()")()

    return crashed
