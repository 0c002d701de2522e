"""Results that a release has saved still open. The files in released/ were written by it."""

import csv
import io
import json
import subprocess
from pathlib import Path

import pytest
from support import run_farcall

FILES = sorted((Path(__file__).parent / "released").glob("*-0.1.0.json"))


def report(file, form):
    done = run_farcall("report", file, "--format", form)
    assert done.returncode == 0, done.stderr
    return done.stdout


def holds(new, old):
    """Whether `new` has all of `old`, and perhaps further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_released_file_opens_whole_and_gains_no_figure(file):
    rewritten = report(file, "json")
    assert holds(json.loads(rewritten), json.loads(file.read_text()))
    assert "net_mean" not in rewritten
    assert "twice in k.c" in report(file, "table")
    assert "twice in k.c" in report(file, "html")
    assert len(json.loads(report(file, "google-benchmark"))["benchmarks"]) == 2
    rows = list(csv.DictReader(io.StringIO(report(file, "csv"))))
    assert [row["net_mean_ns"] for row in rows] == ["", ""]


def test_each_format_has_the_compiler_of_a_source_and_of_a_library(server, build, tmp_path):
    source = "int twice(int x) { return 2 * x; }"
    (tmp_path / "k.c").write_text(source)
    library = build("k.so", source, "-g", compiler="clang")
    words = [tmp_path / "k.c", library, "twice", 2, "--budget=0.1s", "--server", server.address]
    file = tmp_path / "result.json"
    file.write_text(run_farcall("compare", *words, "--json").stdout)
    a, b = (json.loads(report(file, "json"))[side]["build"]["compiler"] for side in "ab")
    assert a == subprocess.getoutput("cc --version").splitlines()[0]
    assert "clang version" in b
    assert [row["compiler"] for row in csv.DictReader(io.StringIO(report(file, "csv")))] == [a, b]
    assert json.loads(report(file, "google-benchmark"))["context"]["compiler"] == a
    assert a in report(file, "html")


def test_the_mean_is_shown_only_when_it_differs_from_the_median(tmp_path):
    saved = json.loads((FILES[0].parent / "sweep-0.1.0.json").read_text())
    del saved["results"][1:]
    result = saved["results"][0]
    file = tmp_path / "result.json"
    for mean, is_shown in [(result["median_ns"] * 1.001, False), (400e3, True)]:
        result.update(net_mean_ns=mean, net_mean_ci_ns=[mean * 0.9, mean * 1.1])
        file.write_text(json.dumps(saved))
        table = report(file, "table")
        assert ("mean" in table) == is_shown
    assert "mean      400.0 µs (95% interval 360.0 µs to 440.0 µs)" in table
