"""Tensors in files, checked against what NumPy itself writes and reads."""

import io

import ml_dtypes
import numpy as np
import pytest

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905


def numbers(shape, dtype):
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 100, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(values > 50 if dtype == "?" else values).astype(dtype)


def saved(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


@pytest.fixture
def echo(cli, tmp_path):
    def run(content):
        (tmp_path / "x.npy").write_bytes(content)
        cli("call builtin echo @x.npy --save y.npy")
        return np.load(tmp_path / "y.npy")

    return run


ARRAYS = {
    **{np.dtype(dtype).name: numbers((2, 3), dtype) for dtype in DTYPES},
    **{f"big-endian {dtype}": numbers((2, 3), ">" + dtype) for dtype in ["i2", "f4", "u8", "c8"]},
    "Fortran order": np.asfortranarray(numbers((2, 3, 4), "f4")),
    "Fortran order, big-endian": np.asfortranarray(numbers((3, 5), ">c16")),
    "rank 0": numbers((), "f8"),
    "rank 0, big-endian": numbers((), ">i4"),
    "rank 1": numbers((5,), "i4"),
    "rank 32": numbers((1,) * 31 + (2,), "u1"),
    "empty": numbers((0,), "f4"),
    "empty inside": numbers((2, 0, 3), "i8"),
    "not finite": np.array([np.nan, np.inf, -np.inf, -0.0], "f2"),
    "several chunks": numbers((1200, 1001), "f4"),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_comes_back_equal(echo, name):
    array = ARRAYS[name]
    native = array.astype(array.dtype.newbyteorder("="))
    result = echo(saved(array))
    assert (result.dtype, result.shape) == (native.dtype, native.shape)
    assert result.tobytes() == native.tobytes()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_header_version_is_read(echo, version):
    array = numbers((3, 2), "f4")
    np.testing.assert_array_equal(echo(saved(array, version=(version, 0))), array, strict=True)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i4', 'fortran_order': False, 'shape': (1L, 2L), }\n",
        '{"shape":(1,2),"fortran_order":False,"descr":"=i4"}  ',
        "{ 'fortran_order' : True , 'shape' : ( 1 , 2 , ) , 'descr' : 'i4' }\r\n",
    ],
)
def test_headers_of_other_writers_are_read(echo, header):
    array = np.array([[7, -8]], "i4")
    np.testing.assert_array_equal(echo(with_header(header, array.tobytes())), array, strict=True)


def npz():
    file = io.BytesIO()
    np.savez(file, x=np.ones(2))
    return file.getvalue()


WHOLE = saved(numbers((4, 4), "f4"))
SHAPED = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}"
REFUSED = {
    "short data": (WHOLE[:-1], "truncated: f32[4,4] takes 64 bytes, but it has 63"),
    "short header": (WHOLE[:40], "truncated"),
    "short magic": (WHOLE[:3], "truncated"),
    "no bytes": (b"", "truncated"),
    "two arrays": (WHOLE + WHOLE, "too long"),
    "objects": (saved(np.array([{}, 1], object), allow_pickle=True), "object array"),
    "records": (saved(np.zeros(2, [("a", "f4"), ("b", "i2")])), "structured array"),
    "short text": (saved(np.array(["ab"]))[:-1], "truncated: its strings take 8 bytes"),
    "dates": (saved(np.zeros(2, "M8[s]")), "dates or times"),
    "longdouble": (saved(np.ones(2, np.longdouble)), "longdouble"),
    "clongdouble": (saved(np.ones(2, np.clongdouble)), "longdouble"),
    "bfloat16": (saved(np.ones(2, ml_dtypes.bfloat16)), "2x3xbf16=@x.bin"),
    "npz": (npz(), ".npz"),
    "csv": (b"1,2,3\n4,5,6\n", "not a .npy file"),
    "version 4": (WHOLE[:6] + b"\x04" + WHOLE[7:], "version 4"),
    "negative shape": (with_header(SHAPED % "-1,"), "negative dimension"),
    "huge shape": (with_header(SHAPED % f"{2**40}, {2**40}"), "overflows"),
    "deep shape": (with_header(SHAPED % ("1," * 20000)), "more than 64 dimensions"),
    "no shape": (with_header("{'descr': '<f4', 'fortran_order': False}"), "damaged"),
    "open string": (with_header("{'descr"), "damaged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unusable_file_is_refused_by_name(cli, tmp_path, name):
    content, reason = REFUSED[name]
    (tmp_path / "bad.npy").write_bytes(content)
    error = cli("call builtin echo @bad.npy --save y.npy", status=2).stderr
    assert "cannot read bad.npy" in error
    assert reason in error
    assert not (tmp_path / "y.npy").exists()


def test_raw_bytes_are_read_and_saved(cli, tmp_path):
    numbers((2, 3), "f4").astype(ml_dtypes.bfloat16).tofile(tmp_path / "x.bin")
    cli("call builtin echo 2x3xbf16=@x.bin --save y.bin")
    assert (tmp_path / "y.bin").read_bytes() == (tmp_path / "x.bin").read_bytes()
    error = cli("call builtin echo 2x3xf32=@x.bin", status=2).stderr
    assert "f32[2,3] takes 24 bytes, but it has 12" in error


def test_a_npy_file_is_not_taken_for_raw_bytes(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, 2], "i4"))
    assert cli("call builtin echo 2xi32=@x.npy").stdout == "2xi32=1,2\n"
    assert "x.npy holds i32[2]" in cli("call builtin echo 34xi32=@x.npy", status=2).stderr


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_dtype_that_numpy_lacks_is_saved_as_float32(cli, tmp_path, name):
    array = numbers((5,), "f4").astype(getattr(ml_dtypes, name))
    array.tofile(tmp_path / "x.bin")
    assert "as float32" in cli(f"call builtin echo 5x{name}=@x.bin --save y.npy").stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), array.astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("-3", np.array(-3, "i8")),
        ("2.5", np.array(2.5)),
        ("true", np.array(True)),
        ("2xi8x2=1,2,3,4", np.array([[1, 2], [3, 4]], "i1")),
    ],
)
def test_numbers_and_vectors_are_saved_as_arrays(cli, tmp_path, argument, expected):
    cli(f"call builtin echo {argument} --save y.npy")
    assert (tmp_path / "y.npy").read_bytes()[:8] == b"\x93NUMPY\x01\x00"
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected, strict=True)


def test_a_result_can_replace_its_input_through_a_link(cli, tmp_path):
    array = np.asfortranarray(numbers((2, 3), "f4"))
    np.save(tmp_path / "x.npy", array)
    (tmp_path / "link.npy").symlink_to("x.npy")
    cli("call builtin echo @x.npy --save link.npy")
    assert (tmp_path / "link.npy").is_symlink()
    assert np.load(tmp_path / "x.npy").flags.c_contiguous
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), array)


def test_a_save_that_fails_midway_keeps_the_old_file(cli, tmp_path):
    (tmp_path / "y.npy").write_bytes(WHOLE)
    small_files = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh"]
    done = cli("call builtin echo 100000xf32=1 --save y.npy", status=2, launcher=small_files)
    assert "cannot save" in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["y.npy"]
    assert (tmp_path / "y.npy").read_bytes() == WHOLE
