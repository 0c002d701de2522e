"""What the canaries and guard pages cost, against a server that is linked without them."""

import numpy as np
import pytest
from calls import mean_call
from report import by_turns, show_time, target
from support import BUILD, module_path

import farcall

# Each server is started several times, because one process can be faster than the next.
SERVERS = 5


def overruns(session):
    return session.load(module_path("counted"))["overruns"](session.full(1, 0, "int32"), 0)


def guards(lab):
    def connect(folder):
        server = lab.farcall(program=BUILD / folder / "farcall-server")
        return lab.enter_context(farcall.connect(server.address))

    sessions = {
        "guarded": [connect("bin") for _ in range(SERVERS)],
        "unguarded": [connect("tests/unguarded") for _ in range(SERVERS)],
    }
    overruns(sessions["unguarded"][0])
    with pytest.raises(farcall.WrongResultError):
        overruns(sessions["guarded"][0])

    def compare(title, measure, rounds, most):
        rivals = {}
        for name, group in sessions.items():
            for number, session in enumerate(group):
                add, x = session.load(lab.farcall_module)["add"], np.ones(256, np.float32)
                rivals[f"{name} {number}"] = measure(add, session.tensor(x), session.tensor(x))
        samples = {name: [] for name in sessions}
        for rival, taken in by_turns(rounds, **rivals).items():
            samples[rival.split()[0]] += taken
        guarded, unguarded = show_time(title, samples).values()
        target(f"guarded over unguarded, {title}", guarded / unguarded, at_most=most)

    def waiting(add, a, b):
        return mean_call(lambda: add(a, b))

    def reported(add, a, b):
        return lambda: add.bench(a, b, budget=0.05).median_ns / 1e9

    compare("a waiting call on three tensors of 1 KiB", waiting, 15, most=1.05)
    compare("the time that bench reports for it", reported, 9, most=1.01)
