"""Farcall's times for the MLPerf Tiny models, over LiteRT's own. Run it as ./dev bench models."""

import argparse
import contextlib
import ctypes
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from support import BUILD, ROOT, module_path

import farcall

MODELS = ["ad01_int8", "kws_ref_model", "vww_96_int8", "pretrainedResnet_quant", "pretrainedResnet"]
ELEMENT_CODES = {"float32": 1, "int8": 9}
SAMPLE_NS = 2e6
SAMPLES = 12  # In a round. The first half is the warm-up.

Run = Callable[[int], object]


class Library:
    """LiteRT's C API on the file as it is, with none of Farcall's code."""

    def __init__(self) -> None:
        self.api = ctypes.CDLL(str(BUILD / "lib/farcall/libLiteRt.so"))
        self.loop = ctypes.CDLL(str(module_path("litert_loop"))).loop
        self.environment = self.create("Environment", 0, None)

    def call(self, name: str, *args: object) -> None:
        assert getattr(self.api, f"LiteRt{name}")(*args) == 0, name

    def create(self, what: str, *args: object) -> c_void_p:
        made = c_void_p()
        self.call(f"Create{what}", *args, byref(made))
        return made

    def buffer(self, array: Any) -> c_void_p:
        host = 1
        layout = (ctypes.c_int32 * 18)(ELEMENT_CODES[array.dtype.name], array.ndim, *array.shape)
        size = c_size_t(array.nbytes)
        made = self.create("ManagedTensorBuffer", self.environment, host, layout, size)
        data = c_void_p()
        self.call("GetTensorBufferHostMemory", made, byref(data))
        ctypes.memmove(data, array.tobytes(), array.nbytes)
        return made

    @contextlib.contextmanager
    def compile(self, path: Path, threads: int, x: Any, y: Any) -> Iterator[Run]:
        model = self.create("ModelFromFile", self.environment, bytes(path))
        options = self.create("Options")
        self.call("SetOptionsHardwareAccelerators", options, 1)
        libc = ctypes.CDLL(None)
        libc.strdup.restype = c_void_p
        toml = c_void_p(libc.strdup(b"num_threads = %d\n" % threads))
        cpu = self.create("OpaqueOptions", b"cpu_options", toml, libc.free)
        self.call("AddOpaqueOptions", options, cpu)
        compiled = self.create("CompiledModel", self.environment, model, options)
        arguments = [self.api.LiteRtRunCompiledModel, compiled, self.buffer(x), self.buffer(y)]

        def run(times: int) -> None:
            assert self.loop(*arguments, ctypes.c_uint64(times)) == 0

        yield run
        self.api.LiteRtDestroyCompiledModel(compiled)


def interpreter(path: Path, threads: int, x: Any) -> Run:
    made = Interpreter(str(path), num_threads=threads)
    made.allocate_tensors()
    made.set_tensor(made.get_input_details()[0]["index"], x)
    return lambda times: [made.invoke() for _ in range(times)]


def local_samples(run: Run, number: int) -> list[float]:
    samples = []
    for _ in range(SAMPLES):
        begin = time.perf_counter_ns()
        run(number)
        samples.append((time.perf_counter_ns() - begin) / number)
    return samples


def measure(library: Library, main: farcall.Function, path: Path, threads: int, rounds: int) -> str:
    [port] = Interpreter(str(path)).get_input_details()
    x = np.random.default_rng(0).integers(0, 100, port["shape"]).astype(port["dtype"])
    y = main(x).numpy()
    number = max(1, round(SAMPLE_NS / main.bench(x, threads=threads, budget=0.05).median_ns))

    def in_c() -> list[float]:
        with library.compile(path, threads, x, y) as run:
            return local_samples(run, number)

    # Each side makes its runtime anew in each round, so none keeps a lucky place in memory.
    sides = {
        "farcall": lambda: main.bench(x, threads=threads, number=number, repeat=SAMPLES).samples_ns,
        "c": in_c,
        "python": lambda: local_samples(interpreter(path, threads, x), number),
    }
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name in random.sample(list(sides), len(sides)):
            times[name].append(statistics.median(sides[name]()[SAMPLES // 2 :]))
    cells = [f"{statistics.median(times[name]) / 1000:.1f}" for name in sides]
    for name in ("c", "python"):
        low, middle, high = statistics.quantiles(np.divide(times["farcall"], times[name]), n=4)
        cells.append(f"{middle:.3f} ({low:.2f} to {high:.2f})")
    return f"| `{path.stem}` | {threads} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT.parent / "shared/models")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=61)
    options = parser.parse_args()
    paths = [options.folder / f"{name}.tflite" for name in MODELS]
    if missing := [str(path) for path in paths if not path.exists()]:
        parser.error(f"{', '.join(missing)} not found; they are in mlcommons/tiny, on GitHub")

    # LiteRT prints a line for each model that it loads. Python's own errors still get through.
    libc = ctypes.CDLL(None)
    libc.fopen.restype = c_void_p
    c_void_p.in_dll(libc, "stderr").value = libc.fopen(os.devnull.encode(), b"w")

    library = Library()
    print("| Model | Threads | Farcall, µs | C API, µs | Python, µs | Over C | Over Python |")
    print("|---|---|---|---|---|---|---|")
    with farcall.local() as session:
        for threads in options.threads:
            for path in paths:
                function = session.load(path)["main"]
                print(measure(library, function, path, threads, options.rounds), flush=True)


if __name__ == "__main__":
    main()
