"""`./dev bench rpc [PART...]`: Farcall, TVM's RPC and a plain socket, by turns in one run.

docs/performance.md has the method and the figures. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import calls
import guards
import jobs
import protection
import report
import transfers
import tvm
from systems import Lab

PARTS = {
    part.__name__: part
    for part in [
        calls.local_calls,
        calls.tcp_calls,
        transfers.local_transfers,
        transfers.tcp_transfers,
        transfers.long_link,
        jobs.jobs,
        jobs.candidates,
        jobs.dead_time,
        jobs.cached_module,
        transfers.footprint,
        calls.scaling,
        calls.polling,
        protection.tls,
        protection.sandbox,
        guards.guards,
    ]
}

parser = argparse.ArgumentParser(prog="./dev bench rpc", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
names = parser.parse_args().parts or list(PARTS)
if unknown := [name for name in names if name not in PARTS]:
    parser.error(f"there is no part {unknown[0]}")

print(f"Medians, with quartiles. TVM {tvm.__version__}. From Python unless it says C++.")
for name in names:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        PARTS[name](lab)
sys.exit(f"\nMissed: {'; '.join(report.missed)}" if report.missed else 0)
