"""What a travelling session has changed: shown as a diff, or merged into the user's files, all of it or none."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from inspan.actors.executor.git import Git, split
from inspan.actors.executor.snapshots.restoring import shortened
from inspan.actors.executor.travel.origin import index_of_files
from inspan.bus.rewinding import FileChange, Restoration
from inspan.bus.text import well_formed
from inspan.bus.travel import TakeOutcome

Action = Literal["modify", "create", "delete"]
_ACTIONS: dict[bytes, Action] = {b"A": "create", b"D": "delete"}


def take(request: TakeOutcome) -> Restoration:
    git = Git.of_user(request.place.origin, request.caller.variables)
    base, tip = request.place.base.commit, request.place.latest.commit
    if not request.apply:
        diff = git.run("-c", "core.quotePath=false", "diff-tree", "-p", "-M", base, tip)
        return Restoration(_shown(_changes(git, base, tip)), diff=shortened(diff))
    with index_of_files(git) as scratch:
        now, index = scratch.line("write-tree"), scratch.environment["GIT_INDEX_FILE"]
        merging = scratch.using(GIT_INDEX_FILE=shutil.copy2(index, f"{index}.merged"))
        # The trivial merges, then line by line in the index: the files are touched only once all of it has worked.
        merging.run("read-tree", "-i", "-m", "--aggressive", base, now, tip)
        if conflicts := _merge_lines(merging):
            return Restoration(conflicts=conflicts, notes=(f"Commit yours, and `git merge inspan/{request.name}`.",))
        changes = _changes(git, now, merged := merging.line("write-tree"))
        if ignored := _in_the_way(Path(git.cwd), changes):
            return Restoration(conflicts=ignored, notes=("Git ignores yours; move it out of the way.",))
        scratch.run("read-tree", "-m", "-u", now, merged)
    return Restoration(_shown(changes))


def _merge_lines(git: Git) -> tuple[str, ...]:
    """Resolves the index's unmerged files, and returns those that it cannot."""
    stages: dict[bytes, dict[bytes, tuple[bytes, str]]] = {}
    for line in split(git.run("ls-files", "--unmerged", "-z")):
        about, _, path = line.partition(b"\t")
        mode, blob, stage = about.split()
        stages.setdefault(path, {})[stage] = mode, blob.decode()
    conflicts = []
    for path, sides in stages.items():
        merged = None
        if len(sides) == 3 and all(mode.startswith(b"100") for mode, _ in sides.values()):
            base, ours, theirs = (sides[stage] for stage in (b"1", b"2", b"3"))
            merged = git.merge(*(git.run("cat-file", "blob", blob) for _, blob in (ours, base, theirs)))
        if merged is None:
            conflicts.append(well_formed(os.fsdecode(path)))
        else:
            blob, mode = git.run("hash-object", "-w", "--stdin", feed=merged).strip(), ours[0]
            line = b"%b %b\t%b\0" % (mode if base[0] == theirs[0] else theirs[0], blob, path)
            git.run("update-index", "-z", "--index-info", feed=line)
    return tuple(conflicts)


def _in_the_way(top: Path, changes: dict[str, Action]) -> tuple[str, ...]:
    """Ignored files, which git would remove without a word to make room for new ones."""
    created = (path for path, action in changes.items() if action == "create")
    found = {str(file.relative_to(top)) for path in created for file in _displaced_by(top, Path(path))}
    return tuple(well_formed(path) for path in sorted(found) if changes.get(path) != "delete")


def _displaced_by(top: Path, path: Path) -> Iterator[Path]:
    """The file that has its place or that of a folder above it, or else all in a folder that has its place."""
    for place in (top / each for each in (*reversed(path.parents), path)):
        if _is_file(place):
            yield place
            return
    yield from filter(_is_file, (top / path).rglob("*"))


def _is_file(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _changes(git: Git, old: str, new: str) -> dict[str, Action]:
    fields = split(git.run("diff-tree", "-r", "-z", "--name-status", "--no-renames", old, new))
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return {os.fsdecode(path): _ACTIONS.get(how, "modify") for how, path in pairs}


def _shown(changes: dict[str, Action]) -> tuple[FileChange, ...]:
    return tuple(FileChange(well_formed(path), action) for path, action in changes.items())
