"""A tensor past 4 GiB."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import farcall

MIB = 1 << 20


@pytest.mark.large
def test_five_gib_round_trip_in_the_memory_of_the_tensor(start_server):
    server = start_server("--max-memory", "6GiB")
    sent = np.arange(5 * 1024 * MIB // 8, dtype=np.uint64)

    def round_trip():
        with farcall.connect(server.address) as session:
            return session.load("builtin")["echo"](sent).numpy()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(round_trip)
        peak = 0
        while not job.done():
            peak = max(peak, server.memory())
    print(f"the server held the tensor and {(peak - sent.nbytes) / MIB:.0f} MiB")
    assert np.array_equal(job.result(), sent)
    assert sent.nbytes <= peak <= sent.nbytes + 128 * MIB
