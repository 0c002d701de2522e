"""A .tar of objects, as TVM exports, is linked on the client. None of this needs TVM."""

import gzip
import io
import subprocess
import tarfile

import pytest

import farcall

CALLER = b"int half(void); int whole(void) { return 2 * half(); }"


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    path = tmp_path_factory.mktemp("tar") / "half.o"
    source = b"int half(void) { return 21; }"
    subprocess.run(["cc", "-fPIC", "-xc", "-c", "-", "-o", path], input=source, check=True)
    return path.read_bytes()


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def tar(files, mode="w:gz", format=tarfile.GNU_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode, format=format) as archive:
        for name, data in files.items():
            archive.addfile(member(name, size=len(data), mtime=0.5), io.BytesIO(data))
    return packed.getvalue()


@pytest.fixture
def load(session, tmp_path):
    def load(data):
        (tmp_path / "lib.tar").write_bytes(data)
        return session.load(tmp_path / "lib.tar").function("whole", signature="() -> i32")

    return load


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_objects_and_sources_are_linked_together(load, half, mode, format):
    files = {"./lib0.o": half, "._lib0.o": b"from macOS", "devc.c": CALLER}
    assert load(tar(files, mode, format))() == 42


def test_a_members_name_cannot_place_it_outside_the_builds_folder(
    load, half, tmp_path, monkeypatch
):
    scratch = tmp_path / "a/b"
    scratch.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert (
        load(tar({"../../../up.o": half, f"{tmp_path}/c.c": CALLER}, format=tarfile.USTAR_FORMAT))()
        == 42
    )
    assert not [*tmp_path.rglob("*.o"), *tmp_path.rglob("*.c")]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "ends too soon"),
        (b"not a tar file" * 100, "not a tar file"),
        (tar({}), "holds no files"),
        (tar({"a.o": bytes(2000)}, "w")[:1500], "ends too soon"),
        (tar({"a.c": CALLER})[:-8] + bytes(8), "damaged"),
        (tar({"params.npz": b""}), "holds params.npz"),
        (tar({"inner.tar": b""}), "holds inner.tar"),
        (member("a.o", type=tarfile.SYMTYPE, linkname="b.o").tobuf(), "only regular files"),
        (gzip.compress(member("a.o", size=5 << 30).tobuf()), "more than 4 GiB"),
        (member("folder", type=tarfile.DIRTYPE).tobuf() * 5000, "4096 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tar_is_refused_with_the_reason(load, data, reason):
    with pytest.raises(farcall.BadModuleError, match=f"cannot link lib.tar: .*{reason}"):
        load(data)
