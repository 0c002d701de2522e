"""What TLS with a token costs, and what the sandbox does."""

import numpy as np
import plain
from calls import mean_call
from report import MIB, by_turns, note, show_rate, show_time, target
from support import run_farcall
from systems import over_tcp
from transfers import copies, timers


def tls(lab):
    keys = lab.folder / "keys"
    run_farcall("keygen", keys).check_returncode()
    client = keys / "clients/default"
    with over_tcp():
        server = lab.farcall("--credentials", keys / "server")
        sessions = {
            "TLS": lab.connect(server.address, credentials=client),
            "no TLS": lab.connect(lab.farcall().address),
        }
    calls = {name: mean_call(s.load(lab.farcall_module)["nothing"]) for name, s in sessions.items()}
    show_time("TCP on loopback: an empty call", by_turns(9, **calls))

    listener = lab.plain(keys / "server/tls.crt", keys / "server/tls.key")
    socket = plain.Client(listener.port, client / "ca.crt")
    array = np.ones(256 * MIB, np.uint8)
    rivals = copies(sessions["TLS"], socket, array)
    for direction, actions in zip(["up", "down"], rivals, strict=True):
        title = f"TLS: 256 MiB {direction}"
        seconds = show_rate(title, by_turns(5, **timers(actions)), array.nbytes)
        ratio = seconds["socket"] / seconds["Farcall"]
        target(f"{title}, over a TLS socket's rate", ratio, at_least=0.9)


def sandbox(lab):
    def call(mode):
        session = lab.connect(lab.farcall(f"--sandbox={mode}").address)
        return mean_call(session.load(lab.farcall_module)["nothing"])

    samples = by_turns(9, **{"full sandbox": call("required"), "none": call("off")})
    confined, free = show_time("Same host: an empty call", samples).values()
    note("with the sandbox over without", confined / free, "times as long")
