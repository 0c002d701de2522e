"""How long it takes to find one function's prototype in a library of 100 MiB."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import farcall

LIBRARY_BYTES = 100 << 20
WANTED = "double wanted(const float* x, int n) { return x[n]; }"


def filler():
    """A source file that is mostly types, as one of C++ is, and that exports nothing."""
    fields = "".join(f"double field{i};" for i in range(30))
    return "".join(
        f"struct S{i} {{ {fields} }};"
        f"__attribute__((used)) static double f{i}(struct S{i}* s) {{ return s->field1; }}"
        for i in range(300)
    )


def build(folder, compiler, *flags):
    def run(*words, source=None):
        subprocess.run([compiler, *words], input=source, text=True, check=True, cwd=folder)

    for name, source in (("filler.o", filler()), ("wanted.o", WANTED)):
        run("-g", "-fPIC", "-c", "-xc", "-", "-o", name, source=source)
    run("-shared", *["filler.o"] * 10, "-o", "ten.so")
    copies = 11 * LIBRARY_BYTES // (folder / "ten.so").stat().st_size
    run("-shared", *["filler.o"] * copies, "wanted.o", *flags, "-o", "large.so")
    return folder / "large.so"


def seconds(session, library):
    """Those of a load, and of the first call after it, which needs the prototype."""
    start = time.perf_counter()
    module = session.load(library)
    loaded = time.perf_counter()
    assert module["wanted"]([1, 2], 1) == 2
    return loaded - start, time.perf_counter() - loaded


def main():
    print("| Library | MiB | Loading it again | First lookup and call | Later ones |")
    print("|---|---|---|---|---|")
    for name, compiler, *flags in (
        ("GCC", "gcc"),
        ("Clang", "clang"),
        ("GCC, compressed", "gcc", "-Wl,--compress-debug-sections=zlib"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            library = build(Path(folder), compiler, *flags)
            with farcall.local() as session:
                (_, first), *later = [seconds(session, library) for _ in range(6)]
            load, lookup = (statistics.median(column) for column in zip(*later, strict=True))
            cells = [f"{1000 * each:.1f} ms" for each in (load, first, lookup)]
            print(f"| {name} | {library.stat().st_size >> 20} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
