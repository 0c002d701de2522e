"""The exports in the real pprof and in Chromium. `./dev test report` installs and runs these."""

import json
import re
import shutil
import subprocess

import pytest
from known_profiles import SHARES, STREAM, STREAM_SIGNATURE, line_of

pytestmark = [pytest.mark.viewers, pytest.mark.plain_build]


def pprof(*words):
    command = ["go", "tool", "pprof", "-symbolize=none", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def open_page():
    """Opens a file with the page's own policy turned off, so that only its escaping protects it."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(bypass_csp=True, viewport={"width": 1100, "height": 800})
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", events.append)

        def opened(path):
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            assert page.title() == "Farcall profile"
            assert page.locator("script, img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 1100
            return page

        yield opened
        browser.close()


def test_pprof_finds_the_same_shares_and_lines(command, tmp_path):
    (tmp_path / "k.c").write_text(SHARES)
    found = json.loads(command("k.c all 1.0 20000 --pprof k.pb.gz --json").stdout)
    top = pprof("-top", tmp_path / "k.pb.gz")
    rows = re.findall(r"^ *\S+ +([\d.]+)% +\S+ +\S+ +([\d.]+)% +(\w+)( \(inline\))?$", top, re.M)
    theirs = {name: (float(flat), float(cum), bool(inline)) for flat, cum, name, inline in rows}
    for each in found["functions"][:3]:
        shares = [pytest.approx(100 * each[key], abs=0.06) for key in ("share", "total_share")]
        assert theirs[each["name"]] == (*shares, each["inlined"])
    line = line_of(SHARES, "< 6 * n")
    assert re.search(rf"\dms +{line}: +for \(long", pprof("-list", "six", tmp_path / "k.pb.gz"))


def test_pprof_tells_two_sides_apart(command, tmp_path):
    (tmp_path / "k.c").write_text(SHARES)
    command("k.c all:six 1.0 20000 --pprof both.pb.gz")
    assert "three" in pprof("-top", "-tagfocus=profile=^A", tmp_path / "both.pb.gz")
    assert "three" not in pprof("-top", "-tagfocus=profile=^B", tmp_path / "both.pb.gz")


def test_hostile_names_are_text_in_both(command, hostile_names, open_page, tmp_path):
    words = "./hostile.so all --signature '()' --html page.html --pprof out.pb.gz --json"
    shares = {
        each["name"]: each["share"] for each in json.loads(command(words).stdout)["functions"]
    }
    page = open_page(tmp_path / "page.html")
    whole = page.locator(".flame").bounding_box()["width"]
    boxes = {box.text_content(): box for box in page.locator(".flame div").all()}
    for name in hostile_names:
        assert name in pprof("-raw", tmp_path / "out.pb.gz")
        assert boxes[name].get_attribute("title").startswith(f"{name} in hostile.so: ")
        assert boxes[name].bounding_box()["width"] / whole == pytest.approx(shares[name], abs=0.005)
        assert boxes[name].bounding_box()["y"] < boxes["all"].bounding_box()["y"]


def test_the_page_shows_source_and_the_roofline(command, open_page, tmp_path):
    comment = "/* </td></table><script>document.title = 1</script> */"
    (tmp_path / "<img src=x>.c").write_text(STREAM.replace("x[i];", f"x[i]; {comment}"))
    words = f"'<img src=x>.c' scale --signature '{STREAM_SIGNATURE}' --dim n=65536 --flops n"
    command(f"{words} --html page.html")
    page = open_page(tmp_path / "page.html")
    hot = page.locator("tr.line", has_text=comment)
    assert float(hot.locator("td").first.text_content().rstrip("%")) > 50
    assert page.locator("tr.remark.good").first.is_visible()
    assert page.locator("tr.instruction").count() > 2
    assert page.locator("svg circle").is_visible()
