"""Brings a git index up to date with a folder. Only files whose times have changed are read."""

import os
import stat
import subprocess
from contextlib import suppress
from functools import cache

from inspan.actors.executor.git import Git, joined, output_of, split
from inspan.bus.errors import InspanError
from inspan.bus.rewinding import SnapshotSettings

_NESTED_LEVELS = 4
_BULK_FILES = 100  # from here on, one pack is quicker to write than a file for each


class TooLarge(InspanError):
    pass


def scan(
    git: Git, limits: SnapshotSettings, seconds: float | None, *excludes: str
) -> tuple[bool, set[bytes], dict[bytes, int]]:
    """Whether the index has changed, the files left out for being too big or unreadable, and modes of those put in."""
    try:
        changed, new = _differing(git, seconds, excludes)
    except subprocess.TimeoutExpired as error:
        raise TooLarge(f"listing its files takes over {seconds:g} s") from error
    if len(found := changed + new) > limits.max_files:
        raise TooLarge(f"it has over {limits.max_files:,} files")
    root, size = os.fsencode(os.path.realpath(git.cwd)), 0
    is_plain = cache(lambda folder: os.path.realpath(folder) == folder)  # a link may have taken a folder's place
    present: list[bytes] = []
    skipped: set[bytes] = set()
    modes: dict[bytes, int] = {}
    for path in found:
        with suppress(OSError):
            about = os.lstat(full := root + b"/" + path)
            kind, length = about.st_mode, about.st_size
            if stat.S_ISREG(kind) and (length > limits.max_file_megabytes << 20 or not os.access(full, os.R_OK)):
                skipped.add(path)
            elif (stat.S_ISREG(kind) or stat.S_ISLNK(kind)) and is_plain(os.path.dirname(full)):
                present.append(path)
                size += length
                modes[full] = kind
    if size > limits.max_megabytes << 20:
        raise TooLarge(f"it has over {limits.max_megabytes:,} MB of files")
    if absent := sorted(set(changed) - set(present)):
        git.run("update-index", "--force-remove", "-z", "--stdin", feed=joined(absent))
    if present:
        bulk = ("-c", "core.bigFileThreshold=0") if len(present) > _BULK_FILES else ()
        adding = ("-c", "core.compression=1", *bulk, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git.run(*adding, feed=joined(present))
    return bool(absent or present), skipped, modes


def _differing(git: Git, seconds: float | None, excludes: tuple[str, ...]) -> tuple[list[bytes], list[bytes]]:
    """The files that are not as the index has them, and those that it lacks.

    Git enters a repository within the folder only if the index has something there, so it is given a stand-in.
    """
    for level in range(_NESTED_LEVELS + 1):
        with git.start("diff-files", "--name-only", "--ignore-submodules=all", "-z") as comparing:
            new = split(output_of(git.start("ls-files", "-z", "-o", "--exclude-standard", *excludes), b"", seconds))
            changed = split(output_of(comparing))
        if not (nested := [path for path in new if path.endswith(b"/")]) or level == _NESTED_LEVELS:
            break
        empty = git.line("hash-object", "-w", "--stdin").encode()
        stand_ins = [b"100644 %b\t%b.inspan-stand-in" % (empty, path) for path in nested]
        git.run("update-index", "--replace", "-z", "--index-info", feed=joined(stand_ins))
    return changed, [path for path in new if not path.endswith(b"/")]
