"""What --save wrote is the same value again, as an ARG and for --expect."""

import numpy as np
import pytest

VALUES = [
    "-3",
    "9007199254740993",
    "2.5",
    "true",
    "f32=1.5",
    "2x2xbf16=1,-2.5,inf,nan",
    "3xf8E4M3FN=1,0.5,448",
    "2xf8E5M2=1,-inf",
    "2xi8x4=1,2,3,4,5,6,7,8",
    "2xbf16x2=1,2,3,4",
]


@pytest.mark.parametrize("value", VALUES)
def test_a_saved_result_reads_back_as_itself(cli, tmp_path, value):
    printed = cli(f"call builtin echo {value} --save e.npy").stdout
    np.load(tmp_path / "e.npy")
    cli(f"call builtin echo {value} --expect @e.npy")
    assert cli("call builtin echo @e.npy").stdout == printed


@pytest.mark.parametrize(("value", "other"), [("2.5", "2.6"), ("2xbf16=1,2", "2xbf16=1,3")])
def test_a_saved_result_checks_a_benchmark_and_refuses_another_value(cli, value, other):
    cli(f"call builtin echo {value} --save e.npy")
    cli(f"bench builtin echo {value} --expect @e.npy --budget 20ms")
    cli(f"call builtin echo {other} --expect @e.npy", status=1)


def test_numpys_own_arrays_take_a_dtype_that_holds_them_exactly(cli, tmp_path):
    np.save(tmp_path / "wide.npy", np.array([1, 2.5], "f4"))
    np.save(tmp_path / "lanes.npy", np.array([[1, 2], [3, 4]], "i1"))
    np.save(tmp_path / "fine.npy", np.array([1, 1.001], "f4"))
    assert cli("call builtin echo 2xbf16=@wide.npy").stdout == "2xbf16=1,2.5\n"
    assert cli("call builtin echo 2xi8x2=@lanes.npy").stdout == "2xi8x2=1,2,3,4\n"
    assert "holds f32[2]" in cli("call builtin echo 2xbf16=@fine.npy", status=2).stderr
