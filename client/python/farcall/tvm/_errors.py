"""Gives an error from TVM's runtime the Python class that TVM would give it."""

from __future__ import annotations

import builtins
import contextlib
import functools
import re
from collections.abc import Iterator

import farcall

# The loader writes "ValueError: the message", and the worker may put the function's name first.
_TYPE = re.compile(r"(?:\S+: )??(\w+Error): ")


@functools.cache
def _raised_as(type_name: str) -> type[farcall.RaisedError]:
    base = getattr(builtins, type_name, RuntimeError)
    if type_name.startswith("Unicode"):  # These cannot be made from a message.
        base = ValueError
    return type(type_name, (farcall.RaisedError, base), {"__module__": "farcall.tvm"})


@contextlib.contextmanager
def typed_errors() -> Iterator[None]:
    """Makes a `farcall.RaisedError` also a `ValueError`, or whatever the function threw."""
    try:
        yield
    except farcall.RaisedError as error:
        named = _TYPE.match(str(error))
        raise _raised_as(named[1] if named else "RuntimeError")(*error.args) from None
