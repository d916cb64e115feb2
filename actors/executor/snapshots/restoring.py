"""Works a list of steps over the files as they now are.

A file that is as a step left it is simply put back. If someone has changed it since, the two changes are
merged line by line; where they meet, the whole file is left alone and listed as a conflict.
"""

import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

from msgspec import Struct

from inspan.actors.executor import files
from inspan.actors.executor.git import Git, joined
from inspan.actors.executor.snapshots.archive import LINK, PROGRAM, Archive, Step, Version, read_file
from inspan.actors.executor.snapshots.permissions import Maker
from inspan.actors.executor.snapshots.pruning import pruned_until
from inspan.bus.rewinding import FileChange, Restoration, Route, Turn
from inspan.bus.text import well_formed

Held = tuple[int, bytes] | None  # a file's mode and content
MAX_DIFF_BYTES = 2 << 20
_MAX_FILE_BYTES = 1 << 30
_TOO_LARGE = "The folder is too large for snapshots, so what commands have changed in it stays as it is."
_PRUNED = "The oldest of these changes have been pruned, so the files that they touched stay as they are."


class Conflict(Exception):
    pass


class _Move(Struct, frozen=True):
    path: bytes
    now: Held
    then: Held


def preview(archive: Archive, route: Route) -> Restoration:
    moves, conflicts = _plan(archive, _steps(archive, route))
    return _report(archive, route, moves, conflicts, _diff(archive, moves))


def restore(archive: Archive, route: Route, as_turn: Turn, umask: int) -> Restoration:
    """What it does is filed first, under `as_turn`: so it can be undone, and a repeat only finishes the job."""
    begun = archive.steps(as_turn)
    moves, conflicts = _plan(archive, begun or _steps(archive, route))
    if not begun:
        archive.file(as_turn, [Step(move.path, _kept(archive, move.now), _kept(archive, move.then)) for move in moves])
    done, maker = [], Maker(archive.directory, umask)
    for move in sorted(moves, key=lambda move: move.then is not None):  # a folder may have to make way for a file
        try:
            _write(move, maker, os.fsencode(archive.root))
            done.append(move)
        except (OSError, Conflict):
            conflicts.append(move.path)
    return _report(archive, route, done, conflicts)


def _steps(archive: Archive, route: Route) -> list[Step]:
    undone = [step.reversed() for turn in route.undo for step in archive.steps(turn)]
    return undone[::-1] + [step for turn in route.redo for step in archive.steps(turn)]


def _plan(archive: Archive, steps: list[Step]) -> tuple[list[_Move], list[bytes]]:
    by_path: dict[bytes, list[Step]] = defaultdict(list)
    for step in steps:
        by_path[step.path].append(step)
    versions = (version for step in steps for version in (step.before, step.after) if version)
    contents = archive.contents(version.blob for version in versions) if steps else {}

    def held(version: Version | None) -> Held:
        if version and version.blob not in contents:
            raise Conflict
        return (version.mode, contents[version.blob]) if version else None

    moves, conflicts = [], []
    for path, own in sorted(by_path.items()):
        try:
            now = then = None if _link_above(path) else read_file(path, _MAX_FILE_BYTES)
            # After a move in the tree that left the files alone, the first steps may already have been taken.
            for step in list(dropwhile(lambda step: held(step.before) != now, own)) or own:  # noqa: B023
                then = _merged(archive.git, then, held(step.before), held(step.after))
        except (OSError, Conflict):
            conflicts.append(path)
        else:
            moves += [_Move(path, now, then)] if now != then else []
    going = {move.path for move in moves if not (move.then and move.then[0] == LINK)}
    blocked = {move.path for move in moves if (link := _link_above(move.path)) and link not in going}
    return [move for move in moves if move.path not in blocked], conflicts + list(blocked)


def _merged(git: Git, now: Held, before: Held, after: Held) -> Held:
    if now in (before, after):
        return after
    if not (now and before and after) or LINK in (now[0], before[0], after[0]):
        raise Conflict
    mode = now[0] if before[0] == after[0] else after[0]
    if now[1] == before[1] or before[1] == after[1]:
        return mode, after[1] if now[1] == before[1] else now[1]
    if (merged := git.merge(now[1], before[1], after[1])) is None:
        raise Conflict
    return mode, merged


def _write(move: _Move, maker: Maker, root: bytes) -> None:
    path = os.fsdecode(move.path)
    if _link_above(move.path) or read_file(move.path, _MAX_FILE_BYTES) != move.now:
        raise Conflict
    if move.now and (not move.then or LINK in (move.now[0], move.then[0])):
        os.unlink(path)
    if not move.then:
        _remove_empty_folders(os.path.dirname(move.path), root)
    elif move.then[0] == LINK:
        maker.folder(os.path.dirname(path))
        os.symlink(move.then[1], move.path)
    else:
        with open(path, "r+b", buffering=0) if os.path.exists(path) else maker.file(path) as file:
            files.rewrite(file, move.then[1])
            _set_executable(file.fileno(), move.then[0] == PROGRAM)


def _set_executable(descriptor: int, wanted: bool) -> None:
    mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
    if bool(mode & stat.S_IXUSR) != wanted:
        for_readers = (mode & 0o444) >> 2
        os.fchmod(descriptor, mode | for_readers if wanted else mode & ~0o111)


def _link_above(path: bytes) -> bytes | None:
    """A link that has taken a folder's place could lead anywhere."""
    return next((bytes(folder) for folder in reversed(Path(os.fsdecode(path)).parents) if folder.is_symlink()), None)


def _remove_empty_folders(folder: bytes, root: bytes) -> None:
    with suppress(OSError):
        while folder.startswith(root + b"/"):
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def _kept(archive: Archive, held: Held) -> Version | None:
    return held and Version(held[0], archive.keep(held[1]))


def _diff(archive: Archive, moves: list[_Move]) -> str:
    def tree(sides: Iterable[tuple[bytes, Held]]) -> str:
        with tempfile.TemporaryDirectory(prefix="inspan-index-") as folder:
            git = archive.git.using(GIT_INDEX_FILE=f"{folder}/index")
            kept = ((_name(archive, path).lstrip(b"/"), _kept(archive, held)) for path, held in sides)
            lines = [b"%o %b\t%b" % (each.mode, each.blob.encode(), name) for name, each in kept if each]
            git.run("update-index", "--replace", "-z", "--index-info", feed=joined(lines))
            return git.line("write-tree")

    if not moves:
        return ""
    now, then = tree((move.path, move.now) for move in moves), tree((move.path, move.then) for move in moves)
    return shortened(archive.git.run("-c", "core.quotePath=false", "diff-tree", "-p", now, then))


def shortened(diff: bytes) -> str:
    text = diff[:MAX_DIFF_BYTES].decode(errors="replace")
    return text if len(diff) <= MAX_DIFF_BYTES else f"{text}\n[The rest of the diff is left out.]\n"


def _name(archive: Archive, path: bytes) -> bytes:
    return path.removeprefix(os.fsencode(archive.root) + b"/")


def _report(archive: Archive, route: Route, moves: list[_Move], conflicts: list[bytes], diff: str = "") -> Restoration:
    def shown(path: bytes) -> str:
        return well_formed(os.fsdecode(_name(archive, path)))

    changes = (
        FileChange(shown(move.path), "delete" if not move.then else "modify" if move.now else "create")
        for move in sorted(moves, key=lambda move: move.path)
    )
    horizon = pruned_until(archive.directory)
    notes: tuple[str, ...] = (_PRUNED,) if any(turn.at <= horizon for turn in (*route.undo, *route.redo)) else ()
    notes += (_TOO_LARGE,) * archive.is_too_large
    return Restoration(tuple(changes), tuple(map(shown, sorted(conflicts))), notes, diff)
