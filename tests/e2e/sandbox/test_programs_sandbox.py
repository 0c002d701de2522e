"""What a whole program may do in its namespaces, and what it cannot. Each target is ours."""

import socket
from pathlib import Path

import pytest
from support import BUILD, Server, run_farcall, wait_until

import farcall

pytestmark = pytest.mark.plain_build

AMONG_THEMSELVES = r"""
#include <assert.h>
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>
#define CHECK(x) if (!(x)) return perror(#x), 1
static int Talk(int family, int type, struct sockaddr* address, socklen_t size) {
  int server = socket(family, type, 0), status;
  char byte = 0;
  CHECK(!bind(server, address, size) && !getsockname(server, address, &size));
  if (type == SOCK_STREAM) CHECK(!listen(server, 1));
  pid_t child = fork();
  if (!child) {
    int client = socket(family, type, 0);
    CHECK(!connect(client, address, size) && write(client, "x", 1) == 1);
    pause();
  }
  CHECK(read(type == SOCK_STREAM ? accept(server, 0, 0) : server, &byte, 1) == 1 && byte == 'x');
  CHECK(!kill(child, SIGTERM) && waitpid(child, &status, 0) && WTERMSIG(status) == SIGTERM);
  return 0;
}
int main(void) {
  struct addrinfo *local, hints = {.ai_family = AF_INET};
  struct sockaddr_un path = {AF_UNIX, "socket"};
  struct stat about;
  CHECK(close(creat("f", 0600)) == 0 && !chmod("f", 0400) && open("f", O_WRONLY) < 0);
  CHECK(!utime("f", &(struct utimbuf){1, 2}) && !stat("f", &about) && about.st_mtime == 2);
  CHECK(creat("/tmp/f", 0600) >= 0 && !mkfifo("/tmp/fifo", 0600));
  CHECK(!access("/proc/self/exe", R_OK));
  CHECK(!getaddrinfo("localhost", "0", &hints, &local));
  return Talk(AF_UNIX, SOCK_STREAM, (void*)&path, sizeof(path)) ||
         Talk(AF_INET, SOCK_STREAM, local->ai_addr, local->ai_addrlen) ||
         Talk(AF_INET, SOCK_DGRAM, local->ai_addr, local->ai_addrlen);
}
"""

CONNECT = r"""
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
int main(int argc, char** argv) {
  struct sockaddr_in port = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_un path = {AF_UNIX}, abstract = {AF_UNIX};
  strcpy(path.sun_path, argv[2]), strcpy(abstract.sun_path + 1, argv[2]);
  int reached = !connect(socket(AF_INET, SOCK_STREAM, 0), (void*)&port, sizeof(port));
  perror("port");
  reached += !connect(socket(AF_UNIX, SOCK_STREAM, 0), (void*)&path, sizeof(path));
  reached += !connect(socket(AF_UNIX, SOCK_STREAM, 0), (void*)&abstract, 3 + strlen(argv[2]));
  return 10 + reached;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talk.c").write_text(AMONG_THEMSELVES)
    return tmp_path


def shell(server, text):
    Path("script").write_text("#!/bin/sh\n" + text)
    return run_farcall("run", "--server", server.address, "script")


def test_its_processes_can_use_files_sockets_and_signals_among_themselves(owner):
    done = run_farcall("run", "--server", owner.start("--sandbox=required").address, "talk.c")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_usual_file_tools_work(owner):
    done = shell(owner.start(), "cp -a script a && install -m 640 a b && ls -l b")
    assert (done.stdout[:10], done.stderr) == ("-rw-r-----", "")


def test_leaks_are_found_and_a_program_without_any_passes(owner, folder):
    (folder / "leak.c").write_text("""#include <stdlib.h>
        void* volatile last;
        int main(int count, char** words) { while (--count) last = malloc(1); }""")
    words = ["run", "--server", owner.start().address, "--cflags=-fsanitize=address", "leak.c"]
    assert run_farcall(*words).returncode == 0
    assert "detected memory leaks" in run_farcall(*words, *"abcdefgh").stderr


@pytest.mark.parametrize(("mode", "reached"), [("required", 0), ("off", 3)])
def test_no_listener_outside_can_be_reached(owner, folder, mode, reached):
    (folder / "connect.c").write_text(CONNECT)
    path = str(owner.home / "socket")
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server(path, family=socket.AF_UNIX),
        socket.create_server("\0" + path, family=socket.AF_UNIX),
    ):
        owner.keep(path)
        words = ["--server", owner.start(f"--sandbox={mode}").address, "connect.c"]
        done = run_farcall("run", *words, port.getsockname()[1], path)
    assert done.returncode == 10 + reached
    assert ("network has only its own processes" in done.stderr) == (mode == "required")


def test_what_it_may_only_read_cannot_be_changed(owner):
    hidden, shown, lent = owner.file("hidden"), owner.file("shown"), owner.home / "lent"
    lent.mkdir()
    before = shown.stat()
    server = owner.start("--allow-read", shown, "--allow-write", owner.keep(lent))
    # Each chmod is to the mode that the file already has.
    attempts = [f"cat {hidden}", f"echo >>{shown}", f"touch {shown}", f"chmod u+r {shown}"]
    attempts += ["chmod u+r /proc/1/exe", "chmod u+r /proc/1/fd/0", "chmod u+r /dev/null"]
    attempts += [
        f"test -e /proc/{server.process.pid}",
        "test -e /proc/sys/kernel",
        "unshare -U true",
        "touch own && chmod u+s own",
    ]
    script = "".join(f"({each}) 2>/dev/null && echo '{each}'\n" for each in attempts)
    done = shell(server, script + f"cat {shown} >{lent}/copy && grep -q processor /proc/cpuinfo")
    assert (done.returncode, done.stdout) == (0, "")
    assert (lent / "copy").read_text() == "canary"
    assert shown.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize(
    ("flag", "where"), [("--max-worker-memory", "/tmp"), ("--max-disk", "locked")]
)
def test_its_files_count_toward_the_limits_wherever_it_hides_them(owner, flag, where):
    server = owner.start(flag, "40MiB")
    done = shell(
        server,
        f"mkdir locked; exec 3>{where}/a 4>{where}/b; chmod 0 locked\n"
        "head -c 30M /dev/zero >&3; head -c 30M /dev/zero >&4; sleep 20",
    )
    assert flag in done.stderr
    wait_until(lambda: len(list(server.cache.glob("sessions/*/*"))) == 1)


def test_its_objects_and_those_of_modules_do_not_mix(server):
    with farcall.connect(server.address) as session:
        run = session.load("programs")["prepare"]([], [])
        with pytest.raises(farcall.BadArgumentError, match="is in another worker"):
            session.load("builtin")["echo"](run)


def test_without_namespaces_it_runs_and_is_told_what_was_denied(tmp_path):
    # In a user namespace of the test's own, which may have no further ones.
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    command = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh"]
    command += [BUILD / "bin/farcall-server", "--listen", f"unix:{tmp_path}/socket"]
    with Server(command, tmp_path / "cache") as server:
        assert shell(server, "echo fine").stdout == "fine\n"
        said = run_farcall("run", "--server", server.address, "talk.c").stderr
    assert "no namespaces of its own (cannot make a user namespace" in said
    assert "--sandbox=off" in said
