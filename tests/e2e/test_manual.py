"""The code in the manual does what the manual says."""

import re
import shlex
import subprocess
import sys

from support import ROOT, run_farcall


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_modules_build_and_give_what_is_shown(server, tmp_path):
    (tmp_path / "mine.cc").write_text("\n".join(blocks("docs/modules.md", "cpp")))
    (tmp_path / "mine.c").write_text("\n".join(blocks("docs/modules.md", "c")))
    (console,) = blocks("docs/modules.md", "console")
    shown = re.findall(r"\$ farcall (.*)\n(.*)", console)
    assert shown
    for command, output in [*shown, ("call mine.cc relay 7", "7"), ("call mine.c add 2 3", "5")]:
        ran = run_farcall(*shlex.split(command), "--server", server.address, cwd=tmp_path)
        assert (ran.stdout.strip(), ran.returncode) == (output, 0), ran.stderr


def test_the_tutorial_gives_what_is_shown(tmp_path):
    page = "docs/tutorial.md"
    (tmp_path / "mm.c").write_text("\n".join(blocks(page, "c")))
    (tmp_path / "mm.sig").write_text(*blocks(page, "sig"))
    for console in blocks(page, "console"):
        command, first_line, *_ = console.splitlines()
        if "farcall profile" in command:
            command += " --duration 100ms --budget 100ms --roofs off"
        ran = run_farcall(*shlex.split(command.removeprefix("$ farcall")), cwd=tmp_path)
        assert (ran.stdout or ran.stderr).splitlines()[0] == first_line
        assert (ran.returncode == 0) == bool(ran.stdout)
    (tune,) = [each for each in blocks(page, "sh") if each.startswith("farcall tune")]
    words = shlex.split(tune.replace("\\\n", ""))[1:]
    assert ": 1 ok" in run_farcall(*words, "--max-candidates", "1", cwd=tmp_path).stdout
    (script,) = blocks(page, "python")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_page_on_functions_gives_what_is_shown(server, tmp_path):
    page = "docs/functions.md"
    for name, source in zip(("k.c", "points.c"), blocks(page, "c"), strict=True):
        (tmp_path / name).write_text(source)
    shown = "".join(blocks(page, "console")).split("$ farcall ")[1:]
    assert shown
    for command, output in (each.split("\n", 1) for each in shown):
        ran = run_farcall(*shlex.split(command), "--server", server.address, cwd=tmp_path)
        assert ran.stdout + ran.stderr == output


def test_each_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.M)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
