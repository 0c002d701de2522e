"""Quick profiles of source, from Python and from the command line."""

import shlex
import subprocess

import pytest
from support import run_farcall

import farcall

# Each would be an element, a script or an escape sequence if it were not kept as text.
HOSTILE_NAMES = [
    "<script>document.title='taken'</script>",
    '"><img src=x onerror="document.title=1">',
    "</style></div>&amp;'\x1b[2J",
]


@pytest.fixture
def profile(session, tmp_path):
    """Profiles one function of `source`, and gives its SideProfile."""

    def profiled(source, function, *args, name="k.c", cflags=(), on=session, **options):
        (tmp_path / name).write_text(source)
        job = farcall.Workload(tmp_path / name, function, args=args, cflags=cflags)
        options = {"duration": 0.3, "budget": 0.05, **options}
        return farcall.profile(on, job, **options)[0].sides[0]

    return profiled


@pytest.fixture
def command(server, tmp_path):
    """Runs `farcall profile WORDS` for a short time, in the test's folder."""

    def ran(words, status=0):
        quick = {"--duration": "200ms", "--budget": "50ms", "--server": server.address}
        flags = [word for pair in quick.items() if pair[0] not in words for word in pair]
        done = run_farcall("profile", *shlex.split(words), *flags, cwd=tmp_path, errors="replace")
        assert done.returncode == status, done.stderr
        return done

    return ran


@pytest.fixture
def hostile_names(build, tmp_path):
    """Builds hostile.so, whose function `all` calls one function with each of these names."""
    spin = "for (volatile int i = 0; i < 100000; ++i) {}"
    source = "".join(f"static void f{i}(void) {{ {spin} }}\n" for i in range(3))
    library = build("hostile.so", source + "void all(void) { f0(); f1(); f2(); }")
    renames = [f"--redefine-sym=f{i}={name}" for i, name in enumerate(HOSTILE_NAMES)]
    subprocess.run(["objcopy", *renames, library], check=True)
    return HOSTILE_NAMES
