"""Starting and naming our own processes, and syncing files, on Linux and macOS and in any locale."""

import fcntl
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NoReturn

# On macOS, a child that is forked and runs no new program crashes in system frameworks: name look-ups, proxy settings
# and the system's SQLite all use them. See "Contexts and start methods" in the docs of `multiprocessing`.
CAN_FORK_WITHOUT_EXEC = sys.platform != "darwin"
CAN_SET_TITLE = sys.platform != "darwin"  # there, importing setproctitle starts CoreFoundation, so that forks crash


def python_command(*arguments: str) -> list[str]:
    """The command line of another interpreter like this one. It uses UTF-8, whatever the locale."""
    return [sys.executable, "-X", "utf8", "-P", *arguments]


def inspan_command(*arguments: str) -> list[str]:
    """The command line of this installation's `inspan`, which need not be on PATH."""
    return python_command("-c", "from inspan.frontends.cli import main; main()", *arguments)


def restart(arguments: Sequence[str | bytes]) -> NoReturn:
    """Replaces this process with the same Python program, in UTF-8 mode and with other arguments."""
    program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    os.execv(sys.executable, [sys.executable, "-X", "utf8", *program, *arguments])


def utf8_path(path: str | os.PathLike[str]) -> str:
    """A path as the fleet spells it. That differs only for a program that uses the SDK in another encoding."""
    return os.fsencode(path).decode(errors="surrogateescape")


def sync_file(descriptor: int) -> None:
    """Returns once the file is on the disk. On macOS `fsync` leaves it in the drive's cache; see its manual page."""
    if sys.platform == "darwin":
        with suppress(OSError):  # network file systems lack this
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def set_process_title(title: str) -> None:
    """Sets what `ps` shows, where that can be done."""
    if CAN_SET_TITLE:
        from setproctitle import setproctitle

        setproctitle(title)


def namespace(kind: str) -> str:
    """The number of this process's Linux namespace of that kind, such as `pid`. It is empty without /proc."""
    try:
        return str(os.stat(f"/proc/self/ns/{kind}").st_ino)
    except OSError:
        return ""


@cache
def boot_id() -> str:
    """An id that changes whenever the machine starts. It is empty on Linux without /proc."""
    if sys.platform == "darwin":
        import subprocess

        return subprocess.run(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True).stdout.decode()
    try:
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return file.read().strip()
    except OSError:
        return ""


def forget_temporary_folder() -> None:
    """Makes `tempfile` read TMPDIR again, which it otherwise does once."""
    if "tempfile" in sys.modules:  # otherwise it has not read it yet, and is slow to import
        import tempfile

        tempfile.tempdir = None
