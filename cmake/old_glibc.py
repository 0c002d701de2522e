"""Makes copies of a compiler's libc and libm against which a program needs only an older glibc.

Usage: old_glibc.py VERSION COMPILER FOLDER

glibc keeps every version of a symbol, and marks all but the newest as hidden from the linker. The
copies have those marks moved, so that the linker takes the newest version that VERSION had. They
are only for linking, with -L FOLDER.
"""

import re
import subprocess
import sys
from pathlib import Path

HIDDEN = 0x80  # In the high byte of a row of .gnu.version.


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def find(pattern: str, text: str) -> str:
    """The pattern's first group."""
    return str(re.findall(pattern, text)[0])


def numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def aged(library: Path, newest: list[int]) -> bytearray:
    """The library's bytes, with no default version of a symbol that is later than `newest`."""
    table = find(r"\.gnu\.version +\S+ +\w+ (\w+)", output("readelf", "-WS", library))
    marks = int(table, 16) + 1
    data = bytearray(library.read_bytes())
    choices: dict[str, list[tuple[list[int], int]]] = {}
    for line in output("readelf", "-W", "--dyn-syms", library).splitlines():
        symbol = re.match(r" *(\d+):.* \d+ (\w+)@@?GLIBC_(\S+)$", line)
        if not symbol:
            continue
        row, name, version = symbol.groups()
        data[marks + 2 * int(row)] |= HIDDEN
        if version[0].isdigit() and numbers(version) <= newest:
            choices.setdefault(name, []).append((numbers(version), int(row)))
    for versions in choices.values():
        data[marks + 2 * max(versions)[1]] &= ~HIDDEN
    return data


def main(version: str, compiler: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in ("libm", "libc"):
        library = Path(output(compiler, f"-print-file-name={name}.so.6").strip())
        (folder / library.name).write_bytes(aged(library, numbers(version)))
    loader = find(r"\[(ld-.*)\]", output("readelf", "-d", library))
    (folder / "libm.so").write_text("INPUT(libm.so.6)\n")
    (folder / "libc.so").write_text(
        f"GROUP(libc.so.6 -l:libc_nonshared.a AS_NEEDED(-l:{loader}))\n"
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
