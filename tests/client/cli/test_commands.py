"""The commands' arguments, output and exit statuses."""

import contextlib
import json
import os
import platform
import pty
import re
import signal
import subprocess

import numpy as np
import pytest

KERNELS = r"""
#include <stdio.h>
#include <unistd.h>
#include <farcall/abi.h>

#define KERNEL(name, signature, body)                                                   \
  static int name##_(void* self, FarcallValue* args, size_t count, FarcallValue* out) { \
    body;                                                                               \
    return kFarcallOk;                                                                  \
  }                                                                                     \
  FARCALL_EXPORT_C(name, signature, name##_)
#define FLOATS(i) ((float*)((FarcallTensor*)args[i].value.v_object)->tensor.data)

KERNEL(second, NULL, *out = FarcallRetain(args[1]));
KERNEL(info, "() -> i64", puts("chatter"); *out = FarcallInt(7));
KERNEL(fail, NULL, return FarcallRaise(out, "not UTF-8: \xff"));
KERNEL(crash, NULL, abort());
KERNEL(hang, NULL, fputs("started\n", stderr); sleep(100));
KERNEL(split, "(x: f32[2], out a: f32[1], out b: f32[1])",
       *FLOATS(1) = FLOATS(0)[0]; *FLOATS(2) = FLOATS(0)[1]);
"""


@pytest.fixture
def kernels(tmp_path):
    (tmp_path / "k.c").write_text(KERNELS)


def test_info_describes_the_server(cli):
    info = cli.json("info")
    assert info["triple"].startswith(platform.machine())
    assert info["libc"] == " ".join(platform.libc_ver())
    assert info["devices"][0]["device"] == "cpu"
    assert info["devices"][0]["memory_bytes"] > 0
    assert "builtin" in info["modules"]
    text = cli("info").stdout
    for fact in [info["triple"], info["libc"], " ".join(info["cpu_features"]), "of memory"]:
        assert fact in text


def test_without_an_address_a_private_server_is_started(cli):
    del cli.environment["FARCALL_SERVER"]
    assert cli("call builtin echo 3").stdout == "3\n"


def test_the_server_flag_overrides_the_variable(cli, tmp_path):
    error = cli.json(f"info --server unix:{tmp_path}/absent", status=3)["error"]
    assert error["kind"] == "unavailable"
    assert "absent" in error["message"]


def test_every_command_has_help_with_an_example(cli):
    overview = cli("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview.split("Subcommands:")[1], re.MULTILINE)
    assert {"info", "functions", "call"} <= set(commands)
    for command in commands:
        assert re.search(rf"Examples?:\n  farcall {command} ", cli(f"{command} --help").stdout)
    assert cli("--version").stdout == f"farcall {cli.json('info')['version']}\n"


def test_functions_lists_names_with_signatures(cli, kernels):
    assert "info() -> i64" in cli("functions k.c").stdout.splitlines()
    listed = {one["name"]: one["signature"] for one in cli.json("functions k.c")["functions"]}
    assert sorted(listed) == ["crash", "fail", "hang", "info", "second", "split"]
    assert listed["crash"] is None


@pytest.mark.parametrize(
    "argument",
    [
        *["3", "-7", "-2.5", "2.0", "1e+100", "-inf", "nan", "true", "null", "str:", "str:a=b, c"],
        *["2x3xf32=1,2,3,4,5,0.1", "f64=0.1", "0x2xi8=", "2xbool=true,false", "2xi8x2=1,2,3,-4"],
        *["2xf16=0.1,65504", "2xbf16=0.305,-inf", "2xf8E4M3FN=448,nan", "2xc64=1.5-2j,0+1e-09j"],
        *["1xu64=18446744073709551615", "1xi64=-9223372036854775807"],
    ],
)
def test_a_value_is_printed_as_it_was_written(cli, argument):
    assert cli("call builtin echo", argument, "--expect", argument).stdout == argument + "\n"


@pytest.mark.parametrize(
    ("argument", "printed"),
    [
        ("+3", "3"),
        ("0xff", "255"),
        ("-.5", "-0.5"),
        ("2x2xfloat32 = [[1, 2], [3 4]]\r", "2x2xf32=1,2,3,4"),
        ("3xi16=-2", "3xi16=-2,-2,-2"),
        ("2xc128=2j", "2xc128=0+2j,0+2j"),
        ("65xi8=" + ",".join(map(str, range(65))), "65xi8=0,1,2,...,62,63,64"),
    ],
)
def test_other_spellings_are_read(cli, argument, printed):
    assert cli("call builtin echo", argument).stdout == printed + "\n"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("3", 3),
        ("-inf", "-inf"),
        ('str:"é\n', '"é\n'),
        ("null", None),
        ("1x2xf32=0.5,nan", {"dtype": "float32", "shape": [1, 2], "values": [0.5, "nan"]}),
        ("c64=1-2j", {"dtype": "complex64", "shape": [], "values": [[1, -2]]}),
        ("1048577xu8=0", {"dtype": "uint8", "shape": [1048577]}),
    ],
)
def test_json_gives_results(cli, argument, expected):
    document = cli.json("call builtin echo", argument)
    assert document == {"format_version": 1, "results": [expected], "build": None}


def test_random_tensors_follow_the_seed_and_the_position(cli, kernels):
    first = cli("call builtin echo 8xf32=random --seed 5 --expect 8xf32=random").stdout
    assert cli("call builtin echo 8xf32=random").stdout != first
    assert cli("call k.c second 0 8xf32=random --seed 4").stdout == first


def test_filled_tensors_are_not_made_on_the_client(cli):
    # The server's quota refuses these. A client that tried to make them would run out of memory.
    for fill in ["0", "random"]:
        error = cli.json(f"call builtin echo {2**50}xu8={fill}", status=3)["error"]
        assert error["kind"] == "over_quota"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("hello", "str:TEXT"),
        ("[1,2", "bad ARG '[1,2'"),
        ("x.npy", "write @x.npy"),
        ("@absent.npy", "absent.npy: No such file"),
        ("18446744073709551616", "out of range for u64"),
        ("2x3xf31=0", "'f31' is not a dtype"),
        ("2x3xf32=1,2", "takes 6 values, or one to repeat, but has 2"),
        ("2xu8=1,256", "'256' is not a value that u8 can hold"),
        ("2xi32=1.5", "'1.5' is not a value that i32 can hold"),
        ("f16=1e6", "'1e6' is not a value that f16 can hold"),
        ("f32=0x3f800000", "is not a value that f32 can hold"),
        ("-1xf32=0", "negative dimension"),
        (f"{2**62}x4xf32=0", "overflows"),
        ("1 --expect two", "bad ARG 'two'"),
        ("1 --expect 1 --rtol -1", "rtol must be"),
        ("1 --save absent/y.npy", "cannot save absent/y.npy"),
        ("1 --save y.csv", "must end in .npy"),
        ("1 --save y.npy --save ./y.npy", "twice"),
        ("1 --timeout 5", "not a duration like"),
        ("1 --seed -1", "not a whole number"),
        ("1 --device gpu", "not a device like"),
        ('1 --cflags "-I\'a"', "quote is not closed"),
        ("1 --sav y.npy", "'--sav' was not expected; see farcall call --help"),
    ],
)
def test_bad_input_is_refused_before_the_server_is_asked(cli, tmp_path, words, reason):
    done = cli(f"call builtin echo {words} --server unix:{tmp_path}/absent --json", status=2)
    assert reason in done.stderr
    assert reason in json.loads(done.stdout)["error"]["message"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "status", "kind", "reason"),
    [
        ("call k.c fail", 1, "raised", "not UTF-8: \ufffd"),
        ("call k.c crash", 1, "crashed", "SIGABRT"),
        ("call k.c hang --timeout 300ms", 1, "timed_out", "hang"),
        ("call k.c split 3xf32=0", 2, "bad_argument", "f32[3]"),
        ("call k.c second 1 2 --signature '(a: str, b: i64)'", 2, "bad_argument", "str"),
        ("call k.c absent", 2, "not_found", "k.c"),
        ("cal builtin echo", 2, "bad_argument", "'cal' is not a command"),
        ("call builtin", 2, "bad_argument", "FUNCTION is required"),
        ("call absent f", 2, "not_found", "absent"),
        ("call absent.so f", 2, "not_found", "absent.so"),
        ("call builtin echo 1 --device cuda:99", 2, "unsupported", "no device cuda:99"),
        ("functions device:libm.so.6", 3, "refused", "libm.so.6"),
    ],
)
def test_each_failure_has_its_status_and_kind(cli, kernels, words, status, kind, reason):
    error = cli.json(words, status=status)["error"]
    assert error["kind"] == kind
    assert reason in error["message"]
    assert cli(words, status=status).stdout == ""


def test_what_a_kernel_prints_stays_out_of_the_results(cli, kernels):
    done = cli("call k.c info")
    assert (done.stdout, done.stderr) == ("7\n", "chatter\n")


def test_several_results_are_printed_saved_and_checked_in_order(cli, kernels, tmp_path):
    split = "call k.c split 2xf32=1,2"
    done = cli(f"{split} --save a.npy --expect 1xf32=1 --save b.npy --expect 1xf32=2")
    assert done.stdout == "1xf32=1\n1xf32=2\n"
    assert [np.load(tmp_path / name).tolist() for name in ["a.npy", "b.npy"]] == [[1], [2]]
    assert "first 1 of 2 results" in cli(f"{split} --save a.npy").stderr
    assert "has 2 results" in cli(f"{split} --expect 1xf32=1", status=2).stderr


def test_a_result_that_cannot_be_saved_is_still_printed(cli):
    done = cli("call builtin echo null --save y.npy", status=2)
    assert done.stdout == "null\n"
    assert "the result is null" in done.stderr
    assert "has 1 result" in cli("call builtin echo 1 --save a.npy --save b.npy", status=2).stderr


def test_a_wrong_result_is_located_and_kept(cli, tmp_path):
    words = "call builtin echo 2x2xf32=1,2,3.5,4 --expect 2x2xf32=1,2,3,4"
    document = cli.json(f"{words} --save y.npy", status=1)
    assert document["error"]["kind"] == "wrong_result"
    assert "[1,0]: got 3.5, expected 3" in document["error"]["message"]
    assert document["results"][0]["values"] == np.load(tmp_path / "y.npy").ravel().tolist()
    cli(f"{words} --atol 0.5")


def test_a_full_stdout_is_an_error(cli):
    done = cli("call builtin echo 1", status=2, launcher=["sh", "-c", '"$@" >/dev/full', "sh"])
    assert "No space left" in done.stderr


def test_ctrl_c_stops_the_call_and_leaves_no_file(cli, kernels, tmp_path):
    with cli.start("call k.c hang --save y.npy", stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert [file.name for file in tmp_path.iterdir()] == ["k.c"]


def test_a_status_line_is_shown_on_a_terminal_only(cli, kernels):
    assert cli("call k.c second 1 2").stderr == ""
    cli.environment["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    with cli.start("call k.c second 1 2", stdout=terminal, stderr=terminal):
        os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while piece := file.read(4096):  # Linux ends with EIO.
            shown += piece
    assert shown.startswith(b"\rcompiling for ")
    assert shown.endswith(b"\r\033[K2\r\n")


def test_a_server_in_brackets_is_read_as_typed(cli):
    assert "'[no:address!]'" in cli("info --server [no:address!]", status=2).stderr
