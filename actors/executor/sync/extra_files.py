"""The ignored files that the setting `worktree.copy` brings from the user's checkout to a new copy, such as `.env`.

Links are copied as links and never followed, so nothing outside the checkout is read.
"""

import os
import re
import stat
import subprocess
import sys
import tarfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from inspan.actors.executor.fs.no_follow import parents, status_of
from inspan.actors.executor.git.index import is_safe_path
from inspan.actors.executor.snapshots.ignore import IgnoreRules
from inspan.actors.executor.snapshots.walk import ScanIndex
from inspan.actors.executor.sync import trees
from inspan.common.errors import InspanError
from inspan.common.text import one_line

# Both share the files' blocks where the file system can, and make a plain copy where it cannot.
_COPYING = ("cp", "-c", "-R", "-P", "-p") if sys.platform == "darwin" else ("cp", "-a", "--reflink=auto")
_PATHS_AT_ONCE = 200


def find(root: bytes, patterns: Sequence[str], index: ScanIndex, agent_dir: Path) -> tuple[bytes, ...]:
    """The outermost ignored paths that match the patterns, which are written as in `.gitignore`.

    The agent directory is left out, and so is a virtual environment, whose scripts would lead back to the checkout.
    """
    rules = IgnoreRules().extended(b"", "\n".join(patterns).encode())
    ignored = {path for path, entry in index.entries.items() if entry.version.skipped == "ignored"}
    spelled_out = (pattern.strip("/").encode() for pattern in patterns)  # the scan does not list all ignored folders
    ignored |= {path for path in spelled_out if is_safe_path(path) and trees.is_within(path, ignored)}
    own = agent_dir.resolve()

    def is_wanted(path: bytes) -> bool:
        entry = index.entries.get(path)
        is_folder = bool(entry and entry.version.is_folder)
        above = (rules.ignores(folder, os.path.basename(folder), True) for folder in parents(path))
        return rules.ignores(path, os.path.basename(path), is_folder) or any(above)

    def may_be_copied(path: bytes) -> bool:
        whole = Path(os.fsdecode(os.path.join(root, path)))
        if whole.is_relative_to(own) or own.is_relative_to(whole):
            return False
        return status_of(root, path) is not None and not (whole / "pyvenv.cfg").exists()

    wanted = set(filter(is_wanted, ignored))
    return tuple(sorted(path for path in wanted if not trees.is_within(path, wanted) and may_be_copied(path)))


def copy(origin: bytes, work: bytes, paths: Sequence[bytes]) -> None:
    """Copies from the checkout to a copy on the same machine."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[os.path.dirname(path)].append(os.path.join(origin, path))
    for folder, sources in by_folder.items():
        target = os.path.join(work, folder)
        os.makedirs(target, exist_ok=True)
        for start in range(0, len(sources), _PATHS_AT_ONCE):
            command = [*map(os.fsencode, _COPYING), *sources[start : start + _PATHS_AT_ONCE], target]
            done = subprocess.run(command, capture_output=True, env={"PATH": os.defpath, "LC_ALL": "C"})
            if done.returncode:
                said = one_line(done.stderr.decode(errors="replace"), 300)
                raise InspanError(f"The files of the setting worktree.copy cannot be copied: {said}")


def pack(origin: bytes, paths: Sequence[bytes], archive: Path) -> None:
    """Writes an archive for another machine."""

    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if member.isdev() else member

    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for path in paths:
            tar.add(os.fsdecode(os.path.join(origin, path)), os.fsdecode(path), filter=without_owner)


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        # Links and modes stay as they are. The archive is from the fleet, whose commands this machine runs anyway.
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder)


def move(source: bytes, work: bytes, paths: Sequence[bytes]) -> None:
    for path in paths:
        if status_of(source, path):
            target = os.path.join(work, path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(os.path.join(source, path), target)


def with_room(work: bytes, paths: Sequence[bytes]) -> list[bytes]:
    """The paths at which a copy has nothing yet, and no file or link in the place of a folder above."""

    def has_room(path: bytes) -> bool:
        above = (status_of(work, folder) for folder in parents(path))
        return not status_of(work, path) and all(stat.S_ISDIR(status.st_mode) for status in above if status)

    return list(filter(has_room, paths))


def links_among(work: bytes, paths: Sequence[bytes]) -> list[bytes]:
    """The links that are at or within these paths."""
    links = []
    for path in paths:
        whole = os.path.join(work, path)
        if os.path.islink(whole):
            links.append(path)
        elif os.path.isdir(whole):
            with os.scandir(whole) as listing:
                inside = [each.name for each in listing if each.is_symlink() or each.is_dir()]
            links += links_among(work, [os.path.join(path, name) for name in inside])
    return links


def as_ignore_rules(paths: Sequence[bytes]) -> bytes:
    """Lines for `info/exclude` that match these paths. The user's own ignore files may be what hides them at home."""
    escaped = (re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", path) for path in paths)
    return b"".join(b"/" + re.sub(rb"[\r\n]", b"?", path) + b"\n" for path in escaped)
