"""The wheel's entry points, which hand over to the programs that it carries.

This is outside the package so that a command does not pay for importing NumPy and gRPC.
"""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "farcall", "bin", name)
    if not os.path.exists(program):
        sys.exit(f"{name} is not part of this installation of Farcall; the server is for Linux")
    os.execv(program, [program, *sys.argv[1:]])


def cli() -> NoReturn:
    _become("farcall")


def server() -> NoReturn:
    _become("farcall-server")
