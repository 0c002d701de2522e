"""Set-up and tear-down calls, and the placeholders that tie them to a call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

from farcall._errors import BadArgumentError


def placeholder(name: str | int) -> dict[str, str]:
    """An argument that is filled in on the device, as the command line's `%1` and `%x` are.

    1 stands for the result of the first set-up call, and "x" for the tensor or size of that name.
    """
    return {"farcall.placeholder": str(name)}


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """A set-up or tear-down call of another function in the same module.

    Wherever one is taken, so is the command line's spelling: "ZSTD_freeCCtx %1".
    """

    function: str
    args: Sequence[object] = ()  # Local values and placeholders.
    signature: str | None = None


Steps: TypeAlias = str | Step | Sequence[str | Step]


def constants(args: Sequence[object]) -> Sequence[object]:
    """A function's own arguments, checked for the extension."""
    if isinstance(args, list | tuple):
        return args
    raise BadArgumentError(f"arguments must be a list or tuple, not a {type(args).__qualname__}")


def steps(given: Steps) -> list[Any]:
    """One step or several, as the extension takes them."""
    read: list[Any] = []
    for step in given if isinstance(given, list | tuple) else [given]:
        if isinstance(step, Step):
            read.append((str(step.function), constants(step.args), str(step.signature or "")))
        elif isinstance(step, str):
            read.append(step)
        else:
            kind = type(step).__qualname__
            raise BadArgumentError(f"a step must be a str or a farcall.Step, not a {kind}")
    return read


def preparation(
    setup: Steps, teardown: Steps, inputs: str | None, call_args: Sequence[object]
) -> dict[str, Any]:
    """Those options of `Module.function`, as the extension takes them."""
    return {
        "setup": steps(setup),
        "teardown": steps(teardown),
        "inputs": str(inputs or ""),
        "call_args": constants(call_args),
    }
