"""Compares two git trees, as a diff by file."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from inspan.actors.executor.git.command import Git
from inspan.actors.executor.snapshots.objects import MAX_DIFF_BYTES
from inspan.bus.hunks import parse_hunks
from inspan.bus.model.changes import Diff, FileAction, FileDiff
from inspan.common.text import well_formed

_COMPARING = ("-c", "core.quotePath=false", "diff-tree", "-r", "-M")
_ACTIONS: dict[bytes, FileAction] = {b"A": "create", b"D": "delete", b"R": "rename"}


def diff_trees(git: Git, old: str, new: str) -> Diff:
    """The diff from one tree or commit to another. If it is too long, the largest files lose their hunks."""
    listing, _, text = git.run(*_COMPARING, "-z", "--raw", "--numstat", "--patch", old, new).partition(b"\0\0")
    files = _parse_listing(listing)
    patches = list(_patches(files, text))
    shown = _smallest_within(patches, MAX_DIFF_BYTES)
    texts = [patch.decode(errors="replace") if number in shown else "" for number, patch in enumerate(patches)]
    files = [
        replace(file, hunks=parse_hunks(each), too_large=not each) for file, each in zip(files, texts, strict=True)
    ]
    return Diff(tuple(files), diff="".join(texts))


def list_changes(git: Git, old: str, new: str) -> tuple[FileDiff, ...]:
    """The files of a diff with their counts of lines, and no hunks."""
    return tuple(_parse_listing(git.run(*_COMPARING, "-z", "--raw", "--numstat", old, new)))


def _parse_listing(listing: bytes) -> list[FileDiff]:
    """The files that `-z --raw --numstat` lists: first each one's modes and paths, and then each one's counts."""
    fields = iter(listing.removesuffix(b"\0").split(b"\0") if listing else ())
    files = []
    counted = 0
    for field in fields:
        if field.startswith(b":"):
            old_mode, new_mode, _, _, status = field[1:].split()
            action = _ACTIONS.get(status[:1], "modify")
            old_path = _shown(next(fields)) if action == "rename" else None
            has_new_mode = old_mode != new_mode and action in ("modify", "rename")
            modes = (old_mode.decode(), new_mode.decode()) if has_new_mode else None
            files.append(FileDiff(_shown(next(fields)), action, old_path, modes=modes))
            continue
        added, removed, path = field.split(b"\t", 2)
        if not path:  # a rename, whose two paths follow
            next(fields)
            next(fields)
        if added == b"-":
            files[counted] = replace(files[counted], binary=True)
        else:
            files[counted] = replace(files[counted], added=int(added), removed=int(removed))
        counted += 1
    return files


def _patches(files: list[FileDiff], text: bytes) -> Iterator[bytes]:
    """Each file's part of the diff. A file that became a link, or the other way round, has two headers."""
    parts = iter(re.split(rb"(?<=\n)(?=diff --git )", text))
    for file in files:
        changes_type = file.modes and file.modes[0][:2] != file.modes[1][:2]
        yield next(parts) + (next(parts) if changes_type else b"")


def _smallest_within(patches: list[bytes], limit: int) -> set[int]:
    """The positions of as many patches as fit in `limit` bytes."""
    chosen = set()
    for number in sorted(range(len(patches)), key=lambda number: len(patches[number])):
        limit -= len(patches[number])
        if limit >= 0:
            chosen.add(number)
    return chosen


def _shown(path: bytes) -> str:
    return well_formed(os.fsdecode(path))
