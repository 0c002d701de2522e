"""Servers that see made-up files in /proc, /sys and /dev, in a mount namespace of their own."""

from support import BUILD


def server_that_sees(folder, files, script="", program=BUILD / "bin/farcall-server"):
    """The command for a server. `files` maps a path to its text, or a folder to its files' texts.

    `script` runs in the namespace after those have been mounted.
    """
    mounts = []
    for number, (target, content) in enumerate(files.items()):
        source = folder / f"made-up-{number}"
        for name, text in content.items() if isinstance(content, dict) else [("", content)]:
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
        mounts += [source, target]
    # The shell becomes the server, so its /proc/self is the server's.
    mount = """
        while [ "$1" != -- ]; do
          case $2 in /proc/self/*) to=/proc/$$/${2#/proc/self/} ;; *) to=$2 ;; esac
          mount --rbind "$1" "$to"; shift 2
        done; shift
    """
    unshare = ["unshare", "--map-root-user", "--mount"]
    return [*unshare, "sh", "-ec", f'{mount}\n{script}\nexec "$@"', "sh", *mounts, "--", program]
