"""The code in the manual does what the manual says."""

import re
import shlex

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
