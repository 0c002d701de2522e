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
    sides = [farcall.profile(session, workload, **options)[0].sides[0] for _ in range(rounds)]
    median_ns = statistics.median(side.median_ns for side in sides)
    cells = [f"`{path.stem}`", str(threads), f"{median_ns / 1000:.0f}"]
    for whole in (lambda side: side.model.inference_ns, lambda side: side.median_ns):
        ratios = [sum(op.time_ns for op in side.operators) / whole(side) for side in sides]
        low, middle, high = statistics.quantiles(ratios, n=4)
        cells.append(f"{middle:.3f} ({low:.2f} to {high:.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    shared = [ROOT.parent / f"shared/models/{name}.tflite" for name in MODELS]
    parser.add_argument("models", type=Path, nargs="*", default=shared)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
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
