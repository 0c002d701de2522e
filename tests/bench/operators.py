"""How well the times of a model's operators add up. Run it as ./dev bench operators."""

import argparse
import statistics
from pathlib import Path

from support import ROOT

import farcall

MODELS = ["kws_ref_model", "vww_96_int8", "pretrainedResnet_quant", "pretrainedResnet"]


def measure(session: farcall.Session, path: Path, threads: int, rounds: int) -> str:
    workload = farcall.Workload(path, "main")
    options = {"duration": 0.15, "roofs": "off", "threads": threads, "budget": 0.3}
    results = [farcall.profile(session, workload, **options)[0] for _ in range(rounds)]
    sums = [sum(op.time_ns for op in result.sides[0].operators) for result in results]
    inferences = [result.sides[0].model.inference_ns for result in results]
    # No operator is timed in these. The mean leaves out the time that the host gave to others.
    benchmarks = [result.record.result.net_mean_ns for result in results]
    cells = [f"`{path.stem}`", str(threads), f"{statistics.median(benchmarks) / 1000:.0f}"]
    for wholes in (inferences, benchmarks):
        ratios = [part / whole for part, whole in zip(sums, wholes, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        cells.append(f"{middle:.3f} ({low:.2f} to {high:.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    shared = [ROOT.parent / f"shared/models/{name}.tflite" for name in MODELS]
    parser.add_argument("models", type=Path, nargs="*", default=shared)
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if missing := [str(path) for path in options.models if not path.exists()]:
        parser.error(f"{', '.join(missing)} not found; name some models")
    print("| Model | Threads | Benchmark, µs | Over the inference | Over the benchmark |")
    print("|---|---|---|---|---|")
    with farcall.local() as session:
        for threads in options.threads:
            for path in options.models:
                print(measure(session, path, threads, options.rounds), flush=True)


if __name__ == "__main__":
    main()
