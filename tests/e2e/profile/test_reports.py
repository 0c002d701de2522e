"""What `farcall profile` prints and writes."""

import gzip
import html.parser
import json
import subprocess

import pytest
from known_profiles import SHARES, STREAM, STREAM_SIGNATURE, line_of

pytestmark = pytest.mark.plain_build

SCALE = f"scale.c scale --signature '{STREAM_SIGNATURE}'"


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "k.c").write_text(SHARES)
    (tmp_path / "scale.c").write_text(STREAM)


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        assert not [name for name, _ in attrs if name.startswith("on")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_summary_has_functions_lines_and_instructions(command, tmp_path):
    out = command("k.c all 1.0 20000 -o k.json --pprof k.pb.gz").stdout
    assert out.startswith("all in k.c, n=20000\n  median ")
    assert "one (inlined)" in out
    assert f"Loop in six at k.c:{line_of(SHARES, '< 6 * n')}: " in out
    saved = json.loads((tmp_path / "k.json").read_text())
    assert (saved["format"], saved["format_version"]) == ("farcall.profile", 1)
    assert saved["bench"]["median_ns"] == saved["median_ns"]
    assert saved["operators"] == []
    assert ("cycles" in saved["counters"]) != bool(saved["why_no_counters"])
    for key in ("functions", "lines"):
        shares = [each["share"] for each in saved[key]]
        assert shares == sorted(shares, reverse=True)
    assert b"\x32\x05three" in gzip.decompress((tmp_path / "k.pb.gz").read_bytes())


def test_source_from_windows_has_the_same_lines(profile):
    found = profile("\ufeff" + SHARES.replace("\n", "\r\n"), "all", 1.0, 20_000)
    assert found.lines[0].text == "for (long i = 0; i < 6 * n; ++i) x = STEP(x);"


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_remarks_are_at_the_hot_loop_and_survive_the_cache(command, compiler):
    words = f"{SCALE} --dim n=4096 --cc {compiler} --roofs off --json"
    for _ in range(2):
        hot = json.loads(command(words).stdout)["hot_code"][0]
        assert (hot["function"], hot["line"]) == ("scale", line_of(STREAM, "for ("))
        assert {remark["vectorized"] for remark in hot["remarks"]} == {True}
    hot = json.loads(command(f"k.c all 1.0 20000 --cc {compiler} --json").stdout)["hot_code"][0]
    assert {remark["vectorized"] for remark in hot["remarks"]} == {False}


def test_an_outer_loops_failure_is_not_laid_on_its_inner_loop(profile):
    source = """
    float x[64][4096], y[64][4096];
    void f(long rows, long n, long step) {
      for (long i = 0; i < rows; i += step)
        for (long j = 0; j < n; ++j) y[i][j] += x[i][j];
    }"""
    hot = profile(source, "f", 64, 4096, 3).hot_code[0]
    assert {(remark.line, remark.vectorized) for remark in hot.remarks} == {(5, True)}


def test_a_packed_functions_stacks_begin_in_its_own_code(command, tmp_path):
    (tmp_path / "k.cc").write_text("""#include <farcall/module.h>
    [[gnu::noinline]] void Spin(long n) { while (n--) asm(""); }
    FARCALL_EXPORT(f, [](int64_t n) { Spin(n); });""")
    functions = json.loads(command("k.cc f 1000000 --json").stdout)["functions"]
    outer = {each["name"] for each in functions if each["total_share"] > 0.5}
    assert outer == {"Spin", "lambda at k.cc:3"}


def test_cxx_names_read_as_they_were_written(command, tmp_path):
    (tmp_path / "k.cc").write_text("""
    namespace blas {
    template <int N> [[gnu::noinline]] void spin() { for (int i = 0; i < N; ++i) asm(""); }
    void run() { spin<100000>(); }
    }""")
    found = json.loads(command("k.cc blas::run --json").stdout)
    assert found["functions"][0]["name"] == "blas::spin<100000>"


def test_the_roofs_are_measured_once_and_place_the_function(command, tmp_path):
    words = f"{SCALE} --dim n=1024,16777216 --flops n --json --html page.html"
    results = json.loads(command(words).stdout)["results"]
    small, large = (each["roofline"] for each in results)
    assert small["levels"] == large["levels"]
    assert [small["levels"][i]["name"] for i in (small["level"], -1)] == ["L1", "memory"]
    assert large["level"] > 0
    assert large["gbytes_per_s"] == pytest.approx(8 * large["gflops"])
    assert (large["bound"], large["threads"], large["dtype"]) == ("memory", 1, "f32")
    assert {"svg", "circle"} <= Page(tmp_path / "page.html").tags
    again = json.loads(command(f"{SCALE} --dim n=1024 --json").stdout)["roofline"]
    was_kept = not any("are not kept" in note for note in results[0]["notes"])
    assert (again["peak_gflops"] == pytest.approx(small["peak_gflops"], rel=1e-5)) == was_kept


def test_arithmetic_on_little_data_is_compute_bound(command, tmp_path):
    (tmp_path / "steps.c").write_text(
        STREAM.replace("y[i] = 2 * x[i];", "for (int s = 0; s < 99; ++s) y[i] = y[i] * x[i] + 1;")
    )
    words = f"steps.c scale --signature '{STREAM_SIGNATURE.replace('out', 'inout')}' --dim n=64"
    assert "compute-bound" in command(f"{words} --flops '198*n'").stdout


def test_a_function_far_above_a_roof_gets_no_verdict(command, tmp_path):
    (tmp_path / "first.c").write_text("float first(const float* x, long n) { return x[n / 2]; }")
    out = command("first.c first --signature '(x: f32[n], n: i64) -> f32' --dim n=1000000").stdout
    assert "-bound" not in out and "give the bytes that it really touches" in out
    out = command(f"{SCALE} --dim n=1024 --flops '1000000*n'").stdout
    assert "-bound" not in out and "unknown: its flops would be " in out


def test_a_sweep_that_fails_keeps_its_earlier_profiles(command, tmp_path):
    (tmp_path / "scale.c").write_text(STREAM.replace("  for", "  if (n == 9) __builtin_trap();for"))
    done = command(f"{SCALE} --dim n=8,9 --roofs off -o kept.json", status=1)
    assert done.stdout.startswith("scale in scale.c, n=8") and "n=9" in done.stderr
    assert len(json.loads((tmp_path / "kept.json").read_text())["results"]) == 1


def test_the_kept_library_is_the_one_that_was_sampled(command, tmp_path):
    found = json.loads(command("k.c all 1.0 20000 --keep out/libraries --json").stdout)
    assert found["kept"] == "out/libraries/k.so"
    address = hex(found["hot_code"][0]["instructions"][0]["address"])
    words = ["addr2line", "-f", "-e", tmp_path / found["kept"], address]
    assert subprocess.check_output(words, text=True).startswith("six\n")
    again = json.loads(command("out/libraries/k.so all 1.0 20000 --json").stdout)
    assert again["lines"][0]["line"] == found["lines"][0]["line"]


def test_a_stripped_library_still_has_its_functions_and_instructions(command, build):
    build("bare.so", SHARES, "-O2", "-s")
    found = json.loads(
        command("./bare.so all 1.0 20000 --signature '(x: f32, n: i64)' --json").stdout
    )
    names = [each["name"] for each in found["functions"]]
    assert names[0] == "six" and names[1].startswith("bare.so+0x")
    assert found["lines"] == []
    assert found["hot_code"][0]["is_loop"]
    assert any("bare.so has no source lines" in note for note in found["notes"])


@pytest.mark.parametrize("sides", ["k.c short.c all", "k.c all:six", "k.c all --cflags-b=-DSHORT"])
def test_two_sides_show_what_changed(command, tmp_path, sides):
    (tmp_path / "short.c").write_text(SHARES.replace("three(six(x, n), n)", "six(x, n)"))
    (tmp_path / "k.c").write_text(
        SHARES.replace("float all(", "#ifdef SHORT\n#define three(x, n) x\n#endif\nfloat all(")
    )
    out = command(f"{sides} 1.0 20000 -o both.json").stdout
    assert "\nB: " in out and "in one call" in out
    both = json.loads((tmp_path / "both.json").read_text())
    (three,) = [each for each in both["changes"] if each["name"] == "three"]
    assert three["a_ns"] > 0 == three["b_ns"]
    assert both["a"]["functions"][0]["name"] == "six"
    assert "verdict" in both["bench"]


def test_names_stay_text(command, hostile_names, tmp_path):
    out = command("./hostile.so all --signature '()' --html page.html -o names.json").stdout
    assert "\x1b" not in out and hostile_names[0] in out
    functions = json.loads((tmp_path / "names.json").read_text())["functions"]
    assert set(hostile_names) <= {each["name"] for each in functions}
    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "img"}
    assert set(hostile_names) <= set(page.texts)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("k.c all 1.0 1 --sampler magic", "'magic' is not one of any, perf, timer"),
        ("k.c all 1.0 1 --duration 0s", "duration must be above zero"),
        ("k.c all 1.0 1 --duration 2m", "may last 60 s at most"),
        ("k.c all 1.0 1 --html absent/page.html", "cannot save absent/page.html"),
        ("k.c all 1.0 1 --html out --pprof out", "two outputs are both named out"),
        ("k.c scale.c", "two modules need a FUNCTION"),
        ("k.c absent.c all 1.0 1", "absent.c"),
        ("k.c all:six:all 1.0 1", "two sides at most"),
        ("k.c all 1.0 1 -o page.html", "--html and --pprof give the other forms"),
    ],
)
def test_mistakes_are_named(command, words, message):
    assert message in command(words, status=2).stderr


def test_a_wrong_function_gets_no_profile(command, tmp_path):
    assert "expected" in command("k.c all 1.0 10 --expect 7.0 --html page.html", status=1).stderr
    assert not (tmp_path / "page.html").exists()
