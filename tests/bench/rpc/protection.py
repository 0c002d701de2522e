"""What TLS with a token costs, and what the sandbox does."""

import numpy as np
from calls import mean_call
from report import MIB, by_turns, note, show_rate, show_time
from support import run_farcall
from transfers import timers

import farcall


def protection(lab):
    keys = lab.folder / "keys"
    run_farcall("keygen", keys).check_returncode()

    def connect(*flags, **options):
        return lab.enter_context(farcall.connect(lab.farcall(*flags).address, **options))

    sessions = {
        "default": connect("--sandbox=required"),
        "TLS": connect("--credentials", keys / "server", credentials=keys / "clients/default"),
        "no sandbox": connect("--sandbox=off"),
    }

    def compare(seconds):
        note("TLS over default", seconds["TLS"] / seconds["default"], "times as long")
        note("default over no sandbox", seconds["default"] / seconds["no sandbox"], "times as long")

    calls = {name: mean_call(s.load(lab.farcall_module)["nothing"]) for name, s in sessions.items()}
    compare(show_time("An empty call, by protection", by_turns(9, **calls)))

    array = np.ones(256 * MIB, np.uint8)

    def upload(session):
        tensor = session.tensor(array)
        return lambda: (tensor.copy_from(array), session.sync())

    uploads = timers({name: upload(session) for name, session in sessions.items()})
    compare(show_rate("256 MiB, upload, by protection", by_turns(7, **uploads), array.nbytes))
