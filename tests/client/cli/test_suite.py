"""`farcall suite` and `farcall.suite`. The gate is wide, and a slower kernel does far more work."""

import json
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT

import farcall

KERNEL = """
#include "work.h"
void twice(const float* x, float* y, int n) {
  for (volatile int i = 0; i < 2000 * WORK; ++i) {}
  for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
}
"""
DEFAULTS = """
[defaults]
function = "twice"
signature = "@twice.sig"
budget = "300ms"
dims = { n = 16 }
"""
SUITE = f"""{DEFAULTS}
[[benchmark]]
name = "changing"
module = "../src/k.c"
cflags = "-I ../changing"

[[benchmark]]
name = "steady"
module = "../src/k.c"
cflags = ["-I../steady"]
dims = {{ n = [16, 32] }}
"""
AGAINST = "suite repo/bench/suite.toml --against HEAD --fail-if-slower 200%"


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q")

    def git(self, *words):
        author = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *author, *words], cwd=self.folder, check=True)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "-qm", "Change")

    def contents(self):
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def repo(tmp_path):
    made = Repository(tmp_path / "repo")
    made.write("src/k.c", KERNEL)
    made.write("changing/work.h", "#define WORK 1\n")
    made.write("steady/work.h", "#define WORK 1\n")
    made.write("bench/twice.sig", "(x: f32[n], out y: f32[n], n: i32)\n")
    made.write("bench/suite.toml", SUITE)
    made.write(".gitattributes", "src export-ignore\n")
    made.commit()
    return made


def statuses(found):
    return {row["name"]: row["status"] for row in found["benchmarks"]}


def test_the_gate_fails_for_a_changed_header_and_the_repository_is_untouched(cli, repo, tmp_path):
    repo.write("changing/work.h", "#define WORK 50\n")
    repo.write(".git/hooks/post-index-change", "#!/bin/sh\ntouch ran\n")
    (repo.folder / ".git/hooks/post-index-change").chmod(0o755)
    before = repo.contents()
    found = cli.json(f"{AGAINST} -o out.md -o out.xml", status=4)
    assert repo.contents() == before
    assert statuses(found) == {
        "changing": "slower",
        "steady/n=16": "passed",
        "steady/n=32": "passed",
    }
    assert found["benchmarks"][0]["record"]["confidence"] == pytest.approx(1 - 0.01 / 3)
    assert "| **slower** |" in (tmp_path / "out.md").read_text()
    junit = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("3", "1", "0")

    repo.commit()
    assert "1 passed" in cli(f"{AGAINST} --only changing").stdout
    cli(f"{AGAINST.replace('HEAD', 'HEAD~1')} --only changing", status=4)


def test_what_is_new_passes_and_what_cannot_be_compared_does_not(cli, repo):
    repo.write("src/mended.c", "not C")
    repo.write("src/grown.c", "void other(void) {}")
    repo.commit()
    kernel = KERNEL.replace('#include "work.h"', "#define WORK 1")
    names = ["added", "grown", "mended"]
    for name in names:
        repo.write(f"src/{name}.c", kernel)
    entries = [f'[[benchmark]]\nname = "{name}"\nmodule = "../src/{name}.c"\n' for name in names]
    repo.write("bench/suite.toml", "\n".join([DEFAULTS, *entries]))
    found = cli.json(AGAINST, status=5)
    assert statuses(found) == {"added": "new", "grown": "new", "mended": "cannot_tell"}
    repo.write("src/added.c", "not C")
    assert statuses(cli.json(f"{AGAINST} --only added", status=1)) == {"added": "failed"}


def test_a_new_set_up_call_does_not_make_the_function_new(cli, repo):
    repo.write("src/k.c", f"{KERNEL}void init(void) {{}}")
    repo.write("bench/suite.toml", SUITE.replace("[defaults]", "[defaults]\nsetup = ['init']"))
    assert statuses(cli.json(f"{AGAINST} --only changing", status=5)) == {"changing": "cannot_tell"}


def test_a_renamed_module_is_compared_with_what_it_was(cli, repo):
    repo.git("mv", "src/k.c", "src/moved.c")
    repo.write("src/moved.c", KERNEL.replace("2000", "100000"))
    repo.write("bench/suite.toml", SUITE.replace("k.c", "moved.c"))
    cli(f"{AGAINST} --only changing", status=4)
    repo.git("rm", "-qf", "--cached", "src/moved.c")
    assert "the gate has compared nothing" in cli(f"{AGAINST} --only changing").stderr


def test_an_absolute_link_leads_to_the_revisions_file(cli, repo):
    (repo.folder / "steady/work.h").unlink()
    (repo.folder / "steady/work.h").symlink_to(repo.folder / "changing/work.h")
    repo.commit()
    repo.write("changing/work.h", "#define WORK 50\n")
    cli(f"{AGAINST} --only steady/n=16", status=4)


def test_a_fault_of_the_working_tree_fails_even_if_it_does_not_come_again(cli, repo):
    once = 'if (access("crashed", F_OK)) { mkdir("crashed", 0700); __builtin_trap(); }\n  for (vol'
    kernel = KERNEL.replace("for (vol", once)
    repo.write("src/k.c", f"#include <sys/stat.h>\n#include <unistd.h>\n{kernel}")
    assert statuses(cli.json(f"{AGAINST} --only changing", status=1)) == {"changing": "failed"}


def test_a_baseline_of_other_data_cannot_tell(cli, repo):
    entry = '[[benchmark]]\nmodule = "../src/k.c"\ncflags = "-I../steady"\nargs = ["@x.npy"]\n'
    repo.write("bench/suite.toml", DEFAULTS.replace("dims = { n = 16 }", entry))
    np.save(repo.folder / "bench/x.npy", np.zeros(16, np.float32))
    cli("suite repo/bench/suite.toml -o base.json")
    gate = "suite repo/bench/suite.toml --baseline base.json --fail-if-slower 900%"
    cli(gate)
    np.save(repo.folder / "bench/x.npy", np.ones(16, np.float32))
    assert "held other data" in cli(gate, status=5).stdout


def test_the_finished_rows_are_shown_after_an_interrupt(cli, repo, tmp_path):
    hang = '#include <unistd.h>\n#define WORK (write(2, "hung\\n", 5) + pause())\n'
    repo.write("steady/work.h", hang)
    with cli.start("suite repo/bench/suite.toml -o out.json", stderr=subprocess.PIPE) as run:
        assert b"hung" in run.stderr.readline()
        run.send_signal(signal.SIGINT)
        assert b"changing" in run.stderr.read()
    assert not (tmp_path / "out.json").exists()


def test_a_library_that_git_lacks_is_built_for_the_revision(cli, repo):
    build = "cc -shared -fPIC -I../changing ../src/k.c -o k.so"
    suite = f'{DEFAULTS}\n[[benchmark]]\nmodule = "k.so"\n'
    repo.write("bench/suite.toml", suite)
    repo.write("changing/work.h", "#define WORK 50\n")
    subprocess.run(build.split(), cwd=repo.folder / "bench", check=True)
    assert "k.so is not in git" in cli(AGAINST, status=5).stdout
    repo.write("bench/suite.toml", f'build = "{build}"\n{suite}')
    cli(AGAINST, status=4)


def test_a_submodule_is_taken_as_the_revision_had_it(cli, repo):
    inner = Repository(repo.folder / "inner")
    inner.write("work.h", "#define WORK 1\n")
    inner.commit()
    repo.write("bench/suite.toml", SUITE.replace("../changing", "../inner"))
    repo.commit()
    inner.write("work.h", "#define WORK 50\n")
    inner.commit()
    cli(f"{AGAINST} --only changing", status=4)


def test_a_baseline_gates_and_one_from_elsewhere_is_refused(cli, repo, tmp_path):
    run = "suite repo/bench/suite.toml --only changing"
    cli(f"{run} -o base.json")
    good = (tmp_path / "base.json").read_text()
    gate = f"{run} --baseline base.json --fail-if-slower 900%"
    found = cli.json(f"{gate} --only steady/n=16")
    assert statuses(found) == {"changing": "passed", "steady/n=16": "new"}
    repo.write("changing/work.h", "#define WORK 500\n")
    cli(gate, status=4)
    assert "would replace the baseline" in cli(f"{gate} -o base.json", status=2).stderr
    repo.write("bench/suite.toml", SUITE.replace("n = 16 ", "n = 17 "))
    assert "the baseline is of 'f32[16]" in cli(gate, status=5).stdout

    other = json.loads(good)
    other["benchmarks"][0]["device"] = "Cortex-A53"
    for text, said in [
        (json.dumps(other), "is from another device: 'Cortex-A53'"),
        (json.dumps({**other, "format_version": 2}), "reads version 1"),
        (good.replace("changing", "renamed"), "has none of these benchmarks"),
        (good[:-40], "is damaged"),
        ("{}", "does not hold a suite's results"),
    ]:
        (tmp_path / "base.json").write_text(text)
        assert said in cli(gate, status=2).stderr


def test_set_up_and_a_header_are_used(cli, tmp_path):
    (tmp_path / "plan.h").write_text("void* make(int n);\nint use(void*);\nvoid drop(void*);\n")
    (tmp_path / "plan.c").write_text("""
        #include <stdlib.h>
        void* make(int n) { int* plan = malloc(sizeof n); *plan = n; return plan; }
        int use(void* plan) { return *(int*)plan * 3; }
        void drop(void* plan) { free(plan); }""")
    subprocess.run(["cc", "-shared", "-fPIC", "plan.c", "-o", "plan.so"], cwd=tmp_path, check=True)
    (tmp_path / "s.toml").write_text("""
        [[benchmark]]
        module = "plan.so"
        headers = "plan.h"
        function = "use"
        setup = ["make 7"]
        teardown = ["drop %1"]
        args = ["%1"]
        expect = 21
        budget = "100ms"
    """)
    assert statuses(cli.json("suite s.toml")) == {"use": "passed"}


def test_python_gives_the_same_and_users_text_stays_text(server, repo, tmp_path):
    name = "a|b `c` <i>@d</i> ]]> \x01\n# e"
    repo.write("src/bad.c", "#error ``` <i>\n")
    entries = [
        f"[[benchmark]]\nname = {json.dumps(name + module)}\nmodule = '../src/{module}'\n"
        for module in ("k.c", "bad.c")
    ]
    top = f"name = {json.dumps(name)}\n{DEFAULTS}cflags = '-I../steady'\n"
    repo.write("bench/suite.toml", "\n".join([top, *entries]))
    seen = []
    with farcall.connect(server.address) as session:
        path = repo.folder / "bench/suite.toml"
        result = farcall.suite(session, path, on_progress=lambda *now: seen.append(now[:2]))
    assert not result
    assert seen == [(0, 2), (1, 2)]
    assert [row.status for row in result.rows] == ["passed", "failed"]
    assert result.rows[0].record.result.median_ns > 0

    assert "<i>" not in result.format("html")
    result.save(tmp_path / "out.xml")
    cases = ElementTree.parse(tmp_path / "out.xml").findall("*/testcase")
    assert cases[0].get("name") == name.replace("\x01", "?") + "k.c"
    assert "``` <i>" in cases[1].find("error").text
    markdown = result.format("markdown")
    assert "| `` a\\|b `c` <i>@d</i> ]]> ??# ek.c `` |" in markdown
    assert markdown.count("\n````\n") == 2
    assert "\x01" not in str(result)


def test_the_example_runs_as_windows_saves_it(cli, tmp_path):
    for name in ("matmul.c", "matmul.sig", "tiled.c", "suite.toml"):
        text = (
            (ROOT / "examples" / name)
            .read_text()
            .replace("[defaults]", "[defaults]\nbudget='50ms'")
        )
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert list(statuses(cli.json("suite suite.toml"))) == ["plain", "tiled/m=64", "tiled/m=128"]


@pytest.mark.parametrize(
    ("text", "words", "said"),
    [
        ("", "", "has no [[benchmark]]"),
        ("[benchmark]", "", "s.toml:1: benchmark: each is written [[benchmark]]"),
        ("a = ", "", "s.toml:1:5: it is not TOML"),
        ("[[benchmark]]\nmodule = 'k.c'", "", "s.toml:1: a benchmark needs a function"),
        ("{one}cflag = '-O2'", "", "s.toml:4: there is no key 'cflag' here"),
        ("{one}budget = 5", "", "s.toml:4: budget: it must be a duration"),
        ("{one}dims = {{ n = 'q' }}", "", "f: dims n: "),
        ("{one}signature = '(x'", "", "s.toml:4: signature: bad signature"),
        ("{one}{one}", "", "two benchmarks are named 'f'"),
        ("a" + ".a" * 20000 + "= 1", "", "a line may take"),
        ("{one}", "--only g", "no benchmark named 'g'"),
        ("{one}", "--fail-if-slower 3%", "the gate needs something to compare with"),
        ("{one}", "--against=--output=x", "is not a commit"),
        ("{one}", "--against '$(touch x)'", "is not a commit"),
        ("{one}", "-o out.pdf", "cannot tell the format"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_refused_without_a_server(cli, repo, text, words, said):
    repo.write("s.toml", text.format(one="[[benchmark]]\nmodule = 'k.c'\nfunction = 'f'\n"))
    assert said in cli(f"suite repo/s.toml {words} --server unix:none", status=2).stderr
