"""Archives as ./dev package makes them, but of this build's programs."""

import platform
import shutil
import tarfile

import farcall

RELEASE = f"farcall-{farcall.__version__}-linux-{platform.machine()}"


def pack(folder, files, top=RELEASE):
    path = folder / f"{top}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=0) as archive:
        for name, source in files.items():
            archive.add(source, f"{top}/{name}")
    return path


def stand_in(folder, top=RELEASE):
    """An archive whose programs only fail."""
    files = dict.fromkeys(["bin/farcall-server", "bin/farcall-worker"], shutil.which("false"))
    return pack(folder, files, top)
