"""The forms in which benchmarks are written, and farcall report, which reads them back."""

import csv
import io
import json
import os
import pty
import re
import subprocess
from html.parser import HTMLParser

import pytest
from support import BUILD, module_path, run_farcall

SUSPECTS = module_path("suspects")
TWICE = ["--signature", "(x: f32[n], out y: f32[n], n: i64)"]
QUICK = ["--number=10", "--repeat=8"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory, server):
    """A sweep and a comparison, as --save wrote them."""
    folder = tmp_path_factory.mktemp("results")
    flags = [*TWICE, *QUICK, "--flops=n", "--server", server.address]
    for name, words in {
        "sweep": ["bench", SUSPECTS, "twice", "--dim", "n=8,min(64,99),512"],
        "versus": ["compare", SUSPECTS, SUSPECTS, "twice:twice_slowly", "--dim", "n=8"],
    }.items():
        done = run_farcall(*words, *flags, "--save", folder / f"{name}.json")
        assert done.returncode == 0, done.stderr
        (folder / f"{name}.txt").write_text(done.stdout)
    return folder


def report(*words):
    done = run_farcall("report", *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def edited(saved, tmp_path, edit):
    results = json.loads((saved / "versus.json").read_text())
    edit(results)
    (tmp_path / "edited.json").write_text(json.dumps(results))
    return tmp_path / "edited.json"


@pytest.mark.parametrize("name", ["sweep", "versus"])
def test_saved_results_read_back_whole(saved, name):
    assert report(saved / f"{name}.json", "--format=json") == (saved / f"{name}.json").read_text()
    assert report(saved / f"{name}.json", "--format=table") == (saved / f"{name}.txt").read_text()


def test_a_sweep_has_a_result_for_each_size(saved):
    results = json.loads((saved / "sweep.json").read_text())["results"]
    assert [result["point"] for result in results] == [{"n": 8}, {"n": 64}, {"n": 512}]
    assert results[2]["arguments"] == ["f32[512]"]
    assert re.search(r"GFLOP/s(.*\n){3}  n=512 .* [nµ]s .*█", (saved / "sweep.txt").read_text())


def test_a_sweep_gives_each_kind_of_warning_once():
    few = ["--number=1", "--repeat=2"]
    done = run_farcall("bench", SUSPECTS, "twice", *TWICE, "--dim=n=1,2,3", *few)
    assert done.stderr.count("needs 6 samples") == 1
    assert "n=1: a 95% interval needs 6 samples" in done.stderr
    assert "(and 2 more like it)" in done.stderr
    assert "±" not in done.stdout


def test_a_sweep_that_fails_keeps_what_it_measured(tmp_path):
    flags = [*TWICE, *QUICK, "--dim=n=8,4", "-o", tmp_path / "r.json"]
    done = run_farcall("bench", SUSPECTS, "wrong_at_7", *flags)
    assert done.returncode == 1
    assert "n=4: wrong_at_7 wrote past the end" in done.stderr
    assert "median" in done.stdout
    assert len(json.loads((tmp_path / "r.json").read_text())["results"]) == 1


def test_csv_has_a_row_for_each_side(saved):
    rows = list(
        csv.DictReader(
            io.StringIO(report(saved / "sweep.json", saved / "versus.json", "--format=csv"))
        )
    )
    assert [(row["side"], row["dim_n"]) for row in rows[2:]] == [
        ("", "512"),
        ("A", "8"),
        ("B", "8"),
    ]
    versus = json.loads((saved / "versus.json").read_text())
    assert float(rows[-1]["ratio"]) == pytest.approx(versus["ratio"])
    assert float(rows[-1]["median_ns"]) == pytest.approx(versus["b"]["median_ns"])


def test_a_report_tells_two_runs_of_one_function_apart(saved, tmp_path):
    after = tmp_path / "after.json"
    after.write_bytes((saved / "sweep.json").read_bytes())
    assert report(saved / "sweep.json", after, "--format=table").count(f"[{after}]") == 3
    report(after, "--save", tmp_path / "after.csv")
    assert (tmp_path / "after.csv").read_text().startswith("module,")


def test_google_benchmarks_json_has_the_keys_of_the_real_one(saved):
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.001"]
    command = [BUILD / "tests/yardstick", *flags, module_path("bench_kernels"), "add", "8", "8"]
    real = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    ours = json.loads(report(saved / "sweep.json", "--format=google-benchmark"))
    assert ours.keys() == real.keys()
    assert ours["benchmarks"][0].keys() >= real["benchmarks"][0].keys()
    assert [entry["name"] for entry in ours["benchmarks"]] == [
        "twice/n:8",
        "twice/n:64",
        "twice/n:512",
    ]


def tags_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_the_page_has_its_charts_and_fetches_nothing(saved):
    tags = tags_of(report(saved / "sweep.json", saved / "versus.json"))
    assert sum(tag == "svg" for tag, _ in tags) == 2 + 4 * 2
    assert all("src" not in has and has.get("href", "#").startswith("#") for _, has in tags)


def test_names_stay_text_in_every_format(saved, tmp_path):
    name = '=1+1,"<script>\x1b[2J'
    file = edited(saved, tmp_path, lambda results: results["a"].update(module=name, function=name))
    assert "script" not in [tag for tag, _ in tags_of(report(file))]
    assert next(csv.DictReader(io.StringIO(report(file, "--format=csv"))))["module"] == "'" + name
    assert "\x1b" not in report(file, "--format=table")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda results: results.update(format_version=2), "reads version 1"),
        (lambda results: results.pop("format"), "does not hold Farcall's results"),
        (lambda results: results["a"].pop("median_ns"), '"median_ns" is missing'),
        (lambda results: results.update(ci="wide"), '"ci" has the wrong type'),
        (lambda results: results["b"].update(samples_ns=[]), "one or more times"),
        (lambda results: results.update(x=json.loads("[" * 99 + "]" * 99)), "nests too deeply"),
    ],
)
def test_damaged_results_are_refused(saved, tmp_path, edit, cause):
    done = run_farcall("report", edited(saved, tmp_path, edit))
    assert (done.returncode, done.stdout) == (2, "")
    assert "edited.json" in done.stderr
    assert cause in done.stderr


def test_a_report_does_not_replace_its_input(saved):
    assert run_farcall("report", saved / "sweep.json", "-o", saved / "sweep.json").returncode == 2


def test_a_terminal_shows_progress(server):
    reader, writer = pty.openpty()
    command = [BUILD / "bin/farcall", "bench", SUSPECTS, "nap", "50000", "--signature=(us: i64)"]
    command += [*["--number=1", "--repeat=10"], "--server", server.address]
    with open(reader, "rb", buffering=0) as terminal, open(writer, "wb") as stderr:
        environment = {**os.environ, "TERM": "xterm"}
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=stderr, env=environment, check=True
        )
        assert re.search(rb"nap: \[#+-*\] \d+ samples, median", terminal.read(4096))
