"""A way to make the session lose its worker."""

import pytest

import farcall


@pytest.fixture
def crash(session, build):
    """Kills the session's worker, from a module of its own."""
    module = session.load(build("crash.so", "void fall(void) { __builtin_abort(); }"))

    def crashed():
        with pytest.raises(farcall.CrashedError):
            module.function("fall", signature="()")()

    return crashed
