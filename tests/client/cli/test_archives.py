""".npz and .safetensors files, against the readers and writers of NumPy and safetensors."""

import io
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import farcall

X = np.arange(6, dtype="f4").reshape(2, 3)
W = np.array([1, 10, 100], "f4")
SOURCE = """
int scale(const float* x, const float* w, float alpha, float* y, long n) {
  for (long i = 0; i < 2 * n; ++i) y[i] = alpha * x[i] * w[i % n];
  return 7;
}
"""
SIGNATURE = "(x: f32[2,n], w_1: f32[n], alpha: f32, out y: f32[2,n], n: i64) -> i32"
SCALE = f"scale.c scale --signature '{SIGNATURE}'"
PRINTED = "7\n2x3xf32=0,20,400,6,80,1000\n"
DTYPES = "? u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8".split()  # noqa: SIM905


def npz(*unnamed, save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, *unnamed, **arrays)
    return file.getvalue()


WRITERS = {
    "a.npz": lambda arrays: npz(**arrays),
    "compressed.NPZ": lambda arrays: npz(save=np.savez_compressed, **arrays),
    "a.safetensors": lambda arrays: safetensors.numpy.save(arrays, {"format": "np"}),
}
READERS = {
    "out.npz": lambda path: dict(np.load(io.BytesIO(path.read_bytes()))),
    "out.safetensors": safetensors.numpy.load_file,
}


@pytest.fixture
def scale(tmp_path):
    (tmp_path / "scale.c").write_text(SOURCE)


@pytest.fixture
def read(server, tmp_path):
    """What a file with these contents is as an argument, without starting a program."""

    def echoed(name, content, suffix=""):
        (tmp_path / name).write_bytes(content)
        argument = farcall.Argument(f"@{tmp_path / name}{suffix}")
        return farcall.Workload("builtin", "echo", args=[argument]).call(session)

    with farcall.connect(server.address) as session:
        yield echoed


@pytest.mark.parametrize("name", WRITERS)
def test_every_dtype_is_read(read, name):
    arrays = {f"a/{i}:0": X.astype(dtype) for i, dtype in enumerate(DTYPES)}
    arrays |= {"empty": np.zeros((0, 2), "f4"), "größe": np.array(2.5)}
    for key, array in arrays.items():
        got = read(name, WRITERS[name](arrays), f":{key}")
        np.testing.assert_array_equal(got, array, strict=True)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("dtype", ["bool", "i8", "u16", "f16", "i64", "c64"])
def test_what_is_saved_opens_elsewhere(cli, tmp_path, name, dtype):
    cli(f"call builtin echo '{{a: 3xi8=1,2,3, b: 2x1x{dtype}=1,0, n: 4}}' --save {name}")
    saved = READERS[name](tmp_path / name)
    assert {key: array.tolist() for key, array in saved.items()} == {
        "a": [1, 2, 3],
        "b": [[1], [0]],
        "n": 4,
    }
    assert farcall.DType(dtype) == saved["b"].dtype


def test_safetensors_keeps_bfloat16(cli, tmp_path):
    safetensors.numpy.save_file({"x": X.astype(ml_dtypes.bfloat16)}, tmp_path / "x.safetensors")
    cli("call builtin echo @x.safetensors --save y.safetensors")
    [(_, saved)] = safetensors.deserialize((tmp_path / "y.safetensors").read_bytes())
    assert (saved["dtype"], saved["data"]) == ("BF16", X.astype(ml_dtypes.bfloat16).tobytes())


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_go_to_the_parameters_of_their_names(cli, scale, tmp_path, name):
    arrays = {"alpha": np.array(2.0), "w.1": W, "unused": W, "x": X}
    (tmp_path / name).write_bytes(WRITERS[name](arrays))
    assert cli(f"call {SCALE} @{name}").stdout == PRINTED


def test_a_file_may_give_only_some_arguments(cli, scale, tmp_path):
    np.savez(tmp_path / "some.npz", w_1=W, x=X)
    np.savez(tmp_path / "unnamed.npz", X, W)
    np.savez(tmp_path / "other.npz", p=X, q=W)
    for words in ("@some.npz 2", "@unnamed.npz 2", "@other.npz:p @other.npz:q 2"):
        assert cli(f"call {SCALE} {words}").stdout == PRINTED
    for words, message in [
        ("@some.npz", "no array is named for argument 2 (alpha)"),
        ("@some.npz @some.npz", "two files have an array for x"),
        ("@other.npz 2", "none of the arrays 'p', 'q' has a parameter's name (x, w_1, alpha)"),
        ("@other.npz:r", "other.npz has no array 'r'; it has 'p', 'q'"),
        ("some.npz", "write @some.npz"),
    ]:
        assert message in cli(f"call {SCALE} {words}", status=2).stderr


@pytest.mark.parametrize("name", READERS)
def test_saved_results_can_be_expected(cli, scale, tmp_path, name):
    np.savez(tmp_path / "in.npz", w_1=W, x=X)
    cli(f"call {SCALE} @in.npz 2 --save {name}")
    saved = READERS[name](tmp_path / name)
    assert saved.keys() == {"arr_0", "y"}
    np.testing.assert_array_equal(saved["y"], 2 * X * W, strict=True)
    cli(f"call {SCALE} @in.npz 2 --expect @{name}")
    cli(f"bench {SCALE} @in.npz 2 --expect @{name} --number 1 --repeat 3")
    cli(f"call {SCALE} @in.npz 3 --expect @{name}", status=1)
    assert "no other --save" in cli(f"call {SCALE} --save {name} --save y.npy", status=2).stderr


@pytest.mark.parametrize(
    "array",
    [
        np.array([["größe", "", "\U0001f600"], ["a\0b", "c/d", "e"]]),
        np.asfortranarray(np.array([["a", "b", "c"], ["d", "e", "f"]], ">U2")),
        np.array([b"\xff\xfe", b"a"]),
        np.array("one"),
    ],
)
def test_arrays_of_strings_are_read_and_saved(cli, tmp_path, array):
    np.savez(tmp_path / "text.npz", text=array)
    cli("call builtin echo @text.npz --save out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == array.tolist()


def zipped(members, method=zipfile.ZIP_STORED, comment=b""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = comment
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_an_archive_that_was_zipped_again_is_read(read):
    members = {"x.npy": npy(X), "__MACOSX/._x.npy": b"fork", "notes.txt": b"hello", "d/": b""}
    content = zipped(members, zipfile.ZIP_DEFLATED, comment=b"by hand")
    np.testing.assert_array_equal(read("x.npz", content), X, strict=True)


def safe(data=bytes(8), **fields):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **fields}
    header = json.dumps({"x": entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


LFS = b"version https://git-lfs.github.com/spec/v1\n"
REFUSED = [
    ("bad.npz", b"", "it is empty"),
    ("bad.npz", LFS, "Git LFS pointer"),
    ("bad.npz", npy(X), "rename it to end in .npy"),
    ("bad.npz", b"1,2,3\r\n" * 9, "not a .npz"),
    ("bad.npz", npz(x=X)[:-30], "truncated"),
    ("bad.npz", npz(x=X).replace(X.tobytes(), X[::-1].tobytes()), "'x': it is damaged: its check"),
    ("bad.npz", npz(), "holds no arrays"),
    ("bad.npz", npz(x=np.array([{}], object)), "'x': it is an object array"),
    ("bad.npz", zipped({"x.npy": npy(X)}, zipfile.ZIP_BZIP2), "method 12"),
    ("bad.npz", npz(x=X, y=W).replace(b"y.npy", b"x.npy"), "two arrays are named 'x'"),
    ("bad.safetensors", LFS, "Git LFS pointer"),
    ("bad.safetensors", npz(x=X), "not a .safetensors file"),
    ("bad.safetensors", safe()[:20], "truncated, inside its header"),
    ("bad.safetensors", safe(bytes(7)), "truncated, inside 'x'"),
    ("bad.safetensors", safe(bytes(9)), "too long"),
    ("bad.safetensors", safe(shape=[3]), "offsets of 'x' do not fit"),
    ("bad.safetensors", safe(shape=[-2]), "lacks a dtype, a shape or offsets"),
    ("bad.safetensors", safe(shape=[2**40, 2**40]), "overflows"),
    ("bad.safetensors", safe(dtype="F4"), "the dtype 'F4'"),
]


@pytest.mark.parametrize(("name", "content", "reason"), REFUSED, ids=[row[2] for row in REFUSED])
def test_an_unusable_file_is_refused_by_name(read, name, content, reason):
    with pytest.raises(farcall.BadArgumentError, match=f"cannot read .*{name}: .*{reason}"):
        read(name, content)


@pytest.mark.parametrize("name", WRITERS)
def test_every_truncation_is_refused(read, name):
    content = WRITERS[name]({"x": X})
    for size in range(len(content)):
        with pytest.raises(farcall.BadArgumentError, match="cannot read"):
            read(name, content[:size])


@pytest.mark.parametrize("name", ["a.npz", "compressed.NPZ"])
def test_no_changed_byte_of_a_npz_is_misread(read, name):
    content = WRITERS[name]({"x": X})
    refused = 0
    for place in range(len(content)):
        changed = content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :]
        try:
            np.testing.assert_array_equal(read(name, changed, ":x"), X, strict=True)
        except farcall.BadArgumentError:
            refused += 1
    assert refused > len(content) / 2
